"""Run `self-demos eval` with the peers as additional methods. Needs `pip install "dspy==3.5.*"`.

    python benchmarks/peers.py report.json -m peers -m paper -m default

Each peer gets the graph's tools, seeds, date and embedder, at temperature 0 and through the same cache.
`agent:direct=true` is also instructed to make its calls without explanation.
"""

import json
import sys
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import dspy
from dspy.clients.lm15_boundary import request_kwargs
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage
from nearest import build_example_turns, select_demos

from self_demos.cli import main
from self_demos.evaluation import Reply, Trial, score
from self_demos.evaluation.methods.contenders import METHODS
from self_demos.evaluation.methods.embeddings import CACHED_EMBEDDINGS
from self_demos.evaluation.methods.registry import METHOD_GROUPS
from self_demos.memory import Demo
from self_demos.tools.calls import Call

# Suppress the progress bar and the summary that DSPy prints for each case.
vars(dspy.teleprompt.bootstrap).update(tqdm=SimpleNamespace(tqdm=iter), print=lambda *_: None)

DEFAULT_K = 2


def build_instructions(trial: Trial) -> str:
    task = "Use the tools to serve the user's query, if any of them fits."
    direct = trial.settings.get("direct") and "Make the tool calls at once, without explaining them."
    today = f"Today is {trial.settings['today']}."
    return "\n".join(filter(None, [trial.case.system_prompt, task, today, direct]))


@wrap_model_call
def require_call(request: Any, handler: Any) -> Any:
    return handler(request.override(tool_choice="any"))


def invoke_agent(trial: Trial, instructions: str, turns: list[BaseMessage], required: bool = False) -> Reply:
    """Run `create_agent` on the query, after `turns`. With `required`, the model must call a tool."""
    # The tools are schemas without implementations, so the agent stops after its first calls.
    middleware = [require_call] if required else []
    graph = create_agent(trial.model, trial.case.tools, system_prompt=instructions, middleware=middleware)
    reply = graph.invoke({"messages": [*turns, HumanMessage(trial.case.query)]})["messages"][-1]
    return Reply([Call(name=call["name"], args=call["args"]) for call in reply.tool_calls], reply.text)


def run_agent(trial: Trial, examples: list[Demo]) -> Reply:
    return invoke_agent(trial, build_instructions(trial), build_example_turns(examples))


def run_agent_with_selector(trial: Trial) -> Reply:
    seeds = list({seed.query: seed for seed in trial.case.seeds}.values())
    return run_agent(trial, select_demos(seeds, trial.case.query, trial.settings.get("k", DEFAULT_K)))


def create_dspy_model(model: BaseChatModel) -> dspy.BaseLM:
    """Wrap `model` for DSPy, so that DSPy's own prompts are metered and cached."""

    class Engine:
        def complete(self, request: dspy.lm15.Request) -> dspy.lm15.Response:
            reply = model.invoke(request_kwargs(request, "chat")["messages"])
            choice = {"message": {"role": "assistant", "content": reply.text}, "finish_reason": "stop"}
            return dspy.lm15.response_from_openai_chat({"choices": [choice]}, model=request.model)

    return dspy.BaseLM("metered", engine=Engine(), cache=False, num_retries=0)


def create_dspy_program(trial: Trial, instructions: str) -> dspy.Predict:
    """Return a program that lists the tools in its instructions.

    As an input field they would be repeated in every demo, and with native calls DSPy shows no demos.
    """
    tools = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in trial.case.tools)
    fields = {"query": (str, dspy.InputField()), "calls": (dspy.ToolCalls, dspy.OutputField())}
    return dspy.Predict(dspy.Signature(fields, f"{instructions}\n\nThe tools:\n{tools}"))


def build_trainset(demos: Sequence[Demo]) -> list[dspy.Example]:
    return [
        dspy.Example(query=demo.query, calls=dspy.ToolCalls.from_dict_list(demo.calls)).with_inputs("query")
        for demo in demos
    ]


def is_exact_match(trial: Trial, example: Any, prediction: Any, trace: Any = None) -> bool:
    return score(trial.case.model_copy(update={"label": get_calls(example)}), get_calls(prediction)).exact


def compile_dspy_knn(trial: Trial, instructions: str, demos: Sequence[Demo], k: int, **limits: int) -> Any:
    """Return a program that bootstraps on the `k` nearest of `demos` when the query arrives."""
    vectorizer = dspy.Embedder(CACHED_EMBEDDINGS.embed_documents, caching=False)
    metric = partial(is_exact_match, trial)
    optimizer = dspy.KNNFewShot(k, build_trainset(demos), vectorizer, metric=metric, **limits)
    return optimizer.compile(create_dspy_program(trial, instructions))


def invoke_dspy(trial: Trial, program: Any) -> Reply:
    try:
        with dspy.context(lm=create_dspy_model(trial.model), adapter=dspy.ChatAdapter()):
            return Reply(get_calls(program(query=trial.case.query)))
    except dspy.utils.exceptions.AdapterParseError as error:
        return Reply(answer=error.lm_response)


def run_dspy(trial: Trial, *, use_knn: bool) -> Reply:
    instructions, seeds = build_instructions(trial), trial.case.seeds
    if use_knn and len(seeds) > 1:
        k = trial.settings.get("k", DEFAULT_K)
        return invoke_dspy(trial, compile_dspy_knn(trial, instructions, seeds, k))
    program = create_dspy_program(trial, instructions)
    if seeds:
        optimizer = dspy.BootstrapFewShot(metric=partial(is_exact_match, trial))
        with dspy.context(lm=create_dspy_model(trial.ahead), adapter=dspy.ChatAdapter()):
            program = optimizer.compile(program, trainset=build_trainset(seeds))
    return invoke_dspy(trial, program)


def get_calls(example: Any) -> list[Call]:
    return [Call(name=call.name, args=call.args) for call in example.calls.tool_calls]


PEERS = {
    "agent": partial(run_agent, examples=[]),
    "agent-seeds": lambda trial: run_agent(trial, trial.case.seeds),
    "agent-selector": run_agent_with_selector,
    "dspy-knn": partial(run_dspy, use_knn=True),
    "dspy-bootstrap": partial(run_dspy, use_knn=False),
}

if __name__ == "__main__":
    METHODS.update(PEERS)
    METHOD_GROUPS["peers"] = [f"{name}@{'text' if name.startswith('dspy') else 'native'}" for name in PEERS]
    sys.argv.insert(1, "eval")
    main()
