"""Exploration."""

import pytest
from support.helpdesk import TICKETS, write_plan_demos
from support.scripted import Failure, write_demos
from support.shop import weather

from self_demos.graph import explore
from self_demos.memory.provenance import trace_arguments
from self_demos.models import ModelError, UsageError
from self_demos.tools import read_only


@pytest.fixture
def writer(server):
    server.write = write_plan_demos
    return server.create_model("writer", max_retries=0)


def test_explored_demos_trace_every_identifier_to_a_lookup(helpdesk, writer, memory):
    demos = explore(writer, helpdesk.tools, memory=memory, namespace="alice").demos
    arguments = [argument for demo in demos for argument in trace_arguments(demo)]
    assert {(a.origin, a.supplier) for a in arguments if a.path == "ticket_id"} == {
        ("result", "search_tickets")
    }
    assert {(a.origin, a.supplier) for a in arguments if a.path == "owner_email"} == {
        ("result", "find_email_address")
    }
    assert {a.value for a in arguments if a.path == "ticket_id"} <= {
        ticket["ticket_id"] for ticket in TICKETS
    }
    assert "constant" not in {argument.origin for argument in arguments}
    call_counts = {len(demo.steps[-1].calls) for demo in demos if demo.calls[-1]["name"] == "delete_ticket"}
    assert call_counts > {1}
    assert (helpdesk.writes, all(demo.is_verified for demo in demos)) == ([], True)


def test_explored_demos_are_private_and_hold_no_secret(server, helpdesk, writer, memory):
    explore(writer, helpdesk.tools, memory=memory, namespace="alice")
    topics = {demo.topic for demo in memory.list("alice")}
    assert len(topics) == 3
    assert memory.list("bob", topics=topics) == []
    assert "SECRET" not in str([memory.list("alice"), server.requests])


def test_budget_limits_tool_calls(helpdesk, writer, memory):
    assert explore(writer, helpdesk.tools, memory=memory, namespace=None, max_calls=4).tool_calls == 4
    assert len(helpdesk.reads) == 4


def test_dry_run_calls_nothing(server, helpdesk, writer):
    assert explore(writer, helpdesk.tools, namespace=None, dry_run=True).estimated_tokens > 0
    assert (helpdesk.reads, server.requests) == ([], [])


def test_exploration_resumes_after_a_failure(server, helpdesk, writer, memory):
    write = server.write
    server.write = lambda request: Failure(400) if "Delete a ticket" in request.text else write(request)
    with pytest.raises(ModelError):
        explore(writer, helpdesk.tools, memory=memory, namespace=None)
    server.write = write
    assert {
        demo.topic.partition("@")[0]
        for demo in explore(writer, helpdesk.tools, memory=memory, namespace=None).demos
    } == {"delete_ticket"}


def test_query_that_omits_a_value_is_replaced(server, helpdesk, writer):
    server.write = "Do it."
    demos = explore(writer, helpdesk.tools, namespace=None).demos
    assert {argument.origin for demo in demos for argument in trace_arguments(demo)} == {"query", "result"}


def test_hint_and_tool_errors_supply_arguments(server, writer):
    @read_only
    def show_log(repo: str, depth: int, since: str) -> str:
        """Show the log."""
        if (repo, depth, since) != ("/srv/app", 3, "20270104"):
            raise ValueError("since is like 20270104")
        return "Fix the build"

    word_query = server.write

    def write(request):
        if "(string, required)" not in request.text:
            return word_query(request)
        since = "20270104" if "is like" in request.text else "Monday"
        return write_demos(show_log={"repo": "mine", "depth": 1, "since": since})(request)

    server.write = write
    [demo] = explore(writer, [show_log], namespace=None, hints={"repo": "/srv/app", "depth": "3"}).demos
    assert (demo.calls[0]["args"], demo.steps[0].results) == (
        {"repo": "/srv/app", "depth": 3, "since": "20270104"},
        ["Fix the build"],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": [weather]}, "No tool is read-only"),
        ({"hints": {"nope": 1}}, "parameter 'nope'"),
        ({"memory": False}, "memory"),
    ],
)
def test_invalid_exploration_is_rejected(helpdesk, writer, options, message):
    with pytest.raises(UsageError, match=message):
        explore(writer, **{"tools": helpdesk.tools, "namespace": None} | options)


@pytest.mark.parametrize(("value", "expected"), [("shop", {"shop"}), ("made-up", set())])
def test_system_prompt_supplies_a_scope(server, writer, value, expected):
    projects = set()

    @read_only
    def list_labels(project: str) -> list[dict]:
        """List the labels."""
        projects.add(project)
        return [{"id": 7, "name": "bug"}] if project == "shop" else []

    def delete_label(project: str, label_id: int) -> str:
        """Delete a label."""

    server.write = lambda r: f'{{"project": "{value}"}}' if "Keys: " in r.last_text else write_plan_demos(r)
    demos = explore(writer, [list_labels, delete_label], namespace=None, system_prompt="You run shop.").demos
    assert {call["args"]["project"] for demo in demos for call in demo.calls} == expected
    assert "made-up" not in projects
