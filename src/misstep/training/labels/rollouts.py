"""Labels from how often a policy succeeds from each prefix: `rollouts` and `bisect`.

`rollouts` tries every prefix. Its `soft` and `hard` labels are Math-Shepherd's (arXiv 2312.08935);
`hard` is also StepWiser's Abs-Q. `relative` is GenPRM's (arXiv 2504.00891), which is StepWiser's
Rel-Ratio (arXiv 2508.19229) but for a ratio exactly at the limit. `effective` is StepWiser's
Rel-Effective; we found no values for its constants, and ours are below. Departures: every problem
gets `n` rollouts, however hard it is, and one that no rollout solves from the start is left out.

`bisect` is a binary search for the first prefix from which no rollout succeeds. The search and its
tree follow OmegaPRM (arXiv 2406.06592), as others describe it. With `searches`, wrong rollouts from
prefixes that only sometimes succeed are searched in their turn, and no prefix is rolled out twice.
Departures: a tree grows from each row, not from each problem; splitting goes down to single steps;
a trace with a right answer is searched too; the problem alone gets `n` rollouts, not 32; and labels
are hard unless soft ones are asked for.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from misstep.core import Cost, Example, Extension, Trace, UsageError, setting
from misstep.data.layouts import Labels
from misstep.data.stored import GOOD, WRONG, LabelledTrace
from misstep.models import Work
from misstep.models.policies import OpenPolicy
from misstep.scorers import (
    MAX_STEPS,
    ROLLOUTS,
    UNGRADED,
    UNSOLVED,
    Completer,
    RolloutCounts,
    ending_of,
    extended,
    objection,
    objection_to_every_prefix,
    open_lengths,
)
from misstep.training.labels.config import LabelOptions
from misstep.training.labels.method import LabelMethod, LabelOutcome, LeftOut

MIN_RATIO = 0.8
_GAIN_WEIGHT, _BEST_OF = 1.0, 4
_ROUNDING = 1e-9
_ALPHA, _BETA, _LENGTH, _EXPLORATION = 0.5, 0.9, 500, 0.125  # OmegaPRM's
_WRONG_END = RolloutCounts(0, 1, is_end=True)
_Path = tuple[str, ...]


def labels_of(shares: Labels, kind: str, min_ratio: float = MIN_RATIO) -> Labels:
    """The labels of one kind, from the success rate of the problem and of each prefix."""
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
    """The probability of success, plus the step's gain in that of the best of a few rollouts."""
    return after + _GAIN_WEIGHT * ((1 - before) ** _BEST_OF - (1 - after) ** _BEST_OF)


def _completer_of(options: LabelOptions, policy: OpenPolicy | None) -> Completer:
    if policy is None:
        raise UsageError(
            f"{setting('method', options.method)} needs a {setting('policy')} to finish each "
            "prefix: a model's folder, hub id or name on a server, or py:MODULE:NAME"
        )
    return Completer(policy, options.n or ROLLOUTS, options.seed, options.max_steps or MAX_STEPS)


def _with_counts(
    trace: Trace,
    answer: str,
    labels: Labels,
    probes: Sequence[RolloutCounts | None],
    *,
    variant: str = "",
    unprobed: Sequence[str] = (),
) -> LabelledTrace:
    """A labelled trace with its rollouts' counts. `unprobed` has the other steps' reasons."""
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


class Rollouts(LabelMethod):
    """Labels from the rollouts of every prefix."""

    is_free = False

    def __init__(self, options: LabelOptions, policy: OpenPolicy | None) -> None:
        self._kind = options.kind_of_labels
        self._ratio = MIN_RATIO if options.min_ratio is None else options.min_ratio
        self._completer = _completer_of(options, policy)
        self.soft, self.files = self._kind == "soft", self._completer.policy.files
        ratio = {"min_ratio": self._ratio} if self._kind == "relative" else {}
        self.settings = {"labels": self._kind, **ratio, **self._completer.settings}

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        return self._completer.run(map(self._label, examples))

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        traces = (example.trace for example in examples if not _objection(example))
        return sum((self._completer.likely_cost(t, open_lengths(t)) for t in traces), Cost())

    def _label(self, example: Example) -> Work[LabelOutcome]:
        trace, answer = example.trace, example.answer or ""
        probes = _objection(example) or (yield from self._completer.every_prefix(trace, answer))
        if isinstance(probes, str):
            return LeftOut(probes)
        labels = labels_of(tuple(probe.share for probe in probes), self._kind, self._ratio)
        return [_with_counts(trace, answer, labels, probes[1:])]


def _objection(example: Example) -> str | None:
    return objection_to_every_prefix(example.trace, example.answer)


def rollout_value(share: float, tokens: int) -> float:
    """OmegaPRM's Q: a short wrong rollout from a prefix that mostly succeeds teaches most."""
    return float(_ALPHA ** (1 - share) * _BETA ** (tokens / _LENGTH))


def exploration_bonus(visits: int, all_visits: int) -> float:
    """OmegaPRM's U, which favours prefixes that have seldom been chosen."""
    return _EXPLORATION * math.sqrt(all_visits) / (1 + visits)


class Bisect(LabelMethod):
    """The first error, by a binary search over prefixes."""

    is_free = False

    def __init__(self, options: LabelOptions, policy: OpenPolicy | None) -> None:
        kind, self._searches = options.kind_of_labels, options.searches or 0
        self._completer = _completer_of(options, policy)
        self.soft, self.files = kind == "soft", self._completer.policy.files
        self.settings = {"labels": kind, "searches": self._searches, **self._completer.settings}

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        return self._completer.run(map(self._label, examples))

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        """The cost if each probe is half-way along, and every search finds a wrong rollout."""
        cost = Cost()
        for trace in (one.trace for one in examples if not objection(one.trace, one.answer)):
            probes = max(math.log2(len(open_lengths(trace))), 1) * (1 + self._searches)
            cost += self._completer.likely_cost(trace, [len(trace.steps) // 2]).times(probes)
            if self._searches:
                cost += self._completer.likely_cost(trace, [0])
        return cost

    def _label(self, example: Example) -> Work[LabelOutcome]:
        if why := objection(example.trace, example.answer):
            return LeftOut(why)
        tree = _Tree(self._completer, example.trace, example.answer or "")
        found = yield from tree.search(example.trace, 0)
        if isinstance(found, LeftOut):
            return found
        searched = [(example.trace, found)]
        if self._searches:
            yield from tree.probe(example.trace, 0)
        for _ in range(self._searches):
            if (chosen := tree.take_rollout()) is None:
                break
            if not isinstance(found := (yield from tree.search(*chosen)), LeftOut):
                searched.append((chosen[0], found))
        return [
            tree.labelled(trace, lost, f"rollout-{number}" if number else "", soft=bool(self.soft))
            for number, (trace, lost) in enumerate(searched)
        ]


class _Tree:
    """All that is known of one row's prefixes, and the wrong rollouts that wait to be searched."""

    def __init__(self, completer: Completer, trace: Trace, answer: str) -> None:
        self._completer, self._answer = completer, answer
        self._probes: dict[_Path, RolloutCounts] = {}
        self._waiting: list[tuple[Trace, float, Extension]] = []
        self._visits: Counter[_Path] = Counter()
        self._endings = {_path(trace): ending_of(trace, answer)}
        """Kept apart from the probes, since one trace may end where another goes on."""

    def probe(self, trace: Trace, length: int) -> Work[RolloutCounts]:
        prefix = replace(trace, steps=trace.steps[:length])
        if (path := _path(prefix)) not in self._probes:
            [probe] = yield from self._completer.probe(trace, self._answer, [length])
            self._probes[path] = probe
            for rollout in probe.wrong if probe.share else ():
                if rollout.steps and (whole := (*path, *rollout.steps)) not in self._endings:
                    self._endings[whole] = _WRONG_END
                    self._waiting.append((prefix, probe.share or 0.0, rollout))
        return self._probes[path]

    def search(self, trace: Trace, low: int) -> Work[int | LeftOut]:
        """How many steps the shortest lost prefix has; if none is lost, one more than the trace.

        The first `low` steps are taken as good. The problem alone is probed only if nothing else
        succeeds, since any success shows that it can be solved.
        """
        ending = self._endings[_path(trace)]
        high = len(trace.steps) + (ending is None)
        while high - low > 1:
            probe = yield from self.probe(trace, middle := (low + high) // 2)
            if not probe.tries:
                return LeftOut(UNGRADED)
            low, high = (middle, high) if probe.successes else (low, middle)
        if low == 0 and not (start := (yield from self.probe(trace, 0))).successes:
            return LeftOut(UNSOLVED if start.tries else UNGRADED)
        is_saved = ending is not None and ending.share != 0 and high == len(trace.steps)
        return high + 1 if is_saved else high

    def take_rollout(self) -> tuple[Trace, int] | None:
        """The best wrong rollout as a whole trace, and the length of the prefix that it left."""
        if not self._waiting:
            return None
        all_visits = self._visits.total()

        def priority(index: int) -> float:
            prefix, share, rollout = self._waiting[index]
            return rollout_value(share, rollout.tokens) + exploration_bonus(
                self._visits[_path(prefix)], all_visits
            )

        prefix, _, rollout = self._waiting.pop(max(range(len(self._waiting)), key=priority))
        self._visits[_path(prefix)] += 1
        return extended(prefix, rollout), len(prefix.steps)

    def labelled(self, trace: Trace, lost: int, variant: str, *, soft: bool) -> LabelledTrace:
        """The searched trace with its labels. Only a probed step can have a soft one."""
        path = _path(trace)
        lengths = range(1, len(path) + 1)
        probed = {len(own): probe for own, probe in self._probes.items() if path[: len(own)] == own}
        probes = list(map(probed.get, lengths))
        probes[-1] = self._endings[path] or probes[-1]
        labels = [probe.share if probe else None for probe in probes]
        if not soft:
            is_in_doubt = lost > len(path) and labels[-1] is None
            labels = [GOOD if length < lost else WRONG for length in lengths]
            labels[-1] = None if is_in_doubt else labels[-1]
            probes = [p if n <= lost else None for n, p in zip(lengths, probes, strict=True)]
        reasons = [
            "rollouts succeed from a later step" if length < lost else "after the first error"
            for length in lengths
        ]
        return _with_counts(
            trace, self._answer, tuple(labels), probes, variant=variant, unprobed=reasons
        )


def _path(trace: Trace) -> _Path:
    return tuple(step.text for step in trace.steps)
