"""The Jinja environment for `prompts/`. A missing value is an error, and a given one is never evaluated."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from self_demos.tools.syntax import format_calls

TEMPLATES = Environment(
    loader=PackageLoader("self_demos.demos", "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {"calls": format_calls, "json": lambda value: json.dumps(value, ensure_ascii=False)}


def render_template(*names: str, **values: object) -> str:
    """Render the first of the templates `names` that exists."""
    return TEMPLATES.select_template([f"{name}.jinja" for name in names]).render(values).strip()
