"""The metrics of searches and selections as text and tables, within 80 columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from misstep.app.tables.table import PERCENT, WHOLE, Cell, Column, Format, Table
from misstep.core import LEVEL, counted, printable
from misstep.search import MajorityMetrics, Proportion, SearchComparison, SearchMetrics

_MAX_NAME_CHARS = 100
_MAX_SCORER_CHARS = 300
_RULE_WIDTH = 20
_RULES = {"mean": "mean (one at random)", "best_of_n": "best-of-n", "oracle": "oracle (any right)"}


def search_summary(metrics: SearchMetrics) -> list[str]:
    """What one search achieved, in a few sentences."""
    lines = [_overview(metrics)]
    if accuracy := metrics.accuracy:
        undecided = f", {metrics.undecided:,} undecided" if metrics.undecided else ""
        lines.append(
            f"Accuracy {accuracy.value:.1%} ({LEVEL:.0%} interval {_cell(accuracy).interval}): "
            f"{metrics.right:,} of {metrics.referenced:,} right{undecided}"
        )
        if accuracy.low == accuracy.high:
            lines.append("With all right or none, that interval is no sign of certainty")
    if metrics.majority:
        lines += _baseline_lines(metrics.majority, metrics.problems)
    if metrics.bad_rows:
        lines.append(f"{counted(metrics.bad_rows, 'bad row')} left out")
    return lines


def _overview(metrics: SearchMetrics) -> str:
    if not metrics.problems:
        return "No problem was searched"
    agreement = "" if metrics.agreement is None else f", mean agreement {metrics.agreement:.0%}"
    return (
        f"{counted(metrics.problems, 'problem')}: {metrics.finished:.1%} finished, "
        f"{metrics.tokens:,.0f} tokens a problem{agreement}"
    )


def _baseline_lines(majority: MajorityMetrics, problems: int) -> Iterator[str]:
    scope = "" if majority.problems == problems else f" on {majority.problems:,} of them"
    accuracy = f"accuracy {majority.accuracy.value:.1%} with " if majority.accuracy else ""
    yield f"Majority vote{scope}: {accuracy}{majority.tokens:,.0f} tokens a problem"
    if majority.gain:
        gain, interval = _cell(majority.gain, PERCENT.signed)
        yield f"Gain over majority vote: {gain} points (paired {LEVEL:.0%} interval {interval})"


def comparison_table(comparison: SearchComparison) -> RenderableType:
    """A line for each search, with its majority baseline under it."""
    searches = [tally.metrics() for tally in comparison.tallies]
    accuracy = [Column("Accuracy", interval="Interval")] * any(one.accuracy for one in searches)
    table = Table("Search", "Problems", "Tokens", "Finished", "Agreement", *accuracy, compact=True)
    for name, tally, one in zip(comparison.names, comparison.tallies, searches, strict=True):
        table.add(
            printable(name, _MAX_NAME_CHARS),
            one.problems,
            "" if one.tokens is None else WHOLE(one.tokens),
            *("" if share is None else PERCENT(share) for share in (one.finished, one.agreement)),
            *([_cell(one.accuracy)] if one.accuracy else []),
        )
        if settings := tally.searched_by:
            method = printable(f"{settings['method']}, n={settings['n']}", _MAX_NAME_CHARS)
            table.add(f"  {method}", style="dim")
        if one.bad_rows:
            table.add(f"  {counted(one.bad_rows, 'bad row')}", style="dim")
        if vote := one.majority:
            right = [_cell(vote.accuracy)] if vote.accuracy else []
            table.add("  majority vote", vote.problems, WHOLE(vote.tokens), "", "", *right)
            if vote.gain:
                table.add("  paired gain", "", "", "", "", _cell(vote.gain, PERCENT.signed))
    key = "Tokens are the mean generated for a problem; the later columns are percentages."
    if accuracy:
        key += f"\nIntervals are {LEVEL:.0%}, resampled by problem."
    return Group(table, Text(key, style="dim"), *map(Text, comparison.caveats()))


def _cell(share: Proportion, form: Format = PERCENT) -> Cell:
    return form(share.value, (share.low, share.high))


def selection_table(result: Mapping[str, Any]) -> RenderableType:
    """Each rule's accuracy and its gain over majority vote, from a selection's `to_dict()`."""
    facts = map(Text, _selection_facts(result))
    if result["accuracy"] is None:
        return Group(
            *facts, Text("No problem has a reference answer, so there is no accuracy to show.")
        )
    by_n: list[RenderableType] = [Text(), _accuracy_by_n(result)] if result["by_n"] else []
    key = f"\nPercentages. Intervals are {LEVEL:.0%}, resampled by problem; gains are paired."
    return Group(*facts, Text(), _accuracy_by_rule(result), *by_n, Text(key, style="dim"))


def _selection_facts(result: Mapping[str, Any]) -> Iterator[str]:
    by, coverage = result["selected_by"], result["coverage"]
    yield f"Scorer: {printable(by['scorer'], _MAX_SCORER_CHARS)} (aggregate {by['aggregate']})"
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
        yield f"Judge: {printable(by['compare'], _MAX_SCORER_CHARS)}"
        yield (
            f"{counted(compared['comparisons'], 'comparison')}: {compared['disagreements']:,} "
            f"changed with the order, {compared['unreadable']:,} could not be read"
        )
    if result["bad_rows"]:
        yield f"{counted(result['bad_rows'], 'bad row')} left out"


def _accuracy_by_rule(result: Mapping[str, Any]) -> Table:
    table = Table(
        Column(width=_RULE_WIDTH),
        Column("Accuracy", interval="Interval"),
        Column("Over majority", interval="Interval"),
    )
    for rule, share in result["accuracy"].items():
        cells = [PERCENT(share, result["intervals"][rule])]
        if gain := result["gain_over_majority"].get(rule):
            cells.append(PERCENT.signed(gain["gain"], gain["interval"]))
        table.add(_RULES.get(rule, rule), *cells)
    return table


def _accuracy_by_n(result: Mapping[str, Any]) -> Table:
    rules = list(next(iter(result["by_n"].values())))
    headings = (rule.replace("_", "-") for rule in rules)
    table = Table(Column("Solutions a problem", width=_RULE_WIDTH), *headings)
    single = dict.fromkeys(rules, result["accuracy"]["mean"])
    for n, shares in {"1": single, **result["by_n"], "all": result["accuracy"]}.items():
        table.add(n, *(PERCENT(shares[rule]) for rule in rules))
    return table
