"""Give a method a copy of stored demos, without those that would reveal the answer to its case."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from self_demos.core.errors import UsageError
from self_demos.demos.topics import ToolTopics
from self_demos.evaluation.methods.embeddings import CACHED_EMBEDDINGS
from self_demos.evaluation.trial import Trial
from self_demos.memory import Demo, DemoMemory
from self_demos.tools import Toolset


@contextmanager
def open_case_memory(trial: Trial, demos: Iterable[Demo]) -> Iterator[DemoMemory]:
    """Yield a new memory that holds `demos`, except those that are traces of the trial's case."""
    other_demos = [demo for demo in demos if not trial.case.is_revealed_by(demo)]
    with closing(DemoMemory("sqlite://", embeddings=CACHED_EMBEDDINGS, max_demos=sys.maxsize)) as memory:
        memory.add(other_demos)
        yield memory


def read_stored_demos(trial: Trial) -> list[Demo]:
    """Return the demos that the trial's namespace sees in the user's memory, and that fit its tools."""
    toolset = Toolset(trial.tools or trial.case.tools)
    topics = ToolTopics(toolset, trial.case.seeds, trial.case.system_prompt or "")

    def adapt_topic(demo: Demo) -> Demo:
        # A bare schema or a sandbox's tool has another fingerprint than the real tool. Without a topic,
        # a demo applies to any tool of its name.
        name = demo.topic.rpartition("@")[0]
        if name in toolset and demo.topic in (topics.get_schema_key(name), topics.get_toolset_key(name)):
            return demo
        return demo.model_copy(update={"topic": ""})

    with closing(DemoMemory()) as memory:
        demos = memory.list(trial.settings.get("namespace", trial.namespace))
    return [adapt_topic(d) for d in demos if d.calls and not any(map(toolset.validate_call, d.calls))]


def require_stored_demos(trial: Trial) -> list[Demo]:
    """As `read_stored_demos`, but raise `UsageError` if there are none."""
    if demos := read_stored_demos(trial):
        return demos
    raise UsageError(
        "The memory has no demo of these tools. Run `self-demos warm`, `explore` or `demos import` first, "
        "or name the demos' owner with --namespace."
    )
