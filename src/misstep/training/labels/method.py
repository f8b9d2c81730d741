"""The interface of a labelling method, and the two methods that only reuse other labels.

`given` copies the labels that the rows have. `consensus` is Qwen's consensus filtering (arXiv
2501.07301), which compares hard rollout labels with a judge. Departures: a source may be any scorer
or a label file; and a later step on which the two differ gets no label.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from misstep.core import Cost, Example, InputError, Trace, UsageError, derive_seed, setting
from misstep.data import BadRow, read_examples
from misstep.data.containers import SPOOL_NAME, is_spooled, name_of
from misstep.data.layouts import Labels, Neutral
from misstep.data.runner import small_digests
from misstep.data.stored import NEUTRAL, WRONG_BELOW, LabelledTrace, as_written
from misstep.training.labels.config import LabelOptions

if TYPE_CHECKING:
    from misstep.models.policies import OpenPolicy

_WRITTEN_ANEW = ("labels", "neutral", "original", "answer")


@dataclass(frozen=True, slots=True)
class LeftOut:
    """Why a trace gets no labels. It is counted and reported, but is not a bad row."""

    why: str
    """Words that can follow "3 traces", such as "with no reference answer"."""


LabelOutcome: TypeAlias = Sequence[LabelledTrace | LeftOut] | LeftOut
"""The rows made from one example. A `LeftOut` among them stands for one that could not be made."""

NO_LABELS = LeftOut("with no step labels")
SCORER_FAILED = LeftOut("on which the scorer failed before any error")
_DISAGREE = LeftOut("on whose first error the sources disagree")
_SILENT = LeftOut("of which one source labels no step")


class LabelMethod(ABC):
    """A way to label examples, built from `LabelOptions` and an open policy or None.

    Its randomness must come only from the seed and the trace. The job keeps every completion of a
    model or a policy, so a method need do nothing to be resumed.
    """

    settings: Mapping[str, Any]
    """All that decides the labels, as JSON. Rows record it, and a resumed run compares it."""
    soft: bool | None = False
    """Whether labels are floats. None if that is known only once all rows have been read."""
    files: Sequence[Path] = ()
    """The files that it reads. A run must not overwrite these, nor resume if they change."""
    scorer_names: Sequence[str] = ()
    """The scorers whose verdicts become its labels."""
    is_free: bool = True
    """False if it may call a model. The input is then read once more, to show the cost first."""
    takes_batches: bool = True
    """False if a batch saves no time, and would only be finished work to lose in a crash."""
    is_plain_program: bool = False
    """Whether it calls no model, so that copies of it can run on every core."""

    @abstractmethod
    def label(self, examples: Sequence[Example]) -> Sequence[LabelOutcome]:
        """One outcome for each example. Several rows of one need distinct `variant`s."""

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        return Cost()


class Given(LabelMethod):
    """The labels that the rows have already, to write them in another layout."""

    def __init__(self, options: LabelOptions, policy: "OpenPolicy | None" = None) -> None:
        is_soft, self._is_label_file = options.kind_of_labels == "soft", options.format == "trl"
        cut = WRONG_BELOW if options.threshold is None else options.threshold
        self._cut = None if is_soft else cut
        self.soft = None if self._is_label_file and options.labels is None else is_soft
        self.settings = {"labels": options.labels, "threshold": self._cut}

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        return [self._label(example) for example in examples]

    def _label(self, example: Example) -> LabelOutcome:
        if example.labels is None:
            return NO_LABELS
        written = (self._is_label_file and as_written(example)) or example.labels
        kept = self._origin(example.fields, sum(label is not None for label in written))
        labels = tuple(
            x if x is None or self._cut is None or isinstance(x, Neutral) else float(x >= self._cut)
            for x in (written if kept else example.labels)
        )
        return [LabelledTrace(example.trace, labels, answer=example.answer, details=kept)]

    def _origin(self, fields: Mapping[str, Any], labelled: int) -> dict[str, Any]:
        """A label file's own record of how its labels were made, which copying keeps."""
        made_by, reasons = fields.get("labelled_by"), fields.get("reasons")
        if (
            not (isinstance(made_by, dict) and isinstance(reasons, list))
            or len(reasons) != labelled
        ):
            return {}
        kept = {name: cell for name, cell in fields.items() if name not in _WRITTEN_ANEW}
        if self._cut is not None:
            kept["labelled_by"] = made_by | {"made_hard_at": self._cut}
        return kept


class Consensus(LabelMethod):
    """The traces on which two sources put the first error at the same step."""

    def __init__(self, options: LabelOptions, policy: "OpenPolicy | None" = None) -> None:
        count = len(options.labels_from) + len(options.scorer) + (policy is not None)
        if count != 2:
            raise UsageError(
                f"{setting('method', 'consensus')} compares two sources, not {count}; each "
                f"{setting('scorer')}, each {setting('labels_from')} FILE and the rollouts of "
                f"{setting('policy')} is one. For the input's own labels, name it in "
                f"{setting('labels_from')} too"
            )
        if policy is None and options.given("n", "max_steps"):
            raise UsageError(
                f"{setting('n')} and {setting('max_steps')} go with {setting('policy')}"
            )

        def hard(method: str, policy: "OpenPolicy | None" = None, **more: Any) -> LabelMethod:
            changes = {"method": method, "labels": "hard", "policy": None, **more}
            return options.model_copy(update=changes).build_method(policy)

        # The cheaper goes first, and what it leaves out is not put to the other.
        self._sources: list[LabelMethod] = [
            *map(_LabelFile, options.labels_from),
            *(hard("scorer", scorer=(spec,)) for spec in options.scorer),
            *([hard("rollouts", policy)] if policy else []),
        ]
        first, second = self._sources
        self.scorer_names = [*first.scorer_names, *second.scorer_names]
        self.settings = {"first": dict(first.settings), "second": dict(second.settings)}
        self.files = [*first.files, *second.files]
        self.is_free = first.is_free and second.is_free
        self.takes_batches = first.takes_batches and second.takes_batches

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        firsts = list(map(_only, self._sources[0].label(examples)))
        left = [x for x, one in zip(examples, firsts, strict=True) if not isinstance(one, LeftOut)]
        seconds = map(_only, self._sources[1].label(left))
        return [one if isinstance(one, LeftOut) else _agreed(one, next(seconds)) for one in firsts]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        return sum((source.likely_cost(examples) for source in self._sources), Cost())


def _agreed(first: LabelledTrace, second: LabelledTrace | LeftOut) -> LabelOutcome:
    if isinstance(second, LeftOut):
        return second
    if first.first_error != second.first_error:
        return _DISAGREE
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


def _only(outcome: LabelOutcome) -> LabelledTrace | LeftOut:
    one = outcome if isinstance(outcome, LeftOut) else outcome[0]
    is_silent = isinstance(one, LabelledTrace) and all(label is None for label in one.labels)
    return _SILENT if is_silent else one


class _LabelFile(LabelMethod):
    """The labels of a file. A row is found by its id and steps, so another split never fits."""

    def __init__(self, path: Path) -> None:
        is_unnamed = is_spooled(path) and path.stem == SPOOL_NAME  # rows from Python
        name = "labels_from" if is_unnamed else name_of(path)
        self._name = Path(name).name
        self._labels: dict[tuple[str, int], Labels] = {}
        for item in read_examples(path):
            if isinstance(item, BadRow):
                raise InputError(f"{setting('labels_from')}: {item}")
            trace, labels = item.example.trace, item.example.labels
            if labels is not None and self._labels.setdefault(_key(trace), labels) != labels:
                raise InputError(f"{item.place}: the id {trace.id} came before with other labels")
        if not self._labels:
            raise InputError(f"{setting('labels_from')}: no row of {name} has step labels")
        [digest] = small_digests([path]).values()
        self.files, self.settings = [path], {"files": {self._name: digest}}

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        return [self._look_up(example) for example in examples]

    def _look_up(self, example: Example) -> LabelOutcome:
        if (labels := self._labels.get(_key(example.trace))) is None:
            return LeftOut(f"whose id and steps are not in {self._name}")
        reasons = ["" if label is None else f"labelled in {self._name}" for label in labels]
        return [LabelledTrace(example.trace, labels, answer=example.answer, reasons=reasons)]


def _key(trace: Trace) -> tuple[str, int]:
    return str(trace.id), derive_seed([step.text.split() for step in trace.steps])
