"""`stream_events(version="v3")`, which builds each reply from protocol events instead of chunks."""

import pytest
from support.agents import get_results
from support.scripted import Reply, make_call
from support.shop import LOOP, THREAD, TOOLS, make_input

from self_demos.graph import Settings, create_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*stream_events.*is deprecated")

ANSWER = "It is sunny in Oslo."


def stream_sync(agent):
    stream = agent.stream_events(make_input(), THREAD, version="v3")
    return [list(message.text) for message in stream.messages], stream.output


def stream_async(agent):
    async def collect():
        stream = await agent.astream_events(make_input(), THREAD, version="v3")
        tokens = [[token async for token in message.text] async for message in stream.messages]
        return tokens, await stream.output()

    return LOOP.run_until_complete(collect())


def assert_only_answer_is_streamed(token_lists):
    [tokens] = filter(any, token_lists)
    assert ("".join(tokens), len(tokens) > 1) == (ANSWER, True)


@pytest.mark.parametrize(("entry_point", "stream"), [("graph", stream_sync), ("middleware", stream_async)])
def test_native_calling(server, create_thread, entry_point, stream):
    malformed = Reply(calls=[("weather", '{"city" Oslo}')])
    server.respond_in_order(malformed, make_call("weather", city="Oslo", days="2"), ANSWER)
    token_lists, state = stream(create_thread(entry_point, None, TOOLS[:1], n=1).agent)
    assert_only_answer_is_streamed(token_lists)
    assert get_results(state)[-1] == "sunny in Oslo for 2"


@pytest.mark.parametrize("stream", [stream_sync, stream_async])
def test_text_calling(server, stream):
    server.respond_in_order('[weather(city="Oslo")]', ANSWER)
    graph = create_graph(server.model, TOOLS, calling="text", memory=False, settings=Settings(n=0))
    token_lists, state = stream(graph)
    assert_only_answer_is_streamed(token_lists)
    assert get_results(state) == ["sunny in Oslo for 1"]
    assert all(record["input_tokens"] for record in state["usage"])
