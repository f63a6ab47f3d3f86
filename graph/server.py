"""The graphs that `langgraph.json` names. The environment determines their model, tools and settings."""

import os

from self_demos.graph import Settings, create_feedback_graph, create_graph
from self_demos.memory import DemoMemory
from self_demos.models.choice import choose_model
from self_demos.tools import atlas
from self_demos.tools.sources import get_seeds_path, load_tools

_settings = Settings.model_validate_json(os.environ.get("SELF_DEMOS_SETTINGS") or "{}")
_model, _memory = choose_model(), DemoMemory()

agent = create_graph(
    _model, load_tools() or atlas.TOOLS, seeds=get_seeds_path() or (), memory=_memory, settings=_settings
)
math = create_graph(_model, task="math", memory=_memory, settings=_settings)
feedback = create_feedback_graph(_memory)
