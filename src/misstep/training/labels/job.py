"""The `label` job: files of traces in, a label file out.

A source row may give several rows or none, so `OUT.partial` has one entry for each source row,
which holds its rows. `OUT` is written from the entries once all are there.
"""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

from misstep.core.budget import Cost, current_meter
from misstep.core.errors import UsageError
from misstep.core.trace import Example
from misstep.data.records import BadRow, SourcedExample
from misstep.data.runner.batches import BATCH_ROWS
from misstep.data.runner.executors import Executor
from misstep.data.runner.inputs import Item, policy_weights, read_items, run_settings
from misstep.data.runner.job import journaled, run_job
from misstep.data.runner.journal import REPLIES, working_files
from misstep.data.runner.paths import digest, writing
from misstep.data.runner.run import Plan, Run
from misstep.data.runner.sinks import Row, Sink, stream_sink
from misstep.data.stored.source import trace_sha256
from misstep.training.labels.method import LeftOut, Method, Outcome
from misstep.training.labels.rows import labelled_by, to_row


@dataclass(slots=True)
class Tally:
    traces: int = 0
    """That were read well."""
    bad_rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    """Of what was written: `rows`, those that are `flawed`, `steps`, and those `labelled`."""

    def add(self, entry: Row) -> None:
        if "error" in entry:
            self.bad_rows += 1
            return
        self.traces += 1
        self.left_out.update(entry["left_out"])
        self.counts.update(entry["counts"])


class Labeller:
    def __init__(self, name: str, method: Method, layout: str = "trl") -> None:
        self.method, self.layout = method, layout
        self.made_by = labelled_by(name, method.settings)

    def process(self, items: Sequence[Item]) -> list[Row]:
        with redirect_stdout(sys.stderr):  # what a policy prints must not land among the rows
            outcomes = iter(self.method.label(_examples(items)))
        return [
            {"error": str(item)} if isinstance(item, BadRow) else self._entry(item, next(outcomes))
            for item in items
        ]

    def made_from(self, row: Row, item: Item) -> bool:
        if isinstance(item, BadRow):
            return row.get("error") == str(item)
        return row.get("source") == _source(item.example)

    def likely_cost(self, items: Sequence[Item]) -> Cost:
        return self.method.likely_cost(_examples(items))

    def _entry(self, item: SourcedExample, outcome: Outcome) -> Row:
        rows, left_out, counts = [], [], Counter[str]()
        for one in [outcome] if isinstance(outcome, LeftOut) else outcome:
            if isinstance(one, LeftOut):
                left_out.append(one.why)
                continue
            soft = self.method.soft
            if soft is None:
                soft = any(label not in (0, 1, None) for label in one.labels)
            row = to_row(one, self.layout, self.made_by, soft=soft, fields=item.example.fields)
            if isinstance(row, LeftOut):
                left_out.append(row.why)
                continue
            rows.append(row)
            labelled = sum(label is not None for label in one.labels)
            flawed = int(one.first_error is not None)
            counts.update(rows=1, flawed=flawed, steps=len(one.labels), labelled=labelled)
        return {
            "source": _source(item.example),
            "place": item.place,
            "rows": rows,
            "left_out": left_out,
            "counts": counts,
        }


def _examples(items: Sequence[Item]) -> list[Example]:
    return [item.example for item in items if isinstance(item, SourcedExample)]


def _source(example: Example) -> list[object]:
    return [example.trace.id, trace_sha256(example.with_reference())]


def replies_beside(out: Path | None) -> Path | None:
    """Where the replies that no finished row holds yet are kept; see `keeping_replies`."""
    file = journaled(out, resume=False)
    return file and Path(f"{working_files(file)[0]}.{REPLIES}")


def label_files(
    run: Run,
    job: Labeller,
    on_entry: Callable[[Row], None] = lambda entry: None,
    spread: Executor | None = None,
) -> Tally:
    """Label the rows of the input in order. An output file changes only if all goes well."""
    plan, tally = _plan(run, job), Tally()
    items, replies = plan.read(), replies_beside(run.out)
    is_live = not journaled(run.out, resume=run.resume) and job.method.soft is not None
    with (
        stream_sink(run.out if is_live else None, keep=False) as stream,
        plan.open_entries() as sink,
        _tending(replies),
        closing(_entries(job, items, sink, replies, spread)) as entries,
    ):
        for entry in entries:
            stream.append(entry.get("rows", ()))
            tally.add(entry)
            on_entry(entry)
        if not is_live:
            run.write(_rows(sink, job), sink)
    return tally


def likely_labelling_cost(run: Run, job: Labeller, on_problem: Callable[[str], None]) -> Cost:
    return _plan(run, job).likely_cost(job.likely_cost, on_problem)


def _entries(
    job: Labeller, items: Iterator[Item], sink: Sink, replies: Path | None, spread: Executor | None
) -> Generator[Row, None, None]:
    most = BATCH_ROWS if job.method.takes_batches else 1
    tended = _Tended(job, replies)
    return run_job(tended, items, sink, batch_rows=most, cost_of=job.likely_cost, spread=spread)


class _Tended:
    """A job that drops the kept replies once written rows hold them."""

    def __init__(self, job: Labeller, replies: Path | None) -> None:
        self._job, self._replies, self._done = job, replies, 0
        self.made_from = job.made_from

    def process(self, items: Sequence[Item]) -> list[Row]:
        if self._done >= BATCH_ROWS:  # until then, the broken run's last replies may be waiting
            _discard(self._replies)
        self._done += len(items)
        return self._job.process(items)


def _rows(sink: Sink, job: Labeller) -> Iterator[Row]:
    def rows() -> Iterator[Row]:
        return (row for entry in sink.rows() for row in entry.get("rows", ()))

    is_open = job.method.soft is None and job.layout == "trl"
    widen = is_open and any(isinstance(row["labels"][0], float) for row in rows())
    for row in rows():
        yield row | {"labels": list(map(float, row["labels"]))} if widen else row


@contextmanager
def _tending(replies: Path | None) -> Iterator[None]:
    is_new, meter = replies is not None and not replies.exists(), current_meter()
    calls = meter.spent.calls
    try:
        yield
    except BaseException as error:
        if is_new and meter.spent.calls == calls:  # as after a mistyped address
            _discard(replies)
        if replies is not None and replies.is_dir() and not isinstance(error, UsageError):
            error.add_note(f"Replies are kept in {replies}; --resume in one process reuses them.")
        raise
    _discard(replies)


def _discard(replies: Path | None) -> None:
    if replies is not None and replies.exists():
        with writing(replies):
            shutil.rmtree(replies)


def _plan(run: Run, job: Labeller) -> Plan[Item]:
    def deciding() -> dict[str, object]:
        made_by = {name.replace("_", " "): value for name, value in job.made_by.items()}
        del made_by["misstep"]
        return {
            **run_settings(run.files, {}, run.options, run.limit),
            **made_by,
            **policy_weights(job.made_by),
            "--format": job.layout,
            "file of the policy, scorer or labels": [digest(file) for file in job.method.files],
        }

    return Plan(
        run,
        protected=job.method.files,
        read=lambda: read_items(run.files, run.options, run.limit),
        deciding=deciding,
        checks_whole_items=False,
    )
