"""Providers' rules for a request in the common form. Each function returns whether the request complies."""

import json
import re
from functools import cache
from itertools import pairwise

from jsonschema import Draft202012Validator
from support.providers.server import sign_prefix


def allows_body_keys(request, api):
    return request["body"].keys() <= api.body_keys


def allows_block_types(request, api):
    """A block of LangChain's own, such as `invalid_tool_call`, must not reach the provider."""
    return set(request["block_types"]) <= api.block_types


def answers_every_call(request, api):
    """Each call has one result, directly after its message, and no result is without a call."""
    pending_ids = []
    for message in request["messages"]:
        if message["role"] == "tool" and message["call_id"] in pending_ids:
            pending_ids.remove(message["call_id"])
        elif message["role"] == "tool" or pending_ids:
            return False
        else:
            pending_ids = [call["id"] for call in message["calls"]]
    return not pending_ids


def has_object_arguments(request, api):
    return all(isinstance(call["args"], dict) for call in _list_calls(request))


def matches_call_id_format(request, api):
    return all(re.fullmatch(api.call_id_pattern, call["id"]) for call in _list_calls(request))


def has_unique_call_ids(request, api):
    calls = _list_calls(request)
    return len({call["id"] for call in calls}) == len(calls)


def matches_tool_name_format(request, api):
    return all(re.fullmatch(api.tool_name_pattern, name) for name in request.tool_names)


def has_no_empty_content(request, api):
    """No text block is blank, and every message but a result has some content."""
    messages = [message for message in request["messages"] if message["role"] != "tool"]
    return all(all(map(str.strip, m["texts"])) and (m["texts"] or m["calls"]) for m in messages)


def ends_with_input(request, api):
    return request["messages"][-1]["role"] in ("user", "tool")


def has_reply_after_results(request, api):
    return ("tool", "user") not in pairwise(message["role"] for message in request["messages"])


def alternates_roles(request, api):
    roles = [message["role"] for message in request["body"]["messages"]]
    return roles[0] == "user" and all(first != second for first, second in pairwise(roles))


def keeps_thinking_prefix(request, api):
    """A thinking block's signature covers the tools, the system prompt and every earlier message."""
    return all(
        signature == sign_prefix(request, index)
        for index, message in enumerate(request["messages"])
        for signature in message["signatures"]
    )


def has_default_temperature_with_thinking(request, api):
    return not request["is_thinking"] or request["temperature"] in (None, 1)


def has_plain_object_root(request, api):
    combinators = {"anyOf", "oneOf", "allOf", "enum", "not"}
    return all(s.get("type") == "object" and not s.keys() & combinators for s in _list_schemas(request))


def has_items_in_arrays(request, api):
    def is_array(schema):
        return "array" in json.dumps(schema.get("type")).lower()

    return all(isinstance(s.get("items"), dict) for s in list_subschemas(request) if is_array(s))


def has_valid_schemas(request, api):
    return all(_is_valid_schema(json.dumps(schema)) for schema in _list_schemas(request))


def matches_property_name_format(request, api):
    names = (name for schema in _list_schemas(request) for name in schema.get("properties", {}))
    return all(re.fullmatch("[a-zA-Z0-9_.-]{1,64}", name) for name in names)


def list_subschemas(request):
    pending, subschemas = _list_schemas(request), []
    while pending:
        if isinstance(schema := pending.pop(), dict):
            subschemas.append(schema)
            pending += [*schema.get("properties", {}).values(), schema.get("items")]
            pending += [part for key in ("anyOf", "oneOf", "prefixItems") for part in schema.get(key, [])]
    return subschemas


def _list_calls(request):
    return [call for message in request["messages"] for call in message["calls"]]


def _list_schemas(request):
    return [tool["function"]["parameters"] for tool in request["tools"]]


@cache
def _is_valid_schema(text):
    return Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(json.loads(text))
