"""Composing the part of a large catalogue that the model is offered. Tools are given by name."""

from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage

from self_demos.runtime.conversation import Conversation
from self_demos.runtime.prompt_log import get_active_records
from self_demos.tools import Toolset

FUSED_RANKS = 50
AGREEMENT_WEIGHT = 0.3
"""A tool's fused score is its best score in any ranking, plus this fraction of its scores in all."""
SUPPLIED_TOOLS = 4
"""This many of the top tools bring their lookups."""
RECENT_MESSAGES = 12
RETAINED_TOPICS = 4
"""A thread keeps at most this many times `shown_tools` of the tools that it was offered."""


def fuse_rankings(rankings: Iterable[tuple[Sequence[str], float]]) -> list[str]:
    """Merge the tops of weighted rankings by reciprocal rank, so that each one's first stays high."""
    scores: dict[str, list[float]] = {}
    for names, weight in rankings:
        for rank, name in enumerate(names[:FUSED_RANKS], 1):
            scores.setdefault(name, []).append(weight / rank)
    return sorted(scores, key=lambda name: -max(scores[name]) - AGREEMENT_WEIGHT * sum(scores[name]))


def add_suppliers(names: Sequence[str], toolset: Toolset) -> list[str]:
    """Return `names`, with each of the top tools followed by the lookups for its required identifiers."""
    result: list[str] = []
    for tool in map(toolset.__getitem__, names[:SUPPLIED_TOOLS]):
        suppliers = (toolset.dependencies.find_suppliers(tool, name) for name in tool.required)
        result += [tool.name, *(lookups[0].name for lookups in suppliers if lookups)]
    return list(dict.fromkeys([*result, *names]))


def reconcile_offer(
    names: Sequence[str],
    required_names: Iterable[str],
    conversation: Conversation,
    toolset: Toolset,
    count: int,
) -> list[str]:
    """Return `names` and the tools that the thread just used, or else the previous request's tools.

    Those are kept if they include `required_names`, since a change discards the cached prefix. Otherwise they
    follow the new ones, so that a return to an earlier topic is not another change.
    """
    replies = (m for m in conversation.messages[-RECENT_MESSAGES:] if isinstance(m, AIMessage))
    called_names = (call["name"] for reply in replies for call in reply.tool_calls)
    recent_names = [toolset[name].name for name in called_names if name in toolset]
    records = get_active_records(conversation.messages)
    previous_names = [name for name in records[-1]["tool_names"] if name in toolset] if records else []
    if previous_names and {*required_names, *recent_names} <= set(previous_names):
        return previous_names
    names = list(dict.fromkeys([*names, *recent_names]))
    return list(dict.fromkeys([*names, *previous_names]))[: max(len(names), RETAINED_TOPICS * count)]
