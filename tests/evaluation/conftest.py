import itertools

import pytest
from support import orders
from support.scripted import make_call

from self_demos.evaluation import Case, Evaluation
from self_demos.memory import Demo

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": f"The {name} in a city.", "parameters": PARAMETERS},
    }
    for name in ("weather", "time")
]


@pytest.fixture
def make_case():
    def make_case(city="Oslo", seed_city="Rome", **overrides):
        seed = Demo(query=f"Time in {seed_city}?", calls=[{"name": "time", "args": {"city": seed_city}}])
        fields = {
            "id": city,
            "group": city,
            "query": f"Weather in {city}?",
            "label": [{"name": "weather", "args": {"city": city}}],
            "tools": TOOLS,
            "seeds": [seed],
            "recorded": ["Query: Rain in Bern?\nFunction Calls: [\"weather(city='Bern')\"]"],
        }
        return Case(**fields | overrides)

    return make_case


@pytest.fixture
def script_writer(server):
    """Return a function that makes the writer answer with numbered demos of one tool."""
    numbers = itertools.count()

    def script_writer(tool_name):
        def write(request):
            demo = f'Query: Demo {next(numbers)} in Lima?\nCalls: [{tool_name}(city="Lima")]'
            # Only generation samples at a temperature. One text serves understanding and selection.
            return demo if request.get("temperature") else f"Use `{tool_name}`.\nSelection: <1>, <2>"

        server.write = write

    return script_writer


@pytest.fixture
def evaluate(server, make_case, script_writer):
    """Return a function that runs methods with a responder whose call is correct for Oslo only."""
    script_writer("weather")
    server.respond = make_call("weather", city="Oslo")

    def evaluate(methods, cases=None, **options):
        responder, writer = (server.create_model(name, max_retries=0) for name in ("responder", "writer"))
        options = {"concurrency": 1, "writer": writer} | options
        return list(Evaluation(cases or [make_case()], methods, [responder], **options))

    return evaluate


@pytest.fixture
def run_episodes(server):
    """Return a function that runs method names, or a dict of custom methods."""
    server.respond = orders.respond_in_steps
    server.write = 'Query: What has Zoe ordered?\nCalls: [find_orders(customer="Zoe")]'

    def run_episodes(methods, cases=None, environment=orders.create_tools, **options):
        responder, writer = (server.create_model(name, max_retries=0) for name in ("responder", "writer"))
        contenders = methods if isinstance(methods, dict) else None
        options = {"writer": writer, "concurrency": 1, "contenders": contenders} | options
        cases = cases or [orders.make_case()]
        outcomes = Evaluation(cases, list(methods), [responder], environment=environment, **options)
        return sorted(outcomes, key=lambda outcome: outcome.key)

    return run_episodes
