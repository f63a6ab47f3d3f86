"""Finding the demos that no longer fit the tools."""

from collections.abc import Sequence

from self_demos.demos.tasks.tools import ToolTask
from self_demos.demos.topics import ToolTopics
from self_demos.memory import Demo
from self_demos.runtime.calling import NativeCalling
from self_demos.tools import Toolset


def find_drift(demos: Sequence[Demo], toolset: Toolset, topics: ToolTopics) -> dict[int, list[str]]:
    """Map the index of each demo that retrieval would never show with `toolset` to the reasons."""
    task = ToolTask(toolset, NativeCalling(toolset))
    live_topics = {
        key
        for tool in toolset
        for key in (tool.name, topics.get_schema_key(tool.name), topics.get_toolset_key(tool.name))
    }

    def check_topic(demo: Demo) -> list[str]:
        # A demo without calls may belong to another task, whose name is its topic.
        if not (demo.calls and demo.topic) or demo.topic in live_topics:
            return []
        return [f"Its topic {demo.topic!r} matches no tool's current schema. Remove the topic."]

    return {
        index: errors for index, demo in enumerate(demos) if (errors := task.check(demo) or check_topic(demo))
    }
