"""A demo's reply as plain text."""

import json

from self_demos.memory.demo import Demo
from self_demos.tools.syntax import format_calls


def format_demo_reply(demo: Demo) -> str:
    """Return a line for each step's calls, a line for each result, and then the answer, if there is one."""
    lines = []
    for step in demo.steps:
        lines.append(format_calls(step.calls))
        lines += (f"Result: {json.dumps(result, ensure_ascii=False, default=str)}" for result in step.results)
    return "\n".join(filter(None, [*lines, demo.answer]))
