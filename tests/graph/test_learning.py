"""`learn`, in the graph and in the middleware."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support.agents import get_report
from support.orders import FIND, create_tools, make_cancel
from support.scripted import Reply, make_call
from support.shop import THREAD, make_input, weather

from self_demos.graph import record_feedback

LEARN = {"n": 0, "learn": True, "namespace": "ada"}


@pytest.mark.parametrize(
    ("settings", "count"), [(LEARN, 1), (LEARN | {"learn": False}, 0), (LEARN | {"namespace": None}, 0)]
)
def test_corrected_call_is_learned_on_request(server, build_agent, run, memory, settings, count):
    server.respond_in_order(make_call("weather", town="Oslo"), make_call("weather", city="OSL"))
    run(build_agent(settings=settings, memory=memory), make_input())
    assert [demo.calls[0]["args"] for demo in memory.list("ada")] == [{"city": "OSL"}] * count
    assert memory.list() == []


def test_whole_sequence_is_learned_once_and_shown_next_time(server, build_agent, run, memory):
    @tool
    def locate() -> dict:
        """Where the user is."""
        return {"city": "Bergen", "api_key": "hunter2hunter2"}

    calls = make_call("weather"), make_call("locate"), make_call("weather", city="Bergen")
    server.respond_in_order(*calls)
    agent = build_agent([weather, locate], LEARN, memory=memory)
    state = run(agent, make_input("Weather here?"))
    [demo] = memory.list("ada")
    assert (demo.source, [call["name"] for call in demo.calls]) == ("learned", ["locate", "weather"])
    assert demo.steps[0].results[0]["city"] == "Bergen"
    assert "hunter2" not in demo.model_dump_json()
    assert get_report(run(agent, make_input("Weather where I am?")))["demos"] == [demo.model_dump()]
    record_feedback(state, score=0, memory=memory, namespace="ada")
    assert memory.list("ada") == []


@pytest.mark.parametrize(
    "replies",
    [
        [make_call("weather", city="Oslo"), make_call("weather", city="Rome")],
        [Reply(calls=[("weather", {}), ("weather", {"city": "Oslo"})])],
        [make_call("weather"), make_call("weather", city="Oslo"), Reply("It is", finish_reason="length")],
    ],
    ids=["no failure", "parallel calls", "no answer"],
)
def test_turn_without_a_finished_correction_is_not_learned(server, build_agent, memory, replies):
    server.respond_in_order(*replies)
    build_agent(settings=LEARN, memory=memory).invoke(make_input())
    assert memory.list("ada") == []


@pytest.mark.parametrize("options", [{}, {"edit_notice": None}])
@pytest.mark.parametrize("is_learning", [True, False], ids=["learned", "rated"])
def test_middleware_keeps_the_call_that_a_person_edited(
    server, build_middleware_agent, run, memory, options, is_learning
):
    server.respond_in_order(
        make_call("cancel_order", order=3), make_call("find_orders", customer="Ada"), "OK."
    )
    agent = build_middleware_agent(
        create_tools(),
        LEARN | {"learn": is_learning},
        memory=memory,
        checkpointer=InMemorySaver(),
        before=[HumanInTheLoopMiddleware({"cancel_order": True}, **options)],
    )
    run(agent, make_input("Cancel the first order, and list what Ada has left"), THREAD)
    state = run(
        agent, Command(resume={"decisions": [{"type": "edit", "edited_action": make_cancel(1)}]}), THREAD
    )
    assert len(memory.list("ada")) == is_learning
    record_feedback(state, score=1, memory=memory, namespace="ada")
    [demo] = memory.list("ada")
    assert demo.calls in ([make_cancel(1)], [make_cancel(1), FIND])
    assert demo.steps[0].results == ["Cancelled for Ada."]
