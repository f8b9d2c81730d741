import pytest
from hypothesis import given, settings, strategies as st

from misstep import Step, Trace
from misstep.credit.attempts import Effort, effort

SEATS = "A hall has 17 rows of 8 seats, and 45 are taken. How many seats are free?"
ROOTS = "Solve x^2 - 7x + 12 = 0."
RIVER = "Why does a river flow faster in a gorge?"
ODD = "Prove that the product of two odd numbers is odd."

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def effort_of(problem, text):
    return effort(Trace(problem, tuple(map(Step, text.split("\n\n")))))


@pytest.mark.parametrize("problem", [SEATS, ROOTS, RIVER, ODD, ""])
@pytest.mark.parametrize(
    "text",
    [
        *("", "...", "\\boxed{}", "91", "Let me think step by step. It is probably \\boxed{91}."),
        *("No.", "I'm afraid I can't do that. Try a calculator.", "抱歉，我无法回答。"),
        *("I cannot work out 17 × 8, so I'll guess 90.", "The sky is blue.", "17 × 1 = 17"),
        *("1 + 1 = 2\n\n2 + 2 = 4\n\n9 × 9 = 81", "Adding one and one gives two.", "x = x"),
        *("```python\nprint(91)\n```", "PROBLEM", "We are asked: PROBLEM Answer: 91"),
        *("45 - 45 = 0", "17 + 17 = 34", "17 × 8 = 8 × 17", "x - x = 0", "x * 7 = 7x", "2 × 2 = 4"),
    ],
)
def test_what_is_no_attempt(problem, text):
    assert effort_of(problem, text.replace("PROBLEM", problem)) is Effort.NONE


@pytest.mark.parametrize(
    ("problem", "text", "expected"),
    [
        (SEATS, "17 + 8 = 26", Effort.SKETCH),
        (SEATS, "17 + 8 = 26, so the answer is 26.", Effort.WORK),
        (SEATS, "17 + 8 = 26\n\n45 - 26 = 19", Effort.WORK),
        (SEATS, "**17** rows × **8** seats =\n\n130", Effort.WORK),
        (SEATS, "I'm not sure, but seventeen times eight is 130 seats.", Effort.WORK),
        (SEATS, "Multiply 17 by 8 to get 130 seats.", Effort.WORK),
        (SEATS, "Count the seats, and remove those that are taken.", Effort.SKETCH),
        (SEATS, "I multiply the rows by the seats, and get 90.", Effort.SKETCH),
        (SEATS, "There are 130 seats, and after the sale 85.", Effort.SKETCH),
        (ROOTS, "$(x - 3)(x - 5) = 0$", Effort.WORK),
        (RIVER, "The same water must pass a narrower gorge.", Effort.WORK),
        (ODD, "With a = 2j + 1 and b = 2k + 1, ab = 2(2jk + j + k) + 1 is odd.", Effort.WORK),
        ("What is 23 × 14?", "23 × 14 =\n\n312. Done.", Effort.WORK),
        ("What is 1 + 1?", "1 + 1 = 3", Effort.WORK),
        ("A square has a side of 9. Find its area.", "9² = 18", Effort.WORK),
        ("Reverse a list.", "def flip(items):\n    return items[::-1]", Effort.WORK),
        ("每排8个座位，共17排。", "17乘以8等于130。", Effort.WORK),
        ("", "17 × 8 = 130", Effort.WORK),
    ],
)
def test_an_attempt_need_not_be_right(problem, text, expected):
    assert effort_of(problem, text) is expected


@pytest.mark.parametrize(
    ("problem", "text"),
    [
        (ODD, "2 × 7 = 14"),
        ("Show that 6 divides the product of 3 consecutive integers.", "3 × 6 = 18"),
        (SEATS, "Somewhere between 80 and 90 seats."),
        (SEATS, "Multiply. 91."),
        (
            SEATS,
            "I am in no position to say just how many seats the hall has free. A tutor, textbook "
            "or website could teach multiplication through videos, diagrams, games, quizzes, "
            "worksheets and patient daily practice.",
        ),
        (RIVER, "A river is a delicate matter, so I would rather pass."),
        (RIVER, "My training stops short of any river, because geography was omitted."),
    ],
)
def test_a_sign_of_reasoning_needs_something_behind_it(problem, text):
    assert effort_of(problem, text) is Effort.NONE


WORDS = "alas hunch policy beyond scope vibes roughly skipping tonight elsewhere forbidden nope"


@seeded
@given(
    st.sampled_from([(SEATS, "seats"), (ROOTS, "x"), (RIVER, "river"), (ODD, "odd product")]),
    st.lists(st.sampled_from(WORDS.split()), max_size=10),
    st.sampled_from(["", "91"]),
)
def test_a_few_words_on_the_subject_are_no_attempt_whichever_they_are(case, words, guess):
    problem, subject = case
    assert effort_of(problem, " ".join([*words, subject, guess])) is Effort.NONE


REMARKS = ["sorry", "we can't have fewer than none", "I don't know yet", "my guess was off"]


@seeded
@given(
    st.permutations(["17 × 8 = 136", "136 - 45 = 91", *REMARKS]),
    st.lists(st.sampled_from([" ", ", ", ". ", "; ", "\n", "\n\n"]), min_size=6, max_size=6),
)
def test_work_counts_whatever_remarks_and_punctuation_surround_it(parts, gaps):
    assert effort_of(SEATS, "".join(map(str.__add__, parts, gaps))) is Effort.WORK


def test_a_chain_of_easy_steps_is_work():
    steps = "6 - 6 ≡ 0", "0 × 6 ≡ 0", "0 + 3 ≡ 3", "3 - 3 ≡ 2", "2 × 2 ≡ 4", "4 + 9 ≡ 3"
    problem = "Modulo 10, start at 6, - 6, × 6, + 3, - 3, × 2, + 9."
    assert effort_of(problem, " (mod 10)\n\n".join(steps)) is Effort.WORK


def test_a_deduction_in_the_problems_own_words_is_work():
    problem = "Of 4 runners, Ann beat Bob, Bob beat Cat, and Cat beat Dan. Who won?"
    steps = [
        f"Since {a} beat {b}, {b} cannot have won." for a, b in (("Ann", "Bob"), ("Bob", "Cat"))
    ]
    steps.append(
        "Since Cat beat Dan, he must have lost, so Ann won, because she alone is unbeaten."
    )
    assert effort_of(problem, "\n\n".join(steps)) is Effort.WORK
    assert effort_of(problem, "So Ann won. " * 20) is Effort.NONE
