"""`--method given`: the labels that the rows have, for writing them in another layout."""

from collections.abc import Mapping, Sequence
from typing import Any

from misstep.core.errors import UsageError
from misstep.core.trace import Example
from misstep.data.layouts.labels import Neutral
from misstep.data.stored.labels import WRONG_BELOW, LabelledTrace, as_written
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome

NO_LABELS = LeftOut("with no step labels")
_WRITTEN_ANEW = ("labels", "neutral", "original", "answer")


class Given(Method):
    def __init__(self, flags: Flags) -> None:
        kind = flags.kind_of_labels("soft", "hard")
        if flags.threshold is not None and kind == "soft":
            raise UsageError("--threshold makes soft labels hard, so it goes with --labels hard")
        if not 0 <= (cut := WRONG_BELOW if flags.threshold is None else flags.threshold) <= 1:
            raise UsageError(f"--threshold must be from 0 to 1, not {flags.threshold}")
        self._cut = cut if kind == "hard" else None
        self.soft = None if flags.layout == "trl" and flags.labels is None else kind == "soft"
        self._is_label_file = flags.layout == "trl"
        self.settings = {"labels": flags.labels, "threshold": self._cut}

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        return [self._label(example) for example in examples]

    def _label(self, example: Example) -> Outcome:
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
        """A label file's own account of how its labels were made, which copying does not change."""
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
