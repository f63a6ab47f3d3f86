"""The two kinds of evidence against a valid call: a value copied from a demo, and a guessed identifier."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import regex
from langchain_core.messages import AIMessage, ToolMessage

from self_demos.core.markup import is_follow_up
from self_demos.memory import Demo
from self_demos.memory.provenance import trace_arguments
from self_demos.runtime.conversation import Conversation, has_attachment
from self_demos.tools import Toolset
from self_demos.tools.calls import Call, iterate_scalars
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.dependencies import is_email_address
from self_demos.tools.names import is_identifier
from self_demos.tools.results import NOT_RUN

COPIED_VALUE_ERROR = "comes from an example, not from this conversation"

# Codes (USD, HEAD, "."), keywords and commands ("metric", "df -h") have so few likely values that a model
# chooses the same one without any demo.
_KEYWORD = re.compile(r"[^\w]*|[A-Z]{1,5}|[a-z]+( -*[a-z]+)*")
# Unlike "primary", "main" or "HEAD~1", a value such as "T-904" or "ada_king" needs a lookup.
_OPAQUE_VALUE = re.compile(r"(?=.*[\d_])[\w-]+")
_LOOKUP_ADVICE = re.compile(r"\. Call ([\w-]+) (?:first, to get it|to get the real one)\.")
_LATIN_NAME = regex.compile(r"[\p{Latin} ,'-]+")
_NON_LATIN_LETTER = regex.compile(r"[^\p{Latin}\P{L}]")
_SMALL_NUMBER = re.compile(r"\d{1,3}")


def find_invented_values(demo: Demo) -> Iterator[str]:
    """Yield the values that a demo had from a tool result, or that an unverified demo made up.

    A constant that its query does not state, such as `HEAD~1`, is the model's knowledge and is left out.
    """
    for argument in trace_arguments(demo):
        text = str(argument.value)
        is_stated = argument.origin == "query" and isinstance(argument.value, str)
        is_made_up = not demo.is_verified and (is_stated or is_identifier(argument.path))
        is_common = _KEYWORD.fullmatch(text) or _SMALL_NUMBER.fullmatch(text)
        if (
            (argument.origin == "result" or is_made_up)
            and type(argument.value) in (str, int)
            and not is_common
        ):
            yield text


def get_advised_lookup(result: ToolMessage) -> str | None:
    """Return the lookup that `result` names, if it is the error of a call that guessed an identifier."""
    match = result.text.startswith(f"Error: {NOT_RUN}") and _LOOKUP_ADVICE.search(result.text)
    return match[1] if match else None


class GroundingCheck:
    """Checks the calls of one reply.

    Args:
        invented_values: Those of every demo in the prompt.
        demos: This turn's demos, which show what supplies a parameter if they are verified.
    """

    def __init__(
        self,
        conversation: Conversation,
        toolset: Toolset,
        invented_values: Collection[str],
        demos: Sequence[Demo],
    ) -> None:
        self._conversation, self._toolset = conversation, toolset
        self._invented_values, self._demos = invented_values, demos

    def find_errors(self, call: Call) -> list[str]:
        """Return an error for each copied value or guessed identifier that nothing else accounts for."""
        definition, errors = self._toolset[call["name"]], dict[str, None]()
        for path, value in iterate_scalars(call["args"]):
            is_copied, lookup = (
                str(value) in self._invented_values,
                self._find_lookup(definition, path, value),
            )
            if not (is_copied or lookup) or self._is_grounded(str(value), definition):
                continue
            if is_copied:
                fix = (
                    f"Call {lookup} to get the real one"
                    if lookup
                    else "Use the user's own value, or ask for it"
                )
                errors[f"{definition.name}.{path}: {value!r} {COPIED_VALUE_ERROR}. {fix}."] = None
            else:  # This error puts the value into the conversation, so a repeated call runs.
                errors[f"{definition.name}.{path}: {value} is a guess. Call {lookup} first, to get it."] = (
                    None
                )
        return list(errors)

    def _find_lookup(self, definition: ToolDefinition, path: str, value: object) -> str | None:
        """Return the name of a tool that supplies `value`, if that is an identifier."""
        dependencies = self._toolset.dependencies
        if is_email_address(value):
            lookups = [lookup for lookup in dependencies.find_address_lookups() if lookup is not definition]
        elif is_identifier(path) and value and _OPAQUE_VALUE.fullmatch(str(value)):
            supplier = self._demo_suppliers.get((definition.name, path))
            lookups = [self._toolset[supplier]] if supplier else dependencies.find_suppliers(definition, path)
        else:
            return None
        return lookups[0].wire_name if lookups else None

    def _is_grounded(self, text: str, definition: ToolDefinition) -> bool:
        # A number must match whole, or 1 would be found in any date.
        escaped = re.escape(text.casefold())
        pattern = re.compile(rf"(?<!\d){escaped}(?!\d)" if text.isdigit() else escaped)
        tool_text = json.dumps(definition.schema, ensure_ascii=False, default=str).casefold()
        if self._has_attachment or pattern.search(tool_text) or pattern.search(self._grounding_text):
            return True
        # "Paris" may be the translation of a name that the user wrote in another script.
        return bool(
            _LATIN_NAME.fullmatch(text) and _NON_LATIN_LETTER.search(self._conversation.query_in_context)
        )

    @cached_property
    def _demo_suppliers(self) -> dict[tuple[str, str], str]:
        arguments = (
            argument for demo in self._demos if demo.is_verified for argument in trace_arguments(demo)
        )
        return {(a.tool, a.path): a.supplier for a in arguments if a.supplier and a.supplier in self._toolset}

    @cached_property
    def _has_attachment(self) -> bool:
        """Any value may have been read from an image or a file."""
        return any(has_attachment(m) for m in self._conversation.messages if not isinstance(m, AIMessage))

    @cached_property
    def _grounding_text(self) -> str:
        """The system prompt, the user's messages, tool results, and the answers of earlier turns."""
        conversation = self._conversation
        earlier_count = len(conversation.messages) - len(conversation.turn)
        texts = [message.text for message in conversation.system_messages]
        for index, message in enumerate(conversation.messages):
            is_own_error = isinstance(message, ToolMessage) and COPIED_VALUE_ERROR in message.text
            is_own_reply = isinstance(message, AIMessage) and index >= earlier_count
            if not (is_own_error or is_own_reply or is_follow_up(message)):
                texts.append(message.text)
        return "\n".join(texts).casefold()
