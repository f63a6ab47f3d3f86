"""The options of `self-demos eval`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from self_demos.cli.importing import Where
from self_demos.cli.options import SystemPrompt, ToolOptions, Writer


def _create_option(metavar: str, help: str, *names: str, min: int | None = None) -> object:
    return typer.Option(*names, metavar=metavar, help=help, min=min, show_default=False)


@dataclass
class EvalOptions(ToolOptions):
    environment: Annotated[
        str | None, _create_option("MODULE:NAME", "Run whole episodes in the sandboxes of this function.")
    ] = None
    sample: Annotated[
        int | None, _create_option("N", "Sample whole groups, up to at least N cases.", min=1)
    ] = None
    seed: Annotated[int, _create_option("N", "The random seed. Default: 0.")] = 0
    category: Annotated[list[str] | None, _create_option("NAME", "Only this category. Repeatable.")] = None
    ids: Annotated[Literal["odd", "even"] | None, _create_option("odd|even", "Only odd or even ids.")] = None
    decimal_separator: Annotated[
        Literal[".", ","] | None,
        _create_option(".|,", "The decimal separator in your cases. Default: inferred."),
    ] = None
    ignore_case: Annotated[
        bool, _create_option("", "Compare strings without case and whitespace.", "--ignore-case")
    ] = False
    build: Annotated[Path | None, _create_option("FILE", "Write cases from a log to FILE, and exit.")] = None
    where: Where = None
    method: Annotated[
        list[str] | None,
        _create_option(
            "NAME", "Repeatable. Default: few-shot (episodes: default:n=0) and default.", "--method", "-m"
        ),
    ] = None
    agent: Annotated[
        list[str] | None, _create_option("MODULE:NAME", "Your own agent, or its factory. Repeatable.")
    ] = None
    calling: Annotated[list[str] | None, _create_option("MODE", "native (default) or text. Repeatable.")] = (
        None
    )
    model: Annotated[list[str] | None, _create_option("PROVIDER:NAME", "As provider:name. Repeatable.")] = (
        None
    )
    writer: Writer = None
    system_prompt: SystemPrompt = None
    namespace: Annotated[
        str | None, _create_option("NAME", "Whose stored demos to use too. Default: your login name.")
    ] = None
    reply_tokens: Annotated[
        int | None, _create_option("N", "The token limit of a reply. Default: the model's.", min=1)
    ] = None
    concurrency: Annotated[int, _create_option("N", "Concurrent requests. Default: 8.", min=1)] = 8
    cache: Annotated[
        Path | None, _create_option("FILE", "The response cache. Default: in SELF_DEMOS_HOME.")
    ] = None
    out: Annotated[Path | None, _create_option("FILE", "Append each outcome to this JSON Lines file.")] = None
    keep: Annotated[bool, _create_option("", "Skip the outcomes that --out already contains.", "--keep")] = (
        False
    )
    outcomes: Annotated[
        list[Path] | None,
        _create_option("FILE", "Report on this outcome file instead of running. Repeatable.", "--from"),
    ] = None
    report: Annotated[
        list[Path] | None, _create_option("FILE", "Write a .html, .md, .json, .csv, .svg or .png report.")
    ] = None
    against: Annotated[
        str | None, _create_option("METHOD", "Show only the differences from this method.")
    ] = None
    fail_under: Annotated[
        float | None, _create_option("PERCENT", "Exit with status 1 if a method's accuracy is lower.")
    ] = None
    baseline: Annotated[
        Path | None, _create_option("FILE", "Exit with status 1 if a case regressed from these outcomes.")
    ] = None
    tolerance: Annotated[
        float | None, _create_option("POINTS", "Compare totals with --baseline, and allow this drop.")
    ] = None
