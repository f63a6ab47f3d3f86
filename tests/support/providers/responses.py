"""OpenAI's Responses API, with a reasoning item before each reply."""

import uuid
from itertools import pairwise

from langchain_openai import ChatOpenAI
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from support.providers import server
from support.providers.chat_completions import OPENAI_RULES


def keeps_item_after_reasoning(request, api):
    """A reasoning item is followed by the output item that it led to."""
    items = [*request["body"]["input"], {}]
    return all(
        following.get("type") == "function_call" or following.get("role") == "assistant"
        for item, following in pairwise(items)
        if item.get("type") == "reasoning"
    )


class Responses(server.Api):
    rules = (*OPENAI_RULES, keeps_item_after_reasoning)  # github.com/openai/openai-node/issues/1567
    body_keys = frozenset(ResponseCreateParamsStreaming.__annotations__)
    block_types = frozenset({"message", "reasoning", "function_call", "function_call_output"})
    tool_name_pattern = "[a-zA-Z0-9_-]{1,64}"

    def create_model(self, url, model="gpt-5.4-mini", **options):
        return ChatOpenAI(
            model=model, base_url=url, api_key=server.API_KEY, use_responses_api=True, **options
        )

    def parse_request(self, path, body):
        messages = []
        for item in body["input"]:
            match item:
                case {"type": "function_call"}:
                    if messages[-1]["role"] != "assistant":
                        messages.append(server.create_message("assistant"))
                    args = server.decode_arguments(item["arguments"])
                    messages[-1]["calls"].append(server.create_call(item["call_id"], item["name"], args))
                case {"type": "function_call_output"}:
                    texts = server.list_texts(item["output"])
                    messages.append(server.create_message("tool", texts, call_id=item["call_id"]))
                case {"role": role}:
                    messages.append(server.create_message(role, server.list_texts(item["content"])))
        return {
            "messages": messages,
            "block_types": [item.get("type", "message") for item in body["input"]],
            "tools": [server.create_tool(tool["name"], tool["parameters"]) for tool in body.get("tools", [])],
            "temperature": body.get("temperature"),
            "stream": body.get("stream", False),
        }

    def render_reply(self, request, reply, calls):
        is_complete = reply.finish_reason == "stop"
        response = {
            "id": _create_id("resp"),
            "object": "response",
            "created_at": 0,
            "model": request["body"]["model"],
            "output": _build_items(reply, calls),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "status": "completed" if is_complete else "incomplete",
            "incomplete_details": None if is_complete else {"reason": reply.finish_reason},
            "usage": {
                "input_tokens": server.INPUT_TOKENS,
                "output_tokens": server.OUTPUT_TOKENS,
                "total_tokens": server.INPUT_TOKENS + server.OUTPUT_TOKENS,
                "input_tokens_details": {"cached_tokens": server.CACHED_TOKENS},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }
        if not request["stream"]:
            return server.encode_json(response)
        events = [
            {"type": "response.created", "response": response | {"output": [], "status": "in_progress"}}
        ]
        for index, item in enumerate(response["output"]):
            events += [event | {"output_index": index, "item_id": item["id"]} for event in _stream_item(item)]
        return server.encode_events(
            [*events, {"type": f"response.{response['status']}", "response": response}]
        )


def _build_items(reply, calls):
    items = [{"type": "reasoning", "id": _create_id("rs"), "summary": [], "encrypted_content": "opaque"}]
    if reply.text or reply.refusal:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        content = [{"type": "refusal", "refusal": reply.refusal} if reply.refusal else text]
        items.append({"type": "message", "id": _create_id("msg"), "role": "assistant", "content": content})
    for call in calls:
        item = {"type": "function_call", "id": _create_id("fc"), "call_id": call["id"], "name": call["name"]}
        items.append(item | {"arguments": server.encode_arguments(call)})
    return items


def _stream_item(item):
    empty_fields = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
    yield {"type": "response.output_item.added", "item": item | empty_fields}
    match item:
        case {"arguments": arguments}:
            yield {"type": "response.function_call_arguments.delta", "delta": arguments}
        case {"content": [{"refusal": refusal}]}:
            yield {"type": "response.refusal.done", "content_index": 0, "refusal": refusal}
        case {"content": [{"text": text}]}:
            for token in server.split_tokens(text):
                yield {"type": "response.output_text.delta", "content_index": 0, "delta": token}
            yield {"type": "response.output_text.done", "content_index": 0, "text": text}
    yield {"type": "response.output_item.done", "item": item}


def _create_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"
