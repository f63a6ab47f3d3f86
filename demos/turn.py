"""One step of a turn, as the graph's `respond` node and the middleware both take it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from self_demos.core.concurrency import call_extension, run_in_thread
from self_demos.core.errors import LimitError
from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import Method
from self_demos.demos.retrieval.catalogue import ToolCatalogue
from self_demos.demos.steering import determine_tool_choice
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.runtime.context import RunContext
from self_demos.runtime.verdict import Verdict, evaluate_reply, stop_turn
from self_demos.tools.search import SEARCH_TOOL


class Step(NamedTuple):
    verdict: Verdict
    demos: Sequence[Demo]
    """The demos that fit in the prompt."""
    offered_tools: list[str]
    """For the next request. Empty if every tool is offered."""


async def take_step(
    task: Task,
    method: Method,
    catalogue: ToolCatalogue,
    context: QueryContext,
    demos: Sequence[Demo],
    run: RunContext,
) -> Step:
    """Send one request, and apply the rules for responses to its reply."""
    can_search = SEARCH_TOOL in context.tools
    offered = [tool.name for tool in context.tools if tool is not SEARCH_TOOL] if can_search else []
    with run.notes.suppress_errors("compare the query with its nearest demo"):
        if run.settings.max_repairs:
            context = replace(context, tool_choice=await determine_tool_choice(context, demos, catalogue))
    try:
        reply, shown_demos, has_overflowed = await call_extension(
            method.answer, task, context, run.model, demos
        )
    except LimitError as error:
        return Step(stop_turn("limit", f"I stopped before I had an answer. {error}"), demos, offered)
    if has_overflowed:
        run.notes.add("The prompt exceeded the model's context window, so demos were omitted.")
    # In an agent, a name that is unknown here may be a structured output or another middleware's tool.
    unchecked = [
        c["name"]
        for c in reply.tool_calls
        if not context.owns_prompt or (can_search and c["name"] == SEARCH_TOOL.name)
    ]
    verdict = evaluate_reply(reply, context.conversation, task.toolset, run.settings, shown_demos, unchecked)
    if verdict.stop_reason == "cut":
        run.notes.add("The reply was truncated at the model's token limit.")
    if verdict.messages == [reply] and verdict.answer:
        verdict = verdict._replace(answer=task.read(verdict.answer))
    if can_search and verdict.stop_reason is None:
        results, offered = await run_in_thread(
            catalogue.run_searches, reply, offered, run.settings.shown_tools
        )
        verdict = verdict._replace(messages=[*verdict.messages, *results])
    return Step(verdict, shown_demos, offered)
