"""The text of `--help`.

Typer's own shows Python's types, as if a switch took a value, and breaks an example over lines.
"""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from typer.core import TyperCommand, TyperGroup

EXAMPLE = "Example: "

_Entry = tuple[str, str, str]
"""A heading, what is typed, and what it does."""


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        needed = [each for each in self.params if each.required and each not in arguments]
        flags = [f"{each.opts[0]} {each.metavar}" for each in needed]
        return [*map(_argument, arguments), *flags, "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write(self, ctx, formatter, map(_entry, self.get_params(ctx)))


class Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write(self, ctx, formatter, [*self._entries(), *map(_entry, self.get_params(ctx))])

    def _entries(self) -> Iterator[_Entry]:
        for name, command in self.commands.items():
            yield getattr(command, "rich_help_panel", ""), name, _paragraphs(command)[0]


def _write(command: Any, ctx: Any, formatter: Any, entries: Iterable[_Entry]) -> None:
    command.format_usage(ctx, formatter)
    for paragraph in _paragraphs(command):
        formatter.write_paragraph()
        if paragraph.startswith(EXAMPLE):
            formatter.write(f"{paragraph}\n")
        else:
            formatter.write_text(paragraph)
    sections: dict[str, list[tuple[str, str]]] = {}
    for heading, typed, text in entries:
        sections.setdefault(heading, []).append((typed, text))
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows, col_max=24)


def _paragraphs(command: Any) -> list[str]:
    return [" ".join(each.split()) for each in inspect.cleandoc(command.help).split("\n\n")]


def _entry(parameter: Any) -> _Entry:
    text = parameter.help or ""
    if parameter.param_type_name == "argument":
        return "Arguments", _argument(parameter), text
    typed = " / ".join(
        ", ".join(names) for names in (parameter.opts, parameter.secondary_opts) if names
    )
    if not parameter.is_flag:
        typed += f" {parameter.metavar}"
        if parameter.default is not None and not parameter.required:
            text += f" [default: {parameter.default}]"
    return getattr(parameter, "rich_help_panel", None) or "Options", typed, text


def _argument(parameter: Any) -> str:
    return f"{parameter.metavar}{'' if parameter.nargs == 1 else '...'}"
