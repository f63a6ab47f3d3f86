"""The peers for episodes. Each gets the graph's tools, system prompt, and limits on rounds and results."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_tool_call
from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.tools import BaseTool

from self_demos.evaluation import Reply, Trial
from self_demos.graph import Settings
from self_demos.tools.results import create_error_result, truncate_result

INSTRUCTIONS = """\
Carry out the user's request yourself, by calling the tools. Nobody can answer a question, so do not ask one.
- Never guess an identifier or an address. Look it up with a tool first, and copy it from the result.
- Search with short keywords and with the tool's filters. If nothing is found, search more broadly.
- If the request covers several records, read every page of results, and act on every record that matches.
- Change only what the request asks for. If nothing matches, or its condition is false, change nothing.
- If a tool returns an error, correct the call and try again.
- Do not describe a call or announce a plan: make the call. Reply with text only when the work is done."""


def get_result(call: ToolCall, execute: Callable[[], ToolMessage], settings: Settings) -> ToolMessage:
    """Return the truncated result of `execute`. An exception becomes an error result, as in the graph."""
    try:
        result = execute()
    except Exception as error:
        result = create_error_result(call, f"{type(error).__name__}: {error}")
    return truncate_result(result, settings.max_result_chars)


def run_agent(trial: Trial, instructions: str = "", examples: Sequence[BaseMessage] = ()) -> Reply:
    """Run `create_agent`, with `examples` as the earlier messages of the thread."""
    settings = Settings(**trial.settings)

    @wrap_tool_call
    def handle_result(request: Any, handler: Any) -> ToolMessage:
        return get_result(request.tool_call, partial(handler, request), settings)

    agent = create_agent(
        trial.model,
        trial.tools,
        system_prompt="\n\n".join(filter(None, [trial.case.system_prompt, instructions])) or None,
        middleware=[handle_result, ModelCallLimitMiddleware(run_limit=settings.max_rounds)],
    )
    inputs = [*examples, HumanMessage(trial.case.query)]
    messages = agent.invoke({"messages": inputs}, {"max_concurrency": 1})["messages"]
    return Reply(answer=messages[-1].text, messages=messages[len(inputs) :])


def create_dspy_model(trial: Trial) -> Any:
    """Wrap `trial.model` for DSPy, with native calling, so that DSPy's requests are metered and cached."""
    import dspy
    from dspy.clients.lm15_boundary import request_kwargs

    # DSPy would declare every parameter without a default as required, so the tools' own schemas are sent.
    tools_by_name = {tool.name: tool for tool in trial.tools}

    class Engine:
        supports_function_calling = True

        def complete(self, request: dspy.lm15.Request) -> dspy.lm15.Response:
            body = request_kwargs(request, "chat")
            tools = [tools_by_name.get(tool["function"]["name"], tool) for tool in body.get("tools", [])]
            choice = body.get("tool_choice")
            choice = choice["function"]["name"] if isinstance(choice, dict) else choice
            model = trial.model.bind_tools(tools, tool_choice=choice) if tools else trial.model
            [message] = convert_to_openai_messages([model.invoke(body["messages"])])
            choices = [{"message": message, "finish_reason": "stop"}]
            return dspy.lm15.response_from_openai_chat({"choices": choices}, model=request.model)

    return dspy.BaseLM("metered", engine=Engine(), cache=False, num_retries=0)


def run_dspy_react(trial: Trial, instructions: str = "", examples: Sequence[dict[str, Any]] = ()) -> Reply:
    """Run DSPy's `ReAct` with the chat adapter, in the trial's calling mode. Text is DSPy's default.

    `examples` are earlier events of its history. A predictor's own demos, which `KNNFewShot` would set,
    hold one step each, and lose their calls under native calling.
    """
    import dspy

    logging.getLogger("dspy").setLevel(logging.ERROR)
    settings = Settings(**trial.settings)

    def convert_tool(tool: BaseTool) -> dspy.Tool:
        def call_tool(**arguments: Any) -> str:
            call = ToolCall(name=tool.name, args=arguments, id="call", type="tool_call")
            return get_result(call, partial(tool.invoke, call), settings).text

        return dspy.Tool(call_tool, name=tool.name, desc=tool.description, args=tool.args)

    task = "Carry out the user's request with the tools."
    program = dspy.ReAct(
        dspy.Signature(
            "request -> answer", "\n".join(filter(None, [trial.case.system_prompt, task, instructions]))
        ),
        list(map(convert_tool, trial.tools)),
        max_iters=settings.max_rounds,
    )
    history = dspy.History(messages=list(examples))
    adapter = dspy.ChatAdapter(use_native_function_calling=trial.calling == "native")
    try:
        with dspy.context(lm=create_dspy_model(trial), adapter=adapter):
            return Reply(answer=str(program(request=trial.case.query, history=history).answer))
    except (dspy.utils.exceptions.AdapterParseError, ValueError) as error:
        # `ReAct` raises if the model never submits an answer. The calls made until then are still scored.
        return Reply(answer=f"{type(error).__name__}: {error}")


EPISODE_PEERS = {
    "agent": run_agent,
    "agent-instructed": partial(run_agent, instructions=INSTRUCTIONS),
    "dspy-react": run_dspy_react,
}
