"""Generated equations in every notation, and text that is no mathematics at all."""

from fractions import Fraction

from hypothesis import assume, given, settings, strategies as st

import misstep

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

NOTATIONS = {
    "plain": {
        "+": "({} + {})",
        "-": "({} - {})",
        "*": "({} * {})",
        "/": "({} / {})",
        "^": "({})^{}",
    },
    "tight": {"+": "({}+{})", "-": "({}-{})", "*": "({}*{})", "/": "({}/{})", "^": "({})**{}"},
    "unicode": {
        "+": "({} + {})",
        "-": "({} − {})",
        "*": "({} × {})",
        "/": "({} ÷ {})",
        "^": "({}){}",
    },
    "latex": {
        "+": r"\left({} + {}\right)",
        "-": "({} - {})",
        "*": r"({} \cdot {})",
        "/": r"\frac{{{}}}{{{}}}",
        "^": r"\left({}\right)^{{{}}}",
    },
    "words": {
        "+": "({} plus {})",
        "-": "({} minus {})",
        "*": "({} times {})",
        "/": "({} divided by {})",
        "^": "({})^{}",
    },
}
FRAMES = {
    "plain": ["{}", "So we get {}.", "- {}", "Step 3: {}", "The total is <<{}>>"],
    "tight": ["{}", "It costs <<{}>>"],
    "unicode": ["{}", "Thus, {}.", "**{}**"],
    "latex": [
        "${}$",
        r"\({}\)",
        "Then\n\\[\n{}\n\\]",
        "$${}$$",
        r"\begin{{align*}} {} \end{{align*}}",
    ],
    "words": ["{}."],
}

trees = st.recursive(
    st.integers(1, 999),
    lambda parts: (
        st.tuples(st.sampled_from("+-*/"), parts, parts)
        | st.tuples(st.just("^"), parts, st.integers(2, 3))
    ),
    max_leaves=6,
).filter(lambda tree: isinstance(tree, tuple))


def value(tree):
    if isinstance(tree, int):
        return Fraction(tree)
    sign, left, right = tree[0], value(tree[1]), value(tree[2])
    assume(sign != "/" or right != 0)
    return {
        "+": lambda: left + right,
        "-": lambda: left - right,
        "*": lambda: left * right,
        "/": lambda: left / right,
        "^": lambda: left**right,
    }[sign]()


def write(tree, notation):
    if isinstance(tree, int):
        return str(tree)
    sign, left, right = tree[0], write(tree[1], notation), write(tree[2], notation)
    if (sign, notation) == ("^", "unicode"):
        right = {"2": "²", "3": "³"}[right]
    return NOTATIONS[notation][sign].format(left, right)


@st.composite
def equations(draw, offsets):
    tree, notation = draw(trees), draw(st.sampled_from(sorted(NOTATIONS)))
    result = value(tree) + draw(offsets)
    equation = f"{write(tree, notation)} = {result}"
    return draw(st.sampled_from(FRAMES[notation])).format(equation)


@seeded
@given(equations(st.just(0)))
def test_a_true_equation_is_never_flagged(step):
    assert misstep.score("", [step]).first_error is None


@seeded
@given(equations(st.integers(1, 50) | st.integers(-50, -1)))
def test_a_perturbed_equation_is_always_flagged(step):
    assert misstep.score("", [step]).first_error == 0


@seeded
@given(*[st.integers(1, 12)] * 4, st.integers(0, 9))
def test_an_expansion_is_flagged_exactly_when_it_is_wrong(a, b, c, d, slip):
    terms = f"{a * c}x^2 + {a * d + b * c}x + {b * d + slip}"
    result = misstep.score("", [f"Expanding, $({a}x + {b})({c}x + {d}) = {terms}$."])
    assert result.steps[0].score == (0 if slip else 1)


@seeded
@given(st.integers(2, 30), st.integers(1, 99), st.integers(-40, 40), st.integers(0, 9))
def test_a_solved_equation_is_flagged_exactly_when_it_is_wrong(a, b, root, slip):
    steps = [f"{a}x + {b} = {a * root + b}", f"{a}x = {a * root}", f"x = {root + slip}"]
    assert misstep.score("", steps).first_error == (2 if slip else None)


PIECES = [
    r"0",
    r"1",
    r"2",
    r"12",
    r"3.5",
    r"1,000",
    r"1e308",
    r"x",
    r"y",
    r"i",
    r"e",
    r"f",
    r"A",
    r"AB",
    r"π",
    r"=",
    r"=",
    r"=",
    r"<",
    r"≈",
    r"≡",
    r"≠",
    r"+",
    r"-",
    r"*",
    r"/",
    r"÷",
    r"^",
    r"_",
    r"±",
    r"!",
    r"%",
    r"°",
    r"'",
    r"|",
    r"(",
    r")",
    r"(",
    r")",
    r"[",
    r"]",
    r"{",
    r"}",
    r",",
    r".",
    r":",
    r"$",
    r"$$",
    r"\(",
    r"\)",
    r"\[",
    r"\]",
    r"&",
    r"\\",
    r"...",
    r"<<",
    r">>",
    r"²",
    r"½",
    r"√",
    r"\frac",
    r"\sqrt",
    r"\binom",
    r"\sum",
    r"\log",
    r"\sin",
    r"\pmod",
    r"\boxed",
    r"\text{",
    r"\left",
    r"\right",
    r"\begin{pmatrix}",
    r"\end{pmatrix}",
    r"\begin{align}",
    r"\end{align}",
    r"\overline",
    r"gcd",
    r"d/dx",
    r"mod",
    r"is",
    r"of",
    r"so",
    r"if",
    r"and",
    r"or",
    r"half",
    r"times",
    r"prime",
    r"remainder",
    r"rounded",
    r"answer",
    r"wait",
    r"Expanding",
]
noise = st.lists(st.sampled_from([*PIECES, " ", " ", "\n"]), max_size=30)


@settings(seeded, max_examples=400)
@given(
    st.lists(
        noise.map("".join) | noise.map(" ".join) | st.text(max_size=40), min_size=2, max_size=4
    )
)
def test_no_text_makes_the_checks_raise(texts):
    for step in misstep.score(texts[0], [f"{text}." for text in texts[1:]]).steps:
        assert step.score in (0, 1, None)
        assert all(0 <= e.span[0] < e.span[1] <= len(step.text) for e in step.evidence)
