"""The reference pages agree with the code."""

import re
from pathlib import Path
from typing import get_args

import pytest
from docs.reference import GENERATE_COMMAND, PAGE_RENDERERS

from self_demos.graph import Settings, State
from self_demos.runtime.authorization import LIMIT_SETTINGS, SERVER_ONLY_SETTINGS
from self_demos.runtime.verdict import StopReason

ROOT = Path(__file__).parents[2]


def read_table(page_name, heading):
    """Return the rows under `heading`, as a map from each name in the first cell to the second cell."""
    section = (ROOT / "docs" / page_name).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE)
    return {name: value for names, value in rows for name in re.findall(r"`(\w+)`", names)}


@pytest.mark.parametrize("page_name", PAGE_RENDERERS)
def test_generated_page_is_current(page_name):
    actual = (ROOT / "docs" / page_name).read_text()
    assert actual == PAGE_RENDERERS[page_name](), f"docs/{page_name} is stale. Run `{GENERATE_COMMAND}`."


def test_settings_page_gives_every_default():
    actual = read_table("settings.md", "Demos and prompts") | read_table("settings.md", "Limits of one turn")
    assert actual == {name: f"`{field.default}`" for name, field in Settings.model_fields.items()}


def test_state_table_names_every_key():
    assert read_table("how-it-works.md", "The state").keys() == State.__annotations__.keys()


def test_stop_reason_table_names_every_reason():
    assert read_table("responses.md", "How a turn ends").keys() == set(get_args(StopReason))


def test_deployment_page_gives_client_permissions():
    expected = (
        dict.fromkeys(Settings.model_fields, "Can set it")
        | dict.fromkeys(LIMIT_SETTINGS, "Can only lower it")
        | dict.fromkeys(SERVER_ONLY_SETTINGS, "Cannot set it")
    )
    assert read_table("deployment.md", "What a client may set") == expected


def test_every_environment_variable_is_documented():
    sources = (path for marker in ROOT.glob("*/py.typed") for path in marker.parent.rglob("*.py"))
    pattern = r"SELF_DEMOS_[A-Z_]+"
    expected = {name for path in sources for name in re.findall(pattern, path.read_text())}
    for path in (ROOT / ".env.example", ROOT / "docs" / "settings.md"):
        assert set(re.findall(pattern, path.read_text())) == expected, path.name
