"""Reading the results of the graph and of an agent with the middleware in the same way."""


def get_results(state):
    return [message.text for message in state["messages"] if message.type == "tool"]


def get_report(state):
    """Return the mapping that holds the turn's `route`, `demos`, `usage`, `notes` and `stop_reason`."""
    return state.get("self_demos", state)


def get_message_types(state):
    return [message.type for message in state["messages"]]
