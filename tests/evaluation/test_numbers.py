import csv
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from self_demos.core.errors import UsageError
from self_demos.evaluation import Case, load_cases, score, write_cases

# The thousands separator and the decimal separator of each locale.
LOCALES = [(",", "."), (".", ","), (" ", ","), ("\u00a0", ","), ("\u202f", ","), ("'", "."), ("\u2019", ".")]


def pay(amount: float, count: int | None = None, memo: str = "", parts: list[float] | None = None):
    """Make a payment."""


def load_labels(directory, cells, delimiter=";", column="answer", **options):
    path = directory / "cases.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(f"{index:03}", cell) for index, cell in enumerate(cells)]
        csv.writer(file, delimiter=delimiter).writerows([("query", column), *rows])
    return [case.label for case in sorted(load_cases(path, [pay], **options), key=lambda case: case.query)]


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        ("3,5", "3.5"),
        ("0,125", "0.125"),
        (",5", "0.5"),
        ("1.250,25", "1250.25"),
        ("1,250.25", "1250.25"),
        ("1.234.567", "1234567"),
        ("1,234,567", "1234567"),
        ("12,34,567.50", "1234567.5"),
        ("1,00,000", "100000"),
        ("1\u00a0234", "1234"),
        ("1'234.50", "1234.5"),
        ("1,234E+03", "1234"),
        ("2.5e-3", "0.0025"),
        ("6,02E+23", r"6.02 \times 10^{23}"),
        ("\u22123,5", "-3.5"),
        ("3,5-", "-3.5"),
        ("\u0663\u066b\u0665", "3.5"),
        ("12,5 %", "0.125"),
        ("-1.250,25 €", "-1250.25"),
        ("-$1,250.25", "-1250.25"),
        ("R$ 3,50", "3.5"),
        ("CHF 1'250.25", "1250.25"),
        ("1 250,25 zł", "1250.25"),
        ("3,5 km", "3.5"),
        ("3 1/2", "3.5"),
        ("'42", "42"),
        ('="42"', "42"),
    ],
)
def test_formatted_number_matches_its_value(tmp_path, cell, answer):
    [label] = load_labels(tmp_path, [cell])
    case = Case(id="c", group="g", query="q", label=label, rules="math")
    assert score(case, answer).exact
    assert not score(case, "7").exact


@pytest.mark.parametrize("delimiter", [";", ",", "\t"])
def test_lists_and_expressions_are_unchanged(tmp_path, delimiter):
    cells = ["(3,5)", "(1,234)", "[0,100]", "1,2,3", "3, 5", "1.5,2.5", "(2,3.5)", r"\frac{1}{2}", "2x", '5"']
    assert load_labels(tmp_path, cells, delimiter) == cells


@pytest.mark.parametrize(
    ("cells", "delimiter", "options", "expected", "warns"),
    [
        (["1,234", "0,5"], ";", {}, "1.234", False),
        (["1.234", "0,5"], ";", {}, "1234", False),
        (["1,234", "0.5"], ";", {}, "1234", False),
        (["1,234", "0.5", "2.5", "0,5"], ";", {}, "1234", True),
        (["1.234"], ",", {}, "1.234", False),
        (["1,234"], ",", {}, "1234", True),
        (["3,5", "1.250,25"], ",", {}, "3.5", False),
        (["3,5", "0.5"], ",", {}, "3, 5", True),
        (["1,234"], "\t", {"decimal_separator": ","}, "1.234", False),
        (["3,5"], ";", {"decimal_separator": "."}, "3, 5", False),
        (["12,34,567"], ",", {"decimal_separator": "."}, "1234567", False),
        (["1.23457E+11"], ",", {}, "123457000000", True),
    ],
)
def test_file_determines_separator(tmp_path, caplog, cells, delimiter, options, expected, warns):
    assert load_labels(tmp_path, cells, delimiter, **options)[0] == expected
    assert ("line 2: " in caplog.text and repr(cells[0]) in caplog.text) is warns


@pytest.mark.parametrize(
    ("cells", "delimiter", "fix"),
    [
        (["1,234"], ";", "Write 1234 or 1.2340"),
        (["1.234"], "\t", "Write 1234 or 1.2340"),
        (["1,234", "0.5", "0,5"], ";", "--decimal-separator"),
        (["3,5"], ",", "Write 3.5 or '3, 5'"),
        (["10,20,100", "0.5"], ",", "Write 1020100 or '10, 20, 100'"),
        (["(1,250.25)"], ",", "Write -1,250.25"),
        (["2-Jan"], ",", "Format the column as text"),
        (["#DIV/0!"], ",", "Format the column as text"),
    ],
)
def test_ambiguous_answer_is_rejected(tmp_path, cells, delimiter, fix):
    with pytest.raises(UsageError) as error:
        load_labels(tmp_path, cells, delimiter)
    assert all(part in str(error.value) for part in ("line 2: ", repr(cells[0]), fix))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("amount=3,5", {"amount": 3.5}),
        ('amount="3,5"', {"amount": 3.5}),
        ("amount=1.250,25, count=1 000", {"amount": 1250.25, "count": 1000}),
        ("amount=1'250.25, memo='x=3,5)'", {"amount": 1250.25, "memo": "x=3,5)"}),
        ("amount=1.250, count='1,2E+03'", {"amount": 1.25, "count": 1200}),
        ("amount=1, memo='3,5', parts=[3,5]", {"amount": 1, "memo": "3,5", "parts": [3, 5]}),
        ("amount=1, parts=['3,5']", {"amount": 1, "parts": [3.5]}),
    ],
)
def test_call_arguments_follow_schema(tmp_path, arguments, expected):
    assert load_labels(tmp_path, [f"pay({arguments})"], column="calls") == [
        [{"name": "pay", "args": expected}]
    ]


@pytest.mark.parametrize("value", ["1,234", "'1.234'"])
def test_ambiguous_argument_is_rejected(tmp_path, value):
    with pytest.raises(UsageError, match=r"line 2: '1.234'.*Write 1234 or 1\.2340"):
        load_labels(tmp_path, [f"pay(amount={value})"], column="calls")


def test_json_number_has_no_locale(tmp_path):
    rows = [{"query": "a", "answer": 1.234}, {"query": "b", "answer": "1.250,25"}]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert {case.label for case in load_cases(tmp_path / "cases.jsonl")} == {"1.234", "1250.25"}


def test_list_survives_round_trip(tmp_path):
    write_cases([Case(id="c", group="g", query="q", label="3,5", rules="math")], tmp_path / "cases.jsonl")
    [case] = load_cases(tmp_path / "cases.jsonl")
    assert (score(case, "5,3").exact, score(case, "3.5").exact) == (True, False)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    numbers=st.lists(st.tuples(st.integers(-(10**9), 10**9), st.integers(0, 4)), min_size=1, max_size=4),
    locale=st.sampled_from(LOCALES),
    number_format=st.sampled_from(["f", ",f", "E"]),
    delimiter=st.sampled_from(";\t"),
)
def test_number_is_never_misread(tmp_path_factory, numbers, locale, number_format, delimiter):
    directory = tmp_path_factory.getbasetemp()
    values = [Decimal(digits).scaleb(-scale) for digits, scale in numbers]
    cells = [format(value, number_format).translate(str.maketrans(",.", "".join(locale))) for value in values]
    labels = load_labels(directory, cells, delimiter, decimal_separator=locale[1])
    assert list(map(Decimal, labels)) == values
    try:
        assert load_labels(directory, cells, delimiter) == labels
    except UsageError as error:
        assert "--decimal-separator" in str(error)  # noqa: PT017
