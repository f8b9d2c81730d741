"""The rules that choose one of a problem's scored solutions. None of them sees the reference."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from misstep.core.errors import InputError
from misstep.core.scored import ScoredTrace
from misstep.data.answers.correctness import OUTCOME_WORDS, AnswerGroups, same_answer
from misstep.data.answers.extraction import marked_answer, marked_trace_answer, trace_answer
from misstep.data.answers.normal_form import Answer
from misstep.data.layouts.row import Row
from misstep.data.records import SourcedExample
from misstep.data.values import describe
from misstep.search.ranking import Ballot, rank_rivals
from misstep.search.selection.pools import Pool

_WORDS = re.compile(r"[^\d\\=^+/]*[^\W\d]{3}[^\d\\=^+/]*")


@dataclass(frozen=True, slots=True)
class Rivals:
    scored: Sequence[ScoredTrace]
    answers: Sequence[str | None]
    groups: Sequence[int | None]
    """Equal answers share a group, and a solution with no vote has none."""
    bounds: tuple[float, float]

    @classmethod
    def of(cls, scored: Sequence[ScoredTrace], bounds: tuple[float, float]) -> "Rivals":
        answers = [trace_answer(one.trace) for one in scored]
        marked = [marked_trace_answer(one.trace) for one in scored]
        groups = map(AnswerGroups(scored[0].trace.problem).of, _voting(marked, answers))
        return cls(scored, answers, list(groups), bounds)

    def among(self, indices: Sequence[int]) -> "Rivals":
        scored, answers = [self.scored[i] for i in indices], [self.answers[i] for i in indices]
        return Rivals(scored, answers, [self.groups[i] for i in indices], self.bounds)

    def picks(self) -> dict[str, int]:
        ballot = Ballot(
            self.groups, [1.0] * len(self.groups), rank_rivals(self.scored, self.bounds)
        )
        return {
            "majority": ballot.most_voted(),
            "best_of_n": ballot.best_scored(),
            "weighted": ballot.best_weighted(),
        }

    def by_votes(self) -> list[int]:
        """The solutions, those with the commonest answers first."""
        votes = Counter(group for group in self.groups if group is not None)
        counts = [0 if group is None else votes[group] for group in self.groups]
        return sorted(range(len(counts)), key=counts.__getitem__, reverse=True)


def _voting(marked: Sequence[str | None], answers: Sequence[str | None]) -> Sequence[str | None]:
    """A short last line may be "Paris" or "I give up". The answers that rivals mark tell which."""
    if not any(marked) or any(Answer.read(one).words for one in marked if one):
        return answers
    return [
        None if answer and not mark and _WORDS.fullmatch(answer) else answer
        for answer, mark in zip(answers, marked, strict=True)
    ]


def smaller_pools(size: int, seed: int) -> Iterator[tuple[int, list[list[int]]]]:
    """For n = 2, 4, 8, ... below `size`, the pool dealt at random into hands of n."""
    order = random.Random(seed).sample(range(size), size)
    n = 2
    while n < size:
        yield n, [order[start : start + n] for start in range(0, size - n + 1, n)]
        n *= 2


# Which of a pool's solutions are right. Only the figures depend on this, never a choice.


def grade(
    pool: Pool, answers: Sequence[str | None], column: str | None
) -> list[bool | None] | None:
    """By `column` if there is one, or else by the reference if there is one. None is undecided."""
    if column is not None:
        return [stated_outcome(member, column) for member in pool.members]
    if not pool.references:
        return None
    expected = marked_answer(pool.references[0]) or pool.references[0]
    problem = pool.traces[0].problem
    right = {a: same_answer(expected, a, problem=problem) for a in set(answers) if a is not None}
    return [False if answer is None else right[answer] for answer in answers]


def stated_outcome(member: SourcedExample, column: str) -> bool | None:
    name, value = Row(dict(member.example.fields)).flagged(column, "--outcome-column")
    if (word := str(value).strip().lower()) not in OUTCOME_WORDS:
        raise InputError(f"{name!r} must be true or false for each solution, not {describe(value)}")
    return OUTCOME_WORDS[word]
