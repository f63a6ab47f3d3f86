"""The input of a task's prompts and a method's steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from self_demos.memory import Demo
from self_demos.runtime.conversation import Conversation
from self_demos.runtime.settings import Settings
from self_demos.tools.definition import ToolDefinition

_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")


@dataclass(frozen=True)
class QueryContext:
    """What is known about the current query. It is read-only, and holds no services."""

    conversation: Conversation
    settings: Settings
    seeds: Sequence[Demo]
    n: int
    """The number of candidates to generate."""
    k: int
    """The number of demos to show beside the seeds."""
    tools: Sequence[ToolDefinition]
    """The tools that are offered to the model."""
    topics: Sequence[str]
    """What the query is probably about, most likely first: tool names, or the task's name."""
    gaps: Sequence[str]
    """The topics to generate demos for."""
    understanding: str
    owns_prompt: bool
    """False in the middleware, which adds no instruction or default date to the agent's prompt."""
    tool_choice: str | None = None
    """What the next reply must call, if there is evidence that it should: a read-only tool, or "any"."""

    @property
    def query(self) -> str:
        """The user's last message, preceded by earlier ones if it is short."""
        return self.conversation.query_in_context

    @property
    def system_prompt(self) -> str:
        """The app's `system_prompt`, without the system messages in the thread."""
        return self.conversation.system_message.text if self.conversation.system_message else ""

    @property
    def query_date(self) -> date | None:
        """The day of the query. None if the app's prompt may state a different one."""
        names_year = any(_YEAR.search(message.text) for message in self.conversation.system_messages)
        return self.settings.today or (None if names_year else date.today())

    @property
    def today(self) -> date | None:
        """The date to tell the model. The middleware tells it none, unless the setting is given."""
        return self.query_date if self.owns_prompt else self.settings.today
