import csv
import json
import re

from support.scripted import Failure, make_call
from typer.testing import CliRunner

from self_demos.cli import app
from self_demos.evaluation import Reply, Report, write_cases


def run_eval_command(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)], catch_exceptions=False)


def test_reports_escape_text(evaluate, make_case, tmp_path):
    case = make_case(query="<script>alert(1)</script>", category="=1+1 [bold] | $x^$")
    contenders = {"mine": lambda trial: Reply(answer="=HYPERLINK(<img src=x>)")}
    outcomes = evaluate(["mine:x=1", "mine:x=2"], [case, make_case("Bern")], contenders=contenders)
    for suffix in ("html", "csv", "md"):
        Report(outcomes, [case]).write(tmp_path / f"report.{suffix}")
    html = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in html
    assert "weather(city=&#34;Oslo&#34;)" in html
    assert not re.search(r"<script|<img src=x|https?://", html)
    rows = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert {row["reply"] for row in rows} == {"'=HYPERLINK(<img src=x>)"}
    assert r"\[bold] \|" in (tmp_path / "report.md").read_text()


def test_command_reports_from_stored_outcomes(provider, make_case, tmp_path):
    provider.respond = lambda request: make_call("weather", city="Oslo") if "Rome" in request.text else "Hm."
    cases, out, report = (tmp_path / name for name in ("cases.jsonl", "out.jsonl", "report.json"))
    write_cases([make_case(), make_case("Bern")], cases)
    result = run_eval_command(
        cases, "--model", "responder", "-m", "zero-shot", "-m", "few-shot", "--out", out
    )
    assert re.search(r"few-shot +50\.0", result.stdout)

    provider.respond = Failure(401)
    assert run_eval_command("--from", out, "--against", "zero-shot", "--report", report).exit_code == 0
    [row] = next(
        table["rows"] for table in json.loads(report.read_text())["tables"] if "Diff" in table["title"]
    )
    assert (row["Method"], row["Difference"], row["Won"]) == ("few-shot", 50, 1)


def test_command_exits_with_error_after_failures(provider, make_case, tmp_path):
    provider.respond = Failure(401)
    write_cases([make_case(), make_case("Bern")], tmp_path / "cases.jsonl")
    result = run_eval_command(tmp_path / "cases.jsonl", "--model", "responder", "-m", "zero-shot")
    assert result.exit_code == 1
    assert "2 failed to run" in result.stderr


def test_command_accepts_decimal_separator(provider, tmp_path):
    provider.respond = r"\boxed{1.234}"
    (tmp_path / "cases.csv").write_text("query;answer\nHow much?;1,234\n")
    arguments = [tmp_path / "cases.csv", "--model", "responder", "-m", "zero-shot", "--decimal-separator"]
    assert re.search(r"zero-shot +100\.0", run_eval_command(*arguments, ",").stdout)
    assert re.search(r"zero-shot +0\.0", run_eval_command(*arguments, ".").stdout)
