"""A number of the problem repeated wrongly: "holds 24 pens" comes back as "holds 42 pens"."""

import re

from misstep.scorers.checks import stance
from misstep.scorers.checks.findings import Refuted, refute
from misstep.scorers.checks.memory import Memory
from misstep.scorers.checks.passage import Passage
from misstep.scorers.checks.site import Site

_WORDS_BEFORE = re.compile(r"(?:[a-z']+ ){2}$")
_WORD_AFTER = re.compile(r"[a-z]+ ")


def _setting(passage: Passage, index: int) -> tuple[str, str] | None:
    """The two words before a lone number, and the one after it."""
    statement = passage.statements[index]
    node = statement.sides[0].node
    if statement.relations or node is None or node.op != "number":
        return None
    before = _WORDS_BEFORE.search(passage.before(index)[-40:])
    after = _WORD_AFTER.match(passage.after(index))
    return (before[0], after[0]) if before and after else None


def note_given_numbers(problem: Passage, memory: Memory) -> None:
    for index, statement in enumerate(problem.statements):
        if (setting := _setting(problem, index)) and (node := statement.sides[0].node):
            memory.quoted_numbers[setting] = node


def check_miscopied(site: Site) -> Refuted | None:
    """The same words may carry a new result, so only the same digits in another order count."""
    statement, memory = site.statement, site.memory
    found = statement.sides[0].node
    if found is None or found.op != "number" or found.value in memory.numbers:
        return None
    setting = _setting(site.passage, site.index)
    given = memory.quoted_numbers.get(setting) if setting else None
    if given is None or sorted(given.name) != sorted(found.name):
        return None
    if stance.is_conditional(site.before):
        return None
    return refute(
        "carried value",
        (statement.start, statement.end),
        about="the number in the problem",
        expected=given.name,
        found=found.name,
        right=given.value,
        wrong=found.value,
    )
