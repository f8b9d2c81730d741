"""Right answers in ordinary words are right, and hedged, denied or changed ones are not."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from misstep import Step, Trace
from misstep.data.answers.correctness import AnswerGroups, is_correct
from misstep.data.answers.extraction import final_answer, has_boxed_answer
from misstep.data.layouts.references import to_reference
from misstep.integrations.verl.reward import compute_score

JARS = "A shop has 6 crates of 15 jars, and 8 break. How many jars are left?"
FORCE = "What is the force?\nA. 4 N\nB. 8 N\nC. 16 N\nD. 32 N"
CELL = "Which part makes proteins? (A) nucleus (B) vacuole (C) ribosome (D) Both A and B"
RACE = "Ida runs 12 km in 3 hours, and Omar 10 km in 5. Who has the higher speed?"
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def grade(reply, reference, problem=""):
    return is_correct(Trace(problem, (Step(reply),)), to_reference(reference))


def lines(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


NOT_82 = lines(r"""
    The answer is not 82.
    The answer isn't 82.
    The answer is definitely not 82.
    The answer cannot be 82.
    The answer is anything but 82.
    Answer: not 82
    It is not $82$.
    There aren't 82 jars left.
    I don't think the answer is 82.
    It is not true that the answer is 82.
    I doubt it is 82.
    82 is not the answer.
    82 is wrong.
    Is it 82? No.
    The answer is not \boxed{82}.
    The answer is not $\boxed{82}$.
    \boxed{\text{not } 82}
    \boxed{\neq 82}
    \boxed{x \neq 82}
    \boxed{82 \text{ is wrong}}
    \boxed{82} is not the answer.
    90 - 8 = 82, but the answer is not 82.
    \boxed{82}. Wait, the answer is not 82.
    The answer is 82. No, that's wrong.
    答案不是82。
    The answer is less than 82.
    The answer is more than 82 jars.
    The answer is at least 82.
    The answer is at most 82.
    The answer is no more than 82.
    The answer is over 82.
    The answer is just under 82.
    The answer is below 82.
    The answer is almost 82.
    The answer is up to 82.
    The answer is < 82.
    The answer is $\le 82$.
    The answer is greater than or equal to 82.
    The answer is 82 or more.
    The answer is 82 at most.
    The answer is 82+.
    The answer is less than $\boxed{82}$.
    The answer is between 80 and 82.
    The answer is between 82 and 90.
    The answer is 82 to 90.
    It is somewhere between 70 and 82 jars.
    It is in the range from 70 to 82.
    Fewer than 82 jars are left.
    There are at least 82 jars left.
    \boxed{\text{at least } 82}
    \boxed{82 \text{ or more}}
    \boxed{> 82}
    #### more than 82
    答案是大于82
    The answer is negative 82.
    The answer is minus 82.
    The answer is negative \boxed{82}.
    The answer is half of 82.
    The answer is a third of 82.
    The answer is two thirds of 82.
    The answer is twice 82.
    The answer is double 82.
    The answer is three times 82.
    The answer is the square root of 82.
    The answer is the opposite of 82.
    The answer is one more than 82.
    The answer is 10% of 82.
    The answer is 82 squared.
    The answer is 82 minus 3.
    The answer is 82 plus one.
    The answer is 82 divided by two.
    The answer is 82 and a half.
    The answer is 82 thousand.
    The answer is 82 hundred.
    The answer is 82 tenths.
    The answer is 82 dozen.
    The answer is half of \boxed{82}.
    Half of 82 are left.
    \boxed{\text{half of } 82}
    \boxed{82} million
    The answer is 82 or 83.
    The answer is 81 or 82.
    The answer is either 82 or 90 jars.
    The answer is 82 (or 83).
    The answer is 82 jars, maybe 80 jars, possibly 74.
    The answer is 82, though it could be 74.
    The answer is 82 jars, but it might also be 74.
    The answer is 82 if the broken ones go, otherwise 90.
    The answer is 82, unless it is 90.
    The answer is 82. Or maybe 83.
    The answer is 82. It could also be 74.
    The answer is 82. Alternatively, 74.
    The answer is 82, 83, 84.
    The answer is 82/83.
    The answer is 82 jars or 74 jars.
    It is 74 or 82.
    It is 74. Or maybe 82.
    Perhaps 74, perhaps 82.
    It could be 70, 74, 82.
    80 81 82
    Answer:⏎82⏎83⏎84
    \boxed{82 \text{ or } 83}
    \boxed{82, 83}
    \boxed{82} or 83
    \boxed{82}, or maybe 83.
    Either 81 or \boxed{82}.
    \boxed{81} \boxed{82}
    \boxed{81}⏎\boxed{82}
    \[\boxed{81}\]⏎⏎\[\boxed{82}\]
    - \boxed{81}⏎- \boxed{82}
    It could be \boxed{74}, or possibly \boxed{82}.
    \boxed{74}. Or maybe it is \boxed{82}.
    The answer is \boxed{74}, but it might be \boxed{82}.
    答案是81或82
    The answer is 82, I mean 83.
    The answer is 82. Wait, no, it's 83.
    The answer is 82 less than 100.
    The answer is 82 times two.
    The answer is divisible by 82.
    It is half of \boxed{82}.
    <answer>81</answer><answer>82</answer>
    The answer is 82. <answer></answer>
    I got \boxed{82} but distrust it, so I leave it in \boxed{}
    \boxed{82}. I take that back: \boxed{}
    \boxed{82}. On reflection it is \boxed{ }.
    \boxed{82}. On reflection it is \boxed{\text{}}.
    \boxed{82}. On reflection it is \boxed{?}.
    \boxed{82}. On reflection it is \boxed{8
    \boxed{82}. On reflection it is \boxed{\frac{1}{
    \boxed{82}. On reflection it is \boxed
    The answer is 82. Hmm. $\boxed{}$
    \boxed{82
    \boxed{82}. I take that back.
    \boxed{82}. Actually, the answer is 74 jars.
""")

IS_82 = lines(r"""
    The answer is 82, not 90.
    The answer is 82 (not 90).
    The answer is not 90 but 82.
    The answer is not 90. It is 82.
    It is 82 rather than 90.
    The answer is about 82.
    The answer is exactly 82 jars.
    The answer is eighty-two.
    The answer is 90 - 8 = 82 jars.
    The answer is 82 jars, since 8 of the 90 broke.
    The answer is **82**.
    **The answer is 82.**
    <b>The answer is 82.</b>
    {"answer": 82}
    Answer - 82
    Answer = 82
    Final Answer: The number $n$ of jars is 82.
    Final answer: There are 82 jars left in the 6 crates.
    Answer: Let's see. 6 * 15 = 90. 90 - 8 = 82.
    6 × 15 = 90⏎#### 82 jars⏎That needed 2 operations.
    #### $82⏎Step 2 was the subtraction.
    82 jars are left after 8 break.
    There are 82 jars left because 8 broke.
    There are 82 jars left (90 - 8).
    That leaves 82 jars, not 90.
    There are **82** jars left of the original 90.
    82 jars are left in all. Of those, 50 are large and 32 are small.
    There are 82 jars left. That is 75 in full crates and 7 in the last.
    There are 82 jars left: 50 large and 32 small.
    The total is 82 jars, of which 7 are loose.
    So 82 jars are left. Check: 82 + 8 = 90.
    There are 90 jars. After 8 break, 82 remain.
    There are 90 jars. Of those, 82 are left.
    The shop had 90 jars, lost 8 and has 82.
    There are 82 left over.
    \boxed{74}. Wait, that is wrong. \boxed{82}
    \boxed{90}, so after breakage we get \boxed{82}.
    \boxed{82} and again \boxed{82.0}
    \boxed{82}. I have put the answer in \boxed{} as asked.
    \boxed{} Sorry. The answer is 82.
    \boxed{82}. If the answer is 90, nothing broke.
    \boxed{82}. The answer is not 90, because 8 broke.
    \boxed{82}. Alternatively, 15 * 6 - 8 = 82.
    \boxed{82}⏎⏎1. Multiply.⏎2. Subtract.
    No more than \boxed{82} jars can be sold.
    \boxed{\text{82 jars}}
    \boxed{\mathbf{82}}
    \boxed{82\textbf{ jars}}
    \boxed{82\ \textit{jars}}
    \boxed{82~\mathrm{jars}}
    \boxed{\text{There are } 82 \text{ jars left}}
    \boxed{\text{jars left} = 82}
    \boxed{\boxed{82}}
    \boxed{\color{red}{82}}
    \boxed{82 {\rm kg}}
    The answer is 74. Actually it is 82.
    82 jars are left. The shop had 90 and lost 8.
    So 82 jars are left after losing 8.
    Answer: The shop has 6 crates. 6 * 15 = 90, and 90 - 8 = 82.
    The answer is 82 jars, or 41 pairs.
    答案是82。
    答案：82个
    答：还剩82个罐子。
    所以还剩82个。
""")


@pytest.mark.parametrize("reply", NOT_82)
def test_a_hedge_a_denial_a_bound_or_a_changed_value_is_wrong(reply):
    assert grade(reply, "82", JARS) is False
    assert grade(reply, "82") is False


@pytest.mark.parametrize("reply", IS_82)
def test_one_value_in_ordinary_words_is_right(reply):
    assert grade(reply, "82", JARS) is True
    assert [grade(reply, other, JARS) for other in ("90", "8", "6", "74")] == [False] * 4


PICKS_C = lines(r"""
    C
    C.
    (c)
    **C**
    C. 16 N
    C) 16 N
    **C. 16 N**
    **(C) 16 N**⏎⏎Since 2 kg times 8 gives that, and not 4.
    Option C
    Answer: C
    **Answer:** **C**
    **Answer: C. 16 N**
    **Answer** – C
    **Answer**⏎⏎C
    Answer: $C$
    Answer: [C]
    Answer: C (16 N)
    Answer: C – 16 N
    Answer: 16 N (C)
    Answer: 16 N (option C)
    Answer: 16 N, which is choice C.
    Answer: C, not B.
    Answer: C. Without friction it would be 32 N, which matches option D.
    The correct choice is **C**.
    The best answer is option (C).
    The answer is C since the mass is 2.
    I would choose C.
    C is correct.
    Option C is the correct one, as 2 × 4 is only 8.
    Hence option **C**.
    This gives 16 N, i.e. choice C.
    The force is 16 N (option C).
    It is twice 8 N. This corresponds to **option C**.
    It does not match option A. It matches option C.
    That matches option A. Wait, I dropped a factor. It matches option C.
    A. 4 N is wrong⏎B. 8 N is wrong⏎C. 16 N fits⏎D. 32 N is wrong
    A. too small⏎B. too small⏎C. fits⏎D. too large⏎⏎**C**
    \boxed{C}
    \boxed{\text{C}}
    \boxed{\textbf{(C)}}
    \boxed{\text{(C) } 16\ \text{N}}
    \boxed{\text{C } 16\,\mathrm{N}}
    \boxed{\text{C. 16 N}}
    \boxed{C:\ 16\text{ N}}
    \boxed{\mathbf{C}\;(16\ \text{N})}
    \boxed{\text{Option C}}
    \boxed{\text{Answer: C}}
    \boxed{\text{Choice C: } F = 16 \text{ N}}
    \boxed{\text{Answer (C) } F\approx 16}
    \boxed{F = 16\ \text{N}\quad\text{(C)}}
    \boxed{16\ \text{N (option C)}}
    \boxed{16\ \text{N}\;\;(\text{choice C})}
    \boxed{16\ \text{N}} \boxed{C}
    \boxed{16\ \text{N}} (C)
    \[\boxed{F \approx 15.9\ \text{N}}\]⏎⏎which corresponds to answer **C**.
    \[\boxed{F \approx 15.9\ \text{N}}\]⏎⏎**Answer: C – about sixteen newtons**
    \[\boxed{F \approx 15.9\ \text{N}}\]⏎⏎**C. 16 N**
    \boxed{16}
    \boxed{F = 16\ \text{N}}
    The force is 16 N.
    The answer is C, not (A) or (B).
    The closest is C.
    答案：C
    答案是 **C**。
    故选C。
    故选：C
    所以选 C
    【答案】C
    正确选项为（C）
    \boxed{C.\ 16}
""")

PICKS_NO_ONE = lines(r"""
    (A) (B) (C) (D)
    A B C D
    A, B, C, D
    ABCD
    A. 4 N⏎B. 8 N⏎C. 16 N⏎D. 32 N
    The answer is (A) (B) (C) (D).
    The answer is C or D.
    The answer is (B) or (C).
    The answer is either B or C.
    The answer is C, or maybe D.
    The answer is C. Or maybe D.
    The answer is C (or D).
    The answer is C/D.
    The answer is C and D.
    The answer is (C) 16 N or (D) 32 N.
    The answer is C, though D is also possible.
    The answer is not C.
    The answer is not (C).
    It is not option C.
    Anything but (C).
    (C) is wrong.
    It is (B) or (C).
    This matches option C or D.
    This matches option B or option C.
    Option B is correct. Option C is correct.
    C. 32 N
    \boxed{\text{(C) } 32}
    \boxed{\text{C or D}}
    \boxed{C, D}
    \boxed{CD}
    \boxed{B} \boxed{C}
    \boxed{B}⏎\boxed{C}
    \boxed{C} or D
    \boxed{\text{not C}}
    \boxed{16 \text{ or } 32}
    \boxed{32}, which is option C.
    答案是C或D
    不选C
    Answer: B⏎Answer: C
    Options A, B and C are all possible.
    Eliminate option C.
""")


@pytest.mark.parametrize("reply", PICKS_C)
def test_a_choice_in_ordinary_words(reply):
    assert [grade(reply, letter, FORCE) for letter in "ABCD"] == [False, False, True, False]


@pytest.mark.parametrize("reply", PICKS_NO_ONE)
def test_a_hedged_or_denied_choice_earns_no_letter(reply):
    assert [grade(reply, letter, FORCE) for letter in "ABCD"] == [False] * 4


@pytest.mark.parametrize(
    ("problem", "reply", "reference", "expected"),
    [
        (CELL, "The answer is the ribosome.", "C", True),
        (CELL, r"\boxed{\text{Ribosome}}", "(C)", True),
        (CELL, "Answer: (D) Both A and B", "D", True),
        (CELL, "Answer: C", "ribosome", True),
        (CELL, "The answer is not the ribosome.", "C", False),
        (CELL, "Answer: A ribosome", "A", False),
        (FORCE, r"\boxed{C}", "16", True),
        (FORCE, r"\boxed{B}", "16", False),
        (FORCE, r"\boxed{\text{B、D}}", "BD", True),
        (FORCE, "The answers are D and B.", "B, D", True),
        (FORCE, "The answer is B or D.", "BD", False),
        (FORCE, r"\boxed{B}", "BD", False),
        ("", "So 16 N. This matches option **C**.", "C", True),
        ("Which force?", "So 16 N. This matches option **C**.", "C", True),
        ("", r"\boxed{16}, which is option C.", "16", True),
        ("", "The answer is negative 82.", "-82", True),
        ("", "It weighs 36 000 grams.", "36000", True),
        ("", "It is 1\u202f250\u202f000.", "1,250,000", True),
        ("", r"\boxed{36\,000}", r"36,\! 000", True),
        ("", r"\boxed{36, 000}", "36000", False),
        ("", "It costs 2,75 euros.", "2.75", True),
        ("", "Das macht 1.234,5 Meter.", "1234.5", True),
        ("", r"\boxed{7{,}5}", "7.5", True),
        ("", "There are 1,234 of them.", "1.234", False),
        ("", r"\boxed{0{,}125}", "125", False),
        ("", r"It is \(35\) percent.", r"35\%", True),
        ("", r"It is $\boxed{35}\%$.", r"35\%", True),
        ("", r"It is $\boxed{35}$%.", "35", True),
        ("", r"It is $\boxed{35}$ per cent.", "0.35", True),
        ("", r"\boxed{2} million", "2000000", True),
        ("How many millions?", "The answer is 2 million.", "2", True),
        ("", r"\boxed{9.8\,\mathrm{m/s^2}}", "9.8", True),
        ("", r"\boxed{9.8\ \text{m}\,\text{s}^{-2}}", "9.8", True),
        ("", r"\boxed{3\times10^{8}\ \text{m}/\text{s}}", "300000000", True),
        ("", "The speed is 3 × 10⁸ m/s.", "300000000", True),
        ("", r"\boxed{25^\circ\text{C}}", "25", True),
        ("", r"\boxed{\frac{2}{3}\textsf{ cups}}", "2/3", True),
        ("", r"\boxed{5\text{ cm}}", r"5\text{ km}", False),
        ("", r"\boxed{90} minutes, or 1.5 hours", "90", True),
        ("", "The answer is 90 minutes or 1.5 hours.", "90", True),
        ("", r"$\boxed{\frac23}$ or 0.67", "2/3", True),
        ("", "The answer is 1/2, or 50%.", "0.5", True),
        ("", r"$\boxed{\sqrt8}$ (or $2\sqrt2$)", r"2\sqrt2", True),
        ("What is the least number she needs?", "She needs at least 82.", "82", True),
        ("", "The answer is at least 5.", "at least 5", True),
        ("", "The answer is at most 5.", "at least 5", False),
        ("", "So the line is 3x + y - 7 = 0", "3x + y - 7 = 0", True),
        ("", "Hence y = 7 - 3x.", "3x + y = 7", True),
        ("", r"\boxed{9x + 3y = 21}", "3x + y = 7", True),
        ("", r"\boxed{9x + 3y = 7}", "3x + y = 7", False),
        ("", r"\boxed{x^2 + 4y^2 = 4}", r"\frac{x^2}{4} + y^2 = 1", True),
        ("", r"\boxed{0 = 0}", "3x + y = 7", False),
        ("", r"\boxed{x^2 + 1 = x^2 + 2}", "3x + y = 7", False),
        ("", "The point is (3, -4).", "(3,-4)", True),
        ("", "The roots are 7 and -2.", "-2, 7", True),
        ("", "So x = 7 or x = -2.", "-2, 7", True),
        ("", "So x = 7 or x = -2.", "-2", False),
        ("", r"\boxed{-2, 7}", r"$\boxed{7}$ or $\boxed{-2}$", True),
        ("", r"\boxed{-2}", r"$\boxed{7}$ or $\boxed{-2}$", False),
        ("", r"\boxed{7}, \boxed{-2}", r"One is \boxed{7}. The last is \boxed{-2}.", True),
        ("", r"\boxed{3}", r"First \boxed{7}. No, wait: \boxed{3}.", True),
        ("", r"\boxed{a=2,\quad f(1)=5}", "2, 5", True),
        ("", r"\boxed{x=2, y=5}", "x=5, y=2", False),
        ("", r"\boxed{2, 5}", "x=5, y=2", False),
        ("", "The answer is 5√2 cm.", r"5\sqrt{2}", True),
        ("", r"\boxed{y^3x^2}", "x^2y^3", True),
        ("", r"$a = \boxed{2}$，$f(1) = \boxed{5}$。", "2, 5", True),
        ("", "Now group 2 * ((3 * 4) * 5", "5", False),
        (RACE, "Ida: 12 / 3 = 4\nOmar: 10 / 5 = 2\nSo Ida has the higher speed.", "Ida", True),
        (RACE, "Ida: 12 / 3 = 4\nOmar: 10 / 5 = 2\nSo Ida has the higher speed.", "Omar", False),
        (RACE, "Ida or Omar has the higher speed.", "Ida", False),
        ("", "Answer: 4 red pens and 6 blue pens", "4 red and 6 blue", True),
        ("", "Answer: 4 red pens and 7 blue pens", "4 red and 6 blue", False),
        ("", "The answer is 18 eggs, or perhaps 20 altogether.", "18", False),
        ("", "The capital is Lima.", "Lima", True),
        ("", "The capital is not Lima.", "Lima", False),
        ("", "Answer: Lima or Quito", "Lima", False),
        ("", "Answer: yes, it is, or maybe no", "yes", False),
    ],
)
def test_forms(problem, reply, reference, expected):
    assert grade(reply, reference, problem) is expected


@pytest.mark.parametrize(
    ("value", "reference"),
    [
        (np.int64(82), "82"),
        (np.uint8(0), "0"),
        (np.float64(2.5), "2.5"),
        (np.float64(82), "82"),
        (np.float32(0.1), "0.1"),
        (np.float64(1e-7), "0.0000001"),
        (np.float64("nan"), None),
        (np.bool_(True), "True"),
        (np.str_(r"\boxed{7}"), "7"),
        (np.bytes_(b"7"), "7"),
        (np.array(2.5), "2.5"),
        (np.array([7, -2]), "7, -2"),
        (np.array([np.float32(0.1)], dtype=object), "0.1"),
        ({"ground_truth": np.float64(2.5)}, "2.5"),
    ],
    ids=repr,
)
def test_numpy_values_are_references(value, reference):
    assert to_reference(value) == reference


@pytest.mark.parametrize("value", [np.int64(0), np.float32(0), np.array(0)], ids=repr)
def test_a_trainer_takes_a_numpy_reference(value):
    extra = {"question": "What is left?", "index": np.int64(3)}
    scores = [compute_score("set", rf"\boxed{{{n}}}", value, extra)["acc"] for n in (0, 1)]
    assert scores == [1, 0]


def test_a_hedge_votes_for_no_single_value():
    replies = ("The answer is 82.", "It is 74 or 82.", "It is not 82.", "So 82 jars are left.")
    groups = AnswerGroups(JARS)
    assert [groups.of(final_answer(one, problem=JARS)) for one in replies] == [0, 1, 2, 0]


def test_an_empty_last_box_is_no_boxed_answer():
    assert has_boxed_answer(r"\boxed{} then \boxed{4}")
    assert not has_boxed_answer(r"\boxed{4} then \boxed{}")


_PIECES = [
    *"345,.()$\n=-/%C{}^x或",
    *("or", "and", "not", "maybe", "(B)", "A.", "**", "option", "half of", "jars", "####"),
    *(r"\boxed{3}", r"\boxed{", r"\text{", "The answer is"),
]


@seeded
@given(st.lists(st.sampled_from(_PIECES), max_size=9), st.sampled_from(["", " "]))
def test_no_reply_is_right_for_two_references(pieces, space):
    reply = space.join(pieces)
    assert sum(grade(reply, one, JARS) is True for one in "345") <= 1
    assert sum(grade(reply, one, FORCE) is True for one in "ABC") <= 1
