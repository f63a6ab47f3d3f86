import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from self_demos.core.errors import UsageError
from self_demos.evaluation import load_cases, out_of_demonstration, score, write_cases
from self_demos.memory import Demo

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
requires_datasets = pytest.mark.skipif(
    not DATA_DIRECTORY.exists(), reason="the public datasets are not in ../shared/data"
)


def weather(city: str, days: int = 1):
    """The forecast."""


OSLO_CALLS = [{"name": "weather", "args": {"city": "Oslo", "days": 2}}]
VALID_CSV = 'query,calls\n"Oslo, two days","weather(city=\'Oslo\', days=2)"\nHello,[]\n'


def load_text(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return load_cases(tmp_path / name, [weather], **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", VALID_CSV),
        ("c.csv", VALID_CSV.replace("days=2", "days='2'")),
        ("c.csv", "\ufeff" + VALID_CSV.replace("\n", "\r\n")),
        (
            "c.csv",
            'Mine\n\n Query ;CALLS;notes\n;;\nOslo, two days;[weather(days=2, city="Oslo")];x\nHello;[]',
        ),
        ("c.tsv", f"calls\tquery\n{json.dumps(OSLO_CALLS)}\tOslo, two days\n[]\tHello\n"),
        (
            "c.jsonl",
            f'{{"query": "Oslo, two days", "calls": {json.dumps(OSLO_CALLS)}}}\n\n'
            '{"Query": "Hello", "calls": []}',
        ),
    ],
)
def test_file_variants_are_equivalent(tmp_path, name, text):
    cases = sorted(load_text(tmp_path, name, text), key=lambda case: case.id)
    assert [(case.id, case.query, case.label) for case in cases] == [
        ("c-1", "Oslo, two days", OSLO_CALLS),
        ("c-2", "Hello", []),
    ]


def test_invalid_label_logs_warning(tmp_path, caplog):
    assert len(load_text(tmp_path, "c.csv", VALID_CSV + "Rome,weather(town='Rome')\n")) == 3
    assert "1 labels fail schema validation, first on line 4" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.csv", VALID_CSV + '"two\nlines",[]\nRome,\n', r"line 6: give `calls`"),
        ("c.csv", VALID_CSV + "Rome,wether(city='Rome')\n", r"line 4: .*'wether'"),
        ("c.csv", VALID_CSV + "Rome,weather(city='Rome', days=1)\n", "line 4: the row has more cells"),
        ("c.csv", VALID_CSV + "Rome,the weather\n", "line 4: cannot parse the calls 'the weather'"),
        ("c.csv", "question,label\na,b\n", "no header names"),
        ("c.csv", "query,calls\n", "contains no cases"),
        ("c.csv", VALID_CSV.encode("utf-16"), "Save it as UTF-8"),
        ("c.csv", "id,query,calls\na,x,[]\na,y,[]\n", "line 3: the id 'a' is used twice"),
        ("c.jsonl", '{"query": "a", "calls": []}\n{"query": \n', "line 2: column 11 is not JSON"),
        ("c.jsonl", '{"query": "a", "calls": [{"name": "weather"}]}', "line 1: calls.0.args: Field required"),
        ("c.jsonl", "[" * 100_000, "nested too deeply"),
        ("c.json", '[{"query": "a"}]', "Save your own cases as .jsonl or .csv"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_invalid_file_is_rejected(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        load_text(tmp_path, name, text)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*',;"\n[]{}()=1 \0', "weather", "city", "query", "calls", '"name":'])))
def test_fuzzed_file_loads_or_raises_usage_error(tmp_path_factory, tokens):
    try:
        cases = load_text(tmp_path_factory.getbasetemp(), "fuzz.csv", "query,calls\n" + "".join(tokens))
    except UsageError:
        return
    assert all(score(case, case.label).exact for case in cases)


def test_invalid_seeds_are_dropped(tmp_path):
    valid = Demo(query="Rome?", calls=[{"name": "weather", "args": {"city": "Rome"}}])
    invalid = Demo(query="Lima?", calls=[{"name": "weather", "args": {"town": "Lima"}}])
    cases = load_text(
        tmp_path, "c.csv", VALID_CSV, seeds=[valid, invalid, Demo(query="Oslo, two days", calls=OSLO_CALLS)]
    )
    assert next(case.seeds for case in cases if case.label) == [valid]


def test_larger_sample_extends_smaller(tmp_path):
    text = "query,calls,group\n" + "".join(f"q{i},[],g{i % 20}\n" for i in range(60))
    small, large, reseeded = (
        load_text(tmp_path, "c.csv", text, sample=size, seed=seed)
        for size, seed in [(10, 0), (30, 0), (10, 1)]
    )
    assert list(Counter(case.group for case in small).values()) == [3] * 4
    assert large[:12] == small != reseeded


def test_ood_seeds_use_other_tools(tmp_path):
    properties = {"x": {"type": "integer"}, "api_key": {"type": "string"}}
    tools = [{"name": name, "description": name, "parameters": {"properties": properties}} for name in "abcd"]
    calls = [[{"name": "abcd"[i % 4], "args": {"x": i, "api_key": "s3cret"}}] for i in range(8)]
    calls += [[{"name": "a", "args": {"x": "invalid"}}], calls[0] * 4]
    rows = [json.dumps({"query": "q" * (i + 1), "calls": label}) for i, label in enumerate(calls)]
    (tmp_path / "log.jsonl").write_text("\n".join(rows))
    write_cases(out_of_demonstration(load_cases(tmp_path / "log.jsonl", tools)), tmp_path / "ood.jsonl")
    cases = load_cases(tmp_path / "ood.jsonl")
    assert sorted(len(case.query) for case in cases) == [5, 6, 7, 8]
    for case in cases:
        assert len(case.seeds) == 3
        assert case.label[0]["name"] not in {seed.calls[0]["name"] for seed in case.seeds}
    assert "s3cret" not in (tmp_path / "ood.jsonl").read_text()


@requires_datasets
def test_ood_toolset_loads_malformed_specifications():
    cases = load_cases(DATA_DIRECTORY / "ood_toolset" / "tune.json")
    assert (len(cases), len({case.group for case in cases})) == (295, 81)
    assert {len(case.recorded) for case in cases} == {9}
    tools = {tool["function"]["name"]: tool["function"] for case in cases for tool in case.tools}
    parameters = tools["searchEstablishments"]["parameters"]
    assert (len(parameters["properties"]), parameters["required"]) == (5, ["postcode"])
    assert parameters["properties"]["max_distance"]["type"] == "integer"


@requires_datasets
def test_bfcl_filters_by_category_and_parity():
    cases = load_cases(DATA_DIRECTORY / "bfcl", ids="even", categories=["live_simple", "irrelevance"])
    assert Counter(case.category for case in cases) == {"live_simple": 129, "irrelevance": 120}
    assert "live_simple_2-2-0" in {case.id for case in cases}
    assert not any("." in tool["function"]["name"] for case in cases for tool in case.tools)
    with pytest.raises(UsageError, match="no category 'simple'"):
        load_cases(DATA_DIRECTORY / "bfcl", categories=["simple"])


@requires_datasets
@pytest.mark.parametrize("name", ["gsm8k", "math"])
def test_math_problems_have_seeds(name):
    for case in load_cases(DATA_DIRECTORY / name / "test_demos.json", sample=5):
        assert (case.task, len(case.seeds), case.category.startswith("Level")) == ("math", 3, name == "math")
        assert score(case, case.label).exact
