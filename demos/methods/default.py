"""The default method: the paper's four steps, with code in place of the model where that is enough."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from langchain_core.messages.tool import tool_call

from self_demos.core.concurrency import gather, mark_loopless
from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import WRITER_TEMPERATURE, Branch, Method, Sample
from self_demos.demos.plans.invention import invent_chain
from self_demos.demos.plans.layout import Plan
from self_demos.demos.plans.wording import describe_action, word_demo
from self_demos.demos.responding import Reply, request_reply
from self_demos.demos.tasks.base import Task
from self_demos.demos.templates import render_template
from self_demos.memory import Demo
from self_demos.models.messages import replace_tool_calls
from self_demos.runtime.client import ModelClient
from self_demos.tools.calls import Call, iterate_scalars
from self_demos.tools.coercion import coerce_tool_call
from self_demos.tools.search import SEARCH_TOOL, shorten_query


async def understand_query(
    task: Task, context: QueryContext, writer: ModelClient
) -> tuple[str, Sequence[str]]:
    """Name the tools that the query needs, with their lookups.

    Routing's ranking is kept, unless it leads to a plan. A plan's demos steer the model and cost several
    requests, and an embedder often confuses creating, changing and deleting the same kind of record.
    """
    names, gaps = context.topics, context.gaps
    if SEARCH_TOOL not in context.tools and any(map(task.get_plan, gaps)):
        actions = {tool.name: describe_action(tool) for tool in context.tools}
        instruction = render_template("tools/name_tool", actions=actions)
        reply = await writer.continue_examples(instruction, {}, f"Request: {shorten_query(context.query)}")
        if mentioned := task.toolset.find_mentioned_tools(reply):
            names = gaps = [mentioned[0].name]
    plans = (
        " → ".join(tool.name for tool in plan.tools) if (plan := task.get_plan(name)) else name
        for name in names
    )
    return f"It probably needs {' or '.join(plans)}." if context.tools else "", gaps


async def write_candidates(
    task: Task, context: QueryContext, writer: ModelClient, branch: Branch
) -> Sequence[Sample]:
    if not branch.is_single_call and (plan := task.get_plan(branch.topic)):
        indexes = range(branch.sample_index, branch.sample_index + branch.sample_count)
        return await gather(_write_plan_demo(plan, index, context, writer) for index in indexes)
    prompt = task.prompt(task.short_generate_step, context, topic=branch.topic)
    return await writer.complete_prompt(prompt, temperature=WRITER_TEMPERATURE, n=branch.sample_count)


async def select_demos(
    task: Task, context: QueryContext, writer: ModelClient, candidates: list[Demo]
) -> list[Demo]:
    """Keep each topic's best candidates with distinct queries.

    That is every demo of a plan, as each has another shape, one for a plain tool, and `k` for other tasks.
    """
    count = max(1 if context.tools else context.k, context.settings.min_demos)
    by_topic: dict[str, dict[str, Demo]] = {}
    for demo in sorted(candidates, key=_rank_candidate):
        if len(by_query := by_topic.setdefault(demo.topic, {})) < count or demo.is_sequence:
            by_query.setdefault(demo.query.casefold(), demo)
    return [demo for by_query in by_topic.values() for demo in by_query.values()]


@mark_loopless
async def answer_query(task: Task, context: QueryContext, model: ModelClient, demos: Sequence[Demo]) -> Reply:
    """Request a reply, with instructions only if the app has no prompt, and coerce its invalid calls."""
    has_instructions = not context.conversation.system_messages
    reply = await request_reply(task, context, model, demos, has_instructions=has_instructions)
    message = reply.message
    calls = [
        tool_call(**coerce_tool_call(Call(name=call["name"], args=call["args"]), task.toolset), id=call["id"])
        for call in message.tool_calls
    ]
    return reply._replace(message=replace_tool_calls(message, [*calls, *message.invalid_tool_calls]))


async def _write_plan_demo(plan: Plan, index: int, context: QueryContext, writer: ModelClient) -> Sample:
    today = context.settings.today or date.today()
    try:
        chain = await invent_chain(plan, index, today, writer, WRITER_TEMPERATURE)
    except ValueError as error:
        return error
    return await word_demo(chain, plan.tool, writer)


def _rank_candidate(demo: Demo) -> tuple[int, int]:
    """Prefer the fewest values that the query does not state, and then the most arguments."""
    values = [value for call in demo.calls for _, value in iterate_scalars(call["args"])]
    unstated_count = sum(
        str(value).removesuffix(".0").casefold() not in demo.query.casefold() for value in values
    )
    return unstated_count, -max((len(call["args"]) for call in demo.calls), default=0)


DEFAULT_METHOD = Method(
    understand_query,
    write_candidates,
    select_demos,
    answer_query,
    shortlist=3,
    checked=True,
    shows_seeds=False,
    writes_plans=True,
    prefers_verified=True,
)
DEFAULT_TEXT_METHOD = replace(DEFAULT_METHOD, n=2, writes_plans=False)
