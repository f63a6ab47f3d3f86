"""The call list syntax."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from self_demos.tools.syntax import MalformedCallError, format_calls, parse_calls

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
calls = st.fixed_dictionaries(
    {
        "name": st.from_regex(r"[a-z_][a-z0-9_.-]{0,8}", fullmatch=True),
        "args": st.dictionaries(st.from_regex(r"[a-z\[\] $-]{1,8}", fullmatch=True), values, max_size=3),
    }
)


@seeded
@given(st.lists(calls, min_size=1, max_size=3))
def test_formatted_calls_round_trip(call_list):
    assert parse_calls(format_calls(call_list)) == call_list


@seeded
@given(
    st.lists(
        st.sampled_from([*"[](){},='\"\\\n f1", "f(", "a=", "<tool_call>", '{"name"', '"arguments"', ":"])
    )
)
def test_arbitrary_text_parses_or_raises(pieces):
    try:
        parsed = parse_calls("".join(pieces))
    except MalformedCallError:
        return
    assert all(isinstance(call["name"], str) and isinstance(call["args"], dict) for call in parsed)


@pytest.mark.parametrize(
    "text",
    [
        '[f(from="a, b", n=1)]',
        """["f(from='a, b', n=1)"]""",
        r'["f(from=\"a, b\", n=1)"]',
        '["f(from="a, b", n=1)"]',
        'Let me look.\n\n**Function Calls:** [f(from = "a, b", n = 1,)]\nThat should do.',
        '```python\nf(from="a, b", n=1)\n```',
    ],
)
def test_list_variants_parse(text):
    assert parse_calls(text) == [{"name": "f", "args": {"from": "a, b", "n": 1}}]


@pytest.mark.parametrize(
    "text", ["", "f(x=2) is 4.", "I called f(x=2).", "[1, 2]", "[Oslo(city)](url)", '{"name": "Ada"}']
)
def test_prose_has_no_calls(text):
    assert parse_calls(text) == []


@pytest.mark.parametrize(
    "text",
    [
        '[f("x")]',
        '[f(a="x',
        "[f(a=g(b=1))]",
        "[f(a=__import__('os'))]",
        "[f(a=" + "[" * 9999,
        "[f(a=1), g(b=",
    ],
)
def test_malformed_call_raises(text):
    with pytest.raises(MalformedCallError):
        parse_calls(text)
