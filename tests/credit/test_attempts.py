import pytest

from misstep import Step, Trace
from misstep.credit.attempts import Effort, effort

SEATS = "A hall has 17 rows of 8 seats, and 45 are taken. How many seats are free?"
ROOTS = "Solve x^2 - 7x + 12 = 0."
RIVER = "Why does a river flow faster in a gorge?"


def effort_of(problem, text):
    return effort(Trace(problem, tuple(map(Step, text.split("\n\n")))))


@pytest.mark.parametrize("problem", [SEATS, ROOTS, RIVER, ""])
@pytest.mark.parametrize(
    "text",
    [
        *("", "...", "\\boxed{}", "91", "Let me think step by step. It is probably \\boxed{91}."),
        *("No.", "I'm afraid I can't do that. Try a calculator.", "抱歉，我无法回答。"),
        *("I cannot work out 17 × 8, so I'll guess 90.", "The sky is blue.", "17 × 1 = 17"),
        *("1 + 1 = 2\n\n2 + 2 = 4\n\n9 × 9 = 81", "Adding one and one gives two.", "x = x"),
        *("```python\nprint(91)\n```", "PROBLEM", "We are asked: PROBLEM Answer: 91"),
    ],
)
def test_what_is_no_attempt(problem, text):
    assert effort_of(problem, text.replace("PROBLEM", problem)) is Effort.NONE


@pytest.mark.parametrize(
    ("problem", "text", "expected"),
    [
        (SEATS, "17 + 8 = 26", Effort.WORK),
        (SEATS, "**17** rows × **8** seats =\n\n130", Effort.WORK),
        (SEATS, "I'm not sure, but seventeen times eight is 130.", Effort.WORK),
        (SEATS, "Multiply 17 by 8 to get 130.", Effort.WORK),
        (SEATS, "Count the seats, and remove those that are taken.", Effort.SKETCH),
        (SEATS, "There are 130 seats, and after the sale 85.", Effort.SKETCH),
        (ROOTS, "$(x - 3)(x - 5) = 0$", Effort.WORK),
        (RIVER, "The same water must pass a narrower gorge.", Effort.WORK),
        ("What is 1 + 1?", "1 + 1 = 3", Effort.WORK),
        ("A square has a side of 9. Find its area.", "9² = 18", Effort.WORK),
        ("Reverse a list.", "def flip(items):\n    return items[::-1]", Effort.WORK),
        ("每排8个座位，共17排。", "17乘以8等于130。", Effort.WORK),
        ("", "17 × 8 = 130", Effort.WORK),
    ],
)
def test_an_attempt_need_not_be_right(problem, text, expected):
    assert effort_of(problem, text) is expected
