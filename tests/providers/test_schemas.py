"""Tool schemas that a provider would reject as they are written."""

import json

import pytest
from jsonschema import validate
from langchain_core.tools import StructuredTool
from support.agents import get_results
from support.providers.unusual_schemas import UNUSUAL_SCHEMAS
from support.scripted import Reply, make_call
from support.shop import weather

from self_demos.tools import from_openapi


def create_tool(name, schema):
    return StructuredTool(
        name=name, description="A tool.", args_schema=schema, func=lambda **args: f"ran {args}"
    )


def get_sent_schema(server, name):
    return next(
        t["function"]["parameters"] for t in server.requests[0]["tools"] if t["function"]["name"] == name
    )


@pytest.mark.parametrize("entry_point", ["graph", "middleware"])
def test_unusual_schemas_break_no_query(server, create_thread, entry_point):
    tools = [weather, *(create_tool(name, schema) for name, (schema, _) in UNUSUAL_SCHEMAS.items())]
    calls = [(name, examples[0]) for name, (_, examples) in UNUSUAL_SCHEMAS.items()]
    server.respond_in_order(Reply(calls=calls))
    state = create_thread(entry_point, "invoke", tools, shown_tools=100).send()
    assert get_results(state) == [f"ran {args}" for _, args in calls]
    first, second = server.requests
    assert (first["tools"], first.tool_names) == (second["tools"], ["weather", *UNUSUAL_SCHEMAS])


def test_unusual_bare_schemas_break_no_query(server, create_thread):
    tools = [{"name": name, "parameters": schema} for name, (schema, _) in UNUSUAL_SCHEMAS.items()]
    tools.append({"name": "broken", "parameters": {"properties": {"x": {"$ref": "#/missing"}, "y": None}}})
    assert create_thread("graph", "invoke", tools, shown_tools=100).send()["answer"] == "Done."


@pytest.mark.parametrize("entry_point", ["graph", "middleware"])
def test_openapi_operation_with_an_unusual_name_and_schema(server, create_thread, entry_point):
    parameter = {
        "name": "size",
        "in": "query",
        "schema": {"type": "integer", "nullable": True, "enum": [1, 2]},
    }
    document = {
        "openapi": "3.0.0",
        "paths": {"/": {"get": {"operationId": "3d.list", "parameters": [parameter]}}},
    }
    create_thread(entry_point, "invoke", from_openapi(document, server.url)).send()
    assert "integer" in json.dumps(get_sent_schema(server, "_3d_list")).lower()


@pytest.mark.parametrize("api_name", ["anthropic"])
def test_call_is_checked_against_the_original_schema(server, create_thread):
    server.respond_in_order(make_call("root_union"))
    tool = create_tool("root_union", UNUSUAL_SCHEMAS["root_union"][0])
    [result] = get_results(create_thread("graph", "invoke", [tool]).send())
    assert (get_sent_schema(server, "root_union")["required"], "not run" in result) == ([], True)


def convert_from_gemini(schema):
    """Return the JSON Schema that accepts what Gemini's `schema` does."""
    result = {key: schema[key] for key in ("enum", "required") if key in schema}
    result |= {"type": schema["type"].lower()} if "type" in schema else {}
    result |= {"items": convert_from_gemini(schema["items"])} if "items" in schema else {}
    result |= {"anyOf": list(map(convert_from_gemini, schema["anyOf"]))} if "anyOf" in schema else {}
    result["properties"] = {name: convert_from_gemini(s) for name, s in schema.get("properties", {}).items()}
    return {"anyOf": [result, {"type": "null"}]} if schema.get("nullable") else result


def test_sent_schemas_are_never_tighter(server, api_name, create_thread):
    tools = [{"name": name, "parameters": schema} for name, (schema, _) in UNUSUAL_SCHEMAS.items()]
    create_thread("graph", "invoke", tools, shown_tools=100).send()
    for name, (_, examples) in UNUSUAL_SCHEMAS.items():
        schema = get_sent_schema(server, name)
        for args in examples:
            validate(args, convert_from_gemini(schema) if api_name == "gemini" else schema)


@pytest.mark.parametrize("api_name", ["anthropic"])
def test_tool_extras_survive_the_conversion(server, create_thread):
    extras = {"cache_control": {"type": "ephemeral"}, "input_examples": [{"id": 1}]}
    tool = create_tool("root_union", UNUSUAL_SCHEMAS["root_union"][0]).model_copy(update={"extras": extras})
    create_thread("graph", "invoke", [tool]).send()
    [sent] = server.requests[0]["body"]["tools"]
    assert (extras.items() <= sent.items(), sent["description"]) == (True, "A tool. Requires (id) or (name).")


@pytest.mark.parametrize("api_name", ["openai", "responses"])
def test_strict_is_sent(server, create_thread):
    parameters = {"type": "object", "properties": {}, "additionalProperties": False}
    create_thread("graph", "invoke", [{"name": "ping", "parameters": parameters, "strict": True}]).send()
    [sent] = server.requests[0]["body"]["tools"]
    assert sent.get("function", sent)["strict"] is True
