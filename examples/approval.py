"""Interrupt the run until a person approves or rejects a call that has a side effect."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from self_demos.graph import create_graph
from self_demos.tools import needs_approval


@needs_approval
def cancel_order(order: int) -> str:
    """Cancel an order."""
    return f"Order {order} is cancelled."


graph = create_graph(None, [cancel_order], checkpointer=InMemorySaver())
thread = {"configurable": {"thread_id": "1"}}
state = graph.invoke({"messages": [("user", "Cancel order 4471.")]}, thread)
while "__interrupt__" in state:
    decisions = [
        {"type": "approve" if input(f"Run {action['name']} {action['args']}? ") == "y" else "reject"}
        for action in state["__interrupt__"][0].value["action_requests"]
    ]
    state = graph.invoke(Command(resume={"decisions": decisions}), thread)
print(state["answer"])
