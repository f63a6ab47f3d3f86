"""What the peers share: their settings, LangChain's selector of the nearest demos, and example turns."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from self_demos.core.errors import UsageError
from self_demos.evaluation import Trial
from self_demos.evaluation.methods.contenders import METHOD_FIELDS
from self_demos.evaluation.methods.embeddings import CACHED_EMBEDDINGS
from self_demos.graph import Settings
from self_demos.memory import Demo

with warnings.catch_warnings(action="ignore"):  # The package emits a deprecation warning on import.
    from langchain_community.vectorstores import FAISS

GUIDE_RESULT = "You have correctly called this tool."
"""The result of an example call in LangChain's few-shot prompting guide."""


def pop_settings(trial: Trial, **defaults: Any) -> list[Any]:
    """Remove and return the settings that `defaults` names, in its order.

    Raises:
        UsageError: Another setting is not a field of `Settings` or `Method`, so it is misspelled.
    """
    if unknown_names := trial.settings.keys() - {*defaults, *Settings.model_fields, *METHOD_FIELDS}:
        raise UsageError(f"There is no setting {min(unknown_names)!r}. Choose from: {', '.join(defaults)}.")
    return [trial.settings.pop(name, default) for name, default in defaults.items()]


def select_nearest(queries: Sequence[str], query: str, k: int) -> list[int]:
    """Return the indices of the `k` of `queries` that are most similar to `query`, nearest first."""
    if not queries or not k:
        return []
    examples: list[dict[str, Any]] = [{"input": text, "index": index} for index, text in enumerate(queries)]
    selector = SemanticSimilarityExampleSelector.from_examples(
        examples, CACHED_EMBEDDINGS, FAISS, k=k, input_keys=["input"]
    )
    return [example["index"] for example in selector.select_examples({"input": query})]


def select_demos(demos: Sequence[Demo], query: str, k: int) -> list[Demo]:
    return [demos[index] for index in select_nearest([demo.query for demo in demos], query, k)]


def build_example_turns(
    demos: Sequence[Demo], result: str = GUIDE_RESULT, answer: str = ""
) -> list[BaseMessage]:
    """Return `demos` as earlier turns, in which each call returns `result`. Any `answer` ends each turn."""
    turns: list[BaseMessage] = []
    for demo_index, demo in enumerate(demos):
        calls = [{**call, "id": f"example_{demo_index}_{index}"} for index, call in enumerate(demo.calls)]
        turns += [HumanMessage(demo.query), AIMessage("" if calls else demo.answer, tool_calls=calls)]
        turns += [ToolMessage(result, tool_call_id=call["id"]) for call in calls]
        turns += [AIMessage(answer)] if answer and calls else []
    return turns


def format_examples(demos: Sequence[Demo]) -> str:
    """Return `demos` as text for a system prompt."""
    examples = [
        f"Request: {demo.query}\nCalls: {json.dumps(demo.calls, ensure_ascii=False)}" for demo in demos
    ]
    return "\n\n".join(["Examples of correct tool calls:", *examples]) if examples else ""
