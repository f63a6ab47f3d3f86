"""What a follow-up, such as "and Paris?" or "cancel the second", needs from the turns before it."""

import re
from collections.abc import Sequence

from self_demos.memory.traces.pruning import DataFlow
from self_demos.memory.traces.turns import Execution, Turn
from self_demos.memory.traces.values import contains_value

MAX_CONTEXT_TURNS = 8
MAX_FRAGMENT_WORDS = 4

# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_CORRECTION = re.compile(
    r"\W*(?:(?:no|nope|sorry|oops|nein|non|não|нет|nahi|नहीं)[,.!]|(?:actually|wrong|i meant)\b"
    r"|that(?:.s| is| was) (?:wrong|not)|不对|不是|違う|いいえ|아니)",
    re.I,
)


def is_correction(turn: Turn, previous: Turn) -> bool:
    """Return whether the user rejected what `previous` did, and `turn` called its last tool again."""
    names = {execution.name for execution in turn.executions}
    return bool(
        previous.executions and previous.executions[-1].name in names and _CORRECTION.match(turn.query)
    )


def add_context(
    query: str, executions: Sequence[Execution], earlier_turns: Sequence[Turn]
) -> tuple[str, list[Execution]]:
    """Prepend to a turn the earlier queries that it depends on, and the calls that supplied its arguments."""
    executions = list(executions)
    following = Turn(query, executions)  # The turn after the one at hand, if the demo includes it.
    for turn in reversed(earlier_turns[-MAX_CONTEXT_TURNS:]):
        missing = _find_constants(query, executions)
        is_needed = _is_continuation(following, turn)
        for supplier in reversed(turn.executions):
            flow = DataFlow(f"{turn.query}\n{query}", [])
            if not supplier.has_failed and missing & flow.find_supplied_values(supplier, executions):
                executions.insert(0, supplier)
                missing, is_needed = _find_constants(query, executions), True
        if is_needed or any(contains_value(turn.query.casefold(), v) for v in missing if len(v) > 1):
            query, following = f"{turn.query}\n{query}", turn
        else:
            following = Turn("")
    return query, executions


def _find_constants(query: str, executions: Sequence[Execution]) -> set[str]:
    flow = DataFlow(query, executions)
    return {value for e in executions for value in e.values - flow.find_grounded_values(e)}


def _is_continuation(turn: Turn, previous: Turn) -> bool:
    """Return whether `turn` corrects `previous`, or is a fragment that varies it or answers its question."""
    word_count, previous_count = (len(_WORD.findall(t.query[:1000])) for t in (turn, previous))
    shares_tool = not {e.name for e in turn.executions}.isdisjoint(e.name for e in previous.executions)
    is_fragment = 0 < word_count <= min(MAX_FRAGMENT_WORDS, previous_count - 1)
    return (is_fragment and (shares_tool or not previous.executions)) or is_correction(turn, previous)
