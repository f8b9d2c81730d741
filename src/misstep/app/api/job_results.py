"""What a job's function returns, and how it shows in a terminal, a console and a notebook."""

import html
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, dataclass_transform

from misstep.core import Cost, Meter, counted, printable
from misstep.data.runner import is_standard_output

if TYPE_CHECKING:
    from rich.console import RenderableType

Block: TypeAlias = "RenderableType"
"""A line of plain text, or a table or a group from Rich."""
_TEXT_WIDTH = 100


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False, eq=False)(cls)


class JobResult(_Frozen):
    """A finished job. Printed, or in a notebook, it shows what the command shows."""

    bad_rows: int = 0
    """How many rows of the input could not be used. The command then exits with status 1."""
    spent: Cost = Cost()
    """The calls to language models, and their tokens."""
    output: Path | None = None
    report: Path | None = None
    _usage: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data: what the command prints as JSON, where it can."""
        raise NotImplementedError

    def _blocks(self) -> Iterable[Block]:
        """The result for people. JSON takes its place."""
        return ()

    def _notes(self) -> Iterable[str]:
        """Lines that follow the result, and its JSON too."""
        return ()

    def _written(self) -> Iterable[str]:
        """The last lines, which say what was written."""
        files = (self.output, self.report)
        names = [str(file) for file in files if file and not is_standard_output(file)]
        return [f"Wrote {' and '.join(names)}"] if names else []

    def _closing(self) -> Iterator[str]:
        yield from (*self._notes(), *self._usage, *self._written())

    def __repr__(self) -> str:
        return "\n".join(map(_as_text, (*self._blocks(), *self._closing())))

    def _repr_html_(self) -> str:
        return "".join(map(_as_html, (*self._blocks(), *self._closing())))


class RowsResult(JobResult):
    """A job that makes rows. It iterates over them, so that it can be another job's input."""

    _kept: Sequence[Mapping[str, Any]] = ()
    _location: Path | None = field(init=False)
    """Where the rows lie, even if the caller changes folders. None if they are in memory."""

    def __post_init__(self) -> None:
        is_stored = self.output is not None and not is_standard_output(self.output)
        vars(self)["_location"] = self.output.absolute() if self.output and is_stored else None

    def __iter__(self) -> Iterator[Any]:
        if self._location is None:
            return iter(self._kept)
        from misstep.data import ReadOptions
        from misstep.data.containers import read_records
        from misstep.data.layouts import KnownColumns

        records = read_records(self._location, KnownColumns(ReadOptions()))
        return (record.cells for record in records)

    @cached_property
    def rows(self) -> list[Any]:
        """All the rows, from `output` if one was written."""
        return list(iter(self))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int | slice) -> Any:
        return self.rows[index]

    def to_frame(self) -> Any:
        """The rows as a pandas frame."""
        from misstep.app.api.results import load_pandas

        return load_pandas().DataFrame(self.rows)


def _as_text(block: Block) -> str:
    from rich.console import Console

    if isinstance(block, str):
        return printable(block)
    screen = io.StringIO()
    Console(file=screen, width=_TEXT_WIDTH, color_system=None, force_jupyter=False).print(block)
    return "\n".join(line.rstrip() for line in screen.getvalue().splitlines())


def _as_html(block: Block) -> str:
    from rich.console import Group

    if isinstance(block, Group):
        return "".join(map(_as_html, block.renderables))
    if to_html := getattr(block, "to_html", None):
        return str(to_html())
    # The classes keep a notebook from typesetting the dollars in users' text.
    return (
        '<pre class="tex2jax_ignore mathjax_ignore" style="margin:0;white-space:pre-wrap">'
        f"{html.escape(_as_text(block)) or ' '}</pre>"
    )


def spent_lines(meter: Meter) -> list[str]:
    """What a run spent. Nothing for one that used no language model, escalation or ensemble."""
    lines = []
    if meter.spent.calls or meter.cached_calls:
        cached = f"; {meter.cached_calls:,} more came from the cache" if meter.cached_calls else ""
        lines.append(f"Spent: {spelt_out(meter.spent)}{cached}")
    if meter.asked_again or meter.unreadable:
        lines.append(
            f"Unreadable replies: asked again {counted(meter.asked_again, 'time')}; "
            f"{counted(meter.unreadable, 'question')} got no verdict"
        )
    if meter.verdicts.broken.total() and not meter.verdicts.without_verdict():
        lines += meter.verdicts.cause_lines()
    if asked := meter.escalation:
        saved = f", which saved about {counted(asked['calls_saved'], 'call')}"
        lines.append(
            f"Escalated: {asked['steps_unsure']:,} of {counted(asked['steps'], 'step')}, in "
            f"{asked['traces_asked']:,} of {counted(asked['traces'], 'trace')}"
            + saved
            * bool(asked["calls_saved"])
        )
    if votes := meter.ensemble:
        lines.append(
            f"The ensemble's parts disagree on whether there is a fault in {votes['disputed']:,} "
            f"of {counted(votes['steps'], 'step')}"
        )
    return lines


def spelt_out(cost: Cost) -> str:
    return (
        f"{counted(cost.calls, 'call')} and {counted(cost.tokens, 'token')} "
        f"({cost.prompt_tokens:,} read, {cost.generated_tokens:,} generated)"
    )
