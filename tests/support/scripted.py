"""A loopback server for OpenAI's chat API, whose replies are a function of the request.

A request for a model whose name starts with "writer" is answered by `write`, and any other by `respond`.
"""

import json
import re
import sys
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_openai import ChatOpenAI


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a tool name and arguments. Arguments given as a string are sent verbatim."""
    finish_reason: str | None = "stop"
    refusal: str | None = None
    disconnect: bool = False
    """Close the connection before the stream ends."""


@dataclass
class Failure:
    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict = field(default_factory=dict)


def make_call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


class Request(dict):
    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self["messages"])

    @property
    def last_text(self):
        return str(self["messages"][-1].get("content") or "")

    @property
    def is_for_writer(self):
        return self["model"].startswith("writer")

    @property
    def has_results(self):
        return self["messages"][-1]["role"] == "tool" or self.last_text.startswith("Result of")

    @property
    def tool_names(self):
        return [tool["function"]["name"] for tool in self.get("tools", [])]


def write_demos(**arguments_by_tool):
    """Return a `write` script that gives a demo of whichever of these tools the prompt names last."""

    def write(request):
        name = max(arguments_by_tool, key=request.text.rfind)
        arguments = arguments_by_tool[name]
        values = ", ".join(map(str, arguments.values()))
        call = ", ".join(f"{key}={json.dumps(value)}" for key, value in arguments.items())
        return f"Query: Please {name} for {values}\nCalls: [{name}({call})]"

    return write


def write_math_demo(request):
    return f"Question: What is 6 times 7 ({uuid.uuid4().hex[:4]})?\nAnswer: It is \\boxed{{42}}."


class ScriptedServer(ThreadingHTTPServer):
    """Set `write` and `respond` to a string, a `Reply`, a `Failure`, or a function that returns one."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reset(self):
        self.requests = []
        self.supports_n = True
        self.write = write_demos(
            weather={"city": "Lima"}, population={"city": "Lima"}, convert={"amount": 17, "currency": "PEN"}
        )
        self.respond = "Done."

    @property
    def writer_requests(self):
        return [request for request in self.requests if request.is_for_writer]

    @property
    def responder_requests(self):
        return [request for request in self.requests if not request.is_for_writer]

    def create_model(self, name="responder", **options):
        return ChatOpenAI(model=name, base_url=self.url, api_key="sk-scripted-key", **options)

    def respond_in_order(self, *replies):
        """Respond with each reply once, and then by echoing the last message."""
        queue = list(replies)
        self.respond = lambda request: queue.pop(0) if queue else f"It says: {request.last_text}"

    def respond_to_queries(self, reply):
        """Respond to every query with `reply`, and to tool results by echoing the last one."""
        self.respond = lambda request: f"It says: {request.last_text}" if request.has_results else reply

    def get_reply(self, request):
        script = self.write if request.is_for_writer else self.respond
        reply = script(request) if callable(script) else script
        return Reply(reply) if isinstance(reply, str) else reply

    def handle_error(self, request, client_address):
        """Ignore disconnects, which tests cause on purpose. Any other error is a bug in a script."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.requests.append(request)
        sample_count = request.get("n", 1) if self.server.supports_n else 1
        replies = [self.server.get_reply(request) for _ in range(sample_count)]
        if isinstance(failure := replies[0], Failure):
            error = {"error": {"message": failure.message, "code": failure.code, "type": "error"}}
            return self._send(failure.status, "application/json", json.dumps(error), failure.headers)
        prompt_tokens = len(request.text + json.dumps(request.get("tools", ""))) // 4
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10, "total_tokens": prompt_tokens + 10}
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 0, "model": request["model"]}
        if request.get("stream"):
            return self._stream(envelope, replies[0], usage)
        choices = [
            {"index": index, "message": _build_message(reply), "finish_reason": reply.finish_reason}
            for index, reply in enumerate(replies)
        ]
        return self._send(
            200, "application/json", json.dumps(envelope | {"choices": choices, "usage": usage})
        )

    def _stream(self, envelope, reply, usage):
        tokens = ({"content": token} for token in re.findall(r"(?s).{1,4}", reply.text))
        deltas = [_build_message(reply) | {"content": ""}, *tokens]
        chunks = [envelope | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        if reply.finish_reason and not reply.disconnect:
            last_choice = {"index": 0, "delta": {}, "finish_reason": reply.finish_reason}
            chunks.append(envelope | {"choices": [last_choice], "usage": usage})
        body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        self.close_connection = reply.disconnect
        self._send(200, "text/event-stream", body, missing_bytes=100 * reply.disconnect)

    def _send(self, status, content_type, body, headers=(), missing_bytes=0):
        self.send_response(status)
        framing = {"Content-Type": content_type, "Content-Length": len(body) + missing_bytes}
        for name, value in (framing | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *details):
        pass


def _build_message(reply):
    calls = [
        {
            "index": index,
            "id": f"call_{uuid.uuid4().hex[:8]}",
            "type": "function",
            "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
        }
        for index, (name, args) in enumerate(reply.calls)
    ]
    return {"role": "assistant", "content": reply.text, "refusal": reply.refusal, "tool_calls": calls or None}
