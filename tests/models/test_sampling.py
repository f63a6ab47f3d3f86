"""Failures, limits and options of requests to an OpenAI-compatible server or to a fake model."""

import threading
import traceback

import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from support.scripted import Failure, Reply, make_call
from support.shop import SEED, TOOLS, make_input, weather

from self_demos.core.concurrency import run_sync
from self_demos.graph import Settings, create_graph
from self_demos.memory import DemoMemory
from self_demos.models import ModelError
from self_demos.models.sampling import Sampler

IMMEDIATE_RETRY = {"retry-after-ms": "10"}
GREETING = [HumanMessage("Hi")]


def create_bare_graph(server, **options):
    return create_graph(server.create_model(**options), TOOLS, memory=False, settings=Settings(n=0))


def create_writing_graph(server, tools=TOOLS, **options):
    return create_graph(server.create_model(), tools, writer=server.create_model("writer"), **options)


@pytest.fixture
def hang():
    """A script that replies only when the test ends."""
    released = threading.Event()
    yield lambda request: released.wait(120) and "Too late."
    released.set()


@pytest.mark.parametrize("status", [429, 500])
def test_transient_failure_is_retried_only_by_the_client(server, run, status):
    server.respond = Failure(status, "overloaded", headers=IMMEDIATE_RETRY)
    with pytest.raises(ModelError, match="overloaded"):
        run(create_bare_graph(server), make_input())
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "check OPENAI_API_KEY"), (404, "no such model"), (400, "HTTP 400")]
)
def test_permanent_failure_is_reported_without_the_key(server, run, caplog, status, advice):
    server.respond = server.write = Failure(status, "Bad key sk-scripted-key")
    with pytest.raises(ModelError, match=advice) as caught:
        run(create_writing_graph(server), make_input())
    assert (len(server.responder_requests), "Bad key" in caplog.text) == (1, True)
    assert "scripted-key" not in caplog.text + "".join(traceback.format_exception(caught.value))


def test_timeout_names_its_setting(server, hang):
    server.respond = hang
    with pytest.raises(ModelError, match="SELF_DEMOS_TIMEOUT"):
        create_bare_graph(server, timeout=0.2, max_retries=0).invoke(make_input())


def test_demos_cannot_use_all_of_the_time_limit(server, run, hang):
    server.write = hang
    graph = create_writing_graph(server, [weather], memory=False)
    assert run(graph, make_input(), context={"max_seconds": 4})["answer"] == "Done."
    server.respond = hang
    state = run(graph, make_input(), context={"max_seconds": 0.5})
    assert (state["stop_reason"], "max_seconds=0.5" in state["answer"]) == ("limit", True)


@pytest.mark.parametrize(
    ("limits", "request_count"), [({"max_model_calls": 6}, 6), ({"max_tokens": 1, "n": 0}, 1)]
)
def test_limits_on_requests_and_tokens(server, limits, request_count):
    server.respond = make_call("weather", city="Oslo")
    state = create_writing_graph(server).invoke(make_input(), context=limits)
    assert (state["stop_reason"], len(server.requests)) == ("limit", request_count)


def test_slow_branch_does_not_delay_the_answer(server, run, hang):
    scripts = iter([hang, *[server.write] * 4])
    server.write = lambda request: next(scripts)(request)
    state = run(create_writing_graph(server), make_input(), context={"n": 5, "patience": 1})
    assert (state["answer"], len(state["candidates"]), len(state["notes"])) == ("Done.", 4, 1)


@pytest.mark.parametrize("cut", [Reply("Half", finish_reason=None), Reply("Half", disconnect=True)])
def test_cut_stream_is_requested_again_without_streaming(server, cut):
    server.respond_in_order(cut, "The whole answer.", cut, "The whole answer.")
    graph = create_bare_graph(server)
    events = list(graph.stream(make_input(), stream_mode=["messages", "values"]))
    last_message = [data[0] for mode, data in events if mode == "messages"][-1]
    assert (last_message.text, last_message.id) == ("The whole answer.", events[-1][1]["messages"][-1].id)
    assert graph.stream_events(make_input(), version="v3").output["answer"] == "The whole answer."
    assert [request["stream"] for request in server.requests] == [True, False] * 2


def test_rejected_stream_options_are_not_sent_again(server):
    rejection = Failure(422, "Extra inputs are not permitted: stream_options")
    server.respond = lambda request: rejection if "stream_options" in request else "Fine."
    graph = create_bare_graph(server)
    for _ in range(2):
        list(graph.stream(make_input(), stream_mode="messages"))
    assert ["stream_options" in request for request in server.requests] == [True, False, False]


def test_context_overflow_omits_demos_before_it_fails(server):
    overflow = Failure(400, "This model's maximum context length is 9 tokens.", "context_length_exceeded")
    server.respond = lambda request: overflow if SEED.query in request.text else "Fine."
    graph = create_writing_graph(server, seeds=[SEED])
    state = graph.invoke(make_input())
    assert (state["answer"], state["demos"], len(server.responder_requests)) == ("Fine.", [], 3)
    server.respond = overflow
    with pytest.raises(ModelError, match="too long"):
        graph.invoke(make_input())


@pytest.mark.parametrize("rejection", [None, "'n' must be 1", "Only one completion choice is allowed"])
def test_server_without_n_still_gives_n_candidates(server, rejection):
    write, server.supports_n = server.write, False
    server.write = lambda request: Failure(400, rejection) if rejection and "n" in request else write(request)
    state = create_writing_graph(server).invoke(make_input(), context={"n": 4, "use_n": True})
    assert len(state["candidates"]) == 4
    assert server.writer_requests[-1]["temperature"] > 0


def test_option_is_kept_if_omitting_it_did_not_help(server):
    server.respond = Failure(400, "Invalid schema for function 'get_temperature'.")
    sampler = Sampler(server.create_model())
    with pytest.raises(ModelError, match="Invalid schema"):
        run_sync(sampler.sample(GREETING, {}))
    server.respond = "Fine."
    run_sync(sampler.sample(GREETING, {}))
    assert ["temperature" in request for request in server.requests] == [True, False, True]


def test_stateful_model_is_not_copied():
    sampler = Sampler(FakeListChatModel(responses=["first", "second"]))
    replies = [run_sync(sampler.sample(GREETING, {}, stream=stream)) for stream in (False, True)]
    assert [reply.text for [reply] in replies] == ["first", "second"]


def test_query_is_answered_when_memory_is_down(server, run, tmp_path):
    (tmp_path / "broken.db").write_text("not a database" * 100)
    state = run(
        create_writing_graph(server, memory=DemoMemory(f"sqlite:///{tmp_path}/broken.db")), make_input()
    )
    assert (state["answer"], bool(state["demos"])) == ("Done.", True)
    assert any("store the demos" in note for note in state["notes"])
