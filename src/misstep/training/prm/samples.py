"""Training examples as token ids: their encoding, their batches, and the validation metrics.

The split and the batches follow from the data, the seed and the update's number. So a resumed run,
and each of several processes, works them out alike with no saved state.
"""

import hashlib
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from misstep.core import Ranking, Trace, harmonic_f1, logistic
from misstep.models.prm import Declaration, Encoded, Layout
from misstep.training.prm.config import PAIRED, PER_STEP
from misstep.training.prm.examples import WRONG_BELOW, TrainingExample

_MAX_PADDING = 0.1
_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True, slots=True, kw_only=True)
class EncodedExample:
    """A training example as the model's inputs, laid out exactly as in scoring.

    The inputs' positions, end to end, match the targets. A pair has two inputs and one target.
    """

    rows: tuple[Encoded, ...]
    targets: tuple[float, ...]
    weights: tuple[float, ...]
    problem_key: str
    is_pair: bool = False

    @property
    def width(self) -> int:
        return max(len(row.ids) for row in self.rows)

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)

    @property
    def is_flawed(self) -> bool:
        return min(self.targets, default=1) < WRONG_BELOW


@dataclass(slots=True)
class TooLong:
    """Counts of what did not fit in the longest input."""

    left_out: int = 0
    """Traces or pairs of which nothing is learnt."""
    shortened: int = 0
    """Traces whose leading steps are learnt."""
    labels_lost: int = 0
    places: list[str] = field(default_factory=list)
    """The first few."""


def encode_examples(
    examples: Iterable[TrainingExample],
    layout: Layout,
    declaration: Declaration,
    limit: int,
    *,
    whole: bool,
) -> tuple[list[EncodedExample], TooLong]:
    """Encode the examples that fit. With `whole`, each has one target, for its whole traces."""
    samples, too_long = [], TooLong()
    for example in examples:
        if whole:
            rows, targets = _whole(example, layout, limit)
        elif declaration.scope == "prefix":
            rows, targets = _each_prefix(example, layout, limit)
        else:
            rows, targets = _each_step(example, layout, limit)
        if lost := sum(target is not None for target in example.targets) - len(targets):
            too_long.labels_lost += lost
            too_long.shortened += bool(targets)
            too_long.left_out += not targets
            if len(too_long.places) < 5:
                too_long.places.append(example.place)
        if targets:
            samples.append(
                EncodedExample(
                    rows=tuple(rows),
                    targets=tuple(targets),
                    weights=(1.0,) * len(targets),
                    problem_key=example.problem_key,
                    is_pair=len(example.traces) == 2,
                )
            )
    return samples, too_long


_RowsAndTargets = tuple[list[Encoded], list[float]]


def _whole(example: TrainingExample, layout: Layout, limit: int) -> _RowsAndTargets:
    """The whole traces or nothing, since an outcome says nothing about part of a trace."""
    rows = []
    for trace in example.traces:
        row = layout.fit(trace, limit)
        if len(row.positions) != (len(trace.steps) if layout.marks_steps else 1):
            return [], []
        rows.append(replace(row, positions=row.positions[-1:], starts=row.starts[:1]))
    return rows, [target for target in example.targets if target is not None]


def _each_step(example: TrainingExample, layout: Layout, limit: int) -> _RowsAndTargets:
    """One input, which ends at the last label, since later steps cannot affect the loss."""
    row = layout.fit(example.traces[0], limit)
    labelled = {p: y for p, y in zip(row.positions, example.targets, strict=False) if y is not None}
    ids = row.ids[: max(labelled, default=0) + 1]
    return [Encoded(ids, tuple(labelled))], list(labelled.values())


def _each_prefix(example: TrainingExample, layout: Layout, limit: int) -> _RowsAndTargets:
    rows, targets = [], []
    for count, target in enumerate(example.targets, 1):
        if target is not None:
            row = layout.fit(_prefix(example.traces[0], count), limit)
            if not row.positions:
                break
            rows.append(row)
            targets.append(target)
    return rows, targets


def _prefix(trace: Trace, count: int) -> Trace:
    return replace(trace, steps=trace.steps[:count])


def fingerprint_of(samples: Iterable[EncodedExample]) -> str:
    """A hash of the input, which checkpoints store. Its text is spelt out so that it stays."""
    digest = hashlib.sha256()
    for one in samples:
        rows = ", ".join(
            f"Encoded(ids={row.ids}, positions={row.positions}, starts={row.starts}, "
            f"segments={row.segments}, given={row.given})"
            for row in one.rows
        )
        text = (
            f"Sample(rows=({rows}{',' * (len(one.rows) == 1)}), targets={one.targets}, "
            f"weights={one.weights}, problem_key={one.problem_key!r}, is_pair={one.is_pair})"
        )
        digest.update(text.encode())
    return digest.hexdigest()


def split_by_problem(
    samples: Sequence[EncodedExample], share: float, seed: int
) -> tuple[list[EncodedExample], list[EncodedExample]]:
    """The training and the validation samples. Each side gets a problem, if there are two."""
    keys = sorted(
        {sample.problem_key for sample in samples},
        key=lambda key: hashlib.sha256(f"{seed}/{key}".encode()).digest(),
    )
    count = min(max(round(share * len(keys)), 1), len(keys) - 1) if share else 0
    held = set(keys[:count])
    return (
        [sample for sample in samples if sample.problem_key not in held],
        [sample for sample in samples if sample.problem_key in held],
    )


def class_weights(samples: Sequence[EncodedExample], *, even_traces: bool) -> tuple[float, float]:
    """The weights that give good and wrong targets half of an epoch's loss each."""
    kinds = _kinds(samples, even_traces)
    good = wrong = 0.0
    for kind in kinds:
        drawn = min(map(len, kinds)) / len(kind)
        good += drawn * sum(sum(sample.targets) for sample in kind)
        wrong += drawn * sum(1 - target for sample in kind for target in sample.targets)
    if not good or not wrong:
        return 1.0, 1.0
    return (good + wrong) / (2 * good), (good + wrong) / (2 * wrong)


def weighted(samples: Sequence[EncodedExample], good: float, wrong: float) -> list[EncodedExample]:
    return [
        replace(sample, weights=tuple(y * good + (1 - y) * wrong for y in sample.targets))
        for sample in samples
    ]


def _kinds(samples: Sequence[EncodedExample], even_traces: bool) -> list[list[EncodedExample]]:
    flawed = [sample for sample in samples if sample.is_flawed]
    clean = [sample for sample in samples if not sample.is_flawed]
    return [flawed, clean] if even_traces and flawed and clean else [list(samples)]


class BatchSchedule:
    """The batch of each update.

    With `even_traces`, an epoch has all of the rarer of flawed and clean samples, and as many of
    the others, which take turns from one epoch to the next.
    """

    def __init__(
        self, samples: Sequence[EncodedExample], *, batch_size: int, seed: int, even_traces: bool
    ) -> None:
        self._kinds = _kinds(samples, even_traces)
        for kind in self._kinds:
            random.Random(seed).shuffle(kind)
        self._batch_size, self._seed = batch_size, seed
        self._drawn = min(map(len, self._kinds))
        self.updates_per_epoch = math.ceil(self._drawn * len(self._kinds) / batch_size)
        self._epoch = -1
        self._order: list[EncodedExample] = []

    def batch(self, update: int) -> list[EncodedExample]:
        """The samples of an update, which counts from 0."""
        epoch, index = divmod(update, self.updates_per_epoch)
        if epoch != self._epoch:
            turns = range(epoch * self._drawn, (epoch + 1) * self._drawn)
            self._order = [kind[turn % len(kind)] for kind in self._kinds for turn in turns]
            random.Random(f"{self._seed}/{epoch}").shuffle(self._order)
            self._epoch = epoch
        # Even sizes, as a last batch of one or two samples would give a very noisy update.
        start, end = (i * len(self._order) // self.updates_per_epoch for i in (index, index + 1))
        return self._order[start:end]


def passes(samples: Sequence[EncodedExample], tokens: int) -> Iterator[list[int]]:
    """The indices of the samples in each forward pass: at most `tokens`, a tenth of them padding.

    A sample is never divided, so a pass of one sample may be over both limits.
    """
    group: list[int] = []
    rows = real = 0
    for index in sorted(range(len(samples)), key=lambda index: -samples[index].width):
        sample = samples[index]
        if group:
            padded = (rows + len(sample.rows)) * samples[group[0]].width
            filled = real + len(sample.rows) * sample.width
            if padded > tokens or padded - filled > _MAX_PADDING * padded:
                yield group
                group, rows, real = [], 0, 0
        group.append(index)
        rows += len(sample.rows)
        real += len(sample.rows) * sample.width
    if group:
        yield group


@dataclass(frozen=True, slots=True, kw_only=True)
class ValidationMetrics:
    """A reward model's metrics on the validation problems. One that is undefined is None."""

    loss: float
    accuracy: float
    """The share of labels, or of pairs, that the model gets right."""
    auroc: float | None = None
    f1: float | None = None
    """ProcessBench's first-error F1, at a threshold of 0.5."""
    best_threshold: float | None = None
    best_f1: float | None = None
    """The highest F1 at any threshold, which is `best_threshold`."""

    def __str__(self) -> str:
        named = {"loss": self.loss, "accuracy": self.accuracy, "AUROC": self.auroc, "F1": self.f1}
        return "  ".join(f"{name} {n:.4f}" for name, n in named.items() if n is not None)


def validation_metrics(
    samples: Sequence[EncodedExample], values: NDArray[np.float64], loss: float, objective: str
) -> ValidationMetrics:
    """The metrics of `values`, which are the log-odds of all the samples' targets, end to end."""
    if objective in PAIRED:
        return ValidationMetrics(loss=loss, accuracy=float((np.sign(values) + 1).mean() / 2))
    scores = logistic(values)
    good = np.array([target >= WRONG_BELOW for sample in samples for target in sample.targets])
    accuracy = float(((scores >= 0.5) == good).mean())
    auroc = Ranking(values, good).auroc(np.ones(len(values)))
    edges = np.cumsum([len(sample.targets) for sample in samples])[:-1]
    traces = list(zip(np.split(scores, edges), np.split(good, edges), strict=True))
    f1_at = _f1_by_threshold(traces) if objective in PER_STEP else None
    if f1_at is None:
        return ValidationMetrics(loss=loss, accuracy=accuracy, auroc=auroc)
    best = max(f1_at, key=lambda threshold: (f1_at[threshold], -abs(threshold - 0.5)))
    return ValidationMetrics(
        loss=loss,
        accuracy=accuracy,
        auroc=auroc,
        f1=f1_at[0.5],
        best_threshold=best,
        best_f1=f1_at[best],
    )


def _f1_by_threshold(
    traces: list[tuple[NDArray[np.float64], NDArray[np.bool_]]],
) -> dict[float, float] | None:
    found, passed = [], []
    for scores, good in traces:
        error = len(good) if good.all() else int(np.argmin(good))
        is_clear = scores[:error].min(initial=np.inf) >= _THRESHOLDS
        if good.all():
            passed.append(is_clear)
        else:
            found.append(is_clear & (scores[error] < _THRESHOLDS))
    if not found or not passed:
        return None
    rates = zip(_THRESHOLDS, np.mean(found, axis=0), np.mean(passed, axis=0), strict=True)
    return {float(t): harmonic_f1(float(a), float(b)) or 0.0 for t, a, b in rates}
