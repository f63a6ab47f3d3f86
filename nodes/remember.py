"""Store the selected demos, and choose those to show."""

from self_demos.core.concurrency import run_in_thread
from self_demos.memory import Demo
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.context import RunContext


async def remember(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    generator, context = dependencies.generator, dependencies.build_context(state, run.settings)
    ingestor, namespace = dependencies.ingestor, run.settings.namespace
    selected = [Demo(**demo) for demo in state["selected"]]
    with run.notes.suppress_errors("store the demos"):
        # A retired demo is not stored, so its topic counts as failed and is not paid for again.
        selected = await run_in_thread(ingestor.exclude_retired, selected, namespace)
        authentic = [demo for demo in selected if demo.model_dump() in generator.provenance]
        # Only topics that the writer replied for: an outage says nothing about a tool.
        topics = [
            generator.get_topic_key(c["topic"]) for c in state["candidates"] if c in generator.provenance
        ]
        await run_in_thread(ingestor.store_generated, authentic, topics, namespace)
    generator.release_topics(state["gaps"])
    demos = await run_in_thread(dependencies.retriever.retrieve_demos, context, selected, run.notes)
    await run_in_thread(ingestor.count_uses, demos, namespace)
    return {"demos": [demo.model_dump() for demo in demos]}
