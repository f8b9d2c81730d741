import pytest

import misstep

PROBLEM = "A hall has 17 rows of 8 seats. How many seats are there?"
READ = [
    *("17 × 8 =\nV", "17 × 8 =\r\n  V seats", "17 × 8 =\n\nV", "17 × 8\n\n=\n\nV", "17 ×\n8 = V"),
    *("17 × 8 =\n- V", "17 × 8 =\n> **V**", "17 × 8 =<br>V", "17 × 8 =\n\\boxed{V}"),
    *("$17 \\times 8 =$\n$V$", "17 × 8 =\n\n\\[ V \\]", "17 × 8 = 80 +\n56 = V"),
    *("17 × 8 => V", "17*8==>V", "17 × 8 -> V", "17 × 8 ⟶ V", "$17 \\cdot 8 \\implies V$"),
    *("17 × 8: V", "17 × 8 := V", "`17 * 8 == V`", '17 × 8 = "V"', "◦ 17 × 8 = V"),
    *("17 × 8 = *V*", "_17 × 8 = V_", "17 × 8 = <b>V</b>", "$17 \\times 8 = \\mathbf{V}$"),
    *("```\n17 * 8 = V\n```", "~~~text\nseats = 17 * 8 = V\n~~~", "```python\n17 * 8 = V\n```"),
    *("| a | b |\n|---|---|\n| 17 × 8 | V |", "|a|b|\n|-|-|\n|1|17 × 8 = V|", "| 17 × 8 | = | V |"),
    "\\begin{aligned} & 17 \\times 8 = \\\\ & V \\end{aligned}",
]


def blamed(text, split="auto"):
    steps = misstep.score(PROBLEM, f"{text}\n\nThat is all.", split=split).steps
    return [step for step in steps if step.score == 0 or step.abstention == "unreadable"]


@pytest.mark.parametrize("split", ["auto", "line"])
@pytest.mark.parametrize("layout", READ)
def test_a_sum_is_read_in_any_layout(layout, split):
    assert not blamed(layout.replace("V", "136"), split)
    [step] = blamed(layout.replace("V", "146"), split)
    [evidence] = step.evidence
    assert (evidence.expected, evidence.found) == ("136", "146")
    assert "146" in step.text[slice(*evidence.span)]


@pytest.mark.parametrize(
    "text",
    [
        "17 × 8 = 80\n+ 56 = 136",
        "17 × 8 = 136\n- 6\n= 130",
        "17 × 8 = ~136",
        "17 × 8 => 136 - 6 = 130",
        "2 × 3 × 5 -> 8 divisors",
        "17 × 8 → 1 (mod 5)",
        "x + 17 × 8 → 140",
        "1.5 + 2 = 3.5\n\n+0.25 = 3.75\n\n+0.5 = 4.25\n\n+1 = 5.25",
        "Reduce each:\n- 4 mod 13 = 4\n- 26 mod 13 = 0",
        "17 × 8 =\nThat makes 136.",
        "\\[ 17 \\times 8 = \\]\n\nIn parts:\n- 10 × 8 = 80\n- 7 × 8 = 56\n- 80 + 56 = 136",
        "4×4: 20 tiles",
        "1-3 -> 5",
        "Rows 10-17: 8 seats",
        "12,345/64 = 12,345/64",
        "```c\nint half = 7 / 2; // 7 / 2 = 3\n```",
        "```\nFAILED test_sum.py\n2 + 2 = 5\n```",
    ],
)
def test_what_only_looks_like_a_wrong_sum_is_left_alone(text):
    assert not blamed(text)


def test_a_value_that_ends_the_line_after_an_arrow_is_refuted_however_far_off():
    [step] = blamed("17 × 8 => 25")
    assert step.reason == "17 × 8 is 136, not 25"


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("garbled", ["17 × 8 =", "17 × 8 = × 2", "17 × = 136"])
def test_a_sound_line_does_not_cover_for_a_garbled_one(garbled, gap):
    [step] = blamed(f"3 × 11 = 33{gap}{garbled}{gap}40 + 2 = 42")
    assert step.abstention == "unreadable"
