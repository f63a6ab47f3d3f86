"""Builders of chat logs in OpenAI's form."""

import json
from itertools import count

_call_numbers = count()


def ask(text):
    return [{"role": "user", "content": text}]


def reply(text):
    return [{"role": "assistant", "content": text}]


def call(tool, result=None, /, **args):
    """A reply with one call, and its result unless that is None."""
    id = f"call_{next(_call_numbers)}"
    function = {"name": tool, "arguments": json.dumps(args)}
    request = {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}
    content = result if isinstance(result, str) else json.dumps(result)
    return (
        [request] if result is None else [request, {"role": "tool", "tool_call_id": id, "content": content}]
    )


def make_chat(query, *parts, **fields):
    return {"messages": [*ask(query), *(message for part in parts for message in part)], **fields}


def write_log(path, records):
    """Write JSON Lines. A string is written as it is."""
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path
