"""Writing, retrieving and following demos of whole call sequences."""

from datetime import date
from itertools import pairwise

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.agents import get_message_types, get_report, get_results
from support.helpdesk import STAFF, write_plan_demos
from support.scripted import Failure, Reply, make_call
from support.shop import THREAD, make_input

from self_demos.graph import warm
from self_demos.memory import Demo
from self_demos.memory.provenance import trace_arguments

NO_DEMOS = {"n": 0}
SEARCH_STEP = {
    "calls": [{"name": "search_tickets", "args": {"title": "Lost badge"}}],
    "results": [{"tickets": [{"ticket_id": "T-111", "title": "Lost badge"}]}],
}
CLOSE_DEMO = Demo(
    query="Close the Lost badge ticket.",
    steps=[
        SEARCH_STEP,
        {"calls": [{"name": "update_ticket", "args": {"ticket_id": "T-111", "state": "closed"}}]},
    ],
    date=date(2026, 5, 4),
)
SEARCH = make_call("search_tickets", title="VPN")
CLOSE = make_call("update_ticket", ticket_id="T-904", state="closed")
FINISH = make_call("finish_turn", answer="Shall I close it?")


def get_tool_choices(server):
    return [request.get("tool_choice") for request in server.responder_requests]


def test_cold_query_gets_written_demos_of_its_plan(server, build_agent, run, helpdesk, memory):
    server.write = write_plan_demos
    agent = build_agent(helpdesk.tools, memory=memory)
    report = get_report(run(agent, make_input("Delete the ticket about the VPN.")))
    assert report["route"] == "generate"
    assert [call["name"] for call in report["demos"][0]["calls"]][:2] == ["search_tickets", "delete_ticket"]
    assert "VPN" not in str(server.writer_requests[1:])  # Only the request that names the plan has the query.
    request_count = len(server.writer_requests)
    assert get_report(run(agent, make_input("Delete the ticket about the chair.")))["route"] == "retrieve"
    assert (len(server.writer_requests), helpdesk.reads, helpdesk.writes) == (request_count, [], [])


def test_written_demos_trace_every_argument_and_cover_each_shape(server, helpdesk, memory):
    server.write = write_plan_demos
    demos = warm(server.create_model("writer"), helpdesk.tools, memory=memory).demos
    demos = [demo for demo in demos if demo.topic.startswith("update_ticket@")]
    origins = {(a.path, a.origin, a.supplier) for demo in demos for a in trace_arguments(demo)}
    assert origins == {
        ("name", "query", None),
        ("title", "query", None),
        ("state", "query", None),
        ("owner_email", "result", "find_email_address"),
        ("ticket_id", "result", "search_tickets"),
    }
    assert {sum(call["name"] == "update_ticket" for call in demo.calls) for demo in demos} == {0, 1, 2}
    assert any(len({call["name"] for call in demo.steps[0].calls}) == 2 for demo in demos)
    assert not any(demo.is_verified for demo in demos)


@pytest.mark.parametrize("query", ["Delete ticket 7.", "Delete the ticket T-904.", "Delete ticket #12."])
def test_query_with_an_identifier_gets_no_demo_of_a_search(server, build_graph, helpdesk, memory, query):
    server.write = write_plan_demos
    warm(server.create_model("writer"), helpdesk.tools, memory=memory)
    state = build_graph(helpdesk.tools, memory=memory).invoke(make_input(query))
    assert ([demo for demo in state["demos"] if "steps" in demo], get_tool_choices(server)) == ([], [None])


@pytest.mark.parametrize("reply", ["I cannot.", "{}", '{"title": ', "[" * 5000])
def test_unusable_values_reject_the_candidate(server, build_graph, helpdesk, reply):
    server.write = reply
    state = build_graph(helpdesk.tools).invoke(make_input("Delete the ticket about the VPN."))
    assert all(candidate["rejected"] for candidate in state["candidates"])
    assert (bool(state["candidates"]), state["demos"], state["answer"]) == (True, [], "Done.")


def test_call_is_required_until_the_last_step_of_the_plan(server, build_agent, run, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(SEARCH, CLOSE, "Closed.", "You are welcome.")
    agent = build_agent(helpdesk.tools, memory=memory, checkpointer=InMemorySaver())
    run(agent, make_input("Close the VPN ticket."), THREAD)
    run(agent, make_input("Thanks!"), THREAD)
    assert get_tool_choices(server) == ["required", "required", None, None]
    assert {request.tool_names[-1] for request in server.requests} == {"finish_turn"}


@pytest.mark.parametrize("settings", [{}, {"max_repairs": 0}])
def test_no_call_is_required_without_evidence(server, build_agent, helpdesk, memory, settings):
    memory.add([CLOSE_DEMO])
    query = "Close the VPN ticket." if settings else "Good morning!"
    build_agent(helpdesk.tools, settings, memory=memory).invoke(make_input(query))
    assert get_tool_choices(server) == [None]


def test_finishing_tool_ends_the_turn_with_an_ordinary_answer(server, build_agent, run, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(SEARCH, FINISH)
    state = run(build_agent(helpdesk.tools, memory=memory), make_input("Close the VPN ticket."))
    assert get_message_types(state) == ["human", "ai", "tool", "ai"]
    assert (state["messages"][-1].text, state["messages"][-1].tool_calls) == ("Shall I close it?", [])
    assert (get_report(state)["stop_reason"], helpdesk.writes) == ("answered", [])


def test_answer_of_the_finishing_tool_is_streamed(server, build_agent, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(FINISH)
    agent = build_agent(helpdesk.tools, memory=memory)
    chunks = agent.stream(make_input("Close the VPN ticket."), stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in chunks) == "Shall I close it?"


def test_finishing_beside_a_call_lets_that_call_run(server, build_agent, run, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(Reply(calls=CLOSE.calls + FINISH.calls))
    state = run(build_agent(helpdesk.tools, memory=memory), make_input("Close the ticket T-904."))
    assert ("Call finish_turn alone" in get_results(state)[0], len(helpdesk.writes)) == (True, 1)


def test_provider_that_rejects_a_required_call_still_answers(server, build_agent, run, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond = lambda r: Failure(400, "tool_choice is not supported") if "tool_choice" in r else "Fine."
    state = run(build_agent(helpdesk.tools, memory=memory), make_input("Close the VPN ticket."))
    assert state["messages"][-1].text == "Fine."


def test_many_seeds_are_ranked(build_graph, helpdesk):
    titles = [*(f"Room {number} is cold" for number in range(40)), "The VPN drops"]
    seeds = [
        Demo(query=f"Find the ticket: {title}", calls=[{"name": "search_tickets", "args": {"title": title}}])
        for title in titles
    ]
    demos = build_graph(helpdesk.tools, seeds=seeds).invoke(make_input("Find the VPN ticket."))["demos"]
    assert (demos[0]["query"], len(demos)) == (seeds[-1].query, 10)


def test_sequence_is_shown_as_example_turns_and_stays(server, build_agent, run, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(SEARCH, CLOSE, "Closed.", "You are welcome.")
    agent = build_agent(helpdesk.tools, memory=memory, checkpointer=InMemorySaver())
    state = run(agent, make_input("Close the VPN ticket."), THREAD)
    assert get_message_types(state) == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert (get_report(state)["route"], helpdesk.writes) == ("retrieve", [("T-904", "closed", "")])
    *example, request = [m for m in server.requests[0]["messages"] if m["role"] != "system"]
    assert [message["role"] for message in example] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "tool",
        "assistant",
    ]
    assert example[0]["content"] == "(Example, on 2026-05-04) Close the Lost badge ticket."
    assert request["content"].endswith("This request is real.)\n\nClose the VPN ticket.")
    run(agent, make_input("Thanks"), THREAD)
    assert all(
        later["messages"][: len(earlier["messages"])] == earlier["messages"]
        for earlier, later in pairwise(server.requests)
    )
    assert server.requests[-1].text.count("Close the Lost badge ticket.") == 1


def test_value_from_a_demos_result_stays_an_error(server, build_agent, run, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(*[make_call("update_ticket", ticket_id="T-111", state="closed")] * 2)
    errors = get_results(run(build_agent(helpdesk.tools, memory=memory), make_input("Close the VPN ticket.")))
    assert (["from an example" in e and "Call search_tickets" in e for e in errors], helpdesk.writes) == (
        [True, True],
        [],
    )


@pytest.mark.parametrize(
    ("args", "lookup"),
    [
        ({"ticket_id": "T-1"}, "search_tickets"),
        ({"ticket_id": "T-904", "owner_email": "tom@example.com"}, "find_email_address"),
    ],
)
def test_guessed_identifier_is_an_error_once(server, build_agent, run, helpdesk, args, lookup):
    server.respond_in_order(*[make_call("update_ticket", **args)] * 2)
    error, result = get_results(run(build_agent(helpdesk.tools, NO_DEMOS), make_input("Give T-904 to Tom.")))
    assert (f"is a guess. Call {lookup} first" in error, result) == (True, "Updated.")


def test_known_identifier_runs_at_once(server, build_agent, run, helpdesk):
    server.respond_in_order(SEARCH, make_call("update_ticket", ticket_id="T-904", owner_email=STAFF[2]))
    agent = build_agent(helpdesk.tools, NO_DEMOS, system_prompt=f"The user is {STAFF[2]}.")
    assert get_results(run(agent, make_input("Give me the VPN ticket.")))[1] == "Updated."


@pytest.mark.parametrize("value", ["latest", "HEAD~1", "feature/2fa"])
def test_symbolic_identifier_runs_at_once(server, build_agent, helpdesk, value):
    server.respond_in_order(make_call("update_ticket", ticket_id=value))
    assert get_results(build_agent(helpdesk.tools, NO_DEMOS).invoke(make_input("Touch it."))) == ["Updated."]


def test_identifier_without_a_lookup_runs_at_once(server, build_agent, run, helpdesk):
    server.respond_in_order(CLOSE)
    assert get_results(run(build_agent(helpdesk.tools[2:3], NO_DEMOS), make_input("Close it."))) == [
        "Updated."
    ]


@pytest.mark.parametrize(
    ("replies", "follow_up_count"),
    [
        ([SEARCH, "Found it.", CLOSE], 1),
        ([SEARCH, CLOSE], 0),
        ([make_call("search_tickets", title="Fax")], 0),
        (["Hello."], 0),
    ],
)
def test_stopping_before_the_demos_last_step_gets_a_follow_up(
    server, build_agent, run, helpdesk, memory, replies, follow_up_count
):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(*replies, "Done.")
    state = run(build_agent(helpdesk.tools, memory=memory), make_input("Close the VPN ticket."))
    follow_ups = [message.text for message in state["messages"][1:] if message.type == "human"]
    assert ["still needs update_ticket" in text for text in follow_ups] == [True] * follow_up_count


def test_lookup_that_an_error_names_is_required(server, build_agent, run, helpdesk):
    server.respond_in_order(make_call("update_ticket", ticket_id="vpn_ticket"), SEARCH, CLOSE)
    run(build_agent(helpdesk.tools, NO_DEMOS), make_input("Close the VPN ticket."))
    required = {"type": "function", "function": {"name": "search_tickets"}}
    assert get_tool_choices(server) == [None, required, None, None]


def test_question_is_not_pushed_on_to_a_write(server, build_agent, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(SEARCH, "There is one.")
    build_agent(helpdesk.tools, memory=memory).invoke(make_input("Search for tickets about the VPN."))
    assert get_tool_choices(server)[1] is None


def test_plan_that_the_model_names_replaces_the_ranking(server, build_agent, run, helpdesk, memory):
    server.write = lambda r: "`update_ticket`" if "Request: " in r.last_text else write_plan_demos(r)
    agent = build_agent(helpdesk.tools, memory=memory)
    reports = [get_report(run(agent, make_input("Delete the ticket about the VPN."))) for _ in range(2)]
    assert [report["route"] for report in reports] == ["generate", "retrieve"]
    assert {demo["topic"].partition("@")[0] for r in reports for demo in r["demos"]} == {"update_ticket"}


def test_finishing_tool_may_be_called_in_markup(server, build_agent, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond = '<tool_call>{"name": "finish_turn", "arguments": {"answer": "Which one?"}}</tool_call>'
    state = build_agent(helpdesk.tools, memory=memory).invoke(make_input("Close the VPN ticket."))
    assert state["messages"][-1].text == "Which one?"


def test_choice_among_several_records_is_not_forced(server, build_agent, helpdesk, memory):
    memory.add([CLOSE_DEMO])
    server.respond_in_order(make_call("search_tickets", state="open"), "There are three.", "Which one?")
    build_agent(helpdesk.tools, memory=memory).invoke(make_input("Close the oldest open ticket."))
    assert get_tool_choices(server) == ["required", None, None]
