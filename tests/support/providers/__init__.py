"""Loopback servers that speak each provider's wire format and enforce its rules, for the real clients."""

from support.providers.bedrock import Converse, InvokeModel
from support.providers.chat_completions import ChatCompletions, Mistral
from support.providers.claude import Anthropic
from support.providers.gemini import Gemini
from support.providers.ollama import Ollama
from support.providers.responses import Responses

APIS = {
    "openai": ChatCompletions(),
    "responses": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "converse": Converse(),
    "invoke_model": InvokeModel(),
    "mistral": Mistral(),
    "ollama": Ollama(),
}
