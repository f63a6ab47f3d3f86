"""Run methods on cases concurrently, and score each reply."""

from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import groupby
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.core.paths import get_home_directory
from self_demos.evaluation.case import Case
from self_demos.evaluation.episodes.environment import Environment
from self_demos.evaluation.episodes.scoring import EpisodeScore
from self_demos.evaluation.episodes.transcript import build_transcript, format_demos
from self_demos.evaluation.error_analysis import classify_demos, has_copied_value
from self_demos.evaluation.jobs import Job, JobResult, JobRunner
from self_demos.evaluation.methods.agents import Agent, AgentMethod
from self_demos.evaluation.methods.registry import (
    DEFAULT_EPISODE_METHODS,
    DEFAULT_METHODS,
    MethodConfig,
    resolve_methods,
)
from self_demos.evaluation.outcomes import EpisodeRecord, Outcome, read_outcomes
from self_demos.evaluation.response_cache import ResponseCache
from self_demos.evaluation.scoring import score
from self_demos.evaluation.trial import Contender
from self_demos.models.choice import choose_model
from self_demos.models.sampling import Sampler

MAX_STORED_CHARACTERS = 200


class Evaluation:
    """An iterable that runs each method with each model on each case, and yields outcomes as they complete.

    Jobs start in the order of their groups, so the outcomes of an interrupted run are still paired.

    Args:
        cases: The labelled cases.
        methods: Method names or groups, with optional settings, such as `paper:n=3`.
            By default, `few-shot` and `default`, or for episodes `default:n=0` and `default`.
        models: The responder models, as objects or "provider:name". None is the default model.
        environment: Creates a sandbox for a case. With it, each job is an episode, whose calls are executed
            and approved automatically. Without it, only the first calls are scored, and none is executed.
        writer: The model that generates demos. By default, each responder model.
        calling: The calling modes, "native" or "text", in which each method runs.
        contenders: Additional methods by name.
        agents: Your own agents by name, which run after `methods`, or by default instead of them. Each is a
            compiled graph, or a function that returns one, and takes any of `model`, `tools`, `memory` and
            `system_prompt`. Without an environment, an agent is stopped before it runs a tool.
        namespace: The user whose stored demos `default-stored` and an agent's `memory` hold too.
        reply_tokens: The models' `max_tokens`.
        out: A JSON Lines file to which outcomes are appended.
        keep: Reuse the outcomes in `out` that did not fail, instead of running them again.
        cache: The response cache file. By default, `replies.db` in `SELF_DEMOS_HOME`.
        concurrency: The number of jobs that run at once.

    Raises:
        UsageError: A method, setting or calling mode is invalid, or `out` is not writable.
        StoreError: `cache` is not usable.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        methods: Sequence[str] | None = None,
        models: Sequence[BaseChatModel | str | None] = (None,),
        *,
        environment: Environment | None = None,
        writer: BaseChatModel | str | None = None,
        calling: Sequence[str] = ("native",),
        contenders: Mapping[str, Contender] | None = None,
        agents: Mapping[str, Agent] | None = None,
        namespace: str | None = None,
        reply_tokens: int | None = None,
        out: str | Path | None = None,
        keep: bool = False,
        cache: str | Path | None = None,
        concurrency: int = 8,
    ) -> None:
        if environment is not None and not callable(environment):
            raise UsageError(f"environment must be a function of a case, not {environment!r:.80}.")
        if methods is None:
            methods = () if agents else DEFAULT_EPISODE_METHODS if environment else DEFAULT_METHODS
        method_configs = resolve_methods(methods, calling, contenders or {}, episodes=bool(environment))
        for name, agent in (agents or {}).items():
            agent_method = AgentMethod(name, agent, episodes=bool(environment))
            method_configs.append(MethodConfig(name, "native", agent_method, {}, agent_method.uses_model))
        token_limit = {"max_tokens": reply_tokens} if reply_tokens else {}

        def create_sampler(model: BaseChatModel | str | None) -> Sampler:
            return Sampler(choose_model(model).model_copy(update=token_limit))

        samplers = [create_sampler(model) for model in models]
        writer_sampler = create_sampler(writer) if writer else None
        groups = [list(group) for _, group in groupby(cases, lambda case: case.group)]
        self.jobs = [
            Job(case, method, sampler, writer_sampler or sampler)
            for group in groups
            for sampler in samplers
            for method in method_configs
            if method.uses_model or sampler is samplers[0]
            for case in group
        ]
        self.environment = environment
        self.namespace = namespace
        self.out = Path(out) if out else None
        self.keep = keep
        self.cache = Path(cache or get_home_directory() / "replies.db")
        self.concurrency = concurrency

    def __len__(self) -> int:
        return len(self.jobs)

    def __iter__(self) -> Generator[Outcome]:
        existing_files = [self.out] if self.out and self.out.exists() else []
        stored_outcomes = {outcome.key: outcome for outcome in read_outcomes(existing_files)}
        if any(bool(outcome.episode) != bool(self.environment) for outcome in stored_outcomes.values()):
            raise UsageError(f"{self.out} cannot hold both episodes and single calls. Pass another --out.")
        self._append_output("")  # Fail before the first request if `out` is not writable.
        response_cache = ResponseCache(self.cache)
        job_runner = JobRunner(response_cache, self.environment, self.namespace)
        executor = ThreadPoolExecutor(self.concurrency)
        try:
            jobs_by_future = {}
            for job in self.jobs:
                stored = stored_outcomes.get(job.outcome_key)
                if self.keep and stored and not stored.failure:
                    yield stored
                else:
                    jobs_by_future[executor.submit(job_runner.run_job, job)] = job
            for future in as_completed(jobs_by_future):
                # Scoring stays on this thread, because math-verify uses signals.
                outcome = _build_outcome(jobs_by_future.pop(future), future.result())
                if stored_outcomes.get(outcome.key) != outcome:
                    self._append_output(outcome.model_dump_json(exclude_defaults=True) + "\n")
                yield outcome
        finally:
            response_cache.stop_fetching()
            executor.shutdown(wait=False, cancel_futures=True)

    def _append_output(self, text: str) -> None:
        try:
            if self.out:
                self.out.parent.mkdir(parents=True, exist_ok=True)
                with self.out.open("a", encoding="utf-8") as file:
                    file.write(text)
        except OSError as error:
            raise UsageError(f"Cannot write the outcomes to {self.out}: {error.strerror}.") from error


def _build_outcome(job: Job, result: JobResult) -> Outcome:
    case, reply = job.case, result.reply
    score_fields: dict[str, Any]
    if result.failure:
        score_fields = {"error": "failed to run", "failure": result.failure[:MAX_STORED_CHARACTERS]}
    elif result.episode_score:
        score_fields = {"exact": result.episode_score.solved, "error": result.episode_score.error}
    else:
        score_fields = score(case, reply.answer if case.task == "math" else reply.calls)._asdict()
        if case.task == "tools" and not score_fields["exact"]:
            score_fields |= {
                "demos": classify_demos(case, reply.demos),
                "copied": has_copied_value(case, reply),
            }
    return Outcome(
        case=case.id,
        digest=compute_digest(case.query, case.label),
        group=case.group,
        category=case.category,
        model=job.model_name,
        answered_by=result.answered_by,
        method=job.method.name,
        calling=job.method.calling,
        route=reply.route,
        reply=list(reply.calls) or reply.answer[:MAX_STORED_CHARACTERS],
        episode=_build_episode_record(result, result.episode_score) if result.episode_score else None,
        **score_fields,
        **result.cost._asdict(),
    )


def _build_episode_record(result: JobResult, episode_score: EpisodeScore) -> EpisodeRecord:
    return EpisodeRecord(
        needs_action=episode_score.needs_action,
        damaged=episode_score.damaged,
        transcript=build_transcript(result.reply, result.executions),
        demos=format_demos(result.reply.demos),
    )
