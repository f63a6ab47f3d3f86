"""`demos sync` and `demos check`."""

import io
import json

import pytest

TOOLS = ["--tools", "support.shop:TOOLS"]
DEMOS = """
- query: Will it rain in Oslo?
  calls: [{name: weather, args: {city: Olso}}]
- query: How big is Lima?
  calls: [{name: population, args: {city: Lima}}]
"""
CORRECTED_DEMOS = """
- query: Will it rain in Oslo?
  calls: [{name: weather, args: {city: Oslo}}]
  note: The service knows no other spelling.
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "demos.yaml"
    path.write_text(DEMOS)
    return path


def export_demos(command, *options):
    return list(map(json.loads, command("demos", "export", *options)[0].splitlines()))


def test_sync_shows_and_applies_edits_and_deletions(command, file):
    command("demos", "sync", file, "--yes")
    file.write_text(CORRECTED_DEMOS)
    out, _ = command("demos", "sync", file, stdin=io.StringIO("y\n"))
    expected_lines = [
        '  query: "Will it rain in Oslo?"',
        '-   [weather(city="Olso")]',
        '+   [weather(city="Oslo")]',
        '+   note: "The service knows no other spelling."',
        '- query: "How big is Lima?"',
        "0 to add, 1 to change, 1 to remove.",
    ]
    assert [line for line in out.splitlines() if line in expected_lines] == expected_lines
    [demo] = export_demos(command)
    assert (demo["calls"][0]["args"], demo["note"]) == (
        {"city": "Oslo"},
        "The service knows no other spelling.",
    )
    assert "already match" in command("demos", "sync", file)[0]


@pytest.mark.parametrize(
    ("options", "answer", "status"), [([], "n\n", 1), ([], "", 1), (["--dry-run"], "y\n", 0)]
)
def test_unconfirmed_sync_changes_nothing(command, file, options, answer, status):
    out, err = command("demos", "sync", file, *options, stdin=io.StringIO(answer), status=status)
    assert ("2 to add" in out, "Nothing was changed" in out + err) == (True, True)
    assert export_demos(command) == []


def test_sync_replaces_a_demo_that_was_imported_from_the_file(command, file):
    command("demos", "import", file, "--namespace", "ada")
    file.write_text(DEMOS.replace("Olso", "Oslo"))
    command("demos", "sync", file, "--namespace", "ada", "--yes")
    assert [demo["calls"][0]["args"]["city"] for demo in export_demos(command, "--namespace", "ada")] == [
        "Lima",
        "Oslo",
    ]
    assert export_demos(command) == []


def test_invalid_file_changes_nothing(command, file):
    command("demos", "sync", file, "--yes")
    file.write_text(f"{CORRECTED_DEMOS}- calls: []")
    assert "line 5 is not a demo" in command("demos", "sync", file, "--yes", status=1)[1]
    assert len(export_demos(command)) == 2


def test_empty_file_removes_every_demo_only_as_an_explicit_list(command, file):
    command("demos", "sync", file, "--yes")
    file.write_text("")
    assert "write [] in it" in command("demos", "sync", file, "--yes", status=1)[1]
    file.write_text("[]\n")
    assert "2 to remove" in command("demos", "sync", file, "--yes")[0]


def test_check_accepts_demos_that_fit(command, file):
    assert command("demos", "check", file, *TOOLS)[0] == "2 of 2 demos fit the 3 tools.\n"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ("calls: [{name: wether, args: {}}]", "no tool 'wether'. The nearest are: weather"),
        ("calls: [{name: weather, args: {city: Rome, nope: 1}}]", "'nope' is not a parameter"),
        ("steps: [{calls: [{name: weather, args: {city: 5}}], results: [sunny]}]", "not of type 'string'"),
        ("calls: [{name: weather, args: {city: Rome}}], topic: weather@old", "Remove the topic"),
        ("note: To do", "no answer"),
    ],
)
def test_check_names_the_demo_and_the_error(command, file, fields, error):
    file.write_text(f"{DEMOS}- {{query: Sun in Rome, {fields}}}")
    out, _ = command("demos", "check", file, *TOOLS, status=1)
    assert out.startswith(f'{file}: demo 3 ("Sun in Rome"): ')
    assert error in out
    assert out.endswith("2 of 3 demos fit the 3 tools.\n")
