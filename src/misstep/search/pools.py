"""A problem's pool of solutions: gathering it from rows, voting in it, and grading it.

No choice depends on the reference answer. Only `grade` reads it, for the metrics.
"""

import random
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from misstep.core import InputError, ScoredTrace, Trace, TraceId, prompt_key, setting
from misstep.data import BadRow, SourcedExample, describe
from misstep.data.answers import (
    OUTCOME_WORDS,
    Answer,
    AnswerGroups,
    marked_answer,
    marked_trace_answer,
    same_answer,
    trace_answer,
)
from misstep.data.layouts import Row
from misstep.search.ranking import Ballot, rank_traces

MAX_SOLUTIONS = 10_000
_BAD_MEMBER = re.compile(r"solution \d+: ")
_WORDS = re.compile(r"[^\d\\=^+/]*[^\W\d]{3}[^\d\\=^+/]*")


@dataclass(slots=True)
class SolutionPool:
    """The solutions to one problem."""

    id: TraceId
    members: list[SourcedExample] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)
    """Solutions that were drawn but cannot be read, such as empty ones. They count as wrong."""

    @property
    def traces(self) -> list[Trace]:
        return [member.example.trace for member in self.members]

    @property
    def references(self) -> list[str]:
        answers = (member.example.answer for member in self.members)
        return list(dict.fromkeys(answer for answer in answers if answer is not None))


def gather_pools(items: Iterable[SourcedExample | BadRow]) -> Iterator[SolutionPool | BadRow]:
    """Each problem's pool, from rows that hold several solutions or one each.

    The first kind stream. The second are held to the end, since any row may add to a pool.
    """
    flat: dict[Hashable, SolutionPool] = {}
    pool, names = None, set[str]()
    for item in items:
        row_id, name = _membership(item)
        if pool is not None and (row_id != pool.id or name in names or _strays(item, pool)):
            yield from _checked(pool)
            pool, names = None, set()
        if row_id is not None:
            pool = pool or SolutionPool(row_id)
            names.add(name)
            if isinstance(item, BadRow):
                pool.bad.append(item)
            else:
                pool.members.append(item)
        elif isinstance(item, BadRow):
            yield item
        else:
            trace = item.example.trace
            key = prompt_key(trace), "" if trace.problem.strip() else trace.id
            flat.setdefault(key, SolutionPool(trace.id)).members.append(item)
    for rest in ([pool] if pool else []) + list(flat.values()):
        yield from _checked(rest)


def _membership(item: SourcedExample | BadRow) -> tuple[TraceId | None, str]:
    """The id of the row and the solution's name in it, for one solution of a pool."""
    if isinstance(item, BadRow):
        member_id, is_member = item.id, bool(_BAD_MEMBER.match(item.message))
    else:
        member_id, is_member = item.example.trace.id, bool(item.source.get("pool"))
    generator = None if isinstance(item, BadRow) else item.example.fields.get("generator")
    text = str(member_id)
    # A column that is named after a model may hold a slash of its own.
    name = str(generator) if text.endswith(f"/{generator}") else text.rpartition("/")[2]
    if not is_member or name == text:
        return None, ""
    row_id = text.removesuffix(f"/{name}")
    is_number = row_id.isascii() and row_id.isdecimal() and len(row_id) < 16
    return int(row_id) if is_number and str(int(row_id)) == row_id else row_id, name


def _strays(item: SourcedExample | BadRow, pool: SolutionPool) -> bool:
    if isinstance(item, BadRow) or not pool.members:
        return False
    return item.example.trace.problem != pool.members[0].example.trace.problem


def _checked(pool: SolutionPool) -> Iterator[SolutionPool | BadRow]:
    if not pool.members:
        yield from pool.bad
        return
    place, problem = pool.members[0].place, pool.members[0].example.trace.problem
    references = pool.references
    others = (one for one in references if not same_answer(references[0], one, problem=problem))
    if len(pool.members) > MAX_SOLUTIONS:
        cause = f"{len(pool.members):,} solutions are over the limit of {MAX_SOLUTIONS:,}"
        yield BadRow(pool.id, place, cause)
    elif other := next(others, None):
        cause = (
            f"this problem has two reference answers, {describe(references[0])} and "
            f"{describe(other)}; if those are the solutions' own, name another "
            f"{setting('answer_column')}"
        )
        yield BadRow(pool.id, place, cause)
    else:
        yield pool


@dataclass(frozen=True, slots=True)
class ScoredPool:
    """A pool's scored solutions and their answers, ready for the voting rules."""

    scored: Sequence[ScoredTrace]
    answers: Sequence[str | None]
    groups: Sequence[int | None]
    """Equal answers share a group, and a solution with no vote has none."""
    bounds: tuple[float, float]

    @classmethod
    def of(cls, scored: Sequence[ScoredTrace], bounds: tuple[float, float]) -> "ScoredPool":
        answers = [trace_answer(one.trace) for one in scored]
        marked = [marked_trace_answer(one.trace) for one in scored]
        groups = map(AnswerGroups(scored[0].trace.problem).of, _voting(marked, answers))
        return cls(scored, answers, list(groups), bounds)

    def among(self, indices: Sequence[int]) -> "ScoredPool":
        scored, answers = [self.scored[i] for i in indices], [self.answers[i] for i in indices]
        return ScoredPool(scored, answers, [self.groups[i] for i in indices], self.bounds)

    def picks(self) -> dict[str, int]:
        """The index that each rule chooses."""
        ballot = Ballot(
            self.groups, [1.0] * len(self.groups), rank_traces(self.scored, self.bounds)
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
    """The answers that get a vote.

    A short last line may be "Paris" or "I give up". The marked answers of the pool tell which.
    """
    if not any(marked) or any(Answer.read(one).words for one in marked if one):
        return answers
    return [
        None if answer and not mark and _WORDS.fullmatch(answer) else answer
        for answer, mark in zip(answers, marked, strict=True)
    ]


def smaller_pools(size: int, seed: int) -> Iterator[tuple[int, list[list[int]]]]:
    """For n = 2, 4, 8, ... below `size`, the pool split at random into subsets of n."""
    order = random.Random(seed).sample(range(size), size)
    n = 2
    while n < size:
        yield n, [order[start : start + n] for start in range(0, size - n + 1, n)]
        n *= 2


def grade(
    pool: SolutionPool, answers: Sequence[str | None], column: str | None
) -> list[bool | None] | None:
    """Whether each solution is right, by `column` or else by the reference. None is undecided."""
    if column is not None:
        return [stated_outcome(member, column) for member in pool.members]
    if not pool.references:
        return None
    expected = marked_answer(pool.references[0]) or pool.references[0]
    problem = pool.traces[0].problem
    right = {a: same_answer(expected, a, problem=problem) for a in set(answers) if a is not None}
    return [False if answer is None else right[answer] for answer in answers]


def stated_outcome(member: SourcedExample, column: str) -> bool | None:
    """Whether the solution is right, as its row says in `column`."""
    name, value = Row(dict(member.example.fields)).flagged(column, setting("outcome_column"))
    if (word := str(value).strip().lower()) not in OUTCOME_WORDS:
        raise InputError(f"{name!r} must be true or false for each solution, not {describe(value)}")
    return OUTCOME_WORDS[word]
