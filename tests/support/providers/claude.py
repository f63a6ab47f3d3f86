"""Anthropic's Messages API. Every reply starts with a thinking block that is bound to its prefix."""

import uuid

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from langchain_anthropic import ChatAnthropic
from support.providers import rules, server

THINKING_TEXT = "Let me see."
CLAUDE_RULES = (
    rules.answers_every_call,  # github.com/anthropics/claude-code/issues/8210
    rules.has_object_arguments,  # anthropic.types.ToolUseBlockParam.input
    rules.matches_call_id_format,  # langchain_anthropic.chat_models._TOOL_CALL_ID_PATTERN
    rules.has_unique_call_ids,  # The API's error "`tool_use` ids must be unique"
    rules.matches_tool_name_format,  # The shape ToolName of botocore's bedrock-runtime
    rules.has_no_empty_content,  # github.com/NousResearch/hermes-agent/pull/60628
    rules.keeps_thinking_prefix,  # platform.claude.com/docs/build-with-claude/preserved-thinking
    rules.has_default_temperature_with_thinking,  # ChatAnthropic._assert_valid_model_configuration
    rules.has_plain_object_root,  # github.com/anthropics/claude-code/issues/5319
    rules.has_valid_schemas,  # github.com/openclaw/openclaw/issues/98588
    rules.matches_property_name_format,  # github.com/beautyfree/appstore-connect-mcp/issues/2
)


class Anthropic(server.Api):
    rules = (
        *CLAUDE_RULES,
        rules.allows_body_keys,  # anthropic.types.MessageCreateParams, and langchain_anthropic._sdk_compat
        rules.allows_block_types,  # anthropic.types.ContentBlockParam
    )
    body_keys = frozenset({*MessageCreateParamsStreaming.__annotations__, "temperature"})
    block_types = frozenset({"text", "thinking", "redacted_thinking", "tool_use", "tool_result"})
    call_id_pattern = "[a-zA-Z0-9_-]+"
    tool_name_pattern = "[a-zA-Z0-9_-]{1,64}"

    def create_model(self, url, model="claude-sonnet-5-5", **options):
        return ChatAnthropic(model=model, base_url=url, api_key=server.API_KEY, max_tokens=4096, **options)

    def parse_request(self, path, body):
        system_texts = server.list_texts(body.get("system"))
        messages = [server.create_message("system", system_texts)] if system_texts else []
        block_types = []
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            messages += parse_blocks(message["role"], blocks)
            block_types += [block["type"] for block in blocks]
        return {
            "messages": messages,
            "block_types": block_types,
            "tools": [
                server.create_tool(tool["name"], tool["input_schema"]) for tool in body.get("tools", [])
            ],
            "temperature": body.get("temperature"),
            "is_thinking": is_thinking(body.get("model", path), body),
            "stream": body.get("stream", False),
        }

    def render_reply(self, request, reply, calls):
        if request["stream"]:
            return server.encode_events(build_events(request, reply, calls))
        return server.encode_json(build_message(request, reply, calls))


def is_thinking(model_name, options):
    return "claude-sonnet-5-5" in model_name or "thinking" in options


def parse_blocks(role, blocks):
    """Return one message of content blocks in the common form, where each result is a message of its own."""
    results = [
        server.create_message("tool", server.list_texts(b["content"]), call_id=b["tool_use_id"])
        for b in blocks
        if b["type"] == "tool_result"
    ]
    calls = [server.create_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
    # A signature is invalid for any other text too.
    signatures = [b["thinking"] == THINKING_TEXT and b.get("signature") for b in blocks if "thinking" in b]
    message = server.create_message(role, server.list_texts(blocks), calls, signatures=signatures)
    return results if results and not message["texts"] else [*results, message]


def build_message(request, reply, calls):
    blocks = [{"type": "thinking", "thinking": THINKING_TEXT, "signature": server.sign_prefix(request)}]
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    for call in calls:  # Only a stream can carry malformed input.
        args = call["args"] if request["stream"] or isinstance(call["args"], dict) else {}
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": args}
        blocks.append(block | {"caller": {"type": "direct"}})
    default_reason = "tool_use" if calls else "end_turn"
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "content": blocks,
        "stop_reason": default_reason if reply.finish_reason == "stop" else reply.finish_reason,
        "usage": {
            "input_tokens": server.INPUT_TOKENS - server.CACHED_TOKENS,
            "cache_read_input_tokens": server.CACHED_TOKENS,
            "output_tokens": server.OUTPUT_TOKENS,
        },
    }


def build_events(request, reply, calls):
    message = build_message(request, reply, calls)
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        empty_fields, deltas = _split_block(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty_fields})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": message["usage"],
    }
    return [*events, end, {"type": "message_stop"}]


def _split_block(block):
    """Return the fields that are empty at the start of a streamed block, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": t} for t in server.split_tokens(block["text"])]
    if block["type"] == "tool_use":
        text = server.encode_arguments({"args": block["input"]})
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in (text[:3], text[3:])]
    keys = ("thinking", "signature")
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
