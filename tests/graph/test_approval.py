"""Calls with side effects: approval, and sending each at most once."""

import asyncio
import os
from pathlib import Path

import pytest
from fastmcp import FastMCP
from langchain.mcp import MCPAdapter
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import ValidationError
from support.scripted import Reply, make_call
from support.shop import THREAD, make_input, weather

from self_demos.memory import DemoMemory
from self_demos.tools import Toolset, needs_approval

PAY = make_input("Pay 5 in Oslo")
CRASH_AMOUNT, CONFIRMED_AMOUNT = 13, 1000


@pytest.fixture
def payments():
    return []


@pytest.fixture
def build(server, build_graph, memory, payments):
    @needs_approval
    def pay(amount: int) -> str:
        if amount == CONFIRMED_AMOUNT:
            interrupt("Really?")
        payments.append(amount)
        if amount == CRASH_AMOUNT:
            raise SystemExit  # The process dies after the call was sent.
        return f"paid {amount}"

    def build(settings=None, extra_tools=(), **options):
        defaults = {"memory": memory, "checkpointer": InMemorySaver()}
        return build_graph([pay, weather, *extra_tools], {"n": 0} | (settings or {}), **defaults | options)

    server.respond_in_order(Reply(calls=[("pay", {"amount": 5}), ("weather", {"city": "Oslo"})]))
    return build


def make_decision(decision_type, **fields):
    return Command(resume={"decisions": [{"type": decision_type, **fields}]})


def make_edit(**args):
    return make_decision("edit", edited_action={"name": "pay", "args": args})


def get_results_by_tool(state):
    return {message.name: message.text for message in state["messages"] if message.type == "tool"}


@pytest.mark.parametrize(
    ("decision", "expected_payments", "expected_result"),
    [
        (make_decision("approve"), [5], "paid 5"),
        (make_edit(amount=3), [3], "paid 3"),
        (make_edit(amount="3"), [3], "paid 3"),
        (make_edit(amount="lots"), [], "not of type 'integer'"),
        (make_decision("reject", message="Too much."), [], "Too much."),
    ],
)
def test_call_waits_for_a_decision(build, payments, run, decision, expected_payments, expected_result):
    graph = build()
    [request] = run(graph, PAY, THREAD)["__interrupt__"]
    assert [(a["name"], a["args"]) for a in request.value["action_requests"]] == [("pay", {"amount": 5})]
    assert request.value["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject"]
    assert payments == []
    state = run(graph, decision, THREAD)
    assert payments == expected_payments
    assert expected_result in get_results_by_tool(state)["pay"]
    assert (get_results_by_tool(state)["weather"], state["stop_reason"]) == (
        "sunny in Oslo for 1",
        "answered",
    )


@pytest.mark.parametrize("response", ["yes", {"decisions": []}, {"decisions": [{"type": "edit"}]}])
def test_malformed_response_can_be_corrected(build, payments, response):
    graph = build()
    graph.invoke(PAY, THREAD)
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume=response), THREAD)
    assert payments == []
    graph.invoke(make_decision("approve"), THREAD)
    assert payments == [5]


def test_invalid_call_is_not_submitted_for_approval(server, build):
    server.respond_in_order(make_call("pay", amount="lots"))
    assert build().invoke(PAY, THREAD)["stop_reason"] == "answered"


@pytest.mark.parametrize("config", [None, THREAD])
def test_call_does_not_run_without_a_checkpointer(build, payments, config):
    state = build(checkpointer=None).invoke(PAY, config)
    assert (payments, state["stop_reason"]) == ([], "needs_approval")
    assert "Tool 'pay' requires approval" in state["answer"]


@pytest.mark.parametrize("options", [{}, {"memory": False}])
def test_replay_does_not_resend(build, payments, options):
    graph = build(**options)
    graph.invoke(PAY, THREAD)
    graph.invoke(make_decision("approve"), THREAD)
    checkpoint = next(past for past in graph.get_state_history(THREAD) if "execute" in past.next)
    assert get_results_by_tool(graph.invoke(None, checkpoint.config))["pay"] == "Not sent again. paid 5"
    assert payments == [5]


def test_no_result_or_user_reaches_the_disk_without_memory(build):
    graph = build({"namespace": "ada-lovelace"}, memory=False)
    graph.invoke(PAY, THREAD)
    graph.invoke(make_decision("approve"), THREAD)
    data = b"".join(path.read_bytes() for path in Path(os.environ["SELF_DEMOS_HOME"]).iterdir())
    assert (b"was not stored" in data, b"paid 5" in data, b"ada-lovelace" in data) == (True, False, False)


def test_unfinished_call_has_an_unknown_outcome(build, payments):
    graph = build()
    graph.invoke(PAY, THREAD)
    with pytest.raises(SystemExit):
        graph.invoke(make_edit(amount=CRASH_AMOUNT), THREAD)
    assert "outcome is unknown" in get_results_by_tool(graph.invoke(None, THREAD))["pay"]
    assert payments == [CRASH_AMOUNT]


def test_approved_tool_resumes_from_its_own_interrupt(build, payments, run):
    graph = build()
    run(graph, PAY, THREAD)
    assert run(graph, make_edit(amount=CONFIRMED_AMOUNT), THREAD)["__interrupt__"][0].value == "Really?"
    assert get_results_by_tool(run(graph, Command(resume=True), THREAD))["pay"] == "paid 1000"
    assert payments == [CONFIRMED_AMOUNT]


async def test_result_of_a_cancelled_run_is_reported(server, build):
    @tool(description="Hang.")
    async def hang():
        await asyncio.sleep(60)

    server.respond_in_order(Reply(calls=[("pay", {"amount": 5}), ("hang", {})]))
    graph = build(extra_tools=[hang])
    await graph.ainvoke(PAY, THREAD)
    updates = graph.astream(make_decision("approve"), THREAD, stream_mode="updates")
    async for update in updates:
        if "execute" in update:
            await updates.aclose()
    await graph.ainvoke(make_input("Did you pay?"), THREAD)
    paid, unknown = [
        message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"
    ]
    assert (paid, "unknown" in unknown) == ("paid 5", True)


def test_call_is_not_sent_if_the_ledger_fails(build, payments, tmp_path):
    (tmp_path / "broken.db").write_text("not a database" * 100)
    graph = build(memory=DemoMemory(f"sqlite:///{tmp_path}/broken.db"))
    graph.invoke(PAY, THREAD)
    assert (
        "could not be recorded" in get_results_by_tool(graph.invoke(make_decision("approve"), THREAD))["pay"]
    )
    assert payments == []


def test_edited_call_is_learned_for_one_user(build, memory):
    graph = build({"learn": True, "namespace": "alice"})
    graph.invoke(PAY, THREAD)
    graph.invoke(make_edit(amount=500), THREAD)
    [demo] = memory.list("alice")
    assert (demo.source, [call["args"] for call in demo.calls]) == (
        "learned",
        [{"amount": 500}, {"city": "Oslo"}],
    )
    assert memory.list("bob") == []


def test_new_query_abandons_the_approval(build, server, payments):
    graph = build()
    graph.invoke(PAY, THREAD)
    server.respond_in_order(make_call("weather", city="Rome"))
    assert graph.invoke(make_input("Forget it. Rome?"), THREAD)["answer"] == "It says: sunny in Rome for 1"
    assert (payments, server.requests[-1]["messages"][3]["content"]) == ([], "Error: The call was not run.")


async def test_annotations_of_langchain_mcp_tools_count():
    mcp = FastMCP("files")
    mcp.tool(lambda: "", name="read", annotations={"readOnlyHint": True})
    mcp.tool(lambda: "", name="delete", annotations={"destructiveHint": True})
    mcp.tool(lambda: "", name="unannotated")
    async with MCPAdapter(mcp) as adapter:
        toolset = Toolset(await adapter.list_tools())
    assert {t.name: t.needs_approval for t in toolset} == {"read": False, "delete": True, "unannotated": True}
