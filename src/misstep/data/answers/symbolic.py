"""Comparing two formulas with math-verify. This runs in a worker process, and only there."""

import math
import re
from dataclasses import replace
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify

MAX_DIGITS = 100_000
"""A formula with a part that could have more digits than this is not evaluated."""

# LaTeX only: math-verify's reader for plain expressions hands the text to `eval`. Its removal of
# units is off because it takes `2t` for 2; `Answer.read` has removed the real ones.
_DEFAULT = LatexExtractionConfig()
_LATEX = LatexExtractionConfig(
    boxed_match_priority=0,
    normalization_config=replace(_DEFAULT.normalization_config, units=False),
)
_PLACES = 6


def equivalent(reference: str, given: str) -> bool | None:
    """Whether two LaTeX formulas are equal. None if either is unreadable or too large."""
    try:
        if r"\lor" in reference:
            return _is_union(list(map(_read, reference.split(r"\lor"))), _read(given))
        wanted, found = _read(reference), _read(given)
        if wanted is None or found is None or max(_digits(wanted), _digits(found)) > MAX_DIGITS:
            return None
        # math-verify rounds to fixed places, at which all tiny decimals are equal.
        zeros = max(map(len, re.findall(r"(?<![1-9])0?\.(0*)", f"{reference} {given}")), default=0)
        if _are_proportional(wanted, found):
            return True
        same = verify(
            wanted,
            found,
            float_rounding=_PLACES + zeros,
            allow_set_relation_comp=isinstance(wanted, sympy.Set) and _is_inequality(found),
            timeout_seconds=None,
            raise_on_error=True,
        )
        return bool(same) and not _differ_in_value(wanted, found)
    except Exception:  # SymPy raises all kinds on formulas that it cannot handle
        return None


def _read(latex: str) -> Any:
    if re.search(r"\^\s*(?:\d+|\w|\{[^{}]*\})\s*\^", latex):
        return None  # a tower without braces, which the parser would read from the wrong end
    parsed = parse(
        rf"$\boxed{{{latex}}}$",
        [_LATEX],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    return parsed[0] if parsed else None


def _are_proportional(wanted: Any, found: Any) -> bool:
    """Whether one equation is a multiple of the other, which math-verify finds only at times."""
    equations = (wanted, found)
    if not all(isinstance(one, sympy.Eq) and one.free_symbols for one in equations):
        return False
    if not all(isinstance(side, sympy.Expr) for one in equations for side in one.args):
        return False
    first, second = (sympy.nsimplify(one.lhs - one.rhs, rational=True).doit() for one in equations)
    ratio = sympy.cancel(first / second)
    return bool(ratio.is_number and ratio.is_finite and ratio != 0)


def _is_union(inequalities: list[Any], other: Any) -> bool:
    """Whether `other` is the set on which any of some solved inequalities in one unknown holds."""
    if not isinstance(other, sympy.Set) or not all(map(_is_inequality, inequalities)):
        return False
    if max(map(_digits, [other, *inequalities])) > MAX_DIGITS:
        return False
    either = sympy.Or(*inequalities)
    is_solved = all(one.lhs.is_Symbol or one.rhs.is_Symbol for one in either.atoms(sympy.Rel))
    if not is_solved or len(either.free_symbols) != 1:
        return False
    union = sympy.Union(*(sympy.And(*one.atoms(sympy.Rel)).as_set() for one in inequalities))
    return bool(verify(union, other, timeout_seconds=None, raise_on_error=True))


def _is_inequality(formula: Any) -> bool:
    parts = formula.args if isinstance(formula, sympy.And) else [formula]
    return all(isinstance(part, sympy.Rel) and not isinstance(part, sympy.Eq) for part in parts)


def _differ_in_value(wanted: Any, found: Any) -> bool:
    """math-verify's tolerance is absolute, so to it 2^-100 is 2^-101. This one is relative."""
    sides = [side.rhs if isinstance(side, sympy.Eq) else side for side in (wanted, found)]
    if not all(isinstance(side, sympy.Expr) and side.is_number for side in sides):
        return False
    first, second = (side.doit().evalf(30) for side in sides)
    if first == 0 or second == 0:  # a sum that cancels evaluates to noise, not to 0
        other = first + second
        return bool(other.is_comparable and abs(other) > 1e-100)
    if not (first.is_finite and second.is_finite):
        return False
    tolerance = 1e-5 if any(side.has(sympy.Float) for side in sides) else 1e-25
    return bool(abs(first - second) > tolerance * abs(first))


def _digits(formula: Any) -> float:
    """A rough upper bound on the digits of the numbers in `formula`, without computing them."""
    if isinstance(formula, sympy.Rational):
        return math.log10(max(abs(formula.p), formula.q))
    if isinstance(formula, sympy.Float):
        return abs(float(sympy.log(abs(formula), 10))) if formula else 0.0
    parts = list(formula) if isinstance(formula, sympy.MatrixBase) else getattr(formula, "args", ())
    sizes = [_digits(part) for part in parts]
    if not sizes:
        return 0.5  # a letter, or a constant such as pi
    largest = max(sizes)
    if largest > MAX_DIGITS:
        return largest
    if isinstance(formula, sympy.Pow):
        return sizes[0] * _value(sizes[1])
    if isinstance(formula, sympy.Sum | sympy.Product):
        return sizes[0] * _value(max(sizes[1:]))
    if isinstance(formula, sympy.binomial):
        return sizes[0] * _value(min(sizes))
    if isinstance(formula, sympy.factorial | sympy.gamma | sympy.exp):
        return max(largest, 1) * _value(largest)
    return sum(sizes) if isinstance(formula, sympy.Mul) else largest + math.log10(len(sizes))


def _value(digits: float) -> float:
    return math.pow(10, min(digits, 100))
