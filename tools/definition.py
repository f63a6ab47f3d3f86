"""One tool as the model sees it, whether it was given as a function, a `BaseTool` or a bare schema."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.models.sampling import ToolSchema
from self_demos.tools.declarations import Declarations
from self_demos.tools.names import sanitize_tool_name
from self_demos.tools.remote import RemoteTool
from self_demos.tools.validation import SchemaValidator

type ToolLike = BaseTool | Callable[..., Any] | dict[str, Any]

# With any of these keywords, a schema may allow arguments that its `properties` do not list.
_OPEN_KEYWORDS = {"additionalProperties", "patternProperties", "unevaluatedProperties"}
_COMPOSITION_KEYWORDS = {"$ref", "allOf", "anyOf", "oneOf"}


@dataclass(frozen=True, eq=False)
class ToolDefinition:
    name: str
    description: str
    parameters: dict[str, Any]
    source: BaseTool | dict[str, Any]

    @classmethod
    def from_tool(cls, tool: ToolLike) -> Self:
        try:
            source = tool if isinstance(tool, dict) else convert_to_tool(tool)
            converted = convert_to_openai_tool(source)
            spec = converted.get("function", converted)  # The Responses API's form has no wrapper.
            parameters = {"type": "object", "properties": {}} | dict(spec.get("parameters") or {})
            return cls(spec["name"], spec.get("description") or "", parameters, source)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UsageError(
                f"{tool!r:.80} is not a tool. Pass a function, a BaseTool, or a schema such as "
                f'{{"name": …, "description": …, "parameters": {{…}}}}. ({error!s:.200})'
            ) from error

    @property
    def tool(self) -> BaseTool | None:
        """The tool to execute. None for a bare schema, whose calls are returned to the caller."""
        return self.source if isinstance(self.source, BaseTool) else None

    @property
    def metadata(self) -> dict[str, Any]:
        return (self.tool and self.tool.metadata) or {}

    @property
    def declarations(self) -> Declarations:
        return self.source.declarations if isinstance(self.source, RemoteTool) else Declarations()

    @property
    def tags(self) -> list[str]:
        return [*self.declarations.tags, *((self.tool and self.tool.tags) or ())]

    @property
    def read_only(self) -> bool:
        return self._get_read_only_flag() is True

    @property
    def needs_approval(self) -> bool:
        return self._get_read_only_flag() is False

    @cached_property
    def properties(self) -> dict[str, dict[str, Any]]:
        declared = self.parameters["properties"]
        items = declared.items() if isinstance(declared, dict) else ()
        return {name: schema if isinstance(schema, dict) else {} for name, schema in items}

    @property
    def required(self) -> list[str]:
        names = self.parameters.get("required")
        return names if isinstance(names, list) else []

    @cached_property
    def topic(self) -> str:
        """The key of this tool's demos, `name@fingerprint`. It changes with the schema and the origin."""
        function = getattr(self.tool, "func", None) or getattr(self.tool, "coroutine", None)
        origin = self.metadata.get("toolset") or getattr(function, "__module__", None)
        fingerprint = compute_digest(self.description, self.parameters, self.metadata.get("examples"), origin)
        return f"{self.name}@{fingerprint}"

    @cached_property
    def wire_name(self) -> str:
        """The name that is sent to the provider."""
        # Sanitising drops non-ASCII letters, so a digest keeps such names distinct.
        return sanitize_tool_name(
            self.name if self.name.isascii() else f"{self.name}_{compute_digest(self.name)}"
        )

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The definition in OpenAI's format."""
        spec = {"name": self.wire_name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": spec}

    @cached_property
    def wire_schema(self) -> ToolSchema:
        """The argument for `bind_tools`, with extras such as `strict` and `cache_control` preserved."""
        match self.source:
            case BaseTool(extras=extras) if extras:
                return self.source.model_copy(update={"name": self.wire_name})
            case {"input_schema": _}:
                return dict(self.source) | {"name": self.wire_name}
            case {"function": dict(spec)}:
                return dict(self.source) | {"function": spec | self.schema["function"]}
            case {"strict": strict}:
                return self.schema | {"function": self.schema["function"] | {"strict": strict}}
        return self.schema

    @cached_property
    def validator(self) -> SchemaValidator:
        return SchemaValidator(self.parameters)

    def validate_arguments(self, args: dict[str, Any]) -> list[str]:
        """Return the schema violations of `args`, each with the path of its argument."""
        errors = self.validator.find_errors(args)
        return [f"{'.'.join(map(str, [self.name, *e.absolute_path]))}: {e.message:.300}" for e in errors]

    def find_undeclared_arguments(self, args: dict[str, Any]) -> list[str]:
        """Return the names in `args` that the schema allows only by not mentioning them."""
        if self.parameters.keys() & (_OPEN_KEYWORDS | _COMPOSITION_KEYWORDS):
            return []
        return [name for name in args if name not in self.properties]

    def is_accepted_by_tool(self, args: dict[str, Any]) -> bool:
        """Return whether a Python tool's own validation, which is looser than its schema, accepts `args`."""
        if self.tool is None or isinstance(model := self.tool.args_schema, dict):
            return False
        if model is None or not issubclass(model, BaseModel):
            return True
        try:
            model.model_validate(args)
        except ValidationError as error:
            # Injected arguments, which the model does not see, are still missing at this point.
            return all(e["loc"] and e["loc"][0] not in (*self.properties, *args) for e in error.errors())
        except Exception:  # From a validator of the user's, which would fail the same way at execution.
            return False
        return True

    def _get_read_only_flag(self) -> object:
        match self.metadata:
            case {"read_only": flag}:
                return flag
            case {"mcp": dict(details)}:  # From `langchain.mcp`.
                return details.get("tool", {}).get("annotations", {}).get("read_only_hint") is True
        return None


def convert_to_tool(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    if isinstance(tool, BaseTool):
        return tool
    field = "coroutine" if inspect.iscoroutinefunction(tool) else "func"
    options: dict[str, Any] = {field: tool, "description": inspect.getdoc(tool) or tool.__name__}
    return StructuredTool.from_function(**options)


def needs_approval(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    """Mark a tool that has side effects. Each call waits for approval, and is sent at most once."""
    return _set_read_only(convert_to_tool(tool), False)


def read_only(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    """Mark a tool that has no side effects. It runs without approval, and `warm` may execute demos on it."""
    return _set_read_only(convert_to_tool(tool), True)


def _set_read_only(tool: BaseTool, is_read_only: bool) -> BaseTool:
    return tool.model_copy(update={"metadata": (tool.metadata or {}) | {"read_only": is_read_only}})
