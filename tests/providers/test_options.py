"""Request options, retries and errors, through each provider's real client."""

import json
import time
import traceback

import pytest
from langchain_core.messages import HumanMessage
from support.providers.server import API_KEY
from support.scripted import Failure
from support.shop import SEED, TOOLS

from self_demos.core.concurrency import run_sync
from self_demos.models import ModelError, sampling
from self_demos.models.choice import choose_model
from self_demos.models.sampling import Sampler
from self_demos.tools import Toolset

THINKING = {"type": "enabled", "budget_tokens": 2000}
OLD_CLAUDE = {"model": "claude-sonnet-4-6"}
OLD_BEDROCK_CLAUDE = {"model": "us.anthropic.claude-sonnet-4-6"}
ADJUSTABLE_MODELS = {
    "openai": {},
    "responses": {"model": "gpt-4.1"},
    "anthropic": OLD_CLAUDE,
    "gemini": {"model": "gemini-2.0-flash"},
    "converse": OLD_BEDROCK_CLAUDE,
    "invoke_model": OLD_BEDROCK_CLAUDE,
    "mistral": {},
    "ollama": {},
}
SCHEMAS = [definition.schema for definition in Toolset(TOOLS)]


def sample(model, **options):
    sampler = model if isinstance(model, Sampler) else Sampler(model)
    return run_sync(sampler.sample([HumanMessage("Hi")], {}, **options))[0].text


@pytest.fixture
def delays(monkeypatch):
    """The library's own waits between attempts. Neither they nor a client's waits take any time."""
    recorded = []

    async def record(seconds):
        recorded.append(seconds)

    monkeypatch.setattr(sampling, "_sleep", record)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    return recorded


@pytest.mark.parametrize(("options", "expected"), [({}, 0.25), ({"temperature": 0.7}, 0.7)])
def test_temperature_applies_unless_the_model_has_its_own(server, api_name, options, expected):
    sample(server.create_model(**ADJUSTABLE_MODELS[api_name], **options), temperature=0.25)
    assert server.requests[0]["temperature"] == expected


@pytest.mark.parametrize(
    ("api_name", "options", "expected"),
    [
        ("anthropic", {}, None),
        ("anthropic", OLD_CLAUDE | {"thinking": THINKING}, None),
        ("anthropic", OLD_CLAUDE | {"thinking": THINKING, "temperature": 1}, 1),
        ("converse", OLD_BEDROCK_CLAUDE | {"additional_model_request_fields": {"thinking": THINKING}}, None),
        ("invoke_model", OLD_BEDROCK_CLAUDE | {"model_kwargs": {"thinking": THINKING}}, None),
        ("invoke_model", OLD_BEDROCK_CLAUDE | {"model_kwargs": {"temperature": 0.4}}, 0.4),
        ("gemini", {}, None),
        ("gemini", {"model": "gemini-flash-latest"}, None),
        ("gemini", {"temperature": 0.4}, 0.4),
        ("openai", {"model": "google/gemini-3-flash"}, None),
        ("openai", {"extra_body": {"temperature": 0.4}}, 0.4),
        ("openai", {"temperature": None}, None),
        ("openai", {"reasoning_effort": "none"}, 0),
    ],
)
def test_temperature_with_thinking_and_other_ways_to_set_it(server, options, expected):
    sample(server.create_model(**options))
    assert [request["temperature"] for request in server.requests] == [expected]


def test_rejected_temperature_is_not_sent_again(server, api_name):
    rejection = Failure(400, "Temperature must be left at its default for this model.")
    server.respond = lambda request: rejection if request["temperature"] == 0 else "Fine."
    sampler = Sampler(server.create_model(**ADJUSTABLE_MODELS[api_name]))
    assert ([sample(sampler), sample(sampler)], len(server.requests)) == (["Fine.", "Fine."], 3)


@pytest.mark.parametrize("api_name", ["anthropic"])
def test_temperature_that_the_client_rejects_is_omitted(server):
    assert sample(server.model.model_copy(update={"profile": {}})) == "Done."
    assert [request["temperature"] for request in server.requests] == [None]


@pytest.mark.parametrize(
    ("api_name", "expected"),
    [
        ("openai", '"tool_choice": "required"'),
        ("anthropic", '"tool_choice": {"type": "any"}'),
        ("gemini", '"mode": "ANY"'),
        ("converse", '"toolChoice": {"any": {}}'),
    ],
)
def test_tool_choice_is_sent_in_the_providers_format(server, api_name, expected):
    sample(server.create_model(**ADJUSTABLE_MODELS[api_name]), tools=SCHEMAS, tool_choice="any")
    assert expected in json.dumps(server.requests[0]["body"])


def test_rejected_tool_choice_is_omitted(server):
    rejection = Failure(400, "tool_choice: forcing a call is not supported for this model.")
    server.respond = lambda r: rejection if r["body"].keys() & {"tool_choice"} else "Fine."
    assert sample(server.model, tools=SCHEMAS, tool_choice="any") == "Fine."


@pytest.mark.parametrize("status", [429, 503])
def test_transient_failure_is_retried_in_one_layer(server, api_name, delays, status):
    server.respond_in_order(Failure(status, "Busy.", headers={"Retry-After": "7"}), "Fine.")
    assert (sample(server.model), len(server.requests)) == ("Fine.", 2)
    assert delays == ([7] if api_name in ("mistral", "ollama") else [])


@pytest.mark.parametrize("max_retries", [0, 3])
def test_max_retries_is_respected(server, api_name, delays, max_retries):
    server.respond = Failure(429, "Busy.")
    with pytest.raises(ModelError, match="rate limit"):
        sample(server.create_model(max_retries=max_retries))
    # Gemini's client counts the first attempt too, and Ollama's has no such option.
    expected_count = {"gemini": max(1, max_retries), "ollama": 3}.get(api_name, max_retries + 1)
    assert len(server.requests) == expected_count


@pytest.mark.parametrize("api_name", ["mistral"])
@pytest.mark.parametrize(
    ("retry_after", "expected"), [("Thu, 01 Jan 2015 00:00:00 GMT", [0, 0]), ("3600", [])]
)
def test_retry_after_as_a_date_or_beyond_the_limit(server, delays, retry_after, expected):
    server.respond = Failure(429, headers={"Retry-After": retry_after})
    with pytest.raises(ModelError):
        sample(server.model)
    assert delays == expected


@pytest.mark.parametrize("api_name", ["mistral", "ollama"])
def test_streamed_request_is_retried(server, start_graph):
    server.respond_in_order(Failure(503, headers={"Retry-After": "0"}), "Fine.")
    assert (start_graph().send()["answer"], len(server.requests)) == ("Fine.", 2)


def test_permanent_failure_names_the_fix_without_the_key(server, api_name):
    server.respond = Failure(403, "Bad key" + ("" if api_name == "ollama" else f" {API_KEY}"))
    with pytest.raises(ModelError, match=r"may not use this model.*Bad key") as caught:
        sample(server.model)
    assert (len(server.requests), API_KEY in "".join(traceback.format_exception(caught.value))) == (1, False)


@pytest.mark.parametrize(
    ("api_name", "message"),
    [
        ("openai", "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        ("openai", "the request exceeds the available context size, try increasing it"),
        ("openai", "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        ("responses", "Your input exceeds the context window of this model."),
        ("anthropic", "input length and `max_tokens` exceed context limit: 199000 + 4096 > 200000"),
        ("gemini", "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
        ("invoke_model", "Input is too long for requested model."),
        ("mistral", "Prompt contains 9000 tokens, too large for model with 8192 maximum context length"),
        ("ollama", "the input length exceeds the context length"),
    ],
)
@pytest.mark.parametrize("entry_point", ["graph", "middleware"])
def test_context_overflow_wordings(server, create_thread, entry_point, message):
    server.respond = lambda request: Failure(400, message) if SEED.query in request.text else "Fine."
    state = create_thread(entry_point, "invoke", seeds=[SEED]).send("How many people live in Oslo?")
    assert (state["messages"][-1].text, len(server.requests)) == ("Fine.", 2)


@pytest.mark.parametrize(
    ("name", "get_timeout"),
    [
        (None, lambda model: model.root_client.timeout),
        ("gpt-4.1", lambda model: model.root_client.timeout),
        ("anthropic:claude-sonnet-5-5", lambda model: model._client.timeout),
        ("google_genai:gemini-3.1-pro-preview", lambda model: model.timeout),
        ("bedrock_converse:us.anthropic.claude-sonnet-5-5", lambda m: m.client.meta.config.read_timeout),
        ("mistralai:mistral-large-latest", lambda model: model.client.timeout.read),
        ("ollama:qwen3", lambda model: model._client._client.timeout.read),
    ],
)
def test_model_given_by_name_has_the_default_timeout(monkeypatch, name, get_timeout):
    """The clients are only created. Nothing is sent."""
    for prefix in ("OPENAI", "ANTHROPIC", "GOOGLE", "MISTRAL"):
        monkeypatch.setenv(f"{prefix}_API_KEY", API_KEY)
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, API_KEY)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    assert get_timeout(choose_model(name)) == 180
