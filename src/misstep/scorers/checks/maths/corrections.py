"""What becomes of a fault in later steps.

A step may withdraw or redo it, as in "Wait, that should be 84", or depend on it by using its wrong
value.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths import (
    NAMES_A_STEP,
    RECONSIDERS,
    WITHDRAWS,
    Node,
    Statement,
    Undecided,
    bare,
    is_plain,
    is_unknown,
    literal,
    literals,
    show,
    subtract,
    value_of,
    walk,
)
from misstep.scorers.checks.maths.context import Equation, Memory, Passage
from misstep.scorers.checks.maths.derivation import follows
from misstep.scorers.checks.maths.findings import Finding, Held, Refuted

_STEPS_IN_MIND = 10
_MAX_PER_KEY = 8


@dataclass(slots=True, eq=False)
class Slip:
    """A fault, and what became of it."""

    step: int
    fault: Refuted
    corrected_in: int | None = None
    is_redone: bool = False
    """Whether the correction gave the right result, and did not only withdraw the wrong one."""
    last_used: int = 0


def subject_key(subject: Node) -> Hashable:
    """Equal for `14 × 6` and `6 · 14`."""
    if subject.symbols:
        return show(subject)
    operations = sorted(part.op for part in walk(subject) if part.op != "group")
    try:
        value = value_of(subject)
    except Undecided:
        value = None
    return value, tuple(operations), tuple(sorted(n.value for n in literals(subject)))


class Corrections:
    """Faults are looked up by subject, so a step costs the same however many are open."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._recent: deque[Slip] = deque(maxlen=4 * _STEPS_IN_MIND)
        self._index: dict[Hashable, deque[Slip]] = {}
        self._reconsidering = False

    def add(self, slip: Slip) -> None:
        self._recent.append(slip)
        fault = slip.fault
        keys: list[Hashable] = [("step", slip.step), ("wrong", fault.wrong)]
        keys += [("subject", subject_key(subject)) for subject in fault.subjects]
        for key in keys:
            self._index.setdefault(key, deque(maxlen=_MAX_PER_KEY)).append(slip)

    def _open(self, *key: Hashable) -> list[Slip]:
        return [slip for slip in self._index.get(key, ()) if not slip.is_redone]

    def same_as(self, fault: Refuted) -> Slip | None:
        """The uncorrected fault that `fault` merely repeats."""
        earlier = self._open("subject", subject_key(fault.subjects[0])) if fault.subjects else []
        repeated = (
            slip
            for slip in earlier
            if slip.fault.evidence.found == fault.evidence.found
            or (
                fault.wrong is not None
                and (slip.fault.wrong, slip.fault.rights) == (fault.wrong, fault.rights)
            )
        )
        return next((slip for slip in repeated if slip.corrected_in is None), None)

    def read(self, step: int, passage: Passage, findings: list[Finding]) -> list[Slip]:
        """Mark, and return, the faults that this step corrects."""
        cues = [cue.start() for cue in RECONSIDERS.finditer(passage.text)] if self._index else []
        if self._reconsidering:
            cues.insert(0, -1)
        corrected = [*self._redone(step, findings, cues)]
        if cues:
            corrected += self._given_right_value(step, passage, cues)
        for slip in corrected:
            slip.is_redone = True
        if cues:
            corrected += self._withdrawn(step, passage, findings, cues)
        for slip in corrected:
            if slip.corrected_in is None:
                slip.corrected_in = step
        # "Wait, let me check that." is often a step of its own.
        self._reconsidering = bool(cues) and cues[-1] >= 0 and not corrected
        return corrected

    def _redone(self, step: int, findings: list[Finding], cues: list[int]) -> Iterator[Slip]:
        for held in findings:
            if not isinstance(held, Held) or held.subject is None or not self._index:
                continue
            key = subject_key(held.subject)
            for slip in self._open("subject", key):
                is_whole = subject_key(slip.fault.subjects[0]) == key and not is_plain(held.subject)
                if _precedes(slip, step, held.span[0]) and (is_whole or cues):
                    yield slip

    def _given_right_value(self, step: int, passage: Passage, cues: list[int]) -> Iterator[Slip]:
        statements = [s for s in passage.statements if s.end > cues[0]][:40]
        in_mind = [slip for slip in self._recent if step - slip.last_used <= _STEPS_IN_MIND]
        for statement in passage.statements[:40]:
            for node in (side.node for side in statement.sides if side.node):
                in_mind += self._open("wrong", value_of(node)) if is_plain(node) else []
        for slip in dict.fromkeys(in_mind + self._named(passage)):
            first_cue = next((cue for cue in cues if _precedes(slip, step, cue)), None)
            if slip.is_redone or first_cue is None:
                continue
            if any(s.end > first_cue and self._states_the_truth(s, slip.fault) for s in statements):
                yield slip

    def _states_the_truth(self, statement: Statement, fault: Refuted) -> bool:
        result = statement.sides[-1].node
        if result is None:
            return False
        if not result.symbols and is_plain(result) and value_of(result) in fault.rights:
            return True
        if show(result) == fault.evidence.expected:
            return True
        claim = Equation.between(statement.sides[0], statement.sides[-1], 0)
        if not fault.premises or claim is None or set(statement.relations) != {"="}:
            return False
        is_new = all((claim.left, claim.right) != (p.left, p.right) for p in fault.premises)
        return is_new and bool(claim.polynomial and follows(fault.premises, claim, self._memory))

    def _named(self, passage: Passage) -> list[Slip]:
        numbers = NAMES_A_STEP.findall(passage.text.lstrip(" *#"))[:_MAX_PER_KEY]
        return [slip for number in numbers for slip in self._open("step", int(number) - 1)]

    def _withdrawn(
        self, step: int, passage: Passage, findings: list[Finding], cues: list[int]
    ) -> Iterator[Slip]:
        for fault in findings:  # a second try withdraws the first, even if it is wrong too
            if isinstance(fault, Refuted) and fault.subjects and cues[0] < fault.span[0]:
                for slip in self._open("subject", subject_key(fault.subjects[0])):
                    if slip.fault.wrong != fault.wrong and _precedes(slip, step, fault.span[0]):
                        yield slip
        admissions = list(WITHDRAWS.finditer(passage.text))
        if admissions and passage.text[admissions[-1].end() :].lstrip()[:1] != "?":
            just_made = [slip for slip in self._recent if step - slip.last_used <= 1]
            for slip in self._named(passage) or just_made:
                if slip.corrected_in is None and _precedes(slip, step, admissions[-1].end()):
                    yield slip


def _precedes(slip: Slip, step: int, position: int) -> bool:
    return slip.step < step or slip.fault.span[1] <= position


_STEPS_REMEMBERED = 30
_MAX_CAUSES = 4


@dataclass(frozen=True, slots=True)
class _Taint:
    causes: tuple[Slip, ...]
    last_step: int
    """The last step in which the same number is still taken to be this wrong one."""


class Propagation:
    def __init__(self, given: frozenset[Fraction]) -> None:
        self._given = given
        self._sound: set[Fraction] = {Fraction(0), Fraction(1), Fraction(2), *given}
        self._taints: dict[Hashable, _Taint] = {}
        self._previous: tuple[Slip, ...] = ()

    def causes_of(self, value: Hashable, step: int) -> tuple[Slip, ...]:
        taint = self._taints.get(value)
        if taint is None:
            return ()
        # A step that only apologises must not use up the reach of a wrong value.
        return tuple(
            slip
            for slip in taint.causes
            if not slip.is_redone
            and (step <= taint.last_step or slip.corrected_in == taint.last_step == step - 1)
        )

    def read(
        self, step: int, passage: Passage, findings: list[Finding], slips: list[Slip]
    ) -> list[Slip]:
        """The earlier faults whose results this step uses. `slips` are its own."""
        used: dict[Slip, None] = {}
        subjects = {f.span[0]: f.subject for f in findings if isinstance(f, Held) and f.subject}
        pending = sorted(slips, key=lambda slip: -slip.fault.span[1])
        for statement in passage.statements:
            causes = self._inherited(statement, subjects.get(statement.start), step)
            used.update(dict.fromkeys(causes))
            own = []
            while pending and pending[-1].fault.span[1] <= statement.end:
                own.append(pending.pop())
            self._pass_on(statement, (*own, *causes)[:_MAX_CAUSES], own, step)
        for slip in used:
            slip.last_used = step
        return [slip for slip in used if slip.step < step]

    def _inherited(self, statement: Statement, subject: Node | None, step: int) -> tuple[Slip, ...]:
        if not self._taints:
            return ()
        nodes = [side.node for side in statement.sides if side.node]
        computes = len(nodes) > 1 and not nodes[-2].symbols and literal(nodes[-1]) is not None
        marks: list[Hashable] = [subject, *(node for node in nodes if node.symbols)]
        marks += [n.value for node in (nodes[:-1] if computes else nodes) for n in literals(node)]
        is_assignment = len(nodes) > 1 and is_unknown(nodes[0])
        marks += [name for node in nodes[is_assignment:] for name in node.symbols]
        causes = [cause for mark in marks for cause in self.causes_of(mark, step)]
        causes += self._relapses(marks, step) if computes else ()
        causes += self._previous if statement.is_continuation else ()
        return tuple(dict.fromkeys(causes))

    def _relapses(self, marks: list[Hashable], step: int) -> list[Slip]:
        """Faults that were just put right, but whose wrong value is worked with all the same."""
        taints = (self._taints.get(mark) for mark in marks if mark not in self._sound)
        return [
            slip
            for taint in taints
            for slip in (taint.causes if taint else ())
            if slip.corrected_in == step - 1
            and slip.fault.wrong in marks
            and not any(right in marks for right in slip.fault.rights)
        ]

    def _pass_on(
        self, statement: Statement, causes: tuple[Slip, ...], own: list[Slip], step: int
    ) -> None:
        nodes = [side.node for side in statement.sides if side.node]
        if statement.relations:
            self._previous = causes
        if not nodes:
            return
        result = literal(nodes[-1]) if statement.relations else None
        name = bare(nodes[0]).name if len(nodes) > 1 and is_unknown(nodes[0]) else None
        if name and causes:
            self._taints[name] = _Taint(causes, step + _STEPS_REMEMBERED)
        elif name and not nodes[-1].symbols:
            self._taints.pop(name, None)
        if not causes:
            self._sound.update(numeral.value for node in nodes for numeral in literals(node))
            if result is not None:
                self._taints.pop(result.value, None)
            return
        wrong = [slip.fault.wrong for slip in own]
        numbers = [abs(value) for value in wrong if isinstance(value, Fraction)]
        if result is not None:
            numbers.append(result.value)
        elif statement.relations:
            numbers += [
                numeral.value for numeral in literals(nodes[-1]) if numeral.value not in self._sound
            ]
        for number in numbers:
            # A number that also has a sound source is only followed into the next step.
            reach = 1 if number in self._sound else _STEPS_REMEMBERED
            if number not in self._given or own:
                self._taints[number] = _Taint(causes, step + reach)
        taint = _Taint(causes, step + _STEPS_REMEMBERED)
        if nodes[-1].symbols and nodes[-1].size > 2:
            self._taints[nodes[-1]] = taint
        if len(nodes) > 1 and (nodes[0].symbols or nodes[-1].symbols):
            self._taints[subtract(nodes[0], nodes[-1])] = taint
