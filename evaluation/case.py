"""The labelled case, and seeded sampling of cases."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from self_demos.core.hashing import compute_digest
from self_demos.memory.demo import Demo
from self_demos.tools.calls import Call


class Case(BaseModel):
    """A query with its expected calls or answer, and the tools and seed demos that every method gets."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    group: str
    """Cases of one group are sampled and run together, and form one cluster in confidence intervals."""
    query: str
    label: list[Call] | str
    """The expected calls, or the answer to a math problem."""
    rules: Literal["calls", "caseless", "bfcl", "gsm8k", "math"] = "calls"
    """The scoring rules. `caseless` compares strings without case and whitespace. Under `bfcl`, each
    argument of the label is a list of accepted values."""
    tools: list[dict[str, Any]] = []
    seeds: list[Demo] = []
    category: str = ""
    api: str = ""
    description: str = ""
    instructions: str = ""
    today: date | None = None
    """The date that methods are told, on which a label for "tomorrow" depends."""
    recorded: list[str] = []
    """Demos that a stronger model wrote for this case, as raw text."""
    training: Path | None = None
    """The path of GSM8K's training set, for the retrieval baselines."""
    is_labelled: bool = True
    """False for an episode without expected calls, which only the sandbox's `check` can score."""
    metadata: dict[str, Any] = {}
    """Data for the environment, such as the initial state. Methods do not see it."""

    @property
    def task(self) -> Literal["tools", "math"]:
        return "math" if isinstance(self.label, str) else "tools"

    @property
    def system_prompt(self) -> str | None:
        """The API description and the instructions, or None if the case has neither."""
        api_description = f"The {self.api} API is used for: {self.description}" if self.api else ""
        return "\n".join(filter(None, [api_description, self.instructions])) or None

    def is_revealed_by(self, demo: Demo) -> bool:
        """Return whether `demo` has the query of this case, ignoring case, spacing and final punctuation.

        A logged follow-up has the earlier queries on lines of their own, so either may contain the other.
        """
        own, other = (f"\n{normalize_query(query)}\n" for query in (self.query, demo.query))
        return own in other or other in own


def normalize_query(query: str) -> str:
    lines = (" ".join(line.split()).rstrip(" .!?") for line in query.casefold().splitlines())
    return "\n".join(filter(None, lines))


def sample_cases(cases: Sequence[Case], size: int | None = None, seed: int = 0) -> list[Case]:
    """Return whole groups in a seeded order, until there are at least `size` cases.

    Each category is spread evenly over that order, so every prefix is a stratified sample,
    and a larger sample extends a smaller one.
    """
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    strata: dict[str, list[str]] = defaultdict(list)
    for name in sorted(groups, key=lambda name: compute_digest(seed, name)):
        strata[groups[name][0].category].append(name)
    quantiles = {
        name: (rank + 0.5) / len(names) for names in strata.values() for rank, name in enumerate(names)
    }
    sampled: list[Case] = []
    for name in sorted(quantiles, key=quantiles.__getitem__):
        if size is not None and len(sampled) >= size:
            break
        sampled += groups[name]
    return sampled
