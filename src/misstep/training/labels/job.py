"""The `label` job: files of traces in, a label file out.

A source row may give several rows or none, so `OUT.partial` has one entry for each source row,
which holds its rows. `OUT` is written from the entries once all are there.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from misstep.core import Cost, Example, Listener, UsageError, current_meter, setting
from misstep.data import BadRow, SourcedExample
from misstep.data.containers import is_on_disk
from misstep.data.runner import (
    BATCH_ROWS,
    REPLIES,
    Executor,
    Item,
    Plan,
    Row,
    Run,
    Sink,
    digest,
    journaled,
    keep_all_but,
    policy_weights,
    read_items,
    retry_failed,
    run_job,
    run_settings,
    stored_key,
    stream_sink,
    working_files,
    writing,
)
from misstep.data.stored import trace_sha256
from misstep.models import keeping_replies
from misstep.training.labels.config import LabelConfig
from misstep.training.labels.method import SCORER_FAILED, LabelMethod, LabelOutcome, LeftOut
from misstep.training.labels.rows import labelled_by, to_row

_MAX_NAMED = 10
"""How many of the traces that are left out for one reason are named in a warning."""


@dataclass(slots=True)
class LabelSummary:
    """The counts of a run, which include the rows of the run that it resumed."""

    traces: int = 0
    bad_rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    """The written `rows`, and the `flawed` among them; their `steps`, and the `labelled` ones."""

    def add(self, entry: Row) -> None:
        if "error" in entry:
            self.bad_rows += 1
            return
        self.traces += 1
        self.left_out.update(entry["left_out"])
        self.counts.update(entry["counts"])


class Labeller:
    """Turns a batch of input rows into entries of the partial file, in any process."""

    def __init__(self, name: str, method: LabelMethod, layout: str = "trl") -> None:
        self.method, self.layout = method, layout
        self.made_by = labelled_by(name, method.settings)

    def process(self, items: Sequence[Item]) -> list[Row]:
        outcomes = iter(self.method.label(_examples(items)))
        return [
            {"error": str(item)} if isinstance(item, BadRow) else self._entry(item, next(outcomes))
            for item in items
        ]

    def made_from(self, row: Row, item: Item) -> bool:
        if isinstance(item, BadRow):
            return row.get("error") == str(item)
        return row.get("source") == _source(item.example) and not _has_failed(row)

    def likely_cost(self, items: Sequence[Item]) -> Cost:
        return self.method.likely_cost(_examples(items))

    def _entry(self, item: SourcedExample, outcome: LabelOutcome) -> Row:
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


def _has_failed(entry: Row) -> bool:
    return SCORER_FAILED.why in entry.get("left_out", ())


def replies_beside(out: Path | None) -> Path | None:
    """The folder for completions that no finished row holds yet; see `keeping_replies`."""
    file = journaled(out, resume=False)
    return file and Path(f"{working_files(file)[0]}.{REPLIES}")


class LabelJob:
    """The `label` job of one config."""

    def __init__(self, config: LabelConfig, listener: Listener) -> None:
        reading = config.read_options()
        self.run = config.run_over(config.traces, reading, listener, limit=config.limit)
        with keeping_replies(replies_beside(self.run.out)):
            self.labeller = _labeller_of(config)
        self._executor = self.run.executor(
            partial(_labeller_of, config),
            is_plain_program=self.labeller.method.is_plain_program,
        )
        self._has_policy, self._left_out = config.policy is not None, Counter[str]()

    def estimate(self) -> Cost:
        return self._likely_cost(self.run.listener.warn)

    def estimate_first(self) -> Cost:
        """The estimate to show before a run. It is empty for a free method or a piped input."""
        if self.labeller.method.is_free or not all(map(is_on_disk, self.run.files)):
            return Cost()
        return self._likely_cost(lambda bad_row: None)

    def label(self) -> LabelSummary:
        with ExitStack() as stack:
            if self._has_policy:
                from misstep.models.policies import restoring_global_rngs

                stack.enter_context(restoring_global_rngs())
            return label_files(self.run, self.labeller, self._report, self._executor)

    def _likely_cost(self, on_bad_row: Callable[[str], None]) -> Cost:
        return _plan(self.run, self.labeller).likely_cost(self.labeller.likely_cost, on_bad_row)

    def _report(self, entry: Row) -> None:
        listener = self.run.listener
        listener.advance()
        if "error" in entry:
            listener.warn(entry["error"])
        for why in entry.get("left_out", ()):
            self._left_out[why] += 1
            if self._left_out[why] <= _MAX_NAMED:
                listener.warn(
                    f"{entry['place']} (id {entry['source'][0]}): left out, a trace {why}"
                )


def _labeller_of(config: LabelConfig) -> Labeller:
    return Labeller(config.method, config.build_method(), config.format)


def label_files(
    run: Run,
    labeller: Labeller,
    on_entry: Callable[[Row], None] = lambda entry: None,
    executor: Executor | None = None,
) -> LabelSummary:
    """Label the rows of the input in order. An output file changes only if all goes well.

    A resumed run tries again the traces that were left out because a scorer failed on them.
    """
    plan, summary, method = _plan(run, labeller), LabelSummary(), labeller.method
    items, replies = plan.read(), replies_beside(run.out)
    is_stream = not journaled(run.out, resume=run.resume) and run.out is not None
    is_live = is_stream and method.soft is not None
    with (
        stream_sink(run.out if is_live else None, keep=False) as stream,
        plan.open_entries() as sink,
        _cleaning_up(replies),
    ):
        retry_failed(sink, _has_failed)
        entries = run_job(
            _Pruning(labeller, replies),
            items,
            sink,
            batch_rows=BATCH_ROWS if method.takes_batches else 1,
            cost_of=labeller.likely_cost,
            executor=executor,
        )
        with closing(entries):
            for entry in entries:
                stream.append(entry.get("rows", ()))
                summary.add(entry)
                _count_verdict(entry, method)
                on_entry(entry)
        if not is_live:
            run.write(_rows(sink, labeller), sink)
        has_gaps = summary.left_out[SCORER_FAILED.why] and current_meter().verdicts.broken.total()
        if has_gaps and summary.counts["rows"]:
            keep_all_but(sink, _has_failed)
    return summary


def _count_verdict(entry: Row, method: LabelMethod) -> None:
    """A clean row shows that its scorers work, even if a resumed run gets no new verdict."""
    counts, verdicts = entry.get("counts", {}), current_meter().verdicts
    if counts.get("rows", 0) > counts.get("flawed", 0):
        for name in method.scorer_names:
            verdicts.decided[name] = verdicts.decided[name] or 1


class _Pruning:
    """A labeller that drops the kept completions once written rows hold them."""

    def __init__(self, labeller: Labeller, replies: Path | None) -> None:
        self._labeller, self._replies, self._done = labeller, replies, 0
        self.made_from = labeller.made_from

    def process(self, items: Sequence[Item]) -> list[Row]:
        if self._done >= BATCH_ROWS:  # until then, a broken run's completions may be needed
            _discard(self._replies)
        self._done += len(items)
        return self._labeller.process(items)


def _rows(sink: Sink, labeller: Labeller) -> Iterator[Row]:
    """The entries' rows. If labels were copied and any is soft, all become floats."""

    def rows() -> Iterator[Row]:
        return (row for entry in sink.rows() for row in entry.get("rows", ()))

    is_open = labeller.method.soft is None and labeller.layout == "trl"
    widen = is_open and any(isinstance(row["labels"][0], float) for row in rows())
    for row in rows():
        yield row | {"labels": list(map(float, row["labels"]))} if widen else row


@contextmanager
def _cleaning_up(replies: Path | None) -> Iterator[None]:
    """Remove the kept completions after a run, unless a resumed one can use them."""
    is_new, meter = replies is not None and not replies.exists(), current_meter()
    calls = meter.spent.calls
    try:
        yield
    except BaseException as error:
        if is_new and meter.spent.calls == calls:  # as after a mistyped address
            _discard(replies)
        if replies is not None and replies.is_dir() and not isinstance(error, UsageError):
            error.add_note(
                f"Replies are kept in {replies}; {setting('resume')} in one process reuses them."
            )
        raise
    _discard(replies)


def _discard(replies: Path | None) -> None:
    if replies is not None and replies.exists():
        with writing(replies):
            shutil.rmtree(replies)


def _plan(run: Run, labeller: Labeller) -> Plan[Item]:
    def fingerprint() -> dict[str, object]:
        made_by = {name.replace("_", " "): value for name, value in labeller.made_by.items()}
        del made_by["misstep"]
        return {
            **run_settings(run.files, {}, run.options, run.limit),
            **made_by,
            **policy_weights(labeller.made_by),
            stored_key("format"): labeller.layout,
            "file of the policy, scorer or labels": [
                digest(file) for file in labeller.method.files
            ],
        }

    return Plan(
        run,
        protected=labeller.method.files,
        read=lambda: read_items(run.files, run.options, run.limit),
        fingerprint=fingerprint,
        checks_whole_items=False,
    )
