"""The store as a LangChain retriever and example selector, and transfer to FAISS."""

import pytest
from langchain_core.prompts import (
    ChatPromptTemplate,
    FewShotChatMessagePromptTemplate,
    FewShotPromptTemplate,
    PromptTemplate,
)

from self_demos.core.errors import UsageError
from self_demos.memory import Demo, from_faiss, to_faiss

from .builders import HashEmbeddings, build_demo


async def test_retriever(sqlite_memory):
    sqlite_memory.add([build_demo("a"), build_demo("b", "other")], "alice")
    retriever = sqlite_memory.as_retriever(5, "alice", topics=["find@1"])
    [document] = retriever.invoke("b")
    assert (document.page_content, document.metadata["calls"]) == ("a", build_demo("a").calls)
    assert await retriever.ainvoke("b") == [document]
    assert sqlite_memory.as_retriever().invoke("a") == []


def test_example_selector(sqlite_memory):
    selector = sqlite_memory.as_example_selector(1, "alice", input_key="input")
    selector.add_example({"query": "What is {x}?", "answer": "A set."})
    sqlite_memory.add([build_demo("Oslo")], "alice")
    turn = ChatPromptTemplate([("human", "{query}"), ("ai", "{answer}")])
    chat = FewShotChatMessagePromptTemplate(example_selector=selector, example_prompt=turn)
    assert chat.format(input="Oslo", tone="dry") == 'Human: Oslo\nAI: [find(what="Oslo")]'
    template = FewShotPromptTemplate(
        example_selector=sqlite_memory.as_example_selector(1, "alice", escape_braces=True),
        example_prompt=PromptTemplate.from_template("{query} {answer}"),
        suffix="{input}",
        input_variables=["input"],
    )
    assert template.format(input="What is {x}?") == "What is {x}? A set.\n\nWhat is {x}?"
    assert sqlite_memory.list() == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_faiss_round_trip(sqlite_memory):
    vectorstores = pytest.importorskip("langchain_community.vectorstores")
    store = vectorstores.FAISS.from_texts(
        ["2 + 2"], HashEmbeddings(size=8), [{"answer": "4", "source": "sums.pdf"}]
    )
    demos = [build_demo("a", source="generated", pinned=True), build_demo("b")]
    assert to_faiss(demos, store) == [demo.id for demo in demos]
    assert to_faiss(demos, store) == []
    assert store.similarity_search("b", 1)[0].metadata["calls"] == build_demo("b").calls
    assert sqlite_memory.add(from_faiss(store)) == [Demo(query="2 + 2", answer="4"), *demos]
    store.add_texts(["A page of a book"], ids=["page-1"])
    with pytest.raises(UsageError, match="page-1 is not a demo"):
        from_faiss(store)
