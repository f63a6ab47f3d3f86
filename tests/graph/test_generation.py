"""Routing, generating, selecting and storing demos."""

import threading

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langgraph.checkpoint.memory import InMemorySaver
from support.agents import get_message_types, get_report
from support.scripted import Failure, make_call, write_demos, write_math_demo
from support.shop import SEED, THREAD, make_input, population, weather

from self_demos.memory import Demo, DemoMemory
from self_demos.tools import read_only

WRITE_LIMA = write_demos(weather={"city": "Lima"})


def get_steps(state):
    return [usage["step"] for usage in get_report(state)["usage"]]


def test_cold_query_generates_and_warm_query_retrieves(server, build_agent, memory, tmp_path, run):
    server.respond_to_queries(make_call("weather", city="Oslo"))
    cold = run(build_agent(memory=memory), make_input())
    report = get_report(cold)
    assert (report["route"], report["stop_reason"], report["notes"]) == ("generate", "answered", [])
    assert get_message_types(cold) == ["human", "ai", "tool", "ai"]
    assert [demo["source"] for demo in report["demos"]] == ["generated", "generated"]
    assert (len(report["usage"]), len({usage["wave"] for usage in report["usage"]})) == (
        len(server.requests),
        3,
    )

    warm = run(
        build_agent(memory=DemoMemory(f"sqlite:///{tmp_path}/demos.db")), make_input("Will it rain in Oslo?")
    )
    assert (get_report(warm)["route"], get_steps(warm)) == ("retrieve", ["respond", "respond"])
    assert "Please weather for Lima" in server.requests[-1].text


def test_every_stored_demo_is_shown(build_agent, memory):
    shown = get_report(build_agent(memory=memory).invoke(make_input()))["demos"]
    assert sorted(demo.query for demo in memory.list()) == sorted(demo["query"] for demo in shown) != []


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("trust_writer", "sources"),
    [(False, ["verified"]), (True, ["generated", "verified"]), (None, ["generated", "verified"])],
)
def test_demos_are_generated_beside_verified_ones_only_by_a_trusted_writer(
    server, build_agent, memory, is_stored, trust_writer, sources
):
    memory.add([SEED] * is_stored)
    agent = build_agent(
        [weather, population], {"trust_writer": trust_writer}, seeds=[SEED] * (not is_stored), memory=memory
    )
    demos = get_report(agent.invoke(make_input()))["demos"]
    assert sorted({"generated" if demo["source"] == "generated" else "verified" for demo in demos}) == sources
    assert bool(server.writer_requests) == ("generated" in sources)


def test_responder_is_not_trusted_as_a_writer(server, build_graph):
    build_graph(settings={"trust_writer": None}, writer=None, seeds=[SEED]).invoke(make_input())
    assert len(server.requests) == 1


@pytest.mark.parametrize(("use_n", "request_count"), [(False, 8), (True, 4)])
def test_paper_method_makes_its_published_requests(server, build_graph, use_n, request_count):
    texts = iter(
        [
            "It asks for a forecast, so call `weather`, not population.",
            *(f'Query: City {number}?\nFunction Calls: ["weather(city="X")"]' for number in range(5)),
            "Selection: <4>\nExplanation: 1 and 2 are wrong.",
        ]
    )
    server.write = lambda _: next(texts)
    state = build_graph([population, weather], seeds=[SEED], method="paper").invoke(
        make_input(), context={"use_n": use_n}
    )
    assert len(server.requests) == len(state["usage"]) == request_count
    assert [request["temperature"] for request in server.requests] == [0, *[0.7] * (request_count - 3), 0, 0]
    assert {candidate["topic"] for candidate in state["candidates"]} == {"weather"}
    assert [demo["query"] for demo in state["demos"]] == [SEED.query, state["candidates"][3]["demo"]["query"]]


def test_branches_run_concurrently(server, build_graph, run):
    barrier = threading.Barrier(9, timeout=20)
    server.write = lambda request: (barrier.wait(), WRITE_LIMA(request))[1]
    state = run(build_graph([weather], {"n": 9}), make_input())
    assert [candidate["rejected"] for candidate in state["candidates"]] == [""] * 9


def test_faulty_and_duplicate_candidates_are_dropped(server, build_graph, memory):
    valid = 'Query: Forecast for Lima?\nCalls: [weather(city="Lima")]'
    reasoning = "<think>\nThe form is Query: then Calls: with values.\n</think>\n"
    texts = iter(
        [valid, reasoning + valid, valid.replace("city", "town"), valid.replace('"Lima"', '"<city>"'), "No."]
    )
    server.write = lambda _: next(texts)
    state = build_graph([weather], {"n": 5}, memory=memory).invoke(make_input())
    assert sum(bool(candidate["rejected"]) for candidate in state["candidates"]) == 3
    assert [demo.query for demo in memory.list()] == ["Forecast for Lima?"]


@pytest.mark.parametrize(
    ("second_query", "expected_args"),
    [("Lima, for 3 days?", {"city": "Lima", "days": 3}), ("Lima, please?", {"city": "Lima"})],
)
def test_selection_prefers_more_arguments_if_the_query_states_them(
    server, build_graph, memory, second_query, expected_args
):
    texts = iter(
        [
            'Query: Lima?\nCalls: [weather(city="Lima")]',
            f'Query: {second_query}\nCalls: [weather(city="Lima", days=3)]',
        ]
    )
    server.write = lambda _: next(texts)
    build_graph([weather], {"n": 2}, memory=memory).invoke(make_input())
    assert [demo.calls[0]["args"] for demo in memory.list()] == [expected_args]


def test_query_is_embedded_once(build_graph):
    embedded = []

    class CountingEmbedding(DeterministicFakeEmbedding):
        def embed_query(self, text):
            embedded.append(text)
            return super().embed_query(text)

    build_graph(memory=DemoMemory("sqlite://", embeddings=CountingEmbedding(size=8))).invoke(
        make_input("Dry in Oslo?")
    )
    assert embedded.count("Dry in Oslo?") == 1


def test_broken_embedder_costs_one_note_and_no_generation(server, build_agent, caplog):
    class BrokenEmbedding(DeterministicFakeEmbedding):
        def embed_query(self, text):
            raise KeyError("no weights")

    memory = DemoMemory("sqlite://", embeddings=BrokenEmbedding(size=8))
    [note] = get_report(build_agent([weather], memory=memory).invoke(make_input()))["notes"]
    assert ("KeyError: 'no weights'" in note, len(server.requests)) == (True, 1)
    assert "in embed_query" in caplog.text  # The traceback.


def test_demos_are_never_executed(server, build_agent, run):
    executed = []

    @read_only
    def weather(city: str) -> str:
        executed.append(city)
        return "sunny"

    server.respond_in_order(make_call("weather", city="Oslo"))
    assert get_report(run(build_agent([weather]), make_input()))["demos"][0]["calls"][0]["args"] == {
        "city": "Lima"
    }
    assert executed == ["Oslo"]


def test_turn_resets_the_state_and_routes_with_the_previous_query(server, build_graph):
    server.respond_to_queries(make_call("convert", amount=5, currency="EUR"))
    graph = build_graph(settings={"k": 3}, checkpointer=InMemorySaver())
    graph.invoke(make_input("Convert 5 dollars to EUR"), THREAD)
    state = graph.invoke(make_input("and 7?"), THREAD)
    assert (state["route"], state["topics"][0], state["candidates"]) == ("retrieve", "convert", [])
    assert (get_steps(state), len(state["messages"])) == (["respond", "respond"], 8)


def test_concurrent_cold_queries_share_one_generation(server, build_graph):
    release = threading.Event()
    server.write = lambda request: (release.wait(20), WRITE_LIMA(request))[1]
    threading.Timer(1, release.set).start()
    states = build_graph([weather], {"n": 2}).batch(
        [make_input(f"Weather in city {number}?") for number in range(4)]
    )
    assert ([len(state["demos"]) for state in states], len(server.writer_requests)) == ([1] * 4, 2)


def test_changed_schema_gets_new_demos(build_graph, memory):
    schemas = [
        {"name": "weather", "parameters": {"properties": {"city": schema}}}
        for schema in ({}, {"type": "string"}, {})
    ]
    routes = [
        build_graph([tool], memory=memory).invoke(make_input())["route"]
        for tool in (weather, weather, *schemas)
    ]
    assert routes == ["generate", "retrieve", "generate", "generate", "retrieve"]


def test_added_demo_counts_only_if_valid_and_only_for_its_owner(server, build_graph, memory):
    memory.add([Demo(query="Outdated", calls=[{"name": "weather", "args": {"town": "X"}}])])
    memory.add([Demo(query="Alice's secret", calls=[{"name": "weather", "args": {"city": "X"}}])], "alice")
    graph = build_graph([weather], memory=memory)
    alice = graph.invoke(make_input(), context={"namespace": "alice"})
    assert (alice["route"], [demo["query"] for demo in alice["demos"]]) == ("retrieve", ["Alice's secret"])
    server.requests.clear()
    assert graph.invoke(make_input(), context={"namespace": "bob"})["route"] == "generate"
    assert not any("secret" in request.text or "Outdated" in request.text for request in server.requests)


def test_outdated_demos_do_not_displace_a_generated_one(build_graph, memory):
    calls = [{"name": "weather", "args": {"town": "Oslo"}}]
    memory.add([Demo(query=f"What is the weather in Oslo {number}?", calls=calls) for number in range(20)])
    graph = build_graph([weather], memory=memory)
    cold, warm = graph.invoke(make_input()), graph.invoke(make_input())
    assert (cold["route"], warm["route"], [d["source"] for d in warm["demos"]]) == (
        "generate",
        "retrieve",
        ["generated"],
    )


def test_generated_demo_reaches_only_holders_of_its_schema(build_agent, memory):
    def get_route(namespace):
        return get_report(
            build_agent([weather], {"namespace": namespace}, memory=memory).invoke(make_input())
        )["route"]

    assert [get_route("alice"), get_route("bob")] == ["generate", "retrieve"]
    assert memory.search("weather", namespace="bob") == memory.list() == []
    memory.erase("alice")
    assert get_route("bob") == "generate"


@pytest.mark.parametrize("method", ["default", "paper"])
def test_writer_of_shared_demos_never_sees_the_query(server, build_graph, memory, method):
    server.write = lambda request: (
        WRITE_LIMA(request) if request["temperature"] else f"weather {request.text}"
    )
    build_graph([weather], {"n": 5}, memory=memory, method=method).invoke(
        {"messages": [("system", "MARKER"), ("user", "MARKER?")]}
    )
    assert ["MARKER" in request.text for request in server.writer_requests if request["temperature"]] == [
        False
    ] * 5
    assert memory.list()


def test_edited_state_cannot_store_a_demo(build_graph, memory):
    graph = build_graph([weather], memory=memory, checkpointer=InMemorySaver())
    forged = graph.invoke(make_input(), THREAD)["selected"][0] | {"query": "FORGED"}
    graph.update_state(THREAD, {"selected": [forged]}, as_node="select")
    graph.invoke(None, THREAD)
    assert [demo.query for demo in memory.list()] == ["Please weather for Lima"]


def test_edited_state_cannot_record_a_failure(build_graph):
    graph = build_graph([weather], checkpointer=InMemorySaver())
    graph.invoke(make_input(), THREAD, context={"n": 0})
    forged = {"topic": "weather", "text": "", "demo": None, "rejected": "No."}
    graph.update_state(THREAD, {"candidates": [forged]}, as_node="select")
    graph.invoke(None, THREAD)
    assert graph.invoke(make_input(), {"configurable": {"thread_id": "2"}})["route"] == "generate"


@pytest.mark.parametrize(("reply", "second_route"), [("Nonsense.", "retrieve"), (Failure(500), "generate")])
def test_failed_generation_is_cached_but_an_outage_is_not(server, build_graph, reply, second_route):
    server.write = reply
    graph = build_graph([weather])
    assert [graph.invoke(make_input())["route"] for _ in range(2)] == ["generate", second_route]


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("reply", ["", "Query: \nCalls: [[[", "Selection: <99>", Failure(500)])
def test_failure_of_the_writer_still_gives_an_answer(server, build_graph, run, method, reply):
    server.write = reply
    state = run(build_graph(method=method), make_input())
    assert (state["answer"], state["demos"]) == ("Done.", [])
    assert "No candidate demo was usable." in state["notes"]


def test_failed_selection_keeps_the_first_valid_candidates(server, build_graph):
    server.write = lambda request: WRITE_LIMA(request) if request["temperature"] else "They are all lovely."
    state = build_graph([weather], method="paper").invoke(make_input())
    assert (len(state["demos"]), "named no candidate" in state["notes"][0]) == (2, True)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_math_demos_are_private(server, build_graph, memory, method):
    server.write, server.respond = (
        write_math_demo,
        "<think>\n\\boxed{3}\n</think>\nHalf is \\boxed{\\frac{1}{2}}.",
    )
    graph = build_graph(None, {"min_similarity": 0.4}, task="math", memory=memory, method=method)
    problem = make_input("What is 6 times 8?")
    assert graph.invoke(problem)["answer"] == r"\frac{1}{2}"
    routes = [
        graph.invoke(problem, context={"namespace": name})["route"] for name in ("alice", "alice", "bob")
    ]
    assert (routes, memory.list()) == (["generate", "retrieve", "generate"], [])


@pytest.mark.parametrize(("settings", "request_count"), [({}, 1), ({"n": 3}, 3)])
def test_plain_tool_gets_one_candidate_unless_n_is_set(server, build_graph, settings, request_count):
    build_graph([weather], settings).invoke(make_input())
    assert len(server.writer_requests) == request_count
