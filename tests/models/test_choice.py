"""Resolving a name and the environment to a chat model."""

import sys

import pytest

from self_demos.models import UsageError
from self_demos.models.choice import choose_model


@pytest.mark.parametrize(
    ("name", "expected"), [(None, "gpt-5.4-mini"), ("llama3:8b", "llama3:8b"), ("openai:org/big", "org/big")]
)
def test_base_url_needs_no_key_and_no_prefix(provider, name, expected):
    choose_model(name).invoke("Hi")
    assert provider.requests[0]["model"] == expected


def test_other_providers_model_is_not_sent_to_the_base_url(provider):
    with pytest.raises(UsageError, match="langchain-cohere"):
        choose_model("cohere:command")


def test_environment_sets_the_timeout(provider, monkeypatch):
    monkeypatch.setenv("SELF_DEMOS_TIMEOUT", "1.5")
    assert choose_model().root_client.timeout == 1.5
    monkeypatch.setenv("SELF_DEMOS_TIMEOUT", "3 minutes")
    with pytest.raises(UsageError, match="SELF_DEMOS_TIMEOUT=3 minutes is not a number"):
        choose_model()


def test_error_without_provider_or_engine_names_both_fixes(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(UsageError, match=r"OPENAI_API_KEY.*\[local\]"):
        choose_model()
