"""Step 1: understand the query."""

from dataclasses import replace
from typing import cast

from self_demos.core.concurrency import call_extension, run_in_thread
from self_demos.demos.retrieval.operations import request_operations
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update, describe_coverage
from self_demos.runtime.context import RunContext


async def understand(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    update = await _reroute(state, dependencies, run) if state.get("needs_operations") else {}
    context = dependencies.build_context(cast(State, state | update), run.settings)
    if context.gaps:
        with run.notes.suppress_errors("understand the query"):
            understanding, gaps = await call_extension(
                dependencies.method.understand, dependencies.task, context, run.model
            )
            update |= {"understanding": understanding, "gaps": list(gaps)}
            if dependencies.method.writes_plans and list(gaps) != list(context.gaps):
                # Memory may hold the demos of the plan that the model has named.
                named = replace(context, topics=gaps)
                coverage = await run_in_thread(dependencies.retriever.check_coverage, named, run.notes)
                update |= describe_coverage(coverage)
    return update


async def _reroute(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    """Route again, with the operations that the model names. If it fails, the first routing stands."""
    context = dependencies.build_context(state, run.settings)
    with run.notes.suppress_errors("ask which operations the query needs"):
        operations = await request_operations(context.query, dependencies.catalogue.vocabulary, run.model)
        update = await run_in_thread(dependencies.route_query, context, operations, run.notes)
        return update | {"needs_operations": True, "understanding": ", ".join(operations)}
    return {}
