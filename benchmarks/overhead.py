"""Compare the library's overhead with that of `create_agent` with a similarity example selector.

    python benchmarks/overhead.py [--sizes 5 500] [--rounds 100]

The model replies instantly. Every agent embeds each query once with the same MiniLM, and no query repeats.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, dynamic_prompt
from langchain_community.vectorstores import FAISS
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from self_demos.graph import SelfDemosMiddleware, create_graph
from self_demos.memory import Demo, DemoMemory
from self_demos.memory.embeddings import get_default_embeddings

TOOL_COUNTS = (5, 500)
ROUND_COUNT = 100

query_numbers = count()


class InstantModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "instant"

    def bind_tools(self, tools: Any, **_: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done."))])

    async def _agenerate(self, *_: Any, **__: Any) -> ChatResult:
        return self._generate()


def create_agents(tool_count: int, directory: str) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [
        {"name": f"report_{n}", "description": f"Report {n} on a city.", "parameters": parameters}
        for n in range(tool_count)
    ]
    demos = [
        Demo(query=f"Show {tool['name']} for Lima", calls=[{"name": tool["name"], "args": {"city": "Lima"}}])
        for tool in tools
    ]
    memory = DemoMemory(f"sqlite:///{directory}/{tool_count}.db")
    memory.add(demos)
    examples = [{"query": demo.query, "calls": str(demo.calls)} for demo in demos]
    selector = SemanticSimilarityExampleSelector.from_examples(
        examples, get_default_embeddings(), FAISS, k=2, input_keys=["query"]
    )

    @dynamic_prompt
    def select_examples(request: ModelRequest) -> str:
        return str(selector.select_examples({"query": request.messages[-1].text}))

    return {
        "graph": create_graph(InstantModel(), tools, memory=memory),
        "middleware": create_agent(InstantModel(), tools, middleware=[SelfDemosMiddleware(memory=memory)]),
        "peer": create_agent(InstantModel(), tools, middleware=[select_examples]),
    }


def create_input() -> dict[str, Any]:
    return {
        "messages": [
            ("user", f"What does the latest report say about district {next(query_numbers)} of Oslo?")
        ]
    }


async def invoke_concurrently(agent: Any, concurrency: int) -> None:
    await asyncio.gather(*(agent.ainvoke(create_input()) for _ in range(concurrency)))


def measure_interleaved(actions: list[Callable[[], object]], round_count: int) -> list[float]:
    """Return each action's median milliseconds. Interleaving spreads background load evenly over them."""
    durations: list[list[float]] = [[] for _ in actions]
    for _ in range(round_count + 1):
        for action, samples in zip(actions, durations, strict=True):
            start_time = time.perf_counter()
            action()
            samples.append(1000 * (time.perf_counter() - start_time))
    return [statistics.median(samples[1:]) for samples in durations]


def print_overhead_table(tool_counts: Sequence[int] = TOOL_COUNTS, round_count: int = ROUND_COUNT) -> None:
    print("| Warm query | Graph, ms | Middleware, ms | Peer, ms | Graph / peer |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as directory, asyncio.Runner() as runner:
        modes = {
            "`invoke`": (lambda agent: agent.invoke(create_input()), round_count),
            "`ainvoke`": (lambda agent: runner.run(invoke_concurrently(agent, 1)), round_count),
            "16 concurrent": (lambda agent: runner.run(invoke_concurrently(agent, 16)), min(round_count, 15)),
        }
        for tool_count in tool_counts:
            agents = create_agents(tool_count, directory).values()
            for name, (invoke, mode_round_count) in modes.items():
                graph, middleware, peer = measure_interleaved(
                    [partial(invoke, agent) for agent in agents], mode_round_count
                )
                cells = f"{graph:.1f} | {middleware:.1f} | {peer:.1f}"
                print(f"| {tool_count} tools, {name} | {cells} | {graph / peer:.2f} |")
    programs = (["from self_demos.cli import main; main()", "--help"], ["import langgraph.graph"])
    run_process = partial(subprocess.run, check=True, capture_output=True)
    help_time, import_time = measure_interleaved(
        [partial(run_process, [sys.executable, "-c", *program]) for program in programs], min(round_count, 5)
    )
    ratio = help_time / import_time
    print(f"\n`self-demos --help`: {help_time:.0f} ms, {ratio:.2f} of `import langgraph.graph`.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=TOOL_COUNTS, help="tool counts")
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT, help="repetitions of each query")
    options = parser.parse_args()
    print_overhead_table(options.sizes, options.rounds)
