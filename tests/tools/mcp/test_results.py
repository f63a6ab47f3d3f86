import json

import pytest

SECRET = 'quoted"secret'
ORDERS = {"orders": [{"id": "B-4"}], "total": 1}


@pytest.fixture(scope="module")
def get_result(load_echo_tools):
    tool = load_echo_tools([{"name": "echo", "inputSchema": {"type": "object"}}], env={"TOKEN": SECRET})[
        "echo"
    ]

    def call_tool(texts, structured, is_error=False):
        content = [{"type": "text", "text": text} for text in texts]
        result = {"content": content, "structuredContent": structured, "isError": is_error}
        return tool.invoke({"type": "tool_call", "id": "1", "name": "echo", "args": {"result": result}})

    return call_tool


@pytest.mark.parametrize("is_error", [False, True])
def test_structured_content_is_shown_with_summary(get_result, is_error):
    message = get_result(["One order."], ORDERS, is_error)
    assert json.loads(message.content) == {"text": "One order.", "structuredContent": ORDERS}
    assert message.status == ("error" if is_error else "success")


def test_structured_content_without_text(get_result):
    assert json.loads(get_result([], ORDERS).content) == ORDERS


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        ([json.dumps(ORDERS)], ORDERS),
        ([json.dumps(dict(reversed(ORDERS.items())), indent=2)], ORDERS),
        (["One order.", json.dumps(ORDERS)], ORDERS),
        ([f"One order:\n```json\n{json.dumps(ORDERS, indent=2)}\n```"], ORDERS),
        (["5"], {"result": 5}),
        (["line 1\nline 2"], {"content": "line 1\nline 2"}),
        (["a", '{"b": 1}'], {"result": ["a", {"b": 1}]}),
        (["Done."], {}),
    ],
)
def test_redundant_structured_content_is_omitted(get_result, texts, structured):
    assert get_result(texts, structured).content == "\n".join(texts)


def test_structured_content_is_redacted(get_result):
    message = get_result([json.dumps(SECRET)], {"token": SECRET, "id": 1})
    expected = {"text": '"[redacted]"', "structuredContent": {"token": "[redacted]", "id": 1}}
    assert json.loads(message.content) == expected
