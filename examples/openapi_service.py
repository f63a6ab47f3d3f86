"""Create tools from a web service's OpenAPI document. The example service runs on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from self_demos.graph import create_graph
from self_demos.tools import from_openapi

STOCK = {"oslo": {"kettle": 12, "lamp": 0}, "rome": {"kettle": 3, "lamp": 41}}
DOCUMENT = b"""
openapi: 3.1.0
info: {title: Warehouses, version: "1"}
paths:
  /stock/{city}/{product}:
    get:
      operationId: get_stock
      summary: How many units of a product a city's warehouse holds
      parameters:
        - {name: city, in: path, required: true, schema: {type: string, enum: [oslo, rome]}}
        - {name: product, in: path, required: true, schema: {type: string, enum: [kettle, lamp]}}
"""


class Warehouses(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        match self.path.split("/")[1:]:
            case ["openapi.yaml"]:
                self.reply(200, DOCUMENT)
            case _ if self.headers["X-Api-Key"] != "example-key":
                self.reply(401, b"Send an API key")
            case ["stock", city, product] if product in STOCK.get(city, {}):
                self.reply(200, json.dumps({"units": STOCK[city][product]}).encode())
            case _:
                self.reply(404, b"No such warehouse or product")

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


service = ThreadingHTTPServer(("127.0.0.1", 0), Warehouses)
threading.Thread(target=service.serve_forever, daemon=True).start()

url = f"http://127.0.0.1:{service.server_port}/openapi.yaml"
tools = from_openapi(url, headers={"X-Api-Key": "example-key"})
state = create_graph(None, tools).invoke({"messages": [("user", "How many lamps do we have in Rome?")]})
print(state["answer"])
