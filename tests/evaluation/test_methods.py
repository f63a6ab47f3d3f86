import json
import re
from contextlib import closing

import pytest
from support.scripted import make_call

from self_demos.core.errors import UsageError
from self_demos.evaluation import Case
from self_demos.evaluation.methods.contenders import METHODS
from self_demos.memory import Demo, DemoMemory


def get_demo_queries(request):
    return re.findall(r"^Query: (.*\?)$", request.text, re.MULTILINE)


@pytest.mark.parametrize(
    ("method", "request_count", "wave_count", "demo_count"),
    [
        ("zero-shot", 1, 1, 0),
        ("zero-shot-cot", 1, 1, 0),
        ("few-shot", 1, 1, 1),
        ("analogical", 1, 1, 0),
        ("analogical-few-shot", 1, 1, 1),
        ("self-consistency:paths=10", 10, 1, 1),
        ("paper", 8, 4, 3),
        ("paper:n=3,k=1", 6, 4, 2),
        ("paper:use_n=true", 4, 4, 3),
        ("paper-no-understanding", 7, 3, 3),
        ("paper-direct-answer", 8, 4, 3),
        ("paper-no-selection", 4, 3, 3),
        ("paper-critique", 5, 4, 3),
        ("paper-selection-critique", 9, 5, 3),
        ("paper-recorded", 1, 1, 3),
    ],
)
def test_request_counts(evaluate, server, method, request_count, wave_count, demo_count):
    [outcome] = evaluate([method], calling=["text"])
    assert (outcome.exact, outcome.requests, outcome.waves) == (True, request_count, wave_count)
    assert len(get_demo_queries(server.requests[-1])) == demo_count
    assert outcome.output_tokens == 10 * len(server.requests)


@pytest.mark.parametrize(
    ("method", "request_count", "expected_queries"),
    [("self-icl", 5, ["A?", "B?", "C?"]), ("self-icl-few-shot", 4, ["Time in Rome?", "A?", "B?"])],
)
def test_self_icl_answers_generated_queries(evaluate, server, method, request_count, expected_queries):
    queries = ["New instance 1: A?\nNew instance 2: B?\nNew instance 3: C?"]
    server.write = lambda request: queries.pop() if queries else '[weather(city="Graz")]'
    [outcome] = evaluate([method], calling=["text"])
    assert (outcome.exact, outcome.requests, outcome.waves) == (True, request_count, 3)
    assert get_demo_queries(server.requests[-1]) == expected_queries


def test_critique_replaces_candidates(evaluate, server):
    rewritten = "\n".join(f'Query: {city}?\nCalls: [weather(city="{city}")]' for city in ("Graz", "Linz"))
    write_candidate = server.write
    server.write = lambda request: write_candidate(request) if len(server.requests) <= 3 else rewritten
    evaluate(["paper-critique@text"])
    assert get_demo_queries(server.requests[-1]) == ["Time in Rome?", "Graz?", "Linz?"]


@pytest.mark.parametrize("method", ["analogical", "zero-shot-cot"])
def test_only_final_calls_are_scored(evaluate, server, method):
    server.respond = 'Query: Bern?\nCalls: [time(city="Bern")]\n\nFinal calls: [weather(city="Oslo")]'
    assert evaluate([f"{method}@text"])[0].exact


def test_self_consistency_returns_majority(evaluate, server):
    cities = ["Bern", "Oslo", "Graz", "Oslo", "Lima"]
    server.respond_in_order(*(make_call("weather", city=city) for city in cities))
    [outcome] = evaluate(["self-consistency"])
    assert outcome.exact
    assert outcome.repeated_tokens == outcome.input_tokens * 4 / 5 > 0


@pytest.mark.parametrize("method", ["bm25", "dense"])
def test_retrieval_uses_nearest_problems(evaluate, server, tmp_path, method):
    nouns = ["apples", "trains", "coins", "pupils", "bricks", "whales", "stamps", "ducks"]
    rows = [{"question": f"How many {noun} are left?", "answer": "2+1=<<2+1=3>>3\n#### 3"} for noun in nouns]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    server.respond = r"So \boxed{3}."
    case = Case(id="p", group="p", query="Count my ducks", label="3", training=tmp_path / "train.jsonl")
    assert evaluate([method], [case])[0].exact
    retrieved = re.findall(r"How many (\w+)", server.requests[-1].text)
    assert (len(retrieved), retrieved[0]) == (5, "ducks")
    assert "<<" not in server.requests[-1].text


def test_step_is_taken_from_another_method(evaluate):
    default, overridden = evaluate(["default:n=3", "default:n=3,understand=paper"])
    assert (overridden.exact, overridden.waves) == (True, default.waves + 1)


def test_invalid_call_is_scored(evaluate, server):
    server.respond = make_call("weather", town="Oslo")
    [outcome] = evaluate(["few-shot"])
    assert (outcome.error, outcome.reply) == (
        "wrong parameters",
        [{"name": "weather", "args": {"town": "Oslo"}}],
    )


def test_warming_is_counted_separately(evaluate):
    cold, warm = evaluate(["default", "default-warm"])
    assert (cold.route, cold.ahead_tokens, warm.route, warm.requests) == ("generate", 0, "retrieve", 1)
    assert warm.ahead_tokens > 0


def test_stored_memory_is_copied(evaluate, server, make_case):
    with pytest.raises(UsageError, match="self-demos warm"):
        evaluate(["default-stored"])
    reviewed = Demo(query="Rain in Graz?", calls=[{"name": "weather", "args": {"city": "Graz"}}])
    same_query = Demo(query=make_case().query, calls=make_case().label)
    with closing(DemoMemory()) as memory:
        memory.add([reviewed.model_copy(update={"topic": "weather@of-the-real-tool"}), same_query])
        assert evaluate(["default-stored"])[0].exact
        prompt = server.requests[-1].text
        assert (prompt.count(reviewed.query), prompt.count(same_query.query), len(memory.list())) == (1, 1, 2)


def test_cases_are_isolated(evaluate, server, make_case):
    def echo_markers(request):
        markers = " ".join(re.findall(r"MARK[a-z]+", request.text))
        return f'Query: {markers} in Lima\nCalls: [weather(city="Lima")]'

    server.write = echo_markers
    marked_case = make_case(
        "MARKquery",
        "MARKseed",
        group="api",
        label=[{"name": "weather", "args": {"city": "MARKlabel"}}],
        recorded=["Query: MARKdemo\nCalls: [time()]"],
    )
    methods = [name for name in METHODS if name not in ("bm25", "dense")]
    with closing(DemoMemory()) as memory:  # `default-stored` requires a stored demo.
        memory.add([Demo(query="Time in Bern?", calls=[{"name": "time", "args": {"city": "Bern"}}])])
        evaluate(methods, [marked_case, make_case(group="api")], calling=["text"])
        assert len(memory.list()) == 1
    bodies = [json.dumps(request) for request in server.requests]
    assert any(re.search("Query: MARKseed.* in Lima", body) for body in bodies)
    assert not any("MARKlabel" in body for body in bodies)
    unmarked_bodies = [body for body in bodies if "Oslo" in body or "Rome" in body]
    assert len(unmarked_bodies) > len(methods)
    assert not any("MARK" in body for body in unmarked_bodies)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("fewshot", "no method 'fewshot'"),
        ("paper@json", "no calling mode 'json'"),
        ("paper:m=3", "no setting 'm'"),
        ("paper:n=many", "n=many is invalid"),
        ("paper:n=2,k=3", "greater than n"),
        ("self-consistency:paths=0", "paths=0 is invalid"),
        ("bm25", "needs GSM8K"),
    ],
)
def test_invalid_method_is_rejected(evaluate, method, message):
    with pytest.raises(UsageError, match=message):
        evaluate([method])
