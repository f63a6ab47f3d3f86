"""The call list syntax, `[name(parameter=value), …]`.

Python's parser cannot read it: a parameter may be named `from` or `page-size`, values are JSON or Python
literals, and the paper's form wraps each call in quotes that models fail to escape.
"""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from self_demos.tools.calls import Call

NAME = r"[^\W\d][\w.-]{0,200}"
_KEY = re.compile(r"""\s*(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|([^\s=,()"']{1,200}))\s*=""")
_CALL_START = rf"""{NAME}\((?={_KEY.pattern}|\s*[)"'\d{{])"""
_LIST_START = re.compile(rf"""(?im)(?:^|calls?:)[ \t*`]*(?=\[\s*["']?{_CALL_START})""")
_BARE_CALL_START = re.compile(rf"(?i)(?:\A(?:\s*```\w*\n)?|calls?:)[\s*`]*(?={_CALL_START})")
_NEXT_CALL = re.compile(rf"""[\s,;\[\]"'`]*({NAME})\(""")
_CALL_END = re.compile(r"\s*\)")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^"'()\[\]{},]+|.""", re.DOTALL)
_PYTHON_KEYWORDS = {"true": "True", "false": "False", "null": "None"}


class MalformedCallError(ValueError):
    """Text starts as a tool call, but cannot be parsed."""

    def __init__(self) -> None:
        super().__init__(
            "Cannot parse the calls. Name every argument, give it a literal value, and close each bracket."
        )


def format_calls(calls: Iterable[Call]) -> str:
    """Return `calls` as a call list."""

    def format_argument(name: str, value: object) -> str:
        key = name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name, ensure_ascii=False)
        return f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"

    items = (f"{c['name']}({', '.join(format_argument(*item) for item in c['args'].items())})" for c in calls)
    return f"[{', '.join(items)}]"


def parse_calls(text: str) -> list[Call]:
    """Return the call list that starts a line of `text` or follows a "Calls:" label, or [] if there is none.

    This is for text that is expected to hold calls, such as a demo or a label. A model's reply is read by
    `parse_markup`, which is stricter.

    Raises:
        MalformedCallError: If the list cannot be parsed.
    """
    if start := _LIST_START.search(text):
        return parse_call_list(text[start.end() :])[0]
    if start := _BARE_CALL_START.search(text):
        calls, remainder = parse_call_list(text[start.end() :])
        # Without brackets, text on the same line makes it a sentence: "f(x=2) is 4".
        return [] if remainder.partition("\n")[0].strip(" `;.") else calls
    return []


def parse_call_list(text: str) -> tuple[list[Call], str]:
    """Return the consecutive calls that `text` starts with, and the text after the last of them."""
    with suppress(ValueError, TypeError, RecursionError):  # The paper's form, with its quotes escaped.
        items, end = json.JSONDecoder().raw_decode(text)
        text = f"[{', '.join(items)}]{text[end:]}"
    calls: list[Call] = []
    position = 0
    while start := _NEXT_CALL.match(text, position):
        args, position = parse_arguments(text, start.end())
        calls.append(Call(name=start[1], args=args))
    return calls, text[position:]


def parse_arguments(text: str, position: int) -> tuple[dict[str, Any], int]:
    """Return the keyword arguments at `position`, and the position after their closing parenthesis."""
    args: dict[str, Any] = {}
    while not (end := _CALL_END.match(text, position)):
        if not (key := _KEY.match(text, position)):
            raise MalformedCallError
        try:
            args[key[key.lastindex or 0]], position = _parse_value(text, key.end())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise MalformedCallError from error
    return args, end.end()


def _parse_value(text: str, position: int) -> tuple[Any, int]:
    tokens: list[str] = []
    depth = 0
    for match in _TOKEN.finditer(text, position):
        token = match[0]
        if depth == 0 and token in (",", ")"):
            return _parse_literal(tokens), match.end() if token == "," else match.start()
        if token in ("'", '"'):
            break
        depth += (token in "([{") - (token in ")]}")
        tokens.append(token)
    raise ValueError("the call is not closed")


def _parse_literal(tokens: list[str]) -> Any:
    source = "".join(tokens).strip()
    with suppress(ValueError):
        return json.loads(source, strict=False)
    if re.fullmatch(r"\w[\w.:/@+ -]*", source) and source not in _PYTHON_KEYWORDS.values():
        return source  # An unquoted word or date.
    python_tokens = (
        token if token[0] in "\"'" else re.sub("true|false|null", lambda m: _PYTHON_KEYWORDS[m[0]], token)
        for token in tokens
    )
    return json.loads(json.dumps(ast.literal_eval("".join(python_tokens).strip())))
