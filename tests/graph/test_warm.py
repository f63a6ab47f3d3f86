"""Generating demos ahead of time, and verifying them on read-only tools."""

import pytest
from support.scripted import Failure, write_demos
from support.shop import TOOLS, make_input

from self_demos.graph import warm
from self_demos.models import ModelError
from self_demos.tools import needs_approval, read_only


@pytest.fixture
def writer(server):
    return server.create_model("writer")


def get_rate(currency: str) -> str:
    """An exchange rate."""
    if currency != "EUR":
        raise ValueError("use a code such as EUR")
    return "SECRET-RESULT"


def test_first_query_after_warm_retrieves(server, writer, build_graph):
    estimate = warm(writer, TOOLS, dry_run=True)
    assert (len(estimate.pending), server.requests) == (3, [])
    tokens = sum(usage["input_tokens"] + usage["output_tokens"] for usage in warm(writer, TOOLS).usage)
    assert estimate.estimated_tokens == pytest.approx(tokens, rel=0.5)
    state = build_graph().invoke(make_input())
    assert (state["route"], len(state["usage"])) == ("retrieve", 1)


def test_warm_resumes_after_a_failure(server, writer):
    write = server.write
    server.write = lambda request: Failure(400) if "convert" in request.text else write(request)
    with pytest.raises(ModelError):
        warm(writer, TOOLS)
    server.write = write
    assert warm(writer, TOOLS).finished == ["convert"]


def test_deleted_demo_is_not_generated_again(server, writer, build_graph, memory):
    server.write = write_demos(get_rate={"currency": "euro"})
    [demo] = warm(writer, [get_rate], memory=memory).demos
    memory.delete(demo.id)
    assert warm(writer, [get_rate], memory=memory).demos == []
    assert build_graph([get_rate], memory=memory).invoke(make_input())["demos"] == []


def test_tries_rewrite_a_demo_from_the_tools_error(server, writer, build_graph, memory):
    tools = [read_only(get_rate)]
    server.write = lambda r: write_demos(get_rate={"currency": "EUR" if "use a code" in r.text else "euro"})(
        r
    )
    warm(writer, tools, memory=memory)
    [demo] = warm(writer, tools, memory=memory, tries=2).demos
    assert (demo.source, demo.calls[0]["args"]) == ("tried", {"currency": "EUR"})
    assert warm(writer, tools, memory=memory, tries=2).pending == []
    assert [
        d["source"] for d in build_graph(tools, memory=memory).invoke(make_input("The euro?"))["demos"]
    ] == ["tried"]
    assert not any("SECRET" in request.text for request in server.requests)


@pytest.mark.parametrize(("has_new_values", "call_count"), [(True, 3), (False, 1)])
def test_tries_reach_only_read_only_tools_with_new_calls(server, writer, has_new_values, call_count):
    executed = []

    def create_tool(name):
        def fail(city: str) -> str:
            executed.append(name)
            raise ValueError("no")

        fail.__name__ = name
        return fail

    def write(request):
        args = {"city": f"Lima {len(server.requests) * has_new_values}"}
        return write_demos(look_up=args, unmarked=args, transfer=args)(request)

    server.write = write
    tools = [
        read_only(create_tool("look_up")),
        create_tool("unmarked"),
        needs_approval(create_tool("transfer")),
    ]
    assert sorted(demo.calls[0]["name"] for demo in warm(writer, tools, tries=3).demos) == [
        "transfer",
        "unmarked",
    ]
    assert executed == ["look_up"] * call_count
