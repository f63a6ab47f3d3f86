import os

import pytest
from support.scripted import ScriptedServer
from support.shop import ainvoke, invoke

from self_demos.memory import DemoMemory
from self_demos.memory.embeddings import get_default_embeddings


def pytest_sessionstart():
    """Download MiniLM once, since the tests themselves can reach only loopback."""
    get_default_embeddings().embed_query("ready")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "SELF_DEMOS_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SELF_DEMOS_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def provider(server, monkeypatch):
    """The scripted server as the default model."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return server


@pytest.fixture
def memory(tmp_path):
    store = DemoMemory(f"sqlite:///{tmp_path}/demos.db")
    yield store
    store.close()


@pytest.fixture(autouse=True)
def reset_log_level(caplog):
    """A command that runs inside the test process must not silence the log for later tests."""
    caplog.set_level("WARNING", "self_demos")


@pytest.fixture(params=[invoke, ainvoke])
def run(request):
    """Runs a graph through `invoke`, and in a second test through `ainvoke`."""
    return request.param
