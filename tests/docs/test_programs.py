"""The examples, and the Python blocks of the current and the released manual, run as programs.

The blocks of one page are one program. `released/` holds those of release 0.1.0, which must keep running
unchanged. Its files end in `.txt` so that no formatter rewrites them.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.scripted import ScriptedServer, make_call, write_demos

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED_PROGRAMS = sorted(Path(__file__).with_name("released").glob("*.txt"))

# The model calls the first of these tools that a request offers.
CALL_ARGUMENTS = {
    "price": {"product": "lamp"},
    "delivery_days": {"city": "Rome"},
    "get_stock": {"city": "rome", "product": "lamp"},
    "find_book": {"title": "Middlemarch"},
    "cancel_order": {"order": 4471},
    "weather": {"city": "Oslo"},
    "distance": {"origin": "Oslo", "destination": "Rome"},
    "find_place": {"place": "Lima"},
    "local_time": {"place": "Lima"},
    "places_nearby": {"place": "Lima"},
    "country_facts": {"country": "Peru"},
}
SQL_DEMO = "Question: How many orders are there?\nAnswer: SELECT count(*) FROM orders"

EXPECTED_OUTPUTS = {
    "examples/approval.py": "Order 4471 is cancelled.",
    "examples/functions.py": "generate: It says: 24.5\nretrieve: It says: 24.5",
    "examples/mcp_server.py": "shelf C4",
    "examples/middleware.py": "2008",
    "examples/openapi_service.py": "41",
    "README.md": "It says: 4",
    "docs/extending.md": "SELECT count(*)",
    "docs/middleware.md": "2008",
    "docs/tools.md": "Order 4471 is cancelled.",
    "docs/usage.md": "2008",
    "tests/docs/released/readme.txt": "It says: 4 generate",
    "tests/docs/released/how-it-works.txt": "SELECT count(*)",
}


def respond(request):
    """Act as both the responder and the writer, since the programs use one default model for both."""
    if request.has_results:
        return f"It says: {request.last_text}"
    if name := next((name for name in CALL_ARGUMENTS if name in request.tool_names), None):
        return make_call(name, **CALL_ARGUMENTS[name])
    if any(f"{name}(" in request.text for name in CALL_ARGUMENTS):
        return write_demos(**CALL_ARGUMENTS)(request)
    return SQL_DEMO


@pytest.fixture
def run_program(tmp_path, monkeypatch):
    """Return a function that runs a file, and checks the output that is expected of its source."""

    def run(program_path, source_path):
        process = subprocess.run(
            [sys.executable, program_path], input="y\n", capture_output=True, text=True, cwd=tmp_path
        )
        assert process.returncode == 0, process.stderr
        # A run survives a failure in its work on demos, and only logs it.
        assert not re.search("Could not|Traceback", process.stderr), process.stderr
        assert EXPECTED_OUTPUTS.get(source_path.relative_to(ROOT).as_posix(), "") in process.stdout

    with ScriptedServer() as server:
        server.respond = respond
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield run


def extract_code(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_prints_its_answer(run_program, path):
    assert f"examples/{path.name}" in EXPECTED_OUTPUTS
    run_program(path, path)


@pytest.mark.parametrize("page", list(filter(extract_code, PAGES)), ids=lambda page: page.name)
def test_page_code_runs(run_program, tmp_path, page):
    (tmp_path / "page.py").write_text(extract_code(page))
    run_program(tmp_path / "page.py", page)


@pytest.mark.parametrize("path", RELEASED_PROGRAMS, ids=lambda path: path.stem)
def test_released_code_runs_unchanged(run_program, path):
    run_program(path, path)
