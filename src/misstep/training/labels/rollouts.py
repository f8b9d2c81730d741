"""`--method rollouts`: labels from the share of each prefix's rollouts that succeed.

`soft` and `hard` are Math-Shepherd's (arXiv 2312.08935); `hard` is also StepWiser's Abs-Q.
`relative` is GenPRM's (arXiv 2504.00891), which is StepWiser's Rel-Ratio (arXiv 2508.19229) but
for a ratio exactly at the limit. `effective` is StepWiser's Rel-Effective; we found no values for
its constants, and ours are below. Departures: every problem gets `-n` rollouts, however hard it
is, and one that no rollout solves from the start is left out.
"""

from collections.abc import Sequence
from itertools import pairwise

from misstep.core.budget import Cost
from misstep.core.errors import UsageError
from misstep.core.trace import Example, Trace
from misstep.data.layouts.row import Labels
from misstep.data.stored.labels import LabelledTrace
from misstep.models.scheduler import Work
from misstep.scorers.rollouts.completer import (
    MAX_STEPS,
    ROLLOUTS,
    Completer,
    Probe,
    objection_to_every_prefix,
    open_lengths,
)
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome

MIN_RATIO = 0.8
_GAIN_WEIGHT, _BEST_OF = 1.0, 4
_ROUNDING = 1e-9


def labels_of(shares: Labels, kind: str, min_ratio: float = MIN_RATIO) -> Labels:
    """`shares` begins with that of the problem alone, and so has one more than there are steps."""
    if kind == "soft":
        return shares[1:]
    labels: list[float | None] = []
    is_lost = False
    for before, after in pairwise(shares):
        is_lost |= kind == "relative" and after == 0
        if is_lost or after == 0:
            labels.append(0.0)
        elif after is None or (before is None and kind != "hard"):
            labels.append(None)
        elif kind == "hard" or before is None:
            labels.append(1.0)
        elif kind == "relative":
            labels.append(float(after >= min_ratio * before - _ROUNDING))
        else:
            labels.append(float(effective_reward(before, after) > 0))
    return tuple(labels)


def effective_reward(before: float, after: float) -> float:
    """The chance of success, plus the step's gain in the chance that the best of a few does."""
    return after + _GAIN_WEIGHT * ((1 - before) ** _BEST_OF - (1 - after) ** _BEST_OF)


def completer_of(flags: Flags) -> Completer:
    if flags.policy is None:
        raise UsageError(
            f"--method {flags.method} needs a --policy to finish each prefix: "
            "a model's folder, hub id or name on a server, or py:MODULE:NAME"
        )
    return Completer(flags.policy, flags.n or ROLLOUTS, flags.seed, flags.max_steps or MAX_STEPS)


def with_counts(
    trace: Trace,
    answer: str,
    labels: Labels,
    probes: Sequence[Probe | None],
    *,
    variant: str = "",
    unprobed: Sequence[str] = (),
) -> LabelledTrace:
    """`unprobed` has the reason for each step, in case it has no probe."""
    return LabelledTrace(
        trace,
        labels,
        answer=answer,
        variant=variant,
        reasons=[probe.reason if probe else unprobed[i] for i, probe in enumerate(probes)],
        step_details={
            "successes": [probe.successes if probe else 0 for probe in probes],
            "tries": [probe.tries if probe else 0 for probe in probes],
        },
    )


class Rollouts(Method):
    is_free = False

    def __init__(self, flags: Flags) -> None:
        self._kind = flags.kind_of_labels("soft", "hard", "relative", "effective")
        self._ratio = MIN_RATIO if flags.min_ratio is None else flags.min_ratio
        if flags.min_ratio is not None and self._kind != "relative":
            raise UsageError("--min-ratio goes with --labels relative")
        if not 0 < self._ratio <= 100:
            raise UsageError(f"--min-ratio must be above 0 and at most 100, not {self._ratio}")
        self._completer = completer_of(flags)
        self.soft, self.files = self._kind == "soft", self._completer.policy.files
        ratio = {"min_ratio": self._ratio} if self._kind == "relative" else {}
        self.settings = {"labels": self._kind, **ratio, **self._completer.settings}

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        return self._completer.run(map(self._label, examples))

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        traces = (example.trace for example in examples if not _objection(example))
        return sum((self._completer.likely_cost(t, open_lengths(t)) for t in traces), Cost())

    def _label(self, example: Example) -> Work[Outcome]:
        trace, answer = example.trace, example.answer or ""
        probes = _objection(example) or (yield from self._completer.every_prefix(trace, answer))
        if isinstance(probes, str):
            return LeftOut(probes)
        labels = labels_of(tuple(probe.share for probe in probes), self._kind, self._ratio)
        return [with_counts(trace, answer, labels, probes[1:])]


def _objection(example: Example) -> str | None:
    return objection_to_every_prefix(example.trace, example.answer)
