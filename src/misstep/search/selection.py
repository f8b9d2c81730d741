"""The `select` job: choosing among solutions that exist already, by each of several rules."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from statistics import fmean
from typing import Any, TypeAlias

from misstep.core import (
    Cost,
    InputError,
    Listener,
    ScoredTrace,
    Trace,
    __version__,
    derive_seed,
    refuse_references,
)
from misstep.data import BadRow, SourcedExample, to_plain
from misstep.data.runner import (
    Plan,
    Row,
    Run,
    destination,
    digest,
    keep_all_but,
    read_items,
    retry_failed,
    run_job,
    run_settings,
    stored_key,
)
from misstep.data.stored import error_row, messages_to_json, setting_to_json, turn_to_json
from misstep.scorers import LoadedScorer
from misstep.search.config import SelectConfig
from misstep.search.metrics import SelectionTally
from misstep.search.pools import (
    ScoredPool,
    SolutionPool,
    gather_pools,
    grade,
    smaller_pools,
    stated_outcome,
)
from misstep.search.stored_scores import stored_scorer
from misstep.search.tournaments import Comparer, load_comparer

Item: TypeAlias = SolutionPool | BadRow

FORMAT_VERSION = 1
_BATCH_POOLS = 8


class SelectJob:
    """The `select` job of one config."""

    def __init__(self, config: SelectConfig, listener: Listener) -> None:
        self.run = run = Run(
            config.pools,
            options=config.read_options(),
            out=destination(config.output),
            limit=config.limit,
            resume=config.resume,
            listener=listener,
            holds_objects=config.holds_objects,
        )
        is_named = config.given("scorer", "ensemble")
        scorer = config.load_scorer(earlier=None if is_named else stored_scorer(run.files))
        comparer = None if config.judge is None else load_comparer(config.judge)
        self._selector = Selector(scorer, config.chosen_by, comparer, config.outcome_column)
        self._judge_files = comparer.files if comparer else ()
        protected = [*scorer.files, *self._judge_files]
        self._plan = Plan(run, protected=protected, read=self._read, fingerprint=self._fingerprint)

    def estimate(self) -> Cost:
        return self._plan.likely_cost(self._selector.likely_cost, self.run.listener.warn)

    def select(self) -> dict[str, Any]:
        """Choose in each pool, and return the metrics. The output changes only on success."""
        selector, run = self._selector, self.run
        items, tally, has_gaps = self._plan.read(), SelectionTally(selector.selected_by), False
        batch = _BATCH_POOLS if selector.scorer.takes_batches else 1
        with self._plan.open_sink() as sink:
            retry_failed(sink, _may_do_better)
            for row in run_job(
                selector, items, sink, batch_rows=batch, cost_of=selector.likely_cost
            ):
                has_gaps |= _may_do_better(row)
                tally.add(row)
                for message in row.get("bad_solutions", ()):
                    run.listener.warn(message)
                run.report_row(row)
            if has_gaps:
                keep_all_but(sink, _may_do_better)
        return {"format_version": FORMAT_VERSION, **tally.metrics()}

    def _read(self) -> Iterator[Item]:
        run = self.run  # its limit counts problems, not rows
        return islice(gather_pools(read_items(run.files, run.options, None)), run.limit)

    def _fingerprint(self) -> dict[str, object]:
        run, by = self.run, self._selector.selected_by
        return run_settings(run.files, self._selector.scorer.settings(), run.options, run.limit) | {
            stored_key("method"): by["method"],
            stored_key("judge"): [by["compare"], *map(digest, self._judge_files)],
            stored_key("outcome_column"): by["outcome_column"],
        }


class Selector:
    """Makes a row of each pool: the chosen solution, and all that the metrics are made from."""

    def __init__(
        self,
        scorer: LoadedScorer,
        method: str,
        comparer: Comparer | None,
        outcome_column: str | None,
    ) -> None:
        refuse_references(scorer.scorer, "select")
        self.scorer, self._method, self._comparer = scorer, method, comparer
        self._outcome_column = outcome_column
        self.selected_by: dict[str, Any] = {
            "method": method,
            "scorer": scorer.info.name,
            "aggregate": scorer.aggregation.name,
            "threshold": scorer.threshold,
            "compare": comparer.name if comparer else None,
            "outcome_column": outcome_column,
            "misstep": __version__,
        }

    def process(self, items: Sequence[Item]) -> list[Row]:
        admitted = [self._admit(item) for item in items]
        pools = [self._traces(item) for item in admitted if isinstance(item, SolutionPool)]
        scored = iter(self.scorer.score([trace for pool in pools for trace in pool]))
        bounds = self.scorer.info.range
        scored_pools = [ScoredPool.of(list(islice(scored, len(pool))), bounds) for pool in pools]
        results = zip(scored_pools, self._compare(scored_pools), strict=True)
        return [
            (error_row(item) if isinstance(item, BadRow) else self._row(item, *next(results)))
            | {"digest": self._digest(as_read)}
            for item, as_read in zip(admitted, items, strict=True)
        ]

    def made_from(self, row: Row, item: Item) -> bool:
        return row.get("digest") == self._digest(item) and not _may_do_better(row)

    def likely_cost(self, items: Iterable[Item]) -> Cost:
        cost = Cost()
        for pool in map(self._admit, items):
            if isinstance(pool, SolutionPool):
                cost += self.scorer.likely_cost(self._traces(pool))
                cost += self._comparer.likely_cost(pool.traces) if self._comparer else Cost()
        return cost

    def _traces(self, pool: SolutionPool) -> list[Trace]:
        return [self.scorer.trace_of(member.example) for member in pool.members]

    def _compare(self, scored_pools: Sequence[ScoredPool]) -> Sequence[Row | None]:
        """The judge's result for each pool.

        Ties go to the commoner answer, so a judge that cannot tell gives the majority vote.
        """
        if self._comparer is None:
            return [None] * len(scored_pools)
        orders = [candidates.by_votes() for candidates in scored_pools]
        pools = [
            [f.scored[i].trace for i in order]
            for f, order in zip(scored_pools, orders, strict=True)
        ]
        results = []
        for order, result in zip(orders, self._comparer.rank(pools), strict=True):
            result.winner = order[result.winner]
            if result.ratings is not None:
                result.ratings = [r for _, r in sorted(zip(order, result.ratings, strict=True))]
            results.append(asdict(result))
        return results

    def _digest(self, item: Item) -> str:
        members = [] if isinstance(item, BadRow) else [repr(one.example) for one in item.members]
        made_of = json.dumps([self.selected_by, item.id, members])
        return hashlib.sha256(made_of.encode()).hexdigest()[:16]

    def _admit(self, item: Item) -> Item:
        """The pool, or a bad row if a solution cannot be scored: no rule sees half a pool."""
        if isinstance(item, BadRow):
            return item
        if self._comparer and (objection := self._comparer.objection(len(item.members))):
            return BadRow(item.id, item.members[0].place, objection)
        for member in item.members:
            if objection := self._objection(member):
                return BadRow(item.id, member.place, objection)
        return item

    def _objection(self, member: SourcedExample) -> str | None:
        trace = self.scorer.trace_of(member.example)
        if cause := self.scorer.why_no_scores(trace):
            return cause
        if self._outcome_column is not None:
            try:
                stated_outcome(member, self._outcome_column)
            except InputError as error:
                return str(error)
        return self.scorer.aggregation.objection(len(trace.steps))

    def _row(self, pool: SolutionPool, candidates: ScoredPool, compared: Row | None) -> Row:
        scored, answers, groups = candidates.scored, candidates.answers, candidates.groups
        problem, reference = scored[0].trace.problem, next(iter(pool.references), None)
        picks = candidates.picks() | ({"compare": compared["winner"]} if compared else {})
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
        if failure := next(
            (step.failure for one in scored for step in one.steps if step.failure), ""
        ):
            row["failure"] = to_plain(failure)
        if right:
            row["by_n"] = _by_n(candidates, [one is True for one in right], size)
        return row


def _may_do_better(row: Row) -> bool:
    """Whether a model failed on some of the pool, so that a resumed run should try it again."""
    return "failure" in row or bool(row.get("compared", {}).get("unreadable"))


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
    """An agent's run as JSON. The steps' texts alone would lose the tools and their results."""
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


def _by_n(candidates: ScoredPool, right: Sequence[bool], size: int) -> dict[str, dict[str, float]]:
    """How often each rule is right on smaller pools. Indices past `right` are bad solutions."""
    curve = {}
    for n, subsets in smaller_pools(size, derive_seed(candidates.scored[0].trace.problem)):
        results = []
        for subset in subsets:
            read = [i for i in subset if i < len(right)]
            picks = candidates.among(read).picks() if read else {}
            hits = {rule: right[read[pick]] for rule, pick in picks.items()}
            results.append(hits | {"oracle": any(right[i] for i in read)})
        rules = ("majority", "best_of_n", "weighted", "oracle")
        curve[str(n)] = {rule: fmean(one.get(rule, False) for one in results) for rule in rules}
    return curve
