"""Build an out-of-demonstration test set from labelled calls, as in the paper's Appendix B."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from self_demos.core.hashing import compute_digest
from self_demos.evaluation.case import Case
from self_demos.memory.demo import Demo
from self_demos.tools import Toolset
from self_demos.tools.calls import Call

MAX_CALL_COUNT = 3
MIN_TOOL_COUNT = 3
SEED_COUNT = 3
CREDENTIAL_NAME = re.compile(r"api.?key|(access|auth|api).?token|password|secret", re.IGNORECASE)


def out_of_demonstration(corpus: Iterable[Case], seed: int = 0, share: float = 0.5) -> list[Case]:
    """Select each toolset's longest queries, and give each three seeds that call none of its tools.

    Args:
        corpus: Cases labelled with calls.
        seed: The random seed that selects the seed demos.
        share: The fraction of each toolset's queries to select.
    """
    examples_by_toolset: dict[str, dict[str, tuple[Case, list[Call]]]] = defaultdict(dict)
    for case in corpus:
        if isinstance(case.label, str) or case.rules != "calls" or len(case.tools) < MIN_TOOL_COUNT:
            continue
        calls = [Call(name=call["name"], args=_remove_credentials(call["args"])) for call in case.label]
        tools = list(map(_remove_credential_parameters, case.tools))
        if 0 < len(calls) <= MAX_CALL_COUNT and not any(map(Toolset(tools).validate_call, calls)):
            redacted = case.model_copy(update={"label": calls, "tools": tools})
            examples_by_toolset[compute_digest(case.tools)].setdefault(case.query, (redacted, calls))
    cases = []
    for toolset_digest, examples in examples_by_toolset.items():
        longest_first = sorted(examples.values(), key=lambda example: -len(example[0].query))
        for case, calls in longest_first[: round(share * len(longest_first))]:
            tool_names = {call["name"] for call in calls}
            candidates = [
                Demo(query=other.query, calls=other_calls, source="seed")
                for other, other_calls in longest_first
                if tool_names.isdisjoint(call["name"] for call in other_calls)
            ]
            if len(candidates) >= SEED_COUNT:
                seeds = random.Random(compute_digest(seed, case.query)).sample(candidates, SEED_COUNT)
                cases.append(case.model_copy(update={"seeds": seeds, "group": case.api or toolset_digest}))
    return cases


def _remove_credentials(mapping: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if not CREDENTIAL_NAME.fullmatch(name)}


def _remove_credential_parameters(tool: dict[str, Any]) -> dict[str, Any]:
    schema = tool["function"].get("parameters", {})
    properties = _remove_credentials(schema.get("properties", {}))
    required = [name for name in schema.get("required", []) if name in properties]
    parameters = schema | {"properties": properties, "required": required}
    return tool | {"function": tool["function"] | {"parameters": parameters}}
