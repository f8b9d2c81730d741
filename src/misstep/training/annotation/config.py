"""The configs of the annotation page, and of the export of what people have labelled."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core import (
    Config,
    CostOptions,
    JobConfig,
    Limit,
    Listener,
    Option,
    UsageError,
    setting,
)
from misstep.data import ReadingOptions, input_option, output_option
from misstep.data.runner import destination

if TYPE_CHECKING:
    from misstep.training.annotation.export import ExportJob
    from misstep.training.annotation.inputs import AnnotationJob

_QUEUES, _EXPORT = "Who gets what", "Export"


class ExportOptions(Config):
    """Whose labels are exported, and in which layout."""

    only: Annotated[str | None, Option("Export only this annotator's labels.", "NAME", _EXPORT)] = (
        None
    )
    format: Annotated[
        str | None,
        Option(
            "The layout of the rows: trl (the default), processbench or prm800k; "
            "for pairs auto, text or chat.",
            "NAME",
            _EXPORT,
        ),
    ] = None


class ExportConfig(JobConfig, ExportOptions):
    """The settings of `export_annotations`."""

    store: Annotated[
        Path, Option("The SQLite file that `misstep annotate` keeps.", "STORE", positional=True)
    ]
    output: Annotated[Path | None, output_option("OUT", "Write the rows to this file.")] = None

    def build(self, listener: Listener) -> "ExportJob":
        from misstep.training.annotation.export import ExportJob

        return ExportJob(self, listener)


class AnnotateConfig(JobConfig, ExportOptions, CostOptions, ReadingOptions):
    """The settings of `misstep annotate`. A store remembers those for its queues."""

    traces: Annotated[
        tuple[Path, ...],
        input_option(
            "TRACES", "Files of solutions or agent runs, folders, or a store to go on with."
        ),
    ]
    store: Annotated[
        Path | None,
        Option(
            "The SQLite file that keeps the labels. By default TRACES.labels.sqlite in the "
            "current folder.",
            "FILE",
        ),
    ] = None
    port: Annotated[
        int, Option("The port on 127.0.0.1; 0 takes a free one.", "N", min=0, max=65535)
    ] = 8765
    pairs: Annotated[
        str | None, Option("trace or step: have people choose the better of two.", "LEVEL")
    ] = None
    pairs_per_problem: Annotated[
        int, Option("With {pairs}, the most pairs for one problem.", "N", min=1)
    ] = 4
    limit: Limit = None
    annotators: Annotated[
        int | None, Option("How many people get each trace (3).", "N", _QUEUES, min=1)
    ] = None
    adjudicator: Annotated[
        tuple[str, ...],
        Option("Who settles disagreements. Repeat it for several.", "NAME", _QUEUES),
    ] = ()
    practice: Annotated[
        Path | None, Option("Labelled traces, for practice rounds.", "FILE", _QUEUES)
    ] = None
    scorer: Annotated[
        tuple[Any, ...],
        Option(
            "Begin where this scorer is least sure. No one is shown its scores.", "SPEC", _QUEUES
        ),
    ] = ()
    export: Annotated[
        Path | None,
        Option(
            "Serve nothing: write the store's labels or pairs here, or - for stdout.",
            "OUT",
            _EXPORT,
            role="output",
        ),
    ] = None

    def check(self) -> None:
        super().check()
        if self.pairs not in (None, "trace", "step"):
            raise UsageError(f"{setting('pairs')} takes trace or step, not {self.pairs!r}")
        if self.export is None and (self.only or self.format):
            raise UsageError(
                f"{setting('only')} and {setting('format')} go with {setting('export', 'OUT')}"
            )
        if self.export is not None and self.dry_run:
            raise UsageError(
                f"{setting('dry_run')} shows what {setting('scorer')} costs, and an export calls "
                "none"
            )

    def build(self, listener: Listener) -> "AnnotationJob":
        from misstep.training.annotation.inputs import AnnotationJob

        return AnnotationJob(self, listener)

    def as_export(self) -> ExportConfig:
        """The export that `export` asks for, from the store that these settings name."""
        from misstep.data.runner import check_outputs
        from misstep.training.annotation.inputs import find_store

        files, store, _ = find_store(self)
        out = destination(self.export)
        check_outputs({setting("export"): out}, protected=[*files, store])
        return ExportConfig(store=store, output=out, only=self.only, format=self.format)
