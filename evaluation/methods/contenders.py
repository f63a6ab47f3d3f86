"""The built-in methods by name. Each one runs the library's graph."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.evaluation.methods.baselines import (
    ABLATIONS,
    FEW_SHOT,
    PAPER,
    create_instructed_method,
    create_recorded_method,
    create_self_consistency,
    create_self_icl,
)
from self_demos.evaluation.methods.retrieval import RetrieverName, retrieve_training_demos
from self_demos.evaluation.methods.stored import open_case_memory, require_stored_demos
from self_demos.evaluation.trial import Contender, Reply, Trial
from self_demos.graph import Method, Settings, create_graph, warm
from self_demos.graph.factory import Options, build_dependencies
from self_demos.memory import Demo
from self_demos.runtime.conversation import Conversation
from self_demos.runtime.history import read_calls
from self_demos.tools import Toolset

# No timeout may fire, because time spent in a server's queue must not change an outcome.
RELAXED_LIMITS: dict[str, Any] = {"patience": 86_400, "max_seconds": 86_400, "max_model_calls": 200}
METHOD_FIELDS = {field.name for field in fields(Method)} - Settings.model_fields.keys()


def run_published_method(trial: Trial, method: Method, seeds: Sequence[Demo] | None = None) -> Reply:
    """Run `method` as in the paper, with no memory and no repair. `seeds` replace those of the case."""
    options = build_graph_options(trial, method, max_repairs=0) | Options(memory=False)
    return invoke_graph(trial, options if seeds is None else options | Options(seeds=seeds))


def run_default_method(trial: Trial, fill: float = 0, demos: Sequence[Demo] = ()) -> Reply:
    """Run the default method with a new memory that holds `demos`, after warming a fraction of the tools.

    Args:
        fill: That fraction, unless the trial has a `fill` setting.
    """
    case, fill = trial.case, _pop_numeric_setting(trial, "fill", float(fill), minimum=0)
    with open_case_memory(trial, demos) as memory:
        options = build_graph_options(trial, "default") | Options(memory=memory)
        # Selection by digest is deterministic, and a larger `fill` warms a superset of the tools.
        if warmed_tools := [tool for tool in case.tools if int(compute_digest(tool), 16) % 100 < 100 * fill]:
            toolset = Toolset(warmed_tools)
            seeds = [seed for seed in case.seeds if all(call["name"] in toolset for call in seed.calls)]
            warm(trial.ahead, warmed_tools, **(options | Options(seeds=seeds, writer=None)))
        return invoke_graph(trial, options)


def run_with_stored_demos(trial: Trial) -> Reply:
    return run_default_method(trial, demos=require_stored_demos(trial))


def run_self_consistency(trial: Trial) -> Reply:
    path_count = _pop_numeric_setting(trial, "paths", 5, minimum=1)
    return run_published_method(trial, create_self_consistency(path_count))


def run_with_retrieved_demos(trial: Trial, retriever: RetrieverName) -> Reply:
    return run_published_method(trial, FEW_SHOT, retrieve_training_demos(retriever, trial.case))


def run_with_recorded_demos(trial: Trial) -> Reply:
    if not trial.case.recorded:
        raise UsageError("The method paper-recorded needs OOD-Toolset, with the file of GPT-3.5's demos.")
    return run_published_method(trial, create_recorded_method(trial.case.recorded))


METHODS: dict[str, Contender] = {
    "zero-shot": partial(run_published_method, method=FEW_SHOT, seeds=()),
    "zero-shot-cot": partial(run_published_method, method=create_instructed_method("think"), seeds=()),
    "few-shot": partial(run_published_method, method=FEW_SHOT),
    "self-icl": partial(run_published_method, method=create_self_icl(3), seeds=()),
    "self-icl-few-shot": partial(run_published_method, method=create_self_icl(2)),
    "analogical": partial(
        run_published_method, method=create_instructed_method("analogical", count=3), seeds=()
    ),
    "analogical-few-shot": partial(
        run_published_method, method=create_instructed_method("analogical", count=2)
    ),
    "self-consistency": run_self_consistency,
    "bm25": partial(run_with_retrieved_demos, retriever="bm25"),
    "dense": partial(run_with_retrieved_demos, retriever="dense"),
    "paper": partial(run_published_method, method=PAPER),
    **{name: partial(run_published_method, method=method) for name, method in ABLATIONS.items()},
    "paper-recorded": run_with_recorded_demos,
    "default": run_default_method,
    "default-warm": partial(run_default_method, fill=1),
    "default-stored": run_with_stored_demos,
}


def _pop_numeric_setting(trial: Trial, name: str, default: Any, minimum: int) -> Any:
    """Remove and return a setting that belongs to the method, and that the graph would reject."""
    value = trial.settings.pop(name, default)
    if not isinstance(value, int | type(default)) or value < minimum:
        raise UsageError(
            f"{name}={value} is invalid. Give a number of at least {minimum}, such as {default}."
        )
    return value


def build_graph_options(trial: Trial, method: Method | str, **default_settings: Any) -> Options:
    """Return the arguments of `create_graph`, with each setting applied to `Settings` or to `Method`."""
    case, values = trial.case, RELAXED_LIMITS | default_settings | trial.settings
    valid_names = METHOD_FIELDS | Settings.model_fields.keys()
    if unknown_names := values.keys() - valid_names:
        choices = ", ".join(sorted(valid_names))
        raise UsageError(f"There is no setting {min(unknown_names)!r}. Choose from: {choices}.")
    try:
        settings = Settings(**{name: value for name, value in values.items() if name not in METHOD_FIELDS})
    except ValidationError as error:
        details = error.errors()[0]
        raise UsageError(f"{details['loc'][0]}={details['input']} is invalid: {details['msg']}.") from error

    def resolve_method(name: Method | str) -> Method:
        return build_dependencies(trial.model, case.tools, memory=False, method=name, task=case.task).method

    # A string names the method to take the field from, as in `default:select=paper`.
    overrides = {
        name: getattr(resolve_method(value), name) if isinstance(value, str) else value
        for name, value in values.items()
        if name in METHOD_FIELDS
    }
    return Options(
        seeds=case.seeds,
        method=replace(resolve_method(method), **overrides) if overrides else method,
        task=case.task,
        calling=trial.calling,
        writer=trial.writer,
        system_prompt=case.system_prompt,
        settings=settings,
    )


def invoke_graph(trial: Trial, options: Options) -> Reply:
    """Run the graph on the schemas of the case, and return its first calls or its answer."""
    graph = create_graph(trial.model, trial.case.tools, **options)
    # Branches run sequentially, so that each gets the same cached sample on every run.
    state = graph.invoke({"messages": [("user", trial.case.query)]}, {"max_concurrency": 1})
    rounds = Conversation(state["messages"]).rounds
    # Invalid calls are scored too, as a peer's are, because some labels fail their own schema.
    calls = read_calls(rounds[-1].reply) if state["stop_reason"] in ("tool_calls", "invalid_calls") else []
    demos = [Demo(**demo) for demo in state["demos"] if demo["source"] != "seed"]
    return Reply(calls, state["answer"], demos, state["route"], state["usage"])
