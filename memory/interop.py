"""Adapters between demos and LangChain's retrievers, example selectors and vector stores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, get_args

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.retrievers import BaseRetriever
from langchain_core.vectorstores import VectorStore

from self_demos.core.errors import UsageError
from self_demos.memory.demo import Demo, Source, parse_demo
from self_demos.memory.text import format_demo_reply


class DemoRetriever(BaseRetriever):
    """The retriever that `DemoMemory.as_retriever` returns."""

    search: Callable[[str], list[Demo]]

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        return [_build_document(demo) for demo in self.search(query)]


@dataclass
class DemoSelector(BaseExampleSelector):
    """The example selector that `DemoMemory.as_example_selector` returns."""

    search: Callable[[str], list[Demo]]
    add: Callable[[list[Demo]], list[Demo]]
    input_key: str | None
    escape_braces: bool

    def add_example(self, example: dict[str, Any]) -> None:
        self.add([parse_demo(example, "The example")])

    def select_examples(self, input_variables: dict[str, str]) -> list[dict[str, str]]:
        if self.input_key and self.input_key not in input_variables:
            raise UsageError(
                f"input_key is {self.input_key!r}, but the prompt has {sorted(input_variables)}."
            )
        keys = [self.input_key] if self.input_key else sorted(input_variables)
        return [
            {
                "query": self._escape_template(demo.query),
                "answer": self._escape_template(format_demo_reply(demo)),
            }
            for demo in self.search(" ".join(str(input_variables[key]) for key in keys))
        ]

    def _escape_template(self, text: str) -> str:
        return text.replace("{", "{{").replace("}", "}}") if self.escape_braces else text


def to_faiss(demos: Iterable[Demo], store: VectorStore) -> list[str]:
    """Add to a langchain-community FAISS store the demos that it lacks, and return their ids."""
    documents = {demo.id: _build_document(demo) for demo in demos}
    # Adding a duplicate id corrupts the store.
    existing_ids = {document.id for document in store.get_by_ids(list(documents))}
    new_documents = [document for id, document in documents.items() if id not in existing_ids]
    return store.add_documents(new_documents) if new_documents else []


def from_faiss(store: Any) -> list[Demo]:
    """Return the demos in a langchain-community FAISS store.

    A document's text is the query, and its metadata holds `calls` or `answer`. Its vector is
    ignored, because it may come from another embedder.

    Raises:
        UsageError: A document is not a demo.
    """
    demos = []
    for id in store.index_to_docstore_id.values():
        document = store.docstore.search(id)
        if not {"calls", "steps", "answer"} & document.metadata.keys():
            raise UsageError(f"The document {id} is not a demo. Give it `calls` or `answer` in its metadata.")
        fields = {key: document.metadata[key] for key in Demo.model_fields.keys() & document.metadata}
        if fields.get("source") not in get_args(Source):  # LangChain's loaders store a path under this key.
            fields["source"] = "user"
        demos.append(parse_demo({"query": document.page_content} | fields, f"The document {id}"))
    return demos


def _build_document(demo: Demo) -> Document:
    return Document(demo.query, id=demo.id, metadata=demo.model_dump(exclude={"query"}))
