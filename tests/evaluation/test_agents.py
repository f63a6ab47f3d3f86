"""Evaluating the user's own agent, whose tools must not run by surprise."""

from functools import partial

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support import orders
from support.scripted import make_call

from self_demos.core.errors import UsageError
from self_demos.evaluation import Evaluation
from self_demos.graph import SelfDemosMiddleware, Settings, create_graph
from self_demos.memory import Demo, DemoMemory

NO_GENERATION = Settings(n=0)


@pytest.fixture
def executed():
    return []


@pytest.fixture
def weather(executed):
    @tool
    def weather(city: str) -> str:
        """The weather in a city."""
        executed.append(city)
        return "sunny"

    return weather


@pytest.fixture
def evaluate_agent(server, make_case):
    server.respond_to_queries(make_call("weather", city="Oslo"))

    def evaluate_agent(agent, case=None, **options):
        models = [server.create_model()]
        [outcome] = Evaluation([case or make_case()], None, models, agents={"mine": agent}, **options)
        return outcome

    return evaluate_agent


def chain_nodes(*nodes):
    builder = StateGraph(MessagesState).add_sequence([(f"node{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "node0").compile()


@pytest.mark.parametrize("form", ["create_agent", "create_graph", "nested", "nested graph", "plain code"])
def test_compiled_agent_stops_before_its_tools(evaluate_agent, server, weather, executed, form):
    model = server.create_model("own")
    agent = {
        "create_agent": create_agent(model, [weather]),
        "create_graph": create_graph(model, [weather], settings=NO_GENERATION),
        "nested": chain_nodes(create_agent(model, [weather], middleware=[ToolRetryMiddleware()])),
        "nested graph": chain_nodes(create_graph(model, [weather], settings=NO_GENERATION)),
        "plain code": chain_nodes(
            lambda state: {"messages": [model.bind_tools([weather]).invoke(state["messages"])]},
            lambda state: executed.append("plain code"),
        ),
    }[form]
    outcome = evaluate_agent(agent)
    assert (outcome.exact, outcome.requests, outcome.answered_by, executed) == (True, 1, ["own"], [])
    assert outcome.output_tokens == 10


def test_tool_before_the_first_reply_is_blocked(evaluate_agent, weather, executed):
    with pytest.raises(UsageError, match="started the tool 'weather'"):
        evaluate_agent(chain_nodes(lambda state: weather.invoke({"city": "Oslo"})))
    assert executed == []


def test_own_checkpointer_is_not_written(evaluate_agent, server, weather):
    checkpointer = InMemorySaver()
    assert evaluate_agent(create_agent(server.create_model(), [weather], checkpointer=checkpointer)).exact
    assert list(checkpointer.list(None)) == []


def test_factory_gets_the_cached_model_and_the_system_prompt(evaluate_agent, server, make_case):
    def create(model, tools, system_prompt):
        return create_agent(model, tools, system_prompt=system_prompt)

    outcomes = [evaluate_agent(create, make_case(instructions="Be brief.")) for _ in range(2)]
    assert [(outcome.exact, outcome.requests, outcome.model) for outcome in outcomes] == 2 * [
        (True, 1, "responder")
    ]
    [request] = server.requests
    assert request.text.startswith("Be brief.")


def test_agent_never_sees_the_trace_of_its_case(evaluate_agent, server):
    calls = {city: [{"name": "weather", "args": {"city": city}}] for city in ("Oslo", "Lima")}
    DemoMemory().add([Demo(query=f"weather in {city}", calls=calls[city]) for city in calls])

    def create(model, tools, memory=None):
        return create_agent(model, tools, middleware=[SelfDemosMiddleware(memory=memory)])

    assert evaluate_agent(create).exact
    assert "weather in Lima" in server.requests[0].text
    assert "weather in Oslo" not in server.requests[0].text
    with pytest.raises(UsageError, match="was shown the answer to case 'Oslo'"):
        evaluate_agent(lambda model, tools: create(model, tools))


@pytest.mark.parametrize(
    "create",
    [
        lambda model, tools: create_agent(model, tools),
        lambda model, tools: create_graph(model, tools, settings=NO_GENERATION),
    ],
)
def test_factory_runs_an_episode_on_the_sandbox(evaluate_agent, server, create):
    server.respond = orders.respond_in_steps
    for _ in range(2):  # The second run has the first one's call ids, from the response cache.
        outcome = evaluate_agent(create, orders.make_case(), environment=orders.create_tools)
        assert (outcome.exact, outcome.requests) == (True, 3)


@pytest.mark.parametrize("create", [create_agent, partial(create_graph, settings=NO_GENERATION)])
def test_episode_blocks_a_real_tool_with_the_name_of_a_sandbox_tool(evaluate_agent, server, create):
    server.respond = orders.respond_in_steps
    real_orders = {1: "Ada", 2: "Ada"}
    agent = create(server.create_model(), orders.create_tools(orders=real_orders))
    with pytest.raises(UsageError, match="would run its own tools"):
        evaluate_agent(agent, orders.make_case(), environment=orders.create_tools)
    with pytest.raises(UsageError, match="'cancel_order', which is not the sandbox's"):
        evaluate_agent(lambda tools: agent, orders.make_case(), environment=orders.create_tools)
    assert real_orders == {1: "Ada", 2: "Ada"}


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ([], "must be a compiled graph"),
        (lambda config: None, "missing a required argument: 'config'"),
        (lambda: StateGraph(MessagesState), "must return a compiled graph"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_invalid_agent_is_rejected(evaluate_agent, agent, message):
    with pytest.raises(UsageError, match=message):
        evaluate_agent(agent)
