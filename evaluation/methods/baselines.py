"""The paper's baselines and ablations (sections 4.2 and 4.4), as steps of a `Method`."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.messages.tool import tool_call

from self_demos.core.hashing import compute_digest
from self_demos.demos.methods import paper
from self_demos.demos.methods.base import WRITER_TEMPERATURE
from self_demos.demos.responding import Reply, request_reply
from self_demos.demos.templates import TEMPLATES
from self_demos.graph import PAPER_METHOD, Branch, Method, ModelClient, QueryContext, Task
from self_demos.memory import Demo
from self_demos.models.messages import create_call_id, replace_tool_calls
from self_demos.tools.calls import get_calls
from self_demos.tools.syntax import format_calls, parse_calls

PROMPTS = TEMPLATES.overlay(
    loader=ChoiceLoader(
        [PackageLoader("self_demos.evaluation.methods"), PackageLoader("self_demos.demos", "prompts")]
    )
)


def _render_prompt(name: str, task: Task, context: QueryContext, **values: Any) -> str:
    defaults = {
        "query": context.query,
        "tools": list(task.toolset),
        "system_prompt": context.system_prompt,
        "examples": context.seeds,
        "native": task.calling.is_native,
    }
    return PROMPTS.get_template(f"{name}.jinja").render(defaults | values).strip()


async def _request_response(
    task: Task,
    context: QueryContext,
    model: ModelClient,
    demos: Sequence[Demo],
    query: str,
    temperature: float = 0,
) -> AIMessage:
    """Return the response to `query`. Nothing is executed, so its last call list counts even amid prose."""
    context = replace(context, conversation=replace(context.conversation, messages=[HumanMessage(query)]))
    reply = (await request_reply(task, context, model, demos, temperature=temperature, stream=False)).message
    if context.tools and not (reply.tool_calls or reply.invalid_tool_calls):
        last_list = re.match(r"(?is).*(\bcalls?\**:.*)", reply.text)
        with suppress(ValueError):
            calls = parse_calls(last_list[1] if last_list else reply.text)
            return replace_tool_calls(reply, [tool_call(**call, id=create_call_id()) for call in calls])
    return reply


def _format_reply(reply: AIMessage) -> str:
    return format_calls(get_calls(reply)) if reply.tool_calls else reply.text


def _skip_understanding(task: Task, context: QueryContext, writer: ModelClient) -> tuple[str, Sequence[str]]:
    return "", context.gaps


def _keep_all(task: Task, context: QueryContext, writer: ModelClient, candidates: list[Demo]) -> list[Demo]:
    return candidates


async def _answer_query(
    task: Task, context: QueryContext, model: ModelClient, demos: Sequence[Demo]
) -> Reply:
    return Reply(await _request_response(task, context, model, demos, context.query), demos)


PAPER = replace(PAPER_METHOD, answer=_answer_query)
FEW_SHOT = replace(PAPER, understand=_skip_understanding, n=0)


def create_instructed_method(template: str, **values: Any) -> Method:
    """Return a method of one request with an instruction after the query, such as chain of thought."""

    async def answer(task: Task, context: QueryContext, model: ModelClient, demos: Sequence[Demo]) -> Reply:
        query = _render_prompt(template, task, context, **values)
        return Reply(await _request_response(task, context, model, demos, query), demos)

    return replace(FEW_SHOT, answer=answer)


def create_self_consistency(path_count: int) -> Method:
    """Return a method that samples `path_count` few-shot responses, and takes the majority."""

    async def answer(task: Task, context: QueryContext, model: ModelClient, demos: Sequence[Demo]) -> Reply:
        def get_vote(reply: AIMessage) -> str:
            return (
                str(sorted(map(compute_digest, get_calls(reply)))) if context.tools else task.read(reply.text)
            )

        # Sent in sequence, so that the cache returns them in the same order on every run.
        replies = [
            await _request_response(task, context, model, demos, context.query, WRITER_TEMPERATURE)
            for _ in range(path_count)
        ]
        for usage in model.usage.records:  # No path depends on another, so they count as one wave.
            usage["wave"] = model.usage.records[0]["wave"]
        votes = Counter(map(get_vote, replies))
        return Reply(max(replies, key=lambda reply: votes[get_vote(reply)]), demos)

    return replace(FEW_SHOT, answer=answer)


def create_self_icl(query_count: int) -> Method:
    """Return a method in which one request invents queries, and each branch answers one of them."""

    async def understand(task: Task, context: QueryContext, writer: ModelClient) -> tuple[str, Sequence[str]]:
        [queries] = await writer.complete_prompt(
            _render_prompt("pseudo_inputs", task, context, count=context.n)
        )
        return queries, context.gaps

    async def write(task: Task, context: QueryContext, writer: ModelClient, branch: Branch) -> list[str]:
        queries = re.findall(
            r"(?im)(?:instance \d+\**:\**|^\d+\.)\s*(?:query:)?\s*(.+)", context.understanding
        )
        if branch.sample_index >= len(queries):
            return [""]
        query = queries[branch.sample_index]
        answer = _format_reply(await _request_response(task, context, writer, context.seeds, query))
        return [f"{task.query_label}: {query}\n{task.answer_label}: {answer}"]

    return replace(PAPER, understand=understand, write=write, select=_keep_all, n=query_count, k=query_count)


def create_recorded_method(texts: list[str]) -> Method:
    """Return a method that uses another model's candidates in place of the first three steps."""

    def write(task: Task, context: QueryContext, writer: ModelClient, branch: Branch) -> list[str]:
        return [texts[branch.sample_index % len(texts)]]

    return replace(PAPER, understand=_skip_understanding, write=write, select=_keep_all, n=2)


async def _write_for_query(
    task: Task, context: QueryContext, writer: ModelClient, branch: Branch
) -> list[str]:
    """Show the writer the query, since there is no understanding to name a tool."""
    if not context.tools:
        return await paper.write_candidates(task, context, writer, branch)
    prompt = _render_prompt("related", task, context)
    return await writer.complete_prompt(prompt, temperature=WRITER_TEMPERATURE, n=branch.sample_count)


async def _answer_directly(task: Task, context: QueryContext, writer: ModelClient) -> tuple[str, list[str]]:
    answer = _format_reply(await _request_response(task, context, writer, [], context.query))
    return answer, task.find_topics(answer, context)


async def _critique_demos(
    task: Task, context: QueryContext, writer: ModelClient, demos: list[Demo]
) -> list[Demo]:
    [response] = await writer.complete_prompt(_render_prompt("critique", task, context, examples=demos))
    rewritten = []
    for text in re.split(rf"(?im)^(?=\W*{task.query_label}\**:)", response):
        with suppress(ValueError):
            rewritten.append(task.parse_candidate(text, demos[0].topic))
    return rewritten or demos


async def _select_and_critique(
    task: Task, context: QueryContext, writer: ModelClient, demos: list[Demo]
) -> list[Demo]:
    return await _critique_demos(
        task, context, writer, await paper.select_demos(task, context, writer, demos)
    )


ABLATIONS = {
    "paper-no-understanding": replace(PAPER, understand=_skip_understanding, write=_write_for_query),
    "paper-direct-answer": replace(PAPER, understand=_answer_directly),
    "paper-no-selection": replace(PAPER, select=_keep_all, n=2),
    "paper-critique": replace(PAPER, select=_critique_demos, n=2),
    "paper-selection-critique": replace(PAPER, select=_select_and_critique),
}
