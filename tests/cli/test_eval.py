"""`self-demos eval` as a gate, and with logs."""

import _thread
import getpass
import json
import signal
from pathlib import Path

import pytest
from support.scripted import Failure, make_call

from self_demos.memory import Demo, DemoMemory

SHOP = f"{Path(__file__).parents[1] / 'support/shop.py'}:TOOLS"


def write_cities(*cities):
    rows = [f'Weather in {city}?,weather(city="{city}")\n' for city in cities]
    Path("cases.csv").write_text("".join(["query,calls\n", *rows]))


def write_log(*records):
    Path("log.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))


def make_turn(query, *steps):
    messages = [{"role": "user", "content": query}]
    for index, (name, arguments, result) in enumerate(steps):
        call = {"id": f"{query}{index}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "tool_calls": [call | {"type": "function"}]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
    return messages


def make_weather_turn(query, city):
    return make_turn(query, ("weather", {"city": city}, "sunny"))


def read_lines(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


@pytest.fixture
def evaluate(command, provider, tmp_path, monkeypatch):
    """Return a function that evaluates `cases.csv`, with a model that is right for Oslo only."""
    monkeypatch.chdir(tmp_path)
    write_cities("Oslo", "Rome")
    provider.respond = make_call("weather", city="Oslo", days=1)  # The schema's default is no error.

    def evaluate(*options, data="cases.csv", method="zero-shot", status=0):
        return "".join(command("eval", data, "--tools", SHOP, "-m", method, *options, status=status))

    return evaluate


def test_fail_under_sets_the_exit_status(evaluate):
    assert "Gate passed." in evaluate("--fail-under", 50)
    assert "Gate failed: zero-shot got 1 of 2 right" in evaluate("--fail-under", 51, status=1)


def test_baseline_follows_a_case_whose_row_moved(evaluate, provider):
    evaluate("--out", "baseline.jsonl")
    write_cities("Lima", "Rome", "Oslo")
    assert "2 of 3 cases are in the baseline. 0 fixed" in evaluate("--baseline", "baseline.jsonl")
    provider.respond = make_call("weather", city="Oslo", days=2)
    output = evaluate("--baseline", "baseline.jsonl", "--system-prompt", "Plan two days.", status=1)
    assert "cases-3 regressed (wrong parameters): 'Weather in Oslo?'" in output
    assert "Plan two days." in provider.requests[-1].text


def test_baseline_of_the_first_format_is_matched_by_id(evaluate):
    outcome = {
        "case": "cases-2",
        "group": "cases-2",
        "model": "m",
        "method": "zero-shot",
        "calling": "native",
    }
    Path("baseline.jsonl").write_text(json.dumps(outcome | {"exact": True}))
    assert "cases-2 regressed" in evaluate("--baseline", "baseline.jsonl", status=1)


def test_failed_or_partial_run_does_not_pass(evaluate, provider):
    evaluate("--sample", 1, "--out", "partial.jsonl")
    assert "completed 1 of 2" in evaluate("--from", "partial.jsonl", "--fail-under", 0, status=1)
    output = evaluate("--from", "partial.jsonl", "-m", "paper", "--fail-under", 0, status=1)
    assert "no outcome of paper" in output
    provider.respond = Failure(400)
    assert "Gate failed: zero-shot failed to run on 1 of 2" in evaluate("--fail-under", 0, status=1)


def test_interrupted_run_does_not_pass(evaluate, provider, request):
    # A background job inherits SIGINT as ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))

    def interrupt(_):
        _thread.interrupt_main()
        return "Done."

    write_cities("Oslo")
    provider.respond = interrupt
    assert "Gate failed: the evaluation was interrupted." in evaluate("--fail-under", 0, status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--baseline", "a.jsonl", "--out", "./a.jsonl"], "into the baseline"),
        (["--baseline", "absent.jsonl"], "Cannot read the outcomes"),
        (["--where", "solved=true"], "Pass --build"),
        (["--build", "cases.csv"], "would overwrite"),
    ],
)
def test_invalid_options_fail_before_any_request(evaluate, provider, options, message):
    assert message in evaluate(*options, status=1)
    assert provider.requests == []


def test_model_that_answered_is_named(evaluate, provider):
    assert "Answered by" not in evaluate("--model", "small")

    def respond_as_other_model(request):
        request["model"] = "large-0107"  # The server echoes it.
        return "Done."

    provider.respond = respond_as_other_model
    assert evaluate("--model", "large", "--out", "out.jsonl").count("Answered by: large-0107") == 1
    evaluate("--from", "out.jsonl", "--report", "report.md")
    assert "| zero-shot | large | large-0107 |" in Path("report.md").read_text()


def test_ignore_case_compares_strings_without_case_and_spaces(evaluate, provider):
    provider.respond = make_call("weather", city="os LO")
    evaluate("--fail-under", 50, status=1)
    assert "Gate passed." in evaluate("--fail-under", 50, "--ignore-case")


def test_stored_method_sees_one_namespace(evaluate, provider):
    for namespace, city in [(getpass.getuser(), "Lima"), ("other", "Quito")]:
        demo = Demo(query=f"Weather in {city}?", calls=[{"name": "weather", "args": {"city": city}}])
        DemoMemory().add([demo], namespace)
    for options, expected in [([], (True, False)), (["--namespace", "other"], (False, True))]:
        evaluate(*options, method="default-stored")
        assert ("Lima" in provider.requests[-1].text, "Quito" in provider.requests[-1].text) == expected


def test_cases_of_a_log_are_never_shown_their_own_trace(evaluate, command, provider):
    first_turn = make_weather_turn("What is the weather in Oslo?", "Oslo")
    write_log(
        {"messages": first_turn + make_weather_turn("And Rome?", "Rome"), "timestamp": "2026-05-04T10:00:00"},
        {"messages": make_weather_turn("Will Lima be dry?", "Lima")},
    )
    assert "is a log" in evaluate(data="log.jsonl", status=1)
    command("demos", "import", "log.jsonl")
    assert "1 repeated query or follow-up" in evaluate("--build", "built.jsonl", data="log.jsonl")
    evaluate(data="built.jsonl", method="default-stored")
    oslo, lima = (next(r.text for r in provider.requests if city in r.last_text) for city in ("Oslo", "Lima"))
    assert (oslo.count("weather in Oslo"), "Rome" in oslo, "Lima" in oslo) == (1, False, True)
    assert (lima.count("Will Lima"), "Oslo" in lima) == (1, True)
    assert "2026-05-04" in oslo


def test_build_labels_the_first_step_or_the_episode(evaluate, command):
    steps = [("find_order", {"customer": "Ada"}, '{"id": "A-4471"}'), ("cancel", {"id": "A-4471"}, "Done")]
    tools = [{"name": name, "input_schema": {"type": "object"}} for name, *_ in steps]
    messages = [{"role": "system", "content": "Private prompt"}, *make_turn("Cancel Ada's order", *steps)]
    write_log(
        {"messages": messages, "tools": [*tools, {"type": "web_search"}], "metadata": {"solved": True}},
        {"messages": make_weather_turn("Rain in Oslo?", "Rome"), "metadata": {"solved": False}},
    )
    command("eval", "log.jsonl", "--where", "solved=true", "--build", "built.jsonl")
    [case] = read_lines("built.jsonl")
    assert (case["calls"], case["tools"]) == ([{"name": "find_order", "args": {"customer": "Ada"}}], tools)
    assert "Private" not in str(case)
    command("eval", "built.jsonl", "-m", "zero-shot")
    command("eval", "log.jsonl", "--where", "solved=true", "--build", "built.jsonl", "--environment", "a:b")
    assert [call["name"] for call in read_lines("built.jsonl")[0]["calls"]] == ["find_order", "cancel"]
    assert "2 filtered out" in command("eval", "log.jsonl", "--where", "a=b", "--build", "x", status=1)[1]


def test_compiled_agent_needs_no_model_option(evaluate, command):
    Path("own_agent.py").write_text(
        "from langchain.agents import create_agent\n"
        "from langchain_openai import ChatOpenAI\n"
        "from support.shop import TOOLS\n"
        "agent = create_agent(ChatOpenAI(model='own', api_key='none'), TOOLS)\n"
    )
    arguments = ["eval", "cases.csv", "--tools", SHOP, "--agent", "own_agent:agent"]
    out, err = command(*arguments, "--fail-under", 50)
    assert ("Gate passed." in out, "Answered by: own" in err, "Model:" in err) == (True, True, False)
    assert "has its own model" in command(*arguments, "--model", "large", status=1)[1]
