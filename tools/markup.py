"""Tool calls that a model writes as text, in the formats of Hermes, Qwen, Llama and Mistral or as a list."""

import json
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import islice

from self_demos.core.markup import CALL_END_TAG, CALL_START_TAG, split_call_blocks, strip_reasoning
from self_demos.tools.calls import Call
from self_demos.tools.syntax import NAME, MalformedCallError, parse_arguments, parse_call_list

MAX_PROSE_MATCHES = 50
"""Call-like fragments examined in one reply, which keeps the search linear in its length."""

_MISTRAL_TAG = "[TOOL_CALLS]"
_LLAMA_TOKENS = re.compile(r"\A<\|python_(?:tag|start)\|>|(?:<\|(?:eom_id|eot_id|eom|eot|python_end)\|>)+\Z")
# Demos show their calls after this label, and models copy it.
_LABEL = re.compile(r"(?i)\A\**(?:function )?calls?\**:\**\s*")
_LIST_START = re.compile(rf"""\[\s*["']?({NAME})\(""")
_JSON_START = re.compile(r'\{\s*(?:"type":\s*"function",\s*)?"(?:name|function)":\s*"([^"\n]{1,200})"')
_XML_CALL = re.compile(r"\s*<function=([^<>\s]{1,200})>(.*?)</function>", re.DOTALL)
_XML_PARAMETER = re.compile(r"\s*<parameter=([^<>\n]{1,200})>\n?(.*?)\n?</parameter>", re.DOTALL)
_MISTRAL_CALL = re.compile(rf"\s*({NAME})(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{{)")
_JSON_SEPARATOR = re.compile(r"[\s;,]*")
_DECODER = json.JSONDecoder(strict=False)


def parse_markup(reply: str, tool_names: Container[str]) -> list[Call]:
    """Return the calls of a reply that, without its reasoning, is wholly call markup for known tools.

    Any other reply, including one with prose or a code fence, gives [].
    """
    with suppress(ValueError, RecursionError):
        calls = _parse_any_format(_get_body(reply))
        if all(call["name"] in tool_names for call in calls):
            return calls
    return []


def find_malformed_call(reply: str, tool_names: Container[str]) -> str | None:
    """Return the tool's name if a reply is wholly markup for a known tool, but cannot be parsed."""
    body = _get_body(reply)
    if body.startswith(CALL_START_TAG) and not split_call_blocks(body)[1].strip():
        start = _JSON_START.search(body)
    else:
        start = _LIST_START.match(body) if body.endswith(")]") else None
    if start and start[1] in tool_names:
        try:
            _parse_any_format(body)
        except ValueError, RecursionError:
            return start[1]
    return None


def is_markup_prefix(text: str) -> bool:
    """Return whether a reply that starts with `text` may still turn out to be call markup."""
    start = text.lstrip()[:32].lstrip("*").casefold()
    prefixes = ("[", "<", "{", "call:", "calls:", "calls*", "function call")
    return any(start.startswith(prefix) or prefix.startswith(start) for prefix in prefixes)


def find_calls_in_prose(reply: str, tool_names: Container[str]) -> Iterator[Call]:
    """Yield the complete calls to known tools that appear anywhere in a reply, outside its reasoning."""
    text = strip_reasoning(reply)
    starts = re.finditer(rf"(?<![\w.-])({NAME})\(|{_JSON_START.pattern}", text)
    for start in islice((m for m in starts if (m[1] or m[2]) in tool_names), MAX_PROSE_MATCHES):
        with suppress(ValueError, RecursionError):
            if not start[1]:
                yield _convert_to_call(_DECODER.raw_decode(text, start.start())[0])
            elif args := parse_arguments(text, start.end())[0]:  # `name()` is how prose mentions a tool.
                yield Call(name=start[1], args=args)


def _get_body(reply: str) -> str:
    return _LABEL.sub("", _LLAMA_TOKENS.sub("", strip_reasoning(reply).strip()).strip())


def _parse_any_format(text: str) -> list[Call]:
    if text.startswith(CALL_START_TAG):
        blocks, prose = split_call_blocks(text)
        return [] if prose.strip() else [call for block in blocks for call in _parse_block(block)]
    if text.startswith(_MISTRAL_TAG):
        return [call for block in text.split(_MISTRAL_TAG)[1:] for call in _parse_mistral_block(block)]
    if _LIST_START.match(text):
        calls, remainder = parse_call_list(text)
        return calls if re.fullmatch(r"""["',\s]*\]\.?""", remainder) else []
    return _parse_block(text.removesuffix(CALL_END_TAG).strip())


def _parse_block(text: str) -> list[Call]:
    return _parse_xml_calls(text) if text.startswith("<function=") else _parse_json_calls(text)


def _parse_mistral_block(text: str) -> list[Call]:
    if start := _MISTRAL_CALL.match(text):
        return [_convert_to_call({"name": start[1], "arguments": _DECODER.decode(text[start.end() :])})]
    return _parse_json_calls(text.strip())


def _parse_json_calls(text: str) -> list[Call]:
    """Parse a sequence of JSON values, each a call or a list of calls."""
    calls: list[Call] = []
    position = 0
    while position < len(text):
        value, position = _DECODER.raw_decode(text, position)
        calls += map(_convert_to_call, value if isinstance(value, list) else [value])
        if separator := _JSON_SEPARATOR.match(text, position):
            position = separator.end()
    return calls


def _parse_xml_calls(text: str) -> list[Call]:
    """Parse `<function=name>` elements, which hold Qwen's `<parameter=name>` elements or Llama's JSON."""
    calls = []
    for name, body in _match_consecutive(_XML_CALL, text):
        is_json = body.lstrip().startswith("{")
        args = _DECODER.decode(body) if is_json else dict(_match_consecutive(_XML_PARAMETER, body))
        calls.append(Call(name=name, args=args))
    return calls


def _match_consecutive(pattern: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while match := pattern.match(text, position):
        yield match[1], match[2]
        position = match.end()
    if text[position:].strip():
        raise MalformedCallError


def _convert_to_call(value: object) -> Call:
    if isinstance(value, dict) and value.keys() <= {
        "name",
        "function",
        "arguments",
        "parameters",
        "type",
        "id",
    }:
        name, args = value.get("name", value.get("function")), value.get("arguments", value.get("parameters"))
        if isinstance(name, str) and isinstance(
            args := json.loads(args) if isinstance(args, str) else args, dict
        ):
            return Call(name=name, args=args)
    raise MalformedCallError
