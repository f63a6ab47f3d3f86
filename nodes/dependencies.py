"""The services that a graph is built from, and keeps from one run to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from langchain_core.messages import SystemMessage

from self_demos.core.errors import UsageError
from self_demos.demos.context import QueryContext
from self_demos.demos.coordination import StragglerTimeouts
from self_demos.demos.generation import DemoGenerator
from self_demos.demos.ingestion import DemoIngestor
from self_demos.demos.methods.base import Method
from self_demos.demos.retrieval.base import Retriever
from self_demos.demos.retrieval.catalogue import Offer, ToolCatalogue
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.models.sampling import Sampler
from self_demos.nodes.state import State, Update, describe_coverage
from self_demos.runtime.conversation import Conversation
from self_demos.runtime.executor import CallExecutor
from self_demos.runtime.notes import Notes
from self_demos.runtime.settings import Settings


@dataclass(frozen=True, eq=False)
class AgentDependencies:
    responder: Sampler
    writer: Sampler
    task: Task
    method: Method
    seeds: Sequence[Demo]
    system_message: SystemMessage | None
    settings: Settings
    catalogue: ToolCatalogue
    retriever: Retriever
    generator: DemoGenerator
    ingestor: DemoIngestor
    executor: CallExecutor
    owns_prompt: bool = True
    stragglers: StragglerTimeouts = field(default_factory=StragglerTimeouts)

    def build_context(self, state: State, settings: Settings) -> QueryContext:
        """Return the view of `state` that tasks and methods are given.

        Raises:
            UsageError: If `k` is greater than `n`.
        """
        n = self.method.n if settings.n is None else settings.n
        k = min(self.method.k, n or self.method.k) if settings.k is None else settings.k
        if 0 < n < k:
            raise UsageError(
                f"k={k} is greater than n={n}: k demos are selected from n candidates. Lower k or raise n."
            )
        return QueryContext(
            conversation=Conversation(state["messages"], self.system_message),
            settings=settings,
            seeds=self.seeds,
            n=n,
            k=k,
            tools=self.catalogue.get_offered(state.get("offered_tools", [])),
            topics=state.get("topics", []),
            gaps=state.get("gaps", []),
            understanding=state.get("understanding", ""),
            owns_prompt=self.owns_prompt,
        )

    def route_query(self, context: QueryContext, operations: Sequence[str], notes: Notes) -> Update:
        """Return the tools to offer and the demos that are missing. It blocks on the embedder and the store.

        Args:
            operations: Those that the model has named for the query, if it was asked.
        """
        offer = Offer([], [], is_sure=True)
        with notes.suppress_errors("embed the query, so no stored or generated demo is shown"):
            if self.ingestor.memory is not None and context.tools:
                # Fail before paying for demos that cannot be stored.
                self.catalogue.embed_query(context.query)
            offer = self.catalogue.choose_offer(context, operations, notes)
        tools = self.catalogue.get_offered(offer.offered_names)
        coverage = self.retriever.check_coverage(
            replace(context, topics=offer.ranked_names, tools=tools), notes
        )
        return describe_coverage(coverage) | {
            "offered_tools": offer.offered_names,
            "needs_operations": not offer.is_sure and bool(context.conversation.query.strip()),
        }
