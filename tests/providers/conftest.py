import os
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from support.providers import APIS
from support.providers.server import ProviderServer
from support.shop import LOOP, THREAD, TOOLS, make_input

from self_demos.graph import SelfDemosMiddleware, Settings, create_graph
from self_demos.tools import needs_approval

PROVIDER_PREFIXES = ("ANTHROPIC_", "AWS_", "GEMINI_", "GOOGLE_", "MISTRAL_", "OLLAMA_")


@pytest.fixture(autouse=True)
def disable_credential_lookup(monkeypatch):
    for name in list(os.environ):
        if name.startswith(PROVIDER_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture(scope="session")
def servers():
    """One server for each API. They last for the session, because creating their clients is slow."""
    servers = {name: ProviderServer(api) for name, api in APIS.items()}
    yield servers
    for server in servers.values():
        server.__exit__()


@pytest.fixture(params=APIS)
def api_name(request):
    """Every API, unless a test parametrizes this name itself."""
    return request.param


@pytest.fixture
def server(servers, api_name):
    """The API's server. A test fails if any of its requests broke a rule, even one that was retried."""
    server = servers[api_name]
    server.reset()
    yield server
    assert server.violations == []


class Thread:
    """One conversation with the graph or with an agent that has the middleware, through one method."""

    def __init__(
        self, server, entry_point, method, tools=TOOLS, *, model=None, approve=(), seeds=(), **settings
    ):
        self._method, model = method, model or server.model
        options = {"writer": server.writer, "seeds": seeds, "settings": Settings(**{"n": 0} | settings)}
        options |= {} if settings.get("n") else {"memory": False}
        if entry_point == "graph":
            tools = [*tools, *map(needs_approval, approve)]
            self.agent = create_graph(model, tools, checkpointer=InMemorySaver(), **options)
        else:
            approval = [HumanInTheLoopMiddleware({tool.__name__: True}) for tool in approve]
            middleware = [*approval, SelfDemosMiddleware(**options)]
            self.agent = create_agent(
                model, [*tools, *approve], middleware=middleware, checkpointer=InMemorySaver()
            )
        self.streamed_text = ""

    def send(self, message="What is the weather in Oslo?"):
        """Run one turn for a query or a `Command`, and return the state."""
        inputs = make_input(message) if isinstance(message, str) else message
        match self._method:
            case "invoke":
                return self.agent.invoke(inputs, THREAD)
            case "ainvoke":
                return LOOP.run_until_complete(self.agent.ainvoke(inputs, THREAD))
            case "stream":
                events = list(self.agent.stream(inputs, THREAD, stream_mode="messages"))
            case _:
                events = LOOP.run_until_complete(self._collect_events(inputs))
        self.streamed_text = "".join(chunk.text for chunk, _ in events if chunk.type == "AIMessageChunk")
        return self.agent.get_state(THREAD).values

    async def _collect_events(self, inputs):
        return [event async for event in self.agent.astream(inputs, THREAD, stream_mode="messages")]


@pytest.fixture
def create_thread(server):
    return partial(Thread, server)


@pytest.fixture(params=["graph-invoke", "graph-astream", "middleware-ainvoke", "middleware-stream"])
def start_thread(request, create_thread):
    """Covers every pair of the entry point, sync or async, and streamed or not."""
    return partial(create_thread, *request.param.split("-"))


@pytest.fixture(params=["invoke", "astream"])
def start_graph(request, create_thread):
    return partial(create_thread, "graph", request.param)


@pytest.fixture(params=["graph-astream", "middleware-invoke"])
def thread(request, create_thread):
    return create_thread(*request.param.split("-"))
