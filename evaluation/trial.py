"""The input and output of a method under evaluation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.metering import RequestRecord
from self_demos.memory.demo import Demo
from self_demos.tools.calls import Call

type CallingMode = Literal["native", "text"]


type PrepareOnce = Callable[[Callable[[list[BaseTool]], Any]], Any]


def _reject_preparation(prepare: object) -> Any:
    raise UsageError("Trial.prepare_once needs an environment. Pass environment=, or --environment.")


@dataclass(frozen=True)
class Trial:
    """One case, and the metered models and settings with which a method answers it."""

    case: Case
    """The case, with an empty label."""
    model: BaseChatModel
    writer: BaseChatModel
    ahead: BaseChatModel
    """The writer, for work done before the query arrives. Its tokens are counted separately."""
    calling: CallingMode
    settings: dict[str, Any]
    tools: Sequence[BaseTool] = ()
    """In an episode, the sandbox's tools. The calls that reach them are scored."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """In an episode, the sandbox's hints for `explore`."""
    prepare_once: PrepareOnce = _reject_preparation
    """In an episode, returns the result of a function of another sandbox's tools. The function runs once
    for each method and toolset, and sends its requests to `ahead`."""
    namespace: str | None = None
    """The user whose stored demos a method may copy, beside the shared ones."""


class Reply(NamedTuple):
    """A method's first calls or final answer."""

    calls: Sequence[Call] = ()
    answer: str = ""
    """The reply text, or the final answer to a math problem."""
    demos: Sequence[Demo] = ()
    """The demos in the prompt, excluding the seeds unless it is an episode."""
    route: str = ""
    usage: Sequence[Mapping[str, Any]] = ()
    """The graph's usage records, which identify concurrent requests. If empty, requests were sequential."""
    messages: Sequence[AnyMessage] = ()
    """In an episode, the messages after the query. If empty, the transcript holds the executed calls."""
    requests: Sequence[RequestRecord] = ()
    """The requests to models other than the trial's, which meter themselves."""


type Contender = Callable[[Trial], Reply]
