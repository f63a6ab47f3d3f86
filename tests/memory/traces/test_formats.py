"""One conversation, as each SDK writes it, gives one demo."""

import datetime
import json
import uuid
from unittest.mock import Mock

import anthropic.types
import pytest
from google.protobuf.json_format import MessageToDict
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_openai_messages, messages_to_dict
from langchain_core.tracers import LangChainTracer
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langsmith._internal._serde import dumps_json
from langsmith.schemas import Run
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseReasoningItem
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from support.chats import write_log
from support.orders import FIND, create_tools, make_cancel, respond_in_steps

from self_demos.memory import Demo, Step, TraceReader, read_traces

QUERY, PROMPT, RESULT = "Cancel the orders of Ada", "Be brief.", "Cancelled for Ada."
STEPS = [
    Step(calls=[FIND], results=[[1, 2]]),
    Step(calls=[make_cancel(1), make_cancel(2)], results=[RESULT, RESULT]),
]
EXPECTED = Demo(query=QUERY, steps=STEPS, answer="Done.")
ROUNDS = [
    [(f"call_{i}_{j}", call["name"], call["args"], step.results[j]) for j, call in enumerate(step.calls)]
    for i, step in enumerate(STEPS)
]
"""For each reply, the id, the name, the arguments and the result of each call."""
TIMESTAMP, DATE = 1_772_625_600, datetime.date(2026, 3, 4)


@pytest.fixture
def read(tmp_path):
    """Read records, check that they give exactly the expected demo, and return it with its trace's fields."""

    def read_records(records, **options):
        reader = TraceReader(write_log(tmp_path / "log.jsonl", records), on_error=pytest.fail, **options)
        [item] = reader
        assert (item.demo.query, item.demo.steps, item.demo.answer) == (QUERY, STEPS, "Done.")
        return item

    return read_records


@pytest.fixture
def run_agent(server):
    server.respond = respond_in_steps
    model = ChatOpenAI(model="scripted", base_url=server.url, api_key="unused")

    def run(config=None, **options):
        agent = create_agent(model, create_tools(), system_prompt=PROMPT, **options)
        return agent.invoke({"messages": [("user", QUERY)]}, config)["messages"]

    return run


@pytest.mark.parametrize(
    "serialize",
    [
        dumpd,
        messages_to_dict,
        convert_to_openai_messages,
        lambda messages: [m.model_dump() for m in messages],
    ],
)
def test_langchain_messages(read, run_agent, serialize):
    messages = run_agent()
    assert Demo.from_messages(messages).id == EXPECTED.id
    assert read([serialize(messages)]).demo.date is None
    assert (
        read([{"messages": serialize(messages), "timestamp": "2026-03-04T23:30:00-08:00"}]).demo.date == DATE
    )


def test_serialized_constructor_is_never_loaded(tmp_path):
    record = {"lc": 1, "type": "constructor", "id": ["pathlib", "Path"], "kwargs": {"content": "x"}}
    reader = TraceReader(write_log(tmp_path / "log.jsonl", [[record]]))
    assert (list(reader), dict(reader.skip_counts)) == ([], {"no conversation": 1})


def test_checkpointer_threads(run_agent):
    checkpointer = InMemorySaver()
    for user in ("ada", "lin"):
        run_agent(
            {"configurable": {"thread_id": f"{user}-1"}, "metadata": {"user": user}},
            checkpointer=checkpointer,
        )
    [item] = TraceReader(checkpointer, where={"user": "lin"})
    assert (item.demo.id, item.location) == (EXPECTED.id, "thread lin-1")
    assert read_traces(checkpointer, where={"user": "kim"}) == []


def test_openai_requests_collapse_into_one_demo(read, run_agent):
    messages = convert_to_openai_messages(run_agent())
    records = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            choice = {"index": 0, "finish_reason": "stop", "message": message}
            completion = ChatCompletion(
                id="c", model="m", object="chat.completion", created=TIMESTAMP, choices=[choice]
            )
            records.append({"request": {"messages": messages[:index]}, "response": completion.model_dump()})
    assert read(records).demo.date == read(records[::-1]).demo.date == DATE


@pytest.mark.parametrize("is_chained", [False, True])
def test_openai_responses(read, is_chained):
    reasoning = ResponseReasoningItem(id="rs", type="reasoning", summary=[])
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    answer = ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=[text]
    )
    records, items = [], [{"role": "user", "content": [{"type": "input_text", "text": QUERY}]}]
    for index, calls in enumerate([*ROUNDS, []]):
        requested = [
            ResponseFunctionToolCall(type="function_call", call_id=id, name=name, arguments=json.dumps(args))
            for id, name, args, _ in calls
        ]
        output = [item.model_dump() for item in (reasoning, *(requested or [answer]))]
        previous_id = f"resp_{index - 1}" if is_chained and index else None
        request = {"input": items, "instructions": PROMPT, "previous_response_id": previous_id}
        records.append({"request": request, "response": {"id": f"resp_{index}", "output": output}})
        results = [
            {"type": "function_call_output", "call_id": c[0], "output": json.dumps(c[3])} for c in calls
        ]
        items = results if is_chained else [*items, *output, *results]
    assert read(records).system_prompt == PROMPT


def test_anthropic_messages(read):
    thinking = anthropic.types.ThinkingBlock(type="thinking", thinking="Hmm.", signature="s")
    failed = anthropic.types.ToolUseBlock(type="tool_use", id="bad", name="cancel_order", input={"order": 9})
    messages = [
        {"role": "user", "content": QUERY},
        {"role": "assistant", "content": [thinking, failed]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "bad", "is_error": True}]},
    ]
    for calls in ROUNDS:
        uses = [anthropic.types.ToolUseBlock(type="tool_use", id=c[0], name=c[1], input=c[2]) for c in calls]
        results = [
            {
                "type": "tool_result",
                "tool_use_id": id,
                "content": [{"type": "text", "text": json.dumps(result)}],
            }
            for id, _, _, result in calls
        ]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    response = anthropic.types.Message(
        id="msg",
        type="message",
        role="assistant",
        model="m",
        content=[thinking, {"type": "text", "text": "Done."}],
        usage={"input_tokens": 1, "output_tokens": 1},
    )
    assert Demo.from_messages([*messages, response]).id == EXPECTED.id
    tools = [{"name": "find_orders", "input_schema": {"type": "object"}}]
    request = {"system": [{"type": "text", "text": PROMPT}], "messages": messages, "tools": tools}
    item = read(
        [json.dumps({"request": request, "response": response}, default=lambda model: model.model_dump())]
    )
    assert (item.system_prompt, item.tools) == (PROMPT, tools)


@pytest.mark.parametrize("run_types", [{"llm"}, {"chain"}, {"llm", "chain", "tool"}])
def test_langsmith_runs(read, run_agent, run_types):
    tracer = LangChainTracer(client=(client := Mock()))
    run_agent({"callbacks": [tracer], "metadata": {"tier": "gold"}})
    runs = {}
    for _, _, fields in client.method_calls:
        if run_id := fields.get("id") or fields.get("run_id"):
            runs.setdefault(run_id, {}).update({k: v for k, v in json.loads(dumps_json(fields)).items() if v})
    feedback = {"correct": {"n": 1, "avg": 1.0}}
    exported = [
        Run(**run | {"session_id": uuid.uuid4(), "feedback_stats": feedback}) for run in runs.values()
    ]
    records = [run.model_dump_json() for run in reversed(exported) if run.run_type in run_types]
    item = read(records, where={"tier": "gold", "feedback.correct": 1})
    assert item.demo.date == exported[0].start_time.date()
    if "llm" in run_types:
        assert item.system_prompt == PROMPT
        assert [tool["function"]["name"] for tool in item.tools] == ["find_orders", "cancel_order"]


def record_spans():
    tracer, spans = TracerProvider().get_tracer("test"), []
    history = [{"role": "user", "parts": [{"type": "text", "content": QUERY}]}]
    for calls in [*ROUNDS, []]:
        parts = [
            {"type": "tool_call", "id": id, "name": name, "arguments": args} for id, name, args, _ in calls
        ]
        output = {"role": "assistant", "parts": parts or [{"type": "text", "content": "Done."}]}
        attributes = {
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": PROMPT}]),
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([output]),
            "app.rating": 5,
        }
        spans.append(tracer.start_span("chat", attributes=attributes, start_time=TIMESTAMP * 10**9))
        spans.append(tracer.start_span("execute_tool", attributes={"gen_ai.tool.name": "find_orders"}))
        results = [{"type": "tool_call_response", "id": id, "response": result} for id, _, _, result in calls]
        history += [output, {"role": "tool", "parts": results}]
    for span in spans:
        span.end()
    return spans


@pytest.mark.parametrize(
    "export",
    [lambda spans: [span.to_json() for span in spans], lambda spans: [MessageToDict(encode_spans(spans))]],
    ids=["console", "otlp"],
)
def test_opentelemetry_spans(read, export):
    item = read(export(record_spans()), where={"app.rating": 5})
    assert (item.demo.date, item.system_prompt) == (DATE, PROMPT)


def test_opentelemetry_indexed_attributes(tmp_path):
    attributes = {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": QUERY,
        "gen_ai.completion.0.tool_calls.0.name": FIND["name"],
        "gen_ai.completion.0.tool_calls.0.arguments": json.dumps(FIND["args"]),
    }
    [demo] = read_traces(write_log(tmp_path / "log.jsonl", [{"attributes": attributes}]))
    assert (demo.query, demo.calls) == (QUERY, [FIND])


def test_truncated_span_does_not_lose_its_batch(tmp_path, caplog):
    batch = json.dumps(MessageToDict(encode_spans(record_spans()))).replace('}]}]"', '"', 1)
    assert [demo.id for demo in read_traces(write_log(tmp_path / "log.jsonl", [batch]))] == [EXPECTED.id]
    assert "line 1, span 1" in caplog.text
