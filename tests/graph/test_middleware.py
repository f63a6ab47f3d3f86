"""What is particular to `SelfDemosMiddleware`. The other modules here test it beside the graph."""

import subprocess
import sys
from datetime import date

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from pydantic import BaseModel
from support.agents import get_results
from support.scripted import make_call
from support.shop import TOOLS, make_input

from self_demos.graph import SelfDemosMiddleware, Settings
from self_demos.models import UsageError

NO_DEMOS = {"n": 0}


def test_request_without_demos_is_the_agents_own(server, build_middleware_agent, run):
    messages = {"messages": [("system", "Speak Norse."), ("user", "Hi")]}
    server.respond_to_queries(make_call("weather", city="Oslo"))
    for system_prompt in (None, "Be brief."):
        run(create_agent(server.create_model(), TOOLS, system_prompt=system_prompt), messages)
        run(build_middleware_agent(settings=NO_DEMOS, system_prompt=system_prompt), messages)
        assert server.requests[-2] == server.requests[-4]


def test_date_is_added_only_if_set(server, build_middleware_agent):
    build_middleware_agent(settings=NO_DEMOS | {"today": date(2027, 1, 4)}).invoke(make_input())
    assert server.requests[0]["messages"][0]["content"] == "Today is Monday 2027-01-04."


def test_limits_do_not_apply_unless_set(server, build_middleware_agent):
    tools = [tool("dump_0", description="Dump.")(lambda: "x" * 20_000)]
    server.respond_in_order(*[make_call("dump_0")] * 10, "Done.")
    state = build_middleware_agent(tools, NO_DEMOS).invoke(make_input())
    assert list(map(len, get_results(state))) == [20_000] * 10


def test_follow_up_respects_other_middleware(server, build_middleware_agent, run):
    server.respond = 'I would call weather(city="Oslo").'
    state = run(
        build_middleware_agent(settings=NO_DEMOS, before=[ModelCallLimitMiddleware(run_limit=1)]),
        make_input(),
    )
    assert (len(server.requests), "limit" in state["messages"][-1].text) == (1, True)


def test_graph_retrieves_what_the_middleware_generated(build_graph, build_middleware_agent):
    assert build_middleware_agent().invoke(make_input())["self_demos"]["route"] == "generate"
    assert build_graph().invoke(make_input())["route"] == "retrieve"


def test_structured_output_and_its_retry_work(server):
    class Forecast(BaseModel):
        sky: str

    server.respond_in_order(make_call("Forecast"), make_call("Forecast", sky="clear"))
    middleware = [SelfDemosMiddleware(settings=Settings(n=0))]
    agent = create_agent(
        server.create_model(), TOOLS, response_format=ToolStrategy(Forecast), middleware=middleware
    )
    assert (agent.invoke(make_input())["structured_response"], len(server.requests)) == (
        Forecast(sky="clear"),
        2,
    )


def test_agent_without_tools_is_unaffected(server, build_middleware_agent):
    assert build_middleware_agent([]).invoke(make_input())["messages"][-1].text == "Done."
    assert len(server.requests) == 1


def test_option_of_the_agent_is_rejected():
    with pytest.raises(UsageError, match="takes no system_prompt"):
        SelfDemosMiddleware(system_prompt="Be brief.")


def test_importing_the_graph_loads_no_heavy_package():
    code = "import sys, self_demos.graph; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "langgraph" in modules
    assert not {"fastembed", "onnxruntime", "mistralrs", "matplotlib", "mcp", "fastmcp"} & set(modules)
