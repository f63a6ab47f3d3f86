"""Asking the model which operations a query needs, in the words of a catalogue that it is not shown."""

import re
from collections.abc import Sequence

from self_demos.demos.templates import render_template
from self_demos.runtime.client import ModelClient
from self_demos.tools.search import shorten_query

MAX_OPERATIONS, MAX_OPERATION_CHARS = 5, 100

EXAMPLES = {
    "Push my dentist appointment to Friday.": "search events, update event date",
    "Storniere Bestellung 81 im Shop nord.": "update order status",
    "Who wrote the book that Ann likes most?": "search users, list favorite books, get book authors",
}


async def request_operations(query: str, vocabulary: Sequence[str], model: ModelClient) -> list[str]:
    """Return phrases such as "update issue state". Only the last message of the prompt varies by query."""
    instruction = render_template("tools/operations", vocabulary=vocabulary)
    reply = await model.continue_examples(instruction, EXAMPLES, shorten_query(query))
    phrases = re.split(r"[,;\n，、；]", reply)  # noqa: RUF001
    operations = (re.sub(r"^[\W\d]+", "", phrase).strip()[:MAX_OPERATION_CHARS] for phrase in phrases)
    return list(dict.fromkeys(filter(None, operations)))[:MAX_OPERATIONS]
