"""The outcome against the group's mean, and each step's own reward as it is.

Step rewards are neither centred nor scaled. Centring fault penalties would lift every other step
above 0, and so pay for padding; scaling would let one trace's padding change all the penalties.
Nor is the outcome divided by its std, which would drown the penalties in its noise.
"""

import re
from collections.abc import Iterator

import numpy as np

from misstep.core.verdict import Evidence
from misstep.credit.group import Group, Rollout, tokens_of
from misstep.credit.signals import ByToken, Floats, Rewards

# The tokens that spell what a scorer refuted, such as the 86 of `14 × 6 = 86`.
#
# A penalty on a whole step also falls on the choice to attempt it. A policy that often errs then
# learns to skip steps, or to garble them until nothing can be checked. A penalty on the claimed
# value
# alone leaves only one way out, which is to claim another.


_RELATION = re.compile(
    r"[=≡≈<>≤≥≠]|\\(?:equiv|approx|[lg]eq?|[lg]t|neq?)(?![a-z])|\b(?:is|are|equals|gives)\b"
)


def bearers(group: Group) -> Floats:
    """For each written token, 1 if it bears its step's verdict.

    All the tokens of a step do, unless the step has evidence.
    """
    responses = map(tokens_of, group.rollouts)
    pairs = zip(responses, group.rollouts, strict=True)
    marked = group.of_written([tokens.within(_claims(rollout)) for tokens, rollout in pairs])
    return np.where(group.step_sums(marked)[group.step_of_token] > 0, marked, 1.0)


def claimed_value(text: str, evidence: Evidence) -> tuple[int, int]:
    """Where the refuted value stands in a step. A refuted equation is wrong as a whole."""
    start, end = evidence.span
    is_exact = evidence.tool or evidence.rule  # an `=` in a call or a phrase claims nothing
    if is_exact or _RELATION.search(evidence.found.partition(" (which is ")[0]):
        return start, end
    relations = list(_RELATION.finditer(text, start, end))
    if relations and text[relations[-1].end() : end].strip():
        start = end - len(text[relations[-1].end() : end].lstrip())
    found = re.compile(rf"(?<![\w.]){re.escape(evidence.found)}(?!\w|\.\d)")
    value = found.search(text, start, end) if evidence.found else None
    return value.span() if value else (start, end)


def _claims(rollout: Rollout) -> Iterator[tuple[int, int]]:
    origins = tokens_of(rollout).step_starts
    for origin, step in zip(origins, rollout.scored.steps, strict=False):
        for evidence in step.evidence:
            start, end = claimed_value(step.text, evidence)
            yield origin + start, origin + end


# The outcome against the group's mean, and each step's own reward as it is.


def direct(group: Group, rewards: Rewards, *, focus: bool = True) -> Floats | ByToken:
    """With `focus`, what a refuted step gets for its verdict falls only on the refuted value."""
    outcomes, own = rewards.traces.centred()[group.owners], rewards.steps.values
    if (verdicts := rewards.verdicts) is None or not focus:
        return group.plus_tokens(outcomes + own, rewards)
    base = outcomes + (own - verdicts)
    return spread_verdicts(group, rewards, base, on_step=verdicts, on_value=verdicts)


def spread_verdicts(
    group: Group, rewards: Rewards, base: Floats, *, on_step: Floats, on_value: Floats
) -> Floats | ByToken:
    """`base` plus `on_value` on the tokens of a refuted value, or `on_step` on a whole step."""
    sampled = group.has_tokens and all(rollout.tokens for rollout in group.rollouts)
    if not (sampled and any(step.evidence for step in group.steps)):
        return group.plus_tokens(base + on_step, rewards)
    places, bears = group.step_of_token, bearers(group)
    is_narrowed = group.step_sums(1 - bears) > 0
    tokens = base[places] + np.where(is_narrowed, on_value, on_step)[places] * bears
    if rewards.tokens is None:
        return ByToken(tokens, base + on_step)
    return ByToken(tokens + rewards.tokens.values)
