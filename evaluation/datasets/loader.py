"""Load cases from a path, detecting the dataset format."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.evaluation.case import Case, sample_cases
from self_demos.evaluation.datasets import public
from self_demos.evaluation.datasets.custom import read_custom_cases
from self_demos.evaluation.datasets.numbers import DecimalSeparator
from self_demos.memory.demo import Demo
from self_demos.tools import Toolset
from self_demos.tools.definition import ToolLike

logger = logging.getLogger("self_demos")

MAX_FILE_BYTES = 64 * 2**20
# Each public JSON dataset is identified by a key that only its records have.
READERS_BY_KEY = {
    "Demonstration": public.read_ood_toolset,
    "Instances": public.read_ood_corpus,
    "problem": public.read_math_problems,
}


def load_cases(
    path: str | Path,
    tools: Iterable[ToolLike] = (),
    seeds: Sequence[Demo] = (),
    *,
    sample: int | None = None,
    seed: int = 0,
    categories: Collection[str] = (),
    ids: Literal["odd", "even"] | None = None,
    decimal_separator: DecimalSeparator | None = None,
    episodes: bool = False,
    ignore_case: bool = False,
    system_prompt: str | None = None,
) -> list[Case]:
    """Load cases in a seeded order that keeps each group together.

    Groups with the same tools are adjacent, so that a server can reuse their prompt prefix.

    Args:
        path: A file of cases, a public dataset, or BFCL's data directory.
        tools: Tools for user-defined cases that have none. Only their schemas are kept, so none can run.
        seeds: Seed demos for user-defined cases that have none.
        sample: The minimum number of cases to return, in whole groups. By default, all.
        seed: The random seed of the order.
        categories: Keep only the cases of these categories.
        ids: Keep only the cases whose id has this parity.
        decimal_separator: "." or ",", for numbers in user-defined cases. By default it is inferred.
        episodes: Load cases for an environment, which supplies the tools. `calls` is then optional, and the
            cases of each category are adjacent.
        ignore_case: Compare the strings in calls without case and whitespace.
        system_prompt: Given to every method, before the instructions of each case.

    Raises:
        UsageError: The file is unreadable or invalid, or no case matches the filters.
    """
    path = Path(path).expanduser()
    if decimal_separator not in (None, ".", ","):
        raise UsageError(f'decimal_separator must be "." or ",", not {decimal_separator!r}.')
    try:
        cases = _read_cases(path, tools, seeds, decimal_separator, episodes)
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageError(
            f"{path} is not OOD-Toolset, GSM8K, MATH or BFCL as published. "
            "Save your own cases as .jsonl or .csv."
        ) from error
    available = sorted({case.category for case in cases})
    if unknown := set(categories).difference(available):
        raise UsageError(
            f"{path} has no category {min(unknown)!r}. It has: {', '.join(available) or 'none'}."
        )
    cases = [
        case
        for case in cases
        if case.category in (categories or available) and ids in (None, _get_id_parity(case))
    ]
    if not cases:
        raise UsageError(f"{path} contains no cases.")
    if ignore_case:
        cases = [c.model_copy(update={"rules": "caseless"}) if c.rules == "calls" else c for c in cases]
    if system_prompt:
        cases = [
            c.model_copy(update={"instructions": f"{system_prompt}\n{c.instructions}".strip()}) for c in cases
        ]
    sampled = sample_cases(cases, sample, seed)
    if episodes:
        return sorted(sampled, key=lambda case: case.category)
    cleaned = list(map(_drop_invalid_seeds, sampled))
    if changed_count := sum(a.seeds != b.seeds for a, b in zip(sampled, cleaned, strict=True)):
        logger.warning(
            "Dropped seeds that fail schema validation or repeat the query from %d cases.", changed_count
        )
    return _order_by_tools(cleaned)


def _read_cases(
    path: Path,
    tools: Iterable[ToolLike],
    seeds: Sequence[Demo],
    decimal_separator: DecimalSeparator | None,
    episodes: bool,
) -> list[Case]:
    if episodes and (path.is_dir() or path.suffix.lower() == ".json"):
        raise UsageError(f"Cannot load episodes from {path}. Save the cases as .jsonl or .csv.")
    if path.is_dir():
        files = [path / f"BFCL_v4_{category}.json" for category in public.BFCL_CATEGORIES]
        return [case for file in files for case in public.read_bfcl(file)]
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB. Split it.")
    if path.name.startswith("BFCL_"):
        return public.read_bfcl(path)
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() != ".json":
        return read_custom_cases(path, text, list(tools), seeds, decimal_separator, episodes)
    records = json.loads(text)
    return READERS_BY_KEY[min(READERS_BY_KEY.keys() & records[0])](path, records)


def _order_by_tools(cases: list[Case]) -> list[Case]:
    """Move each group behind the earlier groups whose first case has the same tools."""
    cases_by_tools: dict[str, list[Case]] = defaultdict(list)
    for _, group in groupby(cases, lambda case: case.group):
        first, *others = group
        cases_by_tools[compute_digest(first.tools)] += [first, *others]
    return [case for adjacent_cases in cases_by_tools.values() for case in adjacent_cases]


def _drop_invalid_seeds(case: Case) -> Case:
    """Remove seeds that fail schema validation or repeat the query, so that all methods get the same ones."""
    toolset = Toolset(case.tools)
    seeds = [
        seed
        for seed in case.seeds
        if not case.is_revealed_by(seed) and not any(map(toolset.validate_call, seed.calls))
    ]
    return case.model_copy(update={"seeds": seeds})


def _get_id_parity(case: Case) -> str:
    """Return the parity of the first number in the id: "odd" for `live_simple_7-3-2`."""
    number = re.search(r"(?<![^_-])\d+", case.id)
    return "odd" if number and int(number[0]) % 2 else "even"
