"""`--method bisect`: binary search for the first prefix from which no rollout succeeds.

The search and the tree follow OmegaPRM (arXiv 2406.06592), as others describe it. With
`--searches`, wrong rollouts from prefixes that only sometimes succeed are searched in their turn,
and no prefix is rolled out twice. Departures: a tree grows from each row, not from each problem;
splitting goes down to single steps; a trace with a right answer is searched too; the problem alone
gets `-n` rollouts, not 32; and labels are hard unless soft ones are asked for.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from misstep.core.budget import Cost
from misstep.core.policy import Extension
from misstep.core.trace import Example, Trace
from misstep.data.stored.labels import GOOD, WRONG, LabelledTrace
from misstep.models.scheduler import Work
from misstep.scorers.rollouts.completer import (
    UNGRADED,
    UNSOLVED,
    Completer,
    Probe,
    ending_of,
    extended,
    objection,
    open_lengths,
)
from misstep.training.labels.method import Flags, LeftOut, Method, Outcome
from misstep.training.labels.rollouts import completer_of, with_counts

_ALPHA, _BETA, _LENGTH, _EXPLORATION = 0.5, 0.9, 500, 0.125
_WRONG_END = Probe(0, 1, is_end=True)
_Path = tuple[str, ...]


def worth(share: float, tokens: int) -> float:
    """OmegaPRM's Q: a short wrong rollout from a prefix that mostly succeeds teaches most."""
    return float(_ALPHA ** (1 - share) * _BETA ** (tokens / _LENGTH))


def novelty(visits: int, all_visits: int) -> float:
    """OmegaPRM's U."""
    return _EXPLORATION * math.sqrt(all_visits) / (1 + visits)


class Bisect(Method):
    is_free = False

    def __init__(self, flags: Flags) -> None:
        kind, self._searches = flags.kind_of_labels("hard", "soft"), flags.searches or 0
        self._completer = completer_of(flags)
        self.soft, self.files = kind == "soft", self._completer.policy.files
        self.settings = {"labels": kind, "searches": self._searches, **self._completer.settings}

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        return self._completer.run(map(self._label, examples))

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        """If each probe is half-way along, and a row has wrong rollouts for all its searches."""
        cost = Cost()
        for trace in (one.trace for one in examples if not objection(one.trace, one.answer)):
            probes = max(math.log2(len(open_lengths(trace))), 1) * (1 + self._searches)
            cost += self._completer.likely_cost(trace, [len(trace.steps) // 2]).times(probes)
            if self._searches:
                cost += self._completer.likely_cost(trace, [0])
        return cost

    def _label(self, example: Example) -> Work[Outcome]:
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
        self._probes: dict[_Path, Probe] = {}
        self._waiting: list[tuple[Trace, float, Extension]] = []
        self._visits: Counter[_Path] = Counter()
        self._endings = {_path(trace): ending_of(trace, answer)}
        """Kept apart from the probes, since one trace may end where another goes on."""

    def probe(self, trace: Trace, length: int) -> Work[Probe]:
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

        def appeal(index: int) -> float:
            prefix, share, rollout = self._waiting[index]
            return worth(share, rollout.tokens) + novelty(self._visits[_path(prefix)], all_visits)

        prefix, _, rollout = self._waiting.pop(max(range(len(self._waiting)), key=appeal))
        self._visits[_path(prefix)] += 1
        return extended(prefix, rollout), len(prefix.steps)

    def labelled(self, trace: Trace, lost: int, variant: str, *, soft: bool) -> LabelledTrace:
        """A soft label needs a probe. A hard one follows from the place of the first error."""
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
        return with_counts(
            trace, self._answer, tuple(labels), probes, variant=variant, unprobed=reasons
        )


def _path(trace: Trace) -> _Path:
    return tuple(step.text for step in trace.steps)
