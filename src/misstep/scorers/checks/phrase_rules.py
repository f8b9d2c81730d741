"""Rules for claims made in words: a pattern over a step's wording, and a judge of its numbers.

In a pattern `#` is one expression, `#=` may also be a chain, `##` is a list, and the parts marked
with `~` are spelled out below. A match is refuted only where it is a whole clause, and asserted.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from misstep.core.maths.evaluation import evaluate
from misstep.core.maths.limits import Undecided
from misstep.core.maths.nodes import Node, Statement
from misstep.core.maths.values import integer
from misstep.scorers.checks import stance
from misstep.scorers.checks.findings import Finding, Refuted, Span
from misstep.scorers.checks.memory import Memory
from misstep.scorers.checks.numeric import check_equality
from misstep.scorers.checks.passage import Passage

_PARTS = {
    "#=": r"(?:⟨\d+⟩|⟪\d+⟫)",
    "##": r"⟨\d+⟩(?: (?:, and|,|and) ⟨\d+⟩){1,200}",
    "#": r"⟨\d+⟩",
    "~not ": r"(?:also |indeed |clearly |already |itself )?(?P<not>not )?"
    r"(?:also |exactly |evenly )?",
    "~which is ": r"(?:[,(] which )?is ",
    "~is ": r"(?:is|equals|is equal to|are) (?:[:\n] )*",
    "~gives ": r"(?:, )?(?:which )?(?:gives us|gives|yields|leaves|results in|is|equals|makes|"
    r"(?:we|you|to) (?:get|obtain|have)) (?:[:\n] )*",
    "~remainder ": r"(?:[,.(] )*(?:with |and |leaving |with the |and the )?(?:an? )?"
    r"remainder (?:of |is )?",
}
_CLAUSE_END = re.compile(
    r"$|[.;:)\n⇒]|, (?!(?:and |or )?⟨\d+⟩ (?:[,.]|and ⟨|or ⟨))|\( |(?:and|but) (?!⟨\d+⟩ [,.])"
    r"|(?:so|because|since|as|which|while|we|it|respectively) "
)
_INSIDE_A_PHRASE = re.compile(r"(?:\b(?:of|by|from|than|to|times|twice)|(?<!, )\band) (?:the )?$")
_LARGEST_BITS = 4_000


@dataclass(frozen=True, slots=True)
class PhraseClaim:
    """A match of one rule."""

    match: re.Match[str]
    statements: list[Statement]
    nodes: list[Node]
    """The last side of each statement."""
    span: Span
    memory: Memory

    @property
    def integers(self) -> list[int]:
        return [whole_value(node) for node in self.nodes]

    def equals(self, worked_out: Node) -> Finding | None:
        """Judge the claim that `worked_out` is its last number."""
        return check_equality(worked_out, self.nodes[-1], self.span, self.memory)


def whole_value(node: Node) -> int:
    value = integer(evaluate(node).value)
    if node.forks or value.bit_length() > _LARGEST_BITS:
        raise Undecided
    return value


class PhraseRule:
    """`keyword` spares most steps the patterns. With `letters`, unknowns are allowed."""

    def __init__(
        self,
        keyword: str,
        judge: Callable[[PhraseClaim], Finding | None],
        *patterns: str,
        letters: bool = False,
    ) -> None:
        self._keyword, self._judge, self._letters = keyword, judge, letters
        self._patterns = [re.compile(rf"(?<!\S){_spelled_out(pattern)} ") for pattern in patterns]

    def matches(self, passage: Passage) -> Iterable[re.Match[str]]:
        if self._keyword not in passage.wording:
            return ()
        return [match for pattern in self._patterns for match in pattern.finditer(passage.wording)]

    def judge(self, match: re.Match[str], passage: Passage, memory: Memory) -> Finding | None:
        statements = passage.mentioned(match[0])
        nodes = []
        for statement in statements:
            node = statement.sides[-1].node
            if node is None or (node.symbols and not self._letters):
                return None
            if set(statement.relations) - {"="} or any(side.modulus for side in statement.sides):
                return None
            nodes.append(node)
        finding = self._judge(
            PhraseClaim(match, statements, nodes, passage.span(*match.span()), memory)
        )
        return (
            None if isinstance(finding, Refuted) and not _is_asserted(passage, match) else finding
        )


def _spelled_out(pattern: str) -> str:
    for part, meaning in _PARTS.items():
        pattern = pattern.replace(part, meaning)
    return pattern


def _is_asserted(passage: Passage, match: re.Match[str]) -> bool:
    before = passage.wording_before(match.start())
    after = passage.wording[match.end() : match.end() + 200]
    if match[0].startswith("⟨"):
        if not stance.opens_a_clause(before) and "remainder" not in match[0]:
            return False
    elif not match[0].startswith("⟪") and _INSIDE_A_PHRASE.search(before):
        return False
    if stance.is_conditional(before) or stance.is_question(after) or not _CLAUSE_END.match(after):
        return False
    # "91 is prime, so it is not a solution" rejects a candidate, and not the claim.
    is_a_reason = any(word in match[0] for word in ("prime", "divis"))
    denial = after[:20] if is_a_reason else after[:40]
    return not stance.is_rejected(denial, sentences=1) or (is_a_reason and " so " in denial)
