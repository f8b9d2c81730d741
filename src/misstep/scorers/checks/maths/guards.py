"""The guards: reasons why a link that is false as we read it may not be a fault.

Each is a known source of false alarms.
"""

import re

from misstep.core.maths import (
    MEASURES,
    Closeness,
    Node,
    Undecided,
    bare,
    compare,
    function,
    is_plain,
    literal,
    literals,
    magnitude,
    singular,
    walk,
)
from misstep.scorers.checks.maths import context
from misstep.scorers.checks.maths.context import Site
from misstep.scorers.checks.maths.findings import ChainLink, Refuted, may_convert_units

_CUTS_OFF_THE_START = re.compile(
    r"(?:\b(?:times|by|than|from|plus|minus|over|mod|modulo|root|sqrt|log|ln|sin|cos|tan|base|"
    r"double|triple|twice|half|negative|squared?|cubed?|x|power|choose|point|between|per|every|"
    r"day|night|week|month|year|round|case|part|row|level|grade|chapter|game|"
    r"the first|the last|equations?|"
    r"(?<!equal )(?<!equals )(?<!up )(?<!simplifies )(?<!amounts )(?<!comes )to)|"
    r"(?<!total )(?<!cost )(?<!rate )(?<!profit )(?<!price )(?<!speed )(?<!distance )\bof|"
    r"⟩|⟩ and|→) $"
)
_CUTS_OFF_THE_END = re.compile(
    r"(?:[,(.] )*(?:(?:with|and|leaving) (?:an? )?)?"
    r"(?:remainder|rem |r |⟨\d+⟩ (?:\w+ )?(?:left|remain))"
    r"|(?:times|plus|minus|over|divided|multiplied|squared|cubed|factorial|point|and a|out of|"
    r"am|pm|[ap] \. m|o'clock|in base|less than|more than|or so|to the) "
)
_NAMES_AN_EXPRESSION = re.compile(
    r"\b(?:the (?:expression|fraction|quadratic|polynomial|numerator|denominator|"
    r"value of|result of)|term) $"
)
_ENDS_A_CLAUSE = re.compile(
    r"(?:(?!of |mod|digit|long|more|less|short|away|over|under)\w+ )?(?:[.,;)\n]|so |and |$)"
)
_TESTS = re.compile(r"\b(?:plug|substitut|check|test|verif|try)")
_OPENS_CHECKS = re.compile(r"\b(?:check|test)\w* [^.⟪]*: (?:\n )*$")
_DISAPPROVES = re.compile(r"(?:not|n't) (?:be )?(?:right|correct)|incorrect|wrong")
_REPEATING = re.compile(r"\d\.\d+\(\d+\)")
_RANGE = re.compile(r"(\d{1,4})[-–](\d{1,4}) ?=")
_MORE_UNITS = re.compile(r"(\w+) (?:and |, )?⟨\d+⟩ (\w+)")
_DECIMAL_COMMA = re.compile(r"\d[,.]\d")


def is_excused(site: Site, link: ChainLink, fault: Refuted) -> bool:
    if site.statement.is_mark:
        return False
    units = link.left_side.units, link.right_side.units
    return (
        _is_not_asserted(site, link)
        or (link.is_first and _start_is_doubtful(site, link.left))
        or (link.is_last and _end_is_doubtful(site))
        or (
            link.right.op == "divide"
            and bool(
                _REPEATING.fullmatch(site.passage.text, link.left_side.start, link.left_side.end)
            )
        )
        or (bool(link.verb) and _verb_is_doubtful(site, link))
        or may_convert_units(*units, fault.rights[-1] if fault.rights else None, fault.wrong)
        or (link.relation in ("=", "≈") and _is_no_calculation(link, fault))
    )


def _is_not_asserted(site: Site, link: ChainLink) -> bool:
    return (
        (link.is_first and context.is_supposed(site.before))
        or (link.is_last and context.is_question(site.after))
        or _quotes_the_problem(site, link)
        or _is_rejected(site, link)
        or _is_tested_next(site, link)
    )


def _quotes_the_problem(site: Site, link: ChainLink) -> bool:
    written = site.passage.text[slice(*link.span)]
    return link.is_first and link.is_last and written in site.memory.question_text


def _is_rejected(site: Site, link: ChainLink) -> bool:
    """A test of a candidate ends in a false link on purpose. Sums before that link still count."""
    if link.relation in ("≠", "∤", "≢"):
        return context.is_rejected(site.after[:24], sentences=1)
    if link.relation not in ("=", "≈", "≡") or (link.is_last and _tests_an_equation(site, link)):
        is_a_check = (
            link.is_first
            and link.is_last
            and _OPENS_CHECKS.search(site.lead_in)
            and link.relation != "="
        )
        is_rejected = context.is_rejected(site.sequel, sentences=3) or _DISAPPROVES.search(
            site.sequel[:80]
        )
        return bool(is_a_check or is_rejected) or _is_denied_later(site, link.right)
    if not link.is_last:
        return False
    return context.is_rejected(site.sequel.partition("⟪")[0]) or (
        link.is_first
        and (context.is_rejected(site.sequel, sentences=1) or _is_denied_later(site, link.right))
    )


def _tests_an_equation(site: Site, link: ChainLink) -> bool:
    if link.is_first and _TESTS.search(site.before[-80:]):
        return True
    return not link.left.symbols and any(
        equation.right == link.right and not equation.is_assignment
        for equation in site.memory.known()
    )


def _is_tested_next(site: Site, link: ChainLink) -> bool:
    """In "Check: 60 = 5² + 6² = 61", what is wanted comes first, and then what is so."""
    if not link.is_first or not literal(link.left) or not context.is_a_trial(site.before):
        return False
    later = [*site.statement.sides[2:], *(side for s in site.upcoming(3) for side in s.sides)]
    return any(
        side.node and is_plain(side.node) and _equal(link.right, side.node) for side in later
    )


def _is_denied_later(site: Site, right: Node) -> bool:
    return any(
        statement.relations[-1:] == ("≠",) and statement.sides[-1].node == right
        for statement in site.passage.statements[site.index + 1 : site.index + 6]
    )


def _start_is_doubtful(site: Site, left: Node) -> bool:
    """Whether words before the formula are part of its first side, as in `a tenth of 30 + 2`."""
    text, start = site.passage.text, site.statement.start
    if start > 1 and _DECIMAL_COMMA.match(text, start - 2):
        return True
    follows_a_noun = not context.opens_a_clause(site.before)
    if follows_a_noun and (ends := _RANGE.match(text, start)) and int(ends[1]) < int(ends[2]):
        return True  # `Weeks 1-2 = …`
    if site.statement.typeset:
        return is_plain(left) and site.before.endswith(("of ", "for "))
    if _CUTS_OFF_THE_START.search(site.before[-30:]):
        return True
    if site.before.endswith(" in ") and re.match(r"(?:19|20)\d\d ", text[start : start + 5]):
        return True  # a year
    return follows_a_noun and (is_plain(left) or "dash" in left.forks)


def _end_is_doubtful(site: Site) -> bool:
    text, end = site.passage.text, site.statement.end
    if text[end : end + 1] == "(" or _DECIMAL_COMMA.match(text, end - 1):
        return True
    more = _MORE_UNITS.match(site.after)
    if more and any(singular(word) in MEASURES for word in more.groups()):
        return True  # `= 2 hours and 30 minutes`
    return _CUTS_OFF_THE_END.match(site.after) is not None


def _verb_is_doubtful(site: Site, link: ChainLink) -> bool:
    """In "the last digit of 7^5 is 7" and "3 + 4 is 2 more than 5", the verb joins more."""
    before = site.before
    if link.is_first:
        is_subject = context.opens_a_clause(before) or _NAMES_AN_EXPRESSION.search(before)
        if not is_subject or context.is_conditional(before):
            return True
    elif before.endswith((" and ", " of ")):
        return True
    return link.is_last and not _ENDS_A_CLAUSE.match(site.after)


def _is_no_calculation(link: ChainLink, fault: Refuted) -> bool:
    left, right = link.left, link.right
    if is_plain(left) and not link.verb and not link.left_side.modulus:
        has_own_unit = link.left_side.units - link.right_side.units - {"$"}
        if has_own_unit or (link.is_first and link.left_side.units):
            return True  # `1 box = 12 pens`
        if link.is_first and literal(left) and literal(right) and fault.evidence.kind != "base":
            return True  # the `0 = 1` that ends a proof by contradiction
    if not link.is_first and _starts_a_new_sum(left, right):
        return True
    if _names_equations(link) or _is_in_degrees(left, right):
        return True
    may_run_on = not link.is_last or bare(right).name == "of" or "them" in link.right_side.units
    return (
        (may_run_on and _runs_on(left, right))
        or _adds_prices(link, fault)
        or _are_lists(left, right)
    )


def _names_equations(link: ChainLink) -> bool:
    """`(1) + (2) = 9` adds two numbered equations."""
    terms = [term.args[0] if term.op == "negate" else term for term in link.left.args]
    are_labels = all(term.op == "group" and 0 < term.args[0].value < 10 for term in terms)
    return link.is_first and link.left.op == "add" and are_labels


def _is_in_degrees(left: Node, right: Node) -> bool:
    """`π/3 = 60`."""
    return any(part.name == "π" for part in walk(left)) and _equal(left, function("degrees", right))


def _adds_prices(link: ChainLink, fault: Refuted) -> bool:
    """`3 pens + 2 pads = $12` is an equation about what each costs, and `= 20 legs` likewise."""
    left_units, right_units = link.left_side.units, link.right_side.units
    left = bare(link.left)
    if len(left_units - {"$"}) < 2 or left.op != "add" or not all(map(literal, left.args)):
        return False
    is_priced = ("$" in right_units) != ("$" in left_units) or not right_units
    count = sum(numeral.value for numeral in literals(left))
    return is_priced or (fault.wrong is not None and magnitude(fault.wrong) >= 2 * count)


def _runs_on(left: Node, right: Node) -> bool:
    """`2 + 6 = 8 × 3 = 24`: the next side starts with the value so far."""
    start = right
    while start.op in ("add", "multiply", "divide", "power", "fork") and not is_plain(start):
        start = start.args[0]
    if start.op == "divide" and _equal(left, start.args[0]):
        return True
    return start is not right and is_plain(start) and not is_plain(left) and _equal(left, start)


def _starts_a_new_sum(left: Node, right: Node) -> bool:
    """`3 × $50 = $150 + 2 × $30 = $60`: the plus sign only lists the next calculation."""
    if left.op != "add" or len(left.args) != 2 or not literal(left.args[0]):
        return False
    return left.args[1].op == "multiply" and is_plain(right) and _equal(left.args[1], right)


def _equal(left: Node, right: Node) -> bool:
    try:
        return (
            compare(left, right, is_rounded=lambda n: n.places > 0).match is not Closeness.DIFFERENT
        )
    except Undecided:
        return False


def _are_lists(left: Node, right: Node) -> bool:
    """`(2, 3) = (3, 2)` compares lists or permutations, and computes nothing."""
    return all(
        side.op == "tuple" and all(part.op in ("tuple", "number", "negate") for part in walk(side))
        for side in (left, right)
    )
