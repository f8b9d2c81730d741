"""Rewards for tasks that ask for a special response: a self-assessment, a verdict or one step.

Each reads the tags or the box that the prompt asked for. Every search here takes linear time.
"""

import re
from difflib import SequenceMatcher
from typing import Annotated, Literal

from pydantic import Field

from misstep.core.text import markers, reply_of
from misstep.credit.group import Group, Rollout, cell, outcome_of, refusal, text_of
from misstep.credit.signals import Signal
from misstep.credit.traits import Share, Size, Text, Traits

_NUMBER = r"\s*(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*"
_CONFIDENCE = re.compile(_NUMBER)
_GUESS = re.compile(rf"[\[(]?{_NUMBER},{_NUMBER}[\])]?")
_PCL_TAGS = ("think", "answer", "evaluation", "reward")


@Traits(per="trace", reads_outcomes=True)
def rlcr(group: Group, *, form: Literal["paper", "code"] = "paper") -> Signal:
    """RLCR (arXiv 2507.16806): correctness less the Brier score of a stated confidence.

    It is the paper's R = c − (q − c)², or the 1 + R/2 of its code. Only the `<confidence>` tag is
    required here, and a response without one gets the lowest reward.
    """
    return Signal.of([_calibrated(rollout, form) for rollout in group.rollouts])


@Traits(per="trace", reads_outcomes=True)
def pcl(group: Group) -> Signal:
    """Post-Completion Learning (arXiv 2507.20252): accuracy + format + consistency.

    The response ends with its own guess at the first two. Unlike the authors' code, we count 0/0 as
    no error, so an honest admission is not punished. Their supervised losses are no part of this.
    """
    return Signal.of([_self_evaluated(rollout) for rollout in group.rollouts])


def _calibrated(rollout: Rollout, form: str) -> float | None:
    if (correct := _accuracy(rollout)) is None:
        return None
    stated = _CONFIDENCE.fullmatch(tagged(text_of(rollout), "confidence") or "")
    if not stated or (confidence := float(stated[1])) > 1:
        return -1.0 if form == "paper" else 0.0
    reward = correct - (confidence - correct) ** 2
    return reward if form == "paper" else 1 + reward / 2


def _self_evaluated(rollout: Rollout) -> float | None:
    if (correct := _accuracy(rollout)) is None:
        return None
    text = text_of(rollout)
    truth = correct, float(_in_order(text, _PCL_TAGS))
    if not (guess := _GUESS.fullmatch(tagged(text, "reward") or "")):
        return sum(truth)
    pairs = zip(truth, map(float, guess.groups()), strict=True)
    errors = [abs(true - said) / max(true, said) for true, said in pairs if true != said]
    return sum(truth) + 1 - sum(errors) / 2


def _accuracy(rollout: Rollout) -> float | None:
    outcome = outcome_of(rollout)
    if outcome is not None and not 0 <= outcome <= 1:
        raise refusal(rollout, f"this reward needs an outcome from 0 to 1, not {outcome:g}")
    return outcome


_BOXED = re.compile(r"\\boxed\{\s*(?:\\text\w{0,2}\{)?\s*(positive|negative)\s*\}", re.IGNORECASE)
_LABELS = {
    **dict.fromkeys(("positive", "true", "1", "1.0"), "positive"),
    **dict.fromkeys(("negative", "false", "0", "0.0"), "negative"),
}
_WINNERS = {"a": "A", "b": "B", "model_a": "A", "model_b": "B"}
_TAIL_CHARS = 80


@Traits(per="trace")
def stepwiser(
    group: Group,
    *,
    column: Text | None = None,
    rule: Literal["abs-q", "rel-ratio", "rel-effective"] | None = None,
    gamma: Size = 0.8,
    alpha: Size = 1.0,
    n: Annotated[int, Field(ge=1, le=10**6)] = 4,
) -> Signal:
    """StepWiser (arXiv 2508.19229): 1 for a judge's boxed Positive or Negative that is the label.

    With a `rule`, the column holds the success rates before and after the judged step. The paper
    leaves open Rel-Ratio's label when the rate was 0 before the step; we take Abs-Q's. Classes are
    not balanced here.
    """

    def label(rollout: Rollout) -> str:
        if rule is None:
            return _label(rollout, column, _LABELS, "Positive or Negative")
        before, after = cell(rollout, column or "success_rates", tuple[Share, Share])
        margin = {
            "abs-q": after,
            "rel-ratio": after - gamma * before,
            "rel-effective": after + alpha * ((1 - before) ** n - (1 - after) ** n),
        }[rule]
        return "positive" if margin > 0 else "negative"

    said = [["", *_BOXED.findall(text_of(one))][-1].lower() for one in group.rollouts]
    return Signal.of([word == label(one) for word, one in zip(said, group.rollouts, strict=True)])


@Traits(per="trace")
def rm_r1(group: Group, *, column: Text | None = None) -> Signal:
    """RM-R1 (arXiv 2505.02387): ±1 for the winner that a judge names in its last 80 characters."""
    rewards = []
    for rollout in group.rollouts:
        tail = text_of(rollout)[-_TAIL_CHARS:]
        named = [name for name in "AB" if f"<answer>[[{name}]]</answer>" in tail]
        rewards.append(1.0 if named == [_label(rollout, column, _WINNERS, "A or B")] else -1.0)
    return Signal.of(rewards)


def _label(rollout: Rollout, column: str | None, spellings: dict[str, str], wanted: str) -> str:
    given = rollout.reference if column is None else cell(rollout, column, object)
    if (word := str(given).strip().lower()) not in spellings:
        place = "the reference answer, or a column=NAME," if column is None else repr(column)
        raise refusal(rollout, f"{place} must hold the label, {wanted}")
    return spellings[word]


MAX_STEP_CHARS = 4_000
"""Matching takes quadratic time or worse. A longer step of the policy's is badly formed."""
_Expert = Annotated[Text, Field(max_length=MAX_STEP_CHARS)]


@Traits(per="trace")
def srl(group: Group, *, column: Text = "expert_step") -> Signal:
    """Supervised RL (arXiv 2510.25992): the policy thinks, then writes one step like an expert's.

    The reward is difflib's ratio, 2M / (|a| + |b|), and −1 for a bad format. The paper leaves open
    whether characters or tokens are matched; we match characters. The opening `<think>` may be
    missing, since many chat templates write it. A wrong step can score high.
    """
    return Signal.of(
        [_similarity(text_of(one), cell(one, column, _Expert)) for one in group.rollouts]
    )


def _similarity(response: str, expert: str) -> float:
    step, closings = reply_of(response), sum(not marker.opens for marker in markers(response))
    if not step or closings != 1 or len(step) > MAX_STEP_CHARS:
        return -1.0
    return SequenceMatcher(None, step, expert.strip(), autojunk=False).ratio()


def tagged(text: str, tag: str) -> str | None:
    """What the last `<tag>…</tag>` holds."""
    before, closing, _ = text.rpartition(f"</{tag}>")
    _, opening, content = before.rpartition(f"<{tag}>")
    return content.strip() if opening and closing else None


def _in_order(text: str, tags: tuple[str, ...]) -> bool:
    """Whether each of the tags opens and closes once, and one after the other."""
    marks = [mark for tag in tags for mark in (f"<{tag}>", f"</{tag}>")]
    places = [text.find(mark) for mark in marks]
    return all(text.count(mark) == 1 for mark in marks) and places == sorted(places)
