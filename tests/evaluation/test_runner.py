import itertools
import re
from contextlib import closing

from support.scripted import Failure, make_call

from self_demos.evaluation import Evaluation, Reply, Report, read_outcomes


def test_responses_are_cached(evaluate, server, make_case):
    cases = [make_case(), make_case("Bergen")]
    first_outcomes = evaluate(["paper"], cases)
    request_count = len(server.requests)
    assert sorted(evaluate(["paper"], cases, concurrency=8), key=str) == sorted(first_outcomes, key=str)
    assert len(server.requests) == request_count


def test_smaller_n_reuses_first_samples(evaluate, server):
    def get_selection_candidates():
        return re.findall(r"Demo \d+", server.writer_requests[-1].text)

    evaluate(["paper"])
    five_candidates = get_selection_candidates()
    evaluate(["paper:n=3"])
    assert sum(request["temperature"] > 0 for request in server.requests) == len(set(five_candidates)) == 5
    assert get_selection_candidates() == five_candidates[:3]


def test_tool_choice_is_forwarded_and_keys_cache(evaluate, server):
    def send_requests(trial):
        for tool_choice in (None, "any", "time", "any"):
            trial.model.bind_tools(trial.case.tools, tool_choice=tool_choice).invoke("Hi")
        return Reply()

    [outcome] = evaluate(["mine"], contenders={"mine": send_requests})
    assert outcome.requests == 4
    assert [request.get("tool_choice") for request in server.requests] == [
        None,
        "required",
        {"type": "function", "function": {"name": "time"}},
    ]


def test_interrupted_run_is_paired_and_resumes(server, make_case, tmp_path):
    cases = [make_case(city) for city in ("Oslo", "Bern", "Graz")]
    models, out = [server.create_model()], tmp_path / "outcomes.jsonl"
    evaluation = Evaluation(cases, ["zero-shot", "few-shot"], models, out=out, concurrency=1)
    with closing(iter(evaluation)) as outcomes:
        list(itertools.islice(outcomes, 3))
    assert {outcome.case for outcome in Report(read_outcomes([out])).outcomes} == {"Oslo"}
    assert len(list(evaluation)) == len(out.read_text().splitlines()) == 6


def test_keep_reuses_outcomes_without_cache(evaluate, server, tmp_path):
    out = tmp_path / "outcomes.jsonl"
    outcomes = evaluate(["few-shot"], out=out)
    assert evaluate(["few-shot"], out=out, keep=True, cache=tmp_path / "empty.db") == outcomes
    assert len(server.requests) == 1


def test_failed_writer_request_fails_outcome(evaluate, server, script_writer):
    server.write = Failure(500, "down, sk-scripted-key")
    [outcome] = evaluate(["paper"])
    assert server.responder_requests
    assert (outcome.exact, outcome.error) == (False, "failed to run")
    assert "down" in outcome.failure
    assert "sk-scripted" not in outcome.failure
    script_writer("weather")
    assert evaluate(["paper"])[0].exact


def test_error_analysis_classifies_demos(evaluate, server, make_case, script_writer):
    server.respond = make_call("weather", city="Lima")
    [outcome] = evaluate(["paper"])
    assert (outcome.error, outcome.demos, outcome.copied) == ("wrong value", "correct", True)
    script_writer("time")
    server.respond = make_call("weather", city="Quito")
    [outcome] = evaluate(["paper"], [make_case("Bern")])
    assert (outcome.demos, outcome.copied) == ("irrelevant", False)


def test_models_share_separate_writer(server, make_case, script_writer):
    script_writer("weather")
    small, writer = server.create_model("small"), server.create_model("writer")
    report = Report(Evaluation([make_case()], ["paper"], [small, writer], writer=writer))
    assert set(report.runs) == {"paper, small with demos by writer", "paper, writer"}
    assert [request["model"] for request in server.responder_requests] == ["small"]
