"""Run one method with one model on one case, as a single call or as an episode."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from self_demos.core.errors import StoreError, UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.episodes.environment import Environment, open_sandbox
from self_demos.evaluation.episodes.preparation import PreparationCache
from self_demos.evaluation.episodes.recording import CallRecorder, Execution
from self_demos.evaluation.episodes.scoring import EpisodeScore, EpisodeScorer
from self_demos.evaluation.metering import Cost, MeteredModel, compute_cost
from self_demos.evaluation.methods.registry import PROMPT_DATE, MethodConfig
from self_demos.evaluation.response_cache import ResponseCache
from self_demos.evaluation.trial import Reply, Trial
from self_demos.models.choice import get_model_name
from self_demos.models.sampling import Sampler
from self_demos.tools import Toolset
from self_demos.tools.definition import convert_to_tool


class Job(NamedTuple):
    case: Case
    method: MethodConfig
    model: Sampler
    writer: Sampler

    @property
    def model_name(self) -> str:
        if not self.method.uses_model:
            return "the agent's own"
        names = [get_model_name(self.model.model), get_model_name(self.writer.model)]
        return " with demos by ".join(dict.fromkeys(names))

    @property
    def outcome_key(self) -> tuple[str, str, str, str]:
        return self.model_name, self.method.name, self.method.calling, self.case.id


class JobResult(NamedTuple):
    reply: Reply
    failure: str
    """The first error message, or "" if the method and all its requests succeeded."""
    cost: Cost
    answered_by: list[str]
    """The models that answered, or none if each has its requested name."""
    episode_score: EpisodeScore | None = None
    executions: Sequence[Execution] = ()


class JobRunner:
    """Runs the jobs of one evaluation, from any thread. With an `environment`, each job is an episode."""

    def __init__(
        self, response_cache: ResponseCache, environment: Environment | None, namespace: str | None
    ) -> None:
        self._response_cache, self._environment, self._namespace = response_cache, environment, namespace
        self._preparations = PreparationCache()

    def run_job(self, job: Job) -> JobResult:
        model, writer, ahead = (
            MeteredModel(model=get_model_name(s.model), sampler=s, response_cache=self._response_cache)
            for s in (job.model, job.writer, job.writer)
        )
        seeds = [seed for seed in job.case.seeds if not job.case.is_revealed_by(seed)]
        unlabelled_case = job.case.model_copy(
            update={"label": job.case.label[:0], "metadata": {}, "seeds": seeds}
        )
        settings = {"today": job.case.today or PROMPT_DATE} | job.method.settings
        trial = Trial(
            unlabelled_case, model, writer, ahead, job.method.calling, settings, namespace=self._namespace
        )

        def run_method(trial: Trial) -> JobResult:
            reply, failure = Reply(), ""
            try:
                reply = job.method.contender(trial)
            except UsageError, StoreError:
                raise
            except Exception as error:
                failure = f"{type(error).__name__}: {error}"
            # The graph still answers when a writer request fails, but that does not measure the method.
            failures = [*model.failures, *writer.failures, *ahead.failures, failure]
            requests = [*model.requests, *writer.requests, *reply.requests]
            names = {request.model_name for request in requests} - {""}
            requested_names = {model.model, writer.model} if job.method.uses_model else set()
            answered_by = [] if names <= requested_names else sorted(names)
            return JobResult(
                reply, failures[0], compute_cost(requests, ahead.requests, reply.usage), answered_by
            )

        if (environment := self._environment) is None:
            return run_method(trial)
        with open_sandbox(environment, job.case) as sandbox:
            scorer, recorder = EpisodeScorer(job.case, sandbox), CallRecorder()
            toolset = Toolset(sandbox.tools)
            instructions = "\n".join(filter(None, [sandbox.system_prompt, job.case.instructions]))
            schemas = [tool.schema for tool in toolset]
            case = unlabelled_case.model_copy(update={"tools": schemas, "instructions": instructions})
            settings = {"today": sandbox.today or case.today or PROMPT_DATE} | job.method.settings
            topics = tuple((tool.topic, tool.read_only) for tool in toolset)
            inputs = (case.system_prompt, sandbox.today, repr(sandbox.hints), repr(case.seeds))
            key = (*job.outcome_key[:3], topics, inputs)

            def prepare_once(prepare: Callable[[list[BaseTool]], Any]) -> Any:
                def prepare_in_new_sandbox() -> Any:
                    with open_sandbox(environment, job.case) as other_sandbox:
                        return prepare(list(map(convert_to_tool, other_sandbox.tools)))

                return self._preparations.get_or_prepare(key, prepare_in_new_sandbox, ahead)

            tools = [recorder.attach_to(convert_to_tool(tool)) for tool in sandbox.tools]
            trial = replace(trial, case=case, settings=settings, tools=tools, hints=sandbox.hints)
            result = run_method(replace(trial, prepare_once=prepare_once))
            episode_score = scorer.score_episode(recorder.executions, result.reply.answer)
        return result._replace(episode_score=episode_score, executions=recorder.executions)
