"""A calibration's JSON for people: in the terminal, and as a page."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.app.report.page import write_document
from misstep.core.printable import counted, printable
from misstep.data.charts import Chart, Line, draw_charts
from misstep.evaluation.calibration import FOLDS

_HEADINGS = ("Before", "After", "Change", "95% interval")
_MEASURES = (
    ("ece", "Calibration error", 1, 3),
    ("brier", "Brier score", 1, 3),
    ("f1", "F1 (%)", 100, 1),
)


def calibration_table(result: Mapping[str, Any]) -> RenderableType:
    table = Table(box=None, pad_edge=False)
    table.add_column()
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    for name, cells in _rows(result):
        table.add_row(name, *cells)
    return Group(Text(f"{_summary(result)}\n"), table, Text(), *map(Text, _notes(result)))


def write_report(result: Mapping[str, Any], out: Path) -> None:
    def lines(key: str, factor: int) -> list[Line]:
        return [
            Line(name, [(100 * one["chance"], factor * one[key]) for one in bins])
            for name, bins in result["reliability"].items()
        ]

    diagonal = Line("perfect", [(0, 0), (100, 100)])
    charts = [
        Chart("Steps that are good (%)", "score (%)", [*lines("share_good", 100), diagonal]),
        Chart("Steps in each tenth", "score (%)", lines("steps", 1)),
    ]
    write_document(
        "calibration.html.jinja",
        out,
        title=f"calibration of {result['scorer']}",
        summary=_summary(result),
        headings=_HEADINGS,
        rows=_rows(result),
        notes=_notes(result),
        charts=draw_charts(charts),
    )


def _summary(result: Mapping[str, Any]) -> str:
    return (
        f"{printable(result['scorer'], 300)}: {result['method']} scaling, on "
        f"{counted(result['steps'], 'step')} ({result['wrong_steps']:,} wrong) of "
        f"{counted(result['problems'], 'problem')}. Each of {FOLDS} folds of problems is measured "
        "with a fit to the others."
    )


def _rows(result: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    for key, name, factor, places in _MEASURES:
        if result[f"{key}_change"] is not None:
            sides = [f"{factor * result[f'{key}_{k}']:.{places}f}" for k in ("before", "after")]
            figures = (result[f"{key}_change"], *result["intervals"][f"{key}_change"])
            change, low, high = (f"{factor * one:+.{places}f}" for one in figures)
            yield name, [*sides, change, f"{low} to {high}"]
    yield "Threshold", [f"{result['threshold_before']:.3g}", f"{result['threshold']:.3g}", "", ""]


def _notes(result: Mapping[str, Any]) -> Iterator[str]:
    yield f"Always giving the base rate has a Brier score of {result['brier_base_rate']:.3f}."
    low, high = result["intervals"]["step_auroc"]
    if high < 0.5:
        yield (
            f"The scorer puts wrong steps above good ones (AUROC {result['step_auroc']:.2f}). If "
            "it gives the chance of an error, turn it round: a higher score must be better."
        )
    elif low <= 0.5:
        yield (
            f"The scorer ranks steps no better than chance (AUROC {result['step_auroc']:.2f}). "
            "Calibration makes its numbers honest, but not useful."
        )
    if not result["threshold_is_fitted"]:
        yield "The threshold was not fitted: that needs flawed and clean traces, and varied scores."
    if result["labelled_coverage"] < 1:
        yield f"It scored {result['labelled_coverage']:.1%} of the labelled steps."
    if result["reads_references"]:
        yield "It saw the reference answers and gold traces."
    for name, weight in (result["weights"] or {}).items():
        yield f"Weight {weight:.3f}: {printable(name, 300)}"
    if left_out := [f"{n:,} {cause}" for cause, n in result["left_out"].items() if n]:
        yield f"Rows left out: {', '.join(left_out).replace('no_scores', 'without scores')}."
