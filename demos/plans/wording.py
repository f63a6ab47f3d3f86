"""Turning a chain into a demo. The model words the query after the calls are known, and code checks it."""

import re
from datetime import date
from typing import Any

from self_demos.demos.plans.chain import Chain
from self_demos.demos.plans.filters import is_date
from self_demos.demos.templates import render_template
from self_demos.memory import Demo
from self_demos.runtime.client import ModelClient
from self_demos.tools.definition import ToolDefinition

MAX_QUERY_CHARS = 400
MAX_ACTION_CHARS = 120
NO_MATCH_ANSWER = "Nothing matches, so I did nothing."
SHAPE_PATTERNS = {
    "several": r"\b(all|every)\b",
    "latest": "last|latest|recent|newest",
    "earliest": "first|earliest|oldest",
    "next": "next",
}
"""A query that lacks these words does not explain which records its demo chooses."""
INSTRUCTION = "Rewrite each note as the request that a person would type. Keep every quoted value."
EXAMPLES = {
    'Cancels an order: all with city "Lyon" and state "open".': "Cancel all the open orders in Lyon.",
    'Updates a ticket: the latest with owner "Maria". New priority: "High".': (
        "Change the priority of Maria's latest ticket to High."
    ),
    'Updates a report: all with author "Tom" and stage "Draft". New author: "Ines".': (
        "Give all of Tom's Draft reports to Ines."
    ),
    'Archives a report: the one with title "Q3 sales".': "Can you archive Q3 sales?",
}

_IDENTIFIER_CLAUSE = re.compile(r"(?i) (?:by|for|with|using) (?:its |an? |the )?(?:given |specified )?ID\b")


async def word_demo(chain: Chain, tool: ToolDefinition, writer: ModelClient) -> Demo:
    """Return the demo of `chain`. If the model's query omits a value, the note that it was given is used."""
    search = chain.search
    is_update = search is not None and not tool.read_only
    criteria = {_format_label(name, value): _format_value(value) for name, value in chain.criteria.items()}
    values = {
        "new " * (is_update and name not in tool.required) + _format_label(name, value): _format_value(value)
        for name, value in chain.values.items()
    }
    note = render_template(
        "tools/word_query", action=describe_action(tool), chain=chain, criteria=criteria, values=values
    )
    query = (await writer.continue_examples(INSTRUCTION, EXAMPLES, note)).partition("\n")[0].strip()
    patterns = [re.escape(value) for value in [*criteria.values(), *values.values()]]
    patterns.append(SHAPE_PATTERNS.get(search.shape, "") if search else "")
    is_complete = all(re.search(pattern, query, re.IGNORECASE) for pattern in patterns)
    query = query if is_complete and 0 < len(query) <= MAX_QUERY_CHARS else note
    answer = await _word_answer(chain, query, writer)
    return Demo(query=query, steps=chain.steps, answer=answer, date=search.today if search else None)


def describe_action(tool: ToolDefinition) -> str:
    """Return the first sentence of a tool's description, without the identifier that users do not know."""
    sentence = re.split(r"\.\s|\n", tool.description)[0].rstrip(".")
    return _IDENTIFIER_CLAUSE.sub("", sentence)[:MAX_ACTION_CHARS] or tool.name


async def _word_answer(chain: Chain, query: str, writer: ModelClient) -> str:
    if chain.search and not chain.search.matches:
        return NO_MATCH_ANSWER
    if not (results := chain.steps[-1].results):
        return ""
    [answer] = await writer.complete_prompt(
        render_template("tools/word_answer", query=query, results=results)
    )
    return answer.strip()[:MAX_QUERY_CHARS]


def _format_label(field: str, value: Any) -> str:
    """Return a field's name in words. Called an email, a first name would be worded as an address."""
    words = field.replace("_", " ")
    return words if "@" in str(value) else re.sub(r"(?<=.) e?mail( address)?$", "", words)


def _format_value(value: Any) -> str:
    """Return a value as a user would write it, so that the demo shows how to convert a date."""
    if not is_date(value):
        return str(value)
    try:
        day = date.fromisoformat(value[:10])
    except ValueError:
        return str(value)
    return f"{day:%B} {day.day}" + (f" at {value[11:16]}" if value[11:16] else "")
