"""Tool and argument names."""

import re
from collections.abc import Container
from functools import lru_cache

from self_demos.core.hashing import compute_digest

MAX_NAME_LENGTH = 64
IDENTIFIER_WORDS = {"id", "uuid", "index", "number", "sha"}

_WORD, _CASE_BOUNDARY = re.compile(r"[^\W_]+"), re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLURAL_SUFFIX = re.compile(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x))es$|(?<=[^s])s$")


def sanitize_name(name: str, used_names: Container[str] = ()) -> str:
    """Return a name that matches `[a-zA-Z0-9_-]{1,64}` and is not in `used_names`."""
    base = re.sub(r"[^\w-]+", " ", name, flags=re.ASCII).strip().replace(" ", "_") or "unnamed"
    if len(base) > MAX_NAME_LENGTH:
        base = f"{base[: MAX_NAME_LENGTH - 7]}_{compute_digest(name)[:6]}"
    unique_name, count = base, 1
    while unique_name in used_names:
        count += 1
        unique_name = f"{base[: MAX_NAME_LENGTH - 1 - len(str(count))]}_{count}"
    return unique_name


def sanitize_tool_name(name: str, used_names: Container[str] = ()) -> str:
    """Return a name as `sanitize_name` does, which starts with a letter or an underscore for Gemini."""
    return sanitize_name(name if re.match("[a-zA-Z_]", sanitize_name(name)) else f"_{name}", used_names)


def split_words(identifier: str) -> list[str]:
    """Return the lowercase words of an identifier in snake, kebab or camel case."""
    return _WORD.findall(_CASE_BOUNDARY.sub(" ", identifier).casefold())


def get_stems(text: str) -> list[str]:
    """Return the words of a name or a description, in the singular."""
    return [_PLURAL_SUFFIX.sub("", re.sub("ies$", "y", word)) for word in split_words(text)]


@lru_cache(maxsize=4096)  # A large catalogue repeats a few parameter names.
def is_identifier(parameter: str) -> bool:
    """Return whether a parameter's name says that it identifies a record."""
    words = get_stems(parameter)
    return bool(words) and words[-1] in IDENTIFIER_WORDS
