"""Verifying a generated demo by executing its call on a read-only tool."""

from contextlib import suppress
from typing import Any

from self_demos.core.hashing import compute_digest
from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import WRITER_TEMPERATURE
from self_demos.demos.sources.probing import Prober
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.runtime.client import ModelClient
from self_demos.tools.calls import Call

MAX_ERROR_CHARS = 600
REWRITES_PER_TRY = 2
"""A rewrite that repeats a rejected call is not sent, and does not count as a try."""


async def verify_demo(
    task: Task,
    context: QueryContext,
    writer: ModelClient,
    prober: Prober,
    demo: Demo,
    fixed_args: dict[str, Any],
    tries: int,
) -> Demo | None:
    """Return `demo` rewritten from the tool's errors until it is accepted, or None after `tries`.

    The tool's result is discarded, since the demo may be shared. `fixed_args` override the demo's own.
    """
    name = demo.topic.rpartition("@")[0]
    args = next((call["args"] for call in demo.calls if call["name"] == name), {})
    errors: dict[str, str] = {}
    for attempt in range(REWRITES_PER_TRY * tries):
        if attempt:
            values = {"demo": demo, "errors": dict.fromkeys(errors.values()), "rejected": args}
            prompt = task.prompt("redraft", context, topic=name, **values)
            [text] = await writer.complete_prompt(prompt, temperature=WRITER_TEMPERATURE)
            with suppress(ValueError):
                args = task.parse_candidate(f"Query: -\nCalls: {text.rpartition('Calls:')[2]}", "").calls[0][
                    "args"
                ]
        call = Call(name=name, args=args | fixed_args)
        if (key := compute_digest(call)) in errors:
            continue
        if schema_errors := task.toolset.validate_call(call):
            errors[key] = " ".join(schema_errors)
        elif (probe := await prober.probe_tool(task.toolset[name], call["args"])).is_error:
            errors[key] = str(probe.result)[:MAX_ERROR_CHARS]
        else:
            return Demo(query=demo.query, calls=[call], source="tried", topic=demo.topic)
        if len(errors) == tries:
            break
    return None
