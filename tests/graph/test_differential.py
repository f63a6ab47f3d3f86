"""Given the same replies, `create_agent`, the graph and the middleware run the same calls."""

import json
import re
from itertools import count
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from langchain.agents import create_agent
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

from self_demos.evaluation import load_cases
from self_demos.graph import SelfDemosMiddleware, Settings, create_graph
from self_demos.memory import DemoMemory
from self_demos.tools.syntax import format_calls

BFCL_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "bfcl"
INVENTED_VALUES = {
    "string": "Valparaíso",
    "integer": 17,
    "number": 1.5,
    "boolean": True,
    "array": [],
    "object": {},
}
VALUES = {
    "上海今天天气怎么样？": ["Shanghai"],  # noqa: RUF001
    "Какая погода в Москве и в Милане?": ["Moscow", "Milan"],
    "ما هو الطقس في القاهرة؟": ["Cairo"],
    "Weather in the capitals of Australia, Canada and Turkey": ["Canberra", "Ottawa", "Ankara"],
    "How much disk space is left, and what changed?": ["df -h", "git diff HEAD~1 | wc -l"],
    "Write hello world": ['print("hello")\n', "<div>{{ name }}</div>", '{"a": [1]}', "..."],
    "List this directory and its parent": [".", "..", "/", "~/.config", "C:\\Users"],
    "Create an empty file": ["", " ", "null", "5", "your_file", "<value>"],
}
_call_ids = count()


class FunctionModel(BaseChatModel):
    """Replies with `reply(messages)`, and counts its requests. It saves an HTTP round trip in each case."""

    reply: object
    requests: list
    _llm_type = "function"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        self.requests.append(messages)
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])


def run_agents(query, schemas, calls):
    """Return the calls that ran and the number of responder requests, for each of the three agents."""
    executed = []

    def create_tool(spec):
        def record(**args):
            executed.append(json.dumps([spec["name"], args], sort_keys=True))
            return "ok"

        return StructuredTool(
            name=spec["name"], description=spec["description"], args_schema=spec["parameters"], func=record
        )

    def respond(messages):
        is_query = messages[-1].type == "human"
        return AIMessage(
            "" if is_query else "Done.",
            tool_calls=[c | {"id": str(next(_call_ids))} for c in calls] if is_query else [],
        )

    def write(messages):
        spec = next(s for s in schemas if re.match(rf"{re.escape(s['name'])}:", messages[0].text))
        properties = spec["parameters"]["properties"]
        args = {
            name: part.get("enum", [INVENTED_VALUES[part["type"]]])[0] for name, part in properties.items()
        }
        return AIMessage(
            f"Query: Use Valparaíso, 17\nCalls: {format_calls([{'name': spec['name'], 'args': args}])}"
        )

    model, tools = FunctionModel(reply=respond, requests=[]), list(map(create_tool, schemas))
    options = {
        "writer": FunctionModel(reply=write, requests=[]),
        "memory": DemoMemory("sqlite://", embeddings=DeterministicFakeEmbedding(size=8)),
        "settings": Settings(n=2),
    }
    agents = [
        create_agent(model, tools),
        create_graph(model, tools, **options),
        create_agent(model, tools, middleware=[SelfDemosMiddleware(**options)]),
    ]
    outcomes = []
    for agent in agents:
        state = agent.invoke({"messages": [("user", query)]})
        outcomes.append((sorted(executed), len(model.requests)))
        executed.clear()
        model.requests.clear()
    options["memory"].close()
    return outcomes, bool(state["self_demos"]["demos"])


def fill_arguments(accepted):
    """Return BFCL's first accepted value for each argument, including the optional ones."""
    if isinstance(accepted, list):
        return list(map(fill_arguments, accepted))
    if not isinstance(accepted, dict):
        return accepted
    options = {
        name: [v for v in (values if isinstance(values, list) else [values]) if v != ""]
        for name, values in accepted.items()
    }
    return {name: fill_arguments(values[0]) for name, values in options.items() if values}


@pytest.mark.parametrize("query", VALUES)
def test_unusual_values_run_unchanged(query):
    parameters = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    calls = [{"name": "submit", "args": {"text": value}} for value in VALUES[query]]
    (baseline, *ours), has_demos = run_agents(
        query, [{"name": "submit", "description": "Submit.", "parameters": parameters}], calls
    )
    assert (len(baseline[0]), baseline[1], has_demos) == (len(calls), 2, True)
    assert ours == [baseline, baseline]


@pytest.mark.skipif(not BFCL_DIRECTORY.exists(), reason="BFCL is not in ../shared/data")
@pytest.mark.parametrize(
    "category", ["simple_python", "multiple", "parallel", "parallel_multiple", "live_simple"]
)
def test_bfcl_gold_calls_run_unchanged(category):
    has_demos = []
    for case in load_cases(BFCL_DIRECTORY, categories=[category], ids="even"):
        schemas = {tool["function"]["name"]: tool["function"] for tool in case.tools}
        calls = [{"name": call["name"], "args": fill_arguments(call["args"])} for call in case.label]
        # A few labels violate their own schema.
        if all(
            Draft202012Validator(schemas[call["name"]]["parameters"]).is_valid(call["args"]) for call in calls
        ):
            (baseline, *ours), case_has_demos = run_agents(case.query, list(schemas.values()), calls)
            assert len(baseline[0]) == len(calls), case.id
            assert ours == [baseline, baseline], case.id
            has_demos.append(case_has_demos)
    assert sum(has_demos) > 75
