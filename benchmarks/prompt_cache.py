"""Measure how much of a thread's input a provider's prompt cache could serve, with a scripted model.

    python benchmarks/prompt_cache.py

A thread has 12 turns that cycle through four topics, each with one tool round and an answer. A request is its
tools and then its messages, as JSON. Its reusable part is its longest common prefix with an earlier request.
The ideal is the share that would be reusable if every request extended the previous one. Requests that
generate demos are not part of the thread, and are not counted.
"""

import json
import tempfile
from collections.abc import Callable, Sequence
from itertools import product, takewhile
from operator import eq
from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from loopback_model import LoopbackModel, Message, create_tool_call

from self_demos.graph import SelfDemosMiddleware, create_graph
from self_demos.memory import DemoMemory

CITIES = ("Oslo", "Tokyo", "Nairobi")
QUERIES = {
    "get_forecast": "What does the weather forecast say about {} for the whole of next week?",
    "get_hotels": "I need somewhere to stay in {} next month, so which hotels are there?",
    "get_flights": "Please list the flights that go to {} on the coming Monday morning.",
    "get_museums": "Which museums would be worth a visit on a free afternoon in {}?",
}
OTHER_SUBJECTS = ("schools", "clinics", "banks", "parks", "taxes", "roads", "shops", "jobs")
OTHER_ASPECTS = ("budget", "history", "rules", "contacts", "reviews", "statistics", "news")
RESULT = "One record with several fields. " * 12
ANSWER = "A sentence of the answer to the question. " * 15

type AgentFactory = Callable[[ChatOpenAI, list[BaseTool], DemoMemory], Any]

AGENTS: dict[str, AgentFactory] = {
    "create_agent": lambda model, tools, _: create_agent(model, tools, checkpointer=InMemorySaver()),
    "graph": lambda model, tools, memory: create_graph(
        model, tools, memory=memory, checkpointer=InMemorySaver()
    ),
    "middleware": lambda model, tools, memory: create_agent(
        model, tools, middleware=[SelfDemosMiddleware(memory=memory)], checkpointer=InMemorySaver()
    ),
}


class RecordingModel(LoopbackModel):
    """Calls `next_call` for a query, answers a result, and records the prompt of each such request."""

    def __init__(self) -> None:
        super().__init__(self._respond_to, "city", r"get_\w+")
        self.prompts: list[str] = []
        self.next_call: Message = {}

    def create_reply(self, request: dict[str, Any]) -> Message:
        if "tools" in request:
            self.prompts.append("".join(map(json.dumps, [*request["tools"], *request["messages"]])))
        return super().create_reply(request)

    def _respond_to(self, messages: list[Message]) -> Message:
        return {"content": ANSWER} if messages[-1]["role"] == "tool" else self.next_call


def create_tool(name: str) -> BaseTool:
    def look_up(city: str) -> str:
        return RESULT

    description = f"Return the {name.removeprefix('get_').replace('_', ' ')} of a city."
    return StructuredTool.from_function(look_up, name=name, description=description)


def record_prompts(create: AgentFactory, tool_names: Sequence[str]) -> list[str]:
    """Run the thread on an empty memory, and return its prompts."""
    with RecordingModel() as server, tempfile.TemporaryDirectory() as directory:
        memory = DemoMemory(f"sqlite:///{directory}/demos.db")
        model = ChatOpenAI(model="scripted", base_url=server.url, api_key="none")
        agent = create(model, list(map(create_tool, tool_names)), memory)
        for city, (name, query) in product(CITIES, QUERIES.items()):
            server.next_call = create_tool_call(name, city=city)
            agent.invoke({"messages": [("user", query.format(city))]}, {"configurable": {"thread_id": "1"}})
        memory.close()
        return server.prompts


def count_common_characters(first: str, second: str) -> int:
    return sum(takewhile(bool, map(eq, first, second, strict=False)))


def count_reusable_characters(prompts: Sequence[str]) -> int:
    return sum(
        max((count_common_characters(prompt, earlier) for earlier in prompts[:index]), default=0)
        for index, prompt in enumerate(prompts)
    )


def main() -> None:
    other_names = [f"get_{subject}_{aspect}" for subject, aspect in product(OTHER_SUBJECTS, OTHER_ASPECTS)]
    print("| Tools | Agent | Input characters | Not reusable | Reusable | Ideal | Share of the ideal |")
    print("| --- " * 7 + "|")
    for tool_names, (label, create) in product([[*QUERIES], [*QUERIES, *other_names]], AGENTS.items()):
        prompts = record_prompts(create, tool_names)
        total, reusable = sum(map(len, prompts)), count_reusable_characters(prompts)
        ideal = total - len(prompts[-1])
        print(
            f"| {len(tool_names)} | {label} | {total:,} | {total - reusable:,} "
            f"| {reusable / total:.1%} | {ideal / total:.1%} | {reusable / ideal:.1%} |"
        )


if __name__ == "__main__":
    main()
