"""Demos with steps: the model, the store's migration, files and adapters."""

import json
from datetime import date

import pytest
from pydantic import ValidationError

from self_demos.memory import Demo, read_demos, write_demos
from self_demos.memory.provenance import trace_arguments

from .builders import HashEmbeddings, build_demo, load_format_1_store, run_sql

FIND = {"name": "find", "args": {"name": "Ada"}}
CANCEL = {"name": "cancel", "args": {"id": 7041, "notify": "sms"}}
SEQUENCE = Demo(
    query="Cancel Ada's order tomorrow",
    steps=[{"calls": [FIND], "results": [[{"id": 7041}]]}, {"calls": [CANCEL]}],
    date=date(2027, 1, 4),
)


def test_single_step_without_results_is_a_plain_demo():
    plain, stepped = Demo(query="Q", calls=[FIND]), Demo(query="Q", steps=[{"calls": [FIND]}])
    assert (stepped, stepped.id, plain.steps[0].calls) == (plain, plain.id, [FIND])
    assert set(stepped.model_dump()) == {"query", "calls", "answer", "source", "topic", "pinned"}


def test_sequence_lists_its_calls_and_has_its_own_id():
    assert SEQUENCE.calls == [FIND, CANCEL]
    assert SEQUENCE.id != Demo(query=SEQUENCE.query, calls=SEQUENCE.calls).id
    assert Demo(**json.loads(json.dumps(SEQUENCE.model_dump()))) == SEQUENCE


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"calls": [CANCEL], "steps": [{"calls": [FIND]}]}, "only one of the two"),
        ({"steps": [{"calls": [FIND], "results": [1, 2]}]}, "1 calls and 2 results"),
        ({"steps": [{"calls": []}]}, "at least 1"),
    ],
)
def test_inconsistent_steps_are_rejected(fields, message):
    with pytest.raises(ValidationError, match=message):
        Demo(query="Q", **fields)


def test_each_argument_is_traced():
    assert [(a.path, a.origin, a.supplier) for a in trace_arguments(SEQUENCE)] == [
        ("name", "query", None),
        ("id", "result", "find"),
        ("notify", "constant", None),
    ]


def test_sequence_is_stored_under_its_final_tool(open_replica):
    open_replica().add([SEQUENCE])
    assert open_replica().list(topics=["cancel"]) == [SEQUENCE.model_copy(update={"topic": "cancel"})]


def test_files_and_adapters_carry_steps(sqlite_memory, tmp_path):
    write_demos([SEQUENCE], tmp_path / "demos.jsonl")
    assert read_demos(tmp_path / "demos.jsonl") == [SEQUENCE]
    sqlite_memory.add([SEQUENCE])
    [document] = sqlite_memory.as_retriever().invoke("cancel")
    assert Demo(query=document.page_content, **document.metadata).id == SEQUENCE.id
    [example] = sqlite_memory.as_example_selector().select_examples({"input": "cancel"})
    assert example["answer"] == '[find(name="Ada")]\nResult: [{"id": 7041}]\n[cancel(id=7041, notify="sms")]'


def test_migration_keeps_ids_pins_deletions_and_the_ledger(open_replica, url):
    load_format_1_store(url)
    memory = open_replica(HashEmbeddings(size=4))
    assert [(demo.id, demo.pinned) for demo in memory.list()] == [("c601b00e1ff42feb", True)]
    assert memory.add([build_demo("Where is Rome?", source="generated")]) == []
    assert [call["result"] for call in memory.ledger.export("zoë")] == ["paid"]
    assert [demo.id for demo in memory.add([SEQUENCE], "zoë")] == [SEQUENCE.id]
    assert memory.search("What is 2 + 2?", 1, "zoë") == [
        Demo(query="What is 2 + 2?", answer="4", topic="math")
    ]
    assert memory.feedback.get_stats("zoë") == {}
    assert run_sql(url, "SELECT format FROM self_demos_store") == [(3,)]
