"""One problem's search: its tree, seeds and token budget, and the choice of its answer.

A method is a generator. It yields the samples or scores that it needs and is sent the answer, so
that it reads as if it ran alone, while the scheduler batches its calls with those of other
problems. The functions below `Session` are what the methods have in common.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import TypeAlias, TypeVar

from misstep.core import (
    Descendant,
    Extension,
    Request,
    ScoredStep,
    ScoredTrace,
    Step,
    Stop,
    Trace,
    derive_seed,
)
from misstep.data.answers import AnswerGroups, trace_answer
from misstep.models import SampleCall, ScoreCall, Work
from misstep.search.config import SearchOptions
from misstep.search.ranking import Ballot, Rank, is_idle, rank_traces, result_of

_LENGTH_MARGIN = 1.5
Rule: TypeAlias = Callable[[Ballot], int]
_Item = TypeVar("_Item")
_ROUNDS_IN_RESERVE = 2


@dataclass(eq=False, slots=True)
class StepNode(Descendant):
    """A trace, as its last step. The root stands for the problem and has no step."""

    step: Step
    parent: StepNode | None = field(repr=False)
    index: int
    depth: int
    finished: bool = False
    stop: Stop | None = None
    """Set where the policy or a limit ended this trace before it was finished."""
    children: dict[tuple[str, bool, Stop | None], StepNode] = field(
        default_factory=dict, repr=False
    )
    answer: str | None = None
    samples: int = 0
    """How often the policy wrote this step here."""
    is_pruned: bool = False
    scored: ScoredTrace | None = field(default=None, repr=False)
    """The trace that ends here, if it was scored as such."""
    verdict: ScoredStep | None = field(default=None, repr=False)
    """On this step, in whichever trace through it was scored first."""
    visits: int | None = None
    feedback: str = ""

    @property
    def is_open(self) -> bool:
        return not self.finished and self.stop is None


class StepTree:
    """The steps that were sampled for one problem. The same step twice is one node."""

    def __init__(self, problem: Trace) -> None:
        self._problem = problem
        self.root = StepNode(Step(""), None, index=-1, depth=0)
        self.nodes: list[StepNode] = []
        """Parents come before their children."""

    def add(
        self, parent: StepNode, text: str, finished: bool = False, stop: Stop | None = None
    ) -> StepNode:
        key = (text, finished, stop)
        if key not in parent.children:
            node = StepNode(Step(text), parent, len(self.nodes), parent.depth + 1, finished, stop)
            parent.children[key] = node
            self.nodes.append(node)
            if finished:
                steps = tuple(each.step for each in node.path())
                node.answer = trace_answer(replace(self._problem, steps=steps))
        parent.children[key].samples += 1
        return parent.children[key]


@dataclass(frozen=True, slots=True)
class Drawn:
    """Where one sample ended, and what it cost. The node is None if the sample has no step."""

    node: StepNode | None
    tokens: int


class Session:
    """The state of one problem's search, and its way to the policy and the scorer."""

    def __init__(self, problem: Trace, options: SearchOptions, bounds: tuple[float, float]) -> None:
        """Start a search. `bounds` is the scorer's range."""
        self.problem, self.options, self.bounds = problem, options, bounds
        self.tree = StepTree(problem)
        self.answers = AnswerGroups(problem.problem)
        self.tokens = 0
        self.stops: Counter[Stop] = Counter()
        """Samples that ended unfinished, by cause."""
        self.refusal = ""
        """What the policy's server said when it first refused a sample."""
        self.seed = derive_seed(options.seed, problem.id, problem.problem)
        self._requests = 0
        self._longest = {False: 0, True: 0}

    @property
    def tokens_left(self) -> float:
        budget = self.options.tokens_per_problem
        return float("inf") if budget is None else budget - self.tokens

    def trace_of(self, node: StepNode) -> Trace:
        return replace(self.problem, steps=tuple(each.step for each in node.path()))

    def draw(
        self, parents: Sequence[StepNode], *, to_end: bool = False, feedback: str = ""
    ) -> Work[list[Drawn]]:
        """One sample from each of `parents`, or from as many as the budget covers."""
        drawn: list[Drawn] = []
        while len(drawn) < len(parents) and self.tokens_left > 0:
            count, most = self._affordable(len(parents) - len(drawn), to_end)
            wave = parents[len(drawn) : len(drawn) + count]
            traces = {parent: self.trace_of(parent) for parent in dict.fromkeys(wave)}
            requests = [self._request(traces[parent], to_end, most, feedback) for parent in wave]
            extensions: list[Extension] = yield SampleCall(requests)
            for parent, extension in zip(wave, extensions, strict=True):
                self.tokens += extension.tokens
                self._longest[to_end] = max(self._longest[to_end], extension.tokens, 1)
                drawn.append(Drawn(self._grow(parent, extension), extension.tokens))
        return drawn

    def extend(
        self, parents: Sequence[StepNode], *, to_end: bool = False, feedback: str = ""
    ) -> Work[list[StepNode | None]]:
        """For each of `parents`, the scored node at which a sample from it ended, if any."""
        drawn = yield from self.draw(parents, to_end=to_end, feedback=feedback)
        nodes = [each.node for each in drawn]
        yield from self.score(filter(None, nodes))
        return nodes + [None] * (len(parents) - len(nodes))

    def score(self, nodes: Iterable[StepNode]) -> Work[None]:
        """Score the traces that end at `nodes`. Each distinct trace is scored once."""
        new = [node for node in dict.fromkeys(nodes) if node.scored is None]
        if not new:
            return
        # An id of its own, or stored scores for the problem's id would be taken for this trace's.
        traces = [
            replace(self.trace_of(n), id=f"{self.problem.id}#{n.index}", is_open=n.is_open)
            for n in new
        ]
        results: list[ScoredTrace] = yield ScoreCall(traces)
        for node, scored in zip(new, results, strict=True):
            node.scored = scored
            for each in node.upwards():
                if each.verdict is not None:
                    break
                each.verdict = scored.steps[each.depth - 1]

    def ranks(self, nodes: Iterable[StepNode]) -> dict[StepNode, Rank]:
        """The rank of each of `nodes` that was scored, in their order."""
        scored = {node: node.scored for node in nodes if node.scored is not None}
        return dict(zip(scored, rank_traces(list(scored.values()), self.bounds), strict=True))

    def _affordable(self, wanted: int, to_end: bool) -> tuple[int, int | None]:
        """How many samples to ask for at once, and the most tokens for each.

        A budget shared out evenly would cut every sample off, so the first goes alone.
        """
        if self.options.tokens_per_problem is None:
            return wanted, None
        left = int(self.tokens_left)
        need = self._longest[to_end] * _LENGTH_MARGIN or left
        count = max(min(wanted, int(left / need)), 1)
        return count, left // count

    def _request(self, trace: Trace, to_end: bool, most: int | None, feedback: str) -> Request:
        self._requests += 1
        return Request(
            trace=trace,
            seed=derive_seed(self.seed, self._requests),
            steps=self.options.max_steps - len(trace.steps) if to_end else 1,
            max_tokens=most,
            feedback=feedback,
        )

    def _grow(self, parent: StepNode, extension: Extension) -> StepNode | None:
        steps, stop = extension.steps, extension.stop
        at_limit = parent.depth + len(steps) >= self.options.max_steps
        if at_limit and not extension.finished:
            stop = stop or Stop.STEPS
        if stop is not None:
            self.stops[stop] += 1
            self.refusal = self.refusal or extension.refusal
        if not steps:
            if not extension.finished or parent.parent is None:
                return None
            # Other samples may go on from `parent`, so the trace that ends there is its twin.
            parent, steps = parent.parent, (parent.step.text,)
        for text in steps[:-1]:
            parent = self.tree.add(parent, text)
        return self.tree.add(parent, steps[-1], extension.finished, stop)


Votes: TypeAlias = Mapping[StepNode, float]
"""Finished traces, each with how much of the sampling stands behind it."""


@dataclass(frozen=True, slots=True)
class OutcomeSoFar:
    """What a search would have chosen, had it stopped after `n` samples."""

    n: int
    tokens: int
    chosen: StepNode | None


@dataclass(frozen=True, slots=True)
class SearchOutcome:
    """The trace that a search ends with."""

    chosen: StepNode | None
    agreement: float | None = None
    """The share of the votes that went to the chosen answer."""
    curve: list[OutcomeSoFar] = field(default_factory=list)


def choose(session: Session, votes: Votes, rule: Rule) -> SearchOutcome:
    """The trace that `rule` picks. Only finished traces have an answer and a vote.

    If none finished, the best unfinished trace is reported.
    """
    if not votes:
        return SearchOutcome(_best_unfinished(session))
    groups = [session.answers.of(node.answer) for node in votes]
    ballot = Ballot(groups, list(votes.values()), list(session.ranks(votes).values()))
    index = rule(ballot)
    behind, total = ballot.totals(ballot.votes)[index], sum(ballot.votes)
    return SearchOutcome(
        list(votes)[index], min(behind / total, 1.0) if behind >= 0 and total else None
    )


def _best_unfinished(session: Session) -> StepNode | None:
    """Of the traces that no step follows, the best; of equally good ones, the longest."""
    leaves = [node for node in session.tree.nodes if not node.children]
    if ranks := session.ranks(leaves):
        return max(ranks, key=lambda node: (ranks[node], node.depth))
    return max(leaves, key=lambda node: node.depth, default=None)


def is_curve_point(n: int) -> bool:
    """Whether `n` is a power of two, so that all points cost at most twice as much as the last."""
    return n & (n - 1) == 0


def shared_out(count: int, among: Sequence[_Item]) -> list[_Item]:
    """`count` turns, in rotation, so that a budget that ends early has reached all."""
    return list(islice(cycle(among), count))


def best_first(
    session: Session,
    weights: Mapping[StepNode, float],
    support: Mapping[StepNode, float] | None = None,
) -> list[StepNode]:
    """Candidates that can still give an answer. Ties go to the step with more support.

    A trivial step is easy to write twice, so there agreement counts for nothing. `support` is
    `pooled(weights)`, for a caller that has it already.
    """
    ranks = session.ranks(node for node in weights if node.stop is None)
    support = support or pooled(weights)

    def key(node: StepNode) -> tuple[object, ...]:
        return ranks[node], not (node.scored and is_idle(node.scored)), support[node], weights[node]

    return sorted(ranks, key=key, reverse=True)


def pooled(weights: Mapping[StepNode, float]) -> dict[StepNode, float]:
    """For each step, the weight of all the steps that reach its result, in whatever words.

    A step with a slip counts for the result that it should have had. Otherwise a right plan with
    hard arithmetic would lose to a wrong plan with easy arithmetic.
    """
    results = {node: (node.scored and result_of(node.scored)) or node for node in weights}
    totals: defaultdict[object, float] = defaultdict(float)
    for node, weight in weights.items():
        totals[results[node]] += weight
    return {node: totals[result] for node, result in results.items()}


def affords_round(session: Session, rounds: int) -> bool:
    """Whether another round like those so far leaves enough tokens to finish a trace."""
    return rounds == 0 or session.tokens_left >= _ROUNDS_IN_RESERVE * session.tokens / rounds


def finish(session: Session, open_nodes: Sequence[StepNode]) -> Work[list[StepNode]]:
    """Write each trace to its end, in order, for as long as tokens are left."""
    ends = yield from session.extend(open_nodes, to_end=True)
    return [node for node in ends if node is not None and node.finished]
