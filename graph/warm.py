"""Generate demos for every tool ahead of any query."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Unpack

from langchain_core.messages.utils import count_tokens_approximately

from self_demos.core.concurrency import run_in_thread
from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import Branch
from self_demos.demos.plans.layout import SHAPES
from self_demos.demos.sources.probing import Prober
from self_demos.demos.sources.verification import verify_demo
from self_demos.graph.batch import Progress, create_empty_state, get_tool_retriever, process_tools
from self_demos.graph.factory import Model, Options, build_dependencies
from self_demos.memory import Demo
from self_demos.runtime.context import RunContext
from self_demos.tools.definition import ToolDefinition, ToolLike

CONCURRENT_TOOLS = 4
CANDIDATES_PER_TOOL = 2
ESTIMATED_REPLY_TOKENS, ESTIMATED_PLAN_DEMO_TOKENS = 50, 420


def warm(
    model: Model,
    tools: Iterable[ToolLike],
    *,
    tries: int = 0,
    dry_run: bool = False,
    progress: Callable[[Progress], object] = lambda progress: None,
    **options: Unpack[Options],
) -> Progress:
    """Generate shared demos for the tools that lack them. Each is stored at once, so a second call resumes.

    Args:
        tries: The calls that each read-only tool may receive, to find a demo that it accepts.
        dry_run: Only estimate the cost.
        progress: Called before the first request, and after each tool.
        **options: As for `create_graph`.

    Raises:
        UsageError: If an argument is invalid, or there is no memory.
        ModelError: If the provider fails.
    """
    dependencies = build_dependencies(model, tools, **options)
    task, generator = dependencies.task, dependencies.generator
    retriever, memory = get_tool_retriever(dependencies)
    n = dependencies.settings.n or max(CANDIDATES_PER_TOOL, dependencies.settings.min_demos)
    settings = dependencies.settings.model_copy(update={"n": n, "k": 1, "namespace": None})
    context = dependencies.build_context(create_empty_state(), settings)

    def is_tried(name: str) -> bool:
        return bool(tries) and task.toolset[name].read_only

    def has_plan(name: str) -> bool:
        return dependencies.method.writes_plans and not is_tried(name) and task.get_plan(name) is not None

    def needs_verification(tool: ToolDefinition) -> bool:
        stored = partial(memory.list, topics=[retriever.get_topic_key(tool.name)])
        return is_tried(tool.name) and all(demo.source != "tried" for demo in stored())

    gaps = retriever.find_gaps(context, [tool.name for tool in task.toolset])
    pending = [tool.name for tool in task.toolset if tool.name in gaps or needs_verification(tool)]
    step = "generate" if dependencies.method.shows_seeds else "draft"
    prompts = [task.prompt(step, context, topic=name) for name in pending if not has_plan(name)]
    plain_tokens = n * (count_tokens_approximately(prompts) + ESTIMATED_REPLY_TOKENS * len(prompts))
    plan_tokens = (len(pending) - len(prompts)) * max(n, len(SHAPES)) * ESTIMATED_PLAN_DEMO_TOKENS
    status = Progress(pending, plain_tokens + plan_tokens)
    progress(status)

    async def warm_tool(name: str, context: QueryContext, run: RunContext) -> list[Demo]:
        branch = Branch(name, 0, max(n, len(SHAPES)) if has_plan(name) else n, is_single_call=is_tried(name))
        candidates = await generator.generate_candidates(context, run.model, branch)
        demos = await generator.select_demos(context, run.model, candidates, run.notes)
        if is_tried(name) and demos:
            prober = Prober(tries, settings.tool_seconds)
            demos = list(
                filter(None, [await verify_demo(task, context, run.model, prober, demos[0], {}, tries)])
            )
        return await run_in_thread(
            dependencies.ingestor.store_generated, demos, [generator.get_topic_key(name)], None
        )

    if dry_run:
        return status
    return process_tools(
        replace(dependencies, settings=settings), warm_tool, status, progress, CONCURRENT_TOOLS
    )
