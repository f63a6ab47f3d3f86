"""Calls that open models write as text."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from self_demos.tools.markup import find_calls_in_prose, find_malformed_call, is_markup_prefix, parse_markup

NAMES = {"stock"}
CALL = {"name": "stock", "args": {"item": "a, b"}}
ARGS = json.dumps(CALL["args"])
HERMES = f'{{"name": "stock", "arguments": {ARGS}}}'
LLAMA = f'{{"name": "stock", "parameters": {ARGS}}}'
QWEN = "<function=stock>\n<parameter=item>\na, b\n</parameter>\n</function>"
TWO_CALLS = [
    f"<tool_call>\n{HERMES}\n</tool_call>\n<tool_call>{HERMES}<tool_call>",
    f"<tool_call>\n{QWEN}\n</tool_call>\n<tool_call>\n{QWEN}\n</tool_call>",
    f"{QWEN}\n{QWEN}\n</tool_call>",
    f"<|python_tag|>{LLAMA}; {LLAMA}<|eom_id|>",
    f"<function=stock>{ARGS}</function>" * 2,
    f"[TOOL_CALLS] [{HERMES}, {HERMES}]",
    f"[TOOL_CALLS]stock[ARGS]{ARGS}[TOOL_CALLS]stock{ARGS}",
    json.dumps([{"name": "stock", "arguments": ARGS}] * 2),
    "[stock(item=\"a, b\"), stock(item='a, b')]",
    '**Calls:** [stock(item="a, b"), stock(item="a, b")]',
]
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize("text", TWO_CALLS)
@pytest.mark.parametrize(
    "reasoning", ["", f"<think>Or {HERMES}?</think>", f"Or <tool_call>{HERMES}?\n</think>\n\n"]
)
def test_whole_reply_parses(text, reasoning):
    assert parse_markup(f"{reasoning}{text}\n", NAMES) == [CALL, CALL]


@pytest.mark.parametrize("text", TWO_CALLS)
def test_every_prefix_of_markup_is_buffered(text):
    assert all(is_markup_prefix(text[:length]) for length in range(len(text)))


@pytest.mark.parametrize("text", TWO_CALLS)
@pytest.mark.parametrize(
    "template",
    ["Like this:\n{}", "{}\nShall I?", "```\n{}\n```", "`{}`", "<think>{}", "<think>{}</think>No."],
)
def test_markup_beside_other_text_is_not_a_call(text, template):
    assert parse_markup(template.format(text), NAMES) == []


@pytest.mark.parametrize("text", [*TWO_CALLS, "[Row(id=1)]", "[Row(1)]", "[]", '{"name": "Ada"}'])
def test_markup_for_an_unknown_tool_is_not_a_call(text):
    assert (parse_markup(text, {"other"}), find_malformed_call(text, {"other"})) == ([], None)


def test_tool_definition_is_not_a_call():
    assert (
        parse_markup('{"name": "stock", "description": "Stock.", "parameters": {"type": "object"}}', NAMES)
        == []
    )


@seeded
@given(
    st.lists(
        st.sampled_from(
            [
                *'[]{}(),:="\n 1',
                "stock",
                "stock(",
                "a=",
                "<tool_call>",
                "</tool_call>",
                "[TOOL_CALLS]",
                '{"name": "stock"',
                '"arguments"',
                "<function=stock>",
                "</function>",
                "<think>",
            ]
        )
    )
)
def test_arbitrary_text_gives_only_well_formed_calls(pieces):
    text = "".join(pieces)
    calls = parse_markup(text, NAMES)
    assert all(
        call["name"] == "stock" and type(call["args"]) is dict
        for call in [*calls, *find_calls_in_prose(text, NAMES)]
    )
    assert not (find_malformed_call(text, NAMES) and calls)
