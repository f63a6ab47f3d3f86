"""A demo of a plan, from schemas alone. Code lays out the calls, and the model invents their values."""

from datetime import date, timedelta
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from self_demos.core.hashing import compute_digest
from self_demos.core.markup import find_json_object
from self_demos.demos.plans.chain import Chain, Key, Search
from self_demos.demos.plans.filters import Record, get_first_name
from self_demos.demos.plans.layout import DATE_FIELD, FULL_TEXT_FIELD, Plan, Variant
from self_demos.demos.plans.wording import describe_action
from self_demos.memory import Step
from self_demos.runtime.client import ModelClient
from self_demos.tools.calls import Call
from self_demos.tools.coercion import coerce_arguments
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.dependencies import takes_address

MAX_DESCRIPTION_CHARS = 160
MATCH_COUNTS = {"one": 1, "several": 2, "latest": 2, "none": 0}
NEW_PREFIX = "new_"
NAME_DESCRIPTION = "A colleague's first name"
INSTRUCTION = "Invent a short, realistic value for each key. Reply with one JSON object."
EXAMPLES = {
    f"Books a room\n- guest: {NAME_DESCRIPTION}\n- subject": '{"guest": "Ingrid", "subject": "Pricing"}',
    "Updates an order\n- state: One of: open, paid, sent\n- new_state: One of: open, paid, sent": (
        '{"state": "paid", "new_state": "sent"}'
    ),
}


async def invent_chain(plan: Plan, index: int, today: date, writer: ModelClient, temperature: float) -> Chain:
    """Return variant `index` of `plan`, with invented values and results.

    Raises:
        ValueError: If the writer's reply lacks a value.
    """
    variant = plan.get_variant(index)
    blanks = _list_blanks(plan, variant)
    descriptions = {name: _describe_blank(plan, name, *source) for name, source in blanks.items()}
    values: dict[str, Any] = {}
    if blanks:
        lines = (f"- {name}: {description}".removesuffix(": ") for name, description in descriptions.items())
        prompt = "\n".join([describe_action(plan.tool), *lines])
        text = await writer.continue_examples(INSTRUCTION, EXAMPLES, prompt, temperature=temperature)
        values = _parse_values(text, list(blanks))
    for name, (tool, parameter) in blanks.items():
        if plan.address_lookup and takes_address(tool, parameter):
            values[name] = f"{get_first_name(str(values[name])).lower()}@example.com"
    chain = _build_chain(plan, variant, values | {DATE_FIELD: str(today + timedelta(days=9))}, today)
    if (lookup := plan.address_lookup) is None:
        return chain
    parameter = next(iter(lookup.required or lookup.properties))
    return chain.prepend_lookups(
        {a: (Call(name=lookup.name, args={parameter: get_first_name(a)}), [a]) for a in chain.addresses}
    )


def _list_blanks(plan: Plan, variant: Variant) -> dict[str, tuple[ToolDefinition, str]]:
    """Return the name of each value to invent, with the tool and the parameter that describe it."""
    tool, search, attribute = plan.tool, plan.search, variant.attribute
    blanks = {}
    if search:
        filters = [item for item in variant.filters if len(item.parameters) < 2]
        fields = {(*item.parameters, item.field)[0]: item.field for item in filters}
        blanks = {fields.get(name, name): (search, name) for name in [*fields, *search.required]}
    given = {plan.key and plan.key.parameter, *(attribute[1:] if attribute else ())}
    blanks |= {name: (tool, name) for name in tool.required if name not in given}
    if attribute and attribute.parameter:
        source = search if search and attribute.field in search.properties else tool
        blanks[NEW_PREFIX + attribute.field] = source, attribute.field
    return blanks


def _describe_blank(plan: Plan, name: str, tool: ToolDefinition, parameter: str) -> str:
    if plan.address_lookup and takes_address(tool, parameter):
        return NAME_DESCRIPTION
    if name == FULL_TEXT_FIELD:  # The parameter's description is about searching, and not about a record.
        return ""
    # Of the tools that take a field, often just one lists its values.
    schemas = [other.properties[parameter] for other in plan.tools if parameter in other.properties]
    schema = max(schemas, key=lambda schema: len(str(schema)), default={})
    keywords = (
        f"{key}: {schema[key]}" for key in ("type", "format", "enum") if schema.get(key, "string") != "string"
    )
    return " ".join([str(schema.get("description", ""))[:MAX_DESCRIPTION_CHARS], *keywords]).strip()


def _parse_values(text: str, names: list[str]) -> dict[str, Any]:
    values = find_json_object(text)
    if missing_names := [name for name in names if not values.get(name)]:
        raise ValueError(f"It has no value for {missing_names[0]}.")
    return {name: values[name] for name in names}


def _build_chain(plan: Plan, variant: Variant, values: Record, today: date) -> Chain:
    tool, attribute = plan.tool, variant.attribute
    stated = {name: values[name] for name in tool.required if name in values}
    args = dict(stated)
    if attribute and attribute.selector:
        args[attribute.selector] = attribute.field
    if attribute and attribute.parameter:
        args[attribute.parameter] = stated[attribute.field] = values[NEW_PREFIX + attribute.field]
    elif attribute:
        stated["requested"] = attribute.field.replace("_", " ")
    if plan.search is None or plan.key is None:
        return Chain(
            [Step(calls=[Call(name=tool.name, args=coerce_arguments(args, tool))])], None, {}, stated
        )
    search = _invent_search(plan, plan.search, plan.key, variant, values, today)
    calls = [
        Call(name=tool.name, args=coerce_arguments({plan.key.parameter: match[plan.key.field]} | args, tool))
        for match in search.matches
    ]
    steps = [search.step, *([Step(calls=calls)] if calls else [])]
    return Chain(
        steps, search, search.criteria, {k: v for k, v in stated.items() if search.criteria.get(k) != v}
    )


def _invent_search(
    plan: Plan, lookup: ToolDefinition, key: Key, variant: Variant, values: Record, today: date
) -> Search:
    args = {name: values[name] for name in lookup.required if name in values}
    fields = {item.field: item.get_criterion(values) for item in variant.filters}
    criteria = fields | args
    for item in variant.filters:
        args |= item.build_arguments(lookup, values)
    records = [
        {key.field: _invent_identifier(plan.tool.properties.get(key.parameter, {}), [args, index])}
        | fields
        | ({DATE_FIELD: str(today - timedelta(days=2 + 11 * index))} if variant.shape == "latest" else {})
        for index in range(MATCH_COUNTS[variant.shape])
    ]
    step = Step(calls=[Call(name=lookup.name, args=coerce_arguments(args, lookup))], results=[records])
    matches = records[:1] if variant.shape == "latest" else records
    return Search(step, variant.shape, criteria, matches, today if DATE_FIELD in fields else None)


def _invent_identifier(schema: dict[str, Any], seed: object) -> int | str:
    """Return a value that follows no pattern, so that a model does not learn to guess identifiers."""
    digest = compute_digest(seed)
    if schema.get("format") == "uuid":
        return str(uuid5(NAMESPACE_OID, digest))
    number = 10_000 + int(digest, 16) % 90_000
    return number if schema.get("type") in ("integer", "number") else str(number)
