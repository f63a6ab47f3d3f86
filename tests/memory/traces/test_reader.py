"""Reading log files: layouts, filters, counts and bad input."""

import datetime
import gzip
import io
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.chats import call, make_chat, reply, write_log

from self_demos.memory import Demo, SkipReason, TraceReader, read_demos, read_traces, write_demos
from self_demos.memory.provenance import trace_arguments
from self_demos.memory.traces import reader as reader_module
from self_demos.memory.traces import records
from self_demos.models import UsageError

WORKBENCH = Path(__file__).parents[4] / "shared/data/workbench/gpt4_traces.jsonl"
QUICK = settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None
)


def make_alarm(time, **fields):
    return make_chat(f"Réveil à {time}", call("set_alarm", time=str(time)), **fields)


def read_times(path, **options):
    return [int(demo.calls[0]["args"]["time"]) for demo in read_traces(path, **options)]


CHATS = [make_alarm(7), make_alarm(8)]
LINES = "\n".join(json.dumps(chat, ensure_ascii=False) for chat in CHATS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("windows.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("powershell.log", LINES.encode("utf-16")),
        ("rotated.jsonl.gz", gzip.compress(LINES.encode())),
        ("list.json", json.dumps(CHATS).encode()),
        ("indented.json", json.dumps(CHATS, indent=2).encode()),
        ("rows.json", f"[\n{LINES.replace('\n', ',\n')}\n]".encode()),
        ("concatenated.json", "\n".join(json.dumps(chat, indent=2) for chat in CHATS).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_layouts(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_times(tmp_path / name) == [7, 8]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"messages": [{"role": "user",', "not JSON"),
        (b'[{"role": "user",', "not JSON"),
        (b"INFO started,", "not JSON"),
        (b'{"messages": "caf\xe9"}', "not Unicode"),
        (b'{"level": "info"}', "no known format"),
        (b'{"messages": [7]}', "message 1 is malformed"),
        (json.dumps(make_chat("Go", call(""))).encode(), "message 2 is malformed"),
        (b'{"messages": [], "metadata": 7}', "unexpected type"),
        (b"[" * 2_000 + b"7", "larger than"),
        (json.dumps(make_chat("Go", call("go", "[" * 40 + "]" * 40))).encode(), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_line_is_named_and_the_rest_is_read(path, caplog, monkeypatch, line, cause):
    monkeypatch.setattr(records, "MAX_RECORD_CHARS", 1_000)
    path.write_bytes(LINES.encode().replace(b"\n", b"\n" + line + b"\n"))
    assert read_times(path) == [7, 8]
    [message] = caplog.messages
    assert "line 2 " in message
    assert cause in message


def test_unreadable_file_is_an_error(path):
    with pytest.raises(UsageError, match="No such file"):
        read_traces(path)
    with pytest.raises(UsageError, match=r"Cannot read any trace .* line 1"):
        read_traces(write_log(path, ["query,tool", "Hello,greet"]))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"solved": True}, [7]),
        ({"solved": "false"}, [8]),
        ({"review.score": 1}, [7]),
        ({"tags": "prod"}, [8]),
        ({"tags": "prod", "solved": True}, []),
    ],
)
def test_metadata_filter(path, where, expected):
    chats = [
        make_alarm(7, metadata={"solved": True, "review": {"score": 1.0}}),
        make_alarm(8, solved=False, tags=["eu", "prod"]),
        make_alarm(9),
    ]
    assert read_times(write_log(path, chats), where=where) == expected


def test_timestamp_precedes_the_given_date(path):
    write_log(path, [make_alarm(7, created_at=1_772_625_600_000), make_alarm(8)])
    dates = [str(demo.date) for demo in read_traces(path, date=datetime.date(2020, 1, 2))]
    assert dates == ["2026-03-04", "2020-01-02"]


def test_counts_give_a_reason_for_each_omission(path):
    chats = [
        *CHATS,
        make_alarm(7),
        make_chat("Hello", reply("Hi.")),
        make_chat("Wake me", call("set_alarm", "Error: no time")),
        make_chat("Save it", call("save", text="x" * 9_000)),
        "{",
    ]
    reader = TraceReader(write_log(path, chats))
    assert (len(list(reader)), reader.kept_count, reader.record_count) == (2, 2, 7)
    reasons = ["DUPLICATE", "NO_CALLS", "FAILED", "TOO_LONG", "UNREADABLE"]
    assert reader.skip_counts == {SkipReason[name]: 1 for name in reasons}


def test_different_solutions_of_one_query_are_kept(path):
    find = call("find_orders", [11, 12], customer="Ada")
    chats = [make_chat("Cancel Ada's order", find, call("cancel", "OK", order=order)) for order in (11, 12)]
    assert len(read_traces(write_log(path, chats))) == 2


def test_demos_arrive_before_the_file_ends(path, monkeypatch):
    monkeypatch.setattr(reader_module, "MAX_OPEN_TURNS", 5)
    reader = TraceReader(write_log(path, map(make_alarm, range(100))))
    assert next(iter(reader)).location == "line 1"
    assert reader.record_count == 6


VOCABULARY = """
    messages input inputs output outputs request response choices message generations role type content parts
    tool_calls function name arguments args id lc kwargs data metadata tools system timestamp run_type extra
    feedback_stats attributes resourceSpans scopeSpans spans key value gen_ai.input.messages status body
"""
KEYS = st.sampled_from(VOCABULARY.split())
WORDS = st.sampled_from(["user", "assistant", "tool", "text", "tool_use", "tool_result", "tool_call", "llm"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v, max_size=4), max_leaves=10
)


@QUICK
@given(
    record=st.dictionaries(KEYS, VALUES, max_size=3),
    message=st.dictionaries(KEYS, VALUES | WORDS, max_size=3),
)
def test_any_record_is_read_or_skipped(path, record, message):
    chat = make_chat("Go", [{"role": "assistant"} | message])
    demos = read_traces(write_log(path, [record, chat, make_alarm(7) | record, make_alarm(8)]))
    assert demos[-1].query == "Réveil à 8"


@QUICK
@given(junk=st.binary(max_size=20), cut=st.integers(0, len(json.dumps(CHATS[0])) - 1))
def test_damaged_line_never_loses_the_next(path, junk, cut):
    first, second = (json.dumps(chat).encode() for chat in CHATS)
    path.write_bytes(first + b"\n" + first[:cut] + junk + b"\n" + second)
    assert read_times(path) == [7, 8]


@QUICK
@given(result=VALUES, other=VALUES, id=st.from_regex(r"[A-Z]\d{4}", fullmatch=True), index=st.integers(0, 9))
def test_trimming_keeps_provenance_and_valid_json(path, result, other, id, index):
    rows = [{"ref": f"other-{number}", "detail": other} for number in range(9)]
    rows.insert(index, {"ref": id, "detail": result})
    chat = make_chat(
        "Close it", call("search", {"meta": other, "rows": rows}), call("close", [result], ref=id)
    )
    demo = Demo.from_messages(chat["messages"])
    assert [argument.supplier for argument in trace_arguments(demo)] == ["search"]
    write_demos([demo], text := io.StringIO())
    path.write_text(text.getvalue())
    assert read_demos(path) == [demo]


@pytest.mark.skipif(not WORKBENCH.exists(), reason="../shared is absent")
def test_real_traces_keep_the_source_of_every_identifier():
    demos = read_traces(WORKBENCH, where={"solved": True})
    arguments = [argument for demo in demos for argument in trace_arguments(demo)]
    assert len(demos) > 70
    assert {argument.origin for argument in arguments if argument.path.endswith("_id")} == {"result"}
    assert not any("@example.com" in str(argument.value) for argument in arguments)
