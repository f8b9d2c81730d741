"""The figures of agreement for the terminal, within 80 columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.core.printable import counted, printable
from misstep.core.stats import LEVEL

_MAX_NAME_LENGTH = 60
_CAUSES = {
    "unmatched": "that no other has",
    "other_steps": "whose id has other steps elsewhere",
    "repeated": "repeated",
    "unlabelled": "unlabelled",
    "bad": "bad",
}


def agreement_table(result: Mapping[str, Any]) -> RenderableType:
    return Group(*_sections(result))


def _sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    compares = "tie" in result["categories"]
    shared = counted(result["steps"], "pair" if compares else "step")
    shared += "" if compares else f" of {counted(result['traces'], 'trace')}"
    scale = "" if compares else f", as {' / '.join(result['categories'])}"
    names = ", ".join(_name(rater["name"]) for rater in result["raters"])
    yield Text.assemble((names, "bold"), f": {shared} in common{scale}\n")
    yield _figures(result, compares)
    if len(result["raters"]) > 2:
        yield from (Text(), _pairs(result))
    elif not compares:
        yield from (Text(), _confusion(result))
    yield Text()
    for rater in result["raters"]:
        if causes := [f"{n:,} {_CAUSES[cause]}" for cause, n in rater["left_out"].items()]:
            yield Text(f"Rows of {_name(rater['name'])} left out: {', '.join(causes)}")
    if result["kappa"] is None:
        yield Text("Kappa is undefined: all labels are the same, so chance alone would agree.")
    yield Text(f"Intervals are {LEVEL:.0%}, resampled by problem.", style="dim")


def _figures(result: Mapping[str, Any], compares: bool) -> Table:
    kappa = "Cohen's kappa" if result["statistic"] == "cohen" else "Fleiss' kappa"
    rows = {"kappa": kappa}
    if "neutral" in result["categories"]:
        rows["error_kappa"] = "  with neutral as good"
    rows |= {"krippendorff_alpha": "Krippendorff's alpha", "step_agreement": "Same label"}
    if not compares:
        traces = counted(result["first_error_traces"], "trace")
        rows["first_error_agreement"] = f"Same first error ({traces})"
    table = _grid("", "", "", show_header=False)
    for key, title in rows.items():
        ends = " to ".join(_figure(key, end) for end in result["intervals"][key] or ())
        style = "bold" if key == "kappa" else ""
        table.add_row(title, _figure(key, result[key]), Text(ends, "dim"), style=style)
    return table


def _pairs(result: Mapping[str, Any]) -> Table:
    table = _grid("", "In common", "Cohen's", "Same label", "First error")
    for pair in (pair for pair in result["pairs"] if pair["steps"]):
        keys = ("kappa", "step_agreement", "first_error_agreement")
        names = Text(", ".join(map(_name, pair["raters"])))
        table.add_row(names, f"{pair['steps']:,}", *(_figure(key, pair[key]) for key in keys))
    return table


def _confusion(result: Mapping[str, Any]) -> Table:
    [pair], categories = result["pairs"], result["categories"]
    down, across = map(_name, pair["raters"])
    table = _grid(f"{down} down, {across} across", *categories)
    for category, counts in zip(categories, pair["confusion"], strict=True):
        table.add_row(category, *(f"{count:,}" for count in counts))
    return table


def _grid(first: str, *others: str, show_header: bool = True) -> Table:
    table = Table(box=None, pad_edge=False, show_header=show_header)
    table.add_column(Text(first), overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.1%}" if key.endswith("agreement") else f"{value:.3f}"


def _name(name: str) -> str:
    return printable(name, _MAX_NAME_LENGTH)
