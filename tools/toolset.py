"""The tools of one graph, indexed by name."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from self_demos.core.errors import UsageError
from self_demos.tools.calls import Call
from self_demos.tools.definition import ToolDefinition, ToolLike
from self_demos.tools.dependencies import DependencyGraph


class Toolset:
    """Tool definitions, found by their own name or by the sanitised name that providers see."""

    def __init__(self, tools: Iterable[ToolLike]) -> None:
        self._definitions = [ToolDefinition.from_tool(tool) for tool in tools]
        self.dependencies = DependencyGraph(self._definitions)
        self._by_name: dict[str, ToolDefinition] = {}
        for definition in self:
            for name in (definition.name, definition.wire_name):
                if self._by_name.setdefault(name, definition) is not definition:
                    raise UsageError(f"Two tools are named {name!r}. Rename or remove one of them.")

    def __iter__(self) -> Iterator[ToolDefinition]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> ToolDefinition:
        return self._by_name[name]

    def validate_call(self, call: Call) -> list[str]:
        """Return the errors of a call in a demo or a label, where an undeclared argument is one too."""
        if call["name"] not in self:
            return [self.describe_unknown_tool(call["name"])]
        definition = self[call["name"]]
        undeclared = definition.find_undeclared_arguments(call["args"])
        errors = definition.validate_arguments(call["args"])
        return errors + [f"{definition.name}: {name!r} is not a parameter" for name in undeclared]

    def find_blocking_errors(self, call: Call) -> list[str]:
        """Return the errors that keep a call from running: none if the schema or the tool accepts it."""
        if call["name"] not in self:
            return [self.describe_unknown_tool(call["name"])]
        definition, args = self[call["name"]], call["args"]
        if not definition.validate_arguments(args) or definition.is_accepted_by_tool(args):
            return []
        return self.validate_call(call)

    def find_mentioned_tools(self, text: str) -> list[ToolDefinition]:
        """Return the tools that `text` names. Names formatted as code come first, as others may be prose."""
        matches = [match for match in re.finditer(r"[\w-]+(?:\.[\w-]+)*", text) if match[0] in self]
        matches.sort(key=lambda m: not re.match(r"""[`"'(*]| function""", text[m.end() : m.end() + 9]))
        return list(dict.fromkeys(self[match[0]] for match in matches))

    def describe_unknown_tool(self, name: str) -> str:
        nearest = get_close_matches(name, [definition.name for definition in self], n=5, cutoff=0)
        return f"There is no tool {name!r}. The nearest are: {', '.join(nearest) or 'none'}"
