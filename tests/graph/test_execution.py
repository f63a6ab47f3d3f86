"""Executing calls: concurrency, limits, injection and interrupts."""

import asyncio
import json
import threading
import time
from typing import Annotated

import pytest
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from support.agents import get_results
from support.scripted import Reply, make_call
from support.shop import THREAD, make_input

from self_demos.graph import State

NO_DEMOS = {"n": 0}


def test_calls_of_one_reply_run_concurrently(server, build_graph, run):
    barrier = threading.Barrier(12, timeout=20)

    def meet(number: int) -> int:
        barrier.wait()
        return number

    async def double(number: int) -> int:
        await asyncio.sleep(0)
        return 2 * number

    server.respond_in_order(
        Reply(calls=[("meet", {"number": n}) for n in range(12)]), make_call("double", number=7)
    )
    assert get_results(run(build_graph([meet, double], NO_DEMOS), make_input())) == [
        *map(str, range(12)),
        "14",
    ]


def test_exception_becomes_an_error_result(server, build_graph, run):
    def fail() -> str:
        raise TimeoutError("no such row")

    server.respond_in_order(make_call("fail"))
    assert get_results(run(build_graph([fail], NO_DEMOS), make_input())) == [
        "Error: TimeoutError: no such row"
    ]


def test_tool_seconds_ends_a_call_that_hangs(server, build_agent, run):
    release = threading.Event()
    server.respond_in_order(make_call("hang"))
    state = run(
        build_agent(
            [tool("hang", description="Hang.")(lambda: release.wait(60))], NO_DEMOS | {"tool_seconds": 0.2}
        ),
        make_input(),
    )
    release.set()
    assert get_results(state) == ["Error: No result within 0.2 seconds. The outcome is unknown."]


def test_max_result_chars_keeps_whole_records(server, build_agent, run):
    issues = [{"number": number, "title": "x" * 80} for number in range(22)]
    server.respond_in_order(make_call("list_issues"))
    tools = [tool("list_issues", description="List.")(lambda: issues)]
    [result] = get_results(run(build_agent(tools, NO_DEMOS | {"max_result_chars": 1000}), make_input()))
    *records, notice = json.loads(result)
    assert (records, notice[:29]) == (issues[:8], "14 more of 22 records omitted")


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_tool_reads_and_updates_the_state(server, build_graph, run):
    class Basket(State):
        items: list[str]

    @tool
    def add(item: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> Command:
        """Add an item."""
        result = ToolMessage(f"for {runtime.context.shopper}", tool_call_id=runtime.tool_call_id)
        return Command(update={"items": [*state["items"], item], "messages": [result]})

    server.respond_in_order(make_call("add", item="tea"))
    graph = build_graph([add], NO_DEMOS, state_schema=Basket)
    state = run(graph, make_input("Add tea") | {"items": ["milk"]}, context={"shopper": "Ada"})
    assert (state["items"], state["answer"]) == (["milk", "tea"], "It says: for Ada")
    assert list(server.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["item"]


def test_caller_of_bare_schemas_sends_results_back(server, build_graph):
    graph = build_graph([{"name": "net.ping", "description": "Ping."}], NO_DEMOS)
    server.respond_to_queries(make_call("net_ping"))
    messages = graph.invoke(make_input())["messages"]
    [call] = messages[-1].tool_calls
    assert (server.requests[0].tool_names, call["name"]) == (["net_ping"], "net.ping")
    assert (
        graph.invoke({"messages": [*messages, ToolMessage("pong", tool_call_id=call["id"])]})["answer"]
        == "It says: pong"
    )
    graph.invoke({"messages": [*messages, ("user", "Never mind.")]})
    assert [m["role"] for m in server.requests[-1]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "user",
    ]


def test_finished_sibling_is_not_rerun_after_an_interrupt(server, build_agent, run):
    sent = []
    tools = [
        tool("send", description="Send.")(lambda: sent.append(1) or "sent"),
        tool("ask", description="Ask.")(lambda: interrupt("Which day?")),
    ]
    server.respond_in_order(Reply(calls=[("send", {}), ("ask", {})]))
    agent = build_agent(tools, NO_DEMOS, checkpointer=InMemorySaver())
    run(agent, make_input(), THREAD)
    assert (get_results(run(agent, Command(resume="Monday"), THREAD)), sent) == (["sent", "Monday"], [1])


def test_max_seconds_excludes_interrupts(server, build_agent, run, monkeypatch):
    server.respond_in_order(make_call("ask"))
    tools = [tool("ask", description="Ask.")(lambda: interrupt("Which day?"))]
    agent = build_agent(tools, NO_DEMOS | {"max_seconds": 900}, checkpointer=InMemorySaver())
    run(agent, make_input(), THREAD)
    for clock in (time.time, time.monotonic):
        monkeypatch.setattr(time, clock.__name__, lambda clock=clock: clock() + 3600)
    assert run(agent, Command(resume="Monday"), THREAD)["messages"][-1].text == "It says: Monday"


async def test_sync_tool_can_start_an_async_graph(server, build_graph):
    inner = build_graph([], NO_DEMOS)

    def delegate() -> str:
        return asyncio.run(inner.ainvoke(make_input()))["answer"]

    server.respond_in_order(make_call("delegate"), "Inner.")
    # `invoke`, inside a running event loop.
    assert build_graph([delegate], NO_DEMOS).invoke(make_input())["answer"] == "It says: Inner."
