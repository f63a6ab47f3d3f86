"""Finding secrets in a turn by their name or their format, and replacing them wherever they occur."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from self_demos.tools.calls import iterate_scalars
from self_demos.tools.names import split_words
from self_demos.tools.remote import MIN_SECRET_CHARS, REDACTED

_SECRET_NAME = re.compile(
    r"(\b(pass(word|wd|phrase|code)|pwd|secret|credentials?|authorization|cookie|otp|cvv|cvc|pin( code)?|ssn)"
    r"|\b(api|private|access|secret) ?key|\bcard number)( hash| value)?$"
)
_TOKEN_NAME = re.compile(r"^(?!.*\b(page|next|continuation|pagination|sync)\b).*token$")
_KNOWN_FORMAT = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:sk|pk|rk|xox[a-z]|glpat)-(?=[\w-]{0,200}\d)[\w-]{16,}
      | (?:[srp]k_(?:live|test)|gh[pousr]|github_pat|hf|npm|lsv2|whsec)_\w{16,}
      | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,}
      | eyJ[\w-]{8,}(?:\.[\w-]*){0,2}
    ) | -----BEGIN[A-Z ]{0,20}PRIVATE\ KEY-----[\s\S]*?(?:-----END[A-Z ]{0,20}-----|\Z)""",
    re.VERBOSE | re.ASCII,
)
_IN_CONTEXT = re.compile(
    r"\b(?:Bearer|Basic) ((?=.[a-z]{0,40}[^a-z\s.,])[\w.~+/=-]{12,})|://[^\s/:@]{0,100}:([^\s/@]{1,200})@"
)
_LABELLED = re.compile(
    r"""(?: pass(?:word|wort|wd|phrase|code) | contraseña | senha | mot\ de\ passe | пароль
          | 密码 | パスワード | secret | (?<!page_)(?<!page)(?<!next)token | (?:api|access|secret)[\ _-]?key
          | \bpin(?=\D{1,4}\d{4}) )
        (?: ["']?\ ?[:=\uff1a]\ ?["']?(?!null|none|true|false)([^\s"'&,;]{4,200})
          # In prose, a value has a digit or a symbol, unlike "wrong" in "the password is wrong".
          | (?:\ (?:is|to|ist|es|est|é|hai)\ |[\ 是为は])["']?
            (?=[a-z]{0,40}(?:\d|[!@#$%^*_]\w))([!#-&(-+\--~]{4,200}) )""",
    re.VERBOSE | re.IGNORECASE,
)
_CARD_NUMBER = re.compile(
    r"(?<![\w-])[3-6]\d{3}(?:[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|[ -]?\d{6}[ -]?\d{5})(?![\w-])"
)


class Redactor:
    """Replaces the secrets that it found in `data`, also where nothing marks them as secrets."""

    def __init__(self, data: Any) -> None:
        secrets = sorted(set(_find_secrets(data)) - {"", REDACTED}, key=len, reverse=True)
        patterns = (
            re.escape(secret) if len(secret) >= MIN_SECRET_CHARS else rf"(?<!\w){re.escape(secret)}(?!\w)"
            for secret in secrets
        )
        self._pattern = re.compile("|".join(patterns), re.ASCII) if secrets else None

    def redact(self, value: Any) -> Any:
        """Return JSON-like `value` with each secret replaced by `REDACTED`."""
        if self._pattern is None:
            return value
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if isinstance(value, str):
            return self._pattern.sub(REDACTED, value)
        return REDACTED if type(value) is int and self._pattern.fullmatch(str(value)) else value


def _find_secrets(data: Any) -> Iterator[str]:
    texts = []
    for path, value in iterate_scalars(data):
        if type(value) in (str, int):
            texts.append(text := str(value))
            if len(text) >= _get_min_secret_length(path):
                yield text
    text = "\n".join(texts)
    yield from _KNOWN_FORMAT.findall(text)
    yield from (number for number in _CARD_NUMBER.findall(text) if _has_valid_checksum(number))
    for pattern in (_IN_CONTEXT, _LABELLED):
        yield from ("".join(groups).rstrip(".") for groups in pattern.findall(text))


@lru_cache(maxsize=4096)
def _get_min_secret_length(path: str) -> float:
    """Return the length from which a field's value is a secret. A short `token` is a word or a currency."""
    name = " ".join(split_words(path.rpartition(".")[2]))
    return 3 if _SECRET_NAME.search(name) else MIN_SECRET_CHARS if _TOKEN_NAME.match(name) else float("inf")


def _has_valid_checksum(card_number: Iterable[str]) -> bool:
    """Apply Luhn's check, which nine in ten other numbers fail."""
    digits = [int(character) for character in card_number if character.isdigit()][::-1]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
