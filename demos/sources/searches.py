"""Running a lookup with real filter values, to get each shape of result that a model must handle."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import combinations, pairwise, zip_longest
from typing import Any

from self_demos.demos.plans.chain import Search, Shape
from self_demos.demos.plans.filters import FUTURE, NAME_FIELDS, Filter, Record, count_distinct, is_date
from self_demos.demos.sources.discovery import Listing
from self_demos.demos.sources.probing import Probe, Prober
from self_demos.memory import Step
from self_demos.memory.trimming import trim_result
from self_demos.tools.calls import Call
from self_demos.tools.dependencies import is_email_address

MAX_MATCHES = 3
RECORDS_PER_FILTER = 6
MAX_CATEGORY_VALUES = 12
"""A field with more distinct values, or with one for every second record, is a name."""


async def iterate_searches(
    listing: Listing, key_field: str, prober: Prober, start: int = 0
) -> AsyncIterator[Search]:
    """Yield a search for each group of filters, in whichever shape has occurred least.

    Args:
        key_field: The identifier, which the trimmed results keep.
        start: The index of the first record, so that the demos of different tools differ.
    """
    records, seen_shapes = listing.records, Counter[Shape]()
    groups = _group_filters(listing)
    if not groups and (field := next((name for name in NAME_FIELDS if name in records[0]), None)):
        groups, records = [[Filter(field, ())]], records[:MAX_MATCHES]
    # A lookup with few filters is searched for several of its records.
    for index, filters in enumerate(groups * (MAX_MATCHES if len(groups) <= MAX_MATCHES else 1), start):
        searches = []
        for offset in range(RECORDS_PER_FILTER):
            record = records[(index + offset) % len(records)]
            # The values of two records may match nothing, which is a shape to show too.
            other = records[(index - 1) % len(records)] if offset == RECORDS_PER_FILTER - 1 else record
            sources = [record, other, record]
            searches += await _run_search(
                listing, key_field, list(zip(filters, sources, strict=False)), prober
            )
        if searches := [search for search in searches if search.shape != "none" or not seen_shapes["none"]]:
            search = min(searches, key=lambda search: (seen_shapes[search.shape], search.shape == "none"))
            seen_shapes[search.shape] += 1
            yield search


def _group_filters(listing: Listing) -> list[Sequence[Filter]]:
    """Return single filters and groups in turn: a name finds one record, and categories find a set."""
    records = listing.records
    filters = sorted(listing.filters, key=lambda item: count_distinct(item.field, records))

    def is_name(item: Filter) -> bool:
        is_varied = count_distinct(item.field, records) > min(MAX_CATEGORY_VALUES, len(records) / 2)
        return is_varied and not is_date(records[0].get(item.field)) and not is_owner(item)

    def is_owner(item: Filter) -> bool:
        return is_email_address(records[0].get(item.field))

    groups = [
        group
        for size in (2, 3)
        for group in combinations(filters, size)
        if len({item.parameters[0] for item in group}) == size
        and ((size == 2 and any(item.period for item in group)) or not any(map(is_name, group)))
    ]
    # People select by a period or by an owner, as in "Maria's open tickets", more than by anything else.
    groups.sort(
        key=lambda group: (
            not any(item.period for item in group) or len(group) > 2,
            not any(map(is_owner, group)),
            any(is_date(records[0].get(item.field)) for item in group),
        )
    )
    singles = [[item] for item in reversed(filters) if not item.period]  # It would match too many records.
    return [group for pair in zip_longest(singles, groups) for group in pair if group]


async def _run_search(
    listing: Listing, key_field: str, filters: list[tuple[Filter, Record]], prober: Prober
) -> list[Search]:
    """Return each request that the result of one call can serve."""
    args, criteria = dict(listing.base_args), {}
    for item, record in filters:
        if item.field not in record:
            return []
        args |= item.build_arguments(listing.tool, record)
        criteria[item.field] = item.get_criterion(record)
    probe = await prober.probe_tool(listing.tool, args)
    records = probe.records
    if probe.is_error or any(key_field not in record for record in records):
        return []

    if not filters[0][0].parameters:
        return _select_by_name(probe, key_field, criteria)
    periods = {item.field: item.period for item, _ in filters if item.period}

    def create_search(shape: Shape, matches: list[Record], *other_keys: str) -> Search:
        result = trim_result(probe.result, {key_field, *criteria, *other_keys}, MAX_MATCHES)
        step = Step(calls=[Call(name=listing.tool.name, args=args)], results=[result])
        # "The next" says "in the future" already.
        stated = {key: value for key, value in criteria.items() if shape != "next" or key not in periods}
        return Search(step, shape, stated, matches, listing.today if periods else None)

    is_future = any(period.phrase == FUTURE for period in periods.values())
    if len(records) < 2:
        return [create_search(("next" if is_future else "one") if records else "none", records)]
    is_complete = len(records) <= MAX_MATCHES
    searches = [create_search("several", records)] if is_complete else []
    is_category = len(filters) > 1 and not any(is_date(record[item.field]) for item, record in filters)
    if not is_category and (date_field := _find_descending_date(records)):
        searches += [] if periods else [create_search("latest", records[:1], date_field)]
        if is_complete:
            searches.append(create_search("next" if is_future else "earliest", records[-1:], date_field))
    return searches


def _select_by_name(probe: Probe, key_field: str, criteria: dict[str, Any]) -> list[Search]:
    """Return the request for one record of an unfiltered list, if the trimmed list holds it just once."""
    matches = [record for record in probe.records if criteria.items() <= record.items()]
    if len(matches) != 1 or matches[0] not in probe.records[:MAX_MATCHES]:
        return []
    result = trim_result(probe.result, {key_field, *criteria}, MAX_MATCHES)
    step = Step(calls=[Call(name=probe.tool.name, args=probe.args)], results=[result])
    return [Search(step, "one", criteria, matches)]


def _find_descending_date(records: list[Record]) -> str | None:
    for field in (field for field, value in records[0].items() if is_date(value)):
        if all(str(later.get(field)) > str(earlier.get(field)) for later, earlier in pairwise(records)):
            return field
    return None
