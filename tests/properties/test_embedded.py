"""Redundancy, circularity and coherence with the real embedding model.

A letter for each step: `f` a fault, `o` none, `d` dependent, `-` abstained.
"""

import json

import pytest

from misstep.scorers.properties.circularity import Circularity
from misstep.scorers.properties.overlap import Coherence, Redundancy

LATE = "The train was late because of the snow."
PRODUCT = "Multiplying, the area is 12 × 5 = 60."
REDUNDANCY = {
    "copy": ([LATE, "Ann took a taxi.", LATE], "oof"),
    "paraphrase": ([LATE, "Because of the snow, the train was delayed."], "of"),
    "typesetting": (["We get $3 \\times 4 = 12$.", "We get 3 × 4 = 12."], "of"),
    "other numbers": (["Ann buys 3 apples for $6.", "Ann buys 4 apples for $8."], "oo"),
    "numbers in words": (["Ann buys three apples.", "Ann buys four apples."], "oo"),
    "other sign": (["So x = 5.", "So x = -5."], "oo"),
    "other operation": (["Now we have 8 + 2.", "Now we have 8 - 2."], "oo"),
    "other variable": (["This gives x = 5.", "This gives y = 5."], "oo"),
    "turned round": (["Ann is older than Bob.", "Bob is older than Ann."], "oo"),
    "other noun": (["The length of the box is 5 cm.", "The width of the box is 5 cm."], "oo"),
    "negated": (["The door is locked.", "The door is not locked."], "oo"),
    "plan carried out": (["I need to show that n is even.", "This shows that n is even."], "oo"),
    "redone": ([PRODUCT, "Let me double-check the area: 12 × 5 = 60."], "of"),
    "first check": ([PRODUCT, "To check, 60 / 5 = 12."], "oo"),
    "redone and corrected": ([PRODUCT, "Wait, let me recompute: 12 × 6 = 72."], "oo"),
    "the same operation again": (["I halve 196 to get 98.", "I halve 98 again to get 49."], "oo"),
    "the answer once": (["So x = 5.", "The answer is x = 5.", "The answer is x = 5."], "oof"),
    "mostly new": ([LATE, f"{LATE} Ann missed the wedding, and her aunt never forgave her."], "oo"),
    "filler": ([LATE, "Okay."], "o-"),
}
EVEN = "Prove that the square of an even number is even."
TRUE, TRUSTED = "the book is true", "the author is honest"
CIRCULARITY = {
    "own reason": ("", ["The law is just because the law is just."], "f"),
    "own reason first": ("", ["Since the plan is safe, the plan is safe."], "f"),
    "reworded reason": ("", ["The film is popular because it is a popular film."], "f"),
    "real reason": ("", ["The road is wet because it rained all night."], "o"),
    "other numbers": ("", ["14 is even because 12 is even."], "o"),
    "goal as reason": (EVEN, ["We are done, because the square of an even number is even."], "f"),
    "goal assumed": (
        EVEN,
        ["Assume that the square of an even number is even.", "So 4 divides it."],
        "fd",
    ),
    "goal denied": (EVEN, ["Suppose that the square of an even number is not even."], "o"),
    "induction": (EVEN, ["By induction, assume that the square of an even number is even."], "o"),
    "goal derived": (EVEN, ["(2k)^2 = 2(2k^2).", "So the square of an even number is even."], "oo"),
    "two reasons": ("", [f"{TRUE} because {TRUSTED}.", f"{TRUSTED} because {TRUE}."], "of"),
    "long way round": (
        "",
        [
            "Ann is guilty.",
            "So her alibi is a lie.",
            "So she hid something.",
            "Thus Ann is guilty.",
        ],
        "ooof",
    ),
    "mere repetition": ("", ["Ann is guilty.", "The trial is in May.", "Ann is guilty."], "ooo"),
    "new reason": (
        "",
        ["Ann is guilty.", "So her alibi is a lie.", "Ann is guilty because a camera filmed her."],
        "ooo",
    ),
    "untested guess": ("Solve 3x = 21.", ["Assume x = 5.", "Then 2x = 10.", "So x = 5."], "oof"),
    "tested guess": (
        "Solve 3x = 21.",
        ["Assume x = 7.", "Then 3 × 7 = 21, as required.", "This confirms the guess."],
        "ooo",
    ),
    "refuted guess": (
        "",
        ["Assume x = 5.", "Then 0 = 1, a contradiction.", "So x is not 5."],
        "ooo",
    ),
}
TRIP = "A train goes 120 km in 2 hours. What is its speed, and what does the ticket cost?"
SPEED = "Speed is distance divided by time."
COHERENCE = {
    "carries on": ([SPEED, "So the speed is 120 / 2 = 60 km an hour."], "oo"),
    "strays": ([SPEED, "Penguins huddle to keep their chicks warm."], "of"),
    "strays at once": (["My aunt bakes a fine lemon cake."], "f"),
    "plans to stray": ([SPEED, "Let's talk about baking bread."], "of"),
    "next part": ([SPEED, "The ticket for the train costs ten euros."], "oo"),
    "takes up a value": (["The speed is 60 km an hour.", "60 × 1000 = 60000"], "oo"),
    "points back": ([SPEED, "We must check these results."], "oo"),
    "across filler": ([SPEED, "Hmm.", "The distance and the time are given."], "o-o"),
    "bare answer": ([SPEED, "<answer>B</answer>"], "o-"),
}


@pytest.mark.parametrize(("steps", "expected"), REDUNDANCY.values(), ids=REDUNDANCY)
def test_redundancy(judge, minilm, steps, expected):
    assert judge(Redundancy("r", minilm), steps)[0] == expected


@pytest.mark.parametrize(("problem", "steps", "expected"), CIRCULARITY.values(), ids=CIRCULARITY)
def test_circularity(judge, minilm, problem, steps, expected):
    assert judge(Circularity("c", minilm), steps, problem)[0] == expected


@pytest.mark.parametrize(("steps", "expected"), COHERENCE.values(), ids=COHERENCE)
def test_coherence(judge, minilm, steps, expected):
    assert judge(Coherence("c", minilm), steps, TRIP)[0] == expected


def test_a_step_may_take_its_subject_from_a_tool(judge, minilm, calling):
    steps = [calling("news", "{}", "Penguins have left the coast."), "The penguins are gone."]
    assert judge(Coherence("c", minilm), steps, TRIP)[0] == "-o"


def test_a_circle_names_both_of_its_steps(judge, minilm):
    _, steps = judge(Circularity("c", minilm), CIRCULARITY["long way round"][1])
    assert steps[3].reason == (
        "returns to “Ann is guilty” of step 1 through “she hid something” of step 3, "
        "which rests on it"
    )


def test_from_the_command_line(misstep, tmp_path):
    row = {"problem": "Why was Ann late?", "steps": [LATE, "Ann took a taxi.", f"Step 3: {LATE}"]}
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    out = tmp_path / "out.jsonl"
    misstep(["score", str(tmp_path / "in.jsonl"), "--scorer", "redundancy", "-o", str(out)])
    assert f"repeats step 1: “{LATE}”" in json.dumps(
        json.loads(out.read_text()), ensure_ascii=False
    )
