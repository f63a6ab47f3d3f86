"""Add generated demos to an agent made by `create_agent`."""

from langchain.agents import create_agent

from self_demos.graph import SelfDemosMiddleware
from self_demos.models.choice import choose_model
from self_demos.tools import atlas

agent = create_agent(choose_model(), atlas.TOOLS, middleware=[SelfDemosMiddleware()])
state = agent.invoke({"messages": [("user", "How far is Oslo from Rome?")]})
print(f"{state['self_demos']['route']}: {state['messages'][-1].text}")
