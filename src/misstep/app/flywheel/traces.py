"""Which traces of a search are labelled, and which of them fooled the scorer that guided it.

Adversarial updates are our own reading of retraining a reward model on its mistakes. A trace
fooled the scorer if it was scored as sound, but has a wrong answer or a step labelled wrong.
"""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from misstep.app.flywheel.problems import problem_row
from misstep.core.budget import Cost
from misstep.core.language import derive_seed
from misstep.core.scored import Status
from misstep.core.trace import Example, Step
from misstep.data.answers.correctness import is_correct
from misstep.data.reader import read_examples
from misstep.data.records import SourcedExample
from misstep.data.runner.sinks import Row
from misstep.data.stored.labels import GOOD, WRONG, LabelledTrace, first_error
from misstep.scorers.rollouts import ending_of
from misstep.training.labels.method import LeftOut, Method, Outcome

_OBJECTIONS = (None, Status.FAULT, Status.CORRECTED)
_WRONG_ANSWER = "the final answer is wrong"


@dataclass(frozen=True, slots=True)
class Leaf:
    """A trace that the search did not extend. Pruned ones count: they hold a beam's errors."""

    example: Example
    is_finished: bool
    is_chosen: bool
    was_passed: bool
    """Whether it is finished, and the scorer read all its steps and faulted none."""

    @property
    def has_wrong_answer(self) -> bool:
        trace, answer = self.example.trace, self.example.answer
        return self.is_finished and answer is not None and is_correct(trace, answer) is False

    @property
    def row(self) -> Row:
        steps = [step.text for step in self.example.trace.steps]
        return {**problem_row(self.example), "steps": steps}


def leaves_of(problem: Example, searched: Mapping[str, Any]) -> list[Leaf]:
    tree, leaves = searched.get("tree", []), []
    for index, node in enumerate(tree):
        if node["state"] == "extended":
            continue
        path = [node]
        while path[-1]["parent"] is not None:
            path.append(tree[path[-1]["parent"]])
        steps = tuple(Step(each["text"]) for each in reversed(path))
        trace = replace(problem.trace, id=f"{problem.trace.id}#{index}", steps=steps)
        is_finished = node["state"] == "finished"
        is_sound = all(each["status"] not in _OBJECTIONS for each in path)
        was_passed = is_finished and is_sound and any(each["score"] is not None for each in path)
        is_chosen = index == searched["chosen"]
        leaves.append(Leaf(replace(problem, trace=trace), is_finished, is_chosen, was_passed))
    return leaves


def drawn(leaves: Sequence[Leaf], count: int, seed: int) -> list[Leaf]:
    """Blind to the scores, so that the scorer's mistakes do not decide what it learns from."""
    rng = random.Random(derive_seed(seed, [leaf.example.trace.id for leaf in leaves]))
    return [leaves[i] for i in sorted(rng.sample(range(len(leaves)), min(count, len(leaves))))]


def suspects(leaves: Sequence[Leaf], count: int, seed: int) -> list[Leaf]:
    """Of the passed traces that were not drawn: those with a wrong answer, and the chosen one."""
    taken = set(map(id, drawn(leaves, count, seed)))
    left = (leaf for leaf in leaves if leaf.was_passed and id(leaf) not in taken)
    return [leaf for leaf in left if leaf.is_chosen or leaf.has_wrong_answer]


def fooling(leaves: Iterable[Leaf], labelled: Iterable[Example]) -> Iterator[LabelledTrace]:
    """Where the labels miss what led to a wrong answer, the step that gives it is the error."""
    labels_of = {_key(one): one.labels for one in labelled}
    for leaf in leaves:
        if not leaf.was_passed:
            continue
        trace, answer = leaf.example.trace, leaf.example.answer
        labels = labels_of.get(_key(leaf.example)) or (None,) * len(trace.steps)
        if first_error(labels) is not None:
            yield LabelledTrace(trace, labels, answer=answer)
        elif leaf.has_wrong_answer:
            reasons = [*[""] * (len(labels) - 1), _WRONG_ANSWER]
            yield LabelledTrace(trace, (*labels[:-1], WRONG), answer=answer, reasons=reasons)


def labelled_in(path: Path) -> Iterator[Example]:
    items = read_examples(path) if has_rows(path) else ()
    return (item.example for item in items if isinstance(item, SourcedExample))


def has_rows(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _key(example: Example) -> tuple[object, ...]:
    """With the steps, since two problems may have one id."""
    return (example.trace.id, *(step.text for step in example.trace.steps))


# A label for the step that gives the final answer, where the labelling method has none.


class WithAnswers(Method):
    """The checks have nothing to say of `\\boxed{4}`, and a PRM that never learnt such a step gives
    it any score at all. That score then decides searches and rewards.
    """

    def __init__(self, method: Method) -> None:
        self._method = method
        self.settings, self.soft, self.files = method.settings, method.soft, method.files
        self.is_free, self.takes_batches = method.is_free, method.takes_batches

    def label(self, examples: Sequence[Example]) -> list[Outcome]:
        return [
            outcome if isinstance(outcome, LeftOut) else list(map(_with_answer, outcome))
            for outcome in self._method.label(examples)
        ]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        return self._method.likely_cost(examples)


def _with_answer(one: LabelledTrace | LeftOut) -> LabelledTrace | LeftOut:
    """After an error, a wrong answer may follow soundly from the steps, and a right one by luck."""
    if isinstance(one, LeftOut) or one.labels[-1] is not None or one.first_error is not None:
        return one
    ending = ending_of(one.trace, one.answer) if one.answer else None
    if ending is None or not ending.tries:
        return one
    earlier = one.reasons[:-1] or [""] * (len(one.labels) - 1)
    labels = (*one.labels[:-1], GOOD if ending.successes else WRONG)
    return replace(one, labels=labels, reasons=[*earlier, ending.reason])
