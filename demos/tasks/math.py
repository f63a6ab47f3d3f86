"""The paper's math task: GSM8K and MATH."""

import re

from self_demos.demos.context import QueryContext
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo

BOX_START = "\\boxed{"


class MathTask(Task):
    def __init__(self) -> None:
        super().__init__("math")

    def check_candidate(self, demo: Demo, context: QueryContext) -> list[str]:
        errors = super().check_candidate(demo, context)
        return errors or ([] if BOX_START in demo.answer else ["It has no boxed answer."])

    def read(self, text: str) -> str:
        """Return the content of the last box, or else the last number."""
        if BOX_START in text:
            content, depth = text.rpartition(BOX_START)[2], 1
            for brace in re.finditer(r"\\.|[{}]", content):
                depth += {"{": 1, "}": -1}.get(brace[0], 0)
                if depth == 0:
                    return content[: brace.start()].strip()
        numbers = re.findall(r"(?:(?<![\w)])-)?\d+(?:,\d{3})*(?:[./]\d+)?", text)
        return numbers[-1].replace(",", "") if numbers else text.strip()
