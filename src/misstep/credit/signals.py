"""Rewards as arrays in which an item may have none, and the baselines that are taken from them.

An item with no reward is left out of every baseline, and its own advantage is 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

_ROUNDING = 1e-10
"""Rewards this close, relative to their size, are equal: z would blow their difference up to 1."""


@dataclass(frozen=True, slots=True)
class Signal:
    """A number for each trace of a group, or for each of its steps laid end to end."""

    values: Floats
    """0 where none is given."""
    given: Flags
    weight: float = 1.0
    """The largest weight among the rewards summed here, which z would otherwise cancel."""
    problems: Indices | None = None
    """In a batch of several problems, each item's. Items are compared only within a problem."""

    @classmethod
    def of(cls, numbers: Sequence[float | None] | Floats) -> "Signal":
        values = np.array(numbers, dtype=np.float64)
        missing = np.isnan(values)  # NumPy's reading of None
        values[missing] = 0
        return cls(values, ~missing)

    @classmethod
    def empty(cls, size: int) -> "Signal":
        return cls(np.zeros(size), np.zeros(size, dtype=bool), 0.0)

    def plus(self, other: "Signal", weight: float) -> "Signal":
        values = self.values + weight * other.values
        return Signal(values, self.given | other.given, max(self.weight, abs(weight)))

    def among(self, members: Flags) -> "Signal":
        """The same items, with no reward for any but `members`."""
        return replace(self, values=self.values * members, given=self.given & members)

    def taking(self, members: Flags) -> "Signal":
        return Signal(self.values[members], self.given[members], self.weight)

    def listed(self) -> list[float | None]:
        if self.given.all():
            return list(self.values.tolist())
        pairs = zip(self.values.tolist(), self.given.tolist(), strict=True)
        return [value if given else None for value, given in pairs]

    def counts(self) -> Floats:
        """For each item, how many in its problem have a reward."""
        problems = self._problems()
        return _sums(problems, self.given)[problems]

    def centred(self) -> Floats:
        """Each reward less the mean. Exactly 0 if there is only one, or all are equal."""
        centred, unit, _ = self._deviations()
        return centred * unit

    def z(self) -> Floats:
        """The z-scores: each reward less the mean, over the sample std, with no epsilon."""
        centred, _, stds = self._deviations()
        return centred / np.where(stds > 0, stds, 1.0)[self._problems()]

    def weighted_z(self) -> Floats:
        return self.weight * self.z() if self.weight else np.zeros(self.values.size)

    def less_others(self) -> Floats:
        """Each reward less the mean of the others; 0 if there are none."""
        counts = self.counts()
        return self.centred() * counts / np.maximum(counts - 1, 1)

    def _problems(self) -> Indices:
        return np.zeros(self.values.size, np.intp) if self.problems is None else self.problems

    def _deviations(self) -> tuple[Floats, float, Floats]:
        """The centred rewards, a unit for them in which no square overflows, and each std."""
        problems = self._problems()
        unit = math.ldexp(1, math.frexp(np.abs(self.values).max())[1] - 1)  # divides exactly
        values = self.values / unit
        counts = np.maximum(_sums(problems, self.given), 1)
        means = _sums(problems, values) / counts
        centred = (values - means[problems]) * self.given
        stds = np.sqrt(_sums(problems, centred * centred) / np.maximum(counts - 1, 1))
        if (equal := stds <= _ROUNDING * np.abs(means)).any():
            centred[equal[problems]] = stds[equal] = 0
        return centred, unit, stds


def _sums(problems: Indices, values: Floats | Flags) -> Floats:
    return np.bincount(problems, values).astype(np.float64)


@dataclass(frozen=True, slots=True)
class Rewards:
    """A group's summed rewards, for its traces, its steps and perhaps its tokens."""

    traces: Signal
    steps: Signal
    tokens: Signal | None = None
    """For the tokens that the policy wrote, end to end, if any reward is given by token."""
    verdicts: Floats | None = None
    """The part of `steps` that says only whether each step holds, if any does."""


@dataclass(frozen=True, slots=True)
class ByToken:
    """Advantages that differ within steps: one for each token that the policy wrote."""

    values: Floats
    steps: Floats | None = None
    """One for each step, where that is not the mean of its tokens."""
