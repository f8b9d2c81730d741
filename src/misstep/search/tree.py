"""The steps that a search has sampled for one problem. The same step twice is one node."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from misstep.core.lineage import Descendant
from misstep.core.policy import Stop
from misstep.core.scored import ScoredStep, ScoredTrace
from misstep.core.trace import Step, Trace
from misstep.tasks.conclusion import trace_answer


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
