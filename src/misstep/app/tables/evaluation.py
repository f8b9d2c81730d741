"""An evaluation as a table for the terminal, within 80 columns."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.core.printable import printable
from misstep.core.stats import LEVEL, Estimate
from misstep.evaluation.metrics import Cause, Evaluation, FileEvaluation, Metrics

_BASELINE_LABELS = {
    "always_no_error": 'always "no error"',
    "coin_flip": "coin flip",
    "position_and_length": "position and length",
}
_CAUSE_LABELS: dict[Cause, str] = {
    "no_scores": "without stored scores",
    "unlabelled": "unlabelled",
    "bad": "bad",
}
# Fixed widths line the files' tables up with each other.
_LABEL_WIDTH = 21
_RUNS_LABEL_WIDTH = 39
_COLUMN_WIDTHS = {"Error acc.": 10, "Clean acc.": 10, "F1": 10, "Step AUROC": 10, "Coverage": 8}
_MAX_NAME_LENGTH = 300
_UNDEFINED = "n/a"


def evaluation_table(evaluation: Evaluation) -> RenderableType:
    return Group(*_sections(evaluation))


def _sections(evaluation: Evaluation) -> Iterator[RenderableType]:
    scorer = printable(evaluation.scorer, _MAX_NAME_LENGTH)
    saw = "\nIt saw the reference answers and gold traces." if evaluation.reads_references else ""
    yield Text(f"Scorer: {scorer} (threshold {evaluation.threshold:g}){saw}\n")
    label = scorer if len(scorer) <= _LABEL_WIDTH - 2 else "scorer"
    yield _grid(show_header=True)
    for file in evaluation.files:
        yield _file_heading(file, evaluation.reads_references)
        if file.flawed + file.clean:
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


def _file_heading(file: FileEvaluation, reads_references: bool) -> Text:
    counts = f": {file.flawed:,} flawed and {file.clean:,} clean traces"
    labels = dict(_CAUSE_LABELS)
    if reads_references:  # a gold trace or tests; the first such row is named with its cause
        labels["no_scores"] = "without what the scorer needs"
    counts += f"; the scorer failed on {file.failed:,}" * bool(file.failed)
    causes = [f"{n:,} {labels[cause]}" for cause, n in file.left_out.counts.items() if n]
    left_out = f"; left out {', '.join(causes)}" if causes else ""
    return Text.assemble((printable(file.name, _MAX_NAME_LENGTH), "bold"), counts, left_out)


def _file_table(file: FileEvaluation, label: str) -> Table:
    table = _grid()
    _add_metrics(table, label, file.metrics, style="bold")
    _add(table, "  interval", *_intervals(file.metrics), style="dim")
    for name, metrics in file.baselines.items():
        if metrics is None:
            _add(table, _BASELINE_LABELS[name], *[_UNDEFINED] * len(_COLUMN_WIDTHS))
            continue
        _add_metrics(table, _BASELINE_LABELS[name], metrics)
        # The other two have nothing fitted, and their intervals would only crowd the table.
        if name == "position_and_length":
            _add(table, "  interval", *_intervals(metrics), style="dim")
    return table


def _runs_table(file: FileEvaluation, scorer: str) -> Table:
    """The two figures by which judges of agents are compared."""
    table = Table(box=None, pad_edge=False)
    table.add_column(width=_RUNS_LABEL_WIDTH)
    table.add_column("Step acc.", width=10, justify="right")
    table.add_column("First-error acc.", width=16, justify="right")
    rows = [
        (scorer if len(scorer) <= _RUNS_LABEL_WIDTH - 2 else "scorer", file.metrics),
        *((printable(name, _RUNS_LABEL_WIDTH - 2), each) for name, each in file.stored.items()),
        ("every step is good", file.baselines["always_no_error"]),
        (_BASELINE_LABELS["position_and_length"], file.baselines["position_and_length"]),
    ]
    for number, (label, metrics) in enumerate(rows):
        if metrics is not None:
            shares = (metrics.step_accuracy, metrics.first_error_accuracy)
            _add(table, label, *(_percent(s.value) for s in shares), style="" if number else "bold")
            if not number:
                _add(table, "  interval", *map(_percent_interval, shares), style="dim")
    return table


def _means(evaluation: Evaluation, label: str) -> Iterator[RenderableType]:
    count, total = len(evaluation.files_with_f1), len(evaluation.files)
    scope = f"{total} files" if count == total else f"the {count} of {total} files that have one"
    yield Text.assemble(("Mean F1", "bold"), f" over {scope}")
    means = {text: evaluation.baseline_mean_f1(name) for name, text in _BASELINE_LABELS.items()}
    table = _grid()
    _add(table, label, "", "", _percent(evaluation.mean_f1.value), style="bold")
    _add(table, "  interval", "", "", _percent_interval(evaluation.mean_f1), style="dim")
    for text, mean in means.items():
        _add(table, text, "", "", _percent(mean.value))
    yield table
    yield Text()
    if any(file.has_runs for file in evaluation.files):
        traces = sum(file.flawed + file.clean for file in evaluation.files)
        clean = sum(file.clean for file in evaluation.files)
        yield Text.assemble(
            ("First-error accuracy", "bold"),
            f" over {traces:,} traces: {_percent(evaluation.first_error_accuracy)} "
            f"(every step is good: {_percent(clean / traces)})\n",
        )


def _grid(*, show_header: bool = False) -> Table:
    table = Table(box=None, pad_edge=False, show_header=show_header)
    table.add_column(width=_LABEL_WIDTH)
    for heading, width in _COLUMN_WIDTHS.items():
        table.add_column(heading, width=width, justify="right", overflow="fold")
    return table


def _add(table: Table, label: str, *cells: str, style: str = "") -> None:
    table.add_row(Text(f"  {label}"), *cells, style=style)


def _add_metrics(table: Table, label: str, metrics: Metrics, style: str = "") -> None:
    shares = (metrics.error_accuracy, metrics.clean_accuracy, metrics.f1)
    auroc = metrics.step_auroc.value
    _add(
        table,
        label,
        *(_percent(share.value) for share in shares),
        _UNDEFINED if auroc is None else f"{auroc:.2f}",
        _percent(metrics.coverage),
        style=style,
    )


def _intervals(metrics: Metrics) -> list[str]:
    shares = (metrics.error_accuracy, metrics.clean_accuracy, metrics.f1)
    auroc = metrics.step_auroc.interval
    return [*map(_percent_interval, shares), f"{auroc[0]:.2f}-{auroc[1]:.2f}" if auroc else ""]


def _percent(share: float | None) -> str:
    return _UNDEFINED if share is None else f"{100 * share:.1f}"


def _percent_interval(estimate: Estimate) -> str:
    return "-".join(_percent(end).replace("100.0", "100") for end in estimate.interval or ())
