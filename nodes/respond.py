"""Step 4: send one request with the demos, and check the reply."""

from dataclasses import replace

from langgraph.graph import END
from langgraph.types import Send

from self_demos.demos.context import QueryContext
from self_demos.demos.learning import learn_corrections
from self_demos.demos.turn import take_step
from self_demos.memory import Demo
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.approval import get_calls_to_approve, get_pending_calls
from self_demos.runtime.context import RunContext
from self_demos.runtime.conversation import Conversation
from self_demos.runtime.verdict import get_direct_result


async def respond(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    context = dependencies.build_context(state, run.settings)
    if (result := get_direct_result(context.conversation, dependencies.task.toolset)) is not None:
        update: Update = {"answer": result, "stop_reason": "answered"}
    else:
        update = await _request_reply(state, dependencies, context, run)
    if update["stop_reason"] == "answered":
        messages, edited_ids = (
            [*state["messages"], *update.get("messages", [])],
            state.get("edited_call_ids", []),
        )
        await learn_corrections(context, messages, edited_ids, dependencies.ingestor, run.notes)
    return update


async def _request_reply(
    state: State, dependencies: AgentDependencies, context: QueryContext, run: RunContext
) -> Update:
    messages = await dependencies.executor.restore_results(state["messages"], run)
    context = replace(context, conversation=replace(context.conversation, messages=messages))
    demos = [Demo(**demo) for demo in state["demos"]]
    step = await take_step(
        dependencies.task, dependencies.method, dependencies.catalogue, context, demos, run
    )
    verdict = step.verdict
    return {
        "messages": [*verdict.messages, *filter(None, [verdict.follow_up])],
        "answer": verdict.answer,
        "stop_reason": verdict.stop_reason,
        "demos": [demo.model_dump() for demo in step.demos],
        "offered_tools": step.offered_tools,
    }


def choose_after_respond(state: State, dependencies: AgentDependencies) -> str | list[Send]:
    rounds = Conversation(state["messages"]).rounds
    if rounds and not state["stop_reason"] and get_calls_to_approve(rounds[-1], dependencies.task.toolset):
        return "approve"
    return send_pending_calls(state)


def send_pending_calls(state: State) -> str | list[Send]:
    """Return one `execute` task for each call that has no result, so that each is checkpointed alone."""
    if state["stop_reason"]:
        return END
    rounds = Conversation(state["messages"]).rounds
    return [
        Send("execute", [call]) for round_ in rounds[-1:] for call in get_pending_calls(round_)
    ] or "respond"
