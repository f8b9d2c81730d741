"""`--method consensus`: the traces on which two sources put the first error at the same step.

This is Qwen's consensus filtering (arXiv 2501.07301), which compares hard rollout labels with a
judge. Departures: a source may be any scorer or a label file; and a later step on which the two
differ gets no label.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from misstep.core.budget import Cost
from misstep.core.errors import InputError, UsageError
from misstep.core.language import derive_seed
from misstep.core.trace import Example, Trace
from misstep.data.layouts.labels import Neutral
from misstep.data.layouts.row import Labels
from misstep.data.reader import read_examples
from misstep.data.records import BadRow
from misstep.data.runner.paths import small_digests
from misstep.data.stored.labels import NEUTRAL, WRONG_BELOW, LabelledTrace
from misstep.training.labels.from_scorer import FromScorer
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome
from misstep.training.labels.rollouts import Rollouts

DISAGREE = LeftOut("on whose first error the sources disagree")
_SILENT = LeftOut("of which one source labels no step")


class Consensus(Method):
    def __init__(self, flags: Flags) -> None:
        count = len(flags.labels_from) + len(flags.scorers) + (flags.policy is not None)
        if count != 2:
            raise UsageError(
                f"--method consensus compares two sources, not {count}; each --scorer, each "
                "--labels-from FILE and the rollouts of --policy is one. For the input's own "
                "labels, name it in --labels-from too"
            )
        if flags.policy is None and (flags.n or flags.max_steps):
            raise UsageError("-n and --max-steps go with --policy")
        if not flags.scorers and flags.threshold is not None:
            raise UsageError("--threshold goes with --scorer")
        hard = replace(flags, labels="hard")
        # The cheaper goes first, and what it leaves out is not put to the other.
        self._sources: list[Method] = [
            *map(_LabelFile, flags.labels_from),
            *(FromScorer(replace(hard, scorers=[spec])) for spec in flags.scorers),
            *([Rollouts(hard)] if flags.policy else []),
        ]
        first, second = self._sources
        self.settings = {"first": dict(first.settings), "second": dict(second.settings)}
        self.files = [*first.files, *second.files]
        self.is_free = first.is_free and second.is_free
        self.takes_batches = first.takes_batches and second.takes_batches

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        firsts = list(map(_only, self._sources[0].label(examples)))
        left = [x for x, one in zip(examples, firsts, strict=True) if not isinstance(one, LeftOut)]
        seconds = map(_only, self._sources[1].label(left))
        return [one if isinstance(one, LeftOut) else agreed(one, next(seconds)) for one in firsts]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        return sum((source.likely_cost(examples) for source in self._sources), Cost())


def agreed(first: LabelledTrace, second: LabelledTrace | LeftOut) -> Outcome:
    if isinstance(second, LeftOut):
        return second
    if first.first_error != second.first_error:
        return DISAGREE
    blank = [""] * len(first.labels)
    reasons = zip(first.reasons or blank, second.reasons or blank, strict=True)
    critiques = zip(*(x.step_details.get("critiques", blank) for x in (first, second)), strict=True)
    return [
        replace(
            first,
            labels=tuple(map(_joined, first.labels, second.labels)),
            reasons=["; ".join(filter(None, pair)) for pair in reasons],
            step_details={"critiques": ["\n\n".join(filter(None, pair)) for pair in critiques]},
        )
    ]


def _joined(one: float | None, other: float | None) -> float | None:
    given = [label for label in (one, other) if label is not None]
    if len(rulings := {float(label >= WRONG_BELOW) for label in given}) != 1:
        return None
    return NEUTRAL if any(isinstance(label, Neutral) for label in given) else rulings.pop()


def _only(outcome: Outcome) -> LabelledTrace | LeftOut:
    one = outcome if isinstance(outcome, LeftOut) else outcome[0]
    is_silent = isinstance(one, LabelledTrace) and all(label is None for label in one.labels)
    return _SILENT if is_silent else one


class _LabelFile(Method):
    """A row is found by its id and steps, so that labels for another split never fit."""

    def __init__(self, path: Path) -> None:
        self._labels: dict[tuple[str, int], Labels] = {}
        for item in read_examples(path):
            if isinstance(item, BadRow):
                raise InputError(f"--labels-from: {item}")
            trace, labels = item.example.trace, item.example.labels
            if labels is not None and self._labels.setdefault(_key(trace), labels) != labels:
                raise InputError(f"{item.place}: the id {trace.id} came before with other labels")
        if not self._labels:
            raise InputError(f"--labels-from: no row of {path} has step labels")
        self.files, self.settings = [path], {"files": small_digests([path])}
        self._name = path.name

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        return [self._look_up(example) for example in examples]

    def _look_up(self, example: Example) -> Outcome:
        if (labels := self._labels.get(_key(example.trace))) is None:
            return LeftOut(f"whose id and steps are not in {self._name}")
        reasons = ["" if label is None else f"labelled in {self._name}" for label in labels]
        return [LabelledTrace(example.trace, labels, answer=example.answer, reasons=reasons)]


def _key(trace: Trace) -> tuple[str, int]:
    return str(trace.id), derive_seed([step.text.split() for step in trace.steps])
