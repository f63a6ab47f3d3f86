"""Steps 2 and 3: generating candidate demos, and selecting among them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from typing import Any, TypedDict

from self_demos.core.concurrency import call_extension, gather
from self_demos.demos.context import QueryContext
from self_demos.demos.coordination import ProvenanceRegistry, SingleFlight
from self_demos.demos.methods.base import Branch, Method, Sample
from self_demos.demos.methods.default import DEFAULT_METHOD
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.runtime.client import ModelClient
from self_demos.runtime.notes import Notes


class Candidate(TypedDict):
    topic: str
    text: str
    demo: dict[str, Any] | None
    rejected: str
    """Why it is unusable, or empty."""


@dataclass(frozen=True)
class DemoGenerator:
    task: Task
    method: Method
    get_topic_key: Callable[[str], str]
    single_flight: SingleFlight | None
    """None if candidates depend on the query, and so must not be shared between runs."""
    provenance: ProvenanceRegistry = field(default_factory=ProvenanceRegistry)

    def plan_branches(self, context: QueryContext, candidate_count: int) -> list[Branch]:
        """Distribute up to `candidate_count` candidates evenly among the gaps.

        Unless `n` is set, the default method gives a tool without lookups only as many as memory must hold.
        """
        counts = Counter(islice(cycle(context.gaps), max(0, candidate_count)))
        settings, branches = context.settings, list[Branch]()
        for topic, count in counts.items():
            has_plan = self.method.writes_plans and self.task.get_plan(topic) is not None
            if self.method == DEFAULT_METHOD and context.tools and not has_plan and settings.n is None:
                count = min(count, settings.min_demos)
            # The demos of a plan differ in their prompts, so one request cannot serve them all.
            is_batched = settings.use_n and not has_plan
            branches += [Branch(topic, 0, count)] if is_batched else (Branch(topic, i) for i in range(count))
        return branches

    async def generate_candidates(
        self, context: QueryContext, writer: ModelClient, branch: Branch
    ) -> list[Candidate]:
        """Return the parsed and checked candidates of one branch."""
        write = partial(self._write_samples, context, writer, branch)
        samples = await (self.single_flight.run_once(branch, write) if self.single_flight else write())
        return [self._create_candidate(context, branch.topic, sample) for sample in samples]

    async def select_demos(
        self, context: QueryContext, writer: ModelClient, candidates: Sequence[Candidate], notes: Notes
    ) -> list[Demo]:
        """Return the method's selection. If that fails, return the first `k` valid candidates."""
        demos = [Demo(**c["demo"]) for c in candidates if c["demo"] and not c["rejected"]]
        if not demos:
            notes.add("No candidate demo was usable.")
            return []
        with notes.suppress_errors("select among the candidates"):
            return await call_extension(self.method.select, self.task, context, writer, demos)
        return [demo for demo in demos if not self.task.check(demo)][: context.k]

    def release_topics(self, topics: Sequence[str]) -> None:
        """Stop sharing the generation of `topics`, whose demos other runs now find in memory."""
        if self.single_flight:
            self.single_flight.clear_topics(topics)

    async def _write_samples(
        self, context: QueryContext, writer: ModelClient, branch: Branch
    ) -> list[Sample]:
        write = partial(call_extension, self.method.write, self.task, context, writer)
        single = branch._replace(sample_count=1)
        samples: Sequence[Sample] = await write(branch if context.settings.use_n else single)
        # Some providers ignore `n` or reject it.
        missing_count = min(branch.sample_count - len(samples), writer.usage.remaining_calls)
        start = branch.sample_index + len(samples)
        batches: list[Sequence[Sample]] = await gather(
            write(Branch(branch.topic, start + i, 1, branch.is_single_call)) for i in range(missing_count)
        )
        return [sample for batch in (samples, *batches) for sample in batch]

    def _create_candidate(self, context: QueryContext, topic: str, sample: Sample) -> Candidate:
        text, key = sample if isinstance(sample, str) else "", self.get_topic_key(topic)
        try:
            sample = self.task.parse_candidate(sample, key) if isinstance(sample, str) else sample
        except ValueError as error:
            sample = error
        if isinstance(sample, Demo):
            demo = sample.model_copy(update={"source": "generated", "topic": key})
            errors = self.task.check_candidate(demo, context) if self.method.checked else []
            candidate = Candidate(topic=topic, text=text, demo=demo.model_dump(), rejected=" ".join(errors))
            self.provenance.register(demo.model_dump())
        else:
            candidate = Candidate(topic=topic, text=text, demo=None, rejected=str(sample))
        self.provenance.register(candidate)
        return candidate
