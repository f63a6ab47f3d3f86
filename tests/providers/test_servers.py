"""Each server rejects a request that breaks one of its rules, so the other tests here can fail."""

import copy
import json

import httpx
import pytest
from support.providers import APIS
from support.scripted import make_call
from support.shop import weather

CALL_ID = "callid001"
QUERY = "What is the weather in Oslo?"


def replace_text(old, new):
    return lambda body: json.loads(json.dumps(body).replace(old, new))


def edit_messages(edit):
    """Return a mutation that applies `edit` to the list of the query, the reply and the result."""

    def mutate(body):
        key = next(key for key in ("messages", "input", "contents") if key in body)
        return body | {key: edit(body[key])}

    return mutate


def edit_schema(fields):
    def mutate(value):
        if isinstance(value, dict):
            return value | fields if "required" in value else {k: mutate(item) for k, item in value.items()}
        return list(map(mutate, value)) if isinstance(value, list) else value

    return mutate


def add_block(messages):
    block = {"type": "invalid_tool_call"}
    return [messages[0] | block | {"content": [block]}, *messages[1:]]


def set_temperature(body):
    return body | ({"inferenceConfig": {"temperature": 0}} if "toolConfig" in body else {"temperature": 0})


MUTATIONS = {
    "allows_body_keys": lambda body: body | {"candidates": 2},
    "allows_block_types": edit_messages(add_block),
    "alternates_roles": edit_messages(lambda messages: [messages[0], *messages]),
    "answers_every_call": edit_messages(lambda messages: [*messages[:-1], messages[0]]),
    "ends_with_input": edit_messages(lambda messages: messages[:-1]),
    "has_default_temperature_with_thinking": set_temperature,
    "has_items_in_arrays": edit_schema({"properties": {"tags": {"type": "array"}}}),
    "has_no_empty_content": replace_text(QUERY, " "),
    "has_object_arguments": replace_text('{"city": "Oslo"}', '["Oslo"]'),
    "has_plain_object_root": edit_schema({"anyOf": [{"required": ["city"]}]}),
    "has_reply_after_results": edit_messages(lambda messages: [*messages, messages[0]]),
    "has_string_enums": edit_schema({"properties": {"size": {"type": "INTEGER", "enum": [1]}}}),
    "has_unique_call_ids": edit_messages(lambda messages: [*messages, *messages[1:]]),
    "has_valid_schemas": edit_schema({"properties": {"pair": {"type": "array", "items": [{}, {}]}}}),
    "keeps_item_after_reasoning": edit_messages(lambda items: [*items, {"type": "reasoning"}]),
    "keeps_thinking_prefix": replace_text(QUERY, "Is it raining?"),
    "keeps_thought_signatures": replace_text("thoughtSignature", "unused"),
    "matches_call_id_format": replace_text(CALL_ID, "call 1"),
    "matches_property_name_format": edit_schema({"properties": {"filter[name]": {}}}),
    "matches_tool_name_format": replace_text('"weather"', '"get weather"'),
}


@pytest.mark.parametrize(
    ("api_name", "rule_name"), [(name, rule.__name__) for name, api in APIS.items() for rule in api.rules]
)
def test_server_rejects_a_violation(server, valid_request, rule_name):
    path, body = valid_request
    assert server.handle_body(path, body)[0] == 200
    status, _ = server.handle_body(path, MUTATIONS[rule_name](copy.deepcopy(body)))
    assert (status, rule_name in server.violations) == (400, True)
    server.violations.clear()


def test_violation_is_an_http_error(server, valid_request):
    path, body = valid_request
    rule_name = server.api.rules[0].__name__
    response = httpx.post(server.url + path, json=MUTATIONS[rule_name](body), trust_env=False)
    assert (response.status_code, rule_name in response.text) == (400, True)
    server.violations.clear()


@pytest.fixture
def valid_request(server):
    """The path and the body of the request that returns a tool's result, as the bare client sends it."""
    server.create_call_id = lambda: CALL_ID
    server.respond_in_order(make_call("weather", city="Oslo"))
    model = server.model.bind_tools([weather])
    messages = [("user", QUERY)]
    reply = model.invoke(messages)
    model.invoke(
        [*messages, reply, {"role": "tool", "content": "Sun", "tool_call_id": reply.tool_calls[0]["id"]}]
    )
    return server.requests[-1]["path"], server.requests[-1]["body"]
