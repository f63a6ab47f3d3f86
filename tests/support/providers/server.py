"""A `ScriptedServer` for any provider's API. Scripts see every request in one common form."""

import json
import re
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler

from support.scripted import Failure, Request, ScriptedServer

from self_demos.core.hashing import compute_digest

API_KEY = "dummy-api-key"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 60, 10


@dataclass
class Response:
    content_type: str
    body: bytes
    headers: dict = field(default_factory=dict)


class Api:
    """One provider's wire format.

    A subclass defines `create_model(url, **options)`, `parse_request(path, body)`, which returns the common
    form, and `render_reply(request, reply, calls)`, where `calls` have ids.
    """

    rules = ()
    """Functions of `rules.py`, each with the source that says that this provider enforces it."""

    def render_error(self, failure):
        return encode_json({"error": {"message": failure.message, "code": failure.code, "type": "error"}})


class ProviderServer(ScriptedServer):
    """Requests from the `writer` model are answered by `write`, and all others by `respond`."""

    def __init__(self, api):
        self.api = api
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.url = f"http://127.0.0.1:{self.server_port}"

    def reset(self):
        super().reset()
        self.violations = []
        self.create_call_id = lambda: uuid.uuid4().hex[:9]

    def create_model(self, **options):
        return self.api.create_model(self.url, **options)

    @cached_property
    def model(self):
        return self.create_model()

    @cached_property
    def writer(self):
        return self.api.create_model(f"{self.url}/writer")

    def handle_body(self, path, body):
        """Return the status and the response for one request."""
        request = Request(self.api.parse_request(path, body), path=path, body=body)
        request["model"] = "writer" if path.startswith("/writer") else "responder"
        self.requests.append(request)
        if violations := [rule.__name__ for rule in self.api.rules if not rule(request, self.api)]:
            self.violations += violations
            reply = Failure(400, f"The request violates {', '.join(violations)}.")
        else:
            reply = self.get_reply(request)
        if isinstance(reply, Failure):
            response = self.api.render_error(reply)
            response.headers |= reply.headers
            return reply.status, response
        calls = [create_call(self.create_call_id(), name, args) for name, args in reply.calls]
        return 200, self.api.render_reply(request, reply, calls)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, response = self.server.handle_body(self.path, body)
        self.send_response(status)
        framing = {"Content-Type": response.content_type, "Content-Length": len(response.body)}
        for name, value in (framing | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *details):
        pass


def create_message(role, texts=(), calls=(), call_id=None, signatures=()):
    """Return a message in the common form. `texts` has one entry for each text block that was sent."""
    message = {"role": role, "content": "".join(texts), "texts": list(texts), "calls": list(calls)}
    return message | {"call_id": call_id, "signatures": list(signatures)}


def create_call(call_id, name, args):
    return {"id": call_id, "name": name, "args": args}


def create_tool(name, schema):
    return {"function": {"name": name, "parameters": schema}}


def list_texts(content):
    """Return the texts of a string or a list of content blocks."""
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content or [] if "text" in block]


def sign_prefix(request, message_count=None):
    """Return a digest of the tools and the first messages, which changes with anything but their thinking."""
    messages = request["messages"][:message_count]
    return compute_digest(
        request["tools"], [(m["role"], m["texts"], m["calls"], m["call_id"]) for m in messages]
    )


def split_tokens(text):
    return re.findall(r"\s*\S+\s*", text)


def encode_arguments(call):
    return call["args"] if isinstance(call["args"], str) else json.dumps(call["args"])


def decode_arguments(text):
    """Return the value of `text`, or `text` itself if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def encode_json(document):
    return Response("application/json", json.dumps(document).encode())


def encode_events(events):
    """Return `events` as server-sent events, named by their `type` if they have one."""
    lines = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
    return Response("text/event-stream", "".join(lines).encode())
