"""The rules for a link with letters in it: an expansion, a factoring or a substitution.

Most such links are equations to solve, and are neither true nor false. One is refuted only if it is
no identity, nothing known explains it, and there is evidence that an identity was meant. A
substitution carries values from earlier lines into a formula: `A + B = 1 + 4`, or `f(3) = 2·3 + 1`.
"""

import re
from dataclasses import replace
from itertools import islice, product

from misstep.core.maths import (
    VECTOR_MARK,
    Closeness,
    Node,
    bare,
    build,
    degree,
    derivative,
    differing_parts,
    expanded,
    has_same_shape,
    is_identity,
    is_plain,
    is_unknown,
    likeness,
    minus,
    shorten,
    show,
    show_polynomial,
    show_value,
    substitute,
    symbol,
    value_of,
    variables,
    walk,
)
from misstep.scorers.checks.maths import context
from misstep.scorers.checks.maths.context import Equation, Memory, Site, last_sentence
from misstep.scorers.checks.maths.derivation import (
    follows,
    follows_by_search,
    has_plain_unknowns,
    is_explained,
)
from misstep.scorers.checks.maths.findings import (
    ChainLink,
    Finding,
    Held,
    Refuted,
    compare_written,
    refute,
)

_CONCLUDES = re.compile(r"(?:[.,\n] )*(?:so|then|thus|hence|therefore) (?:[,\n] )*")
_MAX_COMBINATIONS = 32


def check_substituted_link(
    site: Site, left: Node, right: Node, span: tuple[int, int]
) -> Finding | None:
    if finding := _check_call(site, left, right, span):
        return finding
    if right.symbols or is_unknown(left) or bare(left).op == "tuple":
        return None
    return _check_values(site, left, right, span)


def _check_values(site: Site, left: Node, right: Node, span: tuple[int, int]) -> Finding | None:
    names = sorted(left.symbols)
    histories = [site.memory.assignments.get(name) for name in names]
    options = [[equation.right for equation in reversed(h)] for h in histories if h]
    if len(options) < len(names):
        return None
    results = []
    for choice in islice(product(*options), _MAX_COMBINATIONS):
        filled = substitute(
            left, {n: build("group", v) for n, v in zip(names, choice, strict=True)}
        )
        results.append(compare_written(filled, right, site.memory))
        if results[-1].match is not Closeness.DIFFERENT:
            return Held(span, f"{show(left)} = {show(right)}", left)
    in_sentence = {equation.left.name for equation in site.values_in_sentence}
    if any(
        history and history[-1].is_chosen and name not in in_sentence
        for name, history in zip(names, histories, strict=True)
    ):
        return None
    latest = {name: nodes[0] for name, nodes in zip(names, options, strict=True)}
    is_evaluated = _shows_the_values(left, right) or _follows_the_values(site, left)
    if not is_evaluated or is_explained(Equation(left, right, site.step), site.memory):
        return None
    given = ", ".join(f"{name} = {show(value)}" for name, value in latest.items())
    expected, found = show_value(results[0].left), show(right)
    return refute(
        "substitution",
        span,
        expected=expected,
        found=found,
        reason=f"with {shorten(given)}, {shorten(show(left))} is {expected}, not {shorten(found)}",
        subject=left,
        right=results[0].left,
        wrong=results[0].right,
    )


def _follows_the_values(site: Site, left: Node) -> bool:
    """In "x = 4 and y = 5. So x + y = 10", each letter has just been given its only value."""
    histories = [site.memory.assignments[name] for name in left.symbols]
    are_fresh = all(
        len(h) == 1 and site.step - h[0].step <= 1 and h[0].step >= 0 for h in histories
    )
    previous = site.previous.equation if site.previous else None
    concludes = _CONCLUDES.fullmatch(site.lead_in) or bare(left).name == "det"
    return bool(are_fresh and previous and previous.is_assignment and concludes)


def _shows_the_values(left: Node, right: Node) -> bool:
    """Whether `right` is `left` with numbers in place of its letters, and so no new constraint."""
    return not is_plain(right) and bare(left).op == bare(right).op


def _check_call(site: Site, left: Node, right: Node, span: tuple[int, int]) -> Finding | None:
    call = bare(left)
    if call.op != "call" or call.name in right.symbols:
        return None
    is_derivative = "'" in call.name.partition("(")[0]
    if not is_derivative and all(arg.op == "symbol" for arg in call.args):
        return None
    candidates = applied(call, site.memory)
    if not candidates or any(part.op == "call" for part in walk(right)):
        return None
    claim = f"{call.name} = {show(right)}"
    for body in candidates:
        if body.symbols or right.symbols:
            if is_identity(body, right) is not False:
                return Held(span, claim, left) if is_identity(body, right) else None
        elif compare_written(body, right, site.memory).match is not Closeness.DIFFERENT:
            return Held(span, claim, left)
    body = candidates[0]
    if body.symbols != right.symbols or context.is_conditional(site.before):
        return None
    if body.symbols and (is_plain(right) or is_explained(Equation(body, right, 0), site.memory)):
        return None
    if is_explained(Equation(left, right, site.step), site.memory):
        return None
    value, polynomial = value_of(body), expanded(body)
    expected = show_value(value, as_fraction=True) if value is not None else ""
    expected = expected or (show_polynomial(polynomial) if polynomial is not None else show(body))
    return refute(
        "derivative" if is_derivative else "substitution",
        span,
        about=call.name,
        expected=expected,
        found=show(right),
        subject=left,
        right=value,
        wrong=value_of(right),
    )


def applied(call: Node, memory: Memory) -> list[Node]:
    """What `call` comes to under each definition of its function, the latest first."""
    written = call.name.partition("(")[0]
    bodies = []
    names = [written, written.rstrip("'")] if "'" in written else [written]
    for name in names:
        for definition in reversed(memory.definitions.get(name, ())):
            parameters, body = [arg.name for arg in bare(definition.left).args], definition.right
            if len(parameters) != len(call.args) or not body.symbols & set(parameters):
                continue
            if (is_unknown(body) and definition.step < 0) or any(
                part.op == "call" for part in walk(body)
            ):
                continue
            if any(p != s and p in s for p in parameters for s in body.symbols):
                continue  # `a_n` changes with `n` in a way that we cannot follow
            for _ in range(len(written) - len(name)):
                body = derivative(body, parameters[0])
            args = [build("group", arg) for arg in call.args]
            bodies.append(substitute(body, dict(zip(parameters, args, strict=True))))
    return bodies


_REWRITING = re.compile(
    r"\b(?:expand\w*|expansion|factor(?:s|ed|ing|i[sz]\w+)?|simplif\w+|distribut\w+|like terms|"
    r"multiply\w* out|foil|identity|complet\w+ the square)\b"
)
_EQUATING = re.compile(r"\b(?:equation|solve|solving|equate|equating|set|setting|both sides)\b")


def check_symbolic_link(site: Site, link: ChainLink) -> Finding | None:
    left, right, span = link.left, link.right, link.span
    if left == right or any(VECTOR_MARK in name for name in left.symbols | right.symbols):
        return None
    if finding := check_substituted_link(site, left, right, span):
        return finding
    if is_unknown(left) or (is_unknown(right) and not right.symbols <= left.symbols):
        return None
    identity = is_identity(left, right)
    if identity:
        return Held(span, f"{show(left)} = {show(right)}", left)
    if identity is None:
        return None
    is_derivative = bare(left).name.startswith("=d/d")
    if not is_derivative and not _is_meant_as_identity(site, link):
        return None
    if not is_derivative and has_explanation(left, right, site):
        return None
    return false_identity(left, right, span, "derivative" if is_derivative else "algebra")


def has_explanation(left: Node, right: Node, site: Site) -> bool:
    """Whether known equations make the sides equal, or the parts in which they differ."""
    parts = differing_parts(left, right)
    if parts and bool(parts[0].symbols) != bool(parts[1].symbols):
        remainder = expanded(parts[0] if parts[0].symbols else parts[1])
        if remainder is None or variables(remainder):
            return True  # a value was put in, perhaps one that only the prose gave
    if parts and any(name.isupper() and name[1:] for name in parts[0].symbols ^ parts[1].symbols):
        return True  # two segments that the prose made equal
    pairs = [(left, right), parts] if parts and parts[0].symbols else [(left, right)]
    # Whoever knows the value of a letter does not go on writing the letter on both sides.
    settled = left.symbols & right.symbols
    return any(
        is_explained(Equation(*pair, site.step), site.memory, ignoring_values_of=settled)
        for pair in pairs
    )


def _is_meant_as_identity(site: Site, link: ChainLink) -> bool:
    claim = Equation(link.left, link.right, site.step)
    if link.left.symbols != link.right.symbols:
        # Letters may cancel, and then what remains must be right.
        cancels = (
            link.right.symbols < link.left.symbols
            and _letters_that_matter(link.left) == link.right.symbols
        )
        if (
            not cancels
            or context.is_conditional(site.before)
            or _goes_on_from_an_equation(site, claim)
        ):
            return False
    # An equation to solve has two sides and an equals sign; a longer chain simplifies.
    may_be_an_equation = link.is_first and not link.verb
    if may_be_an_equation and not _looks_like_an_identity(site, claim):
        return False
    return not _is_solved_next(site, claim) and not _opens_a_rewrite(site, link)


def _letters_that_matter(node: Node) -> frozenset[str]:
    def matters(name: str) -> bool:
        return not is_identity(node, substitute(node, {name: symbol(f"other {name}")}))

    return frozenset(filter(matters, node.symbols))


def _opens_a_rewrite(site: Site, link: ChainLink) -> bool:
    """Some write `=` for "so": after `x + 7 = 2x` comes the line `= x - 2x = -7`."""
    earlier, sides = site.continued.equation if site.continued else None, site.statement.sides
    if earlier is None or len(sides) != 3 or link.right_side is not sides[1]:
        return False
    rewritten = Equation.between(sides[1], sides[2], site.step)
    return bool(rewritten and rewritten.polynomial and follows([earlier], rewritten, site.memory))


def _looks_like_an_identity(site: Site, claim: Equation) -> bool:
    left, right = claim.left, claim.right
    sentence = last_sentence(site.before.rstrip(" .\n"))
    announced = _REWRITING.search(sentence) is not None
    if _goes_on_simplifying(site, left) or (announced and _is_part_of_last_line(site, left)):
        return True
    if (
        context.is_conditional(site.before)
        or _goes_on_from_an_equation(site, claim)
        or has_same_shape(left, right)
    ):
        return False
    inner_left, inner_right = differing_parts(left, right) or (left, right)
    if not inner_left.symbols and not inner_right.symbols:
        return not is_plain(inner_left)  # no value of the letters could make it true
    if _is_simplified_further(site, right):
        return True
    expected, found = expanded(inner_left), expanded(inner_right)
    if expected is None or found is None or not has_plain_unknowns(claim):
        simplifies = (
            "simplif" in sentence and not _EQUATING.search(sentence) and left.size > right.size
        )
        return simplifies and not site.previous and has_plain_unknowns(claim)
    difference = minus(expected, found)
    if not variables(difference):
        return True
    keeps_leading_terms = degree(difference) < degree(expected) >= 2
    one_is_factored = _has_brackets(left) != _has_brackets(right)
    alike = likeness(expected, found)
    collects_terms = expected.keys() == found.keys() and len(bare(left).args) > len(expected)
    if collects_terms and bare(left).op == "add" and len(found) == 1:
        return True
    if _EQUATING.search(sentence):
        shared_terms = len(expected.keys() & found.keys()) / len(expected.keys() | found.keys())
        return announced and one_is_factored and shared_terms >= 0.6 and len(found) > 3
    if announced:
        return (
            alike >= 0.3
            or collects_terms
            or keeps_leading_terms
            or (left.size > 2 * right.size and degree(expected) > 1)
        )
    is_a_factoring = keeps_leading_terms and min(len(expected), len(found)) > 2 and alike > 0.2
    return one_is_factored and (alike >= 0.6 or is_a_factoring)


def _is_simplified_further(site: Site, right: Node) -> bool:
    """In `a = b = c` with `b = c` an identity, the whole chain is a simplification."""
    sides = site.statement.sides
    following = sides[2].node if len(sides) > 2 else None
    return (
        following is not None
        and following.symbols == right.symbols
        and bool(is_identity(right, following))
    )


def _goes_on_simplifying(site: Site, left: Node) -> bool:
    """Whether the line before was an identity that ended where this one starts."""
    before = site.previous.equation if site.previous else None
    return before is not None and before.right == left and before.polynomial == {}


def _is_part_of_last_line(site: Site, left: Node) -> bool:
    """Whether `left` is a term of the line before, taken aside to be worked on."""
    sides = [side.node for side in site.previous.statement.sides] if site.previous else []
    if left.size < 6 or left in sides or "both sides" in site.lead_in:
        return False
    return (
        any(part == left for side in sides if side for part in walk(side))
        and bare(left).op != "add"
    )


def _goes_on_from_an_equation(site: Site, claim: Equation) -> bool:
    before = site.previous.equation if site.previous else None
    return (
        before is not None
        and before.symbols == claim.symbols
        and not is_unknown(before.left)
        and not any(
            claim.left == known.left for known in site.memory.known() if not known.right.symbols
        )
        and not is_identity(before.left, before.right)
    )


def _has_brackets(node: Node) -> bool:
    return any(part.op == "group" and part.symbols for part in walk(node))


def _is_solved_next(site: Site, claim: Equation) -> bool:
    """An equation that the next lines go on to solve was not meant as an identity."""
    for statement in site.upcoming(3):
        later = Equation.between(statement.sides[0], statement.sides[-1], site.step)
        if later is None or set(statement.relations) != {"="} or not later.polynomial:
            continue
        if is_plain(later.left) and is_plain(later.right):
            return True  # it ends in `0 = 12`
        if not variables(later.polynomial) or is_identity(later.left, claim.left):
            continue
        if later.unknowns <= claim.unknowns:
            if follows([claim], later, site.memory):
                return True
        elif follows_by_search(claim, later, site.memory):
            return True
    return False


def false_identity(
    left: Node, right: Node, span: tuple[int, int], kind: str = "algebra"
) -> Refuted:
    subject = left
    if (
        (parts := differing_parts(left, right))
        and not is_plain(parts[0])
        and not is_unknown(parts[0])
    ):
        left, right = parts
    about, claimed = left, right
    if _has_brackets(right) and not _has_brackets(left) and kind == "algebra":
        about, claimed = right, left  # a factoring is best refuted by multiplying it out
    truth, claim = expanded(about), expanded(claimed) or {}
    is_legible = truth is not None and (variables(truth) <= about.symbols or kind == "derivative")
    if truth is not None and is_legible and (expected := show_polynomial(truth)) != show(about):
        fault = refute(
            kind, span, about=show(about), expected=expected, found=show(claimed), subject=subject
        )
        # Naming the coefficient that was wrong is enough to correct it.
        coefficients = tuple(value for term, value in truth.items() if claim.get(term) != value)
        return replace(fault, rights=coefficients if len(coefficients) == 1 else ())
    reason = f"{shorten(show(left))} is not equal to {shorten(show(right))}"
    return refute(
        kind, span, expected=show(left), found=show(right), reason=reason, subject=subject
    )
