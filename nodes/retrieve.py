"""Choose the demos to show, from the seeds and memory."""

from self_demos.core.concurrency import run_in_thread
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.context import RunContext


async def retrieve(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    context = dependencies.build_context(state, run.settings)
    demos = await run_in_thread(dependencies.retriever.retrieve_demos, context, [], run.notes)
    await run_in_thread(dependencies.ingestor.count_uses, demos, run.settings.namespace)
    return {"demos": [demo.model_dump() for demo in demos]}
