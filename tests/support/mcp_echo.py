"""A stdio MCP server without the SDK, so that it can list malformed tools.

Its argument is a JSON file of tool definitions, listed two to a page. A call returns its `result` argument
as the protocol result, or else echoes its arguments as text.
"""

import json
import sys
from pathlib import Path

PAGE_SIZE = 2


def handle_request(method, params, tools):
    match method:
        case "initialize":
            server_info = {"name": "echo", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server_info}
        case "tools/list":
            start = int(params.get("cursor", 0))
            end = start + PAGE_SIZE
            return {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {})
        case "tools/call":
            arguments = params.get("arguments", {})
            return arguments.get("result", {"content": [{"type": "text", "text": json.dumps(arguments)}]})
    return None


def serve_stdio(tools):
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = handle_request(request["method"], request.get("params") or {}, tools)
            body = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)


serve_stdio(json.loads(Path(sys.argv[1]).read_text()))
