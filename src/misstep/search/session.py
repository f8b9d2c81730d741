"""One problem's search: its tree, seeds and token budget, and its way to the policy and scorer.

A method is a generator. It yields what it needs and is sent the answer, so that it reads as if it
were alone, while the scheduler batches its calls with those of other problems.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from misstep.core.language import derive_seed
from misstep.core.policy import Descendant, Extension, Request, Stop
from misstep.core.scored import ScoredStep, ScoredTrace
from misstep.core.trace import Step, Trace
from misstep.data.answers.correctness import AnswerGroups
from misstep.data.answers.extraction import trace_answer
from misstep.models.scheduler import Sample, Score, Work
from misstep.search.config import SearchOptions
from misstep.search.ranking import Rank, rank_rivals

# The steps that a search has sampled for one problem. The same step twice is one node.


@dataclass(eq=False, slots=True)
class Node(Descendant):
    """A trace, as its last step. The root stands for the problem and has no step."""

    step: Step
    parent: Node | None = field(repr=False)
    index: int
    depth: int
    finished: bool = False
    stop: Stop | None = None
    """Set where the policy or a limit ended this trace before it was finished."""
    children: dict[tuple[str, bool, Stop | None], Node] = field(default_factory=dict, repr=False)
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


class Tree:
    def __init__(self, problem: Trace) -> None:
        self._problem = problem
        self.root = Node(Step(""), None, index=-1, depth=0)
        self.nodes: list[Node] = []
        """Parents come before their children."""

    def add(
        self, parent: Node, text: str, finished: bool = False, stop: Stop | None = None
    ) -> Node:
        key = (text, finished, stop)
        if key not in parent.children:
            node = Node(Step(text), parent, len(self.nodes), parent.depth + 1, finished, stop)
            parent.children[key] = node
            self.nodes.append(node)
            if finished:
                steps = tuple(each.step for each in node.path())
                node.answer = trace_answer(replace(self._problem, steps=steps))
        parent.children[key].samples += 1
        return parent.children[key]


# One problem's search: its tree, seeds and token budget, and its way to the policy and scorer.


_LENGTH_MARGIN = 1.5


@dataclass(frozen=True, slots=True)
class Drawn:
    """Where one sample ended, and what it cost. The node is None if the sample has no step."""

    node: Node | None
    tokens: int


class Session:
    def __init__(self, problem: Trace, options: SearchOptions, bounds: tuple[float, float]) -> None:
        """`bounds` is the scorer's range."""
        self.problem, self.options, self.bounds = problem, options, bounds
        self.tree = Tree(problem)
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

    def trace_of(self, node: Node) -> Trace:
        return replace(self.problem, steps=tuple(each.step for each in node.path()))

    def draw(
        self, parents: Sequence[Node], *, to_end: bool = False, feedback: str = ""
    ) -> Work[list[Drawn]]:
        """One sample from each of `parents`, or from as many as the budget covers."""
        drawn: list[Drawn] = []
        while len(drawn) < len(parents) and self.tokens_left > 0:
            count, most = self._affordable(len(parents) - len(drawn), to_end)
            wave = parents[len(drawn) : len(drawn) + count]
            traces = {parent: self.trace_of(parent) for parent in dict.fromkeys(wave)}
            requests = [self._request(traces[parent], to_end, most, feedback) for parent in wave]
            extensions: list[Extension] = yield Sample(requests)
            for parent, extension in zip(wave, extensions, strict=True):
                self.tokens += extension.tokens
                self._longest[to_end] = max(self._longest[to_end], extension.tokens, 1)
                drawn.append(Drawn(self._grow(parent, extension), extension.tokens))
        return drawn

    def extend(
        self, parents: Sequence[Node], *, to_end: bool = False, feedback: str = ""
    ) -> Work[list[Node | None]]:
        """For each of `parents`, the scored node at which a sample from it ended, if any."""
        drawn = yield from self.draw(parents, to_end=to_end, feedback=feedback)
        nodes = [each.node for each in drawn]
        yield from self.score(filter(None, nodes))
        return nodes + [None] * (len(parents) - len(nodes))

    def score(self, nodes: Iterable[Node]) -> Work[None]:
        """Each distinct trace is scored once."""
        new = [node for node in dict.fromkeys(nodes) if node.scored is None]
        if not new:
            return
        # An id of its own, or stored scores for the problem's id would be taken for this trace's.
        traces = [
            replace(self.trace_of(n), id=f"{self.problem.id}#{n.index}", is_open=n.is_open)
            for n in new
        ]
        results: list[ScoredTrace] = yield Score(traces)
        for node, scored in zip(new, results, strict=True):
            node.scored = scored
            for each in node.upwards():
                if each.verdict is not None:
                    break
                each.verdict = scored.steps[each.depth - 1]

    def ranks(self, rivals: Iterable[Node]) -> dict[Node, Rank]:
        """Of those among `rivals` that were scored, in their order."""
        scored = {node: node.scored for node in rivals if node.scored is not None}
        return dict(zip(scored, rank_rivals(list(scored.values()), self.bounds), strict=True))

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

    def _grow(self, parent: Node, extension: Extension) -> Node | None:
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
