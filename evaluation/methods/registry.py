"""Resolve names such as `few-shot`, `paper:n=3,k=1` and `sweeps` to the methods that a run compares."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple, get_args

from self_demos.core.errors import UsageError
from self_demos.evaluation.methods.contenders import METHODS
from self_demos.evaluation.methods.episodes import EPISODE_METHODS
from self_demos.evaluation.trial import CallingMode, Contender

PROMPT_DATE = date(2027, 1, 4)
"""The date in every prompt. The current date would invalidate the response cache every day."""

DEFAULT_METHODS = ("few-shot", "default")
DEFAULT_EPISODE_METHODS = ("default:n=0", "default")

METHOD_GROUPS = {
    "baselines": [
        "zero-shot",
        "zero-shot-cot",
        "few-shot",
        "self-icl",
        "self-icl-few-shot",
        "analogical",
        "analogical-few-shot",
        "self-consistency:paths=5",
        "self-consistency:paths=10",
        "paper",
    ],
    "ablations": [
        "paper",
        *(name for name in METHODS if name.startswith("paper-") and name != "paper-recorded"),
    ],
    "sweeps": [f"paper:n={n},k={k}" for n in (3, 5, 7, 9) for k in (1, 2, 3)],
    "filling": [f"default-warm:fill={fill}" for fill in (0, 0.25, 0.5, 0.75, 1)],
}


class MethodConfig(NamedTuple):
    name: str
    """The name as given, including its settings."""
    calling: CallingMode
    contender: Contender
    settings: dict[str, Any]
    uses_model: bool = True
    """False for an agent that has its own model."""


def parse_method_name(name: str) -> tuple[str, dict[str, Any]]:
    """Split `paper:n=3,k=1` into the base name and the settings. Values that are not JSON stay strings."""
    base_name, _, assignments = name.partition(":")
    settings: dict[str, Any] = {}
    for assignment in filter(None, assignments.split(",")):
        key, _, value = assignment.partition("=")
        settings[key] = value
        with suppress(ValueError):
            settings[key] = json.loads(value)
    return base_name, settings


def expand_method_names(names: Iterable[str], calling_modes: Sequence[str]) -> list[tuple[str, CallingMode]]:
    """Expand groups, and pair each name with each calling mode, or with its suffix as in `paper@text`.

    Raises:
        UsageError: A calling mode is unknown.
    """
    pairs: list[Any] = []
    for full_name in names:
        name, _, mode_suffix = full_name.partition("@")
        for mode in [mode_suffix] if mode_suffix else calling_modes:
            if mode not in get_args(CallingMode.__value__):
                raise UsageError(f"There is no calling mode {mode!r}. Use native or text.")
            pairs += (
                expand_method_names(METHOD_GROUPS[name], [mode]) if name in METHOD_GROUPS else [(name, mode)]
            )
    return list(dict.fromkeys(pairs))


def resolve_methods(
    names: Iterable[str],
    calling_modes: Sequence[str],
    custom_methods: Mapping[str, Contender],
    *,
    episodes: bool,
) -> list[MethodConfig]:
    """Look up `names` among `custom_methods` and the built-in methods, for `episodes` or single calls.

    Raises:
        UsageError: A method or a calling mode is unknown.
    """
    contenders = {**(EPISODE_METHODS if episodes else METHODS), **custom_methods}
    configs = []
    for name, mode in expand_method_names(names, calling_modes):
        base_name, settings = parse_method_name(name)
        if base_name not in contenders:
            choices = ", ".join([*contenders, *(() if episodes else METHOD_GROUPS)])
            scope = " for episodes" if episodes else ""
            raise UsageError(f"There is no method {base_name!r}{scope}. Choose from: {choices}.")
        configs.append(MethodConfig(name, mode, contenders[base_name], settings))
    return configs
