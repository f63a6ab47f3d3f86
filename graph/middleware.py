"""The graph's demos, memory and rules for responses, inside an agent made by `create_agent`."""

import math
import sys
import threading
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, NotRequired, Self, Unpack, cast

from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, hook_config
from langchain.agents.middleware.types import ExtendedModelResponse, OmitFromInput, PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage
from langgraph.graph import END
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from self_demos.core.concurrency import call_io, run_async, run_in_thread, run_sync
from self_demos.core.errors import UsageError
from self_demos.demos.learning import apply_edits, learn_corrections
from self_demos.demos.turn import Step, take_step
from self_demos.graph.adapters import NodeFactory
from self_demos.graph.builder import Graph, build_demo_graph
from self_demos.graph.factory import Options, build_dependencies
from self_demos.graph.handler_model import HandlerModel, has_schema
from self_demos.memory import Demo, DemoMemory
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State
from self_demos.runtime.authorization import resolve_settings
from self_demos.runtime.conversation import Conversation
from self_demos.runtime.settings import Settings
from self_demos.tools.calls import Call
from self_demos.tools.execution import ToolHandler, run_with_limits

type Request = ModelRequest[Any]
type Response = ModelResponse[Any] | ExtendedModelResponse[Any]

REPORTED_KEYS = ("route", "reason", "topics", "demos", "notes", "usage", "offered_tools", "elapsed_seconds")
TOOL_LIMITS = {"tool_seconds", "max_result_chars"}
# An agent that works without the middleware must not start to hit limits that nobody set.
DEFAULT_SETTINGS = Settings(
    max_repairs=10,
    **dict.fromkeys(["max_rounds", "max_model_calls", "max_tokens", "max_result_chars"], sys.maxsize),
    **dict.fromkeys(["max_seconds", "tool_seconds"], math.inf),
)


class DemoState(AgentState[Any]):
    self_demos: NotRequired[Annotated[dict[str, Any], OmitFromInput]]
    """The turn's `route`, `reason`, `demos`, `notes`, `usage` and `stop_reason`."""
    self_demos_retry: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]
    """Set if a reply, on which the agent would end, is to be followed by another request."""


class _Pipeline(NamedTuple):
    dependencies: AgentDependencies
    demo_graph: Graph
    inputs: object
    """The model and the tools, referenced so that their `id()` in the cache key is not reused."""


class SelfDemosMiddleware(AgentMiddleware[DemoState, Any]):
    """Adds demos to an agent's requests, and checks its replies.

    It takes `seeds`, `memory`, `method`, `writer` and `settings`, as `create_graph` does. A limit applies
    only if `settings` names it.
    """

    state_schema = DemoState

    def __new__(cls, **options: Unpack[Options]) -> Self:
        # `create_agent` changes its graph for any class that defines `wrap_tool_call`, so only this one does.
        settings = options.get("settings")
        has_tool_limits = cls is SelfDemosMiddleware and settings and TOOL_LIMITS & settings.model_fields_set
        return cast(Self, super().__new__(_ToolLimitingMiddleware if has_tool_limits else cls))

    def __init__(self, **options: Unpack[Options]) -> None:
        if unsupported := options.keys() - {"seeds", "memory", "method", "writer", "settings"}:
            raise UsageError(
                f"SelfDemosMiddleware takes no {', '.join(sorted(unsupported))}: the agent has its own."
            )
        if options.get("memory") is None:
            options["memory"] = DemoMemory()
        self._settings = DEFAULT_SETTINGS.model_copy(
            update=(options.get("settings") or Settings()).get_explicit_values()
        )
        self._options = options | Options(settings=self._settings)
        # Other middleware may change the model or the tools from one request to the next.
        self._pipelines: MutableMapping[tuple[int, ...], _Pipeline] = LRUCache(64)
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return "SelfDemosMiddleware"

    def wrap_model_call(self, request: Request, handler: Callable[[Request], ModelResponse[Any]]) -> Response:
        return run_sync(self._respond(request, handler))

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[ModelResponse[Any]]]
    ) -> Response:
        return await run_async(self._respond(request, handler))

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: DemoState, runtime: object) -> dict[str, Any] | None:
        """Return to the model if the last reply needs a follow-up, or had no call that could run.

        A jump from `after_model` would skip the hooks of other middleware, such as its call counters.
        """
        if not (retry := state.get("self_demos_retry")):
            return None
        last_reply = next(m for m in reversed(state["messages"]) if isinstance(m, AIMessage))
        if last_reply.id != retry["reply_id"]:  # Other middleware has ended the turn.
            return {"self_demos_retry": None}
        messages = [HumanMessage(**retry["follow_up"])] if retry["follow_up"] else []
        return {"self_demos_retry": None, "messages": messages, "jump_to": "model"}

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: DemoState, runtime: object) -> dict[str, Any] | None:
        return self.after_agent(state, runtime)

    async def _respond(self, request: Request, handler: Callable[[Request], Any]) -> Response:
        conversation, tools = (
            Conversation(request.messages, request.system_message),
            list(filter(has_schema, request.tools)),
        )
        if not conversation.query.strip() or not tools:
            return cast(Response, await call_io(handler, handler, request))
        dependencies, demo_graph, _ = await run_in_thread(self._get_pipeline, request.model, tools)
        report = await _get_report(request, conversation, demo_graph)
        state = cast(State, report | {"messages": request.messages})
        model = HandlerModel(request, handler)
        run = NodeFactory(dependencies, model.sample, budget_share=1).create_run_context("respond", state)
        context = replace(dependencies.build_context(state, run.settings), conversation=conversation)
        demos = [Demo(**demo) for demo in report["demos"]]
        step = await take_step(
            dependencies.task, dependencies.method, dependencies.catalogue, context, demos, run
        )
        response, retry = _build_response(step, model.response)
        # `HumanInTheLoopMiddleware` keeps the edits of the last reply only.
        edited_calls = report.get("edited_calls", {}) | _get_edited_calls(request, conversation)
        is_answered = step.verdict.stop_reason == "answered"
        if is_answered or response.structured_response is not None:
            messages = [
                *apply_edits(request.messages, edited_calls),
                *(step.verdict.messages if is_answered else ()),
            ]
            await learn_corrections(context, messages, edited_calls, dependencies.ingestor, run.notes)
        report |= {
            "edited_calls": edited_calls,
            "query_date": context.query_date and str(context.query_date),
            "demos": [demo.model_dump() for demo in step.demos],
            "offered_tools": step.offered_tools,
            "usage": [*report["usage"], *run.model.usage.records],
            "notes": [*report["notes"], *run.notes.entries],
            "elapsed_seconds": run.model.usage.elapsed_seconds,
            "stop_reason": step.verdict.stop_reason,
        }
        return ExtendedModelResponse(
            response, Command(update={"self_demos": report, "self_demos_retry": retry})
        )

    def _get_pipeline(self, model: BaseChatModel, tools: Sequence[Any]) -> _Pipeline:
        key = (id(model), *map(id, tools))
        with self._lock:
            if key not in self._pipelines:
                dependencies = replace(build_dependencies(model, tools, **self._options), owns_prompt=False)
                graph = build_demo_graph(dependencies, State, END).compile(
                    checkpointer=False, name="self_demos"
                )
                self._pipelines[key] = _Pipeline(dependencies, graph, (model, tools))
            return self._pipelines[key]


class _ToolLimitingMiddleware(SelfDemosMiddleware):
    """Also applies `tool_seconds` and `max_result_chars` to the agent's tool calls."""

    def wrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        return run_sync(self._execute(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        return await run_async(self._execute(request, handler))

    async def _execute(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        settings = resolve_settings(self._settings)
        outputs = await run_with_limits(request, handler, settings.tool_seconds, settings.max_result_chars)
        return outputs[0] if len(outputs) == 1 else outputs


async def _get_report(request: Request, conversation: Conversation, demo_graph: Graph) -> dict[str, Any]:
    """Return the turn's report so far. At the first request of a turn, run the demo graph to start it."""
    report: dict[str, Any] = cast(DemoState, request.state).get("self_demos", {})
    query_id = conversation.query_message and conversation.query_message.id
    if query_id and report.get("query_id") == query_id:
        return dict(report)
    state = await call_io(demo_graph.invoke, demo_graph.ainvoke, State(messages=request.messages))
    return {key: state[key] for key in REPORTED_KEYS} | {"query_id": query_id}


def _get_edited_calls(request: Request, conversation: Conversation) -> dict[str, Call]:
    """Return, by call id, the calls that a person put in place of those of the turn's last reply."""
    edits = (
        cast(dict[str, Any], request.state).get("hitl_edited_tool_calls", {}) if conversation.rounds else {}
    )
    return {id: Call(name=edit["name"], args=edit["args"]) for id, edit in edits.items()}


def _build_response(
    step: Step, response: ModelResponse[Any] | None
) -> tuple[ModelResponse[Any], dict[str, Any] | None]:
    """Return the agent's response under the step's verdict, and the value of `self_demos_retry`."""
    verdict = step.verdict
    if response and (response.structured_response is not None or verdict.stop_reason == "empty"):
        return response, None
    messages: list[AnyMessage] = verdict.messages
    # With a structured output, the agent has answered its own call already.
    result: list[BaseMessage] = [messages[0], *(response.result[1:] if response else ()), *messages[1:]]
    calls = cast(AIMessage, messages[0]).tool_calls
    if verdict.stop_reason or len(messages) <= len(calls):
        return ModelResponse(result), None
    follow_up = verdict.follow_up and verdict.follow_up.model_dump(include={"content", "additional_kwargs"})
    return ModelResponse(result), {"reply_id": messages[0].id, "follow_up": follow_up}
