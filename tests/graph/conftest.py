import pytest
from langchain.agents import create_agent
from support.helpdesk import Helpdesk
from support.shop import TOOLS

from self_demos.graph import SelfDemosMiddleware, Settings, create_graph


@pytest.fixture
def build_graph(server):
    """Builds a graph whose writer is the scripted server's, but is trusted no more than the responder."""

    def build(tools=TOOLS, settings=None, **options):
        models = {
            "model": server.create_model(max_retries=0),
            "writer": server.create_model("writer", max_retries=0),
        }
        settings = Settings(**{"trust_writer": False} | (settings or {}))
        return create_graph(tools=tools, settings=settings, **models | options)

    return build


@pytest.fixture
def build_middleware_agent(server):
    """As `build_graph`, for an agent with the middleware."""

    def build(tools=TOOLS, settings=None, *, system_prompt=None, checkpointer=None, before=(), **options):
        settings = Settings(**{"trust_writer": False} | (settings or {}))
        middleware = SelfDemosMiddleware(writer=server.create_model("writer"), settings=settings, **options)
        return create_agent(
            server.create_model(),
            tools,
            system_prompt=system_prompt,
            checkpointer=checkpointer,
            middleware=[*before, middleware],
        )

    return build


@pytest.fixture(params=["graph", "middleware"])
def build_agent(request, build_graph, build_middleware_agent):
    """Builds the graph, and in a second test an agent with the middleware."""
    return build_graph if request.param == "graph" else build_middleware_agent


@pytest.fixture
def helpdesk():
    return Helpdesk()
