"""Truncating long tool results."""

import json

import pytest
from langchain_core.messages import ToolMessage

from self_demos.tools.results import truncate_result

RECORDS = [{"number": number, "labels": ["ü"] * 9, "title": "x" * 50} for number in range(22)]


def truncate(content, max_chars=1000):
    return truncate_result(ToolMessage(content, tool_call_id="1"), max_chars)


@pytest.mark.parametrize("keys", [[], ["items"], ["body", "data"]])
def test_json_loses_whole_records(keys):
    value = RECORDS
    for key in reversed(keys):
        value = {"total": 22, key: value}
    text = truncate(json.dumps(value, indent=2)).text
    value = json.loads(text)
    for key in keys:
        assert value["total"] == 22
        value = value[key]
    assert (value[:-1], len(text) <= 1000) == (RECORDS[:7], True)
    assert value[-1].startswith("15 more of 22 records omitted")


def test_list_within_an_oversized_record_is_limited():
    [page] = json.loads(truncate(json.dumps([{"rows": RECORDS}])).text)
    assert page["rows"][:-1] == RECORDS[:7]


@pytest.mark.parametrize("text", ["x" * 5000, json.dumps({"log": "x" * 5000}), "[" * 5000])
def test_other_text_is_truncated_with_a_notice(text):
    assert truncate(text).text.startswith(f"{text[:1000]}\n[Truncated to the first 1,000 of 5,0")


def test_image_is_kept():
    image = {"type": "image", "base64": "AA==", "mime_type": "image/png"}
    assert truncate([{"type": "text", "text": "x" * 5000}, image]).content[1:] == [image]
