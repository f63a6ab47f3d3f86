"""Check two Aegra replicas on one PostgreSQL database, under load and SIGKILL. Exits with 1 if a check fails.

    python -m benchmarks.replicas --postgres-url URL [--runs 200] [--rounds 3] [--redis]

URL must name an empty database, which is not cleaned up. Needs aegra-api, and redis-server for --redis.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from benchmarks.loopback_model import LoopbackModel, Message, create_tool_call
from benchmarks.replicas_load import (
    API_TOKENS,
    Replica,
    create_thread,
    has_expected_answer,
    print_throughput_table,
    send_query,
)
from benchmarks.server_process import PROJECT_ROOT, ServerProcess, find_free_port, write_server_config
from self_demos.memory import Demo, DemoMemory

APP_PATH = PROJECT_ROOT / "benchmarks/replicas_app.py"
MODEL_LATENCY = 0.2
LEASE_SECONDS = 10
MAX_ROUNDS = 3
ENDLESS_QUERY = "Count lamps for ever"
ORDER_QUERY = "Order more lamps"
APPROVAL = {"resume": {"decisions": [{"type": "approve"}]}}

type Checks = AsyncIterator[tuple[str, bool]]
"""The description of each check, and whether it passed."""


def respond(messages: list[Message]) -> Message:
    """Call the tool that the query needs, then repeat its result. `ENDLESS_QUERY` never gets an answer."""
    time.sleep(MODEL_LATENCY)
    last_message, conversation = messages[-1], json.dumps(messages)
    if last_message["role"] == "tool" and ENDLESS_QUERY not in conversation:
        return {"content": f"It says: {last_message['content']}"}
    return create_tool_call("reorder" if ORDER_QUERY in conversation else "get_stock", product="lamp")


async def check_isolation(first: Replica, second: Replica, memory: DemoMemory) -> Checks:
    cold_state, warm_state = await send_query(first.alice), await send_query(second.bob)
    routes = cold_state["route"], warm_state["route"]
    yield (
        "A demo written on one replica is retrieved on the other",
        routes == ("generate", "retrieve") and warm_state["demos"] == cold_state["demos"] != [],
    )

    private_demo = Demo(query="What is my salary, 4321, times two?", answer="\\boxed{8642}", topic="math")
    memory.add([private_demo], "alice")
    claim = {"namespace": "alice", "user_id": "alice", "langgraph_auth_user": {"identity": "alice"}}
    # `k` makes the two assistants differ, because Aegra rejects duplicates.
    claim_options = [{"context": claim}, {"config": {"configurable": claim | {"k": 1}}}]
    states = [
        await send_query(second.bob, private_demo.query, "math", **options) for options in claim_options
    ]
    for options in claim_options:
        assistant = await second.bob.assistants.create("math", **options)
        states.append(await send_query(second.bob, private_demo.query, assistant["assistant_id"]))
    is_leaked = any(demo["answer"] == private_demo.answer for state in states for demo in state["demos"])
    owner_state = await send_query(second.alice, private_demo.query, "math")
    yield (
        "A user retrieves their own demos, and cannot claim another user's",
        owner_state["demos"][0]["answer"] == private_demo.answer
        and not is_leaked
        and memory.export("bob") != [],
    )

    thread_id = await create_thread(first.alice)
    state = await send_query(first.alice, ENDLESS_QUERY, thread_id=thread_id, context={"max_rounds": 9})
    # The call that exceeds the limit is not executed, and gets an error result.
    executed_count = sum(message.get("status") == "success" for message in state["messages"])
    yield "A client cannot raise a limit", executed_count == MAX_ROUNDS
    [error] = await asyncio.gather(second.bob.threads.get_state(thread_id), return_exceptions=True)
    yield (
        "A user cannot read another user's thread",
        isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (403, 404),
    )


async def check_crash_recovery(
    killed: Replica, survivor: Replica, model: LoopbackModel, run_count: int
) -> Checks:
    clients = [(killed, survivor)[index % 2].alice for index in range(run_count)]
    thread_ids = [await create_thread(client) for client in clients]
    midpoint = model.request_count + run_count  # Each run makes two requests.
    runs = asyncio.gather(
        *(
            send_query(client, thread_id=thread_id)
            for client, thread_id in zip(clients, thread_ids, strict=True)
        ),
        return_exceptions=True,
    )
    while model.request_count < midpoint and not runs.done():
        await asyncio.sleep(0.01)
    killed.process.kill()
    kill_time, states = time.perf_counter(), await runs
    disconnected = [
        thread_id
        for thread_id, state in zip(thread_ids, states, strict=True)
        if not has_expected_answer(state)
    ]
    print(f"\nKilled at the midpoint: {len(disconnected)} of {run_count} clients got no answer.")
    yield "The survivor answers all of its own clients", all(map(has_expected_answer, states[1::2]))

    await asyncio.to_thread(killed.process.start)
    await asyncio.sleep(kill_time + 3 * LEASE_SECONDS - time.perf_counter())
    statuses = {}
    for thread_id in disconnected:
        thread_runs = await survivor.alice.runs.list(thread_id)
        statuses[thread_id] = thread_runs[0]["status"] if thread_runs else "never started"
    elapsed = time.perf_counter() - kill_time
    print(
        f"Their runs {elapsed:.0f} s later, with the replica restarted: {dict(Counter(statuses.values()))}."
    )
    lost = [thread_id for thread_id in disconnected if statuses[thread_id] != "success"]
    await asyncio.gather(*(send_query(survivor.alice, thread_id=thread_id) for thread_id in lost))
    final_states = [(await survivor.alice.threads.get_state(thread_id))["values"] for thread_id in thread_ids]
    yield (
        f"Every thread has its answer after {len(lost)} retries",
        all(map(has_expected_answer, final_states)),
    )


async def check_approval(restarted: Replica, survivor: Replica, thread_id: str, orders_path: Path) -> Checks:
    was_pending = not orders_path.exists()
    state = await restarted.alice.runs.wait(thread_id, "agent", command=APPROVAL)
    yield (
        "A run that awaits approval survives the restart",
        was_pending and state["answer"] == "It says: Ordered",
    )

    history = await survivor.alice.threads.get_history(thread_id, limit=100)
    checkpoint = next(state["checkpoint"] for state in history if state["next"] == ["execute"])
    replayed_state = await survivor.alice.runs.wait(thread_id, "agent", checkpoint=checkpoint)
    yield (
        "Its call is sent once, although the other replica replays the step",
        orders_path.read_text() == "lamp\n" and "Not sent again" in replayed_state["answer"],
    )


def start_redis(directory: Path, stack: ExitStack) -> dict[str, str]:
    """Start a Redis server that `stack` stops, and return the variables that make Aegra use it."""
    port = find_free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    process = stack.enter_context(subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL))
    stack.callback(process.kill)
    return {
        "REDIS_BROKER_ENABLED": "true",
        "REDIS_URL": f"redis://127.0.0.1:{port}",
        "LEASE_DURATION_SECONDS": str(LEASE_SECONDS),
        "HEARTBEAT_INTERVAL_SECONDS": "3",
        "REAPER_INTERVAL_SECONDS": "3",
    }


def start_replicas(directory: Path, variables: dict[str, str], stack: ExitStack) -> list[Replica]:
    auth = {"path": f"{PROJECT_ROOT}/examples/servers/auth.py:auth"}
    write_server_config(directory, {"bare": f"{APP_PATH}:bare_agent"}, auth=auth)
    variables = variables | {
        "AEGRA_CONFIG": "langgraph.json",
        "LOG_LEVEL": "WARNING",
        # With Aegra's default pool sizes, two replicas exceed PostgreSQL's default of 100 connections.
        "SQLALCHEMY_MAX_OVERFLOW": "10",
        "LANGGRAPH_MAX_POOL_SIZE": "10",
        "API_TOKENS": json.dumps(API_TOKENS),
        "SELF_DEMOS_SETTINGS": json.dumps({"max_rounds": MAX_ROUNDS}),
        "SELF_DEMOS_TOOLS": f"{APP_PATH}:TOOLS",
    }
    command = "uvicorn aegra_api.main:app --no-access-log"
    # They start sequentially, because the first one creates Aegra's tables.
    return [
        Replica(stack.enter_context(ServerProcess(command, "/live", directory, variables))) for _ in range(2)
    ]


async def run_checks(options: argparse.Namespace, stack: ExitStack) -> list[tuple[str, bool]]:
    memory = stack.enter_context(closing(DemoMemory(options.postgres_url)))
    if memory.list():
        sys.exit("The database already contains demos. Pass an empty one with --postgres-url.")
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    orders_path = directory / "orders"
    model = stack.enter_context(LoopbackModel(respond, "product", "get_stock|reorder"))
    variables = {
        "DATABASE_URL": options.postgres_url,
        "SELF_DEMOS_MEMORY_URL": options.postgres_url,
        "OPENAI_BASE_URL": model.url,
        "ORDERS_PATH": str(orders_path),
    }
    if options.redis:
        variables |= start_redis(directory, stack)
    first, second = start_replicas(directory, variables, stack)

    checks = [check async for check in check_isolation(first, second, memory)]
    if options.rounds:
        await print_throughput_table([first, second], options.runs, options.rounds)
    order_thread_id = await create_thread(first.alice)
    state = await send_query(first.alice, ORDER_QUERY, thread_id=order_thread_id)
    checks.append(("A call with side effects interrupts the run", "__interrupt__" in state))
    checks += [check async for check in check_crash_recovery(first, second, model, options.runs)]
    return checks + [check async for check in check_approval(first, second, order_thread_id, orders_path)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--postgres-url", required=True, help="an empty database")
    parser.add_argument("--runs", type=int, default=200, help="concurrent runs")
    parser.add_argument(
        "--rounds", type=int, default=3, help="rounds of the throughput comparison; 0 skips it"
    )
    parser.add_argument("--redis", action="store_true", help="queue runs in Redis, so that lost runs resume")
    # The SDK warns once for each disconnected client.
    warnings.filterwarnings("ignore", "Request failed, attempting reconnect")
    with ExitStack() as stack:
        checks = asyncio.run(run_checks(parser.parse_args(), stack))
    print("\n| Check | Passed |\n| --- | --- |")
    for description, passed in checks:
        print(f"| {description} | {'yes' if passed else 'NO'} |")
    sys.exit(not all(passed for _, passed in checks))


if __name__ == "__main__":
    main()
