"""`Task`, for any job that turns a query into a written answer."""

import re
from typing import Any

from self_demos.demos.context import QueryContext
from self_demos.demos.plans.layout import Plan, find_plan
from self_demos.demos.templates import render_template
from self_demos.memory import Demo
from self_demos.runtime.calling import Calling, NativeCalling
from self_demos.tools import Toolset


class Task:
    """The prompts of a task, and how its demos and answers are parsed and checked.

    Its demos are generated from the query, so they belong to the user who asked.

    Args:
        name: The topic that its demos are stored under.
        instructions: Opens each prompt.
    """

    query_label, answer_label = "Question", "Answer"
    """The labels that the prompt asks for before the two parts of a candidate."""
    other_answer_labels: tuple[str, ...] = ()
    short_generate_step = "generate"
    """The step whose prompt the default method generates with."""

    def __init__(self, name: str, instructions: str = "") -> None:
        self.name, self.instructions = name, instructions
        self.toolset = Toolset([])
        self.calling: Calling = NativeCalling(self.toolset)

    def prompt(self, step: str, context: QueryContext, **values: Any) -> str:
        """Return the prompt of `step`: `understand`, `generate`, `select` or `respond`."""
        defaults = {
            "instructions": self.instructions,
            "query": context.query,
            "understanding": context.understanding,
            "seeds": context.seeds,
            "k": context.k,
            "today": context.today,
        }
        return render_template(f"{self.name}/{step}", f"task/{step}", **defaults | values)

    def check(self, demo: Demo) -> list[str]:
        """Return the reasons why a demo or a seed is invalid, or [] if it is valid."""
        return [] if demo.answer else ["It has no answer."]

    def read(self, text: str) -> str:
        """Return the final answer within the model's response."""
        return text.strip()

    def check_candidate(self, demo: Demo, context: QueryContext) -> list[str]:
        """Return the reasons why a generated demo should not be kept, or [] if there are none."""
        is_repeated = demo.query == context.conversation.query.strip()
        return self.check(demo) or (["It repeats the query."] if is_repeated else [])

    def find_topics(self, understanding: str, context: QueryContext) -> list[str]:
        """Return the topics that the model's understanding of the query names."""
        return [self.name]

    def get_plan(self, topic: str) -> Plan | None:
        """Return the lookups that the tool `topic` depends on, or None if it has none."""
        return find_plan(self.toolset[topic], self.toolset) if topic in self.toolset else None

    def parse_candidate(self, text: str, topic: str) -> Demo:
        """Return the demo that the writer's `text` holds, or raise `ValueError`."""
        query, answer = self.split_candidate(text)
        return Demo(query=query, answer=answer, source="generated", topic=topic)

    def split_candidate(self, text: str) -> tuple[str, str]:
        """Return the query and the answer of the first demo in `text`, or raise `ValueError`."""
        labels = self.query_label, "|".join([self.answer_label, *self.other_answer_labels])
        query_pattern, answer_pattern = (rf"[#* ]*\b(?:{label})\**:\**" for label in labels)
        parts = re.split(answer_pattern, text, maxsplit=1, flags=re.IGNORECASE)
        query = re.split(query_pattern, parts[0], flags=re.IGNORECASE)[-1].strip().strip('"')
        if len(parts) < 2 or not query:
            raise ValueError(f'It lacks "{self.query_label}:" or "{self.answer_label}:".')
        return query, re.split(f"\n{query_pattern}", parts[1])[0].strip()
