"""`demos import` on logs."""

import getpass
from functools import partial
from pathlib import Path

import pytest
from support.chats import call, make_chat, reply, write_log
from typer.testing import CliRunner

import self_demos.memory
from self_demos.cli import app
from self_demos.memory import DemoMemory
from self_demos.models import UsageError

SHOP = f"{Path(__file__).parents[1] / 'support/shop.py'}:TOOLS"
ALARM = make_chat("Wake me at 7", call("set_alarm", time="7"), metadata={"solved": True})
DEMO = {"query": "Hello", "answer": "Hi."}


@pytest.fixture
def import_records(tmp_path):
    def run(records, *options):
        arguments = ["demos", "import", str(write_log(tmp_path / "log.jsonl", records)), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("record", "options", "namespace"),
    [
        (ALARM, [], getpass.getuser()),
        (ALARM, ["--namespace", "ada"], "ada"),
        (ALARM, ["--shared"], None),
        (DEMO, [], None),
    ],
)
def test_only_a_demo_file_is_shared_by_default(import_records, record, options, namespace):
    import_records([record], *options)
    memory = DemoMemory()
    assert [name for name in (None, "ada", getpass.getuser()) if memory.export(name)] == [namespace]


def test_import_reports_counts_and_erase_removes_the_demos(import_records):
    records = ["{oops", ALARM, ALARM, make_chat("Hi", reply("Hi."), solved=True), make_chat("Go", call("go"))]
    options = ["--namespace", "ada", "--where", "solved=true", "--date", "2026-03-04"]
    result = import_records(records, *options)
    summary, _, *counts = result.stdout.splitlines()
    assert summary == "Read 5 records. Added 1 demo for the namespace ada."
    assert {line.strip() for line in counts} == {
        f"1  {reason}" for reason in ("unreadable", "duplicate", "no tool calls", "filtered out")
    }
    assert "Skipped line 1 of" in result.stderr
    assert "1  already stored" in import_records(records, *options).stdout
    [demo] = DemoMemory().export("ada")
    assert (demo.source, str(demo.date)) == ("imported", "2026-03-04")
    assert DemoMemory().erase("ada") == 1


def test_demos_beyond_capacity_are_not_embedded(import_records, monkeypatch, caplog):
    monkeypatch.setattr(self_demos.memory, "DemoMemory", partial(DemoMemory, max_demos=3))
    import_records([DEMO])
    timers = [make_chat(f"Timer {number}", call("set_timer", minutes=number)) for number in range(9)]
    result = import_records([ALARM, *timers], "--shared")
    assert [demo.query for demo in DemoMemory().export(None)] == ["Wake me at 7", "Timer 7", "Timer 8"]
    assert "7  beyond the 3 that a namespace holds" in result.stdout
    assert "Evicted 1 older demo," in result.stdout
    assert not caplog.messages


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        (ALARM, ["--tools", SHOP], "gave no demo"),
        (ALARM, ["--where", "solved"], "KEY=VALUE"),
        (ALARM, ["--where", "a=1", "--where", "a=2"], "two values"),
        (ALARM, ["--shared", "--namespace", "ada"], "exclude each other"),
        (DEMO, ["--where", "solved=true"], "only to logs"),
    ],
)
def test_errors(import_records, record, options, message):
    with pytest.raises(UsageError, match=message):
        import_records([record], *options)
