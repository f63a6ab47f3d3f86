"""The options that several commands share, and the objects that they name."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from self_demos.graph.factory import Seeds
    from self_demos.tools.definition import ToolLike


def _define_option(flag: str, metavar: str, help: str, variable: str = "") -> Any:
    default = f" Default: $SELF_DEMOS_{variable}." if variable else ""
    return typer.Option(flag, metavar=metavar, help=help + default, show_default=False)


Tools = Annotated[
    list[str] | None, _define_option("--tools", "MODULE:NAME", "Your tools. Repeatable.", "TOOLS")
]
OpenAPI = Annotated[
    str | None, _define_option("--openapi", "FILE", "An OpenAPI document, or its URL.", "OPENAPI")
]
BaseUrl = Annotated[
    str | None, _define_option("--base-url", "URL", "The address of that service.", "BASE_URL")
]
Headers = Annotated[
    list[str] | None,
    _define_option("--header", "'NAME: VALUE'", "Sent to that service. Repeatable.", "HEADERS"),
]
Mcp = Annotated[str | None, _define_option("--mcp", "FILE", "An mcpServers file, a command or a URL.", "MCP")]
ToolTags = Annotated[
    list[str] | None,
    _define_option("--tool-tag", "TAG", "Keep the tools with this tag. Repeatable.", "TOOL_TAGS"),
]
ToolNames = Annotated[
    list[str] | None, _define_option("--tool-name", "NAME", "Keep this tool. Repeatable.", "TOOL_NAMES")
]
SeedFile = Annotated[Path | None, _define_option("--seeds", "FILE", "Seed demos, in JSON or YAML.", "SEEDS")]
Model = Annotated[str | None, _define_option("--model", "PROVIDER:NAME", "The chat model.", "MODEL")]
Writer = Annotated[
    str | None, _define_option("--writer", "PROVIDER:NAME", "Another model to generate the demos.")
]
SystemPrompt = Annotated[str | None, _define_option("--system-prompt", "TEXT", "Your app's system prompt.")]
Method = Annotated[Literal["default", "paper"], typer.Option(help="How demos are generated and selected.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@dataclass
class ToolOptions:
    tools: Tools = None
    openapi: OpenAPI = None
    base_url: BaseUrl = None
    headers: Headers = None
    mcp: Mcp = None
    tool_tags: ToolTags = None
    tool_names: ToolNames = None
    seeds: SeedFile = None

    def load_tools(self, *, use_atlas: bool = True) -> list[ToolLike]:
        """Return the tools that the options or the environment name, or else the built-in atlas."""
        from self_demos.tools.sources import load_tools

        sources = self.tools, self.openapi, self.base_url, self.headers, self.mcp
        if (tools := load_tools(*sources, self.tool_tags, self.tool_names)) or not use_atlas:
            return tools
        from self_demos.tools import atlas

        return list(atlas.TOOLS)

    def get_seeds(self) -> Seeds:
        from self_demos.tools.sources import get_seeds_path

        return get_seeds_path(self.seeds) or ()


@dataclass
class SessionOptions(ToolOptions):
    task: Annotated[Literal["tools", "math"], typer.Option(help="The kind of query.")] = "tools"
    method: Method = "default"
    calling: Annotated[
        Literal["native", "text"], typer.Option(help="Use text for a model without tool calling.")
    ] = "native"
    model: Model = None
    writer: Writer = None
    system_prompt: SystemPrompt = None
    n: Annotated[int | None, typer.Option("--n", "-n", min=0, max=32, help="Candidates to generate.")] = None
    k: Annotated[int | None, typer.Option("--k", "-k", min=0, help="Demos to show beside the seeds.")] = None
    learn: Annotated[bool, typer.Option("--learn", help="Store corrected calls as your demos.")] = False


def expand_options(command: Callable[..., None]) -> Callable[..., None]:
    """Present a command's first parameter, a dataclass, to Typer as one option for each field."""
    first, *others = inspect.signature(command).parameters.values()
    options_class: Any = first.annotation
    assert is_dataclass(options_class)
    names = [field.name for field in fields(options_class)]

    @wraps(command)
    def run(**values: Any) -> None:
        command(first.annotation(**{name: values.pop(name) for name in names}), **values)

    parameters = [*others, *inspect.signature(first.annotation).parameters.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def show_spinner(label: str = "starting") -> AbstractContextManager[object]:
    """Show a spinner on a terminal, since importing the libraries alone takes seconds."""
    from rich.console import Console

    return Console(stderr=True).status(label)


def start_model(name: str | None, role: str = "Model") -> BaseChatModel:
    """Return the model and print its name. An embedded model is loaded now, before any timeout starts."""
    from self_demos.models.choice import choose_model, get_model_name
    from self_demos.models.embedded.chat_model import EmbeddedChatModel

    model = choose_model(name)
    location = ", on this CPU" if isinstance(model, EmbeddedChatModel) else ""
    typer.echo(f"{role}: {get_model_name(model)}{location}", err=True)
    if isinstance(model, EmbeddedChatModel):
        model.start()
    return model
