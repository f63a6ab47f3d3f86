"""OpenTelemetry's GenAI spans and events, as OTLP JSON or as the SDK's `to_json`."""

from typing import Any

from self_demos.tools.results import parse_result

_OTLP_LAYOUTS = [("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords")]
_CONTENT_PREFIXES = ("gen_ai.input.", "gen_ai.output.", "gen_ai.prompt", "gen_ai.completion", "gen_ai.tool.")


def is_span(record: dict[str, Any]) -> bool:
    return "attributes" in record and "messages" not in record


def list_batched_spans(batch: Any) -> list[dict[str, Any]]:
    """Return the spans and log records of an OTLP export request, each with its resource."""
    return [
        {"attributes": []} | span | {"resource": group.get("resource")}
        for resources_key, scopes_key, spans_key in _OTLP_LAYOUTS
        for group in _list_children(batch, resources_key)
        for scope in _list_children(group, scopes_key)
        for span in _list_children(scope, spans_key)
    ]


def convert_span(span: dict[str, Any]) -> dict[str, Any]:
    """Return a span as a request with its response. Its other attributes become metadata."""
    attributes: dict[str, Any] = {}
    for holder in (span.get("resource") or {}, span, *_list_children(span, "events")):
        attributes |= _read_attributes(holder)
    replies = _read_messages(attributes, "gen_ai.output.messages", "gen_ai.completion.")
    are_alternatives = all(reply["role"] == "assistant" for reply in replies)
    nanoseconds = span.get("startTimeUnixNano") or span.get("timeUnixNano")
    status = span.get("status") or {}
    return {
        "request": {
            "messages": _read_messages(attributes, "gen_ai.input.messages", "gen_ai.prompt."),
            "system": _parse_attribute(attributes.get("gen_ai.system_instructions")),
            "tools": _parse_attribute(attributes.get("gen_ai.tool.definitions")),
        },
        "response": {"messages": replies[:1] if are_alternatives else replies},
        "name": span.get("name"),
        "metadata": {key: v for key, v in attributes.items() if not key.startswith(_CONTENT_PREFIXES)},
        "timestamp": int(nanoseconds) // 10**9 if nanoseconds else span.get("timestamp"),
        "start_time": span.get("start_time"),
        "error": status.get("code", status.get("status_code")) in (2, "STATUS_CODE_ERROR", "ERROR"),
    }


def _list_children(parent: Any, key: str) -> list[dict[str, Any]]:
    children = parent.get(key) if isinstance(parent, dict) else None
    return [child for child in children if isinstance(child, dict)] if isinstance(children, list) else []


def _read_attributes(holder: dict[str, Any]) -> dict[str, Any]:
    attributes = holder.get("attributes") or {}
    return dict(attributes) if isinstance(attributes, dict) else _decode_pairs(attributes)


def _decode_pairs(pairs: list[dict[str, Any]]) -> dict[str, Any]:
    return {pair["key"]: _decode_value(pair.get("value") or {}) for pair in pairs}


def _decode_value(value: dict[str, Any]) -> Any:
    """Convert OTLP's `AnyValue` to plain data."""
    match value:
        case {"intValue": number}:  # Protobuf's JSON has 64-bit integers as strings.
            return int(number)
        case {"arrayValue": array}:
            return [_decode_value(item) for item in array.get("values", [])]
        case {"kvlistValue": mapping}:
            return _decode_pairs(mapping.get("values", []))
    return next(iter(value.values()), None)


def _parse_attribute(value: Any) -> Any:
    """Where attributes cannot be structured, they are JSON text."""
    return parse_result(value) if isinstance(value, str) else value


def _read_messages(attributes: dict[str, Any], key: str, indexed_prefix: str) -> list[Any]:
    """Return the messages under `key`, or else those in OpenLLMetry's form, `gen_ai.prompt.0.role`."""
    if key in attributes:
        if not isinstance(messages := _parse_attribute(attributes[key]), list):
            raise ValueError(f"{key} is not a list. It may have been truncated")
        return messages
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(indexed_prefix):
            *parents, leaf = name.removeprefix(indexed_prefix).split(".")
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = value
    return [
        {"role": "assistant"} | message | {"tool_calls": _list_by_index(message.get("tool_calls", {}))}
        for message in _list_by_index(tree)
    ]


def _list_by_index(items: dict[str, Any]) -> list[Any]:
    return [items[index] for index in sorted(filter(str.isdigit, items), key=int)]
