"""Ollama's native chat API, which leaves the order of messages to each model's template."""

import json

from langchain_ollama import ChatOllama
from support.providers import rules, server


class Ollama(server.Api):
    rules = (rules.has_object_arguments,)  # ollama.Message.ToolCall.Function.arguments

    def create_model(self, url, model="qwen3", **options):
        return ChatOllama(model=model, base_url=url, **options)

    def parse_request(self, path, body):
        return {
            "messages": list(map(_parse_message, body["messages"])),
            "tools": body.get("tools", []),
            "temperature": body.get("options", {}).get("temperature"),
            "stream": body.get("stream", True),
        }

    def render_reply(self, request, reply, calls):
        tool_calls = [
            {"function": {"name": c["name"], "arguments": c["args"] if isinstance(c["args"], dict) else {}}}
            for c in calls
        ]
        messages = [{"content": token} for token in server.split_tokens(reply.text)]
        messages += [{"content": "", "tool_calls": tool_calls}] if calls else []
        chunks = [{"message": {"role": "assistant"} | message, "done": False} for message in messages]
        counts = {"prompt_eval_count": server.INPUT_TOKENS, "eval_count": server.OUTPUT_TOKENS}
        end = {
            "message": {"role": "assistant", "content": ""},
            "done": True,
            "done_reason": reply.finish_reason,
        }
        lines = (json.dumps({"model": request["body"]["model"]} | chunk) for chunk in [*chunks, end | counts])
        return server.Response("application/x-ndjson", "\n".join(lines).encode())

    def render_error(self, failure):
        return server.encode_json({"error": failure.message})


def _parse_message(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    calls = [server.create_call(None, function["name"], function["arguments"]) for function in functions]
    return server.create_message(message["role"], server.list_texts(message.get("content")), calls)
