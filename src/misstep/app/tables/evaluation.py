"""The results of `evaluate`, `calibrate` and `agreement` for people, within 80 columns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.text import Text

from misstep.app.tables.table import DECIMAL, PERCENT, Cell, Column, Format, Style, Table
from misstep.core import LEVEL, counted, printable
from misstep.data import Chart, Line, draw_charts
from misstep.evaluation import FOLDS

if TYPE_CHECKING:
    from misstep.evaluation import Evaluation, FileEvaluation, Metrics

_MAX_NAME_LENGTH, _MAX_RATER_LENGTH = 300, 60
_INTERVAL = f"{LEVEL:.0%} interval"
_BASELINE_LABELS = {
    "always_no_error": 'always "no error"',
    "coin_flip": "coin flip",
    "position_and_length": "position and length",
}
_CAUSE_LABELS = {
    "no_scores": "without stored scores",
    "unlabelled": "unlabelled",
    "bad": "bad",
    "unmatched": "that no other has",
    "other_steps": "whose id has other steps elsewhere",
    "repeated": "repeated",
}
# Fixed widths line the files' tables up with each other.
_LABEL_WIDTH, _WIDE_LABEL_WIDTH = 21, 39
_COLUMN_WIDTHS = {"Error acc.": 11, "Clean acc.": 11, "F1": 10, "Step AUROC": 13, "Coverage": 9}
_NARROW_PERCENT, _AUROC = replace(PERCENT, interval_places=0), Format(2)
_COMPARED = {
    "f1": ("F1 (%)", PERCENT),
    "step_auroc": ("Step AUROC", DECIMAL),
    "ece": ("Calibration error", DECIMAL),
    "brier": ("Brier score", DECIMAL),
    "false_blame": ("Good steps blamed (%)", PERCENT),
    "best_of_n": ("Best-of-n accuracy (%)", PERCENT),
}
_CHANGE_HEADINGS = ("Before", "After", "Change", _INTERVAL)
_SHARE = replace(PERCENT, unit="%")


def evaluation_table(evaluation: "Evaluation") -> RenderableType:
    """One scorer's metrics, file by file."""
    return Group(*_evaluation_sections(evaluation))


def _evaluation_sections(evaluation: "Evaluation") -> Iterator[RenderableType]:
    scorer = printable(evaluation.scorer, _MAX_NAME_LENGTH)
    saw = "\nIt saw the reference answers and gold traces." if evaluation.reads_references else ""
    yield Text(f"Scorer: {scorer} (threshold {evaluation.threshold:g}){saw}\n")
    label = scorer if len(scorer) <= _LABEL_WIDTH - 2 else "scorer"
    yield _metric_columns(show_header=True)
    for file in evaluation.files:
        yield _file_heading(file, evaluation.reads_references)
        if file.traces:
            yield _file_table(file, label)
        if file.has_runs:
            yield from (Text(), _runs_table(file, scorer))
        yield Text()
    if len(evaluation.files) > 1:
        yield from _means(evaluation, label)
    yield Text(
        f"Percentages, but for AUROC. Intervals are {LEVEL:.0%}, resampled by problem.\n"
        "AUROC leaves out unlabelled steps and abstentions; coverage is the share of\n"
        "all steps that have a score. F1 needs both flawed and clean traces.",
        style="dim",
    )
    if any(file.has_runs for file in evaluation.files):
        yield Text("Step accuracy tells good, neutral and wrong steps apart.", style="dim")


def _file_heading(file: "FileEvaluation", reads_references: bool) -> Text:
    counts = f": {file.flawed:,} flawed and {file.clean:,} clean traces"
    labels = dict(_CAUSE_LABELS)
    if reads_references:  # a gold trace or tests; the first such row is named with its cause
        labels["no_scores"] = "without what the scorer needs"
    counts += f"; the scorer failed on {file.failed:,}" * bool(file.failed)
    causes = [f"{n:,} {labels[cause]}" for cause, n in file.left_out.counts.items() if n]
    left_out = f"; left out {', '.join(causes)}" if causes else ""
    return Text.assemble((printable(file.name, _MAX_NAME_LENGTH), "bold"), counts, left_out)


def _metric_columns(*, show_header: bool) -> Table:
    columns = (Column(heading, width=width) for heading, width in _COLUMN_WIDTHS.items())
    label = Column(width=_LABEL_WIDTH)
    return Table(
        label, *columns, interval_label="    interval", show_header=show_header, compact=True
    )


def _file_table(file: "FileEvaluation", label: str) -> Table:
    table = _metric_columns(show_header=False)
    table.add(f"  {label}", *_metric_cells(file.metrics), style="bold")
    for name, metrics in file.baselines.items():
        cells = [PERCENT(None)] * len(_COLUMN_WIDTHS) if metrics is None else _metric_cells(metrics)
        # The other two have nothing fitted, and their intervals would only crowd the table.
        shown = cells if name == "position_and_length" else [cell.value for cell in cells]
        table.add(f"  {_BASELINE_LABELS[name]}", *shown)
    return table


def _metric_cells(metrics: "Metrics") -> list[Cell]:
    shares = (metrics.error_accuracy, metrics.clean_accuracy, metrics.f1)
    return [*map(_NARROW_PERCENT, shares), _AUROC(metrics.step_auroc), PERCENT(metrics.coverage)]


def _runs_table(file: "FileEvaluation", scorer: str) -> Table:
    """The two metrics by which judges of agents are compared."""
    columns = Column("Step acc.", width=14), Column("First-error acc.", width=16)
    table = Table(Column(width=_WIDE_LABEL_WIDTH), *columns, interval_label="    interval")
    room, own = _WIDE_LABEL_WIDTH - 2, file.metrics
    cells = PERCENT(own.step_accuracy), PERCENT(own.first_error_accuracy)
    table.add(f"  {scorer if len(scorer) <= room else 'scorer'}", *cells, style="bold")
    others = [
        *((printable(name, room), metrics) for name, metrics in file.stored.items()),
        ("every step is good", file.baselines["always_no_error"]),
        (_BASELINE_LABELS["position_and_length"], file.baselines["position_and_length"]),
    ]
    for label, other in others:
        if other is not None:
            shares = (other.step_accuracy.value, other.first_error_accuracy.value)
            table.add(f"  {label}", *map(PERCENT, shares))
    return table


def _means(evaluation: "Evaluation", label: str) -> Iterator[RenderableType]:
    count, total = len(evaluation.files_with_f1), len(evaluation.files)
    scope = f"{total} files" if count == total else f"the {count} of {total} files that have one"
    yield Text.assemble(("Mean F1", "bold"), f" over {scope}")
    table = Table(Column(width=_WIDE_LABEL_WIDTH), Column(width=15), interval_label="    interval")
    table.add(f"  {label}", PERCENT(evaluation.mean_f1), style="bold")
    for name, text in _BASELINE_LABELS.items():
        table.add(f"  {text}", PERCENT(evaluation.baseline_mean_f1(name).value))
    yield from (table, Text())
    if any(file.has_runs for file in evaluation.files):
        traces = sum(file.traces for file in evaluation.files)
        clean = sum(file.clean for file in evaluation.files)
        yield Text.assemble(
            ("First-error accuracy", "bold"),
            f" over {traces:,} traces: {PERCENT.number(evaluation.first_error_accuracy)} "
            f"(every step is good: {PERCENT.number(clean / traces)})\n",
        )


def scorer_comparison_table(result: Mapping[str, Any]) -> RenderableType:
    """Several scorers side by side, metric by metric."""
    return Group(*_comparison_sections(result))


def _comparison_sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    rows = {f"#{number}": row for number, row in enumerate(result["scorers"], 1)}
    for mark, row in rows.items():
        name = printable(row["scorer"], _MAX_NAME_LENGTH)
        yield Text.assemble((f"{mark} {name}", "bold"), _about_scorer(row))
    left_out = sum(result["left_out"].values())
    yield Text(
        f"\n{counted(result['traces'], 'trace')} that all of them score; {left_out:,} left out. "
        f"{counted(result['problems_with_rivals'], 'problem')} for best-of-n.\n"
    )
    rows |= {name.replace("_", " "): row for name, row in result["baselines"].items()}
    table = Table("", Column(interval=_INTERVAL), Column("Less #1", interval="Paired interval"))
    for key, (heading, form) in _COMPARED.items():
        shown = {name: row for name, row in rows.items() if row[key] is not None}
        if any(name.startswith("#") for name in shown):
            table.add(heading, style="bold")
            for name, row in shown.items():
                less = _cell(row["less_first"], key, form.signed) if row["less_first"] else ""
                table.add(f"  {name}", _cell(row, key, form), less)
    yield from (table, Text())
    for pair in result["disagreement"]:
        one, other = (number + 1 for number in pair["scorers"])
        yield Text(f"#{one} and #{other} disagree on {pair['steps']:.1%} of the labelled steps.")
    if "outcome_reward" in result["baselines"]:
        yield Text("The outcome reward blames every step that led to a wrong answer.", style="dim")


def _about_scorer(row: Mapping[str, Any]) -> str:
    cost = row["cost"]
    words = [f"threshold {row['threshold']:.3g}", f"coverage {row['coverage']:.0%}"]
    words.append(f"{cost['seconds']:.1f} s")
    if cost["calls"]:
        tokens = cost["prompt_tokens"] + cost["generated_tokens"]
        words += [counted(cost["calls"], "call"), counted(tokens, "token")]
    return f"\n   {', '.join(words)}{'; it saw the references' * row['reads_references']}"


def _cell(metrics: Mapping[str, Any], key: str, form: Format) -> Cell:
    return form(metrics[key], metrics["intervals"][key])


def calibration_table(result: Mapping[str, Any]) -> RenderableType:
    """A scorer's metrics before and after calibration."""
    summary, notes = _calibration_summary(result), _calibration_notes(result)
    return Group(Text(f"{summary}\n"), _changes(result), Text(), *map(Text, notes))


def write_calibration_report(result: Mapping[str, Any], out: Path) -> None:
    """Write a calibration as a page, with its reliability diagram."""
    from misstep.app.report.page import write_document  # Jinja loads only for a report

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
        summary=_calibration_summary(result),
        headings=_CHANGE_HEADINGS,
        rows=[(name, cells) for name, *cells in _changes(result).rows],
        notes=_calibration_notes(result),
        charts=draw_charts(charts),
    )


def _calibration_summary(result: Mapping[str, Any]) -> str:
    return (
        f"{printable(result['scorer'], _MAX_NAME_LENGTH)}: {result['method']} scaling, on "
        f"{counted(result['steps'], 'step')} ({result['wrong_steps']:,} wrong) of "
        f"{counted(result['problems'], 'problem')}. Each of {FOLDS} folds of problems is measured "
        "with a fit to the others."
    )


def _changes(result: Mapping[str, Any]) -> Table:
    before, after, change, interval = _CHANGE_HEADINGS
    table = Table("", before, after, Column(change, interval=interval))
    for key in ("ece", "brier", "f1"):
        name, form = _COMPARED[key]
        if result[f"{key}_change"] is not None:
            sides = form(result[f"{key}_before"]), form(result[f"{key}_after"])
            table.add(name, *sides, _cell(result, f"{key}_change", form.signed))
    table.add("Threshold", f"{result['threshold_before']:.3g}", f"{result['threshold']:.3g}")
    return table


def _calibration_notes(result: Mapping[str, Any]) -> Iterator[str]:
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
        yield f"Weight {weight:.3f}: {printable(name, _MAX_NAME_LENGTH)}"
    if left_out := [f"{n:,} {cause}" for cause, n in result["left_out"].items() if n]:
        yield f"Rows left out: {', '.join(left_out).replace('no_scores', 'without scores')}."


def agreement_table(result: Mapping[str, Any]) -> RenderableType:
    """How far raters agree: all together, and then in pairs."""
    return Group(*_agreement_sections(result))


def _agreement_sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    compares = "tie" in result["categories"]
    shared = counted(result["steps"], "pair" if compares else "step")
    shared += "" if compares else f" of {counted(result['traces'], 'trace')}"
    scale = "" if compares else f", as {' / '.join(result['categories'])}"
    names = ", ".join(_rater_name(rater["name"]) for rater in result["raters"])
    yield Text.assemble((names, "bold"), f": {shared} in common{scale}\n")
    yield _agreement_metrics(result, compares)
    if len(result["raters"]) > 2:
        yield from (Text(), _rater_pairs(result))
    elif not compares:
        yield from (Text(), _confusion(result))
    yield Text()
    for rater in result["raters"]:
        if causes := [f"{n:,} {_CAUSE_LABELS[why]}" for why, n in rater["left_out"].items()]:
            yield Text(f"Rows of {_rater_name(rater['name'])} left out: {', '.join(causes)}")
    if result["kappa"] is None:
        yield Text("Kappa is undefined: all labels are the same, so chance alone would agree.")
    yield Text(f"Intervals are {LEVEL:.0%}, resampled by problem.", style="dim")


def _agreement_metrics(result: Mapping[str, Any], compares: bool) -> Table:
    rows = {"kappa": "Cohen's kappa" if result["statistic"] == "cohen" else "Fleiss' kappa"}
    if "neutral" in result["categories"]:
        rows["error_kappa"] = "  with neutral as good"
    rows |= {"krippendorff_alpha": "Krippendorff's alpha", "step_agreement": "Same label"}
    if not compares:
        traces = counted(result["first_error_traces"], "trace")
        rows["first_error_agreement"] = f"Same first error ({traces})"
    table = Table("", Column(interval=""))
    for key, title in rows.items():
        style: Style = "bold" if key == "kappa" else ""
        form = _SHARE if key.endswith("agreement") else DECIMAL
        table.add(title, _cell(result, key, form), style=style)
    return table


def _rater_pairs(result: Mapping[str, Any]) -> Table:
    table = Table("", "In common", "Cohen's", "Same label", "First error")
    for pair in (pair for pair in result["pairs"] if pair["steps"]):
        names = ", ".join(map(_rater_name, pair["raters"]))
        shares = _SHARE(pair["step_agreement"]), _SHARE(pair["first_error_agreement"])
        table.add(names, pair["steps"], DECIMAL(pair["kappa"]), *shares)
    return table


def _confusion(result: Mapping[str, Any]) -> Table:
    [pair], categories = result["pairs"], result["categories"]
    down, across = map(_rater_name, pair["raters"])
    table = Table(f"{down} down, {across} across", *categories)
    for category, counts in zip(categories, pair["confusion"], strict=True):
        table.add(category, *counts)
    return table


def _rater_name(name: str) -> str:
    return printable(name, _MAX_RATER_LENGTH)
