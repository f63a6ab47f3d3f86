"""A minimal server for OpenAI's chat completions API on loopback, whose replies are computed instantly."""

import json
import re
import sys
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

type Message = dict[str, Any]
type Responder = Callable[[list[Message]], Message]


class LoopbackModel(ThreadingHTTPServer):
    """A context manager that serves the API at `url`.

    Args:
        respond: Maps the messages of a request that has tools to the reply's fields.
        parameter: The one string parameter that all tools have.
        tool_pattern: Matches tool names. A request without tools gets a demo of the last one that it names,
            or a math demo if it names none.
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, respond: Responder, parameter: str, tool_pattern: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.request_count = 0
        self._count_lock = threading.Lock()
        self._respond, self._parameter, self._tool_pattern = respond, parameter, tool_pattern
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def create_reply(self, request: dict[str, Any]) -> Message:
        with self._count_lock:
            self.request_count += 1
        if "tools" in request:
            return {"role": "assistant", "content": ""} | self._respond(request["messages"])
        if names := re.findall(self._tool_pattern, json.dumps(request["messages"])):
            demo = f'Query: Please look up Lima\nCalls: [{names[-1]}({self._parameter}="Lima")]'
        else:
            demo = "Question: What is 6 times 7?\nAnswer: It is \\boxed{42}."
        return {"role": "assistant", "content": demo}

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that was killed leaves a closed connection or a truncated request.
        if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):
            super().handle_error(request, client_address)


def create_tool_call(name: str, **arguments: Any) -> Message:
    """Return the fields of a reply that calls one tool."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]}


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_stream = request.get("stream")
        choice = {"delta" if is_stream else "message": self.server.create_reply(request)}
        completion = {
            "id": uuid.uuid4().hex,
            "model": request["model"],
            "choices": [choice | {"index": 0, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        body = f"data: {json.dumps(completion)}\n\n" if is_stream else json.dumps(completion)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        pass
