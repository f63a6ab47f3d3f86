"""Filtering the tools that the command line or the environment names."""

import json

import pytest

from self_demos.core.errors import UsageError
from self_demos.tools import Toolset
from self_demos.tools.sources import load_tools


@pytest.fixture(autouse=True)
def name_sources(tmp_path, monkeypatch):
    tags = {"listBugs": "bug reports", "listUsers": "users"}
    paths = {f"/{name}": {"get": {"operationId": name, "tags": [tag]}} for name, tag in tags.items()}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    monkeypatch.setenv("SELF_DEMOS_OPENAPI", str(tmp_path / "api.json"))
    monkeypatch.setenv("SELF_DEMOS_BASE_URL", "http://127.0.0.1")
    monkeypatch.setenv("SELF_DEMOS_TOOLS", "support.shop:TOOLS")


def load_names(**filters):
    return [tool.name for tool in Toolset(load_tools(**filters))]


def test_tags_and_names_select_from_every_source():
    assert load_names(tags=["users"], names=["weather"]) == ["weather", "listUsers"]


def test_filters_default_to_the_environment(monkeypatch):
    monkeypatch.setenv("SELF_DEMOS_TOOL_TAGS", "bug reports")
    monkeypatch.setenv("SELF_DEMOS_TOOL_NAMES", "convert, weather")
    assert load_names() == ["weather", "convert", "listBugs"]


def test_filter_that_matches_nothing_names_the_closest():
    with pytest.raises(UsageError, match=r"no tool has the tag 'user'. The closest are \['users'"):
        load_names(tags=["user"])
