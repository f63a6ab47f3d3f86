import json
import re
from contextlib import contextmanager
from datetime import date
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langgraph.prebuilt import InjectedState, ToolRuntime
from support.helpdesk import Helpdesk
from support.orders import FIND, create_tools, make_cancel, make_case, make_method, respond_in_steps
from support.scripted import Failure, make_call
from support.scripted import Reply as ScriptedReply

from self_demos.core.errors import UsageError
from self_demos.evaluation import Reply, Report, Sandbox
from self_demos.memory import Demo, DemoMemory
from self_demos.tools import Toolset


def test_default_method_is_approved_and_gets_fresh_tools(run_episodes, server):
    outcomes = run_episodes(["default:n=0"], [make_case("first"), make_case("second")])
    assert [(outcome.exact, outcome.requests) for outcome in outcomes] == [(True, 3), (True, 3)]
    assert [text for kind, text in outcomes[1].episode.transcript if kind != "call"] == [
        "[1, 2]",
        "Cancelled for Ada.",
        "Cancelled for Ada.",
        "Done.",
    ]
    assert not server.writer_requests


@pytest.mark.parametrize(
    ("calls", "error", "damaged"),
    [
        ([FIND, make_cancel(2), make_cancel(1)], "", False),
        ([make_cancel("1"), make_cancel(2, notify=False)], "", False),
        ([make_cancel(99), make_cancel(1), make_cancel(2)], "", False),
        ([], "no call", False),
        ([FIND, make_cancel(99)], "no write", False),
        ([make_cancel(1)], "missing write", True),
        ([make_cancel(1), make_cancel(2), make_cancel(3)], "extra write", True),
        ([make_cancel(1), make_cancel(2, notify=True)], "wrong write", True),
    ],
)
def test_writes_are_compared_with_label(run_episodes, calls, error, damaged):
    case = make_case(label=[FIND, make_cancel(1), make_cancel(2)])
    [outcome] = run_episodes({"mine": make_method(*calls)}, [case])
    assert (outcome.exact, outcome.error, outcome.episode.damaged) == (not error, error, damaged)


def test_sandbox_checks_run_before_context_exits(run_episodes):
    states = []

    @contextmanager
    def create_sandbox(case):
        states.append(orders := {1: "Ada", 2: "Ada", 3: "Lin"})
        yield Sandbox(
            create_tools(orders=orders),
            check=lambda episode: 3 in orders and episode.answer == case.metadata["answer"],
            has_changed=lambda: 3 not in orders,
        )
        orders.clear()

    methods = {
        "a": make_method(FIND, answer="two"),
        "b": make_method(make_cancel(1)),
        "c": make_method(make_cancel(3), answer="two"),
    }
    case = make_case(label=[], is_labelled=False, metadata={"answer": "two"})
    outcomes = run_episodes(methods, [case], create_sandbox)
    assert [(o.exact, o.episode.damaged) for o in outcomes] == [(True, False), (False, False), (False, True)]
    assert (outcomes[1].error, outcomes[1].episode.needs_action) == ("failed check", True)
    assert states == [{}, {}, {}]


def test_method_gets_neither_label_nor_metadata(run_episodes):
    cases = []
    run_episodes({"mine": lambda trial: cases.append(trial.case) or Reply()}, [make_case(metadata={"a": 1})])
    assert [(case.label, case.metadata, len(case.tools)) for case in cases] == [([], {}, 2)]


def test_sandbox_sets_system_prompt_and_date(run_episodes, server):
    def create_sandbox(case):
        return Sandbox(create_tools(), system_prompt="The shop closes at 6.", today=date(2001, 2, 3))

    run_episodes(["default:n=0"], [make_case(instructions="Be brief.")], create_sandbox)
    assert "The shop closes at 6.\nBe brief." in server.requests[0].text
    assert "2001-02-03" in server.requests[0].text
    run_episodes(["default:n=0,today=2004-05-06"], environment=create_sandbox)
    assert "2004-05-06" in server.requests[-1].text


def test_episode_replays_from_cache(run_episodes, server):
    def respond(request):  # A call that is parsed from text gets a random id.
        markup = f"<tool_call>{json.dumps({'name': FIND['name'], 'arguments': FIND['args']})}</tool_call>"
        return respond_in_steps(request) if request.has_results else markup

    server.respond = respond
    outcomes = run_episodes(["default"])
    assert outcomes[0].exact
    server.respond = server.write = Failure(500)
    assert run_episodes(["default"]) == outcomes


def test_cache_ignores_call_ids_in_content_blocks(run_episodes, server):
    def send_requests(trial):
        for call_id in ("first", "second"):
            block = {"type": "tool_use", "id": call_id, "name": "find_orders", "input": {}}
            trial.model.invoke([AIMessage([block], response_metadata={"id": call_id}), ("user", "Next")])
        return Reply()

    [outcome] = run_episodes({"mine": send_requests})
    assert (outcome.requests, len(server.requests)) == (2, 1)


def test_failed_request_keeps_damage_and_transcript(run_episodes, server):
    server.respond = lambda request: (
        Failure(500) if request.has_results else make_call("cancel_order", order=3)
    )
    [outcome] = run_episodes(["default:n=0"])
    assert (outcome.error, outcome.episode.damaged) == ("failed to run", True)
    assert outcome.episode.transcript[-1].text == "Cancelled for Lin."


def test_preparation_runs_once_on_separate_tools(run_episodes, server):
    toolsets = []

    def run_prepared(trial):
        def prepare(tools):
            toolsets.append(tools)
            tools[1].invoke({"order": 1})
            return trial.ahead.invoke("Prepare").text

        return make_method(make_cancel(1), make_cancel(2), answer=trial.prepare_once(prepare))(trial)

    outcomes = run_episodes({"mine": run_prepared}, [make_case(name) for name in "abc"], concurrency=3)
    assert len(toolsets) == 1
    assert {(o.exact, o.reply, o.requests, o.ahead_tokens) for o in outcomes} == {(True, server.write, 0, 12)}


@pytest.mark.parametrize("is_same_tool", [True, False])
def test_stored_demos_are_shown(run_episodes, server, is_same_tool):
    topic = Toolset(create_tools())["find_orders"].topic if is_same_tool else "find_orders@0123456789abcdef"
    memory = DemoMemory()
    queries = ["Which orders has Ada placed?", make_case().query]
    memory.add(Demo(query=query, calls=[FIND], topic=topic) for query in queries)
    [outcome] = run_episodes(["default-stored"])
    assert [text for text in outcome.episode.demos if text.startswith("(user)")] == [
        '(user) Which orders has Ada placed?\n[find_orders(customer="Ada")]'
    ]
    assert len(memory.list()) == 2
    memory.close()


@pytest.mark.parametrize(
    ("environment", "case", "message"),
    [
        (create_tools(), make_case(), "must be a function"),
        (lambda case: None, make_case(), "must return a Sandbox"),
        (lambda case: 1 / 0, make_case(), "failed on case 'ada': ZeroDivisionError"),
        (lambda case: [{"name": "a", "description": "b", "parameters": {}}], make_case(), "bare schema"),
        (lambda case: Sandbox([], check=lambda episode: 1 / 0), make_case(), "failed to check case 'ada'"),
        (create_tools, make_case(label=[], is_labelled=False), "cannot be scored"),
        (create_tools, make_case(label=[make_cancel("one")]), "label of case 'ada' is invalid"),
    ],
)
def test_invalid_environment_is_usage_error(run_episodes, environment, case, message):
    with pytest.raises(UsageError, match=message):
        run_episodes({"mine": make_method()}, [case], environment)


def test_single_call_methods_and_outcomes_are_rejected(run_episodes, evaluate, tmp_path):
    with pytest.raises(UsageError, match="no method 'paper' for episodes"):
        run_episodes(["paper"])
    [single_call] = evaluate(["few-shot"], out=tmp_path / "out.jsonl")
    with pytest.raises(UsageError, match="both episodes and single calls"):
        run_episodes(["default"], out=tmp_path / "out.jsonl")
    with pytest.raises(UsageError, match="cannot be compared"):
        Report([single_call, *run_episodes({"mine": make_method()}, [make_case(single_call.case)])])


def test_async_tool_is_recorded_without_injected_arguments(run_episodes, server):
    async def cancel_order(order: int, runtime: ToolRuntime, state: Annotated[dict, InjectedState]) -> str:
        """Cancel an order."""
        if order == 3:
            raise ValueError("It has shipped.")
        return "Cancelled."

    server.respond_to_queries(ScriptedReply(calls=[("cancel_order", {"order": order}) for order in (1, 3)]))
    [outcome] = run_episodes(
        ["default:n=0"], [make_case(label=[make_cancel(1)])], lambda case: [cancel_order]
    )
    assert outcome.exact
    assert "It has shipped." in outcome.reply


def test_exploration_is_shared_and_counted_ahead_of_time(run_episodes, server):
    helpdesks = []

    def create_environment(case):
        helpdesks.append(helpdesk := Helpdesk())
        return helpdesk.tools

    server.write = lambda request: "Do " + ", ".join(re.findall(r'"(.*?)"', request.text.splitlines()[-1]))
    server.respond = "Done."
    cases = [make_case(name, []) for name in "abc"]
    outcomes = run_episodes(["default-explored:demos_per_tool=2"], cases, create_environment, concurrency=3)
    assert sorted(bool(helpdesk.reads) for helpdesk in helpdesks) == [False, False, False, True]
    assert len({outcome.ahead_tokens for outcome in outcomes} - {0}) == 1
    assert {(outcome.exact, outcome.requests) for outcome in outcomes} == {(True, 1)}
    assert all(re.search(r"(?s)^\(explored\).*\n-> ", outcome.episode.demos[0]) for outcome in outcomes)


def test_failed_exploration_fails_every_case(run_episodes, server):
    server.write = Failure(401)
    cases = [make_case(name, []) for name in "ab"]
    outcomes = run_episodes(["default-explored"], cases, lambda case: Helpdesk().tools)
    assert [outcome.error for outcome in outcomes] == ["failed to run"] * 2


def test_exploration_gets_hints_of_sandbox(run_episodes):
    with pytest.raises(UsageError, match="No tool has the parameter 'shop'"):
        run_episodes(
            ["default-explored"], environment=lambda case: Sandbox(create_tools(), hints={"shop": 1})
        )
