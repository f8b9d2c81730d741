"""`misstep search`."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.groups import ReadingFlags, ScoringFlags, grouped
from misstep.app.cli.long_runs import LongRun
from misstep.app.cli.policy import POLICY, Sampling
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.core.contract import refuse_references
from misstep.core.errors import UsageError
from misstep.core.policy import Stop
from misstep.core.printable import counted, printable
from misstep.data.runner.sinks import Row
from misstep.search.settings import METHODS, Settings

if TYPE_CHECKING:
    from misstep.search.job import SearchJob

_METHOD = "The method"
_ANSWERS_BESIDE_A_FILE = 10
_UNFINISHED = {
    Stop.TOKENS: "ran out of --tokens-per-problem",
    Stop.STEPS: "reached --max-steps with no final answer",
    Stop.CONTEXT: "overflowed the policy's context",
    Stop.CUT_OFF: "had replies cut off at --max-tokens or --max-step-tokens",
    Stop.EMPTY: "got only empty replies after some step",
    Stop.REFUSED: "had a prompt refused by the server after some step",
    Stop.PRUNED: "had every branch fall under --prune-below",
}


def _option(panel: str, metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


_Count = int | None
_Number = float | None
# fmt: off
_Method = Annotated[str, _option(_METHOD, "NAME", f"{', '.join(METHODS)}.")]
_N = Annotated[_Count, _option(
    _METHOD, "N", "Solutions, candidates a round, particles, or attempts of revise (8).", "-n")]
_Seed = Annotated[_Count, _option(_METHOD, "N", "With a problem's id, decides its samples (0).")]
_MaxSteps = Annotated[_Count, _option(_METHOD, "N", "The most steps in a trace (40).")]
_Width = Annotated[_Count, _option(
    _METHOD, "M", "beam, dvts, mcts: candidates for each survivor, subtree or node (4).")]
_Exploration = Annotated[_Number, _option(_METHOD, "C", "mcts: the weight of exploring (1).")]
_Alpha = Annotated[_Number, _option(_METHOD, "A", "mcts: the weight of a node's own score (1).")]
_LeafValue = Annotated[str | None, _option(
    _METHOD, "HOW", "mcts: value a leaf by a rollout (the default) or by the scorer.")]
_PruneBelow = Annotated[_Number, _option(_METHOD, "T", "mcts: stop branches that score less.")]
_Revisions = Annotated[_Count, _option(_METHOD, "N", "revise: new tries at each step (5).")]
_TokensPerProblem = Annotated[_Count, _option(
    options.COST, "N", "The most tokens that the policy may generate for one problem.")]
_VsMajority = Annotated[bool, typer.Option(
    "--vs-majority", rich_help_panel=_METHOD,
    help="Also run majority vote with as many tokens, and show the gain over it.")]
# fmt: on


@grouped(without=("weights", "solution_column", "label_column", "split", "min_step_chars"))
def search(
    *,
    inputs: options.Problems,
    policy: Annotated[str, POLICY],
    method: _Method = "beam",
    n: _N = None,
    report: options.Report = None,
    limit: options.LimitProblems = None,
    long_run: LongRun,
    sampling: Sampling,
    vs_majority: _VsMajority = False,
    seed: _Seed = None,
    max_steps: _MaxSteps = None,
    width: _Width = None,
    exploration: _Exploration = None,
    alpha: _Alpha = None,
    leaf_value: _LeafValue = None,
    prune_below: _PruneBelow = None,
    revisions: _Revisions = None,
    scoring: ScoringFlags,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    tokens_per_problem: _TokensPerProblem = None,
    reading: ReadingFlags,
) -> None:
    """Solve problems with a model, spending its tokens where step scores point.

    Example: misstep search problems.jsonl --policy MODEL --method beam -n 8 -o solved.jsonl
    """
    to_stdout, saves = long_run.to_stdout, long_run.output is not None or report is not None
    terminal = Terminal(stdout_has_data=to_stdout, writes_files=saves)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.search.job import likely_search_cost, search_files

        settings = Settings.given(
            method,
            n=n,
            seed=seed,
            max_steps=max_steps,
            tokens_per_problem=tokens_per_problem,
            width=width,
            exploration=exploration,
            alpha=alpha,
            leaf_value=leaf_value,
            prune_below=prune_below,
            revisions=revisions,
        )
        if vs_majority and method == "majority":
            raise UsageError("--vs-majority compares another --method with majority vote")
        run = long_run.run(inputs, reading.checked(), limit=limit, report=report)
        make_job = partial(_job, policy, sampling, scoring, settings, vs_majority)
        job, spread = make_job(), run.spread(make_job, terminal.warn, is_plain_program=False)
        if job.scorer is None:
            if scoring.scorers or scoring.ensemble or scoring.outcome_scorer or scoring.combine:
                terminal.warn("Majority vote scores nothing, so --scorer is not used.")
            if scoring.rules:
                terminal.warn("Majority vote scores nothing, so --rules is not used.")
        if dry_run:
            say_likely(terminal, likely_search_cost(run, job, terminal.warn))
            return
        answers = _Answers(terminal, 0 if to_stdout else _ANSWERS_BESIDE_A_FILE if saves else None)
        search_files(run, job, answers.add, spread, _write_report)
        answers.finish()
        say_spent(terminal, meter)
        terminal.say_written(long_run.file, report)
    if answers.bad_rows:
        raise typer.Exit(BAD_ROWS)


def _job(
    policy: str, sampling: Sampling, scoring: ScoringFlags, settings: Settings, vs_majority: bool
) -> "SearchJob":
    from misstep.search.job import SearchJob

    with redirect_stdout(sys.stderr):
        opened = sampling.open(policy)
        recipe = None if settings.method == "majority" else scoring.recipe()
    if recipe is not None:
        refuse_references(recipe.scorer, "a search")
    return SearchJob(policy=opened, recipe=recipe, settings=settings, vs_majority=vs_majority)


class _Answers:
    """Prints the answers to up to `most` problems as they come, and then the summary."""

    def __init__(self, terminal: Terminal, most: int | None) -> None:
        from misstep.app.tables.searches import SearchSummary

        self._terminal, self._most, self._summary = terminal, most, SearchSummary()
        self._unfinished: Counter[Stop] = Counter()
        self._problems = self.bad_rows = 0

    def add(self, row: Row) -> None:
        self._terminal.advance()
        self._summary.add(row)
        if "error" in row:
            self.bad_rows += 1
            self._terminal.warn(row["error"])
            return
        self._problems += 1
        if row["stopped"]:
            self._unfinished[Stop(row["stopped"])] += 1
        if self._most is None or self._problems <= self._most:
            self._terminal.say((printable(str(row["id"]), 80), "bold"), "  ", *_answer(row))

    def finish(self) -> None:
        self._terminal.end_progress()
        if self._most and self._problems > self._most:
            self._terminal.say((f"... and {self._problems - self._most:,} more", "dim"))
        for line in self._summary.lines():
            self._terminal.say(line)
        for stop, count in self._unfinished.most_common():
            self._terminal.warn(f"Unfinished: {counted(count, 'problem')} {_UNFINISHED[stop]}")


def _answer(row: Row) -> list[str | tuple[str, str]]:
    if not row["finished"]:
        return [(f"unfinished: {_UNFINISHED[Stop(row['stopped'])]}", "yellow")]
    shown: list[str | tuple[str, str]] = [printable(row["answer"] or "no answer", 80)]
    if row.get("correct"):
        shown.append((" (right)", "green"))
    elif row.get("correct") is False:
        shown.append((f" (not {printable(row['reference_answer'], 80)})", "red"))
    return shown


def _write_report(runs: Mapping[str, Iterable[dict[str, Any]]], out: Path) -> None:
    from misstep.app.report.search import write_search_report  # Jinja loads only for a report

    write_search_report(runs, out)
