from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from hypothesis import given, settings, strategies as st

from misstep import Step, Trace
from misstep.core.processes.worker import Worker
from misstep.data.answers import correctness
from misstep.data.answers.correctness import is_correct, same_answer
from misstep.data.answers.extraction import final_answer

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def judge(solution, reference, problem=""):
    return is_correct(Trace(problem, (Step(solution),)), reference)


@pytest.mark.parametrize(
    ("solution", "reference"),
    [
        (r"First \boxed{3}. No: $\boxed{\frac{1}{2}}$, found in 2 steps.", "0.5"),
        (r"So $\boxed{\{1, 2\}}$.", r"\{2, 1\}"),
        (r"The roots are $\boxed{2}$ and $\boxed{3}$.", "3, 2"),
        (r"So \boxed{7}. This answer is in the range 1 to 10.", "7"),
        (r"So \boxed{7}. Wait, no. The answer is 8.", "8"),
        (r"So $\boxed 7$.", "7"),
        ("9 * 2 = 18\n#### 1,018", "She earns 9 * 2.\n#### 1018"),
        ("#### Step 1: add 2 and 3\nWe get 5.", "5"),
        ("13 * 2 = 26\nA: 26", "26"),
        ("The answer is $18.50. That took 3 steps.", "18.5"),
        ("**Final Answer:** 12 apples", "12"),
        ("### Final Answer\n\n\\[ x^2 + 1 \\]", "1 + x^2"),
        ("The final answer is $\\sqrt{8}$. I hope it is correct.", r"2\sqrt{2}"),
        ("Answer: she makes $18 a day", "18"),
        ("<think>The answer is 3.</think> So it takes -4 hours.", "-4"),
        ("<answer>42</answer>", "42"),
        ("So the answer is (B).", "B"),
        ("The correct option is C) 12", "(C)"),
        (r"\boxed{\textbf{(B) } 12}", "12"),
        (r"\boxed{\text{Evelyn}}", "evelyn"),
        ("The answer is: Yes, it is.", "yes"),
        ("2 + 3 = 5, so she has 5 pens.", "5"),
        ("We get $x = 5$.", "5"),
        (r"So the length is \frac{1}{2}.", "0.5"),
        ("So we get 2π.", r"2\pi"),
        ("The answer is 5 (since 2 + 3 = 5).", "5"),
        ("The answer is $5$ apples in her 2 bags.", "5"),
        ("The answer is B, because it is first.", "B"),
        ("Yes.", "yes"),
        (r"So \boxed{4}. Let us check the answer: $4 \cdot 3 = 12$.", "4"),
        ("We get $2 + 3 = 5$.", "5"),
    ],
)
def test_finds_the_final_answer(solution, reference):
    assert judge(solution, reference) is True
    assert judge(solution, "999") is False


def test_no_answer_is_a_wrong_answer():
    assert judge("I give up.", "4") is False


@pytest.mark.parametrize(
    ("reference", "given", "expected"),
    [
        ("0.0000004", "0.0000001", False),
        ("0.0000004", r"4 \times 10^{-7}", True),
        ("4e-07", "0.0000004", True),
        ("0", "0.0000001", False),
        ("(0.0000004, 1)", "(0.0000001, 1)", False),
        ("2^{-100}", "2^{-101}", False),
        ("50%", "50", False),
        ("50", r"50\%", False),
        ("50%", "0.5", True),
        (r"50\%", "50 percent", True),
        (r"\frac{1}{3}", r"33\frac{1}{3}\%", True),
        (r"2\pi", "2", False),
        ("2", "2π", False),
        ("2", "2 pi", False),
        (r"2\pi", "2*pi", True),
        (r"\sqrt{2}", "sqrt(2)", True),
        (r"\sqrt{2}", r"\frac{2}{\sqrt2}", True),
        (r"\sqrt{2}", "1.41", False),
        ("1/3", "0.333333", True),
        ("1/3", "0.33", False),
        ("1/3", r"0.\overline{3}", True),
        ("0.3", "0.30000000000000004", True),
        ("123456.7", "123456.8", False),
        ("1000000", "1000001", False),
        ("12345678901234567890", "12345678901234567891", False),
        ("10{,}000", r"\$10,\!000.00", True),
        ("2000000", "2 million", True),
        ("2", r"2\text{ million}", False),
        ("1.5", "1 1/2", True),
        ("11/2", "1 1/2", False),
        ("30", r"30^\circ", True),
        (r"5\sqrt{2}", r"\sqrt{50} \text{ cm}^2", True),
        ("2", "2t", False),
        ("2", "2 ab", False),
        ("ab", "ba", True),
        ("52_8", "52_7", False),
        ("5", "5 apples or 6", False),
        ("-3", "3", False),
        ("(1, 2)", "(2, 1)", False),
        ("[1, 2)", "[1, 2]", False),
        (r"\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}", r"\begin{pmatrix}0.5\\2\end{pmatrix}", True),
        (r"\text{4:30 p.m.}", r"4:30 \text{ p.m.}", True),
        ("east", "seat", False),
        ("(A)", "(C)", False),
        ("5", "5 or 6", False),
        ("5", r"\frac{5}{", None),
    ],
)
def test_comparison(reference, given, expected):
    assert same_answer(reference, given) is expected


def test_a_bare_number_is_a_percentage_where_one_was_asked_for():
    assert judge("The answer is 25%.", "25", "What percentage is left?") is True
    assert judge("The answer is 25.", "25%", "What percent is left?") is True
    assert judge("The answer is 25.", "25%", "Prices rise 5%. How likely is rain?") is False


@pytest.mark.parametrize(
    "answer",
    [
        "9^9^9^9",
        "9^{9^{9^9}}",
        "(10^9)!",
        r"\binom{10^9}{10^5}",
        "(x+1)^{10^8}",
        r"\sum_{k=1}^{10^9} k^k",
        "(" * 100 + "1" + ")" * 100,
        "1" * 5_000,
    ],
    ids=lambda answer: answer[:20],
)
def test_size_decides_before_the_clock_does(answer, monkeypatch):
    monkeypatch.setattr(correctness, "CallStopped", ())  # so that a timeout would raise
    assert judge(rf"\boxed{{{answer}}}", "4") is None


def test_a_timeout_is_not_a_wrong_answer(monkeypatch):
    hasty = Worker("misstep.data.answers.symbolic:equivalent", cpu_seconds=0.001)
    monkeypatch.setattr(correctness, "_math_verify", hasty)
    assert same_answer(r"\sin(x)^{20}", "(x+y+1)^{30}") is None


def test_works_off_the_main_thread():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: same_answer(rf"\sqrt{{{n * n}}}", "3"), range(1, 6))
    assert list(results) == [False, False, True, False, False]


@seeded
@given(st.integers(-(10**9), 10**9), st.integers(0, 12))
def test_a_decimal_equals_itself_in_any_notation_and_not_its_neighbour(digits, places):
    value, neighbour = (Decimal(n).scaleb(-places) for n in (digits, digits + 1))
    for written in (f"{value:f}", f"{value:,f}", f"{value:e}", f"{digits}/{10**places}"):
        assert same_answer(f"{value:f}", written) is True
        assert same_answer(f"{neighbour:f}", written) is False


@seeded
@given(st.lists(st.sampled_from([*"{}$.\n1 \\", r"\boxed", "####", "A:", "answer is", "</think>"])))
def test_extraction_takes_any_text(pieces):
    answer = final_answer("".join(pieces))
    assert answer is None or isinstance(answer, str)


@pytest.mark.parametrize(
    ("given", "same"),
    [
        (r"4:30 \text{ p.m.}", True),
        ("04:30 PM", True),
        ("4:30", True),
        ("4:30 a.m.", False),
        ("2:15 p.m.", False),
    ],
)
def test_times_of_day(given, same):
    assert same_answer("4:30 p.m.", given) is same


@pytest.mark.parametrize("reference", ["1234,5", "1.234,5", "1\xa0234,5"])
def test_a_reference_that_may_have_a_decimal_comma_does_not_make_its_value_wrong(reference):
    assert same_answer(reference, "1234.5") is None
    assert same_answer(reference, "1234.6") is False
