"""One statement in its setting: all that a check may look at."""

from dataclasses import dataclass
from functools import cached_property

from misstep.core.maths.nodes import Node, Statement
from misstep.scorers.checks.memory import EarlierLine, Equation, Memory
from misstep.scorers.checks.passage import Passage


@dataclass(frozen=True)
class Site:
    passage: Passage
    index: int
    step: int
    memory: Memory
    lead_in: str
    """The wording since the last line in `memory`, which may be in an earlier step."""
    next_passage: Passage | None

    @property
    def statement(self) -> Statement:
        return self.passage.statements[self.index]

    @cached_property
    def before(self) -> str:
        return self.passage.before(self.index)

    @cached_property
    def after(self) -> str:
        return self.passage.after(self.index)

    @property
    def opening(self) -> str:
        """The wording that ends the step before, for a step that starts with its formula."""
        lines = self.memory.lines
        return f"{lines[-1].lead_in[-80:]}⟪0⟫ {self.lead_in}" if lines else self.lead_in

    @cached_property
    def sequel(self) -> str:
        """`after`, running on into the next step if little is left of this one."""
        if self.next_passage is None or len(self.after) > 60:
            return self.after
        return self.after + self.next_passage.wording[:160]

    @property
    def previous(self) -> EarlierLine | None:
        return self.memory.lines[-1] if self.memory.lines else None

    @cached_property
    def continued(self) -> EarlierLine | None:
        """The line that this one goes on from, if it starts with `=` directly after it."""
        is_direct = not self.lead_in.strip(" \n;,.")
        return self.previous if self.statement.is_continuation and is_direct else None

    def upcoming(self, count: int) -> list[Statement]:
        """The next statements that have a relation."""
        later = self.passage.statements[self.index + 1 : self.index + 4 * count]
        if self.next_passage:
            later += self.next_passage.statements[: 3 * count]
        return [statement for statement in later if statement.relations][:count]

    @cached_property
    def values_in_sentence(self) -> list[Equation]:
        """The assignments earlier in this sentence, as in "if k = 2, then …"; the latest first."""
        found, lead_in = [], self.lead_in
        for line in reversed(self.memory.lines):
            if ". " in lead_in or line.step != self.step or line.equation is None:
                break
            if line.equation.is_assignment:
                found.append(line.equation)
            lead_in = line.lead_in
        return found

    @cached_property
    def moduli(self) -> list[Node]:
        """`(mod n)` applies to the whole chain, even when it stands after a comma or a space."""
        moduli = [side.modulus for side in self.statement.sides if side.modulus]
        for following in self.passage.statements[self.index + 1 : self.index + 2]:
            first = following.sides[0]
            if first.node is None and first.modulus and not moduli:
                is_adjacent = not self.passage.between(self.index, self.index + 1).strip(" ,;\n")
                moduli = [first.modulus] if is_adjacent else []
        return list(dict.fromkeys(moduli))
