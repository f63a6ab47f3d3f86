"""The commands of the page that leads from a log to a gated build, run in order in its example directory."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.scripted import make_call

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/from-logs.md").read_text()

# The correct call for a word of each query.
CALLS = {
    "heparin": ("stock", {"drug": "HEPARIN", "ward": "W2"}),
    "codeine": ("stock", {"drug": "CODEINE", "ward": "W7"}),
    "saline": ("stock", {"drug": "SALINE", "ward": "W11"}),
    "insulin": ("stock", {"drug": "INSULIN", "ward": "W5"}),
    **{number: ("invoice", {"number": f"INV-{number}"}) for number in ("318", "52", "9041")},
    "Amari": ("open_slots", {"doctor": "dr_amari", "day": "04/05/2027"}),
    "Novak": ("open_slots", {"doctor": "dr_novak", "day": "21/06/2027"}),
}
FORMAT_PATTERNS = {"stock": r"\bW\d", "invoice": "INV-", "open_slots": "dr_"}


def respond(request):
    """Act as a model that gets a tool's formats right only after a demo of that tool."""
    if request.has_results or not request.tool_names:
        return "Done."
    query = request.last_text.splitlines()[-1]
    if not (word := next((word for word in CALLS if word in query), None)):
        return "Done."
    name, arguments = CALLS[word]
    has_demo = re.search(FORMAT_PATTERNS[name], str(request["messages"]))
    return make_call(name, **(arguments if has_demo else dict.fromkeys(arguments, word)))


def extract_lines(language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    return "".join(blocks).replace("\\\n", "").splitlines()


@pytest.fixture
def run_line(command, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/clinic", tmp_path / "clinic"))
    provider.respond = respond
    return lambda line, status=0: "".join(command(*shlex.split(line)[1:], status=status))


def test_commands_print_the_documented_output_and_gate_catches_deleted_demos(run_line):
    lines = extract_lines("sh")
    output = "".join(map(run_line, lines))
    assert [line for line in extract_lines("text") if line not in output] == []
    assert re.search(r"zero-shot +0\.0 ", output)
    assert re.search(r"default-stored +100\.0 ", output)
    assert re.search(r"rated .*How much insulin", output)

    demos = Path("reviewed.jsonl").read_text().splitlines(keepends=True)
    Path("reviewed.jsonl").write_text("".join(demo for demo in demos if "Novak" not in demo))
    run_line(next(line for line in lines if " sync " in line))
    output = run_line(next(line for line in lines if "--baseline" in line), status=1)
    # The remaining demo of `open_slots` is this case's own trace.
    assert "regressed (wrong value): 'Can Dr Amari" in output
    assert "regressed on 1 of 8 cases" in output
