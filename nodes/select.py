"""Step 3: select the best candidates."""

from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.context import RunContext


async def select(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    context = dependencies.build_context(state, run.settings)
    selected = await dependencies.generator.select_demos(context, run.model, state["candidates"], run.notes)
    return {"selected": [demo.model_dump() for demo in selected]}
