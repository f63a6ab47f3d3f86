"""A loopback HTTP service that records requests, and builders for OpenAPI documents."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from jsonschema import Draft202012Validator

from self_demos.tools import from_openapi

API_KEY = "k3y/of+alice"
STRING = {"type": "string"}


class _RecordingHandler(BaseHTTPRequestHandler):
    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._handle_request
        raise AttributeError(name)

    def _handle_request(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command, path=path, query=query, headers=self.headers, body=body
        )
        self.server.requests.append(request)
        status, headers, content = self.server.respond(request)
        self.send_response(status)
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *_):
        pass


@contextmanager
def run_service():
    """Yield a server whose `respond` maps a request to a status, headers and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _RecordingHandler) as server:
        server.requests, server.respond = [], lambda request: (200, {}, "ok")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def make_document(path="/things", method="get", *, root=None, **operation):
    paths = {path: {method: {"operationId": "op", **operation}}}
    return {"openapi": "3.0.3", "paths": paths, **(root or {})}


def make_post_document(schema, media_type="application/json", *, schemas=None, path="/things", **operation):
    body = {"required": True, "content": {media_type: {"schema": schema}}}
    return make_document(
        path, "post", requestBody=body, root={"components": {"schemas": schemas}}, **operation
    )


def make_reference(name):
    return {"$ref": f"#/components/schemas/{name}"}


def load_schema(source):
    schema = from_openapi(source, "http://127.0.0.1")[0].args_schema
    Draft202012Validator.check_schema(schema)
    return schema


def call_tool(tool, args=None, config=None):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": args or {}}, config)


def capture_request(service, source, args, **options):
    """Call the first tool of `source`, and return the request that `service` received."""
    message = call_tool(from_openapi(source, service.url, **options)[0], args)
    assert message.status == "success", message.content
    return service.requests[-1]
