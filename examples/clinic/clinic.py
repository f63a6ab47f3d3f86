"""Tools whose argument formats appear only in their error messages, not in their schemas."""

import re

from self_demos.tools import read_only


def validate_format(pattern: str, value: str, message: str) -> None:
    if not re.fullmatch(pattern, value):
        raise ValueError(message)


def open_slots(doctor: str, day: str) -> list[str]:
    """A doctor's free appointments on a day."""
    validate_format(r"dr_[a-z]+", doctor, "doctor must be dr_ and the surname in lower case, like dr_smith")
    validate_format(r"\d\d/\d\d/\d{4}", day, "day must be DD/MM/YYYY")
    return ["09:00"]


def invoice(number: str) -> dict[str, int]:
    """Look up an invoice."""
    validate_format(r"INV-\d+", number, "number must start with INV-, like INV-204")
    return {"due": 80}


def stock(drug: str, ward: str) -> int:
    """How many packs of a drug a ward has."""
    validate_format(r"[A-Z ]+", drug, "drug must be in capitals")
    validate_format(r"W\d+", ward, "ward must be W and its number, like W3")
    return 4


def lab_results(patient: int, latest_only: bool = False) -> list[str]:
    """A patient's lab results."""
    return []


TOOLS = [read_only(tool) for tool in (open_slots, invoice, stock, lab_results)]
