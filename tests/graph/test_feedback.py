"""`record_feedback`, in the graph and in the middleware."""

import json
from datetime import date

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from support.agents import get_report
from support.orders import FIND, create_tools, make_cancel
from support.scripted import Reply, make_call, write_demos
from support.shop import SEED, THREAD, make_input, weather

from self_demos.core.errors import UsageError
from self_demos.graph import SelfDemosMiddleware, Settings, create_feedback_graph, record_feedback
from self_demos.memory import Demo
from self_demos.memory.feedback import DemoStats

ALICE = {"n": 0, "namespace": "alice"}
DEMO = Demo(query="Will it rain in Lima?", calls=[{"name": "weather", "args": {"city": "Lima"}}])
OSLO = {"name": "weather", "args": {"city": "Oslo"}}


@pytest.fixture
def rate(memory):
    return lambda state, score: record_feedback(state, score=score, memory=memory, namespace="alice")


def get_shown_queries(state):
    return [demo["query"] for demo in get_report(state)["demos"]]


def test_good_turn_becomes_that_users_demo(server, build_agent, run, memory, rate):
    tools = [tool.func for tool in create_tools()]  # Without approval.
    server.respond_in_order(
        make_call("find_orders"), make_call("find_orders", customer="Ada"), make_call("cancel_order", order=2)
    )
    state = run(build_agent(tools, ALICE, memory=memory), make_input("Cancel the last order of Ada"))
    demo = rate(state, 1).stored
    assert (demo.source, demo.calls, memory.export("alice")) == ("rated", [FIND, make_cancel(2)], [demo])
    for user, expected in [("alice", [demo.query]), ("bob", [])]:
        agent = build_agent(tools, {"n": 0, "namespace": user}, memory=memory)
        assert get_shown_queries(run(agent, make_input("Cancel the last order of Lin"))) == expected


def test_failing_demo_is_retired_for_one_user(server, build_agent, run, memory, rate):
    memory.add([DEMO])
    alice, bob = (build_agent(settings=ALICE | {"namespace": n}, memory=memory) for n in ("alice", "bob"))
    for expected in ([], [], [DEMO.id]):
        state = run(alice, make_input())
        assert [demo.id for demo in rate(state, 0).retired] == expected
        assert rate(state, 0).retired == []
    assert [get_shown_queries(run(agent, make_input())) for agent in (alice, bob)] == [[], [DEMO.query]]
    assert memory.feedback.get_stats("alice") == {DEMO.id: DemoStats(3, 0, 3)}
    assert memory.feedback.get_stats("bob") == {DEMO.id: DemoStats(1, 0, 0)}


@pytest.mark.parametrize("is_writer_repetitive", [True, False])
def test_retired_generated_demo_is_paid_for_once_more(
    server, build_agent, memory, rate, is_writer_repetitive
):
    bob, alice = (build_agent([weather], {"namespace": n, "k": 1}, memory=memory) for n in ("bob", "alice"))
    [retired_query] = get_shown_queries(bob.invoke(make_input()))
    for _ in range(3):
        rate(alice.invoke(make_input()), 0)
    if not is_writer_repetitive:
        server.write = write_demos(weather={"city": "Quito"})
    states = [agent.invoke(make_input()) for agent in (alice, alice, bob)]
    assert [get_report(state)["route"] for state in states] == ["generate", "retrieve", "retrieve"]
    expected = [] if is_writer_repetitive else ["Please weather for Quito"]
    assert [get_shown_queries(state) for state in states[:2]] == [expected] * 2
    assert get_shown_queries(states[2]) in ([retired_query], ["Please weather for Quito"])


def test_seed_is_neither_counted_nor_retired(build_agent, memory, rate):
    agent = build_agent(settings=ALICE, memory=memory, seeds=[SEED])
    for _ in range(3):
        rate(agent.invoke(make_input()), 0)
    assert (get_shown_queries(agent.invoke(make_input())), memory.feedback.get_stats("alice")) == (
        [SEED.query],
        {},
    )


def test_turn_is_the_same_as_a_snapshot_and_as_json(server, build_agent, memory, rate):
    server.respond_to_queries(make_call("weather", city="Oslo"))
    agent = build_agent(settings=ALICE, memory=memory, checkpointer=InMemorySaver())
    state = agent.invoke(make_input(), THREAD)
    demo = rate(state, 1).stored
    for form in (agent.get_state(THREAD).values, json.loads(json.dumps(state, default=BaseModel.model_dump))):
        assert rate(form, 1).stored is None
    assert memory.feedback.get_stats("alice") == {demo.id: DemoStats(good_count=1)}


def test_only_the_last_turn_is_kept_with_its_context(server, build_agent, memory, rate):
    cities = iter(["Rome", "Oslo"])
    server.respond = lambda request: (
        "Sunny." if request.has_results else make_call("weather", city=next(cities))
    )
    agent = build_agent(settings=ALICE, memory=memory, checkpointer=InMemorySaver())
    agent.invoke(make_input("What is the weather in Rome?"), THREAD)
    demo = rate(agent.invoke(make_input("And Oslo?"), THREAD), 1).stored
    assert (demo.query, demo.calls) == ("What is the weather in Rome?\nAnd Oslo?", [OSLO])


def test_written_answer_is_kept_and_retrieved(server, build_graph, memory, rate):
    server.respond = "<think>Hmm.</think>Six sevens are \\boxed{42}."
    graph = build_graph(None, ALICE, task="math", memory=memory)
    assert (
        rate(graph.invoke(make_input("What is 6 times 7?")), 1).stored.answer == "Six sevens are \\boxed{42}."
    )
    assert get_shown_queries(graph.invoke(make_input("What is 7 times 6?"))) == ["What is 6 times 7?"]


def test_structured_output_is_not_a_step(server, memory, rate):
    class Forecast(BaseModel):
        sky: str

    server.respond_in_order(make_call("weather", city="Oslo"), make_call("Forecast", sky="sunny"))
    middleware = SelfDemosMiddleware(memory=memory, settings=Settings(**ALICE))
    agent = create_agent(
        server.create_model(), [weather], response_format=ToolStrategy(Forecast), middleware=[middleware]
    )
    assert rate(agent.invoke(make_input()), 1).stored.calls == [OSLO]


@pytest.mark.parametrize("reply", [Reply("It is", finish_reason="length"), make_call("weather", town="Oslo")])
def test_failed_turn_is_not_kept(server, build_agent, memory, rate, reply):
    server.respond = reply
    agent = build_agent(settings=ALICE | {"max_repairs": 0}, memory=memory)
    assert (rate(agent.invoke(make_input()), 1).stored, memory.list("alice")) == (None, [])


def test_interrupted_turn_is_rejected(server, build_graph, memory, rate):
    server.respond = make_call("cancel_order", order=1)
    graph = build_graph(create_tools(), ALICE, memory=memory, checkpointer=InMemorySaver())
    for state in (graph.invoke(make_input("Cancel order 1"), THREAD), graph.get_state(THREAD).values):
        with pytest.raises(UsageError, match="not finished"):
            rate(state, 1)


@pytest.mark.parametrize("state", [None, "Done.", {}, {"messages": []}, {"messages": [{"text": "Hi"}]}])
def test_other_value_than_a_state_is_rejected(rate, state):
    with pytest.raises(UsageError, match="what `invoke` returned"):
        rate(state, 1)


def test_feedback_graph_needs_a_user(build_graph, run, memory):
    request = {"state": build_graph(settings=ALICE, memory=memory).invoke(make_input()), "score": 1}
    graph = create_feedback_graph(memory)
    with pytest.raises(UsageError, match="Enable authentication"):
        run(graph, request)
    result = run(graph, request, context={"namespace": "alice"})
    assert result == {"stored": memory.export("alice")[0].id, "retired": []}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"settings": {"n": 0, "today": date(2026, 5, 4)}}, date(2026, 5, 4)),
        ({"settings": {"n": 0}, "system_prompt": "It is 1999-12-31."}, None),
    ],
)
def test_rated_demo_keeps_the_day_of_its_query(server, build_agent, rate, options, expected):
    server.respond_to_queries(make_call("weather", city="Oslo"))
    assert rate(build_agent(**options).invoke(make_input()), 1).stored.date == expected
