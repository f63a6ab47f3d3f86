"""Validates the user's arguments, and chooses the implementation of each service."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, Literal, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from pydantic import ValidationError

from self_demos.core.errors import UsageError
from self_demos.demos.coordination import SingleFlight
from self_demos.demos.generation import DemoGenerator
from self_demos.demos.ingestion import DemoIngestor
from self_demos.demos.methods.base import Method
from self_demos.demos.methods.default import DEFAULT_METHOD, DEFAULT_TEXT_METHOD
from self_demos.demos.methods.paper import PAPER_METHOD
from self_demos.demos.retrieval.base import Retriever
from self_demos.demos.retrieval.catalogue import ToolCatalogue
from self_demos.demos.retrieval.similarity import SimilarityRetriever
from self_demos.demos.retrieval.tools import ToolRetriever
from self_demos.demos.tasks.base import Task
from self_demos.demos.tasks.math import MathTask
from self_demos.demos.tasks.tools import ToolTask
from self_demos.demos.topics import ToolTopics
from self_demos.memory import Demo, DemoMemory
from self_demos.memory.files import read_seeds
from self_demos.models.choice import choose_model, get_model_name
from self_demos.models.sampling import Sampler
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State
from self_demos.runtime.calling import Calling, NativeCalling, TextCalling
from self_demos.runtime.executor import CallExecutor, ClaimOnlyLedger
from self_demos.runtime.settings import Settings
from self_demos.tools import Toolset
from self_demos.tools.definition import ToolLike
from self_demos.tools.sources import read_list

type Model = BaseChatModel | str | None
type Seeds = Iterable[Demo | dict[str, Any]] | str | PathLike[str]


class Options(TypedDict, total=False):
    """The keyword arguments of `create_graph`, which `warm` and the middleware share."""

    seeds: Seeds
    memory: DemoMemory | Literal[False] | None
    method: Method | str
    task: Task | str
    calling: Literal["native", "text"]
    writer: Model
    system_prompt: str | SystemMessage | None
    settings: Settings | None


def build_dependencies(
    model: Model,
    tools: Iterable[ToolLike] | None,
    *,
    seeds: Seeds = (),
    memory: DemoMemory | Literal[False] | None = None,
    method: Method | str = "default",
    task: Task | str = "tools",
    calling: Literal["native", "text"] = "native",
    writer: Model = None,
    system_prompt: str | SystemMessage | None = None,
    settings: Settings | None = None,
    **unknown_options: object,
) -> AgentDependencies:
    """Build the services of a graph, or raise `UsageError` for an invalid argument."""
    for name in unknown_options:
        is_setting = name in Settings.model_fields
        fix = (
            f"Pass settings=Settings({name}=…)"
            if is_setting
            else f"Choose from {', '.join(Options.__annotations__)}"
        )
        raise UsageError(f"There is no option {name!r}. {fix}.")
    if not isinstance(settings, Settings | None):
        raise UsageError(
            f"settings must be a Settings object, such as Settings(n=2), not {type(settings).__name__}."
        )
    if not (memory is None or memory is False or isinstance(memory, DemoMemory)):
        raise UsageError("memory must be a DemoMemory(url), None for the default store, or False for none.")
    settings = settings or Settings()
    if "always_offered" not in settings.model_fields_set:
        settings = settings.model_copy(update={"always_offered": read_list("SELF_DEMOS_ALWAYS_OFFERED")})
    store = memory if isinstance(memory, DemoMemory) else DemoMemory()
    memory = None if memory is False else store
    toolset = Toolset(tools or ())
    task = _resolve_task(task, toolset, calling)
    is_tool_task = isinstance(task, ToolTask)
    if isinstance(method, str):
        default_method = DEFAULT_METHOD if is_tool_task else DEFAULT_TEXT_METHOD
        method = _choose_option("method", method, {"default": default_method, "paper": PAPER_METHOD})
    seeds = load_seeds(seeds, task)
    system_message = SystemMessage(system_prompt) if isinstance(system_prompt, str) else system_prompt
    responder = Sampler(choose_model(model))
    writer_sampler = responder if writer is None else Sampler(choose_model(writer))
    catalogue = ToolCatalogue(toolset, store.embeddings, memory)

    get_topic_key: Callable[[str], str] = str
    retriever: Retriever = SimilarityRetriever(task.name, memory)
    if is_tool_task:
        topics = ToolTopics(toolset, seeds, system_message.text if system_message else "")
        get_topic_key = topics.get_toolset_key if method.shows_seeds else topics.get_schema_key
        has_separate_writer = get_model_name(writer_sampler.model) != get_model_name(responder.model)
        retriever = ToolRetriever(task, method, catalogue, memory, get_topic_key, has_separate_writer)

    dependencies = AgentDependencies(
        responder=responder,
        writer=writer_sampler,
        task=task,
        method=method,
        seeds=seeds,
        system_message=system_message if system_prompt else None,
        settings=settings,
        catalogue=catalogue,
        retriever=retriever,
        generator=DemoGenerator(task, method, get_topic_key, SingleFlight() if is_tool_task else None),
        ingestor=DemoIngestor(task, memory, is_generation_shared=is_tool_task),
        executor=CallExecutor(toolset, ClaimOnlyLedger(store.ledger) if memory is None else store.ledger),
    )
    dependencies.build_context(State(messages=[]), dependencies.settings)  # Validates `n` and `k`.
    return dependencies


def load_seeds(seeds: Seeds, task: Task) -> list[Demo]:
    """Return the demos of a file or an iterable as seeds, or raise `UsageError` if `task` rejects one."""
    demos = []
    for number, item in enumerate(read_seeds(seeds) if isinstance(seeds, str | PathLike) else seeds, 1):
        try:
            seed = Demo.model_validate(item)
        except ValidationError as error:
            raise UsageError(f"Seed {number} is not a Demo(query=…, calls=[…]): {error}") from None
        if errors := task.check(seed):
            raise UsageError(
                f"Seed {number} ({seed.query!r:.60}) is invalid. {' '.join(errors)} Correct or remove it."
            )
        demos.append(seed.model_copy(update={"source": "seed"}))
    return demos


def _resolve_task(task: Task | str, toolset: Toolset, calling: str) -> Task:
    strategies: dict[str, Calling] = {"native": NativeCalling(toolset), "text": TextCalling(toolset)}
    strategy = _choose_option("calling", calling, strategies)
    if isinstance(task, str):
        task = _choose_option("task", task, {"tools": ToolTask(toolset, strategy), "math": MathTask()})
    if len(toolset) and not len(task.toolset):
        raise UsageError(f'The task {task.name!r} calls no tools. Omit them, or use task="tools".')
    return task


def _choose_option[T](parameter: str, name: str, options: dict[str, T]) -> T:
    if name not in options:
        raise UsageError(f"There is no {parameter} {name!r}. Choose {' or '.join(map(repr, options))}.")
    return options[name]
