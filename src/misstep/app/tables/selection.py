"""A selection's figures for the terminal, within 80 columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.core.printable import counted, printable
from misstep.core.stats import LEVEL

_LABELS = {"mean": "mean (one at random)", "best_of_n": "best-of-n", "oracle": "oracle (any right)"}
_MAX_NAME_LENGTH = 300


def selection_table(result: Mapping[str, Any]) -> RenderableType:
    """`result` is what `--json` prints."""
    return Group(*_sections(result))


def _sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    yield from map(Text, _facts(result))
    if result["accuracy"] is None:
        yield Text("No problem has a reference answer, so there is no accuracy to show.")
        return
    yield Text()
    yield _accuracy(result)
    if result["by_n"]:
        yield Text()
        yield _by_n(result)
    yield Text(
        f"\nPercentages. Intervals are {LEVEL:.0%}, resampled by problem; gains are paired.",
        style="dim",
    )


def _facts(result: Mapping[str, Any]) -> Iterator[str]:
    by, coverage = result["selected_by"], result["coverage"]
    yield f"Scorer: {printable(by['scorer'], _MAX_NAME_LENGTH)} (aggregate {by['aggregate']})"
    known = result["with_reference"]
    some = f" ({known:,} with a reference)" if 0 < known < result["problems"] else ""
    problems = counted(result["problems"], "problem")
    yield f"{problems}{some}, {counted(result['solutions'], 'solution')}"
    if coverage["steps"] is not None:
        yield (
            f"Coverage: {coverage['solutions']:.0%} of solutions and {coverage['steps']:.0%} of "
            "steps have a score"
        )
    if result["without_answer"] or result["undecided"] or result["bad_solutions"]:
        yield (
            f"Counted as wrong: {result['without_answer']:,} with no answer, "
            f"{result['undecided']:,} undecided, {result['bad_solutions']:,} unreadable"
        )
    if compared := result["compared"]:
        yield f"Judge: {printable(by['compare'], _MAX_NAME_LENGTH)}"
        yield (
            f"{counted(compared['comparisons'], 'comparison')}: {compared['disagreements']:,} "
            f"changed with the order, {compared['unreadable']:,} could not be read"
        )
    if result["bad_rows"]:
        yield f"{counted(result['bad_rows'], 'bad row')} left out"


def _accuracy(result: Mapping[str, Any]) -> Table:
    table = _grid("", "Accuracy", "Interval", "Over majority", "Interval")
    for rule, share in result["accuracy"].items():
        cells = [f"{100 * share:.1f}", _interval(result["intervals"][rule], ".1f")]
        if gain := result["gain_over_majority"].get(rule):
            cells += [f"{100 * gain['gain']:+.1f}", _interval(gain["interval"], "+.1f")]
        table.add_row(_LABELS.get(rule, rule), *cells)
    return table


def _by_n(result: Mapping[str, Any]) -> Table:
    rules = list(next(iter(result["by_n"].values())))
    table = _grid("Solutions a problem", *(rule.replace("_", "-") for rule in rules))
    single = dict.fromkeys(rules, result["accuracy"]["mean"])
    for n, shares in {"1": single, **result["by_n"], "all": result["accuracy"]}.items():
        table.add_row(n, *(f"{100 * shares[rule]:.1f}" for rule in rules))
    return table


def _grid(label: str, *headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(label, width=20)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _interval(ends: tuple[float, float], form: str) -> str:
    return " to ".join(format(round(100 * end, 1) + 0.0, form) for end in ends)  # never -0.0
