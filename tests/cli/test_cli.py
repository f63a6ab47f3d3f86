"""The commands, as a user runs them."""

import getpass
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.scripted import Failure, make_call, write_demos, write_math_demo
from support.shop import SEED

SHOP = f"{Path(__file__).parents[1] / 'support/shop.py'}:TOOLS"


class TerminalInput(io.StringIO):
    def isatty(self):
        return True


def test_ask_prints_steps_answer_and_cost(command, provider):
    provider.respond_to_queries(make_call("distance", origin="Oslo", destination="Rome"))
    provider.write = write_demos(distance={"origin": "Lima", "destination": "Quito"})
    out, err = command("ask", "How far is Oslo from Rome?", "--writer", "writer")
    assert "2008" in out
    labels = list(dict.fromkeys(line.split()[0] for line in err.splitlines() if line.strip()))
    assert labels == [
        "Model:",
        "Writer:",
        "route",
        "understand",
        "generate",
        "select",
        "call",
        "result",
        "cost",
    ]

    result = json.loads(command("ask", "--json", "What is the distance from Oslo to Rome?", "-k", "1")[0])
    assert (result["route"], result["usage"]["model_calls"]) == ("retrieve", 2)
    assert result["calls"] == [{"name": "distance", "args": {"origin": "Oslo", "destination": "Rome"}}]
    assert "2008" in result["answer"]
    assert result["demos"][0]["source"] == "generated"


def test_ask_accepts_task_method_and_model(command, provider):
    provider.respond = write_math_demo
    out, err = command(
        "ask", "6 times 8?", "--json", "--task", "math", "--method", "paper", "--model", "tiny"
    )
    assert (json.loads(out)["answer"], len(provider.requests)) == ("42", 8)
    assert "Model: tiny" in err


def test_chat_keeps_history_and_strips_control_characters(command, provider):
    provider.respond = lambda request: f"\x1b[2J[bold]{len(request['messages'])}"
    out, _ = command("chat", "--tools", SHOP, stdin=io.StringIO("Hello\n\nAgain\nexit\nUnread\n"))
    assert out.splitlines() == ["[2J[bold]2", "[2J[bold]4"]


@pytest.mark.parametrize(
    ("stdin", "status", "expected"),
    [
        (TerminalInput("y\n"), 0, "paid 5"),
        (TerminalInput("\n"), 0, "rejected"),
        (TerminalInput('e\nnonsense\ne\n{"amount": 2}\n'), 0, "paid 2"),
        (io.StringIO("y\n"), 1, "requires approval"),
    ],
)
def test_approval_is_requested_at_the_terminal(command, provider, tmp_path, stdin, status, expected):
    source = """
from self_demos.tools import needs_approval
@needs_approval
def pay(amount: int):
    return f"paid {amount}"
"""
    (tmp_path / "till.py").write_text(source)
    provider.respond_to_queries(make_call("pay", amount=5))
    assert (
        expected
        in command("ask", "Pay 5", "--tools", f"{tmp_path}/till.py:pay", stdin=stdin, status=status)[0]
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["ask", "Hi", "--tools", "nowhere:TOOLS"], "No module named 'nowhere'"),
        (["ask", "Hi", "--tools", "shop"], "module:attribute"),
        (["ask", "Hi", "--tools", SHOP, "--tools", SHOP], "Two tools are named"),
        (["ask", "Hi", "-n", "2", "-k", "3"], "greater than n"),
        (["ask", "Hi", "--model", "cohere:big"], "provider's package"),
        (["ask", "Hi", "--seeds", "missing.yaml"], "missing.yaml"),
        (["ask", "Hi", "--openapi", "missing.yaml"], "missing.yaml"),
        (["ask", "Hi"], "rejected the credentials"),
        (["demos", "delete", "abc"], "no demo 'abc'"),
        (["demos", "add", "Hi", "[f(1)]"], "Name every argument"),
    ],
)
def test_invalid_input_gives_an_error_message(command, provider, arguments, expected):
    provider.respond = provider.write = Failure(401)
    assert expected in command(*arguments, status=1)[1]


def test_empty_query_is_rejected(command):
    assert "query is empty" in command("ask", " ", status=2)[1]


def test_demos_can_be_generated_and_managed(command, tmp_path, monkeypatch):
    def count_demos():
        return {
            row["name"]: row["demos"] for row in json.loads(command("tools", "--json", "--tools", SHOP)[0])
        }

    assert count_demos() == {"weather": 0, "population": 0, "convert": 0}
    assert "Stored 3 demos" in command("warm", "--tools", SHOP, "--model", "writer")[0]
    assert "0 tools lack demos" in command("warm", "--tools", SHOP)[0]
    command("demos", "add", "Will it snow in Riga?", 'weather(city="Riga")')
    [found] = json.loads(command("demos", "search", "snow", "-k", "1", "--json")[0])
    command("demos", "pin", found["id"])
    assert "user, pinned  Will it snow in Riga?" in command("demos", "list")[0]
    assert {"city": "Riga"} in json.loads(command("demos", "export", "--format", "anthropic")[0])["weather"]
    command("demos", "export", tmp_path / "demos.jsonl")
    command("demos", "delete", found["id"])
    assert count_demos()["weather"] == 1

    monkeypatch.setenv("SELF_DEMOS_HOME", str(tmp_path / "elsewhere"))
    assert "Added 4 of 4" in command("demos", "import", tmp_path / "demos.jsonl")[0]
    assert count_demos() == {"weather": 2, "population": 1, "convert": 1}
    command("demos", "add", "Mine", "f(a=1)", "--namespace", "ada")
    assert "Erased 1" in command("demos", "erase", "ada", "--yes")[0]


@pytest.mark.parametrize("has_seeds", [False, True])
def test_tools_counts_the_demos_of_the_paper_method(command, provider, tmp_path, monkeypatch, has_seeds):
    write_demo = provider.write
    provider.write = lambda request: f"Selection: <1>\nExplanation: -\n{write_demo(request)}"
    monkeypatch.setenv("SELF_DEMOS_TOOLS", SHOP)
    if has_seeds:
        (tmp_path / "seeds.json").write_text(SEED.model_dump_json())
        monkeypatch.setenv("SELF_DEMOS_SEEDS", str(tmp_path / "seeds.json"))
    command("warm", "--method", "paper", "--model", "writer")
    assert [row["demos"] for row in json.loads(command("tools", "--json")[0])] == [1, 1, 1]


def test_explore_stores_demos_for_the_login_name(command, provider, tmp_path):
    (tmp_path / "desk.py").write_text("from support.helpdesk import Helpdesk\nTOOLS = Helpdesk().tools")
    provider.write = lambda request: request.text.splitlines()[-1].replace("Which:", "")
    options = ["--tools", f"{tmp_path}/desk.py:TOOLS", "--model", "writer"]
    assert "4 tools lack demos" in command("explore", *options, "--dry-run")[0]
    assert "--budget is spent" in command("explore", *options, "--budget", "1")[0]
    command("explore", *options)
    assert '"steps"' in command("demos", "export", "--namespace", getpass.getuser())[0]
    assert command("demos", "export")[0] == ""
    assert "name=value" in command("explore", *options, "--hint", "repo", status=1)[1]


def test_help_imports_no_library():
    code = "import sys, self_demos.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "typer" in loaded
    assert not {"langchain_core", "pydantic", "numpy"} & set(loaded)
