"""An environment of three orders, with cases and scripted methods for it."""

from contextlib import suppress

from support.scripted import Reply as ScriptedReply
from support.scripted import make_call

from self_demos.evaluation import Case, Reply
from self_demos.tools import needs_approval, read_only


def create_tools(case=None, orders=None):
    orders = {1: "Ada", 2: "Ada", 3: "Lin"} if orders is None else orders

    def find_orders(customer: str) -> list[int]:
        """The numbers of a customer's orders."""
        return [number for number, name in orders.items() if name == customer]

    def cancel_order(order: int, notify: bool = False) -> str:
        """Cancel an order."""
        return f"Cancelled for {orders.pop(order)}."

    return [read_only(find_orders), needs_approval(cancel_order)]


FIND = {"name": "find_orders", "args": {"customer": "Ada"}}


def make_cancel(order, **arguments):
    return {"name": "cancel_order", "args": {"order": order, **arguments}}


def make_case(name="ada", label=None, **fields):
    label = [make_cancel(1), make_cancel(2)] if label is None else label
    return Case(id=name, group=name, query=f"Cancel the orders of Ada ({name})", label=label, **fields)


def make_method(*calls, answer=""):
    def run_calls(trial):
        tools = {tool.name: tool for tool in trial.tools}
        for call in calls:
            with suppress(KeyError):  # An unknown order.
                tools[call["name"]].invoke(call["args"])
        return Reply(answer=answer)

    return run_calls


def respond_in_steps(request):
    cancellations = ScriptedReply(calls=[("cancel_order", {"order": order}) for order in (1, 2)])
    steps = {"user": make_call("find_orders", customer="Ada"), "tool": cancellations}
    return "Done." if "Cancelled" in request.last_text else steps[request["messages"][-1]["role"]]
