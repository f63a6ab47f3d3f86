import csv
import json
import re
from pathlib import Path

import pytest
from support.orders import FIND, create_tools, make_cancel, make_case, make_method, respond_in_steps
from typer.testing import CliRunner

from self_demos.cli import app
from self_demos.evaluation import Reply, Report, load_cases, read_outcomes, write_cases
from self_demos.memory import Demo


def find_rows(report, title):
    [table] = (table for table in report.tables if table.title.startswith(title))
    return {row["Method"]: row for row in table.rows}


def test_cases_without_action_are_reported_separately(run_episodes):
    def run_eagerly(trial):
        trial.model.invoke("Plan")
        return make_method(make_cancel(1))(trial)

    labels = {"a": [make_cancel(1)], "b": [make_cancel(2)], "c": [], "d": [FIND]}
    cases = [make_case(name, label) for name, label in labels.items()]
    report = Report(run_episodes({"eager": run_eagerly, "idle": make_method()}, cases), against="idle")
    action_rows = find_rows(report, "Episodes that need an action: 2 cases")
    idle_rows = find_rows(report, "Episodes that need no action: 2 cases")
    assert [(row["Solved"], row["Damaged"]) for row in action_rows.values()] == [(1, 1), (0, 0)]
    assert [(row["Solved"], row["Damaged"]) for row in idle_rows.values()] == [(0, 2), (2, 0)]
    assert [row["Tokens per solved"] for row in find_rows(report, "Cost").values()] == [22, "n/a"]
    assert find_rows(report, "Differences in solved")["eager"]["Difference"] == 50
    assert find_rows(report, "Differences in damaged")["eager"]["More"] == 3


def test_html_shows_escaped_transcript_and_demos(run_episodes, tmp_path):
    def create_environment(case):
        return create_tools(orders={1: "<i>result</i>", 2: "Ada"})

    def run_with_markup(trial):
        make_method({"name": "find_orders", "args": {"customer": "<i>call</i>"}}, make_cancel(1))(trial)
        return Reply(answer="<i>text</i>", demos=[Demo(query="<i>demo</i>", calls=[FIND])])

    run_episodes({"mine": run_with_markup}, environment=create_environment, out=tmp_path / "out.jsonl")
    report = Report(read_outcomes([tmp_path / "out.jsonl"]))
    for suffix in ("html", "csv"):
        report.write(tmp_path / f"report.{suffix}")
    html = (tmp_path / "report.html").read_text()
    assert re.findall(r"&lt;i&gt;(\w+)", html) == ["demo", "call", "result", "text"]
    assert "<i>" not in html
    [row] = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert (row["exact"], row["damaged"]) == ("False", "True")


def test_stored_transcript_is_bounded(run_episodes, tmp_path):
    call = {"name": "find_orders", "args": {"customer": "\ud800" + "x" * 5000}}
    method = make_method(*[call] * 100, answer="The end.")
    [outcome] = run_episodes({"mine": method}, out=tmp_path / "out.jsonl")
    transcript = outcome.episode.transcript
    assert (len(transcript), transcript[20], transcript[-1].text) == (
        40,
        ("omitted", "162 entries"),
        "The end.",
    )
    assert (tmp_path / "out.jsonl").stat().st_size < 20_000


def test_episode_cases_keep_metadata_and_group_categories(tmp_path):
    rows = [{"query": f"Query {index}", "category": "ab"[index % 2], "stock": index} for index in range(6)]
    rows[0]["calls"] = []
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cases = load_cases(tmp_path / "cases.jsonl", episodes=True)
    assert "".join(case.category for case in cases) == "aaabbb"
    assert [case.metadata for case in cases if case.is_labelled] == [{"stock": 0}]
    write_cases(cases, tmp_path / "copy.jsonl")
    assert load_cases(tmp_path / "copy.jsonl", episodes=True) == cases


def test_command_runs_episodes_and_reports_from_file(provider, tmp_path):
    def run_command(*arguments):
        return CliRunner().invoke(app, ["eval", *map(str, arguments)], catch_exceptions=False).stdout

    provider.respond = respond_in_steps
    cases, out = tmp_path / "cases.jsonl", tmp_path / "out.jsonl"
    write_cases([make_case()], cases)
    models = ["--model", "responder", "--writer", "writer"]
    output = run_command(cases, "--environment", "support.orders:create_tools", *models, "--out", out)
    assert re.findall(r"(\S+) +1 +100\.0 +0 ", output) == ["default:n=0", "default"]
    assert re.search(r"default +1 +100\.0 +0 ", run_command("--from", out))
    assert re.search(r"default +1 +100\.0 +0 ", run_command(cases, "--from", out))


@pytest.mark.parametrize("name", ["bfcl", "gsm8k"])
def test_released_outcomes_open_as_single_calls(name):
    report = Report(read_outcomes([Path(__file__).parents[2] / "results" / f"{name}.jsonl"]))
    assert report.tables[0].title.startswith("Accuracy")
