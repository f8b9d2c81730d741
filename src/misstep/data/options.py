"""The settings that jobs share for their input, their output and long runs."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from misstep.core import Config, Listener, Option, OutputError, UsageError, names_folder, setting
from misstep.core.text import RULES
from misstep.data.containers.detection import suffix_of
from misstep.data.records import ReadOptions
from misstep.data.runner.paths import STANDARD_STREAM, destination

if TYPE_CHECKING:
    from misstep.data.runner.run import Run

READING, _LARGE = "Reading the input", "Large runs"
_SHARD_ROWS = 100_000
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".txt", ".toml"}


def input_option(metavar: str, help: str) -> Option:
    """A job's input: paths, or from Python also rows, a frame or a dataset."""
    return Option(help, metavar, role="input", positional=True)


def output_option(metavar: str, help: str) -> Option:
    return Option(help, metavar, role="output")


def column_option(what: str) -> Option:
    return Option(f"The column with {what}.", "NAME", READING)


def _page(path: Path | None) -> Path | None:
    """Whoever takes the report for a switch, and types it before the inputs, would lose one."""
    if path is not None and suffix_of(path) in _DATA_SUFFIXES:
        raise ValueError(f"{path} is named like data; name the page, as in report.html")
    return path


Traces = Annotated[
    tuple[Path, ...],
    input_option("TRACES", "Files of solutions or agent runs, folders, or - for stdin."),
]
Problems = Annotated[
    tuple[Path, ...], input_option("PROBLEMS", "Files of problems, folders, or - for stdin.")
]
Labelled = Annotated[
    tuple[Path, ...],
    input_option("LABELLED", "Files of labelled traces, folders, or - for stdin."),
]
Scored = Annotated[Path, input_option("SCORED", "What `misstep score` wrote, or - for stdin.")]
RowsOutput = Annotated[Path | None, output_option("OUT", "Write the rows here, not to stdout.")]
Report = Annotated[
    Path | None, AfterValidator(_page), output_option("R.html", "Write the HTML report here.")
]
Resume = Annotated[bool, Option("Go on from the OUT.partial of a broken run.")]
OutcomeColumn = Annotated[str | None, column_option("whether the whole solution is right")]


class ReadingOptions(Config):
    """How to read an input where the defaults would guess wrong."""

    problem_column: Annotated[str | None, column_option("the problem")] = None
    solution_column: Annotated[
        str | None,
        column_option(
            "the solution or its steps. A path such as reply.choices.0.text reaches inside a "
            "column. For a list, NAME:pool means whole solutions and NAME:steps the steps of one"
        ),
    ] = None
    answer_column: Annotated[str | None, column_option("the reference answer")] = None
    id_column: Annotated[str | None, column_option("the row's id")] = None
    label_column: Annotated[str | None, column_option("the step labels")] = None
    split: Annotated[
        str, Option(f"How free text is split into steps: {', '.join(RULES)}.", "NAME", READING)
    ] = "auto"
    min_step_chars: Annotated[
        int, Option("When splitting, merge shorter steps with a neighbour.", "N", READING, min=0)
    ] = 0
    encoding: Annotated[
        str | None,
        Option(
            "The input's encoding, such as mac-roman or gbk. "
            "UTF-8, UTF-16 and Windows-1252 are found without it.",
            "NAME",
            READING,
        ),
    ] = None

    def check(self) -> None:
        super().check()
        self.read_options()

    def read_options(self) -> ReadOptions:
        return ReadOptions(**{one.name: getattr(self, one.name) for one in fields(ReadOptions)})


class ReadConfig(ReadingOptions):
    """The settings of `misstep.read`."""

    limit: Annotated[int | None, Option("The most traces to read.", min=0)] = None


class RunOptions(Config):
    """The settings of a job that runs long and large."""

    # Text, since a Path would drop the slash that asks for shards.
    output: Annotated[
        str | None,
        output_option(
            "OUT",
            "Write rows to OUT.jsonl, OUT.parquet, shards in a folder OUT/, or - for stdout.",
        ),
    ] = None
    resume: Resume = False
    workers: Annotated[
        int | None,
        Option(
            "How many processes do the work, each with its own copy of any model. By default the "
            "checks use every core, and with {ray} the workers fill the cluster.",
            "N",
            _LARGE,
            min=1,
            max=10_000,
        ),
    ] = None
    ray: Annotated[
        str | None,
        Option(
            "Run on the Ray cluster at HOST:PORT. What each worker takes of it may follow: "
            "HOST:PORT,cpus=4,gpus=1.",
            "ADDRESS",
            _LARGE,
        ),
    ] = None
    shard_rows: Annotated[
        int | None,
        Option(
            "With {output=OUT/}, how many rows fill a shard, which holds whole problems "
            f"({_SHARD_ROWS:,}).",
            "N",
            _LARGE,
            min=1,
        ),
    ] = None

    def run_over(
        self,
        inputs: tuple[Path, ...],
        reading: ReadOptions,
        listener: Listener,
        *,
        limit: int | None,
        report: Path | None = None,
    ) -> "Run":
        from misstep.data.runner.run import Run

        out = destination(None if self.output is None else Path(self.output))
        is_folder = out != STANDARD_STREAM and names_folder(self.output)
        if self.shard_rows and not is_folder:
            raise UsageError(
                f"{setting('shard_rows')} needs {setting('output')} with a folder, which ends "
                "in /, such as out/"
            )
        if out is not None and out != STANDARD_STREAM and not is_folder and out.is_dir():
            raise OutputError(
                f"cannot write {out}: it is a folder; name a file, or {out}/ for shards"
            )
        cluster = None
        if self.ray is not None:
            from misstep.data.runner.ray import Cluster

            cluster = Cluster.parse(self.ray)
        return Run(
            inputs,
            options=reading,
            out=out,
            report=report,
            limit=limit,
            resume=self.resume,
            workers=self.workers,
            cluster=cluster,
            shard_rows=self.shard_rows or (_SHARD_ROWS if is_folder else None),
            listener=listener,
            holds_objects=self.holds_objects,
        )
