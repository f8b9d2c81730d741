"""`--method scorer`: a scorer's verdicts as labels. A step on which it abstains gets none."""

from collections.abc import Sequence
from dataclasses import replace

from misstep.core.budget import Cost
from misstep.core.contract import takes_batches
from misstep.core.errors import UsageError
from misstep.core.failures import is_undecided
from misstep.core.scored import ScoredStep, ScoredTrace, Status
from misstep.core.trace import Example, Trace
from misstep.data.runner.paths import small_digests
from misstep.data.stored.labels import LabelledTrace
from misstep.scorers.column import showing_columns
from misstep.scorers.portable import is_plain_program
from misstep.training.labels.contrast import Contrast
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome

_NO_SCORES = LeftOut("for which the scorer has no scores")
_FAILED = LeftOut("on which the scorer failed before any error")
_UNCONFIRMED = LeftOut("meant for a pair, whose new step the judge did not write or confirm")


class FromScorer(Method):
    is_free = False

    def __init__(self, flags: Flags) -> None:
        kind = flags.kind_of_labels("hard", "soft")
        self._recipe = recipe = flags.recipe_of(flags.scorers)
        info = recipe.scorer.info
        if kind == "soft" and not 0 <= info.range[0] < info.range[1] <= 1:
            raise UsageError(
                f"soft labels run from 0 to 1, but scorer {info.name} from {info.range[0]:g} to "
                f"{info.range[1]:g}; use --labels hard"
            )
        if kind == "soft" and flags.threshold is not None:
            raise UsageError("--threshold makes scores hard, so it goes with --labels hard")
        self._contrast = Contrast(recipe.scorer, flags.seed) if flags.contrast else None
        self.soft, self.files = kind == "soft", recipe.files
        self.takes_batches = takes_batches(recipe.scorer)
        self.is_plain_program = is_plain_program(recipe)
        self.settings = {
            "labels": kind,
            "scorer": info.name,
            "meaning": str(info.meaning),
            **({} if self.soft else {"threshold": recipe.threshold}),
            **({"reads_references": True} if info.reads_references else {}),
            **({"files": small_digests(recipe.files)} if recipe.files else {}),
            **({"run_code": True} if recipe.run_code else {}),
            **({"contrast": True, "seed": flags.seed} if flags.contrast else {}),
        }

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        usable = {
            i: one for i, one in enumerate(examples) if self._recipe.has_scores(self._seen(one))
        }
        labelled = self._labelled(usable)
        more = self._counterparts(usable, labelled)
        outcomes: dict[int, Outcome] = dict.fromkeys(usable, _FAILED)
        outcomes |= {index: [one, *more.get(index, ())] for index, one in labelled.items()}
        return [outcomes.get(index, _NO_SCORES) for index in range(len(examples))]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        traces = list(filter(self._recipe.has_scores, map(self._seen, examples)))
        cost = self._recipe.likely_cost(traces)
        if self._contrast is not None and traces:
            one_step = len(traces) / sum(len(trace.steps) for trace in traces)
            cost += self._contrast.likely_cost(traces) + cost.times(one_step)
        return cost

    def _seen(self, example: Example) -> Trace:
        return example.trace_for(reads_references=self._recipe.scorer.info.reads_references)

    def _labelled(self, examples: dict[int, Example]) -> dict[int, LabelledTrace]:
        with showing_columns(examples.values()):
            results = self._recipe.score(list(map(self._seen, examples.values())))
        return {
            index: LabelledTrace(
                example.trace,
                tuple(map(self._label, scored.steps)),
                answer=example.answer,
                reasons=[step.reason for step in scored.steps],
                step_details={
                    "step_scores": [step.score for step in scored.steps],
                    "critiques": [step.critique for step in scored.steps],
                    "suggestions": [step.suggestion for step in scored.steps],
                },
            )
            for (index, example), scored in zip(examples.items(), results, strict=True)
            if not _hides_first_error(scored)
        }

    def _label(self, step: ScoredStep) -> float | None:
        if step.score is None or is_undecided(step):
            return None
        if self.soft:
            return step.score
        return float(step.status not in (Status.FAULT, Status.CORRECTED))

    def _counterparts(
        self, examples: dict[int, Example], labelled: dict[int, LabelledTrace]
    ) -> dict[int, list[LabelledTrace | LeftOut]]:
        """A new step is kept only if the scorer, not told what it is for, rules the other way."""
        if self._contrast is None:
            return {}
        written = self._contrast.write(labelled)
        drafts = {i: replace(examples[i], trace=trace) for i, trace in written.items() if trace}
        found: dict[int, list[LabelledTrace | LeftOut]] = {i: [_UNCONFIRMED] for i in written}
        for index, new in self._labelled(drafts).items():
            last, was_wrong = len(new.labels) - 1, labelled[index].first_error is not None
            if new.labels[last] is not None and new.first_error == (None if was_wrong else last):
                found[index] = [replace(new, variant="contrast")]
        return found


def _hides_first_error(scored: ScoredTrace) -> bool:
    """Labels with such a gap would be read as a clean trace, or as a later first error."""
    for step in scored.steps:
        if is_undecided(step):
            return True
        if step.status in (Status.FAULT, Status.CORRECTED):
            break
    return False
