"""Rendering of messages as a model's prompt, and parsing of its reply into content and tool calls."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from jinja2.sandbox import ImmutableSandboxedEnvironment
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import ToolCallChunk, tool_call_chunk

from self_demos.core.errors import UsageError
from self_demos.core.markup import CALL_END_TAG, CALL_START_TAG, split_call_blocks

CALL_ID_LENGTH = 9  # Mistral accepts only nine letters or digits, and a thread may move to another model.
WORD_JOINER = "\u2060"  # Invisible. Inside a special token, it makes the tokenizer read ordinary text.
TEMPLATE_SWITCHES = ("/think", "/system_override")  # SmolLM3's template obeys these in a system message.
TOOLS_INSTRUCTION = (
    "To call one of these functions, write "
    f'{CALL_START_TAG}{{"name": ..., "arguments": {{...}}}}{CALL_END_TAG}.\n'
)


@dataclass(frozen=True)
class ChatTemplate:
    """A model's own chat template, and the special tokens that it uses."""

    source: str
    tokens: dict[str, str]
    markers: re.Pattern[str]

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Load the template from a model's files.

        Raises:
            UsageError: The model has no chat template or no `tokenizer.json`.
        """
        try:
            config = json.loads((directory / "tokenizer_config.json").read_bytes())
            added_tokens = json.loads((directory / "tokenizer.json").read_bytes())["added_tokens"]
            file = directory / "chat_template.jinja"
            source = file.read_text("utf-8") if file.exists() else config["chat_template"]
        except (FileNotFoundError, KeyError) as error:
            raise UsageError(
                "This model has no chat template or no tokenizer.json. "
                "Choose a chat model, such as HuggingFaceTB/SmolLM3-3B."
            ) from error
        markers = [
            token["content"] for token in added_tokens if token["special"] or token["content"].startswith("<")
        ]
        return cls(
            re.sub(r"{%-? *(end)?generation *-?%}", "{##}", source),  # A tag for training, unknown to Jinja.
            {name: config.get(name) or "" for name in ("bos_token", "eos_token")},
            re.compile(
                "|".join(map(re.escape, [*markers, CALL_START_TAG, CALL_END_TAG, *TEMPLATE_SWITCHES]))
            ),
        )

    def render(self, messages: Sequence[BaseMessage], tools: Sequence[dict[str, Any]] = ()) -> str:
        """Return the prompt for the next reply, with reasoning disabled."""
        tools = json.loads(self._escape_markers(json.dumps(list(tools))))
        system = [self._render_content(message) for message in messages if isinstance(message, SystemMessage)]
        if tools and "tools" not in self.source:
            system.append(TOOLS_INSTRUCTION + "\n".join(map(json.dumps, tools)))
        turns = [{"role": "system", "content": "\n\n".join(system)}] if system else []
        dialogue = (message for message in messages if not isinstance(message, SystemMessage))
        for is_reply, group in groupby(dialogue, lambda message: isinstance(message, AIMessage)):
            content = "\n".join(map(self._render_content, group))
            turns.append({"role": "assistant" if is_reply else "user", "content": content})
        template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(
            self.source
        )
        return template.render(
            messages=turns,
            tools=tools or None,
            add_generation_prompt=True,
            enable_thinking=False,
            strftime_now=datetime.now().strftime,
            **self.tokens,
        )

    def _render_content(self, message: BaseMessage) -> str:
        # Calls and results go into the content, because templates such as SmolLM3's drop them otherwise.
        text = self._escape_markers(message.text)
        if isinstance(message, ToolMessage):
            return f"<tool_response>\n{text}\n</tool_response>"
        if not isinstance(message, AIMessage):
            return text
        calls = [
            json.dumps({"name": call["name"], "arguments": call["args"]}, ensure_ascii=False)
            for call in message.tool_calls
        ] + [(call["args"] or "").removeprefix(CALL_START_TAG) for call in message.invalid_tool_calls]
        blocks = [f"{CALL_START_TAG}\n{self._escape_markers(call)}\n{CALL_END_TAG}" for call in calls]
        return "\n".join([text, *blocks] if text else blocks)

    def _escape_markers(self, text: str) -> str:
        return self.markers.sub(lambda marker: marker[0][0] + WORD_JOINER + marker[0][1:], text)


def build_reply_prefix(tool_choice: object, tools: Sequence[dict[str, Any]]) -> str:
    """Return the start of a reply that enforces `tool_choice`. The model continues from it.

    Raises:
        UsageError: `tool_choice` matches none of `tools`.
    """
    match tool_choice:
        case None | False | "auto" | "none":
            return ""
        case True | "any" | "required" if tools:
            return f'{CALL_START_TAG}\n{{"name":'
        case str(name) | {"function": {"name": name}} if any(
            tool["function"]["name"] == name for tool in tools
        ):
            return f'{CALL_START_TAG}\n{{"name": {json.dumps(name)}, "arguments":'
    raise UsageError(
        f'tool_choice={tool_choice!r} matches no tool. Give a bound tool\'s name, "auto" or "any".'
    )


def extract_content(reply: str, *, has_tools: bool, is_finished: bool) -> str:
    """Return the text before the first tool call. In an unfinished reply, omit a partial start tag too."""
    if has_tools:
        reply = reply.partition(CALL_START_TAG)[0]
        start = reply.rfind("<")
        if not is_finished and start >= 0 and CALL_START_TAG.startswith(reply[start:]):
            reply = reply[:start]
    return reply.replace(WORD_JOINER, "").strip()


def parse_tool_calls(reply: str) -> list[ToolCallChunk]:
    """Return the tool calls in `reply`. A malformed block becomes an invalid tool call."""
    blocks, _ = split_call_blocks(reply)
    calls = (_parse_call_block(block.replace(WORD_JOINER, "")) for block in blocks)
    return [
        tool_call_chunk(name=name, args=args, id=uuid4().hex[:CALL_ID_LENGTH], index=index)
        for index, (name, args) in enumerate(calls)
    ]


def _parse_call_block(block: str) -> tuple[str | None, str]:
    """Return the tool name and the JSON arguments of one `<tool_call>` block."""
    with suppress(ValueError, RecursionError):
        match json.JSONDecoder(strict=False).raw_decode(block)[0]:
            case {"name": str(name), "arguments": dict(args)}:
                return name, json.dumps(args)
            case {"name": str(name), **rest} if not rest:
                return name, "{}"
    # LangChain would complete truncated JSON into a call that the model never made. The tag keeps it invalid.
    name_match = re.search(r'"name":\s*"([^"]+)"', block)
    return name_match[1] if name_match else None, CALL_START_TAG + block
