"""Claude on Amazon Bedrock, through the Converse API and through InvokeModel."""

import base64
import json
import struct
import zlib

from langchain_aws import ChatBedrock, ChatBedrockConverse
from support.providers import claude, rules, server

MODEL_ID = "us.anthropic.claude-sonnet-5-5"
CREDENTIALS = {
    "region_name": "us-east-1",
    "aws_access_key_id": "dummy",
    "aws_secret_access_key": server.API_KEY,
}
ERROR_TYPES = {400: "ValidationException", 429: "ThrottlingException", 503: "ServiceUnavailableException"}


class _Bedrock(claude.Anthropic):
    def render_error(self, failure):
        response = server.encode_json({"message": failure.message})
        response.headers["x-amzn-ErrorType"] = ERROR_TYPES.get(failure.status, "AccessDeniedException")
        return response


class InvokeModel(_Bedrock):
    # The model and streaming are chosen by the URL. See anthropic.lib.bedrock._client._prepare_options.
    body_keys = claude.Anthropic.body_keys - {"model", "stream"} | {"anthropic_version"}

    def create_model(self, url, model=MODEL_ID, **options):
        return ChatBedrock(model=model, endpoint_url=url, max_tokens=4096, **CREDENTIALS, **options)

    def parse_request(self, path, body):
        return super().parse_request(path, body) | {"stream": path.endswith("stream")}

    def render_reply(self, request, reply, calls):
        counts = {
            "input": server.INPUT_TOKENS - server.CACHED_TOKENS,
            "cache-read-input": server.CACHED_TOKENS,
            "output": server.OUTPUT_TOKENS,
        }
        if not request["stream"]:
            response = server.encode_json(claude.build_message(request, reply, calls))
            response.headers |= {f"x-amzn-bedrock-{kind}-token-count": n for kind, n in counts.items()}
            return response
        events = claude.build_events(request, reply, calls)
        names = ("inputTokenCount", "cacheReadInputTokenCount", "outputTokenCount")
        events[-1]["amazon-bedrock-invocationMetrics"] = dict(zip(names, counts.values(), strict=True))
        chunks = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
        return _encode_event_stream(("chunk", {"bytes": chunk}) for chunk in chunks)


class Converse(_Bedrock):
    """botocore itself validates the keys of the body and of each block."""

    rules = (*claude.CLAUDE_RULES, rules.alternates_roles)  # github.com/langgenius/dify/issues/9294
    call_id_pattern = "[a-zA-Z0-9_.:-]{1,64}"  # The shape ToolUseId of botocore's bedrock-runtime

    def create_model(self, url, model=MODEL_ID, **options):
        return ChatBedrockConverse(model=model, endpoint_url=url, **CREDENTIALS, **options)

    def parse_request(self, path, body):
        system_texts = server.list_texts(body.get("system"))
        messages = [server.create_message("system", system_texts)] if system_texts else []
        for message in body["messages"]:
            messages += claude.parse_blocks(message["role"], list(map(_parse_block, message["content"])))
        specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", [])]
        return {
            "messages": messages,
            "tools": [server.create_tool(spec["name"], spec["inputSchema"]["json"]) for spec in specs],
            "temperature": body.get("inferenceConfig", {}).get("temperature"),
            "is_thinking": claude.is_thinking(path, body.get("additionalModelRequestFields", {})),
            "stream": path.endswith("stream"),
        }

    def render_reply(self, request, reply, calls):
        message = claude.build_message(request, reply, calls)
        blocks, stop_reason = message["content"], message["stop_reason"]
        if not request["stream"] and any(isinstance(call["args"], str) for call in calls):
            blocks, stop_reason = blocks[:1], "malformed_tool_use"
        usage = {
            "inputTokens": server.INPUT_TOKENS - server.CACHED_TOKENS,
            "cacheReadInputTokens": server.CACHED_TOKENS,
            "outputTokens": server.OUTPUT_TOKENS,
            "totalTokens": server.INPUT_TOKENS + server.OUTPUT_TOKENS,
        }
        metadata = {"usage": usage, "metrics": {"latencyMs": 1}}
        if not request["stream"]:
            output = {"message": {"role": "assistant", "content": list(map(_render_block, blocks))}}
            return server.encode_json({"output": output, "stopReason": stop_reason} | metadata)
        events = [("messageStart", {"role": "assistant"})]
        for index, block in enumerate(blocks):
            events += [(name, event | {"contentBlockIndex": index}) for name, event in _stream_block(block)]
        events += [("messageStop", {"stopReason": stop_reason}), ("metadata", metadata)]
        return _encode_event_stream(events)


def _parse_block(block):
    match block:
        case {"toolUse": use}:
            return {"type": "tool_use", "id": use["toolUseId"], "name": use["name"], "input": use["input"]}
        case {"toolResult": result}:
            return {"type": "tool_result", "tool_use_id": result["toolUseId"], "content": result["content"]}
        case {"reasoningContent": {"reasoningText": reasoning}}:
            return {
                "type": "thinking",
                "thinking": reasoning["text"],
                "signature": reasoning.get("signature"),
            }
    return block | {"type": "text"}


def _render_block(block):
    match block:
        case {"type": "tool_use"}:
            return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
        case {"thinking": text, "signature": signature}:
            return {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}
    return {"text": block["text"]}


def _stream_block(block):
    match block:
        case {"type": "tool_use"}:
            yield (
                "contentBlockStart",
                {"start": {"toolUse": {"toolUseId": block["id"], "name": block["name"]}}},
            )
            deltas = [{"toolUse": {"input": server.encode_arguments({"args": block["input"]})}}]
        case {"thinking": text, "signature": signature}:
            deltas = [{"reasoningContent": {"text": text}}, {"reasoningContent": {"signature": signature}}]
        case _:
            deltas = [{"text": token} for token in server.split_tokens(block["text"])]
    yield from (("contentBlockDelta", {"delta": delta}) for delta in deltas)
    yield "contentBlockStop", {}


def _encode_event_stream(events):
    """Return pairs of an event type and a payload in the binary framing that botocore.eventstream reads."""
    frames = []
    for event_type, document in events:
        fields = {b":event-type": event_type.encode(), b":message-type": b"event"}
        headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
        payload = json.dumps(document).encode()
        prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
        frames.append(_append_checksum(_append_checksum(prelude) + headers + payload))
    return server.Response("application/vnd.amazon.eventstream", b"".join(frames))


def _append_checksum(data):
    return data + struct.pack(">I", zlib.crc32(data))
