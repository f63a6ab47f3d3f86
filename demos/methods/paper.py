"""Self-Demos as published in section 3.2 and Appendix C. The model does each of the four steps."""

import re

from self_demos.core.errors import ModelError
from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import WRITER_TEMPERATURE, Branch, Method
from self_demos.demos.responding import request_reply
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.runtime.client import ModelClient


async def understand_query(task: Task, context: QueryContext, writer: ModelClient) -> tuple[str, list[str]]:
    [understanding] = await writer.complete_prompt(task.prompt("understand", context))
    return understanding.strip(), task.find_topics(understanding, context)


async def write_candidates(
    task: Task, context: QueryContext, writer: ModelClient, branch: Branch
) -> list[str]:
    prompt = task.prompt("generate", context, topic=branch.topic)
    return await writer.complete_prompt(prompt, temperature=WRITER_TEMPERATURE, n=branch.sample_count)


async def select_demos(
    task: Task, context: QueryContext, writer: ModelClient, candidates: list[Demo]
) -> list[Demo]:
    [response] = await writer.complete_prompt(task.prompt("select", context, candidates=candidates))
    selection = re.split("(?i)explanation", re.split(r"(?i)selection\W*:", response, maxsplit=1)[-1])[0]
    numbers = dict.fromkeys(map(int, re.findall(r"\b\d{1,3}\b", selection)))
    if selected := [candidates[number - 1] for number in numbers if 1 <= number <= len(candidates)]:
        return selected[: context.k]
    raise ModelError("The model named no candidate.")


PAPER_METHOD = Method(understand_query, write_candidates, select_demos, request_reply)
