"""One request for the model's response, with demos in its prompt."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from self_demos.core.hashing import compute_digest
from self_demos.demos.context import QueryContext
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.models.failures import is_context_overflow
from self_demos.runtime.calling import normalize_calls
from self_demos.runtime.client import ModelClient
from self_demos.runtime.grounding import find_invented_values
from self_demos.runtime.plan import FINISH_TOOL, convert_finish_call
from self_demos.runtime.prompt_log import (
    PromptRecord,
    apply_records,
    attach_record,
    get_active_records,
    merge_system_messages,
)


class Reply(NamedTuple):
    message: AIMessage
    demos: Sequence[Demo]
    """The demos of this turn that were in the prompt."""
    has_overflowed: bool = False
    """Whether demos were omitted to fit the context window."""


async def request_reply(
    task: Task,
    context: QueryContext,
    model: ModelClient,
    demos: Sequence[Demo],
    *,
    has_instructions: bool = True,
    temperature: float = 0,
    stream: bool = True,
) -> Reply:
    """Request the model's next reply. If the prompt overflows, omit demos: first all but the seeds, then all.

    Args:
        has_instructions: Tell the model how to use its tools. The middleware never does.
    """
    has_instructions = has_instructions and context.owns_prompt
    is_reset = False
    while True:
        can_finish = _can_finish(task, context, demos)
        record = _create_record(task, context, demos, has_instructions, is_reset, can_finish)
        tools = [*context.tools, *[FINISH_TOOL] * can_finish]
        options = task.calling.build_options(tools)
        options |= {"temperature": temperature, "stream": stream}
        if task.calling.is_native and context.tool_choice and (can_finish or context.tool_choice != "any"):
            options |= {"tool_choice": context.tool_choice, "stream": False}
        try:
            [reply] = await model.send_request(_build_messages(task, context, record), **options)
            break
        except Exception as error:  # In the middleware, it is the client's own.
            if not (demos and is_context_overflow(error)):
                raise
            seeds = [demo for demo in demos if demo.source == "seed"]
            demos, is_reset = seeds if len(seeds) < len(demos) else [], True
    # A reply with the id of an earlier message would replace it in the thread.
    if reply.id is None or any(reply.id == message.id for message in context.conversation.messages):
        reply = reply.model_copy(update={"id": str(uuid4())})
    reply = normalize_calls(reply, task.toolset, tools)
    return Reply(attach_record(convert_finish_call(reply) if can_finish else reply, record), demos, is_reset)


def _can_finish(task: Task, context: QueryContext, demos: Sequence[Demo]) -> bool:
    """Return whether to offer `FINISH_TOOL`. Once offered it stays, since a change discards the prefix."""
    records = get_active_records(context.conversation.messages)
    has_plan = any(len(demo.steps) > 1 for demo in demos) or any(r.get("can_finish") for r in records)
    return has_plan and task.calling.is_native and FINISH_TOOL.name not in task.toolset


def _create_record(
    task: Task,
    context: QueryContext,
    demos: Sequence[Demo],
    has_instructions: bool,
    is_reset: bool,
    can_finish: bool,
) -> PromptRecord | None:
    """Return what this request adds to the thread's prompt, or None if it repeats the previous one."""

    def render(demos: Sequence[Demo], is_reset: bool) -> str:
        values = {"has_instructions": has_instructions, "is_native": task.calling.is_native}
        return task.prompt("respond", context, demos=demos, is_reset=is_reset, **values)

    conversation = context.conversation
    records = get_active_records(conversation.messages)
    # In the middleware the system prompt is the agent's to change, and changing it is not a reason to reset.
    system_texts = sorted({message.text for message in conversation.system_messages if context.owns_prompt})
    is_partial = len(context.tools) != len(task.toolset)
    tool_names = [tool.name for tool in context.tools] if is_partial else []
    prefix_digest = compute_digest(system_texts, tool_names, *[can_finish] * can_finish)
    instructions_digest = compute_digest(render([], is_reset=False))
    is_reset = is_reset or not records or records[-1]["prefix_digest"] != prefix_digest
    if not is_reset:
        known_ids = {demo_id for record in records for demo_id in record["demo_ids"]}
        demos = [demo for demo in demos if demo.id not in known_ids]
        # Within a turn, an addition would go before messages that were already sent.
        if conversation.turn or (not demos and records[-1]["instructions_digest"] == instructions_digest):
            return None
    # The nearest goes last, where a model attends to it most. The paper's demos keep their order.
    listed = [demo for demo in demos if not demo.is_sequence]
    retrieved = [demo for demo in listed if demo.is_verified and demo.source != "seed"]
    text = render([*(demo for demo in listed if demo not in retrieved), *reversed(retrieved)], is_reset)
    examples = [demo.model_dump() for demo in reversed(demos) if demo.is_sequence]
    if not (text or examples or tool_names or (is_reset and records)):
        return None
    return PromptRecord(
        text=text,
        examples=examples,
        is_reset=is_reset,
        prefix_digest=prefix_digest,
        instructions_digest=instructions_digest,
        tool_names=tool_names,
        can_finish=can_finish,
        demo_ids=[demo.id for demo in demos],
        invented_values=sorted({value for demo in demos for value in find_invented_values(demo)}),
    )


def _build_messages(task: Task, context: QueryContext, record: PromptRecord | None) -> list[BaseMessage]:
    conversation = context.conversation
    system_text, messages = apply_records(conversation.messages, record)
    if not context.owns_prompt:  # The agent's system messages stay where it put them.
        system_messages = list(filter(None, [conversation.system_message]))
    else:
        system_messages = conversation.system_messages
        messages = [message for message in messages if not isinstance(message, SystemMessage)]
    return [*merge_system_messages(system_messages, system_text), *task.calling.build_history(messages)]
