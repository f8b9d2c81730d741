"""The `score` job: files of solutions in, scored rows and a report out."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial

from misstep.core import (
    Cost,
    Example,
    Listener,
    ScoredTrace,
    Trace,
    __version__,
    current_meter,
    stored_failure,
)
from misstep.data import BadRow, SourcedExample
from misstep.data.runner import (
    BATCH_ROWS,
    Executor,
    Item,
    Plan,
    ReportWriter,
    Row,
    Run,
    Sink,
    encode_rows,
    keep_all_but,
    read_ahead,
    read_items,
    retry_failed,
    run_job,
    run_name,
    run_settings,
    small_digests,
)
from misstep.data.stored import error_row, original_row, to_row, turn_to_json
from misstep.scorers.jobs.config import ScoreConfig
from misstep.scorers.jobs.summary import Summary
from misstep.scorers.loaded import LoadedScorer

_MAX_SECONDS_AHEAD = 0.01
"""Grading ahead stops after this long, so that it delays no row and a kill loses no real work."""


class ScoringJob:
    """The work of the `score` job on items that have been read, in any process."""

    def __init__(self, scorer: LoadedScorer) -> None:
        self._scorer = scorer
        info, aggregation = scorer.info, scorer.aggregation
        self._may_refuse = scorer.may_refuse or aggregation.weights is not None
        self._graded: dict[int, bool | None] = {}
        """By the identity of each item that was graded ahead."""
        self.scored_by: dict[str, object] = {
            "scorer": info.name,
            "meaning": str(info.meaning),
            "aggregate": aggregation.name,
            **({"weights": list(aggregation.weights)} if aggregation.weights else {}),
            "threshold": scorer.threshold,
            **({"reads_references": True} if info.reads_references else {}),
            **({"files": scorer.digests or small_digests(scorer.files)} if scorer.files else {}),
            **({"run_code": True} if scorer.run_code else {}),
            "misstep": __version__,
        }

    def process(self, items: Sequence[Item]) -> list[Row]:
        """A scored row or an error row for each item of one batch."""
        if self._may_refuse:
            items = list(map(self._admit, items))
        scored = iter(self._scorer.score(self._traces(items)))
        return [
            error_row(item) if isinstance(item, BadRow) else self.row(item, next(scored))
            for item in items
        ]

    def run(
        self, items: Iterable[Item], sink: Sink, executor: Executor | None
    ) -> Generator[Row, None, None]:
        """A row for each item, in order."""
        # Where a batch saves no time, it would only be finished work to lose in a crash.
        size = BATCH_ROWS if self._scorer.takes_batches else 1
        if size == 1 and executor is None:
            items = self._grading_ahead(iter(items))
        return run_job(
            self, items, sink, batch_rows=size, cost_of=self.likely_cost, executor=executor
        )

    def _grading_ahead(self, items: Iterator[Item]) -> Iterator[Item]:
        """`items`, whose answers are graded many at a time, which takes about half as long."""
        for ahead in read_ahead(items):
            self._graded, end = {}, time.monotonic() + _MAX_SECONDS_AHEAD
            for item in ahead:
                if isinstance(item, SourcedExample) and time.monotonic() < end:
                    self._graded[id(item)] = _correct(item.example)
            yield from ahead

    def likely_cost(self, items: Sequence[Item]) -> Cost:
        return self._scorer.likely_cost(self._traces(map(self._admit, items)))

    def _traces(self, items: Iterable[Item]) -> list[Trace]:
        trace_of = self._scorer.trace_of
        return [trace_of(item.example) for item in items if isinstance(item, SourcedExample)]

    def made_from(self, row: Row, item: Item) -> bool:
        """Whether `row`, from a broken run, is what this job would make of `item`."""
        item = self._admit(item)
        if isinstance(item, BadRow):
            return bool(row.get("error") == error_row(item)["error"])
        is_ours = row.get("scored_by") == self.scored_by
        return (
            is_ours and not _may_do_better(row) and _as_read(row) == _as_read(_unscored_row(item))
        )

    def _admit(self, item: Item) -> Item:
        """`item`, or a bad row if it was read well but this scorer cannot score it."""
        if not self._may_refuse or isinstance(item, BadRow):
            return item
        trace = self._scorer.trace_of(item.example)
        objection = self._scorer.why_no_scores(trace)
        objection = objection or self._scorer.aggregation.objection(len(trace.steps))
        if objection is None:
            return item
        return BadRow(trace.id, item.place, objection, original_row(_unscored_row(item)))

    def row(self, item: SourcedExample, scored: ScoredTrace) -> Row:
        """The scored row, with the final answer graded if there is a reference."""
        graded = self._graded
        correct = graded.pop(id(item)) if id(item) in graded else _correct(item.example)
        return to_row(item, scored, scored_by=self.scored_by, correct=correct)


def _correct(example: Example) -> bool | None:
    return None if example.answer is None else _grader()(example.trace, example.answer)


@cache
def _grader() -> Callable[[Trace, str], bool | None]:
    from misstep.data.answers import is_correct  # its patterns compile slowly

    return is_correct


def _may_do_better(row: Row) -> bool:
    """Whether a model failed on it, as opposed to a program that would fail alike again."""
    return any(map(stored_failure, row.get("steps", ())))


def _unscored_row(item: SourcedExample) -> Row:
    trace = item.example.trace
    blank = ScoredTrace(trace=trace, steps=(), score=None)
    steps = [{"text": step.text, **turn_to_json(step)} for step in trace.steps]
    return to_row(item, blank, scored_by={}, correct=None) | {"steps": steps}


def _as_read(row: Row) -> bytes:
    """What a row holds of its input, in a form that writing and reading back does not change."""
    read = {key: row[key] for key in ("id", "problem", "input", "source")}
    steps = [[step["text"], step.get("calls")] for step in row["steps"]]
    return encode_rows([read | {"steps": steps}])


class ScoreJob:
    """The `score` job of one config, with its scorer loaded and its outputs named."""

    def __init__(self, config: ScoreConfig, listener: Listener) -> None:
        reading = config.read_options()
        self.run = config.run_over(
            config.rows_or_path, reading, listener, limit=config.limit, report=config.report
        )
        self.scorer = config.load_scorer()
        copy_job, is_plain = partial(ScoringJob, self.scorer), self.scorer.is_plain_program
        self.executor = self.run.executor(copy_job, is_plain_program=is_plain)

    def estimate(self) -> Cost:
        cost_of = ScoringJob(self.scorer).likely_cost
        return _plan(self.run, self.scorer).likely_cost(cost_of, self.run.listener.warn)


def score_files(
    run: Run,
    scorer: LoadedScorer,
    executor: Executor | None = None,
    write_report: ReportWriter | None = None,
) -> Summary:
    """Score the rows of the input in order. The outputs change only if all goes well."""
    plan, job, summary = _plan(run, scorer), ScoringJob(scorer), Summary()
    items = plan.read()
    with plan.open_sink() as sink:
        retry_failed(sink, _may_do_better)
        with closing(job.run(items, sink, executor)) as rows:
            for row in rows:
                summary.add(row)
                run.report_row(row)
        if summary.verdicts.broken.total() and summary.verdicts.decided.total():
            keep_all_but(sink, _may_do_better)
        if run.report is not None and write_report is not None:
            write_report({run_name(run.inputs): sink.rows()}, run.report)
    current_meter().verdicts = summary.verdicts  # of a resumed run's earlier rows too
    return summary


def _plan(run: Run, scorer: LoadedScorer) -> Plan[Item]:
    return Plan(
        run,
        protected=scorer.files,
        read=lambda: read_items(run.files, run.options, run.limit),
        fingerprint=lambda: run_settings(run.files, scorer.settings(), run.options, run.limit),
    )
