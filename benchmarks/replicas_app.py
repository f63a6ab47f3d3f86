"""The tools that the replicas serve, and a `create_agent` baseline with the same model and tools."""

import os
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool

from self_demos.models.choice import choose_model


@tool
def get_stock(product: str) -> str:
    """How many units of a product are in stock."""
    return "41 units"


@tool
def reorder(product: str) -> str:
    """Order more of a product."""
    with Path(os.environ["ORDERS_PATH"]).open("a") as orders_file:
        print(product, file=orders_file)
    return "Ordered"


reorder.metadata = {"read_only": False}
TOOLS = [get_stock, reorder]
bare_agent = create_agent(choose_model(), TOOLS)
