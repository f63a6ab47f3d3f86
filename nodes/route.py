"""Choose the tools to offer, and decide whether memory holds enough demos for the query."""

from self_demos.core.concurrency import run_in_thread
from self_demos.core.errors import UsageError
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.context import RunContext
from self_demos.runtime.conversation import has_attachment


async def route(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    context = dependencies.build_context(State(messages=state["messages"]), run.settings)
    query = context.conversation.query_message
    if query is None or not (query.text.strip() or has_attachment(query)):
        raise UsageError(
            'The query is empty. Pass one, as in {"messages": [("user", "How far is Oslo from Rome?")]}.'
        )
    return await run_in_thread(dependencies.route_query, context, [], run.notes) | {
        "query_date": context.query_date and str(context.query_date),
        "understanding": "",
        "candidates": [],
        "selected": [],
        "demos": [],
        "edited_call_ids": [],
        "answer": "",
        "stop_reason": None,
    }


def choose_after_route(state: State) -> str:
    return "understand" if state["gaps"] or state["needs_operations"] else "retrieve"
