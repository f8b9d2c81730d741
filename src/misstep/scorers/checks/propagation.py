"""Follow a wrong value into the later steps that use it."""

from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction

from misstep.core.maths.nodes import Node, Statement, bare, is_unknown, literal, literals, subtract
from misstep.scorers.checks.corrections import Slip
from misstep.scorers.checks.findings import Finding, Held
from misstep.scorers.checks.passage import Passage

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
