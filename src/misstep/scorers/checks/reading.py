"""Go through a trace once, from the problem on, and run every check on every statement."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ParamSpec

from misstep.core.maths.comparison import is_identity
from misstep.core.maths.limits import PastLimit, Undecided, Work, work_limit
from misstep.core.maths.nodes import Side, Statement, bare, is_unknown
from misstep.scorers.checks import stance
from misstep.scorers.checks.answers import asked_for, check_answer
from misstep.scorers.checks.chains import check_brackets, check_link, links_of
from misstep.scorers.checks.derivation import Cue, cue_of
from misstep.scorers.checks.equations import check_equation, check_listed_root, check_named_root
from misstep.scorers.checks.expressions import check_carried_expression
from misstep.scorers.checks.findings import Finding, Refuted
from misstep.scorers.checks.inequalities import check_case, check_inequality
from misstep.scorers.checks.memory import EarlierLine, Equation, Memory
from misstep.scorers.checks.miscopying import check_miscopied, note_given_numbers
from misstep.scorers.checks.number_facts import NUMBER_FACTS
from misstep.scorers.checks.passage import Passage
from misstep.scorers.checks.recall import check_recalled_value
from misstep.scorers.checks.site import Site
from misstep.scorers.checks.spoken_arithmetic import SPOKEN_ARITHMETIC

_Arguments = ParamSpec("_Arguments")
_LONE_CHECKS = (check_answer, check_carried_expression, check_listed_root, check_miscopied)
_RELATION_CHECKS = (
    check_carried_expression,
    check_equation,
    check_named_root,
    check_inequality,
    check_recalled_value,
    check_case,
    check_brackets,
)
_PRESENTS_A_LINE = ("\n ", ": ", " get ", "we have ", " becomes ", " to ", " as ")
_COST_OF_A_STATEMENT = 200
_MAX_LEAD_IN_LENGTH = 600
_MAX_GIVEN_NUMBERS = 50
_MAX_SIDES_KEPT = 4


@dataclass(slots=True)
class StepReading:
    passage: Passage
    work: Work
    findings: list[Finding] = field(default_factory=list)
    limit: str = ""
    """The first limit that the step ran into."""

    def attempt(
        self,
        check: Callable[_Arguments, Finding | None],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        if self.work.is_used_up:
            return
        self.work.start_claim()
        try:
            if finding := check(*args, **kwargs):
                self.findings.append(finding)
        except PastLimit as error:
            self.limit = self.limit or str(error)
        except (Undecided, OverflowError):  # an exact number may be too large to meet a float
            pass


class TraceReader:
    def __init__(self, problem: Passage) -> None:
        self.memory = Memory(
            question=problem.wording, question_text=problem.text, target=asked_for(problem)
        )
        note_given_numbers(problem, self.memory)
        self._lead_in = ""
        self.memory.conventions.learn(problem.text)
        with work_limit() as work:
            for statement in problem.statements:
                StepReading(problem, work).attempt(self._learn_from_problem, statement)
        self.memory.given_numbers = frozenset(sorted(self.memory.numbers)[:_MAX_GIVEN_NUMBERS])

    def _learn_from_problem(self, statement: Statement) -> None:
        first = statement.sides[0].node
        if first and not any(side.node for side in statement.sides[1:]):
            self.memory.asked.append(first)
        elif first and bare(first).name == "*" and all(map(is_unknown, bare(first).args)):
            self.memory.conventions.redefines_star = True
        self.memory.note_numbers(statement)
        self._remember(statement, statement.sides[0], -1)

    def read(self, step: int, passage: Passage, next_passage: Passage | None) -> StepReading:
        self.memory.conventions.learn(passage.text)
        last_line: int | None = None
        with work_limit() as work:
            reading = StepReading(passage, work)
            for rule in (*NUMBER_FACTS, *SPOKEN_ARITHMETIC):
                for match in rule.matches(passage):
                    reading.attempt(rule.judge, match, passage, self.memory)
            for index, statement in enumerate(passage.statements):
                work.for_step -= _COST_OF_A_STATEMENT
                if work.is_used_up:
                    break
                lead_in = self._lead_in + passage.between(last_line, index)
                site = Site(passage, index, step, self.memory, lead_in, next_passage)
                self._check(site, reading)
                if not statement.is_mark and (statement.relations or _is_a_line(site)):
                    reading.attempt(self._add_line, site, reading)
                    self._lead_in, last_line = "", index
                self.memory.note_numbers(statement)
        self._lead_in += passage.between(last_line, None) + "\n "
        self._lead_in = self._lead_in[-_MAX_LEAD_IN_LENGTH:]
        # Where two checks judge one claim, the later one, which is the more direct, stands.
        by_claim = {(type(finding), finding.span): finding for finding in reading.findings}
        reading.findings = sorted(by_claim.values(), key=lambda finding: finding.span)
        return reading

    def _check(self, site: Site, reading: StepReading) -> None:
        statement = site.statement
        reading.limit = reading.limit or max(side.limit for side in statement.sides)
        for check in _RELATION_CHECKS if statement.relations else _LONE_CHECKS:
            reading.attempt(check, site)
        for link in links_of(site):
            reading.attempt(check_link, site, link)

    def _add_line(self, site: Site, reading: StepReading) -> None:
        statement, cue = site.statement, cue_of(site.lead_in)
        is_false_identity = _is_false_identity(site, reading)
        was_judged = any(finding.span[0] == statement.start for finding in reading.findings[-4:])
        head = site.continued.head if site.continued else statement.sides[0]
        equation = None
        is_chain = statement.relations and set(statement.relations) <= {"=", "≈"}
        if is_chain and not is_false_identity and all(side.node for side in statement.sides[1:]):
            equation = Equation.between(head, statement.sides[-1], site.step)
        follows = cue is Cue.STRONG or (was_judged and len(statement.sides) == 2)
        self.memory.lines.append(
            EarlierLine(statement, head, site.step, site.lead_in, equation, follows)
        )
        if not is_false_identity:
            is_derived = len(statement.relations) > 1 or cue.derives
            self._remember(
                statement,
                head,
                site.step,
                is_chosen=stance.is_a_trial(site.before),
                is_derived=is_derived,
            )

    def _remember(
        self,
        statement: Statement,
        head: Side,
        step: int,
        *,
        is_chosen: bool = False,
        is_derived: bool = False,
    ) -> None:
        """Keep what a chain of equalities says about its unknowns."""
        sides = [head]
        for relation, side in zip(statement.relations, statement.sides[1:], strict=True):
            if relation not in ("=", "≈") or side.modulus:
                break
            sides.append(side)
        may_be_two_lines = not statement.typeset and not all(side.node for side in sides[1:-1])
        nodes = [side.node for side in sides if side.node]
        if len(nodes) < 2 or head.modulus or may_be_two_lines:
            return
        *earlier, last = nodes
        if is_unknown(last) and not earlier[0].symbols:
            earlier, last = [last], earlier[0]
        for node in reversed(earlier[:_MAX_SIDES_KEPT]):
            if node.symbols and (node is earlier[0] or not is_identity(node, last)):
                self.memory.add(Equation(node, last, step, is_chosen, is_derived))


def _is_a_line(site: Site) -> bool:
    """Whether a lone expression is a line of working, which the next line may go on from."""
    node = site.statement.sides[0].node
    if node is None or node.size < 3:
        return False
    is_presented = not site.before or site.before.endswith(_PRESENTS_A_LINE)
    return is_presented and site.after[:1] in "\n.,"


def _is_false_identity(site: Site, reading: StepReading) -> bool:
    """A wrong expansion is no equation, and must not be solved for its letters."""
    first = site.statement.sides[0].node
    return len(site.statement.sides) == 2 and any(
        isinstance(finding, Refuted)
        and finding.evidence.kind == "algebra"
        and first in finding.subjects
        for finding in reading.findings[-2:]
    )
