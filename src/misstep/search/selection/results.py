"""What a selection's rows add up to. Every problem weighs the same, whatever its pool's size."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from misstep.core.budget import Cost
from misstep.core.contract import takes_batches
from misstep.core.stats import bootstrap
from misstep.data.runner.inputs import read_items, run_settings
from misstep.data.runner.job import run_job
from misstep.data.runner.paths import digest
from misstep.data.runner.run import Plan, Run
from misstep.data.runner.sinks import Row
from misstep.search.selection.job import FORMAT_VERSION, Item, SelectionJob
from misstep.search.selection.pools import gather_pools

_COUNTS = (
    *("problems", "with_reference", "solutions", "without_answer", "undecided"),
    *("bad_rows", "bad_solutions"),
)
_COMPARED = ("comparisons", "disagreements", "unreadable")


@dataclass(slots=True)
class Selection:
    selected_by: dict[str, Any]
    counts: Counter[str] = field(default_factory=Counter)
    _right: dict[str, list[float]] = field(default_factory=dict)
    """For each rule, how right it was on each problem that has a reference."""
    _by_n: dict[int, Counter[str]] = field(default_factory=dict)

    @property
    def has_bad_rows(self) -> bool:
        return bool(self.counts["bad_rows"] or self.counts["bad_solutions"])

    def add(self, row: Row) -> None:
        if "error" in row:
            self.counts["bad_rows"] += 1
            return
        pool, bad = row["pool"], len(row["bad_solutions"])
        self.counts.update(
            problems=1,
            solutions=len(pool) + bad,
            bad_solutions=bad,
            without_answer=sum(one["answer"] is None for one in pool),
            steps=sum(one["steps"] for one in pool),
            scored_steps=sum(one["scored_steps"] for one in pool),
            scored_solutions=sum(one["score"] is not None for one in pool),
            **{key: row["compared"][key] for key in _COMPARED if "compared" in row},
        )
        if "correct" not in row:
            return
        self.counts.update(with_reference=1, undecided=sum(one["correct"] is None for one in pool))
        right = [float(one["correct"] is True) for one in pool]
        picked = {rule: right[pick] for rule, pick in row["picks"].items()}
        figures = {"mean": sum(right) / (len(pool) + bad), **picked, "oracle": max(right)}
        for rule, figure in figures.items():
            self._right.setdefault(rule, []).append(figure)
        for n, shares in row["by_n"].items():
            self._by_n.setdefault(int(n), Counter()).update({"problems": 1, **shares})

    def to_json(self) -> dict[str, Any]:
        counts = self.counts
        compared = self.selected_by["compare"]
        return {
            "format_version": FORMAT_VERSION,
            **self._accuracy(),
            **{key: counts[key] for key in _COUNTS},
            "coverage": {
                unit: counts[f"scored_{unit}"] / counts[unit] if counts[unit] else None
                for unit in ("steps", "solutions")
            },
            "compared": {key: counts[key] for key in _COMPARED} if compared else None,
            "selected_by": self.selected_by,
        }

    def _accuracy(self) -> dict[str, Any]:
        if not (problems := self.counts["with_reference"]):
            return dict.fromkeys(("accuracy", "intervals", "gain_over_majority", "by_n"))
        rules = list(self._right)
        right_RP = np.array(list(self._right.values()))
        means = dict(zip(rules, (right_RP.sum(axis=1) / problems).tolist(), strict=True))
        estimates = bootstrap(
            lambda times: (right_RP @ times / problems).tolist(), problems, seed=0
        )
        found = dict(zip(rules, estimates, strict=True))
        return {
            "accuracy": means,
            "intervals": {rule: found[rule].interval for rule in rules},
            "gain_over_majority": {
                rule: {
                    "gain": float(np.subtract(self._right[rule], self._right["majority"]).mean()),
                    "interval": (found[rule] - found["majority"]).interval,
                }
                for rule in rules
                if rule != "majority"
            },
            # Only sizes that every pool exceeds, so that all figures are of the same problems.
            "by_n": {
                str(n): {rule: totals[rule] / problems for rule in totals if rule != "problems"}
                for n, totals in sorted(self._by_n.items())
                if totals["problems"] == problems
            },
        }


# Running a selection over files.


_BATCH_POOLS = 8


def select_files(
    run: Run, job: SelectionJob, on_row: Callable[[Row], None] = lambda row: None
) -> Selection:
    """The output changes only if all goes well."""
    plan, selection = _plan(run, job), Selection(job.selected_by)
    items = plan.read()
    batch = _BATCH_POOLS if takes_batches(job.recipe.scorer) else 1
    with plan.open_sink() as sink:
        for row in run_job(job, items, sink, batch_rows=batch, cost_of=job.likely_cost):
            selection.add(row)
            on_row(row)
    return selection


def likely_selection_cost(run: Run, job: SelectionJob, on_problem: Callable[[str], None]) -> Cost:
    return _plan(run, job).likely_cost(job.likely_cost, on_problem)


def _plan(run: Run, job: SelectionJob) -> Plan[Item]:
    def read() -> Iterator[Item]:
        """The limit counts problems."""
        return islice(gather_pools(read_items(run.files, run.options, None)), run.limit)

    def deciding() -> dict[str, object]:
        by = job.selected_by
        return run_settings(run.files, job.recipe.settings(), run.options, run.limit) | {
            "--method": by["method"],
            "--judge": [by["compare"], *map(digest, job.judge_files)],
            "--outcome-column": by["outcome_column"],
        }

    return Plan(run, protected=[*job.recipe.files, *job.judge_files], read=read, deciding=deciding)
