"""Contrastive pairs: a judge rewrites one step, so that a right and a wrong one share a prefix."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from misstep.core.budget import Cost
from misstep.core.errors import UsageError
from misstep.core.language import Completion, Ending, Prompt, derive_seed
from misstep.core.scorer import Scorer
from misstep.core.text.thinking import reply_of
from misstep.core.trace import Step, Trace
from misstep.data.stored.labels import LabelledTrace
from misstep.models.language.cache import CachedModel
from misstep.scorers.combine.veto import Veto
from misstep.scorers.judge.prompts import (
    QUOTES_ARE_MATERIAL,
    has_turns,
    quote,
    quote_problem,
    quote_run,
)
from misstep.scorers.judge.questions import cost_of
from misstep.scorers.judge.scorer import Judge

_MEND = "Step {number} is wrong. Write it again so that it is right, changing as little as you can."
_SPOIL = (
    "Step {number} is right. Write it again with one mistake that a careful solver might make, "
    "and do not point the mistake out."
)
_FORM = "Keep its length and style. Put the new step, and nothing else, between <step> and </step>."
_NEW_STEP = re.compile(r"<step>((?:(?!<step>).)*?)</step>", re.DOTALL)
_MAX_TOKENS, _LIKELY_REPLY = 1024, 100


def _new_step(reply: Completion) -> str:
    found = [] if reply.ending == Ending.LENGTH else _NEW_STEP.findall(reply_of(reply.text))
    return "".join(found[-1:]).strip()


class Contrast:
    def __init__(self, scorer: Scorer, seed: int) -> None:
        while isinstance(scorer, Veto):
            scorer = scorer.scorer
        if not isinstance(scorer, Judge):
            raise UsageError("--contrast needs a model that can write steps: --scorer judge:MODEL")
        self._judging, self._seed = scorer.judging, seed

    def write(self, labelled: Mapping[int, LabelledTrace]) -> dict[int, Trace | None]:
        """Each prefix with its new step, or None if the reply held none. Agents' runs get none."""
        places = {key: at for key, one in labelled.items() if (at := self._place(one)) is not None}
        prompts = [
            self._prompt(labelled[key].trace, at, _reason(labelled[key], at))
            for key, at in places.items()
        ]
        model = self._judging.model
        if isinstance(model, CachedModel):
            model = model.keeping_only(lambda _, reply: bool(_new_step(reply)))
        replies = model.complete(prompts) if prompts else []
        written: dict[int, Trace | None] = {}
        for (key, at), reply in zip(places.items(), replies, strict=True):
            trace, text = labelled[key].trace, _new_step(reply)
            is_new = text.split() not in ([], trace.steps[at].text.split())
            new = replace(trace, steps=(*trace.steps[:at], Step(text)), is_open=True)
            written[key] = new if is_new else None
        return written

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        plain = (trace for trace in traces if not has_turns(trace))
        return cost_of([self._prompt(t, len(t.steps) // 2, None) for t in plain], _LIKELY_REPLY)

    def _place(self, one: LabelledTrace) -> int | None:
        """The first error, or else any labelled step."""
        steps = [index for index, label in enumerate(one.labels) if label is not None]
        if has_turns(one.trace) or not steps:
            return None
        chance = random.Random(derive_seed(self._seed, one.trace.id, one.trace.problem))
        return chance.choice(steps) if one.first_error is None else one.first_error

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
