"""Labelled traces from any file that can be scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from misstep.core.errors import InputError
from misstep.core.keys import problem_key
from misstep.core.printable import counted
from misstep.core.trace import Example, Trace
from misstep.data.layouts import names
from misstep.data.layouts.labels import Neutral, per_step
from misstep.data.layouts.row import Labels, Row
from misstep.data.reader import read_examples
from misstep.data.records import BadRow, ReadOptions, SourcedExample
from misstep.data.values import describe, is_blank
from misstep.training.prm.settings import NEUTRAL_LABELS, Settings

WRONG_BELOW = 0.5
_OUTCOMES = ("correct", "is_correct", "final_answer_correct", "correctness", "outcome")
_MAYBE_OUTCOMES = ("label", "reward", "rewards", "score", "scores")
"""These names have other uses too, so only a plain yes or no counts."""
_BAD_ROWS_SHOWN = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Labelled:
    trace: Trace
    place: str
    problem_key: str
    labels: Labels | None
    """After the settings for neutral steps and for steps after an error. None if none is given."""
    outcome: float | None
    """As stated in a column."""
    answer: str | None
    preferred: bool | None
    """True for a row's `chosen` solution, and False for its `rejected` one."""

    @property
    def is_flawed(self) -> bool:
        return any(label is not None and label < WRONG_BELOW for label in self.labels or ())


@dataclass(slots=True)
class Corpus:
    traces: list[Labelled] = field(default_factory=list)
    bad_rows: int = 0
    neutral_steps: int = 0


def read_corpus(
    paths: Sequence[str | Path],
    options: ReadOptions,
    settings: Settings,
    warn: Callable[[str], None],
    limit: int | None = None,
) -> Corpus:
    """Hours of training should not rest on part of the data by accident, so a bad row stops it."""
    corpus, first_bad = Corpus(), None
    for path in paths:
        ratings = _RatingsInDoubt()
        for item in islice(read_examples(path, options), limit):
            try:
                if isinstance(item, BadRow):
                    raise InputError(item.message)
                corpus.traces.append(_labelled(item, settings))
            except InputError as error:
                corpus.bad_rows += 1
                first_bad = first_bad or item.place
                if corpus.bad_rows <= _BAD_ROWS_SHOWN:
                    warn(f"{item.place}: {error}")
            else:
                labels = item.example.labels or ()
                corpus.neutral_steps += sum(isinstance(label, Neutral) for label in labels)
                ratings.see(item)
        ratings.report(warn)
    if first_bad and not settings.skip_bad_rows:
        raise InputError(
            f"{counted(corpus.bad_rows, 'bad row')}, the first at {first_bad}; "
            "nothing was trained. Mend the input, or go on without with --skip-bad-rows"
        )
    if settings.after_error != "keep" and any(one.trace.is_agent_run for one in corpus.traces):
        warn("--after-error does not apply to agent runs, which keep all their labels")
    return corpus


def _labelled(item: SourcedExample, settings: Settings) -> Labelled:
    example, row = item.example, Row(dict(item.example.fields))
    if example.labels is None:
        # Scoring does without labels that do not fit its split of free text. Training cannot.
        for column in row.filled(*names.STEP_LABELS):
            if isinstance(values := row.structure(column), list):
                per_step(values, len(example.trace.steps), column)
    side = names.canonical(str(example.trace.id).rpartition("/")[2])
    is_side = item.source.get("layout") == "pool" and side in names.PREFERENCE
    return Labelled(
        trace=example.trace,
        place=item.place,
        problem_key=problem_key(example.trace),
        labels=_step_labels(example, settings),
        outcome=_stated_outcome(example, row, settings.outcome_column),
        answer=example.answer,
        preferred=side == names.PREFERENCE[0] if is_side else None,
    )


def _step_labels(example: Example, settings: Settings) -> Labels | None:
    """An agent can recover, so the labels after its first error say what they seem to."""
    after_error = "keep" if example.trace.is_agent_run else settings.after_error
    labels: list[float | None] = []
    erred = False
    for label in example.labels or ():
        if erred and after_error != "keep":
            label = 0.0 if after_error == "wrong" else None
        elif isinstance(label, Neutral):
            label = NEUTRAL_LABELS[settings.neutral]
        labels.append(label)
        erred = erred or (label is not None and label < WRONG_BELOW)
    return tuple(labels) if any(label is not None for label in labels) else None


def _stated_outcome(example: Example, row: Row, flag: str | None) -> float | None:
    if flag:
        column, value = row.flagged(flag, "--outcome-column")
        if (outcome := _as_outcome(value)) is None and not is_blank(value):
            raise InputError(
                f"{describe(value)} in {column!r} is not an outcome; "
                "use true or false, or a number from 0 to 1"
            )
        return outcome
    for column in row.filled(*_OUTCOMES):
        if (outcome := _as_outcome(row.cells[column])) is not None:
            return outcome
    for column in row.filled(*_MAYBE_OUTCOMES) if example.labels is None else ():
        if (outcome := _as_outcome(row.cells[column])) in (0, 1):
            return outcome
    return None


def _as_outcome(value: object) -> float | None:
    try:
        return per_step([value], 1, "")[0]
    except InputError:
        return None


class _RatingsInDoubt:
    """A 0 is neutral beside a -1 and wrong elsewhere, which misreads a file of 1, 0 and -1."""

    def __init__(self) -> None:
        self._has_negative = False
        self._bare_zero: str | None = None

    def see(self, item: SourcedExample) -> None:
        row = Row(dict(item.example.fields))
        for column in row.filled("labels", "step_labels"):
            if isinstance(values := row.structure(column), list):
                if -1 in values:
                    self._has_negative = True
                elif any(value == 0 and value is not False for value in values):
                    self._bare_zero = self._bare_zero or item.place

    def report(self, warn: Callable[[str], None]) -> None:
        if self._has_negative and self._bare_zero:
            warn(
                f"{self._bare_zero}: 0 is read as wrong here, but as neutral in rows with a -1. "
                "If it is always neutral, call the column 'ratings'"
            )
