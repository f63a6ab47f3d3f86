"""Request bodies, demo ids and topic fingerprints match `tests/fixtures/snapshots`.

Stored demos are found by id and fingerprint, and published figures depend on the prompts. After an intended
change to a prompt, delete its snapshot and run the test again to record it.
"""

import json
import re
from datetime import date
from pathlib import Path

import pytest
from support.scripted import make_call, write_demos
from support.shop import SEED, TOOLS, weather

from self_demos.graph import Settings, Task, create_graph, warm
from self_demos.tools import from_openapi, read_only

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "snapshots"
SETTINGS = Settings(today=date(2027, 1, 4))
MATH_DEMO = "Selection: <1>\nQuestion: What is 6 times 7?\nAnswer: It is \\boxed{42}."
SCENARIOS = {
    "default-native": {"tools": [weather]},
    "default-text": {"tools": [weather], "calling": "text"},
    "paper-native": {"tools": TOOLS, "method": "paper", "seeds": [SEED], "system_prompt": "Be brief."},
    "paper-text": {"tools": TOOLS, "method": "paper", "seeds": [SEED], "calling": "text"},
    "math-default": {"task": "math"},
    "math-paper": {"task": "math", "method": "paper"},
    "custom-task": {"task": Task("sql", "Write SQLite."), "method": "paper"},
}


def assert_matches_snapshot(name, requests, demos):
    recorded = {"requests": requests, "demos": sorted([demo.id, demo.topic] for demo in demos)}
    actual = re.sub(r"call_[0-9a-f]+", "call_id", json.dumps(recorded, indent=1, sort_keys=True)) + "\n"
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    if not path.exists():
        path.write_text(actual)
        pytest.fail(f"Recorded {path.name}. Review it, and run the test again.")
    assert actual == path.read_text()


@pytest.mark.parametrize("name", SCENARIOS)
def test_graph_requests_match_snapshot(server, memory, name):
    options = SCENARIOS[name]
    if "task" in options:
        server.write = MATH_DEMO
    else:
        write_demo = write_demos(weather={"city": "Lima"})
        server.write = lambda request: f"Selection: <1>\nExplanation: -\n{write_demo(request)}"
        is_text = options.get("calling") == "text"
        server.respond_to_queries('[weather(city="Oslo")]' if is_text else make_call("weather", city="Oslo"))
    writer = server.create_model("writer")
    graph = create_graph(server.create_model(), writer=writer, memory=memory, settings=SETTINGS, **options)
    graph.invoke({"messages": [("user", "What is the weather in Oslo?")]}, context={"namespace": "ada"})
    assert_matches_snapshot(name, server.requests, memory.list("ada"))


def test_warm_requests_match_snapshot(server, memory):
    operation = {"operationId": "get_order", "summary": "Look up an order"}
    document = {"openapi": "3.1.0", "paths": {"/orders/{id}": {"post": operation}}}
    server.write = write_demos(weather={"city": "Lima"}, get_order={"id": "A-1"})
    for tools in ([read_only(weather)], from_openapi(document, server.url)):
        warm(server.create_model("writer"), tools, memory=memory, tries=1)
    assert_matches_snapshot("warm", server.requests, memory.list())
