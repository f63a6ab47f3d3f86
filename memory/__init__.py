"""Demo storage. SQL is the source of truth, and the FAISS indexes are derived from it."""

from typing import TYPE_CHECKING

from self_demos.core.exports import create_lazy_getattr
from self_demos.memory.demo import Demo, Step
from self_demos.memory.files import input_examples, read_demos, write_demos
from self_demos.memory.sql.ledger import UNKNOWN_OUTCOME
from self_demos.memory.store import DemoMemory

if TYPE_CHECKING:
    from self_demos.memory.interop import from_faiss, to_faiss
    from self_demos.memory.traces.extraction import SkipReason, extract_demos
    from self_demos.memory.traces.reader import TracedDemo, TraceReader, read_traces
else:
    __getattr__ = create_lazy_getattr(
        __name__,
        {
            "from_faiss": "interop",
            "to_faiss": "interop",
            "SkipReason": "traces.extraction",
            "extract_demos": "traces.extraction",
            "TracedDemo": "traces.reader",
            "TraceReader": "traces.reader",
            "read_traces": "traces.reader",
        },
    )

__all__ = [
    "UNKNOWN_OUTCOME",
    "Demo",
    "DemoMemory",
    "SkipReason",
    "Step",
    "TraceReader",
    "TracedDemo",
    "extract_demos",
    "from_faiss",
    "input_examples",
    "read_demos",
    "read_traces",
    "to_faiss",
    "write_demos",
]
