"""Compare demos from `warm --try` with `create_agent` on undocumented argument formats.

    python benchmarks/conventions.py [QUERIES_PER_OPERATION, 1 to 5]

Uses the default model. The service and its queries are synthetic, and model-written. Each operation
has one argument format that appears only in its error messages.
"""

import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from langchain.agents import create_agent
from langchain_core.callbacks import get_usage_metadata_callback
from langgraph.errors import GraphRecursionError

from self_demos.graph import Settings, create_graph, warm
from self_demos.memory import DemoMemory
from self_demos.models.choice import choose_model
from self_demos.tools import from_openapi

MAX_ROUNDS = 3


class Operation(NamedTuple):
    summary: str
    parameter: str
    pattern: str
    error: str
    queries: dict[str, str]
    """The expected argument value for each query."""


def build_queries(template: str, values: dict[str, str]) -> dict[str, str]:
    return {template.format(phrase): value for phrase, value in values.items()}


# fmt: off
OPERATIONS = {
    "daily_sales": Operation("Total sales on one day", "day", r"\d{8}",
                             "day must be YYYYMMDD, with no dashes", build_queries(
        "What were our sales on {}?",
        {"3 March 2026": "20260303", "July 14, 2026": "20260714", "2026-11-30": "20261130",
         "1 January 2025": "20250101", "December 24, 2026": "20261224"})),
    "exchange_rate": Operation("The rate of a currency against the dollar", "currency", "[a-z]{3}",
                               "currency must be an ISO 4217 code in lower case", build_queries(
        "What is the exchange rate of the {}?",
        {"Japanese yen": "jpy", "Swiss franc": "chf", "British pound": "gbp", "Indian rupee": "inr",
         "Mexican peso": "mxn"})),
    "order_status": Operation("Where an order is", "order", r"ORD-\d+",
                              "order must be ORD- followed by the order's number", build_queries(
        "Where is order {}?",
        {number: f"ORD-{number}" for number in ("4471", "208", "99310", "5120", "77")})),
    "shipping_cost": Operation("The cost of shipping to a country", "country", "[A-Z]{3}",
                               "country must be an ISO 3166 alpha-3 code in upper case", build_queries(
        "How much is shipping to {}?",
        {"Norway": "NOR", "Brazil": "BRA", "Japan": "JPN", "Kenya": "KEN", "Mexico": "MEX"})),
    "staff_phone": Operation("The phone extension of a member of staff", "person", r"[a-z]+\.[a-z]+",
                             "person must be firstname.lastname, in lower case", build_queries(
        "What is the extension of {}?",
        {name: name.lower().replace(" ", ".")
         for name in ("Ada Byron", "Omar Haddad", "Mei Tanaka", "Lars Berg", "Rosa Diaz")})),
    "stock_level": Operation("How many of a product are in stock", "product", "[A-Z]+(_[A-Z]+)*",
                             "product must be in upper case, with underscores for spaces", build_queries(
        "Do we have the {} in stock?",
        {name: name.upper().replace(" ", "_")
         for name in ("desk lamp", "office chair", "water bottle", "yoga mat", "coffee grinder")})),
    "free_rooms": Operation("Meeting rooms that are free at a time today", "time", r"\d\dh\d\d",
                            "time must be HHhMM: the 24-hour clock, with h before the minutes", build_queries(
        "Which meeting rooms are free at {}?",
        {"3 pm": "15h00", "9:30 am": "09h30", "11 am": "11h00", "4:45 pm": "16h45", "13:15": "13h15"})),
    "quarter_report": Operation("Profit in one quarter", "quarter", r"\d{4}/[1-4]",
                                "quarter must be the year, a slash and the quarter's digit: YYYY/N",
                                build_queries(
        "What was the profit in {}?",
        {"Q2 2026": "2026/2", "the first quarter of 2025": "2025/1", "Q4 2024": "2024/4",
         "the third quarter of 2026": "2026/3", "Q1 2023": "2023/1"})),
}
# fmt: on


class ServiceHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        operation = OPERATIONS[url.path.strip("/")]
        accepted = re.fullmatch(operation.pattern, dict(parse_qsl(url.query)).get(operation.parameter, ""))
        self.send_response(200 if accepted else 400)
        self.end_headers()
        self.wfile.write(json.dumps({"result": 42} if accepted else {"error": operation.error}).encode())

    def log_message(self, *_: Any) -> None:
        pass


def build_openapi_document() -> dict[str, Any]:
    def build_path_item(name: str, operation: Operation) -> dict[str, Any]:
        parameter = {
            "name": operation.parameter,
            "in": "query",
            "required": True,
            "schema": {"type": "string"},
        }
        return {"get": {"operationId": name, "summary": operation.summary, "parameters": [parameter]}}

    return {
        "openapi": "3.1.0",
        "paths": {f"/{name}": build_path_item(name, operation) for name, operation in OPERATIONS.items()},
    }


class QueryResult(NamedTuple):
    first_call_accepted: bool
    rejected_count: int
    expected_value_sent: bool
    token_count: int


def run_query(agent: Any, query: str, expected_value: str) -> QueryResult:
    messages: list[Any] = []
    with get_usage_metadata_callback() as usage, suppress(GraphRecursionError):
        for state in agent.stream({"messages": [("user", query)]}, stream_mode="values"):
            messages = state["messages"]
    accepted = [message.status == "success" for message in messages if message.type == "tool"]
    sent_values = [
        value
        for message in messages
        for call in getattr(message, "tool_calls", [])
        for value in call["args"].values()
    ]
    tokens = sum(record["total_tokens"] for record in usage.usage_metadata.values())
    print(f"{query} {sent_values}", file=sys.stderr)
    return QueryResult(accepted[:1] == [True], accepted.count(False), expected_value in sent_values, tokens)


def main(queries_per_operation: int = 5) -> None:
    service = ThreadingHTTPServer(("127.0.0.1", 0), ServiceHandler)
    threading.Thread(target=service.serve_forever, daemon=True).start()
    tools = from_openapi(build_openapi_document(), f"http://127.0.0.1:{service.server_port}")
    cases = [
        case
        for operation in OPERATIONS.values()
        for case in list(operation.queries.items())[:queries_per_operation]
    ]
    model, memory = choose_model(), DemoMemory("sqlite://")
    warm_result = warm(model, tools, memory=memory, tries=4)
    warm_tokens = sum(usage["input_tokens"] + usage["output_tokens"] for usage in warm_result.usage)
    print(*warm_result.demos, sep="\n", file=sys.stderr)
    print(f"`warm --try`: {len(warm_result.demos)} demos for {len(tools)} tools, {warm_tokens:,} tokens.\n")
    instructions = (
        f"Use the tools. If one returns an error, correct the call and try again. Today is {date.today()}."
    )
    agents = {
        "self-demos, after `warm --try`": create_graph(
            model, tools, memory=memory, settings=Settings(max_rounds=MAX_ROUNDS)
        ),
        "`create_agent`": create_agent(model, tools, system_prompt=instructions).with_config(
            recursion_limit=2 * MAX_ROUNDS + 1
        ),
    }
    print(
        f"| {len(cases)} queries | First call accepted | Rejected calls | Expected value sent "
        "| Tokens per query |"
    )
    print("| --- | --- | --- | --- | --- |")
    for name, agent in agents.items():
        with ThreadPoolExecutor(8) as executor:
            results = list(executor.map(run_query, [agent] * len(cases), *zip(*cases, strict=True)))
        accepted, rejected, correct, tokens = map(sum, zip(*results, strict=True))
        print(f"| {name} | {accepted} | {rejected} | {correct} | {tokens // len(cases):,} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
