"""A demo's calls before its query is worded: address lookups, a search, and a final call for each match."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, NamedTuple, Self

from self_demos.demos.plans.filters import Record, get_first_name
from self_demos.memory import Step
from self_demos.tools.calls import Call
from self_demos.tools.dependencies import is_email_address

type Shape = Literal["one", "several", "latest", "earliest", "next", "none"]
"""Which records of a search the request is about."""


class Search(NamedTuple):
    step: Step
    shape: Shape
    criteria: dict[str, Any]
    """The value of each field that was filtered on."""
    matches: list[Record]
    """The records that the request is about."""
    today: date | None = None
    """The date that a criterion is relative to, if any is."""


class Key(NamedTuple):
    """An identifier parameter, and the field of a search's records that supplies it."""

    parameter: str
    field: str


class Chain(NamedTuple):
    """The steps of a demo, and what its query must state for them to follow from it."""

    steps: list[Step]
    search: Search | None
    criteria: dict[str, Any]
    """Those of the search, with a name in place of each address that is looked up."""
    values: dict[str, Any]
    """The final call's other arguments, likewise."""

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(filter(is_email_address, [*self.criteria.values(), *self.values.values()])))

    def prepend_lookups(self, lookups: Mapping[str, tuple[Call, Any]]) -> Self:
        """Return the chain with the call and the result that find each address, since users give names.

        If the search needs none of the addresses, it is made in the same reply as their lookups.
        """
        if not lookups:
            return self
        calls, results = (list(items) for items in zip(*lookups.values(), strict=True))
        steps = self.steps
        if self.search and not any(str(value) in lookups for value in self.criteria.values()):
            calls, results, steps = calls + steps[0].calls, results + steps[0].results, steps[1:]
        criteria, values = (
            {key: get_first_name(value) if str(value) in lookups else value for key, value in part.items()}
            for part in (self.criteria, self.values)
        )
        return self._replace(
            steps=[Step(calls=calls, results=results), *steps], criteria=criteria, values=values
        )
