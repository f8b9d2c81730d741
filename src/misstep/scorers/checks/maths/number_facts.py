"""Claims about whole numbers in words: "221 is prime", "194 ÷ 11 is 17 with remainder 9"."""

from collections.abc import Callable
from fractions import Fraction

from misstep.core.maths import (
    Node,
    Truth,
    bare,
    build,
    evaluate,
    function,
    literal,
    number,
    number_theory,
    shorten,
    show,
    show_value,
    walk,
)
from misstep.scorers.checks.maths.findings import Finding, Held, refute
from misstep.scorers.checks.maths.numeric import check_congruence
from misstep.scorers.checks.maths.phrase_rules import PhraseClaim, PhraseRule, whole_value

_QUALITIES: dict[str, Callable[[int], Truth]] = {
    "prime": number_theory.is_prime,
    "composite": number_theory.is_composite,
    "perfect square": lambda n: number_theory.is_power(n, 2),
    "perfect cube": lambda n: number_theory.is_power(n, 3),
    "even": lambda n: Truth(n % 2 == 0),
    "odd": lambda n: Truth(n % 2 == 1),
}
_MAX_DIGITS_ADDED = 200


def _verdict(claim: PhraseClaim, subject: str, quality: str, truth: Truth) -> Finding:
    is_denied = bool(claim.match["not"])
    expected, found = (quality, f"not {quality}") if truth.holds else (f"not {quality}", quality)
    fact = f"{shorten(subject)} {expected}"
    if truth.holds != is_denied:
        return Held(claim.span, fact, claim.nodes[0])
    reason = f"{fact}: {shorten(truth.why)}" if truth.why else fact
    return refute(
        "number theory",
        claim.span,
        expected=expected,
        found=found,
        reason=reason,
        subject=claim.nodes[0],
    )


def _quality(claim: PhraseClaim) -> Finding:
    quality = claim.match["quality"]
    truth = _QUALITIES[quality](*claim.integers)
    subject = f"{show(claim.nodes[0])} is"
    return _verdict(claim, subject, quality.replace("perfect", "a perfect"), truth)


def _whole(claim: PhraseClaim) -> Finding | None:
    value = evaluate(claim.nodes[0]).value
    if not isinstance(value, Fraction) or claim.nodes[0].forks:
        return None
    truth = Truth(value.denominator == 1, f"it is {show_value(value)}")
    return _verdict(claim, f"{show(claim.nodes[0])} is", "a whole number", truth)


def _divisibility(claim: PhraseClaim, multiple: Node, divisor: Node) -> Finding:
    truth = number_theory.is_multiple(whole_value(multiple), whole_value(divisor))
    return _verdict(claim, f"{show(multiple)} is", f"divisible by {show(divisor)}", truth)


def _coprime(claim: PhraseClaim) -> Finding:
    subject = " and ".join(map(show, claim.nodes)) + " are"
    return _verdict(claim, subject, "coprime", number_theory.are_coprime(*claim.integers))


def _operands(node: Node | None) -> tuple[Node, ...]:
    """The dividend and the divisor, if `node` is a division."""
    return bare(node).args if node and bare(node).op == "divide" and not node.symbols else ()


def _division(claim: PhraseClaim, *parts: Node) -> Finding | None:
    if len(parts) != 4:
        return None
    dividend, divisor, quotient, remainder = map(whole_value, parts)
    if divisor <= 0 or dividend < 0:
        return None
    about, found = f"{show(parts[0])} ÷ {show(parts[1])}", f"{quotient} remainder {remainder}"
    if quotient * divisor + remainder == dividend and remainder < divisor:
        return Held(claim.span, f"{about} is {found}", parts[0])
    true_quotient, true_remainder = divmod(dividend, divisor)
    right, wrong = true_remainder, remainder
    if right == wrong:
        right, wrong = true_quotient, quotient
    return refute(
        "number theory",
        claim.span,
        about=about,
        expected=f"{true_quotient} remainder {true_remainder}",
        found=found,
        subject=parts[0],
        right=Fraction(right),
        wrong=Fraction(wrong),
    )


def _remainder(claim: PhraseClaim, *parts: Node) -> Finding | None:
    if len(parts) != 3:
        return None
    dividend, divisor, remainder = parts
    return check_congruence(dividend, remainder, divisor, claim.span)


def _last_digit(claim: PhraseClaim) -> Finding | None:
    whole, digit = claim.nodes
    if (
        claim.memory.conventions.bases
        or literal(digit) is None
        or any(part.op == "negate" for part in walk(whole))
    ):
        return None
    return check_congruence(whole, digit, number(10), claim.span)


def _divisor_count(claim: PhraseClaim) -> Finding | None:
    n, found = claim.integers
    count = len(number_theory.divisors(n))
    if found in (count, 2 * count):  # twice as many with the negative ones
        return Held(claim.span, f"{n} has {found} divisors")
    return refute(
        "number theory",
        claim.span,
        expected=str(count),
        found=str(found),
        reason=f"{n} has {count} divisors, not {shorten(str(found))}",
        right=Fraction(count),
        wrong=Fraction(found),
    )


def _digit_sum(claim: PhraseClaim) -> Finding | None:
    digits = str(abs(claim.integers[0]))
    if claim.memory.conventions.bases or len(digits) > _MAX_DIGITS_ADDED:
        return None
    return claim.equals(build("add", *(number(int(digit)) for digit in digits)))


def _divisor_list(claim: PhraseClaim) -> Finding:
    n, *listed = claim.integers
    truth = number_theory.divisors(n)
    if claim.match["prime"]:
        truth = [k for k in truth if number_theory.is_prime(k).holds]
    about = f"the {claim.match['prime'] or ''}divisors of {n}"
    extra = [k for k in listed if abs(k) not in truth]
    missing = [k for k in truth if k not in listed]
    if extra:
        reason = f"{shorten(str(extra[0]))} is not among {about}"
    elif missing and {1, n} <= set(listed):
        reason = f"{about} include {missing[0]}"
    else:
        return Held(claim.span, f"{about} include those listed", claim.nodes[0])
    expected, found = (", ".join(map(str, numbers)) for numbers in (truth, listed))
    return refute("number theory", claim.span, expected=expected, found=found, reason=reason)


def _count_then_list(claim: PhraseClaim) -> Finding | None:
    bounds = claim.match["bounds"] or ""
    return _count(claim, claim.nodes[0], claim.nodes[1 + bounds.count("⟨") :])


def _count_of_set(claim: PhraseClaim) -> Finding | None:
    listed, count = claim.nodes
    is_set = listed.op == "tuple" and listed.name == "{"
    return _count(claim, count, list(dict.fromkeys(listed.args))) if is_set else None


def _count(claim: PhraseClaim, count: Node, listed: list[Node]) -> Finding | None:
    if literal(count) is None or any(item.forks for item in listed):
        return None
    if count.value == len(listed):
        return Held(claim.span, f"{len(listed)} are listed")
    return refute(
        "counting",
        claim.span,
        expected=str(len(listed)),
        found=show(count),
        reason=f"{len(listed)} are listed, not {shorten(show(count))}",
        right=Fraction(len(listed)),
        wrong=count.value,
    )


_ALIAS = r"(?:\( \w+ \) |⟨\d+⟩ )?"
_DIVIDING = "(?:divid(?:e|ing) # by|# is divided by) #"
_LEAVES = "(?:leaves|gives|has) a remainder of #"
_COUNTED = r"(?:\w+ ){0,2}?(?:primes|numbers|values|integers|factors|divisors|solutions|multiples)"

NUMBER_FACTS = (
    PhraseRule(
        "is ",
        _quality,
        rf"#= ~which is ~not (?:an? )?(?P<quality>{'|'.join(_QUALITIES)})"
        "(?: positive)?(?: number| integer)?",
    ),
    PhraseRule("is ", _whole, "#= ~which is ~not (?:an integer|a whole number)"),
    PhraseRule(
        "is ",
        lambda claim: _divisibility(claim, *claim.nodes),
        "#= ~which is ~not (?:divisible by|a multiple of) #",
    ),
    PhraseRule(
        "⟩",
        lambda claim: _divisibility(claim, *reversed(claim.nodes)),
        "#= is ~not a (?:factor|divisor) of #",
        "#= (?:does (?P<not>not) divide|divides) #",
    ),
    PhraseRule("prime", _coprime, "#= and #= are ~not (?:coprime|relatively prime)"),
    PhraseRule(
        "remainder",
        lambda claim: _division(
            claim, *_operands(claim.statements[0].sides[-2].node), *claim.nodes
        ),
        r"⟪\d+⟫ ~remainder #",
    ),
    PhraseRule(
        "remainder",
        lambda claim: _division(claim, *_operands(claim.nodes[0]), *claim.nodes[1:]),
        "# ~gives (?:a quotient of )?# ~remainder #",
    ),
    PhraseRule(
        "remainder",
        lambda claim: _division(claim, *claim.nodes),
        f"{_DIVIDING} (?:~gives (?:a quotient of )?|, the quotient is )# ~remainder #",
    ),
    PhraseRule(
        "remainder",
        lambda claim: _remainder(claim, *claim.nodes),
        "remainder (?:when|of) # (?:is|when) divided by # ~is #",
        f"(?:dividing # by|# (?:is|when) divided by) # (?:, )?(?:the remainder is #|{_LEAVES})",
    ),
    PhraseRule(
        "remainder",
        lambda claim: _remainder(claim, claim.nodes[0], claim.nodes[2], claim.nodes[1]),
        f"#= {_LEAVES} when divided by #",
    ),
    PhraseRule(
        "remainder",
        lambda claim: _remainder(claim, *_operands(claim.nodes[0]), claim.nodes[1]),
        f"# {_LEAVES}(?! when)",
        "remainder of # ~is #",
    ),
    PhraseRule(
        " of ",
        lambda claim: claim.equals(function("gcd", *claim.nodes[:-1])),
        f"(?:gcd|gcf|hcf|(?:greatest|highest) common (?:divisor|factor)) {_ALIAS}of ## ~is #",
    ),
    PhraseRule(
        " of ",
        lambda claim: claim.equals(function("lcm", *claim.nodes[:-1])),
        f"(?:lcm|(?:least|lowest|smallest) common multiple) {_ALIAS}of ## ~is #",
    ),
    PhraseRule(
        "factori", lambda claim: claim.equals(claim.nodes[0]), "factori[sz]ation of # ~is #"
    ),
    PhraseRule(
        "digit ",
        _last_digit,
        "(?:units|ones|last) digit of # ~is #",
        "#= has a (?:units|ones|last) digit of #",
    ),
    PhraseRule(
        "has ",
        _divisor_count,
        "#= has (?:exactly )?# (?:positive divisors|positive factors|divisors)",
    ),
    PhraseRule("digits", _digit_sum, "sum of (?:the )?digits (?:of|in) # ~is #"),
    PhraseRule(
        " are ",
        _divisor_list,
        r"(?:the|all) (?P<prime>prime )?(?:positive )?(?:factors|divisors) of # are (?:[:\n] )*##",
    ),
    PhraseRule(
        " : ",
        _count_then_list,
        rf"(?:(?:are|have|get|gives|gives us|has) )?# {_COUNTED} "
        r"(?P<bounds>(?:between|from) # (?:and|to) # )?(?:\w+ ){0,3}: (?:\n )?##",
    ),
    PhraseRule(
        "there are ",
        lambda claim: _count(claim, claim.nodes[-1], claim.nodes[:-1]),
        r"(?P<noun>values|numbers|primes|solutions) are ## [,.] so there are # (?P=noun)",
    ),
    PhraseRule("elements", _count_of_set, "set # has # elements"),
)
