"""Which faults a trace later withdraws or redoes, as in "Wait, that should be 84"."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from misstep.core.maths.display import show
from misstep.core.maths.english import NAMES_A_STEP, RECONSIDERS, WITHDRAWS
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.limits import Undecided
from misstep.core.maths.nodes import Node, Statement, is_plain, literals, walk
from misstep.scorers.checks.entailment import follows
from misstep.scorers.checks.findings import Finding, Held, Refuted
from misstep.scorers.checks.memory import Equation, Memory
from misstep.scorers.checks.passage import Passage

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
