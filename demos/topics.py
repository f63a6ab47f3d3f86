"""The keys that generated tool demos are stored under."""

from collections.abc import Sequence
from functools import cached_property

from self_demos.core.hashing import compute_digest
from self_demos.demos.plans.layout import find_plan
from self_demos.memory import Demo
from self_demos.tools import Toolset


class ToolTopics:
    """A key is a tool's name and a fingerprint of all that the writer saw, so a change retires its demos."""

    def __init__(self, toolset: Toolset, seeds: Sequence[Demo], system_prompt: str) -> None:
        self._toolset, self._seeds, self._system_prompt = toolset, seeds, system_prompt
        self._schema_keys: dict[str, str] = {}

    def get_schema_key(self, name: str) -> str:
        """Return the key for a writer that saw this tool alone, with the lookups of its plan."""
        if name not in self._schema_keys:
            tool = self._toolset[name]
            plan = find_plan(tool, self._toolset)
            key = f"{tool.name}@{compute_digest([item.topic for item in plan.tools])}" if plan else tool.topic
            self._schema_keys[name] = key
        return self._schema_keys[name]

    def get_toolset_key(self, name: str) -> str:
        """Return the key for a writer that also saw the seeds, the other tools and the system prompt."""
        return f"{name}@{compute_digest(self._toolset[name].topic, self._writer_inputs)}"

    @cached_property
    def _writer_inputs(self) -> object:
        return [seed.id for seed in self._seeds], [tool.topic for tool in self._toolset], self._system_prompt
