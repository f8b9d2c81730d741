"""`misstep score`."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.long_runs import LongRun
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.failures import is_undecided
from misstep.core.printable import counted, printable
from misstep.core.scored import STEP_WIDTH, Status
from misstep.data.runner.sinks import Row
from misstep.data.stored.scored import step_from_json
from misstep.scorers.jobs.summary import Summary, decided_faults, failed_steps

if TYPE_CHECKING:
    from misstep.scorers.jobs.score import ScoringJob


# What `misstep score` tells people about the rows and the run.


_FAULTS_PER_TRACE = 3
_MAX_STEPS_SHOWN = 40
_ID_WIDTH = 80
_MAX_COUNTED = 10
_STYLES = {
    Status.FAULT: "red",
    Status.CORRECTED: "yellow",
    Status.DEPENDENT: "magenta",
    Status.OK: "green",
    Status.ABSTAINED: "dim",
}


class Findings:
    """Prints the faults of up to `most` traces as they come, or each step of a short lone one."""

    def __init__(self, terminal: Terminal, *, most: int | None) -> None:
        self._terminal = terminal
        self._most = most
        self._traces = 0
        self._listed = 0
        self._first: Row | None = None

    def add(self, row: Row) -> None:
        self._terminal.advance()
        if "error" in row:
            self._terminal.warn(row["error"])
            return
        self._traces += 1
        if self._traces == 1 and len(row["steps"]) <= _MAX_STEPS_SHOWN:
            self._first = row  # how it is shown depends on whether another follows
            return
        if self._first is not None:
            self._show_faults(self._first)
            self._first = None
        self._show_faults(row)

    def finish(self, summary: Summary) -> None:
        self._terminal.end_progress()
        if self._most != 0:
            if self._first is not None:
                self._show_steps(self._first)
            if self._most is not None and self._listed > self._most:
                rest = counted(self._listed - self._most, "more trace")
                self._terminal.say((f"... and {rest}", "dim"))
            if self._first is not None or self._listed:
                self._terminal.say()
        for line in _summary_lines(summary):
            self._terminal.say(line)

    def _show_faults(self, row: Row) -> None:
        faults = [] if row["first_error"] is None else decided_faults(row)
        failed = failed_steps(row)
        if not (faults or failed):
            return
        self._listed += 1
        if self._most is not None and self._listed > self._most:
            return
        standing = [i for i in faults if row["steps"][i]["status"] == Status.FAULT]
        shown = {*faults[:_FAULTS_PER_TRACE], *standing[:1]}
        # A step that only rests on a fault adds nothing to it.
        unread = [
            i for i in failed if row["steps"][i]["status"] != Status.DEPENDENT or not standing
        ]
        name = (printable(str(row["id"]), _ID_WIDTH), "bold")
        for index in sorted({*shown, *unread[:1]}):
            self._terminal.say(name, "  ", _verdict(row, index))
        if rest := len(faults) - len(shown):
            self._terminal.say(name, "  ", (f"and {counted(rest, 'more faulty step')}", "dim"))

    def _show_steps(self, row: Row) -> None:
        # A lone trace without an id of its own is row 0, which tells the reader nothing.
        name = "" if row["id"] == 0 else printable(str(row["id"]), _ID_WIDTH) + "  "
        for index, step in enumerate(row["steps"]):
            self._terminal.say((name, "bold"), _verdict(row, index))
            self._terminal.say("    ", printable(step["text"], STEP_WIDTH))
            if suggestion := step.get("suggestion"):
                self._terminal.say(("    fix: ", "dim"), printable(suggestion, STEP_WIDTH))


def _verdict(row: Row, index: int) -> tuple[str, str]:
    step = step_from_json(row["steps"][index])
    return step.describe(index), "yellow" if is_undecided(step) else _STYLES[step.status]


def _most_common(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    shown = ", ".join(f"{printable(name, _ID_WIDTH)} {n:,}" for name, n in ranked[:_MAX_COUNTED])
    rest = len(ranked) - _MAX_COUNTED
    return f"{shown}, and {rest:,} more" if rest > 0 else shown


def _summary_lines(summary: Summary) -> list[str]:
    unscored = f" ({summary.unscored:,} of them with no score)" if summary.unscored else ""
    unfinished = f", {summary.unfinished:,} too long to score" if summary.unfinished else ""
    failed = f", {summary.failed:,} that the scorer failed on" if summary.failed else ""
    lines = [
        f"{counted(summary.traces, 'trace')}: {summary.faulty:,} with a fault, "
        f"{summary.corrected:,} corrected, {summary.no_fault_found:,} with no fault found{unscored}"
        f"{unfinished}{failed}"
    ]
    if summary.steps:
        lines.append(
            f"Coverage: {summary.scored_steps / summary.steps:.0%} "
            f"({summary.scored_steps:,} of {counted(summary.steps, 'step')} scored)"
        )
    for word, counts in (("tool", summary.by_tool), ("rule", summary.by_rule)):
        if counts:
            lines.append(f"Faults by {word}: {_most_common(counts)}")
    for reason, steps in summary.flawed_schemas.most_common(_MAX_COUNTED):
        lines.append(f"In {counted(steps, 'step')}, {printable(reason, 2 * STEP_WIDTH)}")
    if summary.saw_references:
        lines.append("The scorer saw the reference answers and gold traces")
    if answers := summary.answers + summary.blanks:
        undecided = f"; {summary.undecided:,} undecided" if summary.undecided else ""
        empty = f"; {summary.blanks:,} empty" if summary.blanks else ""
        lines.append(
            f"Right answers: {summary.right:,} of {answers:,}, "
            f"{summary.right_through_fault:,} of them reached through a faulty step"
            f"{undecided}{empty}"
        )
    if summary.bad_rows:
        lines.append(f"{counted(summary.bad_rows, 'bad row')} could not be scored")
    return lines


# `misstep score`.


_FAULTS_BESIDE_A_FILE = 20


@grouped()
def score(
    *,
    inputs: options.Traces,
    report: options.Report = None,
    limit: options.Limit = None,
    long_run: LongRun,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    reading: ReadingFlags,
) -> None:
    """Score every step, and show where each solution first went wrong.

    Example: misstep score solutions.jsonl -o scored.jsonl --report report.html
    """
    to_stdout, saves = long_run.to_stdout, long_run.output is not None or report is not None
    terminal = Terminal(stdout_has_data=to_stdout, writes_files=saves)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.scorers.jobs.score import likely_scoring_cost, score_files
        from misstep.scorers.portable import is_plain_program

        run = long_run.run(inputs, reading.checked(), limit=limit, report=report)
        with redirect_stdout(sys.stderr):
            recipe = scoring.recipe()
        copy_job, is_plain = partial(_job, scoring), is_plain_program(recipe)
        spread = run.spread(copy_job, terminal.warn, is_plain_program=is_plain)
        if dry_run:
            say_likely(terminal, likely_scoring_cost(run, recipe, terminal.warn))
            return
        most = 0 if to_stdout else _FAULTS_BESIDE_A_FILE if saves else None
        findings = Findings(terminal, most=most)
        summary = score_files(run, recipe, findings.add, spread, _write_report)
        meter.verdicts = summary.verdicts  # of a resumed run's earlier rows too
        findings.finish(summary)
        say_spent(terminal, meter)
        terminal.say_written(long_run.file, report)
    if summary.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _job(scoring: ScoringFlags) -> "ScoringJob":
    from misstep.scorers.jobs.score import ScoringJob

    return ScoringJob(scoring.recipe())


def _write_report(runs: Mapping[str, Iterable[dict[str, Any]]], out: Path) -> None:
    from misstep.app.report.scored import write_report  # Jinja loads only for a report

    write_report(runs, out)
