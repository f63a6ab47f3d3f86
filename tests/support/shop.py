"""Three small tools, and functions that invoke a graph."""

import asyncio

from self_demos.memory import Demo


def weather(city: str, days: int = 1) -> str:
    """The weather forecast for a city."""
    return f"sunny in {city} for {days}"


def population(city: str) -> int:
    """How many people live in a city."""
    return len(city) * 1000


def convert(amount: float, currency: str) -> str:
    """Convert an amount of money from dollars to another currency."""
    return f"{amount * 2} {currency}"


TOOLS = [weather, population, convert]
SEED = Demo(query="How many live in Accra?", calls=[{"name": "population", "args": {"city": "Accra"}}])
LOOP = asyncio.new_event_loop()  # Shared, since a client's connections cannot outlive their loop.
THREAD = {"configurable": {"thread_id": "1"}}


def make_input(text="What is the weather in Oslo?"):
    return {"messages": [("user", text)]}


def invoke(graph, *args, **options):
    return graph.invoke(*args, **options)


def ainvoke(graph, *args, **options):
    return LOOP.run_until_complete(graph.ainvoke(*args, **options))
