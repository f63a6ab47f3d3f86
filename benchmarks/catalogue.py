"""Measure tool search on real catalogues, beside LangChain's two middlewares and langgraph-bigtool.

    pip install langgraph-bigtool
    python benchmarks/catalogue.py run results/catalogue.jsonl --document gitea=gitea.json \\
        --document tmdb=tmdb_openapi.json --restbench tmdb_queries.json
    python benchmarks/catalogue.py table results/catalogue.jsonl

`catalogue_queries.jsonl` has the other requests, which are model-labelled. Those for `gitea` are report data,
and those for `netlify`, `discord`, `qdrant` and `github` (a list of MCP tools) are tuning data. A request
counts as a hit if one tool of each of its `needed` groups is offered. No tool is run, and there are no demos.

The default model names the operations of a request, and its replies are cached. The peers that search are
given both the request and those operations as search texts, in place of a model's own call to their search
tool. `--selector` also runs `LLMToolSelectorMiddleware`, which sends the whole catalogue to the model.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from catalogue_costs import measure_startup, measure_tokens
from catalogue_peers import MAX_OFFERED, ScriptedModel, build_searches, search_each, select_with_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, StructuredTool

from self_demos.core.hashing import compute_digest
from self_demos.core.paths import get_home_directory
from self_demos.evaluation.response_cache import ResponseCache
from self_demos.graph import Settings, create_graph
from self_demos.memory import DemoMemory
from self_demos.models.choice import choose_model, get_model_name
from self_demos.tools import Toolset, from_openapi

type Row = dict[str, Any]

QUERIES_PATH = Path(__file__).with_name("catalogue_queries.jsonl")
MAX_REPLY_TOKENS = 24
SETTINGS = Settings(n=0, max_seconds=7200)


def load_catalogue(path: Path) -> list[BaseTool]:
    """Return the tools of an OpenAPI document, or of a JSON list of MCP tool definitions."""
    if not path.read_text().lstrip().startswith("["):
        return from_openapi(path, "http://127.0.0.1")
    return [
        StructuredTool(name=t["name"], description=t["description"], args_schema=t["inputSchema"], func=dict)
        for t in json.loads(path.read_text())
    ]


def load_requests(catalogue: str, tools: list[BaseTool], restbench_path: Path | None) -> list[Row]:
    """Return a catalogue's requests in a fixed random order, so that any prefix is a sample."""
    rows = [row for row in read_rows(QUERIES_PATH) if row["catalogue"] == catalogue]
    if not rows and restbench_path:
        names = {f"GET {tool.declarations.path}": tool.name for tool in Toolset(tools)}
        for case in json.loads(restbench_path.read_text()):
            # A label that names no operation of the document is a miss for every method.
            needed = [[names.get(step.strip(), step)] for step in case["solution"]]
            rows.append({"catalogue": catalogue, "language": "en", "query": case["query"], "needed": needed})
    indexed_rows = [row | {"index": index} for index, row in enumerate(rows)]
    return random.Random(0).sample(indexed_rows, len(rows))


def measure_recall(
    tools: list[BaseTool],
    requests: list[Row],
    model: BaseChatModel,
    memory: DemoMemory,
    options: argparse.Namespace,
) -> Iterator[Row]:
    """Yield the outcomes without a model, and with it for the first `options.limit` requests."""
    searches = build_searches(tools, memory.embeddings)
    silent_model = ScriptedModel(reply=lambda *_: AIMessage(""))
    for measure, writer, sample in (
        ("without a model", silent_model, requests),
        ("with the model", model, requests[: options.limit]),
    ):
        graph = create_graph(ScriptedModel(), tools, memory=memory, writer=writer, settings=SETTINGS)
        for request in sample:
            query = request["query"]
            state = graph.invoke({"messages": [("user", query)]})
            if state["notes"]:
                raise SystemExit(f"A request failed: {state['notes']}")
            operations = list(filter(None, state["understanding"].split(", ")))
            offers = {"self-demos": state["offered_tools"]}
            for name, search in searches.items():
                offers[name] = search(query)
                if writer is model:
                    offers[f"{name}, searching the operations"] = search_each(search, operations or [query])
                    offers[f"{name}, searching both"] = search_each(search, [*operations, query])
            if writer is model and options.selector:
                offers["LLMToolSelectorMiddleware"] = select_with_model(tools, query)
            assert all(len(names) <= MAX_OFFERED for names in offers.values())
            yield {key: request[key] for key in ("catalogue", "index", "language")} | {
                "measure": measure,
                "steps": len(request["needed"]),
                "sure": not state["needs_operations"],
                "hits": {
                    method: all(set(group) & set(names) for group in request["needed"])
                    for method, names in offers.items()
                },
            }


def create_cached_model(cache_directory: Path) -> BaseChatModel:
    model, cache = choose_model(), ResponseCache(cache_directory / "replies.db")

    def reply(messages: list[BaseMessage], _: object) -> AIMessage:
        key = compute_digest(get_model_name(model), [message.text for message in messages])
        invoke = partial(model.invoke, messages, temperature=0, max_tokens=MAX_REPLY_TOKENS)
        return AIMessage(cache.get_or_fetch(key, lambda: invoke().text)[0])

    return ScriptedModel(reply=reply)


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def print_recall_table(measure: str, rows: list[Row]) -> None:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["catalogue"]].append(row)
    groups |= {
        "all": rows,
        "multi-step": [row for row in rows if row["steps"] > 1],
        "not English": [row for row in rows if row["language"] != "en"],
        "sure": [row for row in rows if row["sure"]],
    }
    print_row(f"Hits {measure}", *(f"{name}, of {len(group)}" for name, group in groups.items()))
    print_row(*["---"] * (len(groups) + 1))
    for method in rows[0]["hits"]:
        print_row(method, *(str(sum(row["hits"][method] for row in group)) for group in groups.values()))


def print_cost_table(measure: str, rows: list[Row]) -> None:
    cells = {(row["method"], row["tools"]): row["value"] for row in rows}
    sizes = sorted({size for _, size in cells})
    print_row(measure.capitalize(), *(f"{size:,} tools" for size in sizes))
    print_row(*["---"] * (len(sizes) + 1))
    for method in dict.fromkeys(method for method, _ in cells):
        print_row(method, *(f"{cells[method, size]:,}" for size in sizes))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    options.cache.mkdir(parents=True, exist_ok=True)
    model, memory = create_cached_model(options.cache), DemoMemory(f"sqlite:///{options.cache}/vectors.db")
    for index, (name, _, path) in enumerate(document.partition("=") for document in options.document):
        tools = load_catalogue(Path(path))
        requests = load_requests(name, tools, options.restbench)
        yield from measure_recall(tools, requests, model, memory, options)
        if index == 0 and not options.no_costs:
            yield from measure_tokens(tools, [request["query"] for request in requests], memory)
            yield from measure_startup()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["run", "table"])
    parser.add_argument("results", type=Path)
    parser.add_argument("--document", action="append", default=[], metavar="NAME=PATH")
    parser.add_argument("--restbench", type=Path, help="Requests for the document that has none here.")
    parser.add_argument("--limit", type=int, help="Requests of each catalogue that the model gets.")
    parser.add_argument(
        "--cache", type=Path, default=get_home_directory() / "catalogue", help="For replies and vectors."
    )
    parser.add_argument("--selector", action="store_true")
    parser.add_argument("--no-costs", action="store_true", help="Skip tokens and start-up time.")
    options = parser.parse_args()
    if options.command == "run":
        if not options.document:
            parser.error("run needs at least one --document.")
        options.results.write_text("".join(f"{json.dumps(row)}\n" for row in run_benchmark(options)))
    rows = read_rows(options.results)
    for measure in dict.fromkeys(row["measure"] for row in rows):
        group = [row for row in rows if row["measure"] == measure]
        (print_recall_table if "hits" in group[0] else print_cost_table)(measure, group)
        print()


if __name__ == "__main__":
    main()
