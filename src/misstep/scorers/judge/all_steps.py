"""One long critique that marks every step, after ThinkPRM (arXiv 2504.16828).

The judge is then asked whether the whole solution passes, and P(Yes) against P(No), averaged over
the critiques, is ThinkPRM's score for the trace. Here it is the last step's score, so the aggregate
`last` gives it. Departures: the marks, which are only text there, are the other steps' scores, and
the last step's too without log-probabilities; the judge is not trained; the prompt is ours.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from misstep.core.budget import Cost
from misstep.core.verdict import Verdict
from misstep.scorers.judge.questions import NoAnswer, ask_each
from misstep.scorers.judge.reply import Reply
from misstep.scorers.judge.styles import (
    ASK_FOR_WORD,
    ASK_FOR_YES,
    Style,
    ask_for_probabilities,
    follow_up,
    with_follow_ups,
)
from misstep.scorers.judge.verdicts import (
    ASK_FOR_FIX,
    STEP_WORD,
    WORD_FORMS,
    answers_own_question,
    opinion,
    vote,
    word_score,
)

_FORMS = (*WORD_FORMS, STEP_WORD)
_HEADING = re.compile(r"^[ #*_-]{0,9}step ?(\d{1,6})\b[*_:.) ]{0,5}", re.IGNORECASE | re.MULTILINE)
_WHOLE = f"Does the whole solution so far pass? {ASK_FOR_YES}"
_UNMARKED = Verdict(None, reason="the judge stopped at an earlier fault")


class _Marked(NamedTuple):
    text: str
    verdicts: list[Verdict]


class AllSteps(Style):
    sees_later_steps = True
    max_tokens = 2048
    likely_reply = 700
    asks_about_whole = True

    def for_agents(self) -> Style:
        return _AllTurns(self.judging)

    def request(self, step: int) -> str:
        return (
            f"Judge every step in order, up to step {step}. Open each with a line that starts with "
            f'"Step" and its number, and analyse it. {ASK_FOR_FIX} Close each with {ASK_FOR_WORD}.'
        )

    def likely_cost(self, questions: Sequence[str]) -> Cost:
        cost = super().likely_cost(questions)
        return with_follow_ups(cost) if self.asks_about_whole else cost

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        model, votes, prompts = self.judging.model, self.judging.votes, self.prompts(questions)
        readers = [partial(_read, steps=count) for count in steps for _ in range(votes)]
        critiques = ask_each(model, prompts, readers, forms=_FORMS)
        closing = {
            i: follow_up(prompts[i], critique.text, _WHOLE)
            for i, critique in enumerate(critiques)
            if self.asks_about_whole and not isinstance(critique, NoAnswer)
        }
        chances = dict(
            zip(closing, ask_for_probabilities(model, list(closing.values())), strict=True)
        )
        results = []
        for number, count in enumerate(steps):
            own = range(number * votes, (number + 1) * votes)
            marks = [
                [critique] * count if isinstance(critique, NoAnswer) else critique.verdicts
                for critique in critiques[own.start : own.stop]
            ]
            verdicts = [vote(on_step) for on_step in zip(*marks, strict=True)]
            if known := [chance for i in own if isinstance(chance := chances.get(i), float)]:
                verdicts[-1] = _with_chance(verdicts[-1], fmean(known))
            results.append(verdicts)
        return results


class _AllTurns(AllSteps):
    """A verdict on the whole would blame the last step for a fault that the agent got over."""

    asks_about_whole = False

    def request(self, step: int) -> str:
        return f"{super().request(step)} Go on to the last step, even after one that fails."


def _with_chance(last: Verdict, chance: float) -> Verdict:
    agrees = last.score is not None and (last.score < 0.5) == (chance < 0.5)
    reason = last.reason if agrees else f"the judge gives the whole trace a chance of {chance:.2g}"
    parts = {**last.parts, "mark": last.score}
    return replace(last, score=chance, abstention=None, reason=reason, parts=parts, failure="")


def _read(reply: Reply, *, steps: int) -> _Marked | None:
    """A mark on every step, or on every step up to a fault."""
    found: dict[int, Verdict] = {}
    by_form = [reply.matches(form) for form in _FORMS]
    by_form = [[mark for mark in marks if reply.is_sealed(mark)] for marks in by_form] + by_form
    current, opened = 0, 0
    for step, start, body, end in _sections(reply.text, by_form, steps):
        inside = (
            [m for m in marks if start < m.end() <= end and not answers_own_question(m, start)]
            for marks in by_form
        )
        # The first, because a verdict on the whole solution may follow the last step's.
        mark = next((marks[0] for marks in inside if marks), None)
        # An analysis may speak of a step that has its mark, or repeat the trace's own numbering.
        if step not in found or (mark and mark.re is STEP_WORD and current in found):
            current, opened = step, body
        elif current in found:
            continue
        if mark:
            span = max(mark.start() - opened, 0), max(mark.end() - opened, 0)
            found[current] = opinion(word_score(mark), reply.text[opened:end], span)
    verdicts = [found.get(step, _UNMARKED) for step in range(1, steps + 1)]
    first_doubt = next((verdict for verdict in verdicts if verdict.score != 1), None)
    return None if first_doubt is _UNMARKED else _Marked(reply.text, verdicts)


def _sections(
    text: str, by_form: list[list[re.Match[str]]], steps: int
) -> list[tuple[int, int, int, int]]:
    """Each step's number, and where its heading starts, its analysis starts, and that ends."""
    if headings := list(_HEADING.finditer(text)):
        ends = [heading.start() for heading in headings[1:]] + [len(text)]
        return [(int(h[1]), h.start(), h.end(), end) for h, end in zip(headings, ends, strict=True)]
    # With no headings, only a mark for each step says which is which.
    ends = [mark.end() for mark in next((marks for marks in by_form if len(marks) == steps), [])]
    starts = [0, *ends]
    return [(i + 1, starts[i], starts[i], end) for i, end in enumerate(ends)]
