"""Parsing a Swagger 2.0 or OpenAPI 3 operation into arguments, their schema and example calls."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jsonschema import Draft202012Validator

from self_demos.core.documents import Json
from self_demos.core.errors import UsageError
from self_demos.tools.inlining import SchemaInliner, get_mapping
from self_demos.tools.keywords import Dialect, get_examples
from self_demos.tools.names import sanitize_name
from self_demos.tools.openapi.media_types import (
    FORM,
    JSON,
    JSON_PATCH_SCHEMA,
    MULTIPART,
    accepts_json_object,
    is_form,
    is_json,
    is_json_patch,
    sort_media_types,
)
from self_demos.tools.openapi.operations import PLACEHOLDER, Operation, OperationEntry, Parameter
from self_demos.tools.references import ReferenceResolver

MAX_EXAMPLE_CALLS = 3

_LOCATIONS = ("path", "query", "querystring", "header", "cookie", "body", "formData")
_COLLECTION_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


class OperationParser:
    """Parses the operations of one document.

    `hidden_parameters` holds the location and lowercase name of each parameter that the model cannot set.
    """

    def __init__(self, resolver: ReferenceResolver, hidden_parameters: Set[tuple[str, str]]) -> None:
        self._document = resolver.document
        self._resolve_node = resolver.resolve_node
        self._hidden_parameters = hidden_parameters
        self._inliner = SchemaInliner(resolver.get_target, Dialect.OPENAPI)

    def parse_operation(self, entry: OperationEntry) -> Operation:
        """Return the parsed `entry`. Raise `UsageError` for an unknown location or an unresolvable `$ref`."""
        body = self._resolve_request_body(entry.definition.get("requestBody") or {})
        consumes = entry.definition.get("consumes") or self._document.get("consumes") or []
        parameters: list[Parameter] = []
        for (location, name), node in self._collect_parameter_nodes(entry).items():
            if location == "body":
                body = {"required": node.get("required"), "content": dict.fromkeys(consumes or [JSON], node)}
            elif location == "querystring":
                parameters += self._parse_querystring(node)
            elif (location, name.lower()) not in self._hidden_parameters:
                parameters.append(self._parse_parameter(node))

        requires_body = body.get("required") is True
        if content := self._resolve_content(body):
            media_types = sort_media_types(content)
            parameters += self._parse_body(entry.method, content, requires_body)
        else:
            has_upload = any(parameter.is_file for parameter in parameters)
            media_types = [
                MULTIPART if has_upload or (MULTIPART in consumes and FORM not in consumes) else FORM
            ]

        arguments: dict[str, Parameter] = {}
        for parameter in parameters:
            prefix = f"{parameter.location}_" if parameter.name in arguments else ""
            arguments[sanitize_name(prefix + parameter.name, arguments)] = parameter
        schemas = {name: parameter.schema for name, parameter in arguments.items()}
        schema = {
            "type": "object",
            "properties": self._inliner.inline_arguments(schemas),
            "required": [name for name, parameter in arguments.items() if parameter.required],
            "additionalProperties": False,
        }
        examples = _build_example_calls(arguments, schema)
        return Operation(entry.method, entry.path, arguments, media_types, requires_body, schema, examples)

    def _collect_parameter_nodes(self, entry: OperationEntry) -> dict[tuple[str, str], Json]:
        """Return the parameters by location and name. An undeclared path placeholder is a string."""
        placeholders = PLACEHOLDER.findall(entry.path)
        nodes = {("path", name): {"name": name, "in": "path", "type": "string"} for name in placeholders}
        for node in map(self._resolve_node, entry.definition["parameters"]):
            if node["in"] not in _LOCATIONS:
                raise UsageError(f"`in: {node['in']}` is not a parameter location: {', '.join(_LOCATIONS)}.")
            if node["in"] != "path" or str(node["name"]) in placeholders:
                nodes[node["in"], str(node["name"])] = node
        return nodes

    def _resolve_request_body(self, node: Json) -> Json:
        body: Json = self._resolve_node(node)
        if "$ref" in node and "content" not in body:
            raise UsageError(f"$ref {node['$ref']!r} does not point to a request body: it has no `content`.")
        return body

    def _resolve_content(self, node: Json) -> dict[str, Json]:
        content = self._resolve_node(node.get("content") or {})
        return {media_type: media or {} for media_type, media in content.items()}

    def _parse_parameter(self, node: Json) -> Parameter:
        location = "body" if node["in"] == "formData" else node["in"]
        style = "simple" if location in ("path", "header") else "form"
        owner = node
        if content := self._resolve_content(node):
            style, explode, owner = "json", False, self._resolve_node(next(iter(content.values())))
        elif "swagger" in self._document:
            style = _COLLECTION_STYLES.get(node.get("collectionFormat", ""), style)
            explode = node.get("collectionFormat") == "multi"
        else:
            style = node.get("style", style)
            explode = node.get("explode", style in ("form", "cookie"))
        # Swagger 2.0 puts the schema's keywords on the parameter itself.
        schema: Json = {"allOf": [owner.get("schema", owner)]}
        examples = self._collect_examples(owner)
        if node.get("description"):
            schema["description"] = node["description"]
        if examples:
            schema["example"] = examples[0]
        is_openapi_3_2 = str(self._document.get("openapi")) >= "3.2" and "swagger" not in self._document
        return Parameter(
            name=str(node["name"]),
            location=location,
            schema=schema,
            required=location == "path" or node.get("required") is True,
            style=style,
            explode=explode,
            allow_reserved=node.get("allowReserved") is True and (location == "query" or is_openapi_3_2),
            is_file=node.get("type") == "file",
            examples=examples,
        )

    def _parse_querystring(self, node: Json) -> list[Parameter]:
        """Return a query parameter for each field of a form, or one argument for the whole query string."""
        if not (content := self._resolve_content(node)):
            raise UsageError(f"the `in: querystring` parameter {node['name']!r} has no `content`.")
        media_type, media = next(iter(content.items()))
        if media_type.startswith(FORM) and (fields := self._parse_fields(self._resolve_node(media))):
            visible = [
                field for field in fields if ("query", field.name.lower()) not in self._hidden_parameters
            ]
            return [replace(field, location="query") for field in visible]
        style = "form" if media_type.startswith(FORM) else "json" if is_json(media_type) else "text"
        return [replace(self._parse_parameter(node), style=style, explode=True)]

    def _parse_body(self, method: str, content: dict[str, Json], required: bool) -> list[Parameter]:
        """Return an argument for each field of a plain object, or the single argument `body`."""
        media_types = sort_media_types(content)
        object_types = list(filter(accepts_json_object, media_types))
        media = self._resolve_node(content[media_types[0]])
        if is_json_patch(media_types[0]) and object_types and self._is_object_schema(media.get("schema")):
            # An object is never sent as a JSON Patch, so the schema of the other media type applies.
            other_media = self._resolve_node(content[object_types[0]])
            media = other_media if other_media.get("schema") else media
        if not is_json(media_types[0]) and not is_form(media_types[0]):
            schema: Any = {"type": "string", "description": f"The request's body, as {media_types[0]}"}
        elif fields := self._parse_fields(media):
            return fields
        else:
            schema = media.get("schema")
        # Kubernetes declares one object schema for all its patch formats, although a JSON Patch is a list.
        if method == "PATCH" and any(map(is_json_patch, media_types)) and self._is_object_schema(schema):
            schema = {"anyOf": [schema, JSON_PATCH_SCHEMA]} if object_types else JSON_PATCH_SCHEMA
        return [Parameter("body", "payload", schema, required, examples=self._collect_examples(media))]

    def _is_object_schema(self, node: Any) -> bool:
        schema = self._inliner.merge_schema(node)
        return schema.get("type") == "object" or bool(schema.get("properties"))

    def _parse_fields(self, media: Json) -> list[Parameter]:
        """Return a parameter for each field of `media`, or none if it is not an object with fixed fields."""
        schema = self._inliner.merge_schema(media.get("schema"))
        properties, required_names = self._inliner.get_writable_properties(media.get("schema"))
        if not properties or "anyOf" in schema or schema.get("additionalProperties"):
            return []
        body_examples = [example for example in self._collect_examples(media) if isinstance(example, dict)]
        fields = []
        for name, child in (dict.fromkeys(required_names) | properties).items():
            merged = self._inliner.merge_schema(child)
            item = self._inliner.merge_schema(merged.get("items", child))
            encoding = (media.get("encoding") or {}).get(name, {})
            style = encoding.get("style", "json" if "json" in encoding.get("contentType", "") else "form")
            has_content = "contentEncoding" in item or "contentMediaType" in item
            parameter = Parameter(
                name=name,
                location="body",
                schema=child,
                required=name in required_names,
                style=style,
                explode=encoding.get("explode", style == "form"),
                allow_reserved=encoding.get("allowReserved") is True,
                is_file=item.get("format") == "binary" or has_content,
                examples=[example.get(name) for example in body_examples] or get_examples(merged),
            )
            fields.append(parameter)
        return fields

    def _collect_examples(self, owner: Json) -> list[Any]:
        """Return the example values of a parameter or media type, or else those of its schema."""
        values = []
        for node in get_mapping(owner, "examples").values():
            with suppress(UsageError):  # Examples are optional, so an unresolvable one is not an error.
                if isinstance(example := self._resolve_node(node), dict):
                    values.append(example.get("value", example.get("dataValue")))
        return values + get_examples(owner) or get_examples(self._inliner.merge_schema(owner.get("schema")))


def _build_example_calls(arguments: dict[str, Parameter], schema: Json) -> list[Json]:
    """Return valid calls that combine the first example of each argument, then the second, and so on."""
    validator = Draft202012Validator(schema)
    example_count = max((len(parameter.examples) for parameter in arguments.values()), default=0)
    calls: list[Json] = []
    for index in range(min(MAX_EXAMPLE_CALLS, example_count)):
        call = {}
        for name, parameter in arguments.items():
            examples = parameter.examples or [None]
            value = examples[min(index, len(examples) - 1)]
            if value is None and parameter.required:
                value = schema["properties"][name].get("default")
            if value is not None and validator.evolve(schema=schema["properties"][name]).is_valid(value):
                call[name] = value
        if call and call not in calls and validator.is_valid(call):
            calls.append(call)
    return calls
