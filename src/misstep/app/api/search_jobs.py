"""The functions of the jobs that get better answers: `solve` and `select`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misstep.app.api.job_results import Block, RowsResult
from misstep.app.api.jobs import job_function
from misstep.core import Stop, counted, setting
from misstep.search import SelectConfig, SolveConfig

if TYPE_CHECKING:
    from misstep.search import SearchMetrics, SelectJob, SolveJob


class SolveResult(RowsResult):
    """A finished search. It iterates over the rows of a search file, one for each problem."""

    problems: int
    """How many problems were searched, without the bad rows."""
    accuracy: float | None
    """The share of right answers among the problems with a reference; None if none has one."""
    accuracy_interval: tuple[float, float] | None
    """Its 95% interval, resampled by problem."""
    majority_accuracy: float | None
    """With `vs_majority`: the accuracy of majority vote, given at least as many tokens."""
    gain_over_majority: float | None
    """With `vs_majority`: `accuracy` less `majority_accuracy`."""
    gain_interval: tuple[float, float] | None
    """Its paired 95% interval."""
    tokens: float | None
    """The mean number of tokens that the policy generated for a problem."""
    finished: float | None
    """The share of the problems whose chosen trace is finished."""
    unfinished: Mapping[str, int]
    """How many of the others stopped for each cause."""
    _metrics: "SearchMetrics"

    @property
    def answers(self) -> list[str | None]:
        """The final answer of each row, in the input's order. None where there is none."""
        return [row.get("answer") for row in self.rows]

    def to_dict(self) -> dict[str, Any]:
        shared = {field.name for field in fields(RowsResult)} - {"bad_rows"}
        names = (field.name for field in fields(self) if field.name not in shared)
        return {name: _plain(getattr(self, name)) for name in names if not name.startswith("_")}

    def _blocks(self) -> list[str]:
        from misstep.app.tables.searches import search_summary

        return search_summary(self._metrics)

    def _notes(self) -> list[str]:
        return [
            f"Unfinished: {counted(count, 'problem')} {why_unfinished(cause)}"
            for cause, count in self.unfinished.items()
        ]


@job_function(SolveConfig)
def solve(job: "SolveJob") -> SolveResult:
    """Solve problems with a policy, in a search that step scores guide: `misstep search`.

    Problems given as rows are dicts, such as `{"problem": "What is 14 * 6?"}`. The policy is a
    model's folder, hub id or name on a server, or a function `(problem, steps) -> next step`.
    """
    tally = job.solve(_write_report)
    metrics = tally.metrics()
    accuracy, majority = metrics.accuracy, metrics.majority
    voted, gain = (majority.accuracy, majority.gain) if majority else (None, None)
    return SolveResult(
        problems=metrics.problems,
        accuracy=accuracy.value if accuracy else None,
        accuracy_interval=(accuracy.low, accuracy.high) if accuracy else None,
        majority_accuracy=voted.value if voted else None,
        gain_over_majority=gain.value if gain else None,
        gain_interval=(gain.low, gain.high) if gain else None,
        tokens=metrics.tokens,
        finished=metrics.finished,
        unfinished=dict(tally.unfinished.most_common()),
        _metrics=metrics,
        bad_rows=metrics.bad_rows,
        output=job.run.out,
        report=job.run.report,
    )


def why_unfinished(cause: str) -> str:
    """What a problem did, for each value of a row's `stopped`."""
    return {
        Stop.TOKENS: f"ran out of {setting('tokens_per_problem')}",
        Stop.STEPS: f"reached {setting('max_steps')} with no final answer",
        Stop.CONTEXT: "overflowed the policy's context",
        Stop.CUT_OFF: f"had replies cut off at {setting('max_tokens')} "
        f"or {setting('max_step_tokens')}",
        Stop.EMPTY: "got only empty replies after some step",
        Stop.REFUSED: "had a prompt refused by the server after some step",
        Stop.PRUNED: f"had every branch fall under {setting('prune_below')}",
    }[Stop(cause)]


def _write_report(runs: Mapping[str, Iterable[dict[str, Any]]], out: Path) -> None:
    from misstep.app.report.search import write_search_report  # Jinja loads only for a report

    write_search_report(runs, out)


class SelectResult(RowsResult):
    """A finished selection. It iterates over a row for each problem, with its chosen solution.

    The metrics are by rule: `mean`, `majority`, `best_of_n`, `weighted`, `oracle`, and with a
    judge `compare`. They are empty if no problem has a reference answer.
    """

    problems: int
    """How many pools were chosen from, without the bad rows."""
    accuracy: Mapping[str, float]
    """Each rule's share of right answers."""
    accuracy_interval: Mapping[str, tuple[float, float]]
    """Their 95% intervals, resampled by problem."""
    gain_over_majority: Mapping[str, float]
    """Each other rule's accuracy less that of majority vote."""
    gain_interval: Mapping[str, tuple[float, float]]
    """Their paired 95% intervals."""
    by_n: Mapping[int, Mapping[str, float]]
    """The accuracies with only 2, 4, 8, ... solutions a problem."""
    bad_solutions: int
    """How many solutions could not be read, and so count as wrong."""
    _metrics: Mapping[str, Any]

    @property
    def answers(self) -> list[str | None]:
        """The final answer of each row's chosen solution. None where there is none."""
        return [row.get("answer") for row in self.rows]

    def to_dict(self) -> dict[str, Any]:
        return dict(_plain(self._metrics))

    def _blocks(self) -> list[Block]:
        from misstep.app.tables.searches import selection_table

        return [selection_table(self._metrics)]

    def _written(self) -> list[str]:
        method = self._metrics["selected_by"]["method"]
        return [f"{line} (chosen by {method})" for line in super()._written()]


@job_function(SelectConfig)
def select(job: "SelectJob") -> SelectResult:
    """Choose among each problem's solutions, and measure each rule against majority vote."""
    metrics = job.select()
    gains = metrics["gain_over_majority"] or {}
    return SelectResult(
        problems=metrics["problems"],
        accuracy=dict(metrics["accuracy"] or {}),
        accuracy_interval=dict(metrics["intervals"] or {}),
        gain_over_majority={rule: one["gain"] for rule, one in gains.items()},
        gain_interval={rule: one["interval"] for rule, one in gains.items()},
        by_n={int(n): dict(shares) for n, shares in (metrics["by_n"] or {}).items()},
        bad_solutions=metrics["bad_solutions"],
        _metrics=metrics,
        bad_rows=metrics["bad_rows"],
        output=job.run.out,
    )


def _plain(value: Any) -> Any:
    """A copy as JSON holds it, with lists for the intervals."""
    return json.loads(json.dumps(value))
