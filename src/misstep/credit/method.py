"""A method of credit assignment: rewards are summed, gates drop rollouts, an advantage follows."""

import numbers
import reprlib
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misstep.core import InputError, UsageError
from misstep.credit import default
from misstep.credit.group import Group, Rollout
from misstep.credit.parts import (
    ADVANTAGES,
    GATES,
    REWARDS,
    USUAL_ADVANTAGE,
    Kinds,
    Part,
    Spec,
    as_table,
    build_part,
)
from misstep.credit.policy_rewards import with_tokens
from misstep.credit.signals import ByToken, Flags, Floats, Indices, Rewards, Signal
from misstep.models import TokenModel

Numbers: TypeAlias = Sequence[float | None] | Floats
_TOO_LARGE = "the rewards are too large to add up; scale them down"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Credit:
    """The rewards and advantages of one rollout. An empty response counts as one blank step."""

    advantages: Floats
    """One for each step, always finite. Where its tokens differ, it is their mean."""
    trace_reward: float | None
    step_rewards: tuple[float | None, ...]
    dropped_by: str | None
    """The gate that dropped the rollout, whose advantages are then 0."""
    token_advantages: NDArray[np.float32] | None = None
    """One for each of the rollout's `tokens`, if it has them. A masked token has 0."""


class Method:
    """A way to assign credit: some rewards, any gates, and one advantage.

    `Method()` is the default everywhere, and `Method(**table)` is that of a `[credit]` table. Each
    part is `KIND,key=value,...` or a mapping with a `kind`. Without `rewards`, the advantage takes
    its usual ones, and `rewards` without an advantage are taken as they are, by `direct`. A reward
    that can stand alone may be named in place of the advantage.
    """

    def __init__(
        self,
        advantage: Spec | None = None,
        *,
        rewards: Sequence[Spec] | None = None,
        gates: Sequence[Spec] = (),
    ) -> None:
        if advantage is None:
            advantage = default.ADVANTAGE if rewards is None else "direct"
        kind = str(as_table(advantage, "method").get("kind"))
        if kind in USUAL_ADVANTAGE:
            if rewards is not None:
                raise UsageError(f"{kind} is a reward; list it with the others, under an advantage")
            advantage, rewards = USUAL_ADVANTAGE[kind], [advantage]
        named = ADVANTAGES | {name: REWARDS[name] for name in USUAL_ADVANTAGE}
        self.advantage = build_part(advantage, "method", named)
        if rewards is None:
            rewards = self.advantage.traits.usual_rewards
        self.rewards = _build_parts(rewards, "reward", REWARDS)
        self.gates = _build_parts(gates, "gate", GATES)
        if not self.rewards:
            raise UsageError("a method needs at least one reward")

    @property
    def parts(self) -> tuple[Part, ...]:
        return (*self.rewards, *self.gates, self.advantage)

    @property
    def table(self) -> dict[str, Any]:
        """The `[credit]` table that builds this method again."""
        return {
            "rewards": [dict(part.table) for part in self.rewards],
            "gates": [dict(part.table) for part in self.gates],
            "advantage": dict(self.advantage.table),
        }

    @property
    def needs_policy(self) -> bool:
        return any(part.asks_policy for part in self.parts)

    @property
    def reads_outcomes(self) -> bool:
        """Whether any of its rewards reads the outcome."""
        return any(part.traits.reads_outcomes for part in self.rewards)

    @property
    def needs_outcomes(self) -> bool:
        """Whether it reads outcomes, and has no reward for a response without one."""
        return self.reads_outcomes and not any(one.traits.replaces_outcome for one in self.rewards)

    @property
    def focuses(self) -> bool:
        """Whether a penalty falls on the refuted value alone, where the tokens are known."""
        judges = any(part.traits.is_verdict for part in self.rewards)
        return judges and bool(self.advantage.table.get("focus"))

    @property
    def varies_within_steps(self) -> bool:
        """Whether the tokens of one step can get different advantages."""
        traits = [part.traits for part in self.parts]
        return self.focuses or any(one.varies_within_steps or one.per == "token" for one in traits)

    def __repr__(self) -> str:
        return f"Method(**{self.table})"

    def assign(
        self, group: Iterable[Rollout], *, update: int = 0, policy: TokenModel | None = None
    ) -> list[Credit]:
        """Credit for each of one problem's rollouts. Schedules go by `update`, counted from 0."""
        rollouts = list(group)
        if strays := [one for one in rollouts if not isinstance(one, Rollout)]:
            raise InputError(f"a group is a list of Rollouts, not of {reprlib.repr(strays[0])}")
        if not isinstance(update, numbers.Integral) or update < 0:
            raise UsageError(f"the update must be a whole number from 0, not {update!r}")
        if not rollouts:
            return []
        if policy is None and self.needs_policy:
            raise UsageError("this method asks the policy; give `assign` a `policy`")
        if policy is not None and self.needs_policy:
            rollouts = [one if one.tokens else with_tokens(one, policy) for one in rollouts]
        whole = Group.of(rollouts, int(update), policy)
        with np.errstate(all="ignore"):  # an overflow is refused by `_finite`
            rewards = self._summed(whole)
            stepwise = whole.by_step(rewards)
            dropped_by = self._gated(whole, stepwise)
            keep = np.array([gate is None for gate in dropped_by])
            taken = rewards if self.advantage.traits.takes_token_rewards else stepwise
            advantages, written = self._advantages(whole, taken, keep)
            by_token = _by_token(whole, advantages, written)
        for learn in whole.after_gates:
            learn(keep)
        steps = stepwise.steps.listed()
        return [
            Credit(
                advantages=advantages[span],
                trace_reward=reward,
                step_rewards=tuple(steps[span]),
                dropped_by=gate,
                token_advantages=tokens,
            )
            for span, reward, gate, tokens in zip(
                whole.spans, rewards.traces.listed(), dropped_by, by_token, strict=True
            )
        ]

    def from_rewards(
        self,
        step_rewards: Iterable[Numbers],
        trace_rewards: Numbers | None = None,
        *,
        problems: Iterable[Hashable] | None = None,
    ) -> list[Floats]:
        """Each trace's advantages, from rewards that are given as numbers. None is no reward.

        The traces are one group, unless `problems` names each one's. Only the method's advantage is
        used.
        """
        rows, lengths = _rows(step_rewards)
        traces = Signal.empty(len(rows)) if trace_rewards is None else _signal([trace_rewards])
        numbered = np.zeros(len(rows), np.intp) if problems is None else _numbered(problems)
        for what, size in ("trace rewards", traces.values.size), ("problems", numbered.size):
            if size != len(rows):
                raise InputError(f"step rewards for {len(rows)} traces, but {size} {what}")
        if not rows:
            return []
        batch = Group(lengths)
        steps = replace(_signal(rows), problems=numbered[batch.owners])
        with np.errstate(all="ignore"):
            rewards = Rewards(replace(traces, problems=numbered), steps)
            advantages = _finite(self.advantage.function(batch, rewards))
        return [advantages[span] for span in batch.spans]

    def _summed(self, group: Group) -> Rewards:
        traces, steps = Signal.empty(group.size), Signal.empty(group.owners.size)
        tokens: Signal | None = None
        verdicts = np.zeros(group.owners.size)
        for part in self.rewards:
            if not (weight := part.schedule.weight_at(group.update)):
                continue
            if part.traits.per == "trace":
                traces = traces.plus(part.function(group), weight)
            elif part.traits.per == "step":
                steps = steps.plus(own := part.function(group), weight)
                if part.traits.is_verdict:
                    verdicts += weight * own.values
            else:
                tokens = tokens or Signal.empty(group.step_of_token.size)
                tokens = tokens.plus(part.function(group), weight)
        _finite(np.sum([np.abs(one.values).sum() for one in (traces, steps, tokens) if one]))
        return Rewards(traces, steps, tokens, verdicts)

    def _gated(self, group: Group, rewards: Rewards) -> list[str | None]:
        """The gate that drops each rollout, if any. Each sees only what those before it kept."""
        dropped_by: list[str | None] = [None] * group.size
        keep = np.ones(group.size, dtype=bool)
        for part in self.gates:
            if keep.any() and part.schedule.weight_at(group.update):
                passed = part.function(*_kept(group, rewards, keep))
                for index in np.flatnonzero(keep)[~passed]:
                    dropped_by[index], keep[index] = part.kind, False
        return dropped_by

    def _advantages(
        self, group: Group, rewards: Rewards, keep: Flags
    ) -> tuple[Floats, Floats | None]:
        """The advantages of all steps, and of all written tokens if they differ within steps."""
        steps = np.zeros(group.owners.size)
        if not keep.any():
            return steps, None
        advantages = self.advantage.function(*_kept(group, rewards, keep))
        if not isinstance(advantages, ByToken):
            steps[keep[group.owners]] = _finite(advantages)
            return steps, None
        tokens = np.zeros(group.step_of_token.size)
        tokens[keep[group.by_token.owners]] = _finite(advantages.values)
        if advantages.steps is not None:
            steps[keep[group.owners]] = _finite(advantages.steps)
            return steps, tokens
        counts = np.maximum(group.step_sums(np.ones(tokens.size)), 1)
        return _finite(group.step_sums(tokens) / counts), tokens


def _by_token(
    group: Group, steps: Floats, written: Floats | None
) -> list[NDArray[np.float32] | None]:
    rows: list[NDArray[np.float32] | None] = [None] * group.size
    for index, rollout in enumerate(group.rollouts):
        if rollout.tokens is None:
            continue
        owners = rollout.tokens.steps
        rows[index] = row = np.zeros(owners.size, dtype=np.float32)
        if written is None:
            row[owners >= 0] = steps[group.spans[index]][owners[owners >= 0]]
        else:
            row[owners >= 0] = written[group.by_token.spans[index]]
        if not np.isfinite(row).all():
            raise InputError(_TOO_LARGE)
    return rows


def _build_parts(specs: Sequence[Spec], role: str, known: Kinds) -> tuple[Part, ...]:
    if isinstance(specs, str) or not isinstance(specs, Sequence):
        raise UsageError(f"{role}s must be a list, not {reprlib.repr(specs)}")
    return tuple(build_part(spec, role, known) for spec in specs)


def _kept(group: Group, rewards: Rewards, keep: Flags) -> tuple[Group, Rewards]:
    if keep.all():
        return group, rewards
    steps = rewards.steps.taking(keep[group.owners])
    tokens = rewards.tokens and rewards.tokens.taking(keep[group.by_token.owners])
    verdicts = None if rewards.verdicts is None else rewards.verdicts[keep[group.owners]]
    return group.taking(keep), Rewards(rewards.traces.taking(keep), steps, tokens, verdicts)


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise InputError(_TOO_LARGE)
    return values + 0.0  # no −0.0


def _rows(given: Iterable[Numbers]) -> tuple[list[Numbers], list[int]]:
    """The rewards with a blank step in each trace that has none, and their lengths."""
    try:
        rows: list[Numbers] = [row if len(row) else [None] for row in given]
    except TypeError:
        raise InputError(f"give a list of rewards per trace, not {reprlib.repr(given)}") from None
    return rows, list(map(len, rows))


def _numbered(problems: Iterable[Hashable]) -> Indices:
    # A tensor's items are hashed by identity, and would each be a problem of their own.
    names = problems.tolist() if hasattr(problems, "tolist") else problems
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(name, len(seen)) for name in names], dtype=np.intp)


def _signal(rows: Sequence[Numbers]) -> Signal:
    """The rows end to end. A NaN is no missing reward but a scorer's failure, and is refused."""
    with suppress(TypeError, ValueError, OverflowError):
        joined = np.concatenate(cast(Sequence[ArrayLike], rows))
        values = joined.astype(np.float64)
        if values.ndim == 1 and joined.dtype.kind in "biufO":
            if (given := np.isfinite(values)).all():
                return Signal(values, given)
            if all(item is None for item in joined[~given]):
                return Signal.of(values)
    raise InputError(f"rewards must be lists of finite numbers or None, not {reprlib.repr(rows)}")
