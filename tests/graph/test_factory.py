"""The arguments of `create_graph`, its extension points, and composing it."""

import asyncio
from dataclasses import replace

import pytest
from langchain_core.output_parsers import StrOutputParser
from langgraph.graph import START, MessagesState, StateGraph
from support.scripted import make_call
from support.shop import TOOLS, make_input, weather

from self_demos.graph import DEFAULT_METHOD, Settings, Task, create_graph
from self_demos.models import UsageError


def write_plain(task, context, writer, branch):
    return [f'Query: Custom {branch.sample_index}\nCalls: [weather(city="Riga")]']


async def write_async(task, context, writer, branch):
    await asyncio.sleep(0.001)
    await writer.complete_prompt("weather")
    return write_plain(task, context, writer, branch)


@pytest.mark.parametrize(("write", "request_count"), [(write_plain, 0), (write_async, 5)])
def test_step_can_be_a_plain_or_async_function(server, build_graph, run, write, request_count):
    method = replace(DEFAULT_METHOD, write=write, select=lambda task, context, writer, demos: demos[-1:])
    state = run(build_graph([weather], method=method), make_input())
    assert ([demo["query"] for demo in state["demos"]], state["notes"]) == (["Custom 4"], [])
    assert len(server.writer_requests) == len(state["usage"]) - 1 == request_count


def test_exception_in_a_step_is_logged_with_its_traceback(build_graph, caplog):
    state = build_graph([weather], method=replace(DEFAULT_METHOD, select=lambda *_: 1 / 0)).invoke(
        make_input()
    )
    assert state["notes"] == ["Could not select among the candidates: ZeroDivisionError: division by zero"]
    assert "test_factory.py" in caplog.text


def test_custom_task_overrides_prompt_check_and_read(server, build_graph):
    class Sql(Task):
        def prompt(self, step, context, **values):
            return f"{super().prompt(step, context, **values)}\nStep: {step}"

        def check(self, demo):
            return [] if "SELECT" in demo.answer else ["It holds no SQL."]

        def read(self, text):
            return text.strip("`")

    texts = iter(
        ["Question: Drop it\nAnswer: No", "Question: Count users\nAnswer: SELECT count(*) FROM users"]
    )
    server.write, server.respond = lambda _: next(texts), "`SELECT 1`"
    state = build_graph(None, task=Sql("sql", "Write SQLite."), method=replace(DEFAULT_METHOD, n=2)).invoke(
        make_input("Give me one")
    )
    assert (state["answer"], [demo["query"] for demo in state["demos"]]) == ("SELECT 1", ["Count users"])
    assert all("Write SQLite." in request.text and "Step: " in request.text for request in server.requests)


def test_graph_works_as_a_subgraph_and_in_a_chain(server, build_graph):
    server.respond_to_queries(make_call("weather", city="Oslo"))
    graph = build_graph()
    parent = StateGraph(MessagesState).add_node("agent", graph).add_edge(START, "agent").compile()
    assert "sunny" in parent.invoke(make_input(), context={"n": "not ours"})["messages"][-1].text
    chain = make_input | graph | (lambda state: state["messages"][-1]) | StrOutputParser()
    assert "sunny" in chain.invoke("Weather in Oslo?")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": [weather, weather]}, "Two tools are named 'weather'"),
        ({"tools": [42]}, "not a tool"),
        (
            {"seeds": [{"query": "Q", "calls": [{"name": "weather", "args": {}}]}]},
            "Seed 1.*'city' is a required",
        ),
        (
            {"seeds": [{"query": "Q", "calls": [{"name": "weather", "args": {"city": "X", "x": 1}}]}]},
            "'x' is not a parameter",
        ),
        ({"seeds": [{"query": "Q", "calls": [{"name": "wether", "args": {}}]}]}, "nearest are: weather"),
        ({"settings": Settings(n=2, k=3)}, "k=3 is greater than n=2"),
        ({"model": "nowhere:nothing"}, "provider:name"),
        ({"max_seconds": 3}, r"settings=Settings\(max_seconds="),
        ({"seed": []}, "no option 'seed'.*seeds"),
        ({"settings": {"n": 1}}, "must be a Settings object"),
        ({"method": "best"}, "'default' or 'paper'"),
        ({"task": "math"}, "calls no tools"),
    ],
)
def test_invalid_argument_is_rejected(server, options, message):
    with pytest.raises(UsageError, match=message):
        create_graph(**{"model": server.create_model(), "tools": TOOLS} | options)


def test_empty_seed_file_is_rejected(build_graph, tmp_path):
    (tmp_path / "seeds.yaml").write_text("\n")
    with pytest.raises(UsageError, match=r"seeds\.yaml"):
        build_graph(seeds=tmp_path / "seeds.yaml")


@pytest.mark.parametrize(
    ("typo", "setting"),
    [("max_second", "max_seconds"), ("maxTokens", "max_tokens"), ("namspace", "namespace"), ("K", "k")],
)
def test_misspelled_setting_is_named(typo, setting):
    with pytest.raises(UsageError, match=f"Did you mean '{setting}'"):
        Settings(**{typo: 5})


@pytest.mark.parametrize("name", ["max_results", "max_retries", "user_id", "name", "tool_names", "learner"])
def test_apps_own_key_is_kept(name):
    assert getattr(Settings(**{name: 5}), name) == 5


@pytest.mark.parametrize(
    ("state", "context", "message"),
    [
        (make_input("  "), None, "query is empty"),
        ({"messages": []}, None, "query is empty"),
        (make_input(), {"k": 9}, "k=9"),
        (make_input(), {"max_round": 1}, "max_rounds"),
    ],
)
def test_invalid_run_is_rejected_before_any_request(server, build_graph, state, context, message):
    with pytest.raises(UsageError, match=message):
        build_graph().invoke(state, context=context)
    assert server.requests == []
