"""The figures of searches as text for the terminal, within 80 columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.core.printable import counted, printable
from misstep.core.stats import LEVEL
from misstep.search.metrics import Baseline, Comparison, Figures, Share, Tally

_MAX_NAME_LENGTH = 100


class SearchSummary:
    """What one search achieved, from its rows as they come, error rows included."""

    def __init__(self) -> None:
        self._tally = Tally()

    def add(self, row: Mapping[str, Any]) -> None:
        self._tally.add(row)

    def figures(self) -> Figures:
        return self._tally.figures()

    def lines(self) -> list[str]:
        figures = self.figures()
        lines = [_overview(figures)]
        if figures.accuracy:
            undecided = f", {figures.undecided:,} undecided" if figures.undecided else ""
            lines.append(
                f"Accuracy {figures.accuracy.value:.1%} ({LEVEL:.0%} interval "
                f"{_interval(figures.accuracy)}): {figures.right:,} of {figures.referenced:,} "
                f"right{undecided}"
            )
            if figures.accuracy.low == figures.accuracy.high:
                lines.append("With all right or none, that interval is no sign of certainty")
        if figures.majority:
            lines += _baseline_lines(figures.majority, figures.problems)
        if figures.bad_rows:
            lines.append(f"{counted(figures.bad_rows, 'bad row')} left out")
        return lines


def _overview(figures: Figures) -> str:
    if not figures.problems:
        return "No problem was searched"
    agreement = "" if figures.agreement is None else f", mean agreement {figures.agreement:.0%}"
    return (
        f"{counted(figures.problems, 'problem')}: {figures.finished:.1%} finished, "
        f"{figures.tokens:,.0f} tokens a problem{agreement}"
    )


def _baseline_lines(majority: Baseline, problems: int) -> Iterator[str]:
    scope = "" if majority.problems == problems else f" on {majority.problems:,} of them"
    accuracy = f"accuracy {majority.accuracy.value:.1%} with " if majority.accuracy else ""
    yield f"Majority vote{scope}: {accuracy}{majority.tokens:,.0f} tokens a problem"
    if majority.gain:
        yield (
            f"Gain over majority vote: {100 * majority.gain.value:+.1f} points "
            f"(paired {LEVEL:.0%} interval {_interval(majority.gain, '+')})"
        )


def comparison_table(comparison: Comparison) -> RenderableType:
    """A line for each search, with its majority baseline under it."""
    figures = [tally.figures() for tally in comparison.tallies]
    has_accuracy = any(one.accuracy for one in figures)
    table = Table(box=None, pad_edge=False, collapse_padding=True)
    table.add_column("Search", overflow="fold")
    headings = ["Problems", "Tokens", "Finished", "Agreement"]
    for heading in headings + ["Accuracy", "Interval"] * has_accuracy:
        table.add_column(heading, justify="right", no_wrap=True)

    def add(label: str, cells: list[str], share: Share | None, sign: str = "") -> None:
        shown = [f"{100 * share.value:{sign}.1f}", _interval(share, sign)] if share else []
        table.add_row(Text(label), *cells, *[""] * (len(headings) - len(cells)), *shown)

    for name, tally, one in zip(comparison.names, comparison.tallies, figures, strict=True):
        tokens = "" if one.tokens is None else f"{one.tokens:,.0f}"
        cells = [f"{one.problems:,}", tokens, _percent(one.finished), _percent(one.agreement)]
        add(printable(name, _MAX_NAME_LENGTH), cells, one.accuracy)
        if settings := tally.searched_by:
            method = printable(f"{settings['method']}, n={settings['n']}", _MAX_NAME_LENGTH)
            table.add_row(Text(f"  {method}", style="dim"))
        if one.bad_rows:
            table.add_row(Text(f"  {counted(one.bad_rows, 'bad row')}", style="dim"))
        if vote := one.majority:
            add("  majority vote", [f"{vote.problems:,}", f"{vote.tokens:,.0f}"], vote.accuracy)
            if vote.gain:
                add("  paired gain", [], vote.gain, "+")
    key = "Tokens are the mean generated for a problem; the later columns are percentages."
    if has_accuracy:
        key += f"\nIntervals are {LEVEL:.0%}, resampled by problem."
    return Group(table, Text(key, style="dim"), *map(Text, comparison.caveats()))


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _interval(share: Share, sign: str = "") -> str:
    return f"{100 * share.low:{sign}.1f} to {100 * share.high:{sign}.1f}"
