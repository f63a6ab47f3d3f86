"""Entry points: the graph, the middleware, `warm`, `explore`, feedback, and what is needed to extend them."""

from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import Branch, Method
from self_demos.demos.methods.default import DEFAULT_METHOD
from self_demos.demos.methods.paper import PAPER_METHOD
from self_demos.demos.tasks.base import Task
from self_demos.graph.builder import create_graph
from self_demos.graph.explore import explore
from self_demos.graph.feedback import create_feedback_graph, record_feedback
from self_demos.graph.middleware import SelfDemosMiddleware
from self_demos.graph.warm import warm
from self_demos.nodes.state import State
from self_demos.runtime.client import ModelClient
from self_demos.runtime.settings import Settings

__all__ = [
    "DEFAULT_METHOD",
    "PAPER_METHOD",
    "Branch",
    "Method",
    "ModelClient",
    "QueryContext",
    "SelfDemosMiddleware",
    "Settings",
    "State",
    "Task",
    "create_feedback_graph",
    "create_graph",
    "explore",
    "record_feedback",
    "warm",
]
