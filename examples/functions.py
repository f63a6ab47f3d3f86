"""Use plain functions as tools. The first query generates demos, and the second retrieves them."""

from self_demos.graph import create_graph

PRICES = {"kettle": 35.0, "lamp": 24.5}


def price(product: str) -> float:
    """The price of one product, in euros."""
    return PRICES[product.lower()]


def delivery_days(city: str) -> int:
    """How many days a delivery to a city takes."""
    return 2 if city == "Rome" else 5


graph = create_graph(None, [price, delivery_days])
for question in ("How much is the lamp?", "How long does delivery to Rome take?"):
    state = graph.invoke({"messages": [("user", question)]})
    print(f"{state['route']}: {state['answer']}")
