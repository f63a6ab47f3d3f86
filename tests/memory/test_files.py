"""Demos in JSON, JSON Lines and YAML files."""

import io
import json
import stat
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from self_demos.core.errors import UsageError
from self_demos.memory import Demo, input_examples, read_demos, write_demos

ITEMS = [
    {"query": "Weather in Tromsø?", "calls": [{"name": "weather", "args": {"city": "Tromsø", "days": 2}}]},
    {"query": "Half of 7?", "answer": "3.50", "topic": "math"},
]
YAML = """\
# Seeds
- query: Weather in Tromsø?
  calls:
    - name: weather
      args: {city: Tromsø, days: 2}

- query: Half of 7?
  answer: 3.50
  topic: math
"""
FILES = {
    "demos.json": json.dumps(ITEMS, indent=2, ensure_ascii=False),
    "demos.JSONL": "\n\n".join(json.dumps(item, ensure_ascii=False) for item in ITEMS),
    "demos.yaml": YAML,
    "demos.yml": "".join(f"{json.dumps(item)}\n---\n" for item in ITEMS),
}
ALIAS_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12)
)

few_examples = settings(derandomize=True, max_examples=60, deadline=None, database=None)
texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demos")

    def read_text(name, text, encoding="utf-8"):
        (directory / name).write_bytes(text.encode(encoding))
        return read_demos(directory / name)

    return read_text


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_formats_and_encodings(read_text, name, encoding, newline):
    assert read_text(name, FILES[name].replace("\n", newline), encoding) == [Demo(**item) for item in ITEMS]


def test_yaml_uses_json_types(read_text):
    strings = [
        "NO",
        "on",
        "y",
        "2027-01-04",
        "007",
        "12:30",
        "0x1F",
        "1_000",
        "+4712345678",
        "12e3",
        ".inf",
        "=",
    ]
    typed_values = {
        "12": 12,
        "-1.5": -1.5,
        "true": True,
        "False": False,
        "null": None,
        "'12'": "12",
        "!!str 1": "1",
    }
    text = f"query: 2027\ncalls: [{{name: f, args: {{1: [{', '.join([*strings, *typed_values])}]}}}}]"
    [demo] = read_text("demos.yaml", text)
    assert demo.query == "2027"
    assert repr(demo.calls[0]["args"]) == repr({"1": [*strings, *typed_values.values()]})


def test_yaml_merge_keys(read_text):
    text = "query: q\ncalls:\n- {name: f, args: &a {x: 1, y: 2}}\n- {name: f, args: {<<: *a, y: 3}}"
    assert [call["args"] for call in read_text("demos.yaml", text)[0].calls] == [
        {"x": 1, "y": 2},
        {"x": 1, "y": 3},
    ]


def test_call_metadata_and_nulls_are_dropped(read_text):
    call = {"name": "f", "args": {"id": 7}}
    item = {"query": "q", "answer": None, "calls": [call | {"id": "call_1", "type": "tool_call"}]}
    assert read_text("demos.json", json.dumps(item)) == [Demo(query="q", calls=[call])]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"query": "a"}\n\n{"query": "b",}', "line 3, column 1[45] is not JSON"),
        ("a.jsonl", '{"query": "a"}\n\n{"question": "b"}', "line 3 is not a demo.*question"),
        ("a.jsonl", '{"query": "a"}\n{"query": "b", "query": "c"}', "line 2, the key 'query' is repeated"),
        ("a.json", '[{"query": "a"}, {"query": " "}]', "item 2 is not a demo.*empty"),
        ("a.json", '[{"query": "a", "calls": [{"name": "f"}]}]', r"item 1 .*calls\.0\.args"),
        ("a.json", '["a"]', "item 1 is not a demo"),
        ("a.json", '{"query": NaN}', "NaN is not a number"),
        ("a.json", "[" * 40 + "]" * 40, "nested more than 32"),
        ("a.json", "[" * 100_000, "nested more than 32"),
        ("a.yaml", "- query: a\n- query: b\n  calls: f", "line 2 is not a demo.*calls"),
        ("a.yaml", "- query: a\n  query: b", "line 1, the key 'query' is repeated"),
        ("a.yaml", "- query: a\n- query: Note: b", "line 2, column 14"),
        ("a.yaml", "- query: Zürich\n  calls:\n\t- name: f", r"line 3, column 1, at '\\t'"),
        ("a.yaml", "- {query: Paris, France}", "'France' has no value.*quotes"),
        ("a.yaml", "- query: {{name}}", "key is not a string"),
        ("a.yaml", "query: !!python/name:os.getcwd ''", "tag .* has no meaning"),
        ("a.yaml", "&loop [*loop]", "nested more than 32"),
        ("a.yaml", ALIAS_BOMB, "counting aliases"),
        ("a.csv", "query\na", r"must end in \.json"),
    ],
    ids=lambda value: value[:24],
)
def test_error_names_file_and_location(read_text, name, text, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read_text(name, text)


def test_unreadable_file_errors(read_text, tmp_path):
    with pytest.raises(UsageError, match=r"line 2 .* UTF-8"):
        read_text("demos.yaml", YAML, "cp1252")
    with pytest.raises(UsageError, match="No such file"):
        read_demos(tmp_path / "absent.json")
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(2**26)
    with pytest.raises(UsageError, match="larger than 32 MB"):
        read_demos(tmp_path / "large.json")


@few_examples
@given(query=texts, args=st.dictionaries(texts, values, max_size=3), pinned=st.booleans())
def test_write_read_round_trip(read_text, query, args, pinned):
    demos = [Demo(query=f"{query}\u2028\ud800?", calls=[{"name": "f", "args": args}], pinned=pinned)] * 2
    write_demos(demos, stream := io.StringIO())
    assert read_text("demos.jsonl", stream.getvalue()) == demos


@few_examples
@given(
    name=st.sampled_from(list(FILES)),
    offset=st.integers(0, 150),
    replacement=st.text("[]{}:,-&*!<#'\"\n\t 0a\0", max_size=4),
)
def test_corrupt_file_raises_only_usage_error(read_text, name, offset, replacement):
    with suppress(UsageError):
        assert all(
            demo.query
            for demo in read_text(name, FILES[name][:offset] + replacement + FILES[name][offset + 1 :])
        )


def test_exported_file_permissions(tmp_path):
    write_demos([Demo(**ITEMS[0])], tmp_path / "demos.jsonl")
    assert (tmp_path / "demos.jsonl").read_text("utf-8") == json.dumps(ITEMS[0], ensure_ascii=False) + "\n"
    assert stat.S_IMODE((tmp_path / "demos.jsonl").stat().st_mode) == 0o600
    with pytest.raises(UsageError, match="Cannot write"):
        write_demos([], tmp_path / "absent/demos.jsonl")


def test_non_utf8_stream_is_ascii_escaped():
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    write_demos([Demo(**ITEMS[0])], stream)
    assert json.loads(stream.buffer.getvalue()) == ITEMS[0]


def test_input_examples_are_distinct():
    calls = [{"name": "f", "args": {"x": 1}}, {"name": "g", "args": {}}, {"name": "f", "args": {"x": 2}}]
    demos = [Demo(query="a", calls=calls), Demo(query="b", calls=calls[:1]), Demo(query="c", answer="d")]
    assert input_examples(demos) == {"f": [{"x": 1}, {"x": 2}], "g": [{}]}
