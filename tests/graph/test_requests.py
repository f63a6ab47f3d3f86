"""What is sent to the model: append-only prompts, streaming and text calling."""

import asyncio
from datetime import date
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from support.agents import get_report, get_results
from support.scripted import Failure, Reply, make_call
from support.shop import SEED, THREAD, make_input

NO_DEMOS = {"n": 0}
QUERIES = [
    "What is the weather going to be like in Oslo during the whole of next week?",
    "Please convert fifty of my dollars to the currency that they use in Japan today.",
    "I would like you to tell me how many people live in the city of Rome.",
] * 2


@pytest.mark.parametrize("has_checkpointer", [True, False])
def test_requests_are_append_only(server, build_agent, run, has_checkpointer):
    server.respond_to_queries(Reply(calls=[("weather", {"city": "Oslo", "days": "2"}), ("weather", {})]))
    agent = build_agent(settings={"k": 1}, checkpointer=InMemorySaver() if has_checkpointer else None)
    history = []
    for text in QUERIES:
        state = run(agent, {"messages": [*history, ("user", text)]}, THREAD)
        history = [] if has_checkpointer else state["messages"]
    requests = server.responder_requests
    assert len(requests) == 2 * len(QUERIES)
    for earlier, later in pairwise(requests):
        assert (later["tools"], later["messages"][: len(earlier["messages"])]) == (
            earlier["tools"],
            earlier["messages"],
        )
    assert [
        requests[-1].text.count(f"Please {name} for") for name in ("weather", "convert", "population")
    ] == [1, 1, 1]
    assert [m.text for m in state["messages"] if m.type == "human"] == QUERIES


def test_new_date_is_appended(server, build_graph):
    graph = build_graph(settings=NO_DEMOS, checkpointer=InMemorySaver())
    for day in (4, 4, 5):
        graph.invoke(make_input("Hi"), THREAD, context={"today": date(2027, 1, day)})
    system, *messages = server.requests[-1]["messages"]
    assert "2027-01-04" in system["content"]
    assert [m["content"] for m in messages[::2]] == [
        "Hi",
        "Hi",
        "<context>\nToday is Tuesday 2027-01-05.\n</context>\n\nHi",
    ]


def test_graph_merges_system_messages_and_adds_the_date(server, build_graph):
    build_graph(settings=NO_DEMOS, system_prompt="Be brief.").invoke(
        {"messages": [("system", "Speak Norse."), ("user", "Hi")]}
    )
    today = date.today()
    assert (
        server.requests[0]["messages"][0]["content"]
        == f"Be brief.\n\nSpeak Norse.\n\nToday is {today:%A} {today}."
    )


def test_content_blocks_of_the_system_prompt_are_kept(server, build_agent):
    block = {"type": "text", "text": "Policy 2027.", "cache_control": {"type": "ephemeral"}}
    build_agent(seeds=[SEED], system_prompt=SystemMessage([block])).invoke(make_input())
    first, second = server.requests[0]["messages"][0]["content"]
    assert (first, SEED.query in second["text"]) == (block, True)


def test_context_overflow_omits_generated_demos_then_seeds(server, build_agent, run):
    overflow = Failure(400, "This model's maximum context length is 9 tokens.", "context_length_exceeded")
    server.respond = lambda request: overflow if "Examples:" in request.text else "Fine."
    state = run(build_agent(settings={"trust_writer": True}, seeds=[SEED]), make_input())
    assert [("Accra" in r.text, "Lima" in r.text) for r in server.responder_requests] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert (state["messages"][-1].text, get_report(state)["demos"]) == ("Fine.", [])


def collect_stream(agent, is_async, **options):
    async def collect():
        return [event async for event in agent.astream(make_input(), **options)]

    return asyncio.run(collect()) if is_async else list(agent.stream(make_input(), **options))


@pytest.mark.parametrize("is_async", [False, True])
def test_stream_matches_the_state(server, build_agent, is_async):
    server.respond_in_order(
        'Try weather(city="Oslo").', make_call("weather"), '[weather(city="Oslo")]', "It is sunny."
    )
    events = collect_stream(build_agent(method="paper"), is_async, stream_mode=["messages", "values"])
    streamed = {}
    for message, _ in (data for mode, data in events if mode == "messages"):
        streamed.setdefault(message.id, []).append(message.text)
    messages = events[-1][1]["messages"][1:]
    assert [(key, "".join(tokens)) for key, tokens in streamed.items()] == [(m.id, m.text) for m in messages]
    assert len(streamed[messages[-1].id]) > 3


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("answer", ["It is sunny in Oslo.", "[1] says that it is sunny."])
def test_text_calls_are_not_streamed(server, build_graph, is_async, answer):
    server.respond_in_order("Function calls: [\"weather(city='Oslo')\", \"population(city='Oslo')\"]", answer)
    events = collect_stream(
        build_graph(calling="text"), is_async, stream_mode=["messages", "custom", "values"]
    )
    tokens = [data[0].text for mode, data in events if mode == "messages" and isinstance(data[0], AIMessage)]
    assert ("".join(tokens), len(tokens) > 4) == (answer, True)
    assert get_results(events[-1][1]) == ["sunny in Oslo for 1", "4000"]
    steps = list(dict.fromkeys(data["step"] for mode, data in events if mode == "custom"))
    assert steps == ["route", "understand", "generate", "select", "remember", "respond", "execute"]
    assert not any("tools" in r or any(m["role"] == "tool" for m in r["messages"]) for r in server.requests)


def test_text_calling_repairs_a_malformed_list_and_never_runs_prose(server, build_graph, run):
    prose = 'I would run:\n[weather(city="Oslo")]\nShall I?'
    server.respond_in_order('[weather("Oslo")]', prose, prose)
    state = run(build_graph(settings=NO_DEMOS, calling="text"), make_input())
    assert (["Name every argument" in result for result in get_results(state)], state["answer"]) == (
        [True],
        prose,
    )
