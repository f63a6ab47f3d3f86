"""When the next reply must be a call."""

from collections.abc import Sequence

from self_demos.core.concurrency import run_in_thread
from self_demos.core.markup import is_follow_up
from self_demos.demos.context import QueryContext
from self_demos.demos.retrieval.catalogue import ToolCatalogue
from self_demos.memory import Demo
from self_demos.runtime.grounding import get_advised_lookup
from self_demos.runtime.plan import (
    find_remaining_tool,
    get_nearest_demo,
    has_found_records,
    list_executed_calls,
    list_records,
)

MIN_PLAN_SIMILARITY = 0.3
"""Of a query and a demo's query. Greetings and thanks are below it."""


async def determine_tool_choice(
    context: QueryContext, demos: Sequence[Demo], catalogue: ToolCatalogue
) -> str | None:
    """Return the read-only lookup that an error just named, "any" on other evidence, and otherwise None."""
    choice = await _find_expected_call(context, demos, catalogue)
    # A required call leaves no room to reason, and a small model then picks the wrong one of several records.
    record_counts = (len(list_records(text)) for _, text in list_executed_calls(context.conversation))
    return None if choice == "any" and any(count > 1 for count in record_counts) else choice


async def _find_expected_call(
    context: QueryContext, demos: Sequence[Demo], catalogue: ToolCatalogue
) -> str | None:
    conversation, executed = context.conversation, list_executed_calls(context.conversation)
    executed_names = {name for name, _ in executed}
    if is_follow_up(conversation.messages[-1]):
        return "any"
    results = [result for round_ in conversation.rounds for result in round_.results.values()]
    if guesses := [result for result in results if get_advised_lookup(result)]:
        lookups = {
            tool.wire_name for tool in context.tools if tool.read_only and tool.name not in executed_names
        }
        if guesses[-1] in conversation.rounds[-1].results.values():
            return lookup if (lookup := get_advised_lookup(guesses[-1])) in lookups else "any"
        # The model has shown which call it wants to make, and may now have what that needs.
        return "any" if guesses[-1].name not in executed_names and has_found_records(executed) else None
    if (demo := get_nearest_demo(demos)) is None or len(demo.steps) < 2:
        return None
    if executed:
        # A query that is most like a lookup may ask for no more, whatever its nearest demo goes on to do.
        is_question = bool(context.topics) and context.topics[0] in executed_names
        return "any" if not is_question and find_remaining_tool(conversation, demos) else None
    similarity = await run_in_thread(
        lambda: catalogue.embed_query(conversation.query) @ catalogue.embed_query(demo.query)
    )
    return "any" if similarity >= MIN_PLAN_SIMILARITY else None
