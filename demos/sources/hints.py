"""Values for required parameters, such as a repository's name, from the app's system prompt."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from self_demos.core.markup import find_json_object
from self_demos.demos.plans.layout import find_plan
from self_demos.runtime.client import ModelClient
from self_demos.tools import Toolset

MAX_PARAMETERS, MAX_PROMPT_CHARS = 12, 8000
INSTRUCTION = "Copy the value of each key from the text. Omit a key that it does not give. Reply with JSON."
EXAMPLES = {
    "Text: You help the staff of the Lyon store.\nKeys: store, aisle": '{"store": "Lyon"}',
}


async def extract_hints(
    system_prompt: str, toolset: Toolset, given: Mapping[str, Any], writer: ModelClient
) -> dict[str, Any]:
    """Return the values that `system_prompt` states word for word, for scopes that `given` lacks.

    A scope is a parameter that several tools require, one of them a read-only tool with no lookup before it.
    """
    if not system_prompt:
        return {}
    counts = Counter(name for tool in toolset for name in tool.required if name not in given)
    starts = (tool for tool in toolset if tool.read_only and find_plan(tool, toolset) is None)
    required_names = {name for tool in starts for name in tool.required}
    names = [name for name, count in counts.most_common() if count > 1 and name in required_names]
    if not (names := names[:MAX_PARAMETERS]):
        return {}
    prompt = f"Text: {system_prompt[:MAX_PROMPT_CHARS]}\nKeys: {', '.join(names)}"
    values = find_json_object(await writer.continue_examples(INSTRUCTION, EXAMPLES, prompt))
    return {name: values[name] for name in names if values.get(name) and str(values[name]) in system_prompt}
