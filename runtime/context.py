"""What differs from one run to the next."""

from typing import NamedTuple

from self_demos.runtime.client import ModelClient
from self_demos.runtime.notes import Notes
from self_demos.runtime.settings import Settings


class RunContext(NamedTuple):
    """One step's share of a run: the resolved settings, its model, and its notes."""

    settings: Settings
    model: ModelClient
    notes: Notes
