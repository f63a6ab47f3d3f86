"""A conversation at the terminal: steps on stderr as they happen, and the answer on stdout."""

import getpass
import json
import logging
import sys
import time
from typing import Any
from uuid import uuid4

import typer
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from rich.console import Console
from rich.text import Text

from self_demos.cli.feedback import format_feedback
from self_demos.cli.options import SessionOptions, start_model
from self_demos.cli.terminal import format_line, strip_control_characters
from self_demos.core.errors import StoreError
from self_demos.core.markup import strip_reasoning
from self_demos.demos.feedback import summarize_turn
from self_demos.graph import Settings, create_graph
from self_demos.memory import Demo, DemoMemory
from self_demos.memory.feedback import TurnSummary
from self_demos.memory.text import format_demo_reply
from self_demos.tools.calls import Call, get_calls
from self_demos.tools.syntax import format_calls

MAX_STEP_CHARS = 240


class TerminalSession:
    def __init__(self, options: SessionOptions, *, quiet: bool) -> None:
        tools = options.load_tools(use_atlas=options.task == "tools")
        self._memory, self._namespace = DemoMemory(), getpass.getuser()
        self._graph = create_graph(
            start_model(options.model),
            tools,
            seeds=options.get_seeds(),
            memory=self._memory,
            method=options.method,
            task=options.task,
            calling=options.calling,
            writer=start_model(options.writer, "Writer") if options.writer else None,
            system_prompt=options.system_prompt,
            settings=Settings(n=options.n, k=options.k, learn=options.learn, namespace=self._namespace),
            # Without a checkpointer, the graph does not ask for approval.
            checkpointer=InMemorySaver() if sys.stdin.isatty() else None,
        )
        self._console, self._quiet = Console(stderr=True, quiet=quiet), quiet
        self._history: list[AnyMessage] = []
        self._last_turn: TurnSummary | None = None
        # Notes are printed as steps, so only an unexpected error is logged too, for its traceback.
        handler = logging.StreamHandler()
        handler.addFilter(lambda record: bool(record.exc_info))
        logging.getLogger("self_demos").addHandler(handler)

    def run_turn(self, query: str) -> dict[str, Any]:
        """Answer `query`, and return the result that `--json` prints."""
        start_time, config = time.perf_counter(), RunnableConfig(configurable={"thread_id": uuid4().hex})
        self._save_turn(None)  # If this turn fails, its rating must not go to the previous one.
        state = self._stream_graph({"messages": [*self._history, HumanMessage(query)]}, config)
        while interrupts := state.get("__interrupt__"):
            decisions = list(map(_prompt_for_decision, interrupts[0].value["action_requests"]))
            state = self._stream_graph(Command(resume={"decisions": decisions}), config)
        self._save_turn(summarize_turn(state))
        messages, self._history = state["messages"][len(self._history) :], state["messages"]
        calls = [
            call for message in messages if isinstance(message, AIMessage) for call in get_calls(message)
        ]
        usage = {
            "model_calls": len(state["usage"]),
            "sequential_calls": len({request["wave"] for request in state["usage"]}),
            **{
                key: sum(request[key] for request in state["usage"])
                for key in ("input_tokens", "cached_tokens", "output_tokens")
            },
            "seconds": round(time.perf_counter() - start_time, 2),
        }
        if not self._quiet:
            last_calls = get_calls(messages[-1]) if state["stop_reason"] == "tool_calls" else []
            typer.echo(
                strip_control_characters(
                    format_calls(last_calls) if last_calls else strip_reasoning(messages[-1].text)
                )
            )
            cost = "{model_calls} model calls, {input_tokens:,} + {output_tokens:,} tokens, {seconds:.1f} s"
            self._print_line("cost", cost.format(**usage))
        result = {key: state[key] for key in ("answer", "route", "reason", "demos", "notes", "stop_reason")}
        return result | {"calls": calls, "usage": usage}

    def rate_last_turn(self, score: int) -> str:
        """Rate this session's last turn, and return a description of the effect."""
        if self._last_turn is None:
            return "There is no answer to rate. Enter a query first."
        return format_feedback(
            score, self._memory.feedback.rate_turn(self._last_turn, score, self._namespace)
        )

    def _save_turn(self, turn: TurnSummary | None) -> None:
        self._last_turn = turn
        self._memory.feedback.flush()  # So that `demos list` is current while a chat is open.
        try:
            self._memory.feedback.save_last_turn(turn, self._namespace)
        except StoreError as error:
            note = f"Could not save this turn for `self-demos feedback`: {error}"
            self._print_line("note", note, max_chars=len(note))

    def _stream_graph(self, graph_input: Any, config: RunnableConfig) -> dict[str, Any]:
        state: dict[str, Any] = {}
        events: Any = self._graph.stream(graph_input, config, stream_mode=["custom", "values"])
        with self._console.status("thinking"):
            for mode, event in events:
                if mode == "values":
                    if state:  # The first event is the state that the run starts from.
                        self._print_messages(event["messages"][len(state["messages"]) :])
                    state = event
                elif isinstance(event, dict) and "step" in event:
                    self._print_step(event)
        return state

    def _print_step(self, event: dict[str, Any]) -> None:
        step = event["step"]
        if "route" in event:
            self._print_line(step, f"{event['route']}: {event['reason']}")
        if "understanding" in event:
            self._print_line(step, event["understanding"])
        for candidate in event.get("candidates", []):
            text = _format_demo(candidate["demo"]) if candidate["demo"] else candidate["text"]
            self._print_line(
                step, f"rejected: {candidate['rejected']} {text}" if candidate["rejected"] else text
            )
        for demo in event.get("selected", []):
            self._print_line(step, f"kept: {_format_demo(demo)}")
        for demo in event.get("demos", []) if step == "retrieve" else []:
            if demo["source"] != "seed":
                self._print_line(step, _format_demo(demo))
        for note in event.get("notes", []):
            self._print_line("note", note, max_chars=len(note))

    def _print_messages(self, messages: list[AnyMessage]) -> None:
        for message in messages:
            if isinstance(message, ToolMessage):
                self._print_line("result", message.text)
            elif isinstance(message, AIMessage) and message.tool_calls:
                self._print_line("call", format_calls(get_calls(message)))

    def _print_line(self, label: str, text: str, max_chars: int = MAX_STEP_CHARS) -> None:
        line = Text.assemble((f"{label:<11}", "cyan"), (format_line(text, max_chars), "dim"))
        self._console.print(line, soft_wrap=True)


def _format_demo(demo: dict[str, Any]) -> str:
    return f"{demo['query']} → {format_demo_reply(Demo(**demo))}"


def _prompt_for_decision(action: dict[str, Any]) -> dict[str, Any]:
    call = strip_control_characters(format_calls([Call(name=action["name"], args=action["args"])]))
    while True:
        choice = typer.prompt(f"Run {call}? (y)es, (n)o or (e)dit", default="n", err=True).strip().lower()
        if choice in ("y", "yes", "n", "no"):
            return {"type": "approve" if choice.startswith("y") else "reject"}
        if choice in ("e", "edit"):
            try:
                args = dict(
                    json.loads(typer.prompt("Arguments as JSON", json.dumps(action["args"]), err=True))
                )
            except ValueError, TypeError:
                typer.echo("That is not a JSON object.", err=True)
            else:
                return {"type": "edit", "edited_action": {"name": action["name"], "args": args}}
