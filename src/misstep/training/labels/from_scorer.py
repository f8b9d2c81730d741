"""Labels from a scorer's verdicts. A step on which the scorer abstains gets none.

With `contrast`, a judge also rewrites one step, so that a right and a wrong one share a prefix.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from misstep.core import (
    Completion,
    Cost,
    Ending,
    Example,
    Prompt,
    ScoredStep,
    ScoredTrace,
    Scorer,
    Status,
    Step,
    Trace,
    UsageError,
    derive_seed,
    is_undecided,
    setting,
)
from misstep.core.text import reply_of
from misstep.data.runner import small_digests
from misstep.data.stored import LabelledTrace
from misstep.models import CachedModel
from misstep.scorers import (
    QUOTES_ARE_MATERIAL,
    Judge,
    Veto,
    cost_of,
    has_turns,
    quote,
    quote_problem,
    quote_run,
)
from misstep.training.labels.config import LabelOptions
from misstep.training.labels.method import SCORER_FAILED, LabelMethod, LabelOutcome, LeftOut

if TYPE_CHECKING:
    from misstep.models.policies import OpenPolicy

_MEND = "Step {number} is wrong. Write it again so that it is right, changing as little as you can."
_SPOIL = (
    "Step {number} is right. Write it again with one mistake that a careful solver might make, "
    "and do not point the mistake out."
)
_FORM = "Keep its length and style. Put the new step, and nothing else, between <step> and </step>."
_NEW_STEP = re.compile(r"<step>((?:(?!<step>).)*?)</step>", re.DOTALL)
_MAX_TOKENS, _LIKELY_TOKENS = 1024, 100
_NO_SCORES = LeftOut("for which the scorer has no scores")
_UNCONFIRMED = LeftOut("meant for a pair, whose new step the judge did not write or confirm")


class FromScorer(LabelMethod):
    """A scorer's verdicts as labels."""

    def __init__(self, options: LabelOptions, policy: "OpenPolicy | None" = None) -> None:
        kind = options.kind_of_labels
        self._scorer = loaded = options.load_scorer()
        info = loaded.info
        if kind == "soft" and not 0 <= info.range[0] < info.range[1] <= 1:
            raise UsageError(
                f"soft labels run from 0 to 1, but scorer {info.name} from {info.range[0]:g} to "
                f"{info.range[1]:g}; use {setting('labels', 'hard')}"
            )
        self._contrast = _Contrast(loaded.scorer, options.seed) if options.contrast else None
        self.soft, self.files, self.scorer_names = kind == "soft", loaded.files, [info.name]
        self.takes_batches = loaded.takes_batches
        self.is_free = self.is_plain_program = loaded.is_plain_program
        self.settings = {
            "labels": kind,
            "scorer": info.name,
            "meaning": str(info.meaning),
            **({} if self.soft else {"threshold": loaded.threshold}),
            **({"reads_references": True} if info.reads_references else {}),
            **({"files": small_digests(loaded.files)} if loaded.files else {}),
            **({"run_code": True} if loaded.run_code else {}),
            **({"contrast": True, "seed": options.seed} if options.contrast else {}),
        }

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        usable = {
            i: one
            for i, one in enumerate(examples)
            if self._scorer.has_scores(self._scorer.trace_of(one))
        }
        labelled = self._labelled(usable)
        more = self._counterparts(usable, labelled)
        outcomes: dict[int, LabelOutcome] = dict.fromkeys(usable, SCORER_FAILED)
        outcomes |= {index: [one, *more.get(index, ())] for index, one in labelled.items()}
        return [outcomes.get(index, _NO_SCORES) for index in range(len(examples))]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        traces = list(filter(self._scorer.has_scores, map(self._scorer.trace_of, examples)))
        cost = self._scorer.likely_cost(traces)
        if self._contrast is not None and traces:
            one_step = len(traces) / sum(len(trace.steps) for trace in traces)
            cost += self._contrast.likely_cost(traces) + cost.times(one_step)
        return cost

    def _labelled(self, examples: dict[int, Example]) -> dict[int, LabelledTrace]:
        results = self._scorer.score(list(map(self._scorer.trace_of, examples.values())))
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
        """The rewritten traces whose new step the scorer, told nothing, rules the other way."""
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
    """Whether the scorer failed before any error. The labels would then hide the first one."""
    for step in scored.steps:
        if is_undecided(step):
            return True
        if step.status in (Status.FAULT, Status.CORRECTED):
            break
    return False


def _new_step(completion: Completion) -> str:
    found = (
        [] if completion.ending == Ending.LENGTH else _NEW_STEP.findall(reply_of(completion.text))
    )
    return "".join(found[-1:]).strip()


class _Contrast:
    """Has a judge mend the first wrong step of a trace, or spoil a step of a clean one."""

    def __init__(self, scorer: Scorer, seed: int) -> None:
        while isinstance(scorer, Veto):
            scorer = scorer.scorer
        if not isinstance(scorer, Judge):
            raise UsageError(
                f"{setting('contrast')} needs a model that can write steps: "
                f"{setting('scorer', 'judge:MODEL')}"
            )
        self._judging, self._seed = scorer.judging, seed

    def write(self, labelled: Mapping[int, LabelledTrace]) -> dict[int, Trace | None]:
        """Each prefix with its new step, or None if the judge wrote none. Runs are skipped."""
        places = {key: at for key, one in labelled.items() if (at := self._place(one)) is not None}
        prompts = [
            self._prompt(labelled[key].trace, at, _reason(labelled[key], at))
            for key, at in places.items()
        ]
        model = self._judging.model
        if isinstance(model, CachedModel):
            model = model.keeping_only(lambda _, completion: bool(_new_step(completion)))
        completions = model.complete(prompts) if prompts else []
        written: dict[int, Trace | None] = {}
        for (key, at), completion in zip(places.items(), completions, strict=True):
            trace, text = labelled[key].trace, _new_step(completion)
            is_new = text.split() not in ([], trace.steps[at].text.split())
            new = replace(trace, steps=(*trace.steps[:at], Step(text)), is_open=True)
            written[key] = new if is_new else None
        return written

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        plain = (trace for trace in traces if not has_turns(trace))
        return cost_of([self._prompt(t, len(t.steps) // 2, None) for t in plain], _LIKELY_TOKENS)

    def _place(self, one: LabelledTrace) -> int | None:
        """The step to rewrite: the first error, or else any labelled step."""
        steps = [index for index, label in enumerate(one.labels) if label is not None]
        if has_turns(one.trace) or not steps:
            return None
        rng = random.Random(derive_seed(self._seed, one.trace.id, one.trace.problem))
        return rng.choice(steps) if one.first_error is None else one.first_error

    def _prompt(self, trace: Trace, at: int, fault: str | None) -> Prompt:
        blocks = [
            f"You rewrite one step of a solution. {QUOTES_ARE_MATERIAL}",
            quote_problem(trace),
            quote_run(trace.steps[: at + 1]),
            *([] if fault is None else [quote("fault that was found", fault)]),
            f"{(_SPOIL if fault is None else _MEND).format(number=at + 1)} {_FORM}",
        ]
        return self._judging.prompts("\n\n".join(blocks), max_tokens=_MAX_TOKENS)[0]


def _reason(one: LabelledTrace, at: int) -> str | None:
    return None if one.first_error is None else one.reasons[at]
