"""From text to trees and values, apart from any check."""

from fractions import Fraction

import pytest
import sympy
from hypothesis import given, settings, strategies as st

from misstep.core.maths import number_theory
from misstep.core.maths.algebra import expanded, show_polynomial
from misstep.core.maths.comparison import possible_values
from misstep.core.maths.display import show
from misstep.core.maths.nodes import Statement
from misstep.core.maths.reader import read_statements
from misstep.core.maths.solving import roots
from misstep.core.text.regions import find_regions

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def statements(text):
    return [item for item in read_statements(text, set()) if isinstance(item, Statement)]


def tree(text):
    (statement,) = statements(text)
    return statement.sides[0].node


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("2 + 3 * 4", {14}),
        ("-2^2", {-4}),
        ("2^3^2", {512}),
        (r"$\frac12 + \tfrac{1}{3}$", {Fraction(5, 6)}),
        (r"$\sqrt[3]{-27} \cdot \left| -2 \right|$", {-6}),
        (r"$\lfloor 7/2 \rfloor + \lceil 7/2 \rceil$", {7}),
        (r"$0.1\overline{6}$", {Fraction(1, 6)}),
        ("1.5e3", {1500}),
        ("one hundred twenty-three", {123}),
        ("20%", {20, Fraction(1, 5)}),
        ("3 ± 2", {1, 5}),
        (r"$2\frac{1}{2}$", {1, Fraction(5, 2)}),
        ("8 / 2(2 + 2)", {1, 16}),
    ],
)
def test_every_reading_is_kept_and_exact(text, readings):
    assert {evaluated.value for _, evaluated in possible_values(tree(text))} == readings


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("so the total cost = 3 + 4, and x < 2", [["the total cost", "3 + 4"], ["x", "2"]]),
        ("5 pens * $2/pen = $10 in all", [["5 × 2", "10"]]),
        (r"$P(X = 3) = \frac{1}{8}$", [["P(X = 3)", "1/8"]]),
        ("12 (since 3 × 4 = 12)", [["12"], ["3 × 4", "12"]]),
    ],
)
def test_statements_are_cut_out_of_prose(text, sides):
    assert [[show(side.node) for side in each.sides] for each in statements(text)] == sides


@pytest.mark.parametrize(
    ("text", "bodies"),
    [
        (r"Take $x + 1$ and \(y\), then \[ z \].", ["x + 1", "y", " z "]),
        ("It costs $5 and then $6.", []),
        ("$3 + $4 = $7", []),
        (r"$\$5$ and $2x$", [r"\$5", "2x"]),
        (r"an unclosed \( and \[ stay text", []),
    ],
)
def test_formulas_are_told_from_money(text, bodies):
    assert [text[found.body_start : found.body_end] for found in find_regions(text)] == bodies


def test_polynomials_are_multiplied_out():
    assert show_polynomial(expanded(tree("$(x - 2y)^3$"))) == "x³ − 6x²y + 12xy² − 8y³"


@seeded
@given(st.lists(st.fractions(-9, 9, max_denominator=4), min_size=1, max_size=4))
def test_rational_roots_are_found_exactly(chosen):
    x = sympy.Symbol("x")
    terms = sympy.Poly(sympy.prod(x - sympy.Rational(root) for root in chosen), x).terms()
    coefficients = {power: Fraction(value.p, value.q) for (power,), value in terms}
    assert set(roots(coefficients)) == set(chosen)


@seeded
@given(st.integers(1, 10**7))
def test_primes_and_divisors_agree_with_sympy(n):
    assert number_theory.is_prime(n).holds == sympy.isprime(n)
    assert number_theory.divisors(n) == sympy.divisors(n)
