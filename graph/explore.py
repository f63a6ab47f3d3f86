"""Build verified demos of whole call sequences, by calling read-only tools."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any, Unpack

from self_demos.core.concurrency import run_in_thread
from self_demos.core.errors import UsageError
from self_demos.demos.context import QueryContext
from self_demos.demos.sources.explorer import Explorer
from self_demos.demos.sources.probing import Prober
from self_demos.graph.batch import Progress, get_tool_retriever, process_tools
from self_demos.graph.factory import Model, Options, build_dependencies
from self_demos.memory import Demo
from self_demos.runtime.context import RunContext
from self_demos.tools.definition import ToolLike

ESTIMATED_DEMO_TOKENS = 260


def explore(
    model: Model,
    tools: Iterable[ToolLike],
    *,
    namespace: str | None,
    hints: Mapping[str, Any] | None = None,
    max_calls: int = 500,
    demos_per_tool: int = 6,
    dry_run: bool = False,
    progress: Callable[[Progress], object] = lambda progress: None,
    **options: Unpack[Options],
) -> Progress:
    """Store demos that are built from real records. Only tools that are marked read-only are called.

    A final call with a side effect is composed and validated, and never sent. Each tool's demos are stored at
    once, and a tool that has some is skipped, so a second call resumes.

    Args:
        namespace: The user who may see the demos, which hold real data. None shares them with everyone.
        hints: Values for required parameters that no tool can supply, such as `{"repo_path": "."}`.
            Others are taken from `system_prompt`, if it states them.
        max_calls: The budget of tool calls.
        demos_per_tool: For a tool with side effects. A read-only tool gets one.
        dry_run: Only estimate the cost.
        progress: Called before the first request, and after each tool.
        **options: As for `create_graph`.

    Raises:
        UsageError: If an argument is invalid, there is no memory, or no tool is read-only.
        ModelError: If the provider fails.
    """
    dependencies = build_dependencies(model, tools, **options)
    retriever, memory = get_tool_retriever(dependencies)
    toolset, hints = dependencies.task.toolset, hints or {}
    if not any(tool.read_only for tool in toolset):
        raise UsageError(
            "No tool is read-only, so none may be called. Mark your lookups with read_only(tool)."
        )
    if unknown := hints.keys() - {name for tool in toolset for name in tool.properties}:
        raise UsageError(
            f"No tool has the parameter {min(unknown)!r}. A hint is a parameter's name and its value."
        )
    if min(max_calls, demos_per_tool) < 1:
        raise UsageError(
            f"max_calls={max_calls} and demos_per_tool={demos_per_tool} must both be at least 1."
        )
    explored_topics = {demo.topic for demo in memory.list(namespace) if demo.source == "explored"}
    pending = [tool for tool in toolset if retriever.get_topic_key(tool.name) not in explored_topics]
    demo_count = sum(1 if tool.read_only else demos_per_tool for tool in pending)
    status = Progress([tool.name for tool in pending], demo_count * ESTIMATED_DEMO_TOKENS)
    progress(status)
    prober = Prober(max_calls, dependencies.settings.tool_seconds)
    explorer = Explorer(dependencies.generator, prober, hints, dependencies.settings.today or date.today())

    async def explore_tool(name: str, context: QueryContext, run: RunContext) -> list[Demo]:
        demos = (
            []
            if prober.is_exhausted
            else await explorer.explore_tool(toolset[name], demos_per_tool, context, run.model)
        )
        status.tool_calls = prober.call_count
        return await run_in_thread(dependencies.ingestor.store_explored, demos, namespace)

    # One tool at a time, since they share what is learned about each lookup.
    return status if dry_run else process_tools(dependencies, explore_tool, status, progress, concurrency=1)
