"""The functions of the jobs that make step labels."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from misstep.app.api.job_results import RowsResult, spelt_out
from misstep.app.api.jobs import job_function
from misstep.core import counted
from misstep.data.runner import is_standard_output
from misstep.training.annotation import ExportConfig
from misstep.training.labels import LabelConfig

if TYPE_CHECKING:
    from misstep.training.annotation import ExportJob, StoreSettings
    from misstep.training.labels import LabelJob


class LabelResult(RowsResult):
    """The rows that `label` made, and their counts. One trace may give several rows, or none."""

    traces: int
    """The traces that were read, including those that were left out."""
    labelled_rows: int
    flawed_rows: int
    """The rows with an error, or with a soft label below 0.5."""
    steps: int
    """The steps of all the rows."""
    labelled_steps: int
    left_out: Mapping[str, int]
    """How many traces got no row, by reason, the commonest first."""
    _is_soft: bool

    def to_dict(self) -> dict[str, Any]:
        counts = ("traces", "labelled_rows", "flawed_rows", "steps", "labelled_steps", "bad_rows")
        return {name: getattr(self, name) for name in counts} | {"left_out": dict(self.left_out)}

    def _blocks(self) -> Iterator[str]:
        flaw = "a label below 0.5" if self._is_soft else "an error"
        yield (
            f"{counted(self.labelled_rows, 'labelled row')} from {counted(self.traces, 'trace')}: "
            f"{self.flawed_rows:,} with {flaw}, {self.labelled_rows - self.flawed_rows:,} without"
        )
        if self.labelled_steps < self.steps:
            yield f"{self.labelled_steps:,} of their {self.steps:,} steps have a label"
        if self.bad_rows:
            yield f"Left out: {counted(self.bad_rows, 'bad row')}"
        for why, count in self.left_out.items():
            yield f"Left out: {counted(count, 'trace')} {why}"


@job_function(LabelConfig)
def label(job: "LabelJob") -> LabelResult:
    """Make step labels, by default as rows in TRL's stepwise layout: prompt, completions, labels.

    The result holds the rows, and can be the input of `train`, `evaluate` or `agreement`.
    """
    if (cost := job.estimate_first()).calls:
        job.run.listener.note(f"Likely cost: about {spelt_out(cost)}")
    summary = job.label()
    return LabelResult(
        traces=summary.traces,
        labelled_rows=summary.counts["rows"],
        flawed_rows=summary.counts["flawed"],
        steps=summary.counts["steps"],
        labelled_steps=summary.counts["labelled"],
        left_out=dict(summary.left_out.most_common()),
        bad_rows=summary.bad_rows,
        output=job.run.out,
        _is_soft=bool(job.labeller.method.soft),
    )


class AnnotationExport(RowsResult):
    """People's labels, or their preference pairs, and the counts of how they were decided."""

    exported_rows: int
    decided_by: Mapping[str, int]
    """How many traces or pairs an `adjudicator`, a `majority` or a lone `annotator` decided."""
    undecided: int
    """Those that are left out, since they have no majority and no ruling."""
    ties: int
    """The pairs that are left out, since neither side won."""
    short_of_annotators: int
    """Those that are exported, though fewer people have finished them than were asked for."""
    unseen_steps: int
    """The steps that no one judged, since they follow an error."""
    _settings: "StoreSettings"
    _format: str | None

    def to_dict(self) -> dict[str, Any]:
        counts = ("exported_rows", "undecided", "ties", "short_of_annotators", "unseen_steps")
        decided_by = dict(self.decided_by)
        return {name: getattr(self, name) for name in counts} | {"decided_by": decided_by}

    def _blocks(self) -> Iterator[str]:
        decided = counted(sum(self.decided_by.values()), self._settings.mode.noun)
        deciders = ", ".join(f"{n:,} by {name}" for name, n in sorted(self.decided_by.items()))
        yield f"{decided} decided{deciders and ': '}{deciders}"
        if self.short_of_annotators:
            yield f"{self.short_of_annotators:,} had under {self._settings.annotators} annotators"
        if self.ties:
            yield f"Left out: {counted(self.ties, 'tie')}"
        if self.undecided:
            # Only the command can name an adjudicator.
            yield f"Left out: {self.undecided:,} without a majority, for an --adjudicator"
        if self.unseen_steps and self._format in (None, "trl"):
            yield (
                f"Neutral because they follow an error: {counted(self.unseen_steps, 'step')}. "
                "Their `judged` is false, so `train` and `evaluate` leave them out"
            )

    def _written(self) -> Iterator[str]:
        if self.output is not None:
            name = "standard output" if is_standard_output(self.output) else self.output
            yield f"Wrote {counted(self.exported_rows, 'row')} to {name}"


@job_function(ExportConfig)
def export_annotations(job: "ExportJob") -> AnnotationExport:
    """Export what people have finished in a store of `misstep annotate`: step labels, or pairs."""
    counts, settings = job.run()
    return AnnotationExport(
        **vars(counts), output=job.config.output, _settings=settings, _format=job.config.format
    )
