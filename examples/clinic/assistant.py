"""The clinic's own agent. `self-demos eval --agent assistant:create_assistant` supplies the arguments."""

from langchain.agents import create_agent

from self_demos.graph import SelfDemosMiddleware


def create_assistant(model, tools, memory):
    middleware = [SelfDemosMiddleware(memory=memory)]
    return create_agent(model, tools, system_prompt="You help the staff of a clinic.", middleware=middleware)
