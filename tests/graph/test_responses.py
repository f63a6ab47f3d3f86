"""The rules for responses. Each test runs on the graph and the middleware, sync and async."""

from typing import Annotated

import pytest
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field, field_validator
from support.agents import get_message_types, get_report, get_results
from support.scripted import Reply, make_call, write_demos
from support.shop import SEED, THREAD, make_input, weather

from self_demos.memory import Demo

NO_DEMOS = {"n": 0}
OSLO = make_call("weather", city="Oslo")
IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}


@pytest.mark.parametrize(
    ("reply", "expected_error"),
    [
        (
            make_call("weather", town="Oslo"),
            "'city' is a required property. weather: 'town' is not a parameter",
        ),
        (make_call("weather", city="Oslo", days="soon"), "weather.days: 'soon' is not of type 'integer'"),
        (Reply(calls=[("weather", "city: Oslo")]), "not a JSON object: city: Oslo"),
        ('[weather("Oslo")]', "Name every argument"),
        ('<tool_call>{"name": "weather", "arguments": {"city": "Os</tool_call>', "Cannot parse the calls"),
    ],
)
def test_failed_check_is_a_tool_error(server, build_agent, run, reply, expected_error):
    server.respond_in_order(reply, OSLO)
    state = run(build_agent(settings=NO_DEMOS), make_input())
    assert get_message_types(state) == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert (state["messages"][2].status, get_results(state)[1]) == ("error", "sunny in Oslo for 1")
    assert expected_error in server.requests[1].last_text
    assert len(server.requests) == len(get_report(state)["usage"]) == 3


def test_unknown_tool_is_a_tool_error(server, build_agent, run):
    server.respond_in_order(make_call("forecast", city="Oslo"), OSLO)
    error, result = get_results(run(build_agent(settings=NO_DEMOS), make_input()))
    assert ("forecast" in error, "weather" in error, result) == (True, True, "sunny in Oslo for 1")


def test_siblings_of_a_failed_call_run(server, build_agent, run):
    cities = ["Oslo", ["Rome"], "Lima"]
    server.respond_in_order(Reply(calls=[("weather", {"city": city}) for city in cities]))
    run(build_agent(settings=NO_DEMOS | {"max_repairs": 0}), make_input())
    results = [message["content"] for message in server.requests[1]["messages"] if message["role"] == "tool"]
    assert [result[:13] for result in results] == ["sunny in Oslo", "Error: The ca", "sunny in Lima"]


def test_max_repairs_ends_the_turn(server, build_agent, run):
    server.respond = make_call("weather", city=["Oslo"])
    state = run(build_agent(settings=NO_DEMOS | {"max_repairs": 2}), make_input())
    assert (get_report(state)["stop_reason"], len(server.requests)) == ("invalid_calls", 3)
    assert state["messages"][-1].text.startswith("I could not make a valid call. weather.city")


def test_max_repairs_counts_consecutive_failures_and_rounds_exclude_them(server, build_agent, run):
    server.respond_in_order(*[make_call("weather"), OSLO] * 3)
    state = run(build_agent(settings=NO_DEMOS | {"max_repairs": 1, "max_rounds": 3}), make_input())
    assert get_report(state)["stop_reason"] == "answered"


@pytest.mark.parametrize(
    ("settings", "request_count"),
    [({"max_rounds": 3}, 4), ({"max_model_calls": 2}, 2), ({"max_tokens": 1}, 1)],
)
def test_limit_ends_the_turn(server, build_agent, run, settings, request_count):
    server.respond = OSLO
    state = run(build_agent(settings=NO_DEMOS | settings), make_input())
    assert (get_report(state)["stop_reason"], len(server.requests)) == ("limit", request_count)
    assert next(iter(settings)) in state["messages"][-1].text


def test_arguments_that_the_tool_accepts_run(server, build_agent, run):
    class Tags(BaseModel):
        tags: list[str]

        @field_validator("tags", mode="before")
        @classmethod
        def split_tags(cls, value):
            return value.split(",")

    @tool(args_schema=Tags, description="Count tags.")
    def count_tags(tags):
        return len(tags)

    @tool(description="Pay.")
    def pay(
        amount: Annotated[float, Field(multiple_of=0.01)], to: Annotated[str, Field(pattern=r"^\p{L}+$")]
    ):
        return f"{amount} {to}"

    calls = [
        ("count_tags", {"tags": "a,b"}),
        ("pay", {"amount": 19.99, "to": "José"}),
        ("weather", {"city": "Oslo", "unit": "C"}),
    ]
    server.respond_in_order(Reply(calls=calls))
    state = run(build_agent([count_tags, pay, weather], NO_DEMOS), make_input())
    assert get_results(state) == ["2", "19.99 José", "sunny in Oslo for 1"]


def test_invalid_call_is_coerced_without_a_request(server, build_agent, run):
    server.respond_in_order(make_call("weather", city=90210, days="3"))
    state = run(build_agent(settings=NO_DEMOS), make_input())
    assert (get_results(state), len(server.requests)) == (["sunny in 90210 for 3"], 2)


@pytest.mark.parametrize(
    "text",
    [
        '[weather(city="Oslo")]',
        '<think>\nNot [weather(city="Rome")].\n</think>\n'
        '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>',
    ],
)
def test_reply_that_is_wholly_markup_is_a_call(server, build_agent, run, text):
    server.respond_in_order(text)
    assert get_results(run(build_agent(settings=NO_DEMOS), make_input())) == ["sunny in Oslo for 1"]
    assert not server.requests[1]["messages"][-2]["content"]


@pytest.mark.parametrize(
    "text",
    [
        '```python\nprint("hello")\n```',
        "sqrt(144) = 12",
        "[Row(id=1), Row(id=2)]",
        "東京(23区)は晴れです。",
        "I can use `weather` or weather() for that.",
        'It would be weather(town="Oslo").',
        '<think>\nI could call [weather(city="Oslo")]\n</think>\nNo need.',
    ],
)
def test_other_text_is_the_answer(server, build_agent, run, text):
    server.respond = text
    state = run(build_agent(settings=NO_DEMOS), make_input())
    assert ([message.text for message in state["messages"][1:]], len(server.requests)) == ([text], 1)


PROSE = [
    'I would call:\n[weather(city="Oslo")]\nShall I?',
    '```python\nweather(city="Oslo")\n```',
    'Like so:\n```json\n{\n  "name": "weather",\n  "arguments": {"city": "Oslo"}\n}\n```',
]


@pytest.mark.parametrize("text", PROSE)
def test_call_in_prose_gets_a_marked_follow_up(server, build_agent, run, text):
    server.respond_in_order(text, OSLO, f"It is sunny. {text}")
    state = run(build_agent(settings=NO_DEMOS), make_input())
    assert get_message_types(state) == ["human", "ai", "human", "ai", "tool", "ai"]
    assert state["messages"][2].additional_kwargs == {"lc_source": "self_demos"}


@pytest.mark.parametrize("text", PROSE)
def test_call_in_prose_never_runs(server, build_agent, run, text):
    server.respond = text
    state = run(build_agent(settings=NO_DEMOS), make_input("Only show me the call for Oslo."))
    assert (get_results(state), state["messages"][-1].text, len(server.requests)) == ([], text, 2)


def test_a_turn_has_at_most_two_follow_ups(server, build_agent, run):
    server.respond_in_order(
        *(r for days in range(3) for r in (f'Next: weather(city="Rome", days={days})', OSLO))
    )
    assert get_message_types(run(build_agent(settings=NO_DEMOS), make_input())).count("human") == 3


@pytest.mark.parametrize(
    ("reply", "stop_reason"),
    [
        ("", "empty"),
        (Reply(calls=[("weather", {"city": "Os"})], finish_reason="length"), "cut"),
        (Reply(refusal="No."), "refused"),
    ],
)
def test_reply_that_is_no_answer_ends_the_turn(server, build_agent, run, reply, stop_reason):
    server.respond = reply
    state = run(build_agent(settings=NO_DEMOS), make_input())
    assert (get_report(state)["stop_reason"], len(server.requests)) == (stop_reason, 1)
    assert not any("sunny" in result for result in get_results(state))


def test_value_invented_by_a_demo_is_an_error_until_the_conversation_holds_it(server, build_agent, run):
    lima = make_call("weather", city="Lima")
    server.respond_in_order(lima, lima, "Which city?", lima)
    agent = build_agent([weather], checkpointer=InMemorySaver())
    errors = get_results(run(agent, make_input("How is the weather?"), THREAD))
    assert ["weather.city: 'Lima' comes from an example" in error for error in errors] == [True, True]
    assert get_results(run(agent, make_input("In lima."), THREAD))[2:] == ["sunny in Lima for 1"]


@pytest.mark.parametrize(
    ("content", "system_prompt"),
    [
        ("And here?", "The user lives in Lima."),
        ([{"type": "text", "text": "And here?"}, IMAGE], None),
        ("利马的天气怎么样", None),
    ],
    ids=["system prompt", "image", "other script"],
)
def test_demo_value_with_other_evidence_runs(server, build_agent, run, content, system_prompt):
    server.respond_in_order(make_call("weather", city="Lima"))
    state = run(build_agent([weather], system_prompt=system_prompt), make_input(content))
    assert "Lima" in get_report(state)["demos"][0]["query"]
    assert get_results(state) == ["sunny in Lima for 1"]


@pytest.mark.parametrize("value", ["df -h", ".", "USD", "metric"])
def test_common_value_in_a_generated_demo_runs(server, build_agent, run, value):
    server.write = write_demos(weather={"city": value})
    server.respond_in_order(make_call("weather", city=value))
    state = run(build_agent([weather]), make_input("Any"))
    assert (len(get_report(state)["demos"]), get_results(state)) == (1, [f"sunny in {value} for 1"])


@pytest.mark.parametrize("fields", [{"source": "user"}, {"source": "generated", "pinned": True}])
def test_value_from_a_verified_demo_runs(server, build_agent, run, memory, fields):
    memory.add([Demo(query="Ward W-31?", calls=[{"name": "weather", "args": {"city": "W-31"}}], **fields)])
    server.respond_in_order(make_call("weather", city="W-31"))
    state = run(build_agent([weather], memory=memory), make_input("Ward thirty-one?"))
    assert (get_results(state), len(server.requests)) == (["sunny in W-31 for 1"], 2)


def test_return_direct_ends_the_turn(server, build_agent, run):
    server.respond = make_call("receipt")
    receipt = tool("receipt", description="Print it.", return_direct=True)(lambda: "RECEIPT 7")
    state = run(build_agent([receipt], NO_DEMOS), make_input())
    assert (state["messages"][-1].text, len(server.requests)) == ("RECEIPT 7", 1)


def test_apps_prompt_is_not_contradicted(server, build_agent, run):
    prompt = "Today is 2023-11-30. Ask before {{ any }} call."
    run(build_agent(seeds=[SEED], system_prompt=prompt), make_input("Weather in {{ 7 * 7 }}?"))
    system, user = server.requests[0]["messages"]
    assert (
        system["content"]
        == f'{prompt}\n\nExamples:\n\nQuery: {SEED.query}\nCalls: [population(city="Accra")]'
    )
    assert user["content"] == "Weather in {{ 7 * 7 }}?"


def test_bare_schema_returns_only_valid_calls(server, build_agent, run):
    schema = {
        "name": "ping",
        "description": "Ping.",
        "parameters": {"properties": {"n": {"type": "integer"}}},
    }
    server.respond_in_order(make_call("ping", n="x"), Reply(calls=[("ping", {"n": 1}), ("ping", {"n": "y"})]))
    last = run(build_agent([schema], NO_DEMOS), make_input())["messages"][-1]
    assert [call["args"] for call in last.tool_calls] == [{"n": 1}]
    assert ["'y' is not of type" in call["error"] for call in last.invalid_tool_calls] == [True]
