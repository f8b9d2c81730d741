from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.errors import UsageError
from misstep.core.text.splitting import MAX_TEXT_LENGTH, RULES, split_steps

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def texts(text, **options):
    return [step.text for step in split_steps(text, **options)]


# The text is the steps joined by the gap.
AUTOMATIC = {
    "paragraphs": ("\n\n", ["Add them.\nThat is 5.", "Double it. That is 10."]),
    "windows line ends": ("\r\n\r\n", ["Add them.\r\nThat is 5.", "Double it."]),
    "blank line with spaces": ("\n \xa0\n", ["Add them.\nThat is 5.", "Double it."]),
    "markers": ("\n", ["Step 1: Add.\n\nThat is 5.", "Step 2: Double.\nThat is 10."]),
    "bold markers": ("\n\n", ["**Step 1:** Add.\n\nIt is 5.", "**Step 2:** Double."]),
    "heading markers": ("\n\n", ["### Step 1\n\nAdd.", "### Step 2\n\nDouble."]),
    "markers on one line": (" ", ["Step 1: Add. It is 5.", "Step 2: Double. It is 10."]),
    "markers with hard spaces": ("\n", ["Step\xa01: Add.\nIt is 5.", "Step\xa02: Double."]),
    "a marker that is quoted": ("\n", ["Step 1: Add.", "Step 2: Use Step 1: it gave 5."]),
    "numbered list": ("\n", ["1. Add.\n   - 2 + 3\n   - 5", "2. Double.", "So it is 10."]),
    "lead-in": ("\n", ["We go in stages:\n1) Add.", "2) Double."]),
    "bullets": ("\n", ["- Add.\n  It is 5.", "- Double."]),
    "lines": ("\n", ["She has 2+3=<<2+3=5>>5 pens. Good.", "They cost $2 and $3", "#### 10"]),
    "a formula that runs on": ("\n", ["x = 2 + 3\n= 5", "y = 2x"]),
    "wrapped prose": (
        " ",
        ["The first of the two numbers is three, and the second of them is\nfour.", "Add them."],
    ),
    "sentences": (" ", ["Mr. Lee pays $2.50, i.e. 250 cents.", "Is 5! 120?", "Yes."]),
    "a stop inside a formula": (" ", ["We get $x = 2.$", "Then $y = 4.$"]),
    "a bare function": (
        "\n\n",
        ["def f(x):\n    y = x\n\n    # Done. Return.\n    return y", "class A:\n    n = 1"],
    ),
    "a bare loop": ("\n\n", ["import os", "n = 1\nif n:\n    n = 2\n\n    f()\nelse:\n    g()"]),
    "a session": ("\n\n", ["Try it:\n>>> 1 + 1\n2\n>>> 'A. B'\n'A. B'", "It works."]),
    "a bare Lean proof": ("\n\n", ["theorem t : p := by\n  intro h\n\n  simp", "That is all."]),
    "code and its output": (
        "\n\n",
        ["```python\nx = 1\n\nprint(x)\n```\n```output\n1\n```", "So it is 1."],
    ),
    "a case in prose": ("\n\n", ["if x is odd:\n    x = 3", "Then y = 4."]),
    "chinese sentences": ("", ["先加得5。", "再乘得10。"]),
    "display formula": ("\n\n", ["Add:\n\n\\[\n2 + 3\n\n= 5\n\\]", "Double it.\n\n$$10$$"]),
    "where clause": ("\n\n", ["We have\n\n$$A = wh$$\n\nwhere $w$ is 2.", "So $A = 6$."]),
    "displays in one paragraph": ("", ["We have\n\\[x = 2.\\]", "Then\n\\[y = 4,\\]so we stop."]),
    "heading and rule": ("\n\n", ["## Plan\n\nAdd them.\n\n---", "Double it."]),
    "thinking": ("\n", ["<think>\nAdd.", "It is 5.\n</think>", "Five.", "<answer>5</answer>"]),
    "thinking without its opening tag": ("", ["It is 5.</think>", "Five."]),
    "unclosed code": ("\n\n", ["Run it.", "Like so:\n```\na = 1\n\nb = 2"]),
}


@pytest.mark.parametrize(("gap", "steps"), AUTOMATIC.values(), ids=AUTOMATIC)
def test_automatic_rule(gap, steps):
    assert texts(gap.join(steps)) == steps


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        ("paragraph", ["Step 1: Add. Good.\n- a\n- b", "Step 2: Stop."]),
        ("marker", ["Step 1: Add. Good.\n- a\n- b", "Step 2: Stop."]),
        ("list", ["Step 1: Add. Good.", "- a", "- b\n\nStep 2: Stop."]),
        ("line", ["Step 1: Add. Good.", "- a", "- b", "Step 2: Stop."]),
        ("sentence", ["Step 1: Add.", "Good.", "- a\n- b", "Step 2: Stop."]),
        ("none", ["Step 1: Add. Good.\n- a\n- b\n\nStep 2: Stop."]),
    ],
)
def test_chosen_rule(rule, steps):
    assert texts("Step 1: Add. Good.\n- a\n- b\n\nStep 2: Stop.", rule=rule) == steps


def test_unknown_rule_lists_the_rules():
    with pytest.raises(UsageError, match="auto, paragraph, marker"):
        split_steps("x", rule="word")


def test_short_steps_join_the_next_and_the_last_joins_the_one_before():
    text = "Hm.\nAdd 2 and 3.\nDouble the sum.\nOk."
    assert texts(text, min_chars=8) == ["Hm.\nAdd 2 and 3.", "Double the sum.\nOk."]


def test_a_long_paragraph_among_short_ones_is_split_further():
    assert len(texts("Start.\n\n" + "Add one more. " * 200 + "\n\nStop.")) == 202


def test_a_text_past_the_limit_stays_one_step():
    assert len(split_steps("Add 1.\n\n" * (MAX_TEXT_LENGTH // 8 + 1))) == 1


@pytest.mark.parametrize("table", ["a | b\n  --|--", "| 1 | 2 |\n  | 3 | 4 |"])
def test_a_step_does_not_begin_with_the_indent_of_its_table(table):
    steps = split_steps(f"See.\n\n  {table}\n", rule="paragraph")
    assert [(step.start, step.text) for step in steps] == [(0, "See."), (8, table)]


def test_blank_text_has_no_steps():
    assert split_steps(" \n\n\t") == []


FRAGMENTS = st.sampled_from(
    [
        *(
            "\n",
            "\n\n",
            "\r\n",
            "\r",
            " ",
            "\t",
            "\xa0",
            "\x01",
            "\x1c",
            ". ",
            "So",
            "x",
            "3.5",
            ":",
        ),
        *("$", "$$", "\\(", "\\)", "\\[", "\\]", "```", "~~~", "`", "|", "|---|", "<<", ">>", "="),
        *(
            "<think>",
            "</think>",
            "<answer>",
            "</answer>",
            "Step 1:",
            "1. ",
            "- ",
            "## ",
            "**",
            "。",
        ),
        *(
            "\\begin{align}",
            "\\end{align}",
            "\\begin{tabular}",
            "\\end{tabular}",
            "[asy]",
            "[/asy]",
        ),
    ]
)


@seeded
@given(
    st.lists(FRAGMENTS | st.text(max_size=3), max_size=40).map("".join),
    st.sampled_from(RULES),
    st.sampled_from([0, 10]),
)
def test_no_text_is_lost_and_offsets_hold(text, rule, min_chars):
    steps = split_steps(text, rule=rule, min_chars=min_chars)
    assert "".join("".join(step.text for step in steps).split()) == "".join(text.split())
    assert all(
        step.text == text[step.start : step.end] == step.text.strip() != "" for step in steps
    )
    assert all(before.end <= after.start for before, after in pairwise(steps))


WHOLE = [
    "$a. B = 2$",
    "\\(x.\nY\\)",
    "$$\na = 1.\n\nStep 2: b\n$$",
    "\\[\n1. a\n- b\n\n- c\n\\]",
    "\\begin{align*}\na &= 1. \\\\\n\nB &= 2\n\\end{align*}",
    "\n```python\na = 1\n\n# Step 2: Go. Now\n1. b\n```\n",
    "\n~~~\na\n\nb\n~~~\n",
    "\n| a | b |\n|---|---|\n| One. Two | x = 3 |\n",
    "\na | b\n--|--\nOne. Two | 3\n",
    "\n| 1 | 2 |\n| 3 | 4 |\n",
    "\\begin{tabular}{c}\nOne. Two\n\nb\n\\end{tabular}",
    "[asy]\ndraw(A);\n\ndot(B);\n[/asy]",
    "3.14",
    "\n12.5 ",
]
PROSE = st.sampled_from(["Add them.", "So", "Step 1: go.", "1. First", "- item", "<think>", "Why?"])
GAPS = st.sampled_from([" ", "\n", "\n\n", "\r\n"])


@seeded
@given(
    st.lists(st.tuples(PROSE | st.sampled_from(WHOLE), GAPS), max_size=10), st.sampled_from(RULES)
)
def test_nothing_is_split_inside_a_formula_code_table_or_decimal(parts, rule):
    text, whole = "", []
    for part, gap in parts:
        if part in WHOLE:
            start = len(text) + len(part) - len(part.lstrip())
            whole.append((start, start + len(part.strip())))
        text += part + gap
    steps = split_steps(text, rule=rule)
    for start, end in whole:
        assert any(step.start <= start and end <= step.end for step in steps)
