"""The peers of `catalogue.py`, and a model whose replies a function computes."""

import json
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import LLMToolSelectorMiddleware
from langchain.agents.middleware.tool_search import BM25ToolRetriever, EmbeddingToolRetriever
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.store.memory import InMemoryStore

from self_demos.models.choice import choose_model
from self_demos.tools.names import split_words

type Schema = dict[str, Any]
type Search = Callable[[str], list[str]]

MAX_OFFERED = 12
SEARCH_LIMIT = MAX_OFFERED - 1
"""A peer that searches also offers its search tool."""


class ScriptedModel(BaseChatModel):
    reply: Callable[[list[BaseMessage], list[Schema]], AIMessage] = lambda *_: AIMessage("Done.")

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        return ChatResult(
            generations=[ChatGeneration(message=self.reply(messages, options.get("tools", [])))]
        )


def build_searches(tools: list[BaseTool], embeddings: Embeddings) -> dict[str, Search]:
    """Return the search of each peer, with our embedder and as many results as may be offered."""
    from langgraph_bigtool.tools import get_default_retrieval_tool

    def adapt_retriever(retriever: Any) -> Search:
        return lambda text: [hit.tool.name for hit in retriever.retrieve(text, tools, None)]

    store = InMemoryStore(index={"embed": embeddings, "dims": 384, "fields": ["text"]})
    for tool in tools:
        store.put(("tools",), tool.name, {"text": f"{' '.join(split_words(tool.name))}: {tool.description}"})
    retrieve_tools, _ = get_default_retrieval_tool(("tools",), limit=SEARCH_LIMIT)
    return {
        "ToolSearchMiddleware with BM25": adapt_retriever(BM25ToolRetriever(k=SEARCH_LIMIT)),
        "ToolSearchMiddleware with vectors": adapt_retriever(
            EmbeddingToolRetriever(embeddings, k=SEARCH_LIMIT)
        ),
        "langgraph-bigtool": lambda text: retrieve_tools(text, store=store),
    }


def search_each(search: Search, texts: list[str]) -> list[str]:
    """Return the results of one search for each text, which share the limit evenly."""
    names = (name for rank in zip_longest(*map(search, texts)) for name in rank if name)
    return list(dict.fromkeys(names))[:SEARCH_LIMIT]


def select_with_model(tools: list[BaseTool], query: str) -> list[str]:
    """Return the tools that `LLMToolSelectorMiddleware` offers, with the default model as its selector."""
    # The selector's choices are in its response schema, which not every server shows to the model.
    listing = json.dumps({tool.name: tool.description for tool in tools})
    prompt = f'{listing}\n\nSelect up to {MAX_OFFERED} tools that the query may need, as {{"tools": [...]}}.'
    selector = LLMToolSelectorMiddleware(model=choose_model(), system_prompt=prompt, max_tools=MAX_OFFERED)
    model = ScriptedModel(reply=lambda _, offered: AIMessage(" ".join(tool["name"] for tool in offered)))
    state = create_agent(model, tools, middleware=[selector]).invoke({"messages": [("user", query)]})
    return state["messages"][-1].text.split()
