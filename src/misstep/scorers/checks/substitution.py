"""Values carried from earlier lines into a formula: `A + B = 1 + 4`, or `f(3) = 2·3 + 1`."""

import re
from itertools import islice, product

from misstep.core.maths.algebra import derivative, expanded, show_polynomial
from misstep.core.maths.comparison import Closeness, is_identity
from misstep.core.maths.display import shorten, show, show_value
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.nodes import Node, bare, build, is_plain, is_unknown, substitute, walk
from misstep.scorers.checks import stance
from misstep.scorers.checks.agreement import compare_written
from misstep.scorers.checks.entailment import is_explained
from misstep.scorers.checks.findings import Finding, Held, refute
from misstep.scorers.checks.memory import Equation, Memory
from misstep.scorers.checks.site import Site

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
    if body.symbols != right.symbols or stance.is_conditional(site.before):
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
