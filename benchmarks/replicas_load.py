"""Clients for the Aegra replicas, and the throughput comparison with `create_agent`."""

import asyncio
import time
from typing import Any, NamedTuple

import httpx
import numpy as np
from langgraph_sdk.client import LangGraphClient

from benchmarks.server_process import ServerProcess

API_TOKENS = {"alice": "token-of-alice", "bob": "token-of-bob"}
STOCK_QUERY = "How many lamps are in stock?"
STOCK_ANSWER = "It says: 41 units"
GRAPH_TITLES = {"agent": "self-demos", "bare": "`create_agent`"}


class Replica:
    """A server process, with a client for each user."""

    def __init__(self, process: ServerProcess) -> None:
        self.process = process
        self.alice, self.bob = (
            LangGraphClient(self.create_http_client(token)) for token in API_TOKENS.values()
        )

    def create_http_client(self, token: str) -> httpx.AsyncClient:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.AsyncClient(base_url=self.process.url, headers=headers, limits=limits, timeout=120)


class LoadResult(NamedTuple):
    seconds: float
    run_latencies: list[float]
    """Seconds for each run that returned the expected answer."""
    health_latencies: list[float]
    """Seconds for each health check made during the load."""


async def create_thread(client: LangGraphClient) -> str:
    return (await client.threads.create())["thread_id"]


async def send_query(
    client: LangGraphClient,
    query: str = STOCK_QUERY,
    graph: str = "agent",
    thread_id: str | None = None,
    **options: Any,
) -> Any:
    """Run `graph` on `thread_id`, or on a new thread, and return the final state."""
    graph_input = {"messages": [{"role": "user", "content": query}]}
    return await client.runs.wait(
        thread_id or await create_thread(client), graph, input=graph_input, **options
    )


def has_expected_answer(state: Any) -> bool:
    """Return whether `state`, which may be an exception, ends with the answer to `STOCK_QUERY`."""
    messages = state.get("messages", []) if isinstance(state, dict) else []
    return bool(messages) and messages[-1]["content"] == STOCK_ANSWER


async def run_load(replicas: list[Replica], graph: str, run_count: int) -> LoadResult:
    """Start `run_count` runs at once, spread over `replicas`, and poll the health route until they end."""
    clients = [replicas[index % len(replicas)].alice for index in range(run_count)]
    thread_ids = [await create_thread(client) for client in clients]
    run_latencies, health_latencies = [], []

    async def time_run(client: LangGraphClient, thread_id: str) -> None:
        if has_expected_answer(await send_query(client, graph=graph, thread_id=thread_id)):
            run_latencies.append(time.perf_counter() - start_time)

    async def poll_health(replica: Replica) -> None:
        async with replica.create_http_client("none") as client:
            while True:
                health_latencies.append((await client.get("/live")).elapsed.total_seconds())
                await asyncio.sleep(0.05)

    polling_tasks = [asyncio.create_task(poll_health(replica)) for replica in replicas]
    start_time = time.perf_counter()
    await asyncio.gather(*map(time_run, clients, thread_ids, strict=True))
    for task in polling_tasks:
        task.cancel()
    return LoadResult(time.perf_counter() - start_time, run_latencies, health_latencies)


async def print_throughput_table(replicas: list[Replica], run_count: int, round_count: int) -> None:
    """Load both graphs in alternation, after a warm-up, and print one row for each."""
    results: dict[str, list[LoadResult]] = {graph: [] for graph in GRAPH_TITLES}
    for graph in GRAPH_TITLES:
        await run_load(replicas, graph, 4)
    for _ in range(round_count):
        for graph in GRAPH_TITLES:
            results[graph].append(await run_load(replicas, graph, run_count))
    print("| Graph | Answered | Runs/s (range) | Run p50 | Run p95 | Alone | `/live` p50 | p99 | max |")
    print("| --- " * 9 + "|")
    for graph, title in GRAPH_TITLES.items():
        rates = np.array([run_count / result.seconds for result in results[graph]])
        run_latencies = np.concatenate([result.run_latencies for result in results[graph]])
        health_latencies = np.concatenate([result.health_latencies for result in results[graph]])
        single_run_seconds = np.median([(await run_load(replicas, graph, 1)).seconds for _ in range(5)])
        cells = [
            title,
            f"{len(run_latencies)} of {run_count * round_count}",
            f"{np.median(rates):.1f} ({rates.min():.1f} to {rates.max():.1f})",
            *(f"{value:.2f} s" for value in [*np.percentile(run_latencies, [50, 95]), single_run_seconds]),
            *(f"{value * 1000:.0f} ms" for value in np.percentile(health_latencies, [50, 99, 100])),
        ]
        print("|", " | ".join(cells), "|")
