"""Embedder identity, the default embedder's loading, and long texts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from fastembed.common.preprocessor_utils import load_tokenizer
from huggingface_hub import try_to_load_from_cache

from self_demos.core.errors import StoreError
from self_demos.memory import Demo, DemoMemory
from self_demos.memory.embeddings import get_default_embeddings, shorten_for_embedding

from .builders import HashEmbeddings, build_demo, get_queries, run_sql

PADDING = {
    "csv": "".join(f"{row},2027-01-{row % 28 + 1:02},{row * 37}.50\n" for row in range(5000)),
    "digits": "7 " * 50_000,
    "chinese": "东京的销售额比去年增加了。" * 8000,
    "korean": "한국어 문장을 반복합니다 " * 8000,
    "prose": "The committee met again and reviewed the minutes. " * 2000,
}

# Counts requests at a stub of the hub, and records sleeps instead of waiting for them.
LOAD_SCRIPT = """
import json, os, socketserver, threading, time

requests, sleeps, results = [], [], []
hub = socketserver.TCPServer(("127.0.0.1", 0), lambda *_: requests.append(1))
threading.Thread(target=hub.serve_forever, daemon=True).start()
os.environ |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_address[1]}", "no_proxy": "127.0.0.1"}
time.sleep, monotonic = sleeps.append, time.monotonic

from self_demos.core.errors import StoreError
from self_demos.memory.embeddings import get_default_embeddings

for elapsed_seconds in (0, 60, 600):
    time.monotonic = lambda: monotonic() + elapsed_seconds
    requests.clear()
    try:
        outcome = len(get_default_embeddings().embed_query("a"))
    except StoreError as error:
        outcome = str(error)
    results.append({"outcome": outcome, "used_network": bool(requests), "sleeps": sleeps})
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def tokenizer():
    """The default embedder's tokenizer, which truncates to its window."""
    path = try_to_load_from_cache(get_default_embeddings().model, "tokenizer.json")
    return load_tokenizer(Path(path).parent)[0]


def load_with_broken_hub(**environment):
    """Return the results of embedding at 0, 1 and 10 minutes, while the hub drops every connection."""
    environment = os.environ | {"HF_HUB_OFFLINE": "0"} | environment
    return json.loads(subprocess.check_output([sys.executable, "-c", LOAD_SCRIPT], env=environment))


@pytest.mark.parametrize("other", [{"salt": 1}, {"size": 48}], ids=["same size", "other size"])
def test_embedders_do_not_mix(open_replica, other):
    old, new = open_replica(HashEmbeddings()), open_replica(HashEmbeddings(**other))
    for n in range(6):
        (old, new)[n % 2].add([build_demo(f"demo {n}")])
        for memory in (old, new, open_replica(HashEmbeddings()), open_replica(HashEmbeddings(**other))):
            for query in (f"demo {index}" for index in range(n + 1)):
                assert get_queries(memory.search(query, 9, min_similarity=0.99)) == [query]


def test_recomputed_vectors_are_saved(open_replica):
    open_replica().add([build_demo("a"), build_demo("b")])
    first, second = HashEmbeddings(salt=1), HashEmbeddings(salt=1)
    open_replica(first).search("query")
    open_replica(second).search("query")
    assert {"a", "b"} <= set(first.embedded_texts)
    assert not {"a", "b"} & set(second.embedded_texts)


def test_corrupt_vector_is_recomputed(open_replica, url):
    open_replica().add([build_demo("a"), build_demo("b")])
    run_sql(url, "UPDATE self_demos_demos SET vector = substr(vector, 1, 7)")
    assert get_queries(open_replica().search("b", min_similarity=0.99)) == ["b"]


def test_embedder_error_hides_api_key():
    class FailingEmbeddings(HashEmbeddings):
        def embed_documents(self, texts):
            raise PermissionError("Incorrect key: sk-secret")

    memory = DemoMemory("sqlite://", embeddings=FailingEmbeddings())
    with pytest.raises(StoreError, match=r"FailingEmbeddings .*PermissionError") as caught:
        memory.add([build_demo("a")])
    assert "sk-secret" not in str(caught.value)
    assert memory.list() == []


def test_default_embedder_is_semantic():
    memory = DemoMemory("sqlite://")
    memory.add([build_demo("Will it rain in Oslo tomorrow?"), build_demo("Convert 20 euros to yen \ud800")])
    assert get_queries(memory.search("weather forecast for Rome", 1)) == ["Will it rain in Oslo tomorrow?"]
    assert memory.embeddings is DemoMemory().embeddings


def test_counts_and_list_load_no_embedder(tmp_path):
    url = f"sqlite:///{tmp_path}/demos.db"
    DemoMemory(url, embeddings=HashEmbeddings()).add([build_demo("a")])
    script = f"""
import sys
from pathlib import Path
from self_demos.memory import DemoMemory
memory = DemoMemory({url!r})
print(memory.counts(["find@1"]), len(memory.list()), "fastembed" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'find@1': 1} 1 False\n"


def test_cached_model_loads_without_network():
    get_default_embeddings().embed_query("Ensures that the model is cached.")
    assert load_with_broken_hub() == [{"outcome": 384, "used_network": False, "sleeps": []}] * 3


def test_offline_failure_is_immediate_and_cached(tmp_path):
    results = load_with_broken_hub(HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path))
    assert [result["used_network"] for result in results] == [True, False, True]
    assert all("needs network access" in result["outcome"] for result in results)
    assert results[-1]["sleeps"] == []


@pytest.mark.parametrize("length", [2000, 100_000])
@pytest.mark.parametrize("template", ["{data}\n{question}", "{question}\n{data}"], ids=["after", "before"])
def test_question_beside_long_data_finds_its_demo(template, length):
    def add_data(question):
        return template.format(question=question, data=PADDING["csv"][:length])

    memory = DemoMemory("sqlite://")
    demo_queries = ["Will it rain in Rome tomorrow?", "I want to cancel a purchase"]
    memory.add([Demo(query=query) for query in [*demo_queries, "Show invoices from 2027-01-04"]])
    questions = ["What is the weather in Oslo?", "Please cancel my last order."]
    for question, expected in zip(questions, demo_queries, strict=True):
        assert get_queries(memory.search(add_data(question), 1)) == [expected]


def test_long_stored_query_is_found_by_its_question():
    memory = DemoMemory("sqlite://")
    questions = ["Will it rain in Rome tomorrow?", "I want to cancel a purchase"]
    weather, cancellation = memory.add(
        [Demo(query=f"{PADDING['csv'][:20_000]}\n{text}") for text in questions]
    )
    assert memory.search("What is the weather in Oslo?", 1) == [weather]
    assert memory.search("Please cancel my last order.", 1) == [cancellation]


@pytest.mark.parametrize("length", [200, 450, 900, 3000, 100_000])
@pytest.mark.parametrize("padding", PADDING)
def test_shortened_text_fits_token_window(tokenizer, padding, length):
    text = shorten_for_embedding(f"First question? {PADDING[padding][:length]} Last question?")
    assert text.startswith("First question?")
    assert text.endswith("Last question?")
    assert len(tokenizer.encode(text).ids) < len(tokenizer.encode("a " * 600).ids) == 512


@pytest.mark.parametrize(
    "text", ["", " a\n", PADDING["csv"][:450], PADDING["chinese"][:450], PADDING["prose"][:900]], ids=len
)
def test_short_text_is_unchanged(text):
    assert shorten_for_embedding(text) == text


def test_text_of_only_data_is_not_emptied():
    assert shorten_for_embedding(PADDING["csv"]).startswith("0,2027-01-01,0.50")
