"""Parse numeric labels as spreadsheets of any locale format them."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple

logger = logging.getLogger("self_demos")

type DecimalSeparator = Literal[".", ","]

# Variants of the minus sign, space, apostrophe and separators, then direction marks, which are deleted.
CHARACTER_MAP = str.maketrans(
    "\u2212\u2013\u00a0\u2007\u2009\u202f\u2019\u02bc\u066c\u066b\uff0c\uff0e\u066a\uff05",
    "--    '''.,.%%",
    "\u200e\u200f\u061c",
)
CURRENCY = (
    r"[A-Z]{0,2}[$¢£¥฿\u20a0-\u20c0\uffe5]|(?<![^\W\d])"
    r"(?:kr|zł|Kč|Ft|lei|Fr|Rs|Rp|руб|грн|лв|円|元|원)\.?|(?<![^ ])[A-Z]{3}(?![^ ])"  # noqa: RUF001
)
CELL = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<prefix>{CURRENCY}|%) ?)?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,60}\d)?)(?:[eE](?P<exponent>[-+]?\d{1,3}))?"
    rf"(?P<trailing_sign>-?)(?: ?(?P<suffix>{CURRENCY}|%)|(?P<unit> [^\W\d]{{2,}}))?"
)
# `'12` and `="12"` make a spreadsheet treat a cell as text.
TEXT_MARKER = re.compile(r"""^'([-+]?\d.*)|^="(.*)"$""")
MIXED_FRACTION = re.compile(r"(-?)(\d+) +(\d+)/([1-9]\d*)")
# Comma-separated integers that are also one number: `3,5`, or `10,20,100` with Indian grouping.
INTEGER_LIST = re.compile(r"-?(?:0|[1-9]\d*)(?:,(?:0|[1-9]\d*))+")
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+")
# General format rounds numbers of twelve or more digits to six significant digits.
ROUNDED = re.compile(r"-?\d[.,]\d{5}E\+1[1-9]")
# What a spreadsheet saves in place of a value: an error code, or the date that it took `1/2` or `3.5` for.
CORRUPTED = re.compile(
    r"#+|#[A-ZÀ-Ý/0]+[!?]|#N/A|\d\d?\.\d\d?\.\d{4}|\d\d\. ?[^\W\d]{3}"
    r"|\d\d?-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
)
MAX_PLAIN_EXPONENT = 15
OPTION_HINT = "or pass --decimal-separator (decimal_separator= in Python)"


class NumericCell(NamedTuple):
    values: dict[DecimalSeparator, Decimal]
    """The value under each decimal separator for which the text is a valid number."""
    unit: str
    """LaTeX to append to the value: a percent sign, or a unit other than a currency."""
    may_be_list: bool


class NumberParser:
    """Parses the numbers of one file, whose unambiguous cells determine the decimal separator of the rest.

    Args:
        source: The file name, for warnings.
        cells: The text of each label in the file.
        delimiter: The CSV delimiter, or None for JSON Lines.
        separator: The decimal separator, if the user gave it.
    """

    def __init__(
        self, source: str, cells: Iterable[str], delimiter: str | None, separator: DecimalSeparator | None
    ) -> None:
        self._source = source
        self._is_explicit = separator is not None
        # Spreadsheets delimit with semicolons in the locales that write a decimal comma.
        self._commas_are_decimal = delimiter == ";" and not separator
        votes = Counter(
            next(iter(cell.values))
            for cell in filter(None, map(_parse_cell, cells))
            if len(cell.values) == 1 and self._is_number(cell)
        )
        self._is_certain = self._is_explicit or len(votes) == 1
        if not separator and len(votes) == 1:
            [separator] = votes
        elif not separator and (votes["."] > votes[","] or (not votes and delimiter in (",", None))):
            separator = "."
        self._separator = separator

    def normalize_answer(self, text: str, line: int) -> str:
        """Return a numeric `text` as LaTeX with a decimal point and no grouping, and other text unchanged.

        Raises:
            ValueError: `text` is ambiguous, or a spreadsheet replaced its value.
        """
        normalized = _normalize_characters(text)
        if CORRUPTED.fullmatch(normalized):
            raise ValueError(
                f"the answer {text!r} is a spreadsheet's date or error code. "
                "Format the column as text, and enter the value again"
            )
        if fraction := MIXED_FRACTION.fullmatch(normalized):
            whole, numerator, denominator = map(int, fraction.groups()[1:])
            return rf"{fraction[1]}\frac{{{whole * denominator + numerator}}}{{{denominator}}}"
        if re.fullmatch(r"\([^-+].*\)", normalized) and _is_accounting_format(normalized[1:-1]):
            raise ValueError(
                f"the answer {text!r} may be a negative number in accounting format. "
                f"Write -{normalized[1:-1]} for that, and put a space after each comma of a tuple"
            )
        if not (cell := _parse_cell(text)):
            return text
        if not self._is_number(cell) and not self._resolve_list(cell, text, line):
            return text.replace(",", ", ")
        return format_number(self._select_value(cell, text, line)) + cell.unit

    def parse_number(self, text: str, line: int) -> Decimal | None:
        """Return the value of `text` where a schema requires a number, or None if it is not a number.

        Raises:
            ValueError: `text` is ambiguous.
        """
        cell = _parse_cell(text)
        return self._select_value(cell, text, line) if cell and not cell.unit else None

    def _is_number(self, cell: NumericCell) -> bool:
        return not cell.may_be_list or (self._commas_are_decimal and "," in cell.values)

    def _resolve_list(self, cell: NumericCell, text: str, line: int) -> bool:
        """Return whether comma-separated integers are one number, rather than a list."""
        [(separator, value)] = cell.values.items()
        items = text.replace(",", ", ")
        # A decimal point elsewhere in the file does not prove that the file uses Indian grouping.
        if not self._is_certain or (separator == self._separator == "." and not self._is_explicit):
            raise ValueError(f"{text!r} may be a number or a list. Write {value} or '{items}', {OPTION_HINT}")
        if separator != self._separator and not self._is_explicit:
            self._warn(line, f"{text!r} is read as a list. If it is a number, write {value}, {OPTION_HINT}")
        return separator == self._separator

    def _select_value(self, cell: NumericCell, text: str, line: int) -> Decimal:
        if ROUNDED.fullmatch(text):
            self._warn(line, f"a spreadsheet may have rounded {text!r}. If so, format the column as text")
        if len(set(cell.values.values())) == 1:
            return next(iter(cell.values.values()))
        fraction, integer = sorted(cell.values.values(), key=abs)
        fix = f"Write {integer} or {fraction}0, {OPTION_HINT}"
        if not self._separator:
            raise ValueError(f"{text!r} may have a thousands separator or a decimal separator. {fix}")
        value = cell.values[self._separator]
        if not self._is_certain and ("," in text or self._commas_are_decimal):
            self._warn(line, f"{text!r} is ambiguous, and is read as {value}. {fix}")
        return value

    def _warn(self, line: int, message: str) -> None:
        logger.warning("%s, line %d: %s.", self._source, line, message)


def format_number(value: Decimal) -> str:
    """Format `value` as LaTeX, in scientific notation only if it is very large or very small."""
    exponent = value.adjusted()
    if abs(exponent) <= MAX_PLAIN_EXPONENT or value.as_tuple().exponent == 0:
        return f"{value:f}"
    return rf"{value.scaleb(-exponent):f} \times 10^{{{exponent}}}"


def disambiguate_list(answer: str) -> str:
    """Add a space after each comma of a list such as `3,5`, so that no locale reads it as a number."""
    return answer.replace(",", ", ") if _may_be_list(answer) else answer


def _normalize_characters(text: str) -> str:
    return TEXT_MARKER.sub(r"\1\2", text.translate(CHARACTER_MAP).strip())


def _may_be_list(text: str) -> bool:
    return bool(INTEGER_LIST.fullmatch(text)) and not THOUSANDS.fullmatch(text)


def _is_accounting_format(content: str) -> bool:
    """Return whether the text between parentheses is one number, and not the integers of a tuple."""
    return not INTEGER_LIST.fullmatch(content) and _parse_cell(content) is not None


def _parse_cell(text: str) -> NumericCell | None:
    text = _normalize_characters(text)
    if not (match := CELL.fullmatch(text)):
        return None
    signs = match["sign"] + match["inner_sign"] + match["trailing_sign"]
    exponent = f"E{match['exponent']}" if match["exponent"] else ""
    separators: list[DecimalSeparator] = [".", ","]
    values = {
        separator: Decimal(signs + digits + exponent)
        for separator in separators
        if len(signs) <= 1 and (digits := _remove_grouping(match["digits"], separator, not exponent))
    }
    unit = r"\%" if "%" in (match["prefix"], match["suffix"]) else match["unit"] or ""
    return NumericCell(values, unit, _may_be_list(text)) if values else None


def _remove_grouping(digits: str, separator: DecimalSeparator, allow_grouping: bool) -> str | None:
    """Return `digits` with a decimal point and no grouping, or None if they are invalid with `separator`."""
    integer, _, fraction = digits.partition(separator)
    # Groups of three digits, or the Indian grouping of pairs before the last three.
    grouped = r"(?!0)(?:\d{1,3}([., '])(?:\d{3}\1)*|\d\d?,(?:\d\d,)+)\d{3}"
    is_valid = re.fullmatch(r"\d*", integer) or (allow_grouping and re.fullmatch(grouped, integer))
    if not is_valid or not re.fullmatch(r"(?:\d{3} )*\d*", fraction):
        return None
    return re.sub(r"[^\d.]", "", f"{integer.replace('.', '')}.{fraction}")
