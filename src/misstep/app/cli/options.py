"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from misstep.core.aggregation import AGGREGATES
from misstep.core.errors import UsageError
from misstep.core.text.splitting import RULES
from misstep.data.containers.detection import suffix_of

_SCORING, READING, COST = "Scoring", "Reading the input", "Cost"
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".txt", ".toml"}


def names_folder(typed: str | Path) -> bool:
    return str(typed).endswith(("/", os.sep))


def file_name(typed: str | Path) -> Path:
    """A Path drops the slash that asks for a folder, and a file of that name would be written."""
    if names_folder(typed):
        raise typer.BadParameter(f"{typed} names a folder, but one file is written here")
    return Path(typed)


def output(metavar: str, text: str) -> Any:
    return typer.Option("-o", "--output", metavar=metavar, parser=file_name, help=text)


def page_name(path: Path | None) -> Path | None:
    """Whoever takes `--report` for a switch, and types it before the inputs, would lose one."""
    if path is not None and suffix_of(path) in _DATA_SUFFIXES:
        raise typer.BadParameter(f"{path} is named like data; name the page, as in report.html")
    return path


def column(what: str) -> Any:
    return typer.Option(metavar="NAME", help=f"The column with {what}.", rich_help_panel=READING)


Scored = Annotated[
    Path, typer.Argument(metavar="SCORED", help="What `misstep score` wrote, or - for stdin.")
]
Traces = Annotated[
    list[Path],
    typer.Argument(
        metavar="TRACES", help="Files of solutions or agent runs, folders, or - for stdin."
    ),
]
Problems = Annotated[
    list[Path],
    typer.Argument(metavar="PROBLEMS", help="Files of problems, folders, or - for stdin."),
]
RowsOutput = Annotated[
    Path | None,
    output("OUT", "Write the rows here, not to stdout."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
Report = Annotated[
    Path | None,
    typer.Option(
        metavar="R.html", parser=file_name, callback=page_name, help="Write the HTML report here."
    ),
]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Take only the first N rows.")]
LimitProblems = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Take only the first N problems.")
]
LimitEach = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Take only the first N rows of each file.")
]
LabelledFiles = Annotated[
    list[Path],
    typer.Argument(metavar="LABELLED", help="Files of labelled traces, folders, or - for stdin."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Decides all that is random.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on from the OUT.partial of a broken run.")
]
CreditMethod = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="How scores become advantages: outcome-first (the default), direct, grpo, pure, gae "
        "and more, with options after commas; or RECIPE.toml. An unknown name lists them all.",
    ),
]
Rewards = Annotated[
    list[str] | None,
    typer.Option(
        "--reward",
        metavar="KIND",
        help="In place of the method's own rewards, such as outcome or faults,weight=2. "
        "Repeat it to add rewards up.",
    ),
]
Gates = Annotated[
    list[str] | None,
    typer.Option(
        "--gate",
        metavar="KIND",
        help="Give no credit to traces that this drops: variance, accuracy, rubric or "
        "rubric-group. Repeat it for several.",
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=1024,
        help="How many processes do the work. By default, the checks use every core.",
    ),
]
Scorers = Annotated[
    list[str] | None,
    typer.Option(
        "--scorer",
        metavar="SPEC",
        help="checks (the default), prm:FOLDER_OR_HUB_ID, judge:MODEL, rubric:FILE, rules:FILE, "
        "file:SCORES.jsonl, column:NAME, py:MODULE:NAME, results, contradiction, hops, "
        "coherence, redundancy, circularity, efficiency, gold, rollouts:POLICY, http://HOST:PORT "
        "or RECIPE.toml. "
        "Repeat it to let checks veto another scorer.",
        rich_help_panel=_SCORING,
    ),
]
Ensemble = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Combine the scorers by mean, min, mean-less-spread or log-odds; in `calibrate` "
        "also by learned weights. The checks still veto.",
        rich_help_panel=_SCORING,
    ),
]
Rules = Annotated[
    list[Path] | None,
    typer.Option(
        "--rules",
        metavar="FILE",
        help="A TOML file of rules. A step that breaks one is a fault, whatever the scorer says. "
        "Repeat it for several.",
        rich_help_panel=_SCORING,
    ),
]
Aggregate = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"How step scores make a trace's score: {', '.join(AGGREGATES)}. "
        "The default suits the scorer, and is min for checks.",
        rich_help_panel=_SCORING,
    ),
]
Weights = Annotated[
    str | None,
    typer.Option(
        metavar="W1,W2,...",
        help="Each step's weight in the weighted aggregate. By default step i weighs i.",
        rich_help_panel=_SCORING,
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="T",
        help="A step that scores below this is a fault. The default is 0.5 for scores from 0 to 1.",
        rich_help_panel=_SCORING,
    ),
]
RunCode = Annotated[
    bool,
    typer.Option(
        "--run-code",
        help="Run the steps' code and proofs, and a judge's programs, in a bubblewrap sandbox.",
        rich_help_panel=_SCORING,
    ),
]
DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run",
        help="Show the likely calls and tokens. Call no model and write nothing.",
        rich_help_panel=COST,
    ),
]
Budget = Annotated[
    int | None,
    typer.Option(
        "--budget",
        metavar="TOKENS",
        min=0,
        help="Stop before language models have read and generated more tokens than this in all.",
        rich_help_panel=COST,
    ),
]
ProblemColumn = Annotated[str | None, column("the problem")]
SolutionColumn = Annotated[
    str | None,
    column(
        "the solution or its steps. A path such as reply.choices.0.text reaches inside a column. "
        "For a list, NAME:pool means whole solutions and NAME:steps the steps of one"
    ),
]
AnswerColumn = Annotated[str | None, column("the reference answer")]
IdColumn = Annotated[str | None, column("the row's id")]
LabelColumn = Annotated[str | None, column("the step labels")]
OutcomeColumn = Annotated[str | None, column("whether the whole solution is right")]
Split = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help=f"How free text is split into steps: {', '.join(RULES)}.",
        rich_help_panel=READING,
    ),
]
MinStepChars = Annotated[
    int,
    typer.Option(
        metavar="N",
        min=0,
        help="When splitting, merge shorter steps with a neighbour.",
        rich_help_panel=READING,
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The input's encoding, such as mac-roman or gbk. "
        "UTF-8, UTF-16 and Windows-1252 are found without it.",
        rich_help_panel=READING,
    ),
]


def read_weights(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(weight) for weight in text.split(",")]
    except ValueError:
        raise UsageError(f"--weights takes numbers and commas, like 1,1,2, not {text!r}") from None
