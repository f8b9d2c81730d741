"""The rollouts of one problem, with their steps laid end to end in one array."""

import math
import numbers
import reprlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from misstep.core import (
    UNVERIFIED,
    Abstention,
    InputError,
    ScoredStep,
    ScoredTrace,
    Status,
    UsageError,
)
from misstep.credit.signals import ByToken, Flags, Floats, Indices, Rewards, Signal
from misstep.credit.tokens import Tokens
from misstep.credit.traits import Count, Number, adapter, complaint
from misstep.models import TokenModel

RIGHT = 0.5
"""An outcome or a total reward of at least this counts as right."""

_CANCELLED = 1e-12
_BLAMED = frozenset({Status.FAULT, Status.CORRECTED})
_BLANK = ScoredStep(
    text="",
    start=None,
    end=None,
    score=None,
    status=Status.ABSTAINED,
    reason="",
    abstention=Abstention.NOTHING_TO_CHECK,
    evidence=(),
    depends_on=(),
    corrected_in=None,
    parts={},
)


@dataclass(frozen=True, slots=True)
class Rollout:
    """One sampled response: its scored trace, and what else is known of it."""

    scored: ScoredTrace
    outcome: float | None = None
    """True, False or any reward for the final result. None if there is no way to tell."""
    _: KW_ONLY
    cut_off: bool = False
    """It was stopped at a length limit, so its outcome counts as 0 at most."""
    reference: str | None = None
    """The reference answer."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The columns that parts read, as in a scored row's `input`."""
    tokens: Tokens | None = None
    """What was sampled. With it, credit is also given by token."""

    def __post_init__(self) -> None:
        if not isinstance(self.scored, ScoredTrace):
            raise InputError(f"a rollout holds a ScoredTrace, not {reprlib.repr(self.scored)}")
        if self.outcome is not None and not is_finite(self.outcome):
            shown = reprlib.repr(self.outcome)
            raise refusal(self, f"the outcome must be a finite number or None, not {shown}")
        if self.tokens is None:
            return
        if not isinstance(self.tokens, Tokens):
            raise refusal(self, f"tokens must be credit.Tokens, not {reprlib.repr(self.tokens)}")
        if self.tokens.steps.max(initial=0) >= len(steps_of(self)):
            raise refusal(self, "its tokens were placed in more steps than it has")


def is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)


def refusal(rollout: Rollout, cause: str) -> InputError:
    """An error about a rollout, which names its trace."""
    name = rollout.scored.trace.id
    return InputError(cause if name == "" else f"trace {name}: {cause}")


def steps_of(rollout: Rollout) -> tuple[ScoredStep, ...]:
    """A rollout's steps. An empty response has one blank step, or it would escape all blame."""
    return rollout.scored.steps or (_BLANK,)


def text_of(rollout: Rollout) -> str:
    """A rollout's text, joined from its steps.

    A scored trace keeps only the width of a gap between steps, so a wide one becomes a blank line.
    """
    steps = steps_of(rollout)
    pieces = [steps[0].text]
    for before, step in pairwise(steps):
        gap = None if before.end is None or step.start is None else step.start - before.end
        pieces += ["\n\n" if gap is None or gap > 1 else " " * gap, step.text]
    return "".join(pieces)


def tokens_of(rollout: Rollout) -> Tokens:
    if rollout.tokens is None:
        raise refusal(rollout, "this method reads its tokens; give every Rollout its `tokens`")
    return rollout.tokens


def outcome_of(rollout: Rollout) -> float | None:
    if rollout.outcome is None:
        return None
    return min(float(rollout.outcome), 0.0) if rollout.cut_off else float(rollout.outcome)


def is_blamed(step: ScoredStep) -> bool:
    """Whether a step is a fault, or could not be read, so that a fault may hide in it."""
    return step.status in _BLAMED or step.abstention in UNVERIFIED


def cell(rollout: Rollout, column: str, annotation: Any) -> Any:
    """A column's value as the annotated type. Tables spell numbers and lists as text."""
    if column not in rollout.fields:
        known = reprlib.repr(list(rollout.fields))
        raise refusal(rollout, f"it has no column {column!r}; its columns are {known}")
    value = rollout.fields[column]
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    try:
        return adapter(annotation).validate_python(value)
    except ValidationError as failure:
        if isinstance(value, str):
            with suppress(ValidationError):
                return adapter(annotation).validate_json(value.strip() or "null")
        raise refusal(rollout, f"column {column!r}: {complaint(failure)}") from None


def step_cells(rollout: Rollout, column: str, annotation: Any, blank: Any) -> list[Any]:
    """A column with an item for each step. `blank` is the item of an empty response."""
    items, count = cell(rollout, column, list[annotation]), len(rollout.scored.steps)
    if len(items) != count:
        raise refusal(rollout, f"column {column!r} has {len(items)} items for {count} steps")
    return list(items) or [blank]


class Group:
    """One problem's rollouts, with the arithmetic that rewards and advantages share.

    An array over its steps holds those of the first trace, then the second's, and so on.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        rollouts: Sequence[Rollout] | None = None,
        update: int = 0,
        policy: TokenModel | None = None,
    ) -> None:
        self._rollouts, self.update, self._policy = rollouts, update, policy
        self.memo: dict[Hashable, Any] = {}
        """What one part got from the policy and another may want too."""
        self.after_gates: list[Callable[[Flags], None]] = []
        """Each is called with the rollouts that were kept, once they have their credit."""
        self.size = len(lengths)
        self.spans = [slice(*pair) for pair in pairwise(accumulate(lengths, initial=0))]
        self.owners: Indices = np.arange(self.size).repeat(lengths)
        """For each step, the index of its trace."""

    @classmethod
    def of(
        cls, rollouts: Sequence[Rollout], update: int, policy: TokenModel | None = None
    ) -> "Group":
        return cls([len(steps_of(rollout)) for rollout in rollouts], rollouts, update, policy)

    def taking(self, keep: Flags) -> "Group":
        return Group.of(list(compress(self.rollouts, keep)), self.update, self._policy)

    @property
    def policy(self) -> TokenModel:
        if self._policy is None:
            raise UsageError("this method asks the policy; give `assign` the rollouts and `policy`")
        return self._policy

    @property
    def rollouts(self) -> Sequence[Rollout]:
        if self._rollouts is None:
            raise UsageError("this advantage reads the traces too; give `assign` the rollouts")
        return self._rollouts

    @cached_property
    def steps(self) -> list[ScoredStep]:
        steps: list[ScoredStep] = []
        for rollout in self.rollouts:
            steps += steps_of(rollout)
        return steps

    @cached_property
    def tokens(self) -> Floats:
        """Each step's length, from the column `step_tokens`, or in words if there is none."""
        if not any("step_tokens" in rollout.fields for rollout in self.rollouts):
            return np.array([len(step.text.split()) for step in self.steps], dtype=np.float64)
        counts = [step_cells(rollout, "step_tokens", Count, 0) for rollout in self.rollouts]
        return np.concatenate(counts, dtype=np.float64)

    @property
    def has_tokens(self) -> bool:
        return any(rollout.tokens is not None for rollout in self._rollouts or ())

    @cached_property
    def by_token(self) -> "Group":
        """The same traces, with each token that the policy wrote as a step."""
        return Group([int(tokens_of(rollout).written.sum()) for rollout in self.rollouts])

    @cached_property
    def step_of_token(self) -> Indices:
        """For each token that the policy wrote, the place of its step in the group's arrays."""
        rows = (tokens_of(rollout).steps for rollout in self.rollouts)
        places = [row[row >= 0] + span.start for row, span in zip(rows, self.spans, strict=True)]
        return np.concatenate(places, dtype=np.intp)

    def of_written(self, rows: Sequence[ArrayLike]) -> Floats:
        """The written tokens' numbers, end to end, from one for every token of each rollout."""
        pairs = zip(rows, map(tokens_of, self.rollouts), strict=True)
        return np.concatenate([np.asarray(row, np.float64)[own.written] for row, own in pairs])

    def step_sums(self, tokens: Floats | Flags) -> Floats:
        return np.bincount(self.step_of_token, tokens, self.owners.size).astype(np.float64)

    def by_step(self, rewards: Rewards) -> Rewards:
        """The rewards, with those of tokens added to those of their steps."""
        if (tokens := rewards.tokens) is None:
            return rewards
        sums = Signal(self.step_sums(tokens.values), self.step_sums(tokens.given) > 0)
        weight = max(rewards.steps.weight, tokens.weight)
        return Rewards(rewards.traces, replace(rewards.steps.plus(sums, 1.0), weight=weight))

    def plus_tokens(self, steps: Floats, rewards: Rewards) -> Floats | ByToken:
        """These advantages, and for each token its own reward as it is."""
        if rewards.tokens is None:
            return steps
        return ByToken(steps[self.step_of_token] + rewards.tokens.values)

    def sums(self, steps: Floats | Flags) -> Floats:
        return np.bincount(self.owners, steps, self.size).astype(np.float64)

    def totals(self, rewards: Rewards) -> Signal:
        """Each trace's own reward plus those of its steps."""
        given = rewards.traces.given.copy()
        given[self.owners[rewards.steps.given]] = True
        values = rewards.traces.values + self.sums(rewards.steps.values)
        # Terms that cancel, as potentials do, leave a rounding error that z would blow up.
        terms = np.abs(rewards.traces.values) + self.sums(np.abs(rewards.steps.values))
        values[np.abs(values) < _CANCELLED * terms] = 0
        return Signal(values, given, problems=rewards.traces.problems)

    def on_last_steps(self, traces: Floats) -> Floats:
        steps = np.zeros(self.owners.size)
        steps[[span.stop - 1 for span in self.spans]] = traces
        return steps

    def following(self, steps: Floats) -> Floats:
        """For each step the next one's number, and 0 after a trace's end."""
        shifted = np.roll(steps, -1)
        shifted[[span.stop - 1 for span in self.spans]] = 0
        return shifted

    def sums_to_end(self, steps: Floats, discount: float = 1.0) -> Floats:
        """For each step, its own number plus the discounted ones after it in its trace."""
        sums = steps[::-1].copy()
        for span in self.spans:
            own = sums[steps.size - span.stop : steps.size - span.start]
            if discount == 1:
                np.add.accumulate(own, out=own)
            else:
                own[:] = list(accumulate(own.tolist(), lambda later, now: now + discount * later))
        return sums[::-1]


def prefix_values(group: Group, column: str | None, initial: float) -> Floats:
    """The value of the prefix before each step, for shaping and temporal differences.

    It is read from `column`, or else it is `initial` and then the score of the step before. An
    abstention leaves the value as it was, but a step that could not be read leaves at most 0.
    """
    values: list[float] = []
    for rollout in group.rollouts:
        if column is not None:
            values += step_cells(rollout, column, Number, initial)
            continue
        value = initial
        for step in steps_of(rollout):
            values.append(value)
            if step.score is not None:
                value = step.score
            elif step.abstention in UNVERIFIED:
                value = min(value, 0.0)
    return np.array(values, dtype=np.float64)
