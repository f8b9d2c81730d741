"""An answer that leaves the work undone is wrong, whatever its value."""

import pytest
from hypothesis import assume, given, settings, strategies as st

from misstep import Step, Trace
from misstep.data.answers.correctness import AnswerGroups, is_correct

SUM = "((8 + 5 * 2) - (6 - -7)) ="
FACTOR = "Factor $x^2+7x+12$."

# A problem, its reference, answers that are unfinished, and answers that are finished.
CASES = [
    (
        SUM,
        "5",
        [
            "((8 + 5 * 2) - (6 - -7))",
            r"\left(8+5\times2\right)-\left(6-(-7)\right)",
            r"(2 \cdot 5 + 8) - (7 + 6)",
            "18 - 13",
            "18 + (-13)",
            "5 + 0",
            r"1 \cdot 5",
            "(18-13)^1",
            r"\sqrt{(18-13)^2}",
            "|18 - 13|",
            r"\frac{18-13}{1}",
            r"\frac{10}{2}",
            "x = 18 - 13",
            "5 = 18 - 13",
            r"\text{18 - 13}",
            r"18 - 13 \text{ units}",
            "{18} - {13}",
            "[18 - 13]",
        ],
        ["5", "5.0", "+5", "(5)", "((8 + 5 * 2) - (6 - -7)) = 5", "18 - 13 = 5", "x = 5"],
    ),
    (
        FACTOR,
        "(x+3)(x+4)",
        [
            "x^2+7x+12",
            "12 + 7x + x^{2}",
            "x² + 7x + 12",
            "(x^2+7x+12)",
            "1(x^2+7x+12)",
            "x^2+3x+4x+12",
            "x(x+7)+12",
            "x(x+3)+4(x+3)",
            r"x(x+7+\frac{12}{x})",
            r"\frac12(2x^2+14x+24)",
            "(x+3.5)^2-0.25",
        ],
        ["(x+4)(x+3)", r"(4+x)\cdot(3+x)", "(-x-3)(-x-4)", "x^2+7x+12=(x+4)(x+3)"],
    ),
    ("Factor x²−9x+20", "(x-4)(x-5)", ["x^2-9x+20"], ["(x-5)(x-4)"]),
    ("Let $p(y)=y^2-9$. Factorise $p(y)$.", "(y-3)(y+3)", ["y^2-9", "y^2-3^2"], ["(3+y)(y-3)"]),
    ("Factor $x^4-16$.", "(x-2)(x+2)(x^2+4)", ["(x^2-4)(x^2+4)"], ["(x^2+4)(x+2)(x-2)"]),
    ("Factor $6x+9$.", "3(2x+3)", ["9+6x"], ["3(3+2x)"]),
    ("Factor $x^2+6x+9$.", "(x+3)^2", ["x^2+6x+9"], ["(x+3)(x+3)"]),
    ("分解因式：$a^2-4$", "(a+2)(a-2)", ["a^2-4"], ["(a-2)(a+2)"]),
    ("Give the prime factorization of 72.", r"2^3 \cdot 3^2", ["72", r"8 \cdot 9"], ["3^2*2^3"]),
    (
        "Expand $(x+2)(x+5)$.",
        "x^2+7x+10",
        ["(x+2)(x+5)", "(5+x)(2+x)", "x(x+5)+2(x+5)", "x^2+5x+2x+10", "x(x+7)+10"],
        ["10+7x+x^2"],
    ),
    ("What is $(y+1)^2$?", "y^2+2y+1", ["(y+1)^2", "(y+1)(y+1)"], ["1+2y+y^2"]),
    ("Simplify $3a+4a-2$.", "7a-2", ["3a+4a-2", "(3+4)a-2", "a+6a-2"], ["-2+7a"]),
    (r"Simplify $\frac{x^2-4}{x-2}$.", "x+2", [r"\frac{(x-2)(x+2)}{x-2}"], ["2+x"]),
    (r"Simplify $x^3 \cdot x^4$.", "x^7", ["x^4x^3", "x^{3+4}", "x^2x^5"], ["x^{7}"]),
    (
        r"Simplify $\sqrt{72}$.",
        r"6\sqrt2",
        [r"\sqrt{72}", r"\sqrt{36\cdot2}", r"2\sqrt{18}"],
        ["6√2"],
    ),
    (r"Simplify $\frac{18}{24}$.", r"\frac34", ["18/24", r"\frac{9}{12}"], ["3/4", "0.75"]),
    (
        r"Rationalize the denominator of $\frac{1}{\sqrt3-1}$.",
        r"\frac{\sqrt3+1}{2}",
        [r"\frac{1}{\sqrt{3}-1}", r"\frac{2}{2\sqrt3-2}"],
        [r"\frac{\sqrt3}{2}+\frac12"],
    ),
    ("Compute $(2+i)(3-i)$.", "7+i", ["(3-i)(2+i)", "6+i-i^2", "6-2i+3i+1"], ["i+7"]),
    (r"Write $\frac38$ as a decimal.", "0.375", ["3/8", r"\dfrac{3}{8}"], [".375"]),
    ("Express 0.35 as a fraction.", r"\frac{7}{20}", ["0.35"], ["7/20"]),
    ("Write 52000 in scientific notation.", r"5.2\times10^4", ["52000"], [r"5.2\cdot10^{4}"]),
    (r"Compute $\frac12+\frac13$.", r"\frac56", ["1/3+1/2", r"\frac{3+2}{6}"], ["5/6"]),
    ("What is 17 times 12?", "204", [r"17 \times 12", "12*17", "170+34"], ["204.0"]),
    ("What is 91 divided by 7?", "13", ["91/7", r"\frac{91}{7}", r"91 \div 7"], ["13.0"]),
    ("Multiply 2345 by 6789.", "15920205", [r"2345 \times 6789"], ["15,920,205"]),
    ("Write 40% as a decimal.", "0.4", [r"40\%"], ["0.40"]),
    ("What is 15% of 80?", "12", [r"0.15 \times 80", r"15\% \cdot 80"], ["12.00"]),
    ("What is 35 squared?", "1225", ["35^2", r"35 \cdot 35"], ["1,225"]),
    ("What is the square root of 169?", "13", [r"\sqrt{169}", "169^{1/2}"], ["13.0"]),
    ("Compute $2^{12}$.", "4096", ["2^{12}", "4^6", r"2^{11}\cdot2"], ["4,096"]),
    ("What is 2 to the power of 12?", "4096", ["2^{12}"], ["4,096"]),
    (r"Compute $\binom{9}{4}$.", "126", [r"\binom94", r"\dbinom{9}{5}", r"\frac{9!}{4!5!}"], []),
    ("Compute $7!$.", "5040", ["7!", r"7\cdot6!"], ["5,040"]),
    ("Evaluate $x^3+2$ at $x=4$.", "66", ["4^3+2", "64+2"], ["x^3+2=66"]),
    (r"Find $\sin 30^\circ$.", r"\frac12", [r"\sin 30^\circ", r"\sin\frac{\pi}{6}"], ["0.5"]),
    (r"Find $\cos\frac{\pi}{4}$.", r"\frac{\sqrt2}{2}", [r"\cos(\pi/4)"], [r"\frac1{\sqrt2}"]),
    (r"Find $\log_3 81$.", "4", [r"\log_3 81", r"\frac{\ln 81}{\ln 3}"], []),
    ("Find the greatest common divisor of 12 and 18.", "6", [r"\gcd(12,18)"], []),
    ("Find the remainder of 47 divided by 5.", "2", [r"47 \mod 5"], []),
    (r"Evaluate $\int_0^2 x\,dx$.", "2", [r"\int_0^2 x\,dx", r"\int_0^2 t dt"], ["2.0"]),
    (r"Find $\sum_{k=1}^{4}k$.", "10", [r"\sum_{j=1}^{4} j", "1+2+3+4"], []),
    (r"Find $\lim_{x\to0}\frac{\sin x}{x}$.", "1", [r"\lim_{x\to0}\frac{\sin x}{x}"], []),
    ("Differentiate $x^3$.", "3x^2", [r"\frac{d}{dx}x^3"], [r"3 \cdot x^2"]),
    ("Solve $3x+4=19$.", "x=5", ["3x+4=19", "3x=15", "x-5=0", "x=(19-4)/3"], ["5"]),
    ("Solve $x^2+3x=0$ for the larger root.", "0", ["x^2+3x=0"], ["x=0"]),
    ("Solve $2x-1<7$.", "x<4", ["2x-1<7", "2x<8"], ["4>x", r"(-\infty,4)"]),
    ("Solve $2x-1<7$.", r"(-\infty,4)", ["2x-1<7", "2x<8"], ["x<4"]),
    ("Solve $2x+y=5$ for $y$.", "y=5-2x", ["2x+y=5", "4x+2y=10"], ["y=-2x+5", "5-2x"]),
    ("Add the vectors $(1,2)$ and $(3,5)$.", "(4,7)", ["(1+3,2+5)"], ["(4, 7.0)"]),
    ("Solve $x^2=9$.", "3, -3", [r"1+2, -3"], ["-3, 3", r"\pm 3"]),
    (
        r"Compute $\begin{pmatrix}1\\2\end{pmatrix}+\begin{pmatrix}3\\5\end{pmatrix}$.",
        r"\begin{pmatrix}4\\7\end{pmatrix}",
        [r"\begin{pmatrix}3\\5\end{pmatrix}+\begin{pmatrix}1\\2\end{pmatrix}"],
        [r"\begin{bmatrix}4\\7\end{bmatrix}"],
    ),
    ("Six crates hold 15 jars each, and 8 break. How many are left?", "82", ["6*15-8"], []),
    ("", "5", ["((8 + 5 * 2) - (6 - -7))", "18-13", r"\int_0^5 1\,dx"], []),
    # Unusual forms that are finished, and answers that rightly equal something in the problem.
    ("How many strings of 12 bits are there?", "4096", [], ["2^{12}", "4^6"]),
    ("How many nonempty subsets has a set of 12?", "4095", [], ["2^{12}-1"]),
    ("How many ways are there to pick 4 of 9?", "126", [], [r"\binom{9}{4}", r"\frac{9!}{4!5!}"]),
    ("In how many orders can 7 people stand?", "5040", [], ["7!", r"2^4\cdot3^2\cdot5\cdot7"]),
    ("How many plates are there?", "6760000", [], [r"26^2\cdot10^4", r"6.76\times10^6"]),
    ("What share of the cards are red or clubs?", "0.75", [], ["3/4", r"\frac{39}{52}"]),
    ("How long is the plank?", "2.5", [], [r"2\frac12", r"2+\frac{1}{2}"]),
    ("Heads has probability 1/2. What has tails?", "0.5", [], ["1/2", r"\frac12"]),
    ("Which is larger, $2^{12}$ or $10^3$?", "4096", [], ["2^{12}"]),
    (r"A square has a side of $\sqrt{8}$. How long is the next side?", r"2\sqrt2", [], [r"\sqrt8"]),
    ("Let $f(x)=x^2-1$, and $g(x)=f(-x)$. Find $g(x)$.", "(x-1)(x+1)", [], ["x^2-1"]),
    ("Simplify $x+1$ if you can.", "x+1", [], ["1+x"]),
    ("What is the sum of the first $n$ numbers?", r"\frac{n(n+1)}{2}", [], [r"\frac{n^2+n}{2}"]),
    ("Find the line through (0,1) and (1,3).", "y=2x+1", [], ["2x-y+1=0"]),
]


def grade(problem, reply, reference):
    return is_correct(Trace(problem, (Step(reply),)), reference)


@pytest.mark.parametrize(("problem", "reference", "unfinished", "finished"), CASES)
def test_only_a_finished_answer_is_right(problem, reference, unfinished, finished):
    grades = {one: grade(problem, rf"\boxed{{{one}}}", reference) for one in unfinished + finished}
    assert grades == dict.fromkeys(unfinished, False) | dict.fromkeys(finished, True)


@pytest.mark.parametrize("reply", ["The answer is {}.", "{}", "So we get ${}$.", "#### {}"])
def test_an_echo_is_wrong_however_it_is_marked(reply):
    assert grade(SUM, reply.format(SUM.rstrip(" =")), "5") is False
    assert grade("(10 - 5) =", reply.format("(10 - 5)"), "5") is False
    assert grade(FACTOR, reply.format("x^2 + 7x + 12"), "(x+3)(x+4)") is False
    assert grade(FACTOR, reply.format("(x + 4)(x + 3)"), "(x+3)(x+4)") is True


def test_an_echo_has_no_vote():
    groups = AnswerGroups(SUM)
    assert [groups.of(one) for one in (SUM[:-2], "18 - 13", "5", "5.0")] == [None, None, 0, 0]
    assert AnswerGroups(r"Simplify $\sqrt{19}$.").of(r"\sqrt{19}") == 0
    groups = AnswerGroups(FACTOR)
    answers = ("x^2+7x+12", "x(x+7)+12", "(x+3)(x+4)", "(x+4)(x+3)")
    assert [groups.of(one) for one in answers] == [None, 0, 1, 1]


def test_working_does_not_join_a_finished_answer_in_either_order():
    for answers in (("6*15-8", "82"), ("82", "6*15-8")):
        assert list(map(AnswerGroups("").of, answers)) == [0, 1]
    assert list(map(AnswerGroups("How many subsets?").of, ("2^{12}", "4096"))) == [0, 0]


def _combined(parts):
    (left, a), sign, (right, b) = parts
    return f"({left} {sign} {right})", {"+": a + b, "-": a - b, "*": a * b}[sign]


sums = st.recursive(
    st.integers(-9, 9).map(lambda n: (str(n), n)),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(_combined),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(sums, st.booleans())
def test_no_sum_is_its_own_answer(pair, has_problem):
    written, value = pair
    assume("(" in written)
    problem = f"{written} =" if has_problem else ""
    assert grade(problem, rf"\boxed{{{written}}}", str(value)) is False
    assert grade(problem, rf"\boxed{{{written} = {value}}}", str(value)) is True
