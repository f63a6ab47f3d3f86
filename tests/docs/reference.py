"""Generates docs/api.md and docs/commands.md from the code. Run this file to update both."""

import ast
import importlib
import inspect
import re
import textwrap
from dataclasses import fields, is_dataclass
from pathlib import Path

import typer.main
from pydantic import BaseModel

from self_demos.cli import app

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
GENERATE_COMMAND = ".uv/bin/uv run --all-extras python tests/docs/reference.py"
GENERATED_NOTICE = f"<!-- Generated from the code by `{GENERATE_COMMAND}`. Do not edit. -->"
MAX_SIGNATURE_LENGTH = 100

PUBLIC_MODULES = ["graph", "tools", "memory", "models", "evaluation"]
OTHER_NAMES = {
    "graph.factory": ["Options"],
    "graph.batch": ["Progress"],
    "memory.sql.ledger": ["Ledger"],
    "models.choice": ["choose_model"],
}
"""Names outside any `__all__` that the manual or a public signature refers to."""

API_INTRODUCTION = """\
Import each name from the module in its heading. Names that are not listed here are internal, except
`self_demos.tools.atlas.TOOLS` and `SEEDS`: the [built-in tools](tools.md#the-atlas) and seeds for them.
[Usage](usage.md#arguments) explains the arguments of `create_graph`, and [Settings](settings.md)
explains each setting."""

COMMANDS_INTRODUCTION = """\
In the checkout, run a command as `.uv/bin/uv run --all-extras self-demos`. Every command takes `--help`.

- `ask` and `chat` print their steps to standard error and the answer to standard output. Their
  [namespace](memory.md#namespaces-and-topics) is your login name.
- `ask` exits with status 1 unless its [`stop_reason`](responses.md#how-a-turn-ends) is `answered` or
  `tool_calls`. Any command exits with 1 after an error, and with 2 if its command line is malformed.
- Commands read the [environment variables](settings.md#environment-variables) of the shell, not `.env`."""


def render_api_page():
    modules = {
        name: importlib.import_module(f"self_demos.{name}") for name in [*PUBLIC_MODULES, *OTHER_NAMES]
    }
    names = {name: modules[name].__all__ for name in PUBLIC_MODULES} | OTHER_NAMES
    index = [
        f"| `self_demos.{module}` | {', '.join(f'[`{name}`](#{name.lower()})' for name in names[module])} |"
        for module in modules
    ]
    parts = ["# Python API", GENERATED_NOTICE, API_INTRODUCTION, render_table("Module", "Names", index)]
    for module_name, module in modules.items():
        parts.append(f"## self_demos.{module_name}")
        for name in names[module_name]:
            parts += [f"### {name}", *render_object(name, getattr(module, name))]
    return join_paragraphs(parts)


def render_object(name, value):
    if inspect.isclass(value):
        return render_class(value)
    if inspect.isfunction(value):
        return [render_code(render_signature(name, parse_source(value))), render_docstring(value.__doc__)]
    if is_dataclass(value):
        values = ((field.name, getattr(value, field.name)) for field in fields(value))
        options = ", ".join(f"`{key}={item!r}`" for key, item in values if not callable(item))
        return [f"A `{type(value).__name__}` with {options}."]
    return [f"`{value!r}`"]


def render_class(cls):
    node = parse_source(cls)
    bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
    heading, members = f"class {cls.__name__}{bases}", []
    for statement, successor in zip(node.body, [*node.body[1:], None], strict=True):
        match statement:
            case ast.FunctionDef(name="__init__") if not issubclass(cls, BaseModel):
                heading = f"class {render_signature(cls.__name__, statement)}"
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                # An override, such as a middleware hook, is documented by its base class.
                if not name.startswith("_") and not hasattr(cls.__mro__[1], name):
                    members.append(render_method(statement))
            case ast.AnnAssign(target=ast.Name(id=name)):
                members.append(render_field(cls, name, statement, successor))
    member_list = "\n".join(["**Members**\n", *members]) if members else ""
    return [render_code(heading), render_docstring(ast.get_docstring(node)), member_list]


def render_method(node):
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        code = f"{node.name}: {ast.unparse(node.returns)}"
    else:
        prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
        code = prefix + render_signature(node.name, node, max_length=float("inf"))
    return render_member(code, ast.get_docstring(node) or "")


def render_field(cls, name, statement, successor):
    default, description = statement.value and ast.unparse(statement.value), ""
    if issubclass(cls, BaseModel) and (field := cls.model_fields.get(name)):
        default, description = None if field.is_required() else repr(field.default), field.description
    if isinstance(successor, ast.Expr) and isinstance(successor.value, ast.Constant):
        description = successor.value.value
    code = f"{name}: {ast.unparse(MetadataRemover().visit(statement.annotation))}"
    return render_member(f"{code} = {default}" if default else code, description or "")


class MetadataRemover(ast.NodeTransformer):
    """Reduces `Annotated[T, ...]` and `SkipJsonSchema[T]` to `T`."""

    def visit_Subscript(self, node):
        self.generic_visit(node)
        match ast.unparse(node.value):
            case "Annotated":
                return node.slice.elts[0]
            case "SkipJsonSchema":
                return node.slice
        return node


def render_member(code, docstring):
    summary, _, details = render_docstring(docstring).partition("\n\n")
    line = f"- `{code}`" + (f": {' '.join(summary.split())}" if summary else "")
    return f"{line}\n\n{textwrap.indent(details, '  ')}\n" if details else line


def render_signature(name, node, max_length=MAX_SIGNATURE_LENGTH):
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults

    def render_parameters(parameters, defaults):
        return [
            ast.unparse(parameter) + (f" = {ast.unparse(default)}" if default else "")
            for parameter, default in zip(parameters, defaults, strict=True)
            if parameter.arg not in ("self", "cls")
        ]

    parameters = render_parameters(positional, defaults)
    if arguments.vararg or arguments.kwonlyargs:
        parameters.append(f"*{ast.unparse(arguments.vararg) if arguments.vararg else ''}")
    parameters += render_parameters(arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parameters.append(f"**{ast.unparse(arguments.kwarg)}")
    result = "" if node.name == "__init__" else f" -> {ast.unparse(node.returns)}"
    if len(line := f"{name}({', '.join(parameters)}){result}") <= max_length:
        return line
    return "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){result}"])


def render_docstring(docstring):
    """Convert a Google-style docstring to Markdown, with a list for each section."""
    text = re.sub(r"\n {8,}", " ", inspect.cleandoc(docstring or ""))
    text = re.sub(r"^ {4}([\w*]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^ {4}", "", text, flags=re.MULTILINE)
    return re.sub(r"^(Args|Raises|Returns):$", r"**\1**\n", text, flags=re.MULTILINE)


def parse_source(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def render_commands_page():
    commands = dict(iterate_commands("self-demos", typer.main.get_command(app)))
    index = [
        f"| [`{name}`](#{name.replace(' ', '-')}) | {command.help.partition('. ')[0].rstrip('.')} |"
        for name, command in commands.items()
    ]
    parts = ["# Commands", GENERATED_NOTICE, render_table("Command", "Purpose", index), COMMANDS_INTRODUCTION]
    for name, command in commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        placeholders = [a.name.upper() if a.required else f"[{a.name.upper()}]" for a in arguments]
        usage = " ".join([name, "[OPTIONS]", *placeholders])
        rows = list(map(render_parameter_row, command.params))
        parts += [f"## {name}", f"`{usage}`", command.help, render_table("Parameter", "Description", rows)]
    return join_paragraphs(parts)


def iterate_commands(name, command):
    if not hasattr(command, "commands"):
        yield name, command
        return
    for child_name, child in command.commands.items():
        yield from iterate_commands(f"{name} {child_name}", child)


def render_parameter_row(parameter):
    description = re.sub(r"\$(\w+)", r"`$\1`", parameter.help or "")
    if parameter.param_type_name == "argument":
        return f"| `{parameter.name.upper()}` | {description} |"
    code = ", ".join(parameter.opts)
    if not parameter.is_flag:
        code += f" {parameter.metavar or render_metavar(parameter.type_descriptor.annotation)}"
        if parameter.default is not None and "Default:" not in description:
            description += f" Default: `{parameter.default}`."
    return f"| `{code.replace('|', r'\|')}` | {description} |"


def render_metavar(annotation):
    members = getattr(annotation, "__args__", [annotation])
    if all(isinstance(member, str) for member in members):  # A `Literal`.
        return "|".join(members)
    return "N" if int in members else "TEXT"


def render_table(first_heading, second_heading, rows):
    return "\n".join([f"| {first_heading} | {second_heading} |", "| --- | --- |", *rows])


def render_code(code):
    return f"```pyi\n{code}\n```"  # Not `python`, whose blocks the tests run.


def join_paragraphs(parts):
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


PAGE_RENDERERS = {"api.md": render_api_page, "commands.md": render_commands_page}

if __name__ == "__main__":
    for page_name, render_page in PAGE_RENDERERS.items():
        (DOCS_DIRECTORY / page_name).write_text(render_page())
