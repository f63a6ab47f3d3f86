"""Replies that are truncated, refused, or that a client cannot parse."""

import json

import pytest
from support.agents import get_report, get_results
from support.scripted import Failure, Reply

OSLO = ("weather", {"city": "Oslo"})
CLAUDE_TRUNCATIONS = ["max_tokens", "model_context_window_exceeded"]
TRUNCATIONS = {
    "openai": ["length", "model_length"],
    "responses": ["max_output_tokens"],
    "anthropic": CLAUDE_TRUNCATIONS,
    "gemini": ["MAX_TOKENS"],
    "converse": CLAUDE_TRUNCATIONS,
    "invoke_model": CLAUDE_TRUNCATIONS,
    "mistral": ["length", "model_length"],
    "ollama": ["length"],
}
REFUSALS = {
    "openai": ["content_filter"],
    "responses": ["content_filter"],
    "anthropic": ["refusal"],
    "gemini": ["SAFETY", "RECITATION", "BLOCKED_PROMPT"],
    "converse": ["guardrail_intervened", "content_filtered"],
    "invoke_model": ["refusal"],
}


def list_cases(reasons_by_api):
    return [(api_name, reason) for api_name, reasons in reasons_by_api.items() for reason in reasons]


@pytest.mark.parametrize(("api_name", "reason"), list_cases(TRUNCATIONS))
def test_truncated_call_never_runs(server, thread, reason):
    server.respond_in_order(Reply(calls=[("weather", {"city": "Os"})], finish_reason=reason))
    assert (get_report(thread.send())["stop_reason"], len(server.requests)) == ("cut", 1)
    [result] = get_results(thread.send("Go on."))
    assert "not run" in result


@pytest.mark.parametrize(("api_name", "reason"), list_cases(REFUSALS))
def test_refusal_ends_the_turn_at_once(server, thread, reason):
    server.respond_in_order(Reply(finish_reason=reason), "Fine.")
    assert (get_report(thread.send())["stop_reason"], len(server.requests)) == ("refused", 1)
    assert thread.send("Another question.")["messages"][-1].text == "Fine."


@pytest.mark.parametrize("api_name", ["openai", "responses"])
def test_refusal_text_is_the_answer(server, create_thread):
    server.respond = Reply(refusal="I cannot help with that.")
    state = create_thread("graph", "invoke").send()
    assert (state["stop_reason"], state["answer"]) == ("refused", "I cannot help with that.")


@pytest.mark.parametrize("api_name", ["openai"])
def test_prompt_that_azure_filters_is_a_refusal(server, thread):
    server.respond = Failure(400, "The prompt triggered the content policy.", "content_filter")
    assert (get_report(thread.send())["stop_reason"], len(server.requests)) == ("refused", 1)


@pytest.mark.parametrize("api_name", ["openai", "responses", "mistral"])
def test_arguments_that_are_not_an_object_do_not_stop_their_siblings(server, start_thread):
    encoded_twice = json.dumps(json.dumps({"city": "Rome"}))
    server.respond_in_order(Reply(calls=[("weather", '["Lima"]'), OSLO, ("weather", encoded_twice)]))
    error, *results = sorted(get_results(start_thread().send("The weather in Lima, Oslo and Rome?")))
    assert ("not a JSON object" in error, results) == (True, ["sunny in Oslo for 1", "sunny in Rome for 1"])
    assert len(server.requests) == 2
