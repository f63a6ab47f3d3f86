"""Gemini's generateContent API. The first call of each reply has a thought signature."""

import base64
from itertools import takewhile

from langchain_google_genai import ChatGoogleGenerativeAI
from support.providers import rules, server

SIGNATURE = base64.b64encode(b"signed").decode()


def keeps_thought_signatures(request, api):
    """In the current turn, the first call of each reply has its signature.

    Gemini also accepts a placeholder, which the client inserts. This server does not, so that a loss shows.
    """
    turn = takewhile(lambda message: message["role"] != "user", reversed(request["messages"]))
    replies = [message for message in turn if message["calls"] and message["calls"][0]["name"] != "unknown"]
    return all(reply["signatures"][0] == SIGNATURE for reply in replies)


def has_string_enums(request, api):
    schemas = [schema for schema in rules.list_subschemas(request) if "enum" in schema]
    return all(s.get("type") == "STRING" and all(isinstance(v, str) for v in s["enum"]) for s in schemas)


class Gemini(server.Api):
    """google-genai itself validates the keys of the body and of each schema."""

    rules = (
        rules.answers_every_call,  # github.com/diegosouzapw/OmniRoute/issues/1412
        rules.matches_tool_name_format,  # google.genai.types.FunctionDeclaration.name
        rules.ends_with_input,  # ChatGoogleGenerativeAI._prepare_request
        rules.has_items_in_arrays,  # github.com/cline/cline/issues/7339
        has_string_enums,  # github.com/thClaws/thClaws/issues/172, decolua/9router/pull/380
        keeps_thought_signatures,  # github.com/ADORSYS-GIS/ai-helm/issues/75
    )
    tool_name_pattern = "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}"

    def create_model(self, url, model="gemini-3.1-pro-preview", **options):
        return ChatGoogleGenerativeAI(
            model=model, base_url=url, api_key=server.API_KEY, vertexai=False, **options
        )

    def parse_request(self, path, body):
        system_texts = server.list_texts(body.get("systemInstruction", {}).get("parts"))
        messages = [server.create_message("system", system_texts)] if system_texts else []
        for content in body["contents"]:
            messages += _parse_content(content)
        declarations = [d for tool in body.get("tools", []) for d in tool["functionDeclarations"]]
        return {
            "messages": messages,
            "tools": [
                server.create_tool(d["name"], _rename_keys(d.get("parameters", {}))) for d in declarations
            ],
            "temperature": body.get("generationConfig", {}).get("temperature"),
            "stream": "streamGenerateContent" in path,
        }

    def render_reply(self, request, reply, calls):
        finish_reason = "STOP" if reply.finish_reason == "stop" else reply.finish_reason
        if any(isinstance(call["args"], str) for call in calls):
            calls, finish_reason = [], "MALFORMED_FUNCTION_CALL"
        call_parts = [{"functionCall": call} for call in calls]
        for part in call_parts[:1]:
            part["thoughtSignature"] = SIGNATURE
        texts = server.split_tokens(reply.text) if request["stream"] else filter(None, [reply.text])
        text_parts = [{"text": text} for text in texts]
        usage = {
            "promptTokenCount": server.INPUT_TOKENS,
            "cachedContentTokenCount": server.CACHED_TOKENS,
            "candidatesTokenCount": server.OUTPUT_TOKENS,
            "totalTokenCount": server.INPUT_TOKENS + server.OUTPUT_TOKENS,
        }
        last_parts = call_parts if request["stream"] else text_parts + call_parts
        last_chunk = _build_chunk(last_parts, finishReason=finish_reason) | {"usageMetadata": usage}
        if finish_reason == "BLOCKED_PROMPT":
            last_chunk = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
        if request["stream"]:
            return server.encode_events([*(_build_chunk([part]) for part in text_parts), last_chunk])
        return server.encode_json(last_chunk)

    def render_error(self, failure):
        return server.encode_json({"error": {"code": failure.status, "message": failure.message}})


def _parse_content(content):
    """The client sends no call ids, so a result is matched to a call by the tool's name."""
    parts = content["parts"]
    if responses := [part["functionResponse"] for part in parts if "functionResponse" in part]:
        texts = ([str(r["response"].get("output", r["response"]))] for r in responses)
        return [server.create_message("tool", next(texts), call_id=r["name"]) for r in responses]
    functions = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [server.create_call(f["name"], f["name"], f.get("args", {})) for f in functions]
    signatures = [part.get("thoughtSignature") for part in parts if "functionCall" in part]
    role = "assistant" if content["role"] == "model" else "user"
    return [server.create_message(role, server.list_texts(parts), calls, signatures=signatures)]


def _rename_keys(value):
    """The API accepts both `any_of`, which the client sends, and `anyOf`."""
    if isinstance(value, dict):
        return {key.replace("any_of", "anyOf"): _rename_keys(item) for key, item in value.items()}
    return list(map(_rename_keys, value)) if isinstance(value, list) else value


def _build_chunk(parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}]}
