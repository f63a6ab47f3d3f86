"""Step 2: generate candidate demos, in parallel branches."""

import time
from typing import cast
from uuid import uuid4

from langgraph.types import Send

from self_demos.core.concurrency import run_with_deadline
from self_demos.demos.methods.base import Branch
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import BranchState, State, Update
from self_demos.runtime.context import RunContext


def send_branches(state: State, dependencies: AgentDependencies, run: RunContext) -> list[Send] | str:
    """Return one `generate` task for each branch that the budget allows."""
    context = dependencies.build_context(state, run.settings)
    branches = dependencies.generator.plan_branches(context, min(context.n, run.model.usage.remaining_calls))
    fan_out = {"fan_out_id": uuid4().hex, "branch_count": len(branches)}
    # An empty list would end the run.
    return [Send("generate", state | fan_out | branch._asdict()) for branch in branches] or "select"


async def generate(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    inputs, context, usage = (
        cast(BranchState, state),
        dependencies.build_context(state, run.settings),
        run.model.usage,
    )
    # A server's client can send this node any input.
    branch = Branch(
        inputs["topic"], inputs["sample_index"], min(inputs["sample_count"], context.n, usage.remaining_calls)
    )
    timeout = dependencies.stragglers.get_timeout(
        inputs["fan_out_id"], inputs["branch_count"], run.settings.patience
    )
    deadline = time.monotonic() + usage.remaining_seconds
    with run.notes.suppress_errors(f"generate a demo of {branch.topic}"):
        generation = dependencies.generator.generate_candidates(context, run.model, branch)
        candidates = await run_with_deadline(generation, lambda: min(deadline, timeout.deadline))
        timeout.mark_finished()
        return {"candidates": candidates}
    return {}
