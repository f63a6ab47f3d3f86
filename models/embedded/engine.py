"""The client of the worker process, shared by all threads."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from threading import Lock, Thread
from typing import Any

from self_demos.core.errors import ContextOverflowError, ModelError
from self_demos.models.embedded.prompt import ChatTemplate
from self_demos.models.embedded.weights import WORKER_COMMAND, describe_exit, prepare_weights

type Event = dict[str, Any]


class Engine:
    """A loaded model. Any thread may send a request; requests are served in order."""

    def __init__(self, model: str) -> None:
        weights_directory = prepare_weights(model)
        self.model = model
        self.template = ChatTemplate.from_directory(weights_directory)
        self.exit_reason: str | None = None
        self._request_ids = count()
        self._event_queues: dict[int, SimpleQueue[Event]] = {}
        self._send_lock = Lock()
        self._log_file = TemporaryFile()  # noqa: SIM115 (it is closed when the worker exits)
        environment = os.environ | {"RUST_LOG": "off"}
        self._worker = Popen(
            [*WORKER_COMMAND, "serve", weights_directory],
            stdin=PIPE,
            stdout=PIPE,
            stderr=self._log_file,
            env=environment,
        )
        Thread(target=self._receive_events, daemon=True).start()

    def stream_completion(self, prompt: str, **sampling: object) -> Iterator[Event]:
        """Yield events with `text`, then one with the `finish` reason and the token counts.

        Raises:
            ContextOverflowError: `prompt` does not fit the model's context.
            ModelError: The worker rejected the request, or exited.
        """
        request_id = next(self._request_ids)
        events = self._event_queues[request_id] = SimpleQueue()
        if self.exit_reason:
            events.put({"error": self.exit_reason})
        try:
            self._send_request({"id": request_id, "prompt": prompt, **sampling})
            while "text" in (event := events.get()):
                yield event
        finally:
            del self._event_queues[request_id]
            self._send_request({"id": request_id})  # A request without a prompt cancels generation.
        if "overflow" in event:
            raise ContextOverflowError(
                f"The prompt has {event['overflow']:,} tokens, and {self.model} takes {event['context']:,}. "
                "Shorten the conversation, or use fewer tools."
            )
        if "error" in event:
            raise ModelError(f"{self.model} failed: {event['error']}")
        yield event

    def _send_request(self, request: Event) -> None:
        assert self._worker.stdin
        with self._send_lock, suppress(OSError):  # `_receive_events` reports a worker that has exited.
            self._worker.stdin.write(json.dumps(request).encode() + b"\n")
            self._worker.stdin.flush()

    def _receive_events(self) -> None:
        assert self._worker.stdout
        for event in map(json.loads, self._worker.stdout):
            if events := self._event_queues.get(event["id"]):
                events.put(event)
        exit_code = self._worker.wait()
        with self._log_file as log:
            log.seek(0)
            self.exit_reason = describe_exit(exit_code, log.read())
        for events in list(self._event_queues.values()):
            events.put({"error": self.exit_reason})


_engines: dict[tuple[int, str], Engine] = {}
_engines_lock = Lock()


def get_engine(model: str) -> Engine:
    """Return this process's engine for `model`, starting it at first use or after it has exited."""
    key = os.getpid(), model  # A forked process cannot share its parent's pipes.
    with _engines_lock:
        if key not in _engines or _engines[key].exit_reason:
            _engines[key] = Engine(model)
        return _engines[key]
