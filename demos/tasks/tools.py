"""The paper's tool-calling task."""

import re
from typing import Any

from self_demos.demos.context import QueryContext
from self_demos.demos.tasks.base import Task
from self_demos.demos.templates import render_template
from self_demos.memory import Demo
from self_demos.runtime.calling import Calling
from self_demos.tools import Toolset
from self_demos.tools.coercion import coerce_tool_call
from self_demos.tools.markup import parse_markup
from self_demos.tools.search import MAX_SMALL_CATALOGUE, SEARCH_TOOL
from self_demos.tools.syntax import parse_calls

# What a writer leaves when it copies the prompt's template instead of filling it in.
_PLACEHOLDER = re.compile(r"[<{\[]+[a-z][\w .-]*[>}\]]+|\.\.\.|value|string|", re.IGNORECASE)


class ToolTask(Task):
    """Calling tools. A demo depends on a tool's schema and not on a query, so it is generated only once."""

    query_label, answer_label = "Query", "Calls"
    other_answer_labels = ("Call", "Function Calls", "Function Call")
    short_generate_step = "draft"
    """It shows the writer one tool alone. That costs little, and the demo outlives changes to other tools."""

    def __init__(self, toolset: Toolset, calling: Calling) -> None:
        super().__init__("tools")
        self.toolset, self.calling = toolset, calling

    def prompt(self, step: str, context: QueryContext, **values: Any) -> str:
        """Return the prompt of `step`. With a `topic`, it is a writer's prompt for that tool."""
        if "topic" not in values:
            tools = [tool for tool in context.tools if step == "respond" or tool is not SEARCH_TOOL]
            return super().prompt(step, context, tools=tools, system_prompt=context.system_prompt, **values)
        # Other users will see the result, so the writer is given nothing that depends on the run.
        tool = self.toolset[values.pop("topic")]
        tools = list(self.toolset) if len(self.toolset) <= MAX_SMALL_CATALOGUE else [tool]
        values |= {
            "tool": tool,
            "tools": tools,
            "seeds": context.seeds,
            "system_prompt": context.system_prompt,
        }
        return render_template(f"tools/{step}", **values)

    def check(self, demo: Demo) -> list[str]:
        if not demo.calls:  # A demo may show that a query needs no call.
            return super().check(demo)
        return list(dict.fromkeys(error for call in demo.calls for error in self.toolset.validate_call(call)))

    def check_candidate(self, demo: Demo, context: QueryContext) -> list[str]:
        if errors := self.check(demo):
            return errors
        tool_name = demo.topic.rpartition("@")[0]
        is_empty_search = demo.is_sequence and demo.steps[-1].results[-1:] == [[]]
        if not is_empty_search and all(self.toolset[call["name"]].name != tool_name for call in demo.calls):
            return [f"It does not call {tool_name}."]
        if f"{tool_name}(".casefold() in demo.query.casefold() or demo.query.startswith("("):
            return ["Its query is not in natural language."]
        return [
            f"Its {name} is a placeholder."
            for call in demo.calls
            for name, value in call["args"].items()
            if isinstance(value, str)
            and _PLACEHOLDER.fullmatch(value.strip())
            and value not in self.toolset[call["name"]].properties.get(name, {}).get("enum", ())
        ]

    def find_topics(self, understanding: str, context: QueryContext) -> list[str]:
        mentioned = self.toolset.find_mentioned_tools(understanding)
        return [mentioned[0].name] if mentioned else list(context.topics)

    def parse_candidate(self, text: str, topic: str) -> Demo:
        query, answer = self.split_candidate(text)
        if not (calls := parse_markup(answer, self.toolset) or parse_calls(answer)):
            raise ValueError("It makes no call.")
        calls = [coerce_tool_call(call, self.toolset) for call in calls]
        return Demo(query=query, calls=calls, source="generated", topic=topic)
