"""OpenAI's Chat Completions API, and Mistral's variant of it."""

import uuid

from langchain_mistralai import ChatMistralAI
from langchain_openai import ChatOpenAI
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from support.providers import rules, server

OPENAI_RULES = (
    rules.allows_body_keys,  # The request types in openai.types
    rules.allows_block_types,  # The same
    rules.answers_every_call,  # github.com/agno-agi/agno/issues/3105, bytedance/trae-agent/issues/245
    rules.matches_tool_name_format,  # openai.types.shared_params.FunctionDefinition.name
    rules.has_plain_object_root,  # github.com/nspady/google-calendar-mcp/issues/39
    rules.has_items_in_arrays,  # github.com/sigoden/aichat/pull/1049
)


class ChatCompletions(server.Api):
    rules = OPENAI_RULES
    body_keys = frozenset(CompletionCreateParamsStreaming.__annotations__)
    block_types = frozenset({"text", "refusal"})
    tool_name_pattern = "[a-zA-Z0-9_-]{1,64}"

    def create_model(self, url, model="gpt-4.1", **options):
        return ChatOpenAI(model=model, base_url=url, api_key=server.API_KEY, **options)

    def parse_request(self, path, body):
        contents = [message.get("content") for message in body["messages"]]
        return {
            "messages": list(map(_parse_message, body["messages"])),
            "block_types": [b["type"] for content in contents if isinstance(content, list) for b in content],
            "tools": body.get("tools", []),
            "temperature": body.get("temperature"),
            "stream": body.get("stream", False),
        }

    def render_reply(self, request, reply, calls):
        tool_calls = [
            {
                "index": index,
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": server.encode_arguments(call)},
            }
            for index, call in enumerate(calls)
        ]
        message = {"role": "assistant", "content": reply.text, "refusal": reply.refusal}
        message |= {"tool_calls": tool_calls} if calls else {}
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 0, "model": request["body"]["model"]}
        usage = {
            "prompt_tokens": server.INPUT_TOKENS,
            "completion_tokens": server.OUTPUT_TOKENS,
            "total_tokens": server.INPUT_TOKENS + server.OUTPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": server.CACHED_TOKENS},
        }
        if not request["stream"]:
            choice = {"message": message, "finish_reason": reply.finish_reason}
            choices = [choice | {"index": index} for index in range(request["body"].get("n", 1))]
            return server.encode_json(envelope | {"choices": choices, "usage": usage})
        deltas = [message | {"content": ""}, *({"content": t} for t in server.split_tokens(reply.text))]
        chunks = [envelope | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        last_choice = {"index": 0, "delta": {"content": ""}, "finish_reason": reply.finish_reason}
        last_chunk = envelope | {
            "choices": [last_choice],
            "usage": usage if self.streams_usage(request) else None,
        }
        return server.encode_events([*chunks, last_chunk])

    def streams_usage(self, request):
        return request["body"].get("stream_options", {}).get("include_usage")


class Mistral(ChatCompletions):
    rules = (
        rules.allows_body_keys,  # github.com/editor-code-assistant/eca/issues/231
        rules.allows_block_types,  # langchain_mistralai._compat
        rules.answers_every_call,  # github.com/partITech/php-mistral/issues/57
        rules.matches_call_id_format,  # github.com/langchain-ai/langchain/pull/24668
        rules.has_reply_after_results,  # github.com/pipecat-ai/pipecat-flows/issues/178
        rules.ends_with_input,  # github.com/0xPlaygrounds/rig/pull/1130
    )
    body_keys = frozenset(
        {"model", "messages", "temperature", "top_p", "max_tokens", "stream", "tools", "tool_choice", "n"}
    )
    block_types = frozenset({"text", "thinking"})
    call_id_pattern = "[a-zA-Z0-9]{9}"

    def create_model(self, url, model="mistral-large-latest", **options):
        return ChatMistralAI(model=model, base_url=url, api_key=server.API_KEY, **options)

    def streams_usage(self, request):
        return True


def _parse_message(message):
    calls = [
        server.create_call(
            c["id"], c["function"]["name"], server.decode_arguments(c["function"]["arguments"])
        )
        for c in message.get("tool_calls", [])
    ]
    texts = server.list_texts(message.get("content"))
    return server.create_message(message["role"], texts, calls, message.get("tool_call_id"))
