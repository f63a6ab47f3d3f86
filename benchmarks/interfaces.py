"""Measure the library's latency through every interface, by tool count, with twenty stored demos per tool.

    python -m benchmarks.interfaces [--sizes 5 50 500] [--rounds 15]

The model replies instantly over HTTP. The times of commands include Python's start-up.
"""

import argparse
import asyncio
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from langchain.agents import create_agent
from langgraph_sdk import get_sync_client

from benchmarks.loopback_model import LoopbackModel
from benchmarks.server_process import ServerProcess, get_isolated_environment, write_server_config
from self_demos.graph import SelfDemosMiddleware, create_graph
from self_demos.memory import Demo, DemoMemory, write_demos
from self_demos.models.choice import choose_model
from self_demos.tools import from_openapi

DEMOS_PER_TOOL = 20
SERVER_ROUNDS = 4
# In this order, each command finds the memory that it needs.
COMMANDS = {
    "--help": [],
    "warm": [],
    "demos import": ["demos.jsonl"],
    "demos add": ["Report 1 for Rome", 'report_1(city="Rome")'],
    "demos list": [],
    "demos search": ["Oslo"],
    "demos export": [],
    "tools": [],
    "ask": ["What does report 3 say about Oslo?"],
    "chat": [],
    "eval": ["cases.csv"],
}
OFFLINE_VARIABLES = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}

query_numbers = count()


class Benchmark(NamedTuple):
    name: str
    action: Callable[[], object]
    round_count: int


def create_input() -> dict[str, Any]:
    """Return a graph input with a new query, so that no embedding is cached."""
    return {"messages": [("user", f"What does report {next(query_numbers)} say about Oslo?")]}


def measure_median_milliseconds(benchmark: Benchmark) -> float:
    """Time the action. If there are several rounds, the first is a warm-up and is excluded."""
    durations = []
    for _ in range(benchmark.round_count):
        start_time = time.perf_counter()
        benchmark.action()
        durations.append(1000 * (time.perf_counter() - start_time))
    return statistics.median(durations[1:] or durations)


def write_input_files(directory: Path, tool_count: int) -> None:
    city = {"name": "city", "in": "query", "required": True, "schema": {"type": "string"}}
    paths = {
        f"/{n}": {"get": {"operationId": f"report_{n}", "summary": f"Report {n}", "parameters": [city]}}
        for n in range(tool_count)
    }
    (directory / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    demos = [
        Demo(query=f"Show report {n} for town {i}", calls=[{"name": f"report_{n}", "args": {"city": f"{i}"}}])
        for n in range(tool_count)
        for i in range(DEMOS_PER_TOOL)
    ]
    write_demos(demos, directory / "demos.jsonl")
    with (directory / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("query", "calls"), *((f"Greeting {n}", "[]") for n in range(20))])


def iterate_command_benchmarks(directory: Path) -> Iterator[Benchmark]:
    executable = Path(sys.executable).with_name("self-demos")
    run_command = partial(subprocess.run, cwd=directory, input=b"Hello\n", capture_output=True, check=True)
    for name, arguments in COMMANDS.items():
        yield Benchmark(
            f"`self-demos {name}`", partial(run_command, [executable, *name.split(), *arguments]), 1
        )


def iterate_library_benchmarks(directory: Path, model_url: str, round_count: int) -> Iterator[Benchmark]:
    tools, memory = from_openapi(directory / "api.json", model_url), DemoMemory()
    graphs = {
        "Cold graph": create_graph(None, tools, memory=False),
        "Warm graph": create_graph(None, tools, memory=memory),
        "Warm middleware": create_agent(
            choose_model(), tools, middleware=[SelfDemosMiddleware(memory=memory)]
        ),
    }
    with asyncio.Runner() as runner:
        for name, graph in graphs.items():
            yield Benchmark(f"{name}, `invoke`", lambda g=graph: g.invoke(create_input()), round_count)
            yield Benchmark(
                f"{name}, `ainvoke`", lambda g=graph: runner.run(g.ainvoke(create_input())), round_count
            )


def iterate_benchmarks(directory: Path, model_url: str, round_count: int) -> Iterator[Benchmark]:
    variables = {
        "OPENAI_BASE_URL": model_url,
        "SELF_DEMOS_HOME": str(directory),
        "SELF_DEMOS_OPENAPI": str(directory / "api.json"),
        "SELF_DEMOS_BASE_URL": model_url,
    }
    with patch.dict(os.environ, get_isolated_environment() | variables, clear=True):
        yield from iterate_command_benchmarks(directory)
        yield from iterate_library_benchmarks(directory, model_url, round_count)
    write_server_config(directory, env=variables)
    command = "langgraph_cli dev --no-browser --no-reload"
    with ServerProcess(command, "/ok", directory, variables | OFFLINE_VARIABLES) as server:
        runs = get_sync_client(url=server.url).runs
        yield Benchmark(
            "Warm graph on `langgraph dev`",
            lambda: runs.wait(None, "agent", input=create_input()),
            min(round_count, SERVER_ROUNDS),
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[5, 50, 500], help="tool counts, at least 2")
    parser.add_argument("--rounds", type=int, default=15, help="repetitions of each in-process query")
    options = parser.parse_args()
    rows: dict[str, list[str]] = {}
    for tool_count in options.sizes:
        with (
            tempfile.TemporaryDirectory() as directory,
            LoopbackModel(lambda _: {"content": "Done."}, "city", r"report_\d+") as model,
        ):
            write_input_files(Path(directory), tool_count)
            for benchmark in iterate_benchmarks(Path(directory), model.url, options.rounds):
                rows.setdefault(benchmark.name, []).append(f"{measure_median_milliseconds(benchmark):,.0f}")
    print("| Milliseconds |", " | ".join(f"{tool_count} tools" for tool_count in options.sizes), "|")
    print("| ---", "| ---: " * len(options.sizes) + "|")
    for name, cells in rows.items():
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
