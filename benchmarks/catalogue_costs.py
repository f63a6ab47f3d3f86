"""What a catalogue's size costs: tokens up to the first real call, and the first query of a process.

The models are scripted, and tokens are estimated from the characters of each request and reply.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice, product
from statistics import median
from typing import Any

from catalogue_peers import MAX_OFFERED, SEARCH_LIMIT, Schema, ScriptedModel
from langchain.agents import create_agent
from langchain.agents.middleware import LLMToolSelectorMiddleware, ToolSearchMiddleware
from langchain.agents.middleware.tool_search import SEARCH_TOOL_NAME, BM25ToolRetriever
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import tool_call
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import BaseTool

from self_demos.graph import Settings, create_graph
from self_demos.memory import DemoMemory

TOKEN_SIZES, STARTUP_SIZES = (50, 467, 2000), (50, 5000)
QUERY_COUNT, START_COUNT = 5, 3


def resize_catalogue(tools: list[BaseTool], size: int) -> list[BaseTool]:
    """Return a fixed sample of `tools`, with renamed copies if there are too few."""
    shuffled = random.Random(0).sample(tools, len(tools))
    return [
        tool.model_copy(update={"name": f"{tool.name}_{index // len(tools)}"})
        if index >= len(tools)
        else tool
        for index, tool in enumerate(islice(cycle(shuffled), size))
    ]


def measure_tokens(tools: list[BaseTool], queries: list[str], memory: DemoMemory) -> Iterator[dict[str, Any]]:
    """Yield each method's mean tokens, up to and including the first request that offers real tools."""
    token_counts: list[int] = []
    selected_names: list[str] = []

    def reply(messages: list[BaseMessage], schemas: list[Schema]) -> AIMessage:
        match [schema["name"] for schema in schemas]:
            case ["ToolSelectionResponse" as name]:
                message = AIMessage(
                    "", tool_calls=[tool_call(name=name, args={"tools": selected_names}, id="1")]
                )
            case [name] if name == SEARCH_TOOL_NAME and messages[-1].type == "human":
                message = AIMessage(
                    "", tool_calls=[tool_call(name=name, args={"query": messages[-1].text}, id="1")]
                )
            case _:
                message = AIMessage(messages[-1].text[:60])
        token_counts.append(count_tokens_approximately([*messages, json.dumps(schemas), message]))
        return message

    model = ScriptedModel(reply=reply)
    for size in TOKEN_SIZES:
        catalogue = resize_catalogue(tools, size)
        search = ToolSearchMiddleware(retriever=BM25ToolRetriever(k=SEARCH_LIMIT), searchable_tools=catalogue)
        selector = LLMToolSelectorMiddleware(max_tools=MAX_OFFERED)
        warm_graph = create_graph(model, catalogue, memory=memory, settings=Settings(n=0))
        agents = {
            "self-demos, no demos": warm_graph,
            "self-demos, writing demos": create_graph(model, catalogue, memory=memory),
            "ToolSearchMiddleware": create_agent(model, catalogue, middleware=[search]),
            "LLMToolSelectorMiddleware": create_agent(model, catalogue, middleware=[selector]),
        }
        totals = dict.fromkeys(agents, 0)
        for query, (method, agent) in product(queries[:QUERY_COUNT], agents.items()):
            token_counts.clear()
            state = agent.invoke({"messages": [("user", query)]})
            totals[method] += sum(token_counts)
            if agent is warm_graph:  # The selector chooses only three tools, which favours it.
                selected_names[:] = state["offered_tools"][:3]
        for method, total in totals.items():
            value = total // len(queries[:QUERY_COUNT])
            yield {"measure": "tokens", "method": method, "tools": size, "value": value}


def measure_startup() -> Iterator[dict[str, Any]]:
    """Yield the seconds of a process that answers one query, on an empty store and on the one it leaves."""
    for size in STARTUP_SIZES:
        with tempfile.TemporaryDirectory() as directory:
            first, *later = (
                time_process(size, f"sqlite:///{directory}/demos.db") for _ in range(1 + START_COUNT)
            )
        for method, value in {
            "Whole process, empty store": first[0],
            "Whole process, vectors stored": median(total for total, _ in later),
            "Building the graph and the query alone, vectors stored": median(query for _, query in later),
        }.items():
            yield {"measure": "seconds", "method": method, "tools": size, "value": round(value, 2)}


def time_process(size: int, memory_url: str) -> tuple[float, float]:
    start_time = time.perf_counter()
    output = subprocess.check_output([sys.executable, __file__, str(size), memory_url])
    return time.perf_counter() - start_time, float(output)


def time_first_query(size: int, memory_url: str) -> float:
    verbs, nouns = (
        ["get", "list", "create", "update", "delete"],
        ["invoice", "ticket", "user", "order", "report"],
    )
    parameters = {"properties": {"id": {"type": "string", "description": "The id of the record."}}}
    tools = [
        {
            "name": f"{verb}_{noun}_{index}",
            "description": f"{verb} a {noun} of region {index}.",
            "parameters": parameters,
        }
        for index, (verb, noun) in enumerate(islice(cycle(product(verbs, nouns)), size))
    ]
    start_time = time.perf_counter()
    graph = create_graph(ScriptedModel(), tools, memory=DemoMemory(memory_url), settings=Settings(n=0))
    graph.invoke({"messages": [("user", "Delete invoice 7.")]})
    return time.perf_counter() - start_time


if __name__ == "__main__":
    print(time_first_query(int(sys.argv[1]), sys.argv[2]))
