import json
import re
from pathlib import Path
from urllib.parse import parse_qs, unquote

import pytest
import yaml
from jsonschema import Draft202012Validator
from langchain_core.utils.function_calling import convert_to_openai_tool
from support.openapi import (
    call_tool,
)

from self_demos.tools import from_openapi

DOCUMENT_DIRECTORY = Path(__file__).parents[4] / "shared/data/openapi"


@pytest.mark.skipif(not DOCUMENT_DIRECTORY.is_dir(), reason="../shared/data/openapi is absent")
@pytest.mark.parametrize(
    ("name", "count"),
    {
        "discord.json": 242,
        "museum.yaml": 8,
        "netlify.yml": 174,
        "petstore.yaml": 3,
        "qdrant.json": 69,
        "tictactoe.yaml": 3,
        "uber.json": 5,
        "uspto.yaml": 3,
    }.items(),
)
def test_public_document_operations_send_requests(service, name, count):
    raw = yaml.load((DOCUMENT_DIRECTORY / name).read_bytes(), yaml.CSafeLoader)
    tools = from_openapi(DOCUMENT_DIRECTORY / name, service.url + "/v1")
    operations = [
        (method, path, item.get("parameters", []) + operation.get("parameters", []), operation)
        for path, item in raw["paths"].items()
        for method, operation in item.items()
        if method in ("get", "post", "put", "patch", "delete")
    ]
    assert len({tool.name for tool in tools}) == count
    for tool, (method, path, declared, operation) in zip(tools, operations, strict=True):
        specification = convert_to_openai_tool(tool)["function"]
        assert re.fullmatch(r"[\w-]{1,64}", specification["name"])
        assert len(json.dumps(specification)) < 12_000
        assert tool.metadata["read_only"] is (method == "get")
        Draft202012Validator.check_schema(tool.args_schema)
        assert all(map(Draft202012Validator(tool.args_schema).is_valid, tool.metadata["examples"]))

        args = {name: f"<{name}>" for name in tool.args}
        assert call_tool(tool, args).status == "success"
        request = service.requests.pop()
        assert request.method == method.upper()
        assert unquote(request.path) == "/v1" + path.replace("{", "<").replace("}", ">")
        declared = [resolve_reference(raw, parameter) for parameter in declared]
        query_names = {parameter["name"] for parameter in declared if parameter["in"] == "query"}
        assert parse_qs(request.query).keys() == query_names
        has_body = "requestBody" in operation or any(
            parameter["in"] in ("body", "formData") for parameter in declared
        )
        assert bool(request.body) == has_body
        request_text = unquote(f"{request.path} {request.query} {request.headers} {request.body}")
        assert all(request_text.count(value) == 1 for value in args.values())


def resolve_reference(raw, node):
    for key in node.get("$ref", "#").split("/")[1:]:
        raw = node = raw[key]
    return node
