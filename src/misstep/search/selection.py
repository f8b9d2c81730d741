"""The `select` job: one pool in, one row out, with all that the figures are made from."""

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field
from itertools import islice
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from misstep.core.budget import Cost
from misstep.core.contract import likely_cost, refuse_references, takes_batches, why_no_scores
from misstep.core.errors import InputError, UsageError
from misstep.core.language import derive_seed
from misstep.core.scored import ScoredTrace
from misstep.core.stats import bootstrap
from misstep.core.trace import Trace
from misstep.core.version import __version__
from misstep.data.records import BadRow, SourcedExample
from misstep.data.runner.inputs import read_items, run_settings
from misstep.data.runner.job import run_job
from misstep.data.runner.paths import digest
from misstep.data.runner.run import Plan, Run
from misstep.data.runner.sinks import Row
from misstep.data.stored.scored import error_row
from misstep.data.stored.source import messages_to_json, setting_to_json, turn_to_json
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.stored import showing_columns
from misstep.search.pools import Pool, Rivals, gather_pools, grade, smaller_pools, stated_outcome
from misstep.search.tournaments import Comparer

Item: TypeAlias = Pool | BadRow

FORMAT_VERSION = 1
METHODS = ("majority", "best-of-n", "weighted", "compare")


class SelectionJob:
    def __init__(
        self,
        recipe: LoadedScorer,
        *,
        method: str | None = None,
        comparer: Comparer | None = None,
        outcome_column: str | None = None,
    ) -> None:
        method = (method or ("compare" if comparer else "weighted")).replace("_", "-")
        if method not in METHODS:
            raise UsageError(f"unknown --method {method!r}; use one of {', '.join(METHODS)}")
        if method == "compare" and comparer is None:
            raise UsageError("--method compare needs a judge; name one with --judge MODEL")
        refuse_references(recipe.scorer, "select")
        self.recipe, self._method, self._comparer = recipe, method, comparer
        self._outcome_column = outcome_column
        self.judge_files = comparer.files if comparer else ()
        self.selected_by: dict[str, Any] = {
            "method": method,
            "scorer": recipe.scorer.info.name,
            "aggregate": recipe.aggregation.name,
            "threshold": recipe.threshold,
            "compare": comparer.name if comparer else None,
            "outcome_column": outcome_column,
            "misstep": __version__,
        }

    def process(self, items: Sequence[Item]) -> list[Row]:
        # What a scorer prints must not land among the rows.
        with redirect_stdout(sys.stderr), showing_columns(m.example for m in _members(items)):
            admitted = [self._admit(item) for item in items]
            pools = [item.traces for item in admitted if isinstance(item, Pool)]
            scored = iter(self.recipe.score([trace for pool in pools for trace in pool]))
        bounds = self.recipe.scorer.info.range
        fields = [Rivals.of(list(islice(scored, len(pool))), bounds) for pool in pools]
        results = zip(fields, self._compare(fields), strict=True)
        return [
            (error_row(item) if isinstance(item, BadRow) else self._row(item, *next(results)))
            | {"digest": self._digest(as_read)}
            for item, as_read in zip(admitted, items, strict=True)
        ]

    def made_from(self, row: Row, item: Item) -> bool:
        return bool(row.get("digest") == self._digest(item))

    def likely_cost(self, items: Iterable[Item]) -> Cost:
        cost = Cost()
        for pool in map(self._admit, items):
            if isinstance(pool, Pool):
                cost += likely_cost(self.recipe.scorer, pool.traces)
                cost += self._comparer.likely_cost(pool.traces) if self._comparer else Cost()
        return cost

    def _compare(self, fields: Sequence[Rivals]) -> Sequence[Row | None]:
        """Ties go to the commoner answer, so a judge that cannot tell gives the majority vote."""
        if self._comparer is None:
            return [None] * len(fields)
        orders = [rivals.by_votes() for rivals in fields]
        pools = [
            [f.scored[i].trace for i in order] for f, order in zip(fields, orders, strict=True)
        ]
        results = []
        for order, standing in zip(orders, self._comparer.rank(pools), strict=True):
            standing.winner = order[standing.winner]
            if standing.ratings is not None:
                standing.ratings = [r for _, r in sorted(zip(order, standing.ratings, strict=True))]
            results.append(asdict(standing))
        return results

    def _digest(self, item: Item) -> str:
        members = [repr(member.example) for member in _members([item])]
        made_of = json.dumps([self.selected_by, item.id, members])
        return hashlib.sha256(made_of.encode()).hexdigest()[:16]

    def _admit(self, item: Item) -> Item:
        """A pool is chosen from whole or not at all, or the rules would see different pools."""
        if isinstance(item, BadRow):
            return item
        if self._comparer and (objection := self._comparer.objection(len(item.members))):
            return BadRow(item.id, item.members[0].place, objection)
        for member in item.members:
            if objection := self._objection(member):
                return BadRow(item.id, member.place, objection)
        return item

    def _objection(self, member: SourcedExample) -> str | None:
        trace = member.example.trace
        if cause := why_no_scores(self.recipe.scorer, trace):
            return cause
        if self._outcome_column is not None:
            try:
                stated_outcome(member, self._outcome_column)
            except InputError as error:
                return str(error)
        return self.recipe.aggregation.objection(len(trace.steps))

    def _row(self, pool: Pool, rivals: Rivals, compared: Row | None) -> Row:
        scored, answers, groups = rivals.scored, rivals.answers, rivals.groups
        problem, reference = scored[0].trace.problem, next(iter(pool.references), None)
        picks = rivals.picks() | ({"compare": compared["winner"]} if compared else {})
        index = picks[self._method.replace("-", "_")]
        right = grade(pool, answers, self._outcome_column)
        graded = [{"correct": one} for one in right] if right else [{}] * len(scored)
        size = len(scored) + len(pool.bad)
        row = {
            "format_version": FORMAT_VERSION,
            "id": pool.id,
            "problem": problem,
            "steps": [step.text for step in scored[index].steps],
            "solution": _as_written(pool.members[index]),
            "solution_id": scored[index].trace.id,
            "answer": answers[index],
            **({} if reference is None else {"reference_answer": reference}),
            **graded[index],
            "score": scored[index].score,
            "agreement": 0.0 if groups[index] is None else groups.count(groups[index]) / size,
            "picks": picks,
            "pool": list(map(_entry, scored, answers, graded)),
            "bad_solutions": [str(bad) for bad in pool.bad],
            "selected_by": self.selected_by,
            "input": dict(pool.members[index].example.fields),
        }
        if scored[index].trace.is_agent_run:
            row["run"] = _run(scored[index].trace)
        if compared:
            row["compared"] = compared
        if right:
            row["by_n"] = _by_n(rivals, [one is True for one in right], size)
        return row


def _members(items: Sequence[Item]) -> Iterator[SourcedExample]:
    return (member for item in items if isinstance(item, Pool) for member in item.members)


def _entry(one: ScoredTrace, answer: str | None, graded: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "id": one.trace.id,
        "answer": answer,
        **graded,
        "score": one.score,
        "first_uncorrected_error": one.first_uncorrected_error,
        "steps": len(one.steps),
        "scored_steps": sum(step.score is not None for step in one.steps),
    }


def _run(trace: Trace) -> Row:
    """The steps' texts alone would lose the tools and their results."""
    steps = [{"text": step.text, **turn_to_json(step)} for step in trace.steps]
    return {**setting_to_json(trace), "context": messages_to_json(trace.context), "steps": steps}


def _as_written(member: SourcedExample) -> str:
    """The text that the steps were split from, if they were."""
    steps = member.example.trace.steps
    for cell in member.source.get("kept", {}).values():
        if isinstance(cell, str) and all(
            cell[step.start : step.end] == step.text for step in steps
        ):
            return cell
    return "\n\n".join(step.text for step in steps)


def _by_n(rivals: Rivals, right: Sequence[bool], size: int) -> dict[str, dict[str, float]]:
    """How often each rule is right on smaller pools. Indices past `right` are bad solutions."""
    curve = {}
    for n, hands in smaller_pools(size, derive_seed(rivals.scored[0].trace.problem)):
        results = []
        for hand in hands:
            read = [i for i in hand if i < len(right)]
            picks = rivals.among(read).picks() if read else {}
            hits = {rule: right[read[pick]] for rule, pick in picks.items()}
            results.append(hits | {"oracle": any(right[i] for i in read)})
        rules = ("majority", "best_of_n", "weighted", "oracle")
        curve[str(n)] = {rule: fmean(one.get(rule, False) for one in results) for rule in rules}
    return curve


# MERGED, fold this into the docstring or drop it:
# What a selection's rows add up to. Every problem weighs the same, whatever its pool's size.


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
