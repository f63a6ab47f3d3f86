"""Threads through each provider's real client. The server rejects any request that breaks a rule."""

from itertools import pairwise

import pytest
from langchain.tools import tool
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command
from support.agents import get_report, get_results
from support.providers.server import CACHED_TOKENS, INPUT_TOKENS
from support.scripted import Failure, Reply, make_call
from support.shop import SEED, TOOLS

OSLO = make_call("weather", city="Oslo")
OSLO_RESULT = "sunny in Oslo for 1"


def refund(amount: int) -> str:
    """Refund an amount of money."""
    return f"refunded {amount!r}"


def list_sent_arguments(server):
    return [call["args"] for message in server.requests[-1]["messages"] for call in message["calls"]]


def list_sent_results(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


def assert_append_only(server):
    for earlier, later in pairwise(server.responder_requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "stream", "astream"])
@pytest.mark.parametrize("entry_point", ["graph", "middleware"])
def test_tool_round(server, api_name, create_thread, entry_point, method):
    server.respond_in_order(OSLO)
    # The middleware does not change the options of the agent's model.
    needs_option = (api_name, entry_point) == ("openai", "middleware")
    model = server.create_model(stream_usage=True) if needs_option else None
    thread = create_thread(entry_point, method, model=model)
    state = thread.send()
    assert state["messages"][-1].text == f"It says: {OSLO_RESULT}"
    assert thread.streamed_text == (f"It says: {OSLO_RESULT}" if "stream" in method else "")
    assert any(server.requests[-1]["messages"][-2]["signatures"]) == (
        api_name in ("anthropic", "converse", "invoke_model", "gemini")
    )
    cached_tokens = 0 if api_name in ("mistral", "ollama") else CACHED_TOKENS
    usage = [(record["input_tokens"], record["cached_tokens"]) for record in get_report(state)["usage"]]
    assert usage == [(INPUT_TOKENS, cached_tokens)] * 2


def test_later_turns_append_their_demos(server, start_thread):
    server.respond_in_order(OSLO, "Sunny.", make_call("convert", amount=50, currency="JPY"), "A lot.")
    thread = start_thread(n=2, k=1)
    thread.send("What is the weather going to be like in Oslo during the whole of next week?")
    thread.send("Please convert fifty of my dollars to the currency that they use in Japan today.")
    assert thread.send("Thank you.")["messages"][-1].text.endswith("Thank you.")
    first, *_, last = server.responder_requests
    assert ("Please weather" in first.text, "Please convert for" in first.text) == (True, False)
    assert "Please convert for" in last.text
    assert_append_only(server)


def test_failed_check_has_a_result_beside_its_sibling(server, start_thread):
    server.respond_in_order(Reply(calls=[("convert", {"amount": 5}), *OSLO.calls]))
    start_thread().send()
    error, result = sorted(list_sent_results(server))
    assert ("currency" in error, result) == (True, OSLO_RESULT)


def test_malformed_call_is_repaired(server, start_thread):
    server.respond_in_order(Reply(calls=[("weather", '{"city" Oslo}')]), OSLO)
    error, result = get_results(start_thread().send())
    assert (error.startswith("Error"), result) == (True, OSLO_RESULT)
    assert_append_only(server)


def test_follow_up(server, thread):
    server.respond_in_order('I will now call weather(city="Oslo") for you.', OSLO)
    assert get_results(thread.send()) == [OSLO_RESULT]
    assert_append_only(server)


def test_coerced_call_is_sent_back_as_it_ran(server, start_thread):
    server.respond_in_order(make_call("refund", amount="7"))
    assert get_results(start_thread([refund]).send("Refund 7.")) == ["refunded 7"]
    assert list_sent_arguments(server) == [{"amount": 7}]


def test_edited_call_is_sent_back_as_it_ran(server, start_graph):
    server.respond_in_order(make_call("refund", amount=500))
    thread = start_graph(approve=[refund])
    thread.send("Refund 500.")
    decision = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": "77"}}}
    assert get_results(thread.send(Command(resume={"decisions": [decision]}))) == ["refunded 77"]
    assert list_sent_arguments(server) == [{"amount": 77}]


def test_new_message_while_an_approval_is_open(server, start_thread):
    server.respond_in_order(make_call("refund", amount=500), OSLO)
    thread = start_thread(approve=[refund])
    thread.send("Refund 500.")
    assert thread.send("No, tell me the weather in Oslo.")["messages"][-1].text == f"It says: {OSLO_RESULT}"
    assert "refunded" not in server.requests[-1].text
    assert_append_only(server)


def test_repeated_call_ids_keep_their_own_results(server, start_thread):
    server.create_call_id = lambda: "sameid000"
    cities = ["Oslo", "Rome", "Lima"]
    server.respond_in_order(
        Reply(calls=[("weather", {"city": c}) for c in cities[:2]]), make_call("weather", city="Lima")
    )
    start_thread().send("What is the weather in Oslo, Rome and Lima?")
    assert list_sent_arguments(server) == [{"city": city} for city in cities]
    assert list_sent_results(server) == [f"sunny in {city} for 1" for city in cities]
    assert_append_only(server)


def test_thread_from_another_provider(server, thread):
    messages = [("user", "What is the weather in Oslo and Rome?")]
    for city in ("Oslo", "Rome"):
        call = {"name": "weather", "args": {"city": city}, "id": "functions/weather:0"}
        messages += [
            AIMessage("", tool_calls=[call]),
            ToolMessage(f"rain in {city}", tool_call_id=call["id"]),
        ]
    thread.send({"messages": [*messages, ("user", "Thank you.")]})
    assert list_sent_results(server) == ["rain in Oslo", "rain in Rome"]


def test_offered_tools_change(server, start_thread):
    ledgers = [tool(f"get_{n}", description=f"Read the ledger entry {n}.")(lambda: "") for n in range(21)]
    search = make_call("find_more_tools", need="Refund an amount of money.")
    server.respond_in_order(OSLO, search, make_call("refund", amount=5), "Refunded.", make_call("get_7"))
    thread = start_thread([*TOOLS, refund, *ledgers], shown_tools=1)
    assert get_results(thread.send())[-1] == "refunded 5"
    thread.send("Now please read the ledger entry 7 for me, and tell me what the entry says.")
    offered = [set(request.tool_names) for request in server.requests]
    assert offered[0] == offered[1] < offered[2] == offered[3] != offered[4]


def test_context_overflow_omits_demos(server, start_thread):
    server.respond_in_order(make_call("population", city="Rome"), "Many.")
    thread = start_thread(seeds=[SEED])
    thread.send("How many people live in Rome?")
    overflow = Failure(400, "prompt is too long: 200100 tokens > 200000 maximum")
    server.respond = lambda request: overflow if SEED.query in request.text else "Fewer."
    assert thread.send("And how many people live in Oslo?")["messages"][-1].text == "Fewer."
    assert len(server.requests) == 4


def test_standard_content_blocks(server, start_thread):
    """With `output_version="v1"`, thinking and calls are stored as other block types."""
    overflow = Failure(400, "prompt is too long")
    malformed = Reply(calls=[("refund", '{"amount" 7}')])
    server.respond_in_order(malformed, make_call("refund", amount="7"), "Done.", overflow, "Fine.")
    model = server.model.model_copy(update={"output_version": "v1"})
    thread = start_thread([*TOOLS, refund], model=model, seeds=[SEED])
    assert get_results(thread.send("Refund 7."))[-1] == "refunded 7"
    assert thread.send("How many people live in Oslo?")["messages"][-1].text == "Fine."
    assert list_sent_arguments(server)[-1] == {"amount": 7}


@pytest.mark.parametrize("use_n", [False, True])
def test_demo_generation(server, api_name, start_graph, use_n):
    state = start_graph(TOOLS[:1], n=3, use_n=use_n).send()
    assert [candidate["rejected"] for candidate in state["candidates"]] == [""] * 3
    assert len(server.writer_requests) == (1 if use_n and api_name in ("openai", "mistral") else 3)
    assert "Please weather" in server.responder_requests[0].text
