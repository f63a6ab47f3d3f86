"""Selecting the tools that have given tags or names."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import NamedTuple

from self_demos.core.errors import UsageError


class Labels(NamedTuple):
    """What a filter can select one tool by."""

    tags: Collection[str]
    names: Collection[str]


def match_labels(
    labels: Iterable[Labels], tags: Collection[str] | None, names: Collection[str] | None, noun: str
) -> list[bool]:
    """Return whether each of `labels` has one of `tags` or one of `names`. With neither, all match.

    Raises:
        UsageError: A tag or a name matches nothing. The message calls a tool `noun`.
    """
    labels = list(labels)
    expected_tags, expected_names = (
        [keys] if isinstance(keys, str) else keys or [] for keys in (tags, names)
    )
    for kind, keys, known_keys in (
        ("tag", expected_tags, {tag for item in labels for tag in item.tags}),
        ("name", expected_names, {name for item in labels for name in item.names}),
    ):
        for key in keys:
            if key not in known_keys:
                closest = get_close_matches(key, known_keys, cutoff=0)
                raise UsageError(f"no {noun} has the {kind} {key!r}. The closest are {closest}.")
    tag_set, name_set = set(expected_tags), set(expected_names)
    return [
        not (tag_set or name_set)
        or bool(tag_set.intersection(item.tags) or name_set.intersection(item.names))
        for item in labels
    ]
