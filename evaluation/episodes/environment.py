"""The interface between an evaluation and the user's sandbox."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.tools import Toolset
from self_demos.tools.calls import Call

type Tool = BaseTool | Callable[..., Any]


class Episode(NamedTuple):
    """What a method did on one case."""

    calls: list[Call]
    """Every call that reached a tool, in order."""
    writes: list[Call]
    """The calls that succeeded on tools that are not marked read-only."""
    answer: str


@dataclass(frozen=True)
class Sandbox:
    """Tools with fresh state, for one method on one case.

    Args:
        tools: Functions or `BaseTool`s. Their calls are executed without approval.
        check: Returns whether the episode solved the case. By default, its writes must equal the label's.
        has_changed: Returns whether the state differs from the initial one. By default, any write changes it.
        system_prompt: Given to every method, before the instructions of the case.
        today: The date that every method is told.
        hints: Passed to `explore` by the method `default-explored`.
    """

    tools: Sequence[Tool]
    _: KW_ONLY
    check: Callable[[Episode], bool] | None = None
    has_changed: Callable[[], bool] | None = None
    system_prompt: str = ""
    today: date | None = None
    hints: Mapping[str, Any] = field(default_factory=dict)


type Environment = Callable[
    [Case], Sandbox | Iterable[Tool] | AbstractContextManager[Sandbox | Iterable[Tool]]
]
"""Returns a new sandbox for a case, or only its tools, or a context manager that yields either."""


@contextmanager
def open_sandbox(environment: Environment, case: Case) -> Iterator[Sandbox]:
    """Call `environment` for `case`, and exit its context manager, if any, afterwards.

    Raises:
        UsageError: `environment` raised an exception, or did not return executable tools.
    """
    with ExitStack() as stack:
        try:
            value: Any = environment(case)
            if isinstance(value, AbstractContextManager):
                value = stack.enter_context(value)
        except Exception as error:
            raise UsageError(
                f"The environment failed on case {case.id!r}: {type(error).__name__}: {error}"
            ) from error
        sandbox = value if isinstance(value, Sandbox) else Sandbox(value)
        if not isinstance(sandbox.tools, Iterable) or isinstance(sandbox.tools, BaseTool | dict | str):
            raise UsageError(f"The environment must return a Sandbox or a list of tools, not {value!r:.80}.")
        toolset = Toolset(sandbox.tools)
        if schemas := [definition.name for definition in toolset if definition.tool is None]:
            raise UsageError(f"The sandbox's tool {schemas[0]!r} is a bare schema. Give a function instead.")
        yield replace(sandbox, tools=[definition.tool for definition in toolset if definition.tool])
