"""Tools that run in another process, callable from any thread or event loop."""

import asyncio
import json
import logging
import re
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from functools import cache
from typing import Any
from urllib.parse import quote

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from pydantic import Field, SkipValidation

from self_demos.tools.declarations import Declarations

REDACTED = "[redacted]"
# Shorter strings occur in results by chance.
MIN_SECRET_CHARS = 6

_loop_lock = threading.Lock()


class RemoteTool(BaseTool):
    """A tool whose `send_call` returns the result as text, or raises `ToolException` for the model."""

    send_call: Callable[[dict[str, Any], RunnableConfig], Coroutine[Any, Any, str]] = Field(
        exclude=True, repr=False
    )
    # Not in `metadata`, which every trace of a call repeats.
    declarations: SkipValidation[Declarations] = Field(default=Declarations(), exclude=True, repr=False)
    handle_tool_error: bool = True

    # No parameter has a keyword name, so a tool's argument can be named `self`, `config` or `run_manager`.
    def _run(self, /, **arguments: Any) -> str:
        return submit_coroutine(self.send_call(arguments, ensure_config())).result()

    async def _arun(self, /, **arguments: Any) -> str:
        return await asyncio.wrap_future(submit_coroutine(self.send_call(arguments, ensure_config())))


def submit_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run `coroutine` on the background event loop, which owns all connections: they cannot change loops."""
    with _loop_lock:
        loop = _get_background_loop()
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


@cache
def _get_background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="self-demos-tools", daemon=True)
    thread.start()
    for library in ("httpx", "httpx2"):  # They log each request's full URL, which can contain a key.
        logging.getLogger(library).addFilter(lambda record: record.thread != thread.ident)
    return loop


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    """Replace each of `secrets` in `text`, whether it is verbatim, percent-encoded or JSON-escaped.

    The token of a secret such as `Bearer token` or `name=token` is also replaced on its own.
    """
    tokens = {
        token
        for secret in secrets
        for token in (secret, *re.findall(r"(?:^\w+ |[\w-]+=)([^;\s]+)", secret))
        if len(token) >= MIN_SECRET_CHARS
    }
    patterns = ["".join(map(_build_character_pattern, token)) for token in sorted(tokens, key=len)[::-1]]
    return re.sub("|".join(patterns), REDACTED, text) if patterns else text


def _build_character_pattern(character: str) -> str:
    """Return a pattern for every encoding of `character`. Servers differ in which ones they escape."""
    if character.isascii() and character.isalnum():
        return character
    percent_encoded = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    forms = [quote(percent_encoded), percent_encoded, json.dumps(character)[1:-1], f"\\u{ord(character):04x}"]
    forms += {"/": ["\\/"], " ": ["+"]}.get(character, [])
    return f"(?i:{'|'.join(map(re.escape, dict.fromkeys([*forms, character])))})"
