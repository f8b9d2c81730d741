"""Training examples: labelled traces as they are read, and what each objective learns from them.

An example is a trace with targets, or a pair of a better and a worse trace.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, product
from pathlib import Path

from misstep.core import Example, InputError, Trace, counted, problem_key, setting
from misstep.data import BadRow, ReadOptions, SourcedExample, describe, is_blank, read_examples
from misstep.data.answers import is_correct
from misstep.data.layouts import Labels, Neutral, Row, names, per_step
from misstep.models import setting_of, turns_of
from misstep.training.pairs.candidates import at_most, forks
from misstep.training.prm.config import NEUTRAL_LABELS, PAIRED, PER_STEP, TrainOptions

WRONG_BELOW = 0.5
_OUTCOMES = ("correct", "is_correct", "final_answer_correct", "correctness", "outcome")
_MAYBE_OUTCOMES = ("label", "reward", "rewards", "score", "scores")
"""These names have other uses too, so only a plain yes or no counts."""
_MAX_BAD_ROWS_SHOWN = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class CorpusTrace:
    """A trace with all that its row says about how good it is."""

    trace: Trace
    place: str
    problem_key: str
    labels: Labels | None
    """With `neutral` and `after_error` applied. None if no step has a label."""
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
    """The traces of all input files, and counts for the model card."""

    traces: list[CorpusTrace] = field(default_factory=list)
    bad_rows: int = 0
    neutral_steps: int = 0


def read_corpus(
    paths: Sequence[str | Path],
    reading: ReadOptions,
    options: TrainOptions,
    warn: Callable[[str], None],
    limit: int | None = None,
) -> Corpus:
    """Read the labelled traces of the files.

    A bad row is an error unless `skip_bad_rows` is set, since hours of training should not rest
    on part of the data by accident.
    """
    corpus, first_bad = Corpus(), None
    for path in paths:
        zeros = _AmbiguousZeros()
        for item in islice(read_examples(path, reading), limit):
            try:
                if isinstance(item, BadRow):
                    raise InputError(item.message)
                corpus.traces.append(_labelled(item, options))
            except InputError as error:
                corpus.bad_rows += 1
                first_bad = first_bad or item.place
                if corpus.bad_rows <= _MAX_BAD_ROWS_SHOWN:
                    warn(f"{item.place}: {error}")
            else:
                labels = item.example.labels or ()
                corpus.neutral_steps += sum(isinstance(label, Neutral) for label in labels)
                zeros.see(item)
        zeros.report(warn)
    if first_bad and not options.skip_bad_rows:
        raise InputError(
            f"{counted(corpus.bad_rows, 'bad row')}, the first at {first_bad}; "
            "nothing was trained. Mend the input, or go on without with "
            f"{setting('skip_bad_rows', True)}"
        )
    if options.after_error != "keep" and any(one.trace.is_agent_run for one in corpus.traces):
        warn(f"{setting('after_error')} does not apply to agent runs, which keep all their labels")
    return corpus


def _labelled(item: SourcedExample, options: TrainOptions) -> CorpusTrace:
    example, row = item.example, Row(dict(item.example.fields))
    if example.labels is None:
        # Scoring does without labels that do not fit its split of free text. Training cannot.
        for column in row.filled(*names.STEP_LABELS):
            if isinstance(values := row.structure(column), list):
                per_step(values, len(example.trace.steps), column)
    side = names.canonical(str(example.trace.id).rpartition("/")[2])
    is_side = item.source.get("layout") == "pool" and side in names.PREFERENCE
    return CorpusTrace(
        trace=example.trace,
        place=item.place,
        problem_key=problem_key(example.trace),
        labels=_step_labels(example, options),
        outcome=_stated_outcome(example, row, options.outcome_column),
        answer=example.answer,
        preferred=side == names.PREFERENCE[0] if is_side else None,
    )


def _step_labels(example: Example, options: TrainOptions) -> Labels | None:
    """The step labels to train on. An agent can recover, so its run keeps all of them."""
    after_error = "keep" if example.trace.is_agent_run else options.after_error
    labels: list[float | None] = []
    erred = False
    for label in example.labels or ():
        if erred and after_error != "keep":
            label = 0.0 if after_error == "wrong" else None
        elif isinstance(label, Neutral):
            label = NEUTRAL_LABELS[options.neutral]
        labels.append(label)
        erred = erred or (label is not None and label < WRONG_BELOW)
    return tuple(labels) if any(label is not None for label in labels) else None


def _stated_outcome(example: Example, row: Row, named: str | None) -> float | None:
    if named:
        column, value = row.flagged(named, setting("outcome_column"))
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


class _AmbiguousZeros:
    """Finds a file in which 0 is read both as neutral (beside a -1) and as wrong (elsewhere)."""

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


@dataclass(frozen=True, slots=True)
class TrainingExample:
    """One trace with a target for each step or for the whole, or two of which the first wins."""

    traces: tuple[Trace, ...]
    targets: Labels
    problem_key: str
    place: str


def choose_objective(traces: Sequence[CorpusTrace], asked: str) -> str:
    """The objective that was asked for, or for `auto` the one that the labels suit."""
    if asked != "auto":
        return asked
    if any(trace.preferred is not None for trace in traces):
        return "trace-pairs"
    if labels := {label for trace in traces for label in trace.labels or ()}:
        return "hard" if labels <= {0, 1, None} else "soft"
    if any(trace.outcome is not None for trace in traces):
        return "outcome"
    raise InputError(
        f"no row has labels. Name the column of step labels with {setting('label_column')}, or "
        f"that of outcomes with {setting('outcome_column')}; {setting('objective', 'outcome')} "
        "also learns from reference answers"
    )


def make_examples(
    traces: Sequence[CorpusTrace], objective: str, options: TrainOptions
) -> tuple[list[TrainingExample], Counter[str]]:
    """The examples, and how many traces were left out for each reason."""
    left_out: Counter[str] = Counter()
    if objective in PAIRED:
        examples = list(_pairs(traces, objective, options, left_out))
    else:
        targets_of = _step_targets(objective) if objective in PER_STEP else _outcome_target
        examples = []
        for item in traces:
            if targets := targets_of(item):
                examples.append(
                    TrainingExample((item.trace,), targets, item.problem_key, item.place)
                )
            else:
                left_out["without a label"] += 1
    if not examples:
        named = setting("objective", objective)
        raise InputError(f"nothing to learn from: {named} needs {_need(objective)}")
    return examples, left_out


def _need(objective: str) -> str:
    if objective in PER_STEP:
        return f"step labels; name their column with {setting('label_column')}"
    if objective not in PAIRED:
        return f"outcomes, reference answers or step labels; see {setting('outcome_column')}"
    if objective == "trace-pairs":
        return "rows with chosen and rejected, or a right and a wrong trace of one problem"
    return "rows with chosen and rejected, or traces that part at steps with different labels"


def _step_targets(objective: str) -> Callable[[CorpusTrace], Labels | None]:
    def targets(item: CorpusTrace) -> Labels | None:
        if objective == "hard":
            for label in item.labels or ():
                if label not in (0, 1, None):
                    raise InputError(
                        f"{item.place}: the label {label:g} is soft, and "
                        f"{setting('objective', 'hard')} would have to round it; "
                        f"use {setting('objective', 'soft')} or regression"
                    )
        return item.labels

    return targets


def _outcome_target(item: CorpusTrace) -> Labels | None:
    outcome = _outcome(item)
    return None if outcome is None else (outcome,)


def _outcome(item: CorpusTrace) -> float | None:
    """A trace's outcome: as stated, or else from a preference, the answer or the step labels."""
    if item.outcome is not None:
        return item.outcome
    if item.preferred is not None:
        return float(item.preferred)
    if item.answer and (correct := is_correct(item.trace, item.answer)) is not None:
        return float(correct)
    if item.labels and item.trace.is_agent_run:  # it may have recovered from an earlier fault
        return None if (last := item.labels[-1]) is None else float(last >= WRONG_BELOW)
    if item.labels and (item.is_flawed or item.labels[-1] is not None):
        return float(not item.is_flawed)
    return None


_Pair = tuple[CorpusTrace, CorpusTrace, int | None]
"""The better, the worse, and the index of the step that is compared, if one is."""


def _pairs(
    traces: Sequence[CorpusTrace], objective: str, options: TrainOptions, left_out: Counter[str]
) -> Iterator[TrainingExample]:
    by_step = objective == "step-pairs"
    pairs = list(_stated_pairs(traces, by_step))
    problems = defaultdict(list)
    for item in traces:
        if item.preferred is None:
            problems[item.problem_key, setting_of(item.trace), item.trace.passages].append(item)
    for (key, *_), items in problems.items():
        found = list(_forks(items) if by_step else _right_and_wrong(items))
        pairs += at_most(options.pairs_per_problem, found, seed=options.seed, problem_key=key)
    used = {id(item) for better, worse, _ in pairs for item in (better, worse)}
    if unused := len(traces) - len(used):
        left_out["in no pair"] += unused
    for better, worse, index in pairs:
        end = None if index is None else index + 1
        both = tuple(replace(item.trace, steps=item.trace.steps[:end]) for item in (better, worse))
        yield TrainingExample(both, (1.0,), better.problem_key, better.place)


def _stated_pairs(traces: Sequence[CorpusTrace], by_step: bool) -> Iterator[_Pair]:
    for better, worse in pairwise(traces):
        rows = [(item.place, str(item.trace.id).rpartition("/")[0]) for item in (better, worse)]
        if better.preferred and worse.preferred is False and rows[0] == rows[1]:
            steps = enumerate(zip(_texts(better), _texts(worse), strict=False))
            fork = next((index for index, (one, other) in steps if one != other), None)
            if fork is not None if by_step else _texts(better) != _texts(worse):
                yield better, worse, fork if by_step else None


def _right_and_wrong(items: list[CorpusTrace]) -> Iterator[_Pair]:
    judged = [(item, outcome) for item in items if (outcome := _outcome(item)) is not None]
    right = [item for item, outcome in judged if outcome >= WRONG_BELOW]
    wrong = [item for item, outcome in judged if outcome < WRONG_BELOW]
    for better, worse in product(right, wrong):
        if _texts(better) != _texts(worse):
            yield better, worse, None


def _forks(items: list[CorpusTrace]) -> Iterator[_Pair]:
    """Pairs of steps that follow the same steps and results, and have different labels."""
    for place, branches in forks((item for item in items if item.labels), _as_read):
        index, is_written = divmod(place, 2)
        if not is_written:
            continue  # they part at a tool's result, which was not the policy's choice
        siblings = filter(None, (_first_labelled(branch, index) for branch in branches))
        for (better, high), (worse, low) in product(siblings, repeat=2):
            if high > low:
                yield better, worse, index


def _first_labelled(items: list[CorpusTrace], index: int) -> tuple[CorpusTrace, float] | None:
    for item in items:
        if item.labels and (label := item.labels[index]) is not None:
            return item, label
    return None


def _as_read(item: CorpusTrace) -> list[str]:
    """The texts that the model reads: for each step, what came before it and then the step."""
    return [text for turn in turns_of(item.trace) for text in turn]


def _texts(item: CorpusTrace) -> list[str]:
    return [step.text for step in item.trace.steps]
