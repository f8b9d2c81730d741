"""Tables of steps and the verdict that each must get. ` ¶ ` separates steps."""

import pytest

import misstep

REFUTED = [
    # (the steps, of which the last is wrong; the reason)
    ("14 × 6 = 86", "14 × 6 is 84, not 86"),
    (r"\(14 \times 6 = 86\)", "14 × 6 is 84, not 86"),
    ("She has 14 x 6 = 86 pens.", "14 × 6 is 84, not 86"),
    ("6·14 + 5 = 74 + 5", "6 × 14 is 84, not 74"),
    ("- 6·7 = 43", "6 × 7 is 42, not 43"),
    ("**Step 2:** 2**5 = 64", "2⁵ is 32, not 64"),
    ("It costs 2 * 6 = $<<2*6=14>>14.", "2 × 6 is 12, not 14"),
    ("He pays $<<7*8=54>>54.", "7 × 8 is 56, not 54"),
    ("495 students * $15/student = $7455", "495 × 15 is 7425, not 7455"),
    ("7,995 (all) - 2,595 (red) = 4,500", "7,995 − 2,595 is 5,400, not 4,500"),
    ("12 boys + 6 girls = 19 kids", "12 + 6 is 18, not 19"),
    (r"$3 \text{ km} + 4 \text{ km} = 8 \text{ km}$", "3 + 4 is 7, not 8"),
    ("$19.99 * 3 = $59.98", "19.99 × 3 is 59.97, not 59.98"),
    ("20/7 = 2.96", "20/7 is 2.857143…, not 2.96"),
    ("20/7 ≈ 3.1", "20/7 is 2.857143…, not 3.1"),
    ("20% of 50 = 12", "20% of 50 is 10, not 12"),
    ("40% + 20% = 80%", "40% + 20% is 60%, not 80%"),
    ("60% * 50% = 40%", "60% × 50% is 30%, not 40%"),
    ("3/8 = 45%", "3/8 is 37.5%, not 45%"),
    (r"$\frac{1}{2} + \frac{1}{3} = \frac{2}{5}$", "1/2 + 1/3 is 5/6, not 2/5"),
    ("½ + ¼ = ⅔", "1/2 + 1/4 is 3/4, not 2/3"),
    (r"$\sqrt{50} = 5\sqrt{3}$", "√50 is 7.071068…, not 5√3 (which is 8.660254…)"),
    (r"$\sin 30^\circ = \frac{\sqrt{3}}{2}$", "sin(30°) is 0.5, not √3/2 (which is 0.8660254…)"),
    (r"$\log_2 32 = 6$", "log_2(32) is 5, not 6"),
    ("$(2 + 3i)(2 - 3i) = -5 + 0i$", "(2 + 3i)(2 − 3i) is 13, not −5 + 0i (which is −5)"),
    ("168 = 2^3 × 7", "2³ × 7 is 56, not 168"),
    ("3⁴ < 4³", "3⁴ < 4³ is false: 81 > 64"),
    ("$162 - 108 - 54 \\neq 0$", "162 − 108 − 54 ≠ 0 is false: 0 = 0"),
    ("\\begin{align*} S &= 3 \\cdot 4 \\\\ &= 14 \\end{align*}", "3 × 4 is 12, not 14"),
    (r"\[ 3 \cdot 4 + 1 \] ¶ = 14", "3 × 4 + 1 is 13, not 14"),
    (r"\[ A = 50 - 15 \] \[ A = 45 \]", "50 − 15 is 35, not 45"),
    # Arithmetic in words
    ("14 times 6 is 86.", "14 × 6 is 84, not 86"),
    ("Seven times eight equals fifty-four.", "7 × 8 is 56, not 54"),
    ("12 divided by 4 is 4.", "12 ÷ 4 is 3, not 4"),
    ("Half of 18 is 8.", "1/2 of 18 is 9, not 8"),
    ("The sum of 17 and 25 is 43.", "17 + 25 is 42, not 43"),
    ("Multiplying 6 by 7 gives 41.", "6 × 7 is 42, not 41"),
    ("Subtracting 3 from 10, we get 6.", "10 − 3 is 7, not 6"),
    ("The square root of 49 is 8.", "√49 is 7, not 8"),
    ("8.2 rounded up is 8.", "8.2 rounded up is 9, not 8"),
    (
        "7.46 rounded to the nearest tenth is 7.4.",
        "7.46 rounded to the nearest tenth is 7.5, not 7.4",
    ),
    ("There are four primes: 11, 13, 17.", "3 are listed, not 4"),
    (
        "3.14159 rounded to two decimal places is 3.15.",
        "3.14159 rounded to 2 decimal places is 3.14, not 3.15",
    ),
    ("0.45 is greater than 0.5.", "0.45 > 0.5 is false: 0.45 < 0.5"),
    ("The set {1, 2, 3} has 4 elements.", "3 are listed, not 4"),
    ("`14 * 6 = 86`", "14 × 6 is 84, not 86"),
    ("60° + 60° = 90°", "60° + 60° is 120°, not 90°"),
    ("(2 + 1) * 4 = (3 * 4)) = 12", "the brackets in (3 * 4)) do not pair up"),
    # Algebra
    ("Expanding (t+4)² gives t² + 8t + 8.", "(t + 4)² is t² + 8t + 16, not t² + 8t + 8"),
    (
        "x = 5 is a root of x² − 4x + 3 = 0.",
        "x = 5 does not follow from x² − 4x + 3 = 0, which gives x = 3 or 1",
    ),
    ("$y = (x - 1) + (3 - x) = 5$", "(x − 1) + (3 − x) is 2, not 5"),
    (
        "Simplifying, $2x + 8y = 3(x + y)$ ¶ $2x + 8y = 3x + 4y$",
        "3(x + y) is 3x + 3y, not 3x + 4y",
    ),
    ("- $x + 18 = 17$\n- $x = -4$", "x = −4 does not follow from x + 18 = 17, which gives x = −1"),
    ("for w < 0: w = 6", "w = 6 is outside its case, w < 0"),
    ("(t+4)² = t² + 8t + 8", "(t + 4)² is t² + 8t + 16, not t² + 8t + 8"),
    ("Expanding, $(x+3)^2 = x^2 + 9$.", "(x + 3)² is x² + 6x + 9, not x² + 9"),
    ("Factoring, x^2 - 5x + 6 = (x - 1)(x - 6).", "(x − 1)(x − 6) is x² − 7x + 6, not x² − 5x + 6"),
    ("$y = 2(x + 3) + x = 3x + 5$", "2(x + 3) + x is 3x + 6, not 3x + 5"),
    ("3(k+2) simplifies to 3k + 2.", "3(k + 2) is 3k + 6, not 3k + 2"),
    ("Combining like terms, 3x + 4x = 8x.", "3x + 4x is 7x, not 8x"),
    (
        r"We have \[ 2(a + 1) + a^2 \] ¶ Expanding, we get \[ 2a + 1 + a^2 \]",
        "2(a + 1) is 2a + 2, not 2a + 1",
    ),
    ("5u − 3 = 12, so 5u = 9.", "5u = 9 does not follow from 5u − 3 = 12, which gives u = 3"),
    ("2x + 3 = 11 ¶ 2x = 8 ¶ x = 5", "x = 5 does not follow from 2x = 8, which gives x = 4"),
    (
        "x^2 - 5x + 6 = 0 ¶ So x = 2 or x = 4.",
        "x = 4 does not follow from x² − 5x + 6 = 0, which gives x = 3 or 2",
    ),
    (
        "x^2 - 5x + 6 = 0 ¶ The roots are 2 and 4.",
        "x = 4 does not follow from x² − 5x + 6 = 0, which gives x = 3 or 2",
    ),
    ("$2^n = 32$, so $n = 6$.", "n = 6 does not follow from 2^n = 32"),
    (
        "$2x + 3y = 12$ ¶ Solving for y, we get $y = 4 - 2x$.",
        "y = 4 − 2x does not follow from 2x + 3y = 12",
    ),
    ("-2x > 6, so x > -3.", "x > −3 does not follow from −2x > 6, which gives x < −3"),
    (
        "$a + b = 7$ and $a - b = 1$. ¶ Solving this system, we get $a = 5$.",
        "a = 5 does not follow from a + b = 7 and a − b = 1, which give a = 4",
    ),
    # Values carried from step to step
    (
        "We have p² + q = 11. ¶ Substituting p = 3 gives 6 + q = 11.",
        "6 + q = 11 does not follow from p² + q = 11 and p = 3, which give q = 2",
    ),
    (
        "A = 2 + 3 = 5 ¶ B = 2 × 4 = 8 ¶ A + B = 5 + 6 = 11",
        "with A = 5, B = 8, A + B is 13, not 5 + 6",
    ),
    ("Let f(x) = x^2 + 1. ¶ Then f(3) = 7.", "f(3) is 10, not 7"),
    ("Let g(t) = t³ + 5. ¶ Since g(t) = t³, it is odd.", "g(t) is t³ + 5 in step 1, not t³"),
    ("2h = 28, so h = 14. ¶ Since h = 41, the tower is tall.", "h is 14 in step 1, not 41"),
    (
        r"h = 28/2 = 14 ¶ The answer is \boxed{41}.",
        "the working gives 14, but the answer is given as 41",
    ),
    (r"h = 28/2 = 14 ¶ So $h = \boxed{41}$.", "h is 14 in step 1, not 41"),
    (
        "He has 48 + 16 = 64 points. ¶ #### 46",
        "the working gives 64, but the answer is given as 46",
    ),
    # Whole numbers, series, calculus, matrices
    ("221 is prime.", "221 is not prime: it is 13 × 17"),
    ("So 97 is not a prime number.", "97 is prime"),
    ("1234 is divisible by 4.", "1234 is not divisible by 4: the remainder is 2"),
    ("$7 \\mid 50$", "50 is not divisible by 7: the remainder is 1"),
    ("194 ÷ 11 = 17 with a remainder of 9.", "194 ÷ 11 is 17 remainder 7, not 17 remainder 9"),
    ("23 ÷ 5 = 4 R 2", "23 ÷ 5 is 4 remainder 3, not 4 remainder 2"),
    ("The remainder when 100 is divided by 7 is 3.", "100 mod 7 is 2, not 3"),
    ("17 mod 5 = 3", "17 mod 5 is 2, not 3"),
    (r"$7^{2023} \equiv 9 \pmod{10}$", "7²⁰²³ mod 10 is 3, not 9"),
    ("gcd(12, 18) = 3", "gcd(12, 18) is 6, not 3"),
    ("The least common multiple of 4 and 6 is 24.", "lcm(4, 6) is 12, not 24"),
    ("The divisors of 12 are 1, 2, 3, 6 and 12.", "the divisors of 12 include 4"),
    ("The units digit of 2^12 is 4.", "2¹² mod 10 is 6, not 4"),
    ("So 36 has 8 positive divisors.", "36 has 9 divisors, not 8"),
    ("10C2 = 90", "C(10, 2) is 45, not 90"),
    ("199 × 3.14159 ≈ 624.82", "199 × 3.14159 is 625.17641, not 624.82"),
    ("C(7,2) = 28", "C(7, 2) is 21, not 28"),
    (r"$\binom{7}{2} = 28$", "C(7, 2) is 21, not 28"),
    ("5! = 100", "5! is 120, not 100"),
    (r"$\sum_{k=1}^{10} k^2 = 380$", "Σ(k = 1…10) k² is 385, not 380"),
    ("1 + 2 + 3 + ... + 100 = 5000", "1 + 2 + 3 + … + 100 is 5050, not 5000"),
    ("1011 in binary is 13.", "1011₂ is 11, not 13"),
    ("The determinant of [[1, 2], [3, 4]] is 2.", "det([1, 2; 3, 4]) is −2, not 2"),
    ("x = 4 and y = 5. ¶ So x + y = 10.", "with x = 4, y = 5, x + y is 9, not 10"),
    ("101₂ = 6", "101₂ is 5, not 6"),
    (r"$\frac{d}{dx}(x^3 + 2x) = 3x^2 + 2x$", "d/dx (x³ + 2x) is 3x² + 2, not 3x² + 2x"),
    ("d/dx (x^3) = 2x^2", "d/dx (x³) is 3x², not 2x²"),
    ("The derivative of x^3 is 2x^2.", "d/dx (x³) is 3x², not 2x²"),
    ("f(x) = x^3 - x ¶ f'(x) = 3x^2 + 1", "f'(x) is 3x² − 1, not 3x² + 1"),
    ("‖(2, 3, 6)‖ = √41", "|(2, 3, 6)| is 7, not √41 (which is 6.403124…)"),
    (r"$\det \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} = 2$", "det([1, 2; 3, 4]) is −2, not 2"),
    (
        r"$\begin{pmatrix} 1 & 2 \\ 0 & 1 \end{pmatrix} \begin{pmatrix} 3 \\ 4 \end{pmatrix}"
        r" = \begin{pmatrix} 11 \\ 5 \end{pmatrix}$",
        "[1, 2; 0, 1][3; 4] is (11, 4), not [11; 5]",
    ),
]

HELD = [
    "14 × 6 = 84",
    "0.1 + 0.2 = 0.3",
    "10^30 + 1 - 10^30 = 1",
    "20/7 = 2.86",
    "20/7 = 2.85",
    r"$\sqrt{2} \approx 1.414$",
    "0.35 × 100 = 35%",
    "35/100 = 35%",
    "1/3 = 33%",
    "2/3 = 67%",
    "2/3 = 66%",
    "200/3 = 67%",
    "1/3 ≈ 30%",
    "-1/8 = -13%",
    "4,096 / 2 = 2,048",
    r"$10{,}000 - 1\,000 = 9,\!000$",
    "gcd(120,180) = 60",
    "2 ½ + ½ = 3",
    "3/4 ÷ 1/2 = 3/2",
    r"$\frac{1}{3} = 0.\overline{3}$",
    "sin 30 = 1/2",
    r"$\sin \frac{\pi}{6} = \frac{1}{2}$",
    r"$4^{-1} \equiv 7 \pmod{9}$",
    r"$2^{10} \equiv 1024 \equiv 4 \pmod{10}$",
    "101₂ = 5",
    "23 ÷ 5 = 4 remainder 3",
    "2 + 6 = 8 × 3 = 24",
    "- 6·7 = 42",
    "-6·7 = -42",
    "2 + 4 + … + 30 = 240",
    "u(v+1) = uv + u = 18",
    r"$\sqrt{x^2} = x$",
    "s² = 5s, so s = 5",
    "t² + 5t - 14 = 0 ¶ So t = 2 or t = −7.",
    "y = 3 ± 2 ¶ So y = 5.",
    "3n = 20, so n ≈ 6.67",
    "2x < 7, so x < 3.5",
    "3(w + 3) ¶ = 3w + 9",
    "12 × 12 = 144!",
    "120 = 5!",
    "3×10^8 / 6×10^14 = 5×10^-7",
    "64π = 200.96",
    "80 + 25% = 100",
    "13 in binary is 1101.",
    "223 is prime.",
    "221 is not prime.",
]

LEFT_ALONE = [
    "4z + 1 = z + 10",
    "Solve (x+1)^2 = x^2 + 25.",
    "$(x+1)^2 = x^2 + 25$ ¶ $2x + 1 = 25$",
    "3(x + 2) = 3x + 5 has no solution.",
    "h(t+1) = h(t) + 2",
    "Q(2, 9) = 4",
    "x + y = 10 ¶ x - y = 2",
    r"\[ x^2 + y^2 = 36 \] \[ (x-5)^2 + y^2 = 49 \]",
    "Try k = 2: 9 = 11, false.",
    "With x = 2 we would get 3·2 + 1 = 9, which is false.",
    "Is 7 × 8 = 54?",
    "Check whether 91 is prime.",
    "If 2 + 2 = 5, anything follows.",
    "This gives 0 = 1, a contradiction.",
    "3 > 5 is not true.",
    "b = 4 ¶ The discriminant is D = b² − 4ac. ¶ With a = 1, b = -5 and c = 6, D = 25 - 24 = 1.",
    "2 h = 120 min",
    "2 × 30 minutes = 1 hour",
    "4 × $0.25 = 100 cents",
    "3 dozen + 4 = 40",
    "90 + 60 = 2 hours and 30 minutes",
    "3 pens + 2 pads = $12",
    "KL² = 49",
    "j = 4 ¶ In the next round j = 9.",
    "1 + 2 + … + 64 = 127",
    "0 + 0 + … + 2 = 2",
    "a_1 + … + a_9 = 3 + 4",
    "Cost of 3 pens = 12",
    "Day 2 = 3 + 4",
    "Weeks 1-2 = 96 - 70",
    "a tenth of 30 + 20 = 5",
    "2,5 * 2 = 5",
    "3:30 + 1:45 = 5:15",
    "In base 6, 4 + 3 = 11.",
    "Working modulo 7, 5 + 4 = 2.",
    "The last digit of 7^5 is 7.",
    "3 + 4 is 2 more than 5.",
    "for i = 1, 2, 3",
    "2e + e = 12",
    "$|12r - 60| = 13r$ ¶ First, $12r - 60 = 13r$. Second, $12r - 60 = -13r$.",
    "1.2 million + 300,000 = 1.5 million",
    "Dividing 23 by 5 leaves 3.",
    "2 cows + 3 goats = 20 legs",
    "2024-03-15 + 10 days = 2024-03-25",
    "10 + 5 = 3 PM",
    "4x = 3 ¶ So x = 75 cents.",
    "The small circle has r = 3. ¶ Since r = 5 for the large circle, its area is 25π.",
    "Plugging in x = 0 gives c = 1. ¶ Plugging in x = 1 gives a + c = 4.",
    "A common mistake is to write (a+b)² = a² + b².",
    "Check: 60 = 5² + 6² = 61. This does not work.",
    "-14 = x + 2 -16 = x. So x = -16.",
    "`assert 2 + 2 == 5`",
    "```python\nassert 2 + 2 == 5\n```",
    r"3 × 4 = 12 ¶ Two such triangles have the area \boxed{24}.",
    "$20/40 = $0.50 ¶ #### 50",
]


def score(steps, problem=""):
    return misstep.score(problem, steps.split(" ¶ "))


@pytest.mark.parametrize(("steps", "reason"), REFUTED)
def test_a_false_claim_is_refuted_with_its_reason(steps, reason):
    result = score(steps)
    last = result.steps[-1]
    assert (result.first_error, last.reason, last.score) == (len(result.steps) - 1, reason, 0)
    start, end = last.evidence[0].span
    assert 0 <= start < end <= len(last.text)
    assert last.evidence[0].expected != last.evidence[0].found


@pytest.mark.parametrize("steps", HELD)
def test_a_true_claim_scores_one(steps):
    result = score(steps)
    assert (result.first_error, result.steps[-1].score) == (None, 1)


@pytest.mark.parametrize("steps", LEFT_ALONE)
def test_a_trap_raises_no_alarm(steps):
    assert [step.reason for step in score(steps).steps if step.score == 0] == []


def test_evidence_names_the_span_and_both_values():
    step = score("First, 2 + 2 = 4 and then 14 × 6 = 86 pens.").steps[0]
    (evidence,) = step.evidence
    assert step.text[slice(*evidence.span)] == "14 × 6 = 86"
    assert (evidence.kind, evidence.expected, evidence.found) == ("arithmetic", "84", "86")


def test_prose_abstains():
    result = score("We think about the problem. ¶ Then we decide.")
    assert [step.status for step in result.steps] == ["abstained", "abstained"]
    assert result.score is None


@pytest.mark.parametrize(
    ("problem", "steps", "first_error"),
    [
        ("Solve for x: 2x + 3 = 11.", "Subtracting 3 from both sides, 2x = 14.", 0),
        ("Solve for x: 2x + 3 = 11.", "Subtracting 3 from both sides, 2x = 8.", None),
        ("Solve for x: 2x + 3 = 11.", r"2x = 8, so x = 4. ¶ The answer is \boxed{8}.", 1),
        ("If 2x + 3 = 11, what is 2x?", r"2x = 8, so x = 4. ¶ The answer is \boxed{8}.", None),
        ("Compute $17 \\times 23$.", r"The answer is \boxed{381}.", 0),
        ("Compute $17 \\times 23$.", r"The answer is \boxed{391}.", None),
        ("Compute $17 \\times 23$. Give the last digit.", r"The answer is \boxed{1}.", None),
        ("Let $a * b = 2a + b$. Find $3 * 4$.", "3 * 4 = 10", None),
        ("Each box holds 24 pens.", "Each box holds 42 pens.", 0),
        ("Solve 2x + 3 = 11.", "x = 7", 0),
        ("Expand $(t+4)^2$.", "$t^2+8t+8$", 0),
        ("Find the error: 7 × 8 = 54.", "The given line is 7 × 8 = 54.", None),
        ("Find the product.", "3 * 4 = 10", 0),
        ("Solve it.", r"For w < 0: 2w = 12, so w = 6. ¶ We keep this root.", 0),
        ("Solve it.", r"For w < 0: 2w = 12, so w = 6. ¶ But that is not negative.", None),
    ],
)
def test_the_problem_and_later_steps_are_taken_into_account(problem, steps, first_error):
    assert score(steps, problem).first_error == first_error
