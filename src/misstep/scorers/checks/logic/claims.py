"""What a trace asserts, which claims are in force, and how a conflict among them is worded.

Formulas, orderings and plain statements all become linear constraints. A cheap search finds the
claims that a new one may conflict with.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from misstep.core import Evidence, Verdict
from misstep.core.maths import shorten

PROBLEM = -1
"""The step number of a premise."""
SIZE = "#"
"""The name, on any scale, of the number of places on it."""

NEGATED = {">": "≤", "≥": "<", "<": "≥", "≤": ">", "=": "≠", "≠": "="}
TURNED = {">": "<", "≥": "≤", "<": ">", "≤": "≥", "=": "=", "≠": "≠"}


class ClaimKind(Enum):
    STATE = auto()
    """A plain statement. Its variable is above 0 if it holds, and below 0 if its opposite does."""
    ORDER = auto()
    """As in "Ann is older than Bob". Its variables are places, counted from the low end."""
    RANK = auto()
    """As in "Ann is the second oldest", which fixes a place."""
    COMPARISON = auto()
    """`A > B`, with a lone unknown on each side."""
    ALGEBRA = auto()
    """Any other formula."""


FORMULAS = (ClaimKind.COMPARISON, ClaimKind.ALGEBRA)


class Variable(NamedTuple):
    scale: str
    """Empty for the unknowns of formulas."""
    name: str


@dataclass(frozen=True, slots=True)
class Constraint:
    """The sum of `terms` stands in `relation`, one of `> ≥ = ≠`, to `bound`."""

    kind: ClaimKind
    terms: tuple[tuple[Variable, Fraction], ...]
    relation: str
    bound: Fraction

    @property
    def scale(self) -> str:
        return self.terms[0][0].scale

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable, _ in self.terms]


def constrain(
    kind: ClaimKind,
    terms: Mapping[Variable, Fraction | int],
    relation: str,
    bound: Fraction | int = 0,
) -> Constraint:
    """In one form, so that `A > B` equals `B < A`."""
    ordered = sorted(terms.items())
    first = Fraction(ordered[0][1])
    factor = 1 / first if relation in "=≠" else (-1 if relation in "<≤" else 1) / abs(first)
    scaled = tuple((variable, weight * factor) for variable, weight in ordered)
    return Constraint(kind, scaled, TURNED[relation] if factor < 0 else relation, bound * factor)


@dataclass(frozen=True, slots=True, eq=False)
class LogicClaim:
    constraint: Constraint
    step: int
    span: tuple[int, int]
    text: str
    about: frozenset[str]
    """The words and letters that name what it is about."""
    revises: bool = False
    """It follows a word such as "actually", so it replaces what it conflicts with."""
    is_concluded: bool = False
    """It follows a word such as "so", so it falls when what came before it is taken back."""


Lapse: TypeAlias = Callable[[LogicClaim], bool]
"""Picks the earlier claims that no longer hold from here on."""


_End: TypeAlias = tuple[Variable, bool]
"""A variable, and whether a claim pushes it up."""

MAX_CLAIMS = 4_000
_MAX_REPEATS = 8
_NUMBER = Variable("", "1")


def _ends(constraint: Constraint) -> list[_End]:
    """A bound on one variable pushes it against the numbers, which count as one more."""
    ends = [(variable, weight > 0) for variable, weight in constraint.terms]
    if len({is_up for _, is_up in ends}) == 1:
        ends.append((_NUMBER, not ends[0][1]))
    if constraint.relation in "=≠":
        ends += [(variable, not is_up) for variable, is_up in ends]
    return ends


@dataclass(slots=True)
class _Reach:
    claims: dict[LogicClaim, int]
    """Each with its distance."""
    meets_a_number: bool = False


class ClaimLedger:
    def __init__(self) -> None:
        self._ends: dict[LogicClaim, list[_End]] = {}
        self._pushing: dict[_End, dict[LogicClaim, None]] = {}
        self._repeats: dict[Constraint, list[LogicClaim]] = {}
        self._scales: dict[str, dict[LogicClaim, None]] = {}
        self._counted_from: dict[str, set[str]] = {}

    def holds(self, constraint: Constraint) -> bool:
        return bool(self._repeats.get(constraint))

    def add(self, claim: LogicClaim) -> None:
        constraint = claim.constraint
        self._ends[claim] = _ends(constraint)
        for end in self._ends[claim]:
            if end[0] != _NUMBER:  # bounds on unrelated unknowns have nothing to do with each other
                self._pushing.setdefault(end, {})[claim] = None
        self._scales.setdefault(constraint.scale, {})[claim] = None
        if constraint.kind is ClaimKind.RANK:
            end_of_scale = "top" if len(constraint.terms) > 1 else "bottom"
            self._counted_from.setdefault(constraint.scale, set()).add(end_of_scale)
        repeats = self._repeats.setdefault(constraint, [])
        repeats.append(claim)
        if len(repeats) > _MAX_REPEATS:
            self.remove(repeats[1])
        if len(self._ends) > MAX_CLAIMS:
            self.remove(next(iter(self._ends)))

    def remove(self, claim: LogicClaim) -> None:
        for end in self._ends.pop(claim):
            self._pushing.get(end, {}).pop(claim, None)
        self._repeats[claim.constraint].remove(claim)
        del self._scales[claim.constraint.scale][claim]

    def forget(self, lapse: Lapse) -> None:
        for claim in list(filter(lapse, self._ends)):
            self.remove(claim)

    def suspects(self, claim: LogicClaim) -> list[list[LogicClaim]]:
        """The claims that may conflict with `claim`, those on the shortest loop with it first.

        A conflict needs a loop, in which what one claim pushes up the next pushes down.
        """
        constraint = claim.constraint
        ends = _ends(constraint)
        if constraint.kind is ClaimKind.RANK or self._meets_a_rank(constraint, ends):
            others = self._scales.get(constraint.scale, {})
            named = set(constraint.variables)
            near = [one for one in others if named.intersection(one.constraint.variables)]
            far = [one for one in others if named.isdisjoint(one.constraint.variables)]
            return [group for group in (near, far) if group]
        opposed = {name for name, is_up in ends if self._pushing.get((name, not is_up))}
        if not opposed.issuperset(constraint.variables) or self._fits_its_bounds(constraint):
            return []
        ups, downs = (self._reach(ends, is_up=is_up) for is_up in (True, False))
        loops: dict[int, list[LogicClaim]] = {}
        for other, distance in ups.claims.items():
            if other in downs.claims:
                loops.setdefault(distance + downs.claims[other], []).append(other)
        groups = [loops[length] for length in sorted(loops)]
        reached = ups.claims | downs.claims
        is_bounded = ups.meets_a_number and downs.meets_a_number
        if is_bounded or not all(_is_a_link(one.constraint) for one in (claim, *reached)):
            rest = [one for one in reached if not (one in ups.claims and one in downs.claims)]
            groups += [rest] if rest else []
        return groups

    def _meets_a_rank(self, constraint: Constraint, ends: list[_End]) -> bool:
        """Whether an ordering may put too much between a ranked thing and its end of the scale."""
        counted_from = self._counted_from.get(constraint.scale, set())
        if len(counted_from) != 1:
            return bool(counted_from)
        reach = self._reach(ends, is_up=counted_from == {"bottom"})
        return any(one.constraint.kind is ClaimKind.RANK for one in reach.claims)

    def _fits_its_bounds(self, new: Constraint) -> bool:
        """Whether `new` bounds an unknown that has only bounds, and plainly fits between them."""
        (variable, weight), *more = new.terms
        if more or new.relation in "=≠":
            return False
        opposed = (one.constraint for one in self._pushing[variable, weight < 0])
        room = -new.bound
        return all(
            len(one.terms) == 1 and one.bound < room and one.relation in ">≥" for one in opposed
        )

    def _reach(self, ends: list[_End], *, is_up: bool) -> _Reach:
        """What lies above a claim, or below it."""
        reach = _Reach({})
        seen = {end for end in ends if end[1] == is_up}
        pending = deque((end, 0) for end in ends if end in seen)
        while pending:
            (variable, is_up), distance = pending.popleft()
            reach.meets_a_number |= variable == _NUMBER
            for other in self._pushing.get((variable, not is_up), ()):
                reach.claims.setdefault(other, distance)
                is_a_link = _is_a_link(other.constraint)
                for end in self._ends[other]:
                    if (
                        end not in seen
                        and end[0] != variable
                        and (end[1] == is_up or not is_a_link)
                    ):
                        seen.add(end)
                        pending.append((end, distance + 1))
        return reach


def _is_a_link(constraint: Constraint) -> bool:
    """Whether it holds one thing against one other, or against a number."""
    terms = constraint.terms
    return (
        constraint.kind is not ClaimKind.ALGEBRA
        or len(terms) == 1
        or (len(terms) == 2 and terms[0][1] == -terms[1][1])
    )


KIND = "contradiction"
_MAX_QUOTED = 6
_MAX_EVIDENCE = 20


@dataclass(slots=True, eq=False)
class Conflict:
    claim: LogicClaim
    """The last of them, which is blamed."""
    others: list[LogicClaim]
    corrected_in: int | None = None

    @property
    def steps(self) -> set[int]:
        return {claim.step for claim in (self.claim, *self.others)} - {PROBLEM}


def verdict_on(conflicts: list[Conflict]) -> Verdict:
    """For the conflicts that one step ends."""
    ordered = sorted(conflicts, key=lambda one: (one.corrected_in is not None, len(one.steps)))
    by_span: dict[tuple[int, int], Conflict] = {}
    for conflict in ordered:
        by_span.setdefault(conflict.claim.span, conflict)
    corrections = [one.corrected_in for one in by_span.values() if one.corrected_in is not None]
    return Verdict(
        0.0,
        reason=_reason([*ordered[0].others, ordered[0].claim]),
        evidence=tuple(
            Evidence(KIND, span, f"agreement with {_cited(one.others)}", shorten(one.claim.text))
            for span, one in list(by_span.items())[:_MAX_EVIDENCE]
        ),
        corrected_in=max(corrections) if len(corrections) == len(by_span) else None,
    )


def _reason(claims: list[LogicClaim]) -> str:
    count = len({claim.step for claim in claims})
    if count == 1:
        return f"{_cited(claims)} contradicts itself"
    return f"{_cited(claims)} cannot {'both' if count == 2 else 'all'} be true"


def _cited(claims: list[LogicClaim]) -> str:
    """Such as `the problem (A > B) and step 2 (B > C)`."""
    quotes: dict[int, dict[str, None]] = {}
    for claim in sorted(claims, key=lambda claim: (claim.step, claim.span)):
        quotes.setdefault(claim.step, {})[shorten(claim.text)] = None
    *earlier, last = (
        ("the problem" if step == PROBLEM else f"step {step + 1}")
        + (f" ({'; '.join(texts)})" if len(quotes) <= _MAX_QUOTED else "")
        for step, texts in quotes.items()
    )
    return f"{', '.join(earlier)} and {last}" if earlier else last
