"""Evaluate the user's own agent: a compiled graph, or a factory that returns one."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, cast

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from self_demos.core.errors import UsageError
from self_demos.evaluation.methods.agent_callbacks import RequestMeter, ToolBlockedError, ToolGuard
from self_demos.evaluation.methods.episodes import invoke_with_approval
from self_demos.evaluation.methods.stored import open_case_memory, read_stored_demos
from self_demos.evaluation.trial import Reply, Trial
from self_demos.graph.builder import Graph
from self_demos.memory import Demo
from self_demos.tools.calls import Call, get_calls

type Agent = Graph | Callable[..., Graph]

FACTORY_PARAMETERS = ("model", "tools", "memory", "system_prompt")


class AgentMethod:
    """A method that runs `agent`, which takes and returns `messages`.

    A factory is called for each case, with those of `FACTORY_PARAMETERS` that it declares. For single calls,
    the run stops at the agent's first calls. In an episode, only the sandbox's tools may run.

    Raises:
        UsageError: `agent` is neither a graph nor a valid factory, or it cannot take the tools of `episodes`.
    """

    def __init__(self, name: str, agent: Agent, *, episodes: bool) -> None:
        self._name, self._agent, self._is_episode = name, agent, episodes
        self._parameters = [] if isinstance(agent, Pregel) else _read_factory_parameters(name, agent)
        if episodes and "tools" not in self._parameters:
            raise UsageError(
                f"In an episode, {name} would run its own tools. "
                "Name a function that takes `tools`, which are the sandbox's, and returns the agent."
            )

    @property
    def uses_model(self) -> bool:
        """Whether the agent answers with the evaluation's model, and not with one of its own."""
        return "model" in self._parameters

    def __call__(self, trial: Trial) -> Reply:
        meter, guard = RequestMeter(), ToolGuard()
        calls: list[Call] = []
        with self._open_graph(trial, guard) as graph:
            if self._is_episode:
                state = self._run_episode(graph, trial, guard, meter)
            else:
                state, calls = self._run_until_calls(graph, trial, guard, meter)
        # `SelfDemosMiddleware` reports under its own key, and the graph at the top level.
        report = state.get("self_demos") or (state if "stop_reason" in state else {})
        demos = [Demo(**demo) for demo in report.get("demos", [])]
        if any(demo.is_verified and trial.case.is_revealed_by(demo) for demo in demos):
            raise UsageError(
                f"{self._name} was shown the answer to case {trial.case.id!r} as a demo. Remove that demo, "
                "or name a function that takes `memory`, which omits the trace of each case."
            )
        messages = state.get("messages", [])
        answer = messages[-1].text if messages and isinstance(messages[-1], AIMessage) else ""
        return Reply(calls, answer, demos, messages=messages[1:], requests=meter.requests)

    @contextmanager
    def _open_graph(self, trial: Trial, guard: ToolGuard) -> Iterator[Graph]:
        with ExitStack() as stack:
            arguments: dict[str, Any] = {
                "model": trial.model,
                "tools": list(map(guard.allow_tool, trial.tools)) or trial.case.tools,
                "system_prompt": trial.case.system_prompt,
            }
            if "memory" in self._parameters:
                arguments["memory"] = stack.enter_context(open_case_memory(trial, read_stored_demos(trial)))
            graph = self._agent if isinstance(self._agent, Pregel) else self._call_factory(arguments)
            # The agent's own checkpointer may be a production database, and holds earlier runs of the case.
            yield graph.copy({"checkpointer": InMemorySaver()})

    def _call_factory(self, arguments: dict[str, Any]) -> Graph:
        factory = cast(Callable[..., Any], self._agent)
        try:
            graph = factory(**{name: arguments[name] for name in self._parameters})
        except Exception as error:
            raise UsageError(f"{self._name} raised {type(error).__name__}: {error}") from error
        if not isinstance(graph, Pregel):
            raise UsageError(f"{self._name} must return a compiled graph, not {graph!r:.80}.")
        return cast(Graph, graph)

    def _run_episode(
        self, graph: Graph, trial: Trial, guard: ToolGuard, meter: RequestMeter
    ) -> dict[str, Any]:
        try:
            return invoke_with_approval(graph, trial.case, [guard, meter])
        except ToolBlockedError as error:
            raise UsageError(
                f"{self._name} called {error.tool_name!r}, which is not the sandbox's, so it was not run. "
                "Build the agent from `tools` alone, or mark that tool with `read_only`."
            ) from None

    def _run_until_calls(
        self, graph: Graph, trial: Trial, guard: ToolGuard, meter: RequestMeter
    ) -> tuple[dict[str, Any], list[Call]]:
        """Return the last state and the first calls. A stream starts no step until it is read again."""
        config = RunnableConfig(
            max_concurrency=1, configurable={"thread_id": trial.case.id}, callbacks=[guard, meter]
        )
        inputs, state = {"messages": [HumanMessage(trial.case.query)]}, {}
        try:
            with closing(cast(Any, graph.stream(inputs, config, stream_mode="values"))) as states:
                for state in states:
                    if calls := _get_pending_calls(state.get("messages", [])):
                        return state, calls
        except ToolBlockedError as error:  # The stream does not show the steps of a nested agent.
            if error.tool_name not in [call["name"] for call in meter.last_calls]:
                raise UsageError(
                    f"{self._name} started the tool {error.tool_name!r} before its model called it. "
                    "No tool is run without an environment. Pass one with --environment."
                ) from None
            return state, meter.last_calls
        return state, []


def _read_factory_parameters(name: str, factory: object) -> list[str]:
    if not callable(factory) or hasattr(factory, "invoke") or inspect.iscoroutinefunction(factory):
        raise UsageError(
            f"{name} must be a compiled graph, or a synchronous function that returns one, "
            f"not a {type(factory).__name__}."
        )
    parameters = inspect.signature(factory).parameters
    names = [parameter for parameter in FACTORY_PARAMETERS if parameter in parameters]
    try:
        inspect.signature(factory).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise UsageError(
            f"Cannot call {name}: {error}. It may take {', '.join(FACTORY_PARAMETERS)}."
        ) from error
    return names


def _get_pending_calls(messages: list[AnyMessage]) -> list[Call]:
    """Return the calls of the last reply, unless each has a result, such as a validation error."""
    answered_ids = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    reply = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    is_pending = reply is not None and any(call["id"] not in answered_ids for call in reply.tool_calls)
    return get_calls(reply) if reply and is_pending else []
