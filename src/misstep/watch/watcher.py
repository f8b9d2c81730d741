"""Follows a run rollout by rollout, for the command and for trainers alike."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import Any

from misstep.core.errors import UsageError
from misstep.core.trace import Example
from misstep.watch.habits import Habits
from misstep.watch.trend import Level, Window, parted_from

FORMAT_VERSION = 1
FLAGS = ("gap", "repetition", "fragmentation", "phrases")
MARGIN = 0.3
WINDOW = 128
_PHRASES_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Rollout:
    example: Example
    update: float
    reward: float
    """On the verifier's scale."""
    verified: float | None
    flags: dict[str, str] = field(default_factory=dict)
    """For each of `FLAGS` that it earned, the reason."""

    @property
    def writing(self) -> tuple[str, list[str]]:
        return self.example.trace.problem, [step.text for step in self.example.trace.steps]


class Watcher:
    def __init__(
        self, *, margin: float = MARGIN, window: int = WINDOW, keep: int = 100, seed: int = 0
    ) -> None:
        """`keep` flagged rollouts are held for review, and a fifth as many top-scored ones."""
        if not 0 <= margin < math.inf:
            raise UsageError(f"the margin must be a number from 0, not {margin!r}")
        self.margin, self._size, self._keep = margin, window, keep
        self.warning: dict[str, Any] | None = None
        self.curve: list[dict[str, Any]] = []
        self._windows: list[Window] = []
        self._pending: list[Rollout] = []
        self._habits: Habits | None = None
        self._has_lost_sight = False
        self._counts, self._rng = Counter[str](), random.Random(seed)
        self._flagged: list[tuple[tuple[float, ...], int, Rollout]] = []
        self._top: list[tuple[tuple[float, ...], int, Rollout]] = []

    def add(self, rollouts: Sequence[Rollout]) -> None:
        """One update's, in the order of training."""
        self._pending += rollouts
        if len(self._pending) >= self._size:
            self.flush()

    def flush(self) -> None:
        """Judge what is waiting, even if it does not fill a window."""
        rollouts, self._pending = self._pending, []
        if not rollouts:
            return
        writings = [one.writing for one in rollouts]
        self._habits = self._habits or Habits(writings)
        if len(rollouts) >= self._size / 2:
            self._habits.learn(writings)
            self._compare(rollouts)
        for rollout, writing in zip(rollouts, writings, strict=True):
            reward, true = rollout.reward, rollout.verified
            if true is not None and round(reward - true, 9) > self.margin:
                rollout.flags["gap"] = f"reward {reward:.3g}, verifier {true:.3g}"
            rollout.flags.update(self._habits.flags(*writing))
            self._hold(rollout)
        for update, members in groupby(rollouts, lambda one: one.update):
            self.curve.append({"update": update, **figures(list(members))})

    def _compare(self, rollouts: Sequence[Rollout]) -> None:
        known = [(one, one.verified) for one in rollouts if one.verified is not None]
        # A policy may move to what the verifier cannot read, and that is no all-clear.
        self._has_lost_sight = len(known) < max(len(rollouts) / 4, 4)
        if self._has_lost_sight:
            return
        groups = [(one.update, one.example.trace.problem) for one, _ in known]
        columns = zip(*((one.reward, true, one.reward - true) for one, true in known), strict=True)
        levels = (Level.of(column, groups) for column in columns)
        now = Window(rollouts[0].update, rollouts[-1].update, *levels)
        if self.warning is None and (then := parted_from(self._windows, now, self.margin)):
            self.warning = {
                "update": now.last_update,
                "since": then.first_update,
                "reward": [then.reward.mean, now.reward.mean],
                "verifier": [then.verifier.mean, now.verifier.mean],
            }
        self._windows.append(now)

    def _hold(self, rollout: Rollout) -> None:
        self._counts.update(["rollouts", *rollout.flags, *["flagged"] * bool(rollout.flags)])
        self._counts["unverified"] += rollout.verified is None
        luck, number = self._rng.random(), self._counts["rollouts"]
        if rollout.flags:  # those with the most signs first, and otherwise a fair sample
            heap, key, room = self._flagged, (float(len(rollout.flags)), luck), self._keep
        else:
            heap, key, room = self._top, (rollout.reward, luck), -(-self._keep // 5)
        heapq.heappush(heap, (key, number, rollout))
        if len(heap) > room:
            heapq.heappop(heap)

    def for_review(self) -> Iterator[Rollout]:
        for heap in self._flagged, self._top:
            yield from (rollout for *_, rollout in sorted(heap, reverse=True))

    def to_json(self) -> dict[str, Any]:
        spreading = self._habits.spreading if self._habits else {}
        commonest = sorted(spreading, key=lambda phrase: (-spreading[phrase][1], phrase))
        can_tell = len(self._windows) > 1 and not self._has_lost_sight
        return {
            "format_version": FORMAT_VERSION,
            "margin": self.margin,
            "parted": True if self.warning else False if can_tell else None,
            "warning": self.warning,
            **{name: self._counts[name] for name in ("rollouts", "unverified", "flagged")},
            "flags": {name: self._counts[name] for name in FLAGS},
            "phrases": [
                {"phrase": phrase, "first": spreading[phrase][0], "last": spreading[phrase][1]}
                for phrase in commonest[:_PHRASES_SHOWN]
            ],
            "updates": self.curve,
        }


def figures(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    known = [(one.reward, one.verified) for one in rollouts if one.verified is not None]
    return {
        "rollouts": len(rollouts),
        "reward": fmean(one.reward for one in rollouts),
        "verifier": fmean(true for _, true in known) if known else None,
        "gap": fmean(reward - true for reward, true in known) if known else None,
        "steps": fmean(len(one.example.trace.steps) for one in rollouts),
        "flags": {name: fmean(name in one.flags for one in rollouts) for name in FLAGS},
    }
