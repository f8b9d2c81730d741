"""Carrying a wrong value through a trace, and refusing where that would be guesswork."""

from fractions import Fraction

import pytest

from misstep.core.trace import Step, Trace
from misstep.training.labels.inject.faults import FAULTS, FaultKind
from misstep.training.labels.inject.worksheet import Doubtful, PlannedFault, carry, read_worksheet

PROBLEM = "Ida has 7 crates of 18 jars and sells 26 jars. A jar is worth $3."


def sheet_of(steps, problem=PROBLEM):
    return read_worksheet(Trace(problem, tuple(map(Step, steps))))


def slipped(steps, result, problem=PROBLEM):
    sheet = sheet_of(steps, problem)
    return list(carry(sheet, PlannedFault(at=sheet.calculations[0], result=Fraction(result))).steps)


def variants(kind, steps, at=0, problem=PROBLEM):
    sheet, made = sheet_of(steps, problem), []
    for fault in FAULTS[kind](sheet, sheet.calculations[at]):
        try:
            made.append(list(carry(sheet, fault).steps))
        except Doubtful:
            continue
    return made


@pytest.mark.parametrize(
    ("right", "result", "wrong"),
    [
        (
            ["She has 7 x 18 = <<7*18=126>>126 jars.", "126 jars * $3 = $<<126*3=378>>378.00"],
            136,
            ["She has 7 x 18 = <<7*18=136>>136 jars.", "136 jars * $3 = $<<136*3=408>>408.00"],
        ),
        (
            ["She has 126 jars because 7 * 18 = 126", "126 - 18 = 108", "#### 108"],
            124,
            ["She has 124 jars because 7 * 18 = 124", "124 - 18 = 106", "#### 106"],
        ),
        (
            [r"\[ 7 \times 18 = 126 \]", r"\(\frac{126}{3} + 26 = 42 + 26 = 68\), \boxed{68}"],
            132,
            [r"\[ 7 \times 18 = 132 \]", r"\(\frac{132}{3} + 26 = 44 + 26 = 70\), \boxed{70}"],
        ),
        (
            ["7 * 18 = 126", "126 * 26 = $<<126*26=3276>>3,276", "#### 3276"],
            128,
            ["7 * 18 = 128", "128 * 26 = $<<128*26=3328>>3,328", "#### 3328"],
        ),
        (
            ["7 * 18 = 126", "Total = 126 * 3\n= 378", "The answer is 378."],
            116,
            ["7 * 18 = 116", "Total = 116 * 3\n= 348", "The answer is 348."],
        ),
        (
            ["7 + 18 = 25", "26 - 25 * 3 = -49", "The answer is -49."],
            27,
            ["7 + 18 = 27", "26 - 27 * 3 = -55", "The answer is -55."],
        ),
    ],
)
def test_the_wrong_value_reaches_the_answer_in_the_writers_style(right, result, wrong):
    assert slipped(right, result) == wrong


def test_a_percentage_is_redone():
    right = ["7 * 18 = 126", "50% of 126 = 0.5 * 126 = 63", "#### 63"]
    wrong = ["7 * 18 = 128", "50% of 128 = 0.5 * 128 = 64", "#### 64"]
    assert slipped(right, 128, f"{PROBLEM} 50% break.") == wrong


def test_a_number_with_two_roles_is_the_result_once_its_other_role_is_spent():
    right = ["52 - 26 = 26", "26 * 3 = 78", "#### 78"]
    assert slipped(right, 28, f"{PROBLEM} 52.") == ["52 - 26 = 28", "28 * 3 = 84", "#### 84"]


@pytest.mark.parametrize(
    ("why", "steps", "result"),
    [
        ("two roles", ["7 + 18 + 1 = 26", "26 * 3 = 78", "78 + 26 = 104", "#### 104"], 28),
        ("result or operand", ["He has 18, as 324 / 18 = 18.", "#### 18"], 16),
        ("in words", ["18 / 3 = 6", "These six are worth 6 * 7 = 42", "#### 42"], 8),
        ("in the head", ["7 * 18 = 126", "Half of them is 63.", "126 + 63 = 189"], 128),
        ("in an equation", ["7 * 18 = 126", "3x = 126, so x = 42", "126 + 7 = 133"], 129),
        ("compared", ["7 * 18 = 126", "126 > 26", "126 - 18 = 108"], 24),
        ("rounded", ["7 * 18 = 126", "Rounded up, 126 / 7 = 18", "#### 18"], 133),
        ("no longer the most", ["7 * 18 = 126", "26 * 3 = 78", "The answer is 126."], 76),
        ("a fraction of a jar", ["7 * 18 = 126", "126 / 3 = 42", "#### 42"], 128),
        ("below zero", ["7 * 18 = 126", "126 - 26 * 3 = 48", "#### 48"], 76),
        ("one jars", ["7 + 18 = 25", "25 - 18 = 7 jars", "#### 7"], 19),
        ("the same answer", ["7 * 18 = 126", "26 * 3 = 78", "#### 78"], 128),
        ("run together", ["18 - 7 = <<18-7=11>>11 200-gram jars", "#### 11"], 13),
        ("a time", ["18 - 7 = 11", "At 11:00 it is 11 + 3 = 14", "#### 14"], 13),
    ],
)
def test_a_doubtful_variant_is_refused(why, steps, result):
    with pytest.raises(Doubtful):
        slipped(steps, result)


def test_an_operator_changes_in_the_note_too_and_is_spelt_as_elsewhere():
    steps = ["18 + 7 = <<18+7=25>>25", "25 x 3 = <<25*3=75>>75", "#### 75"]
    assert variants(FaultKind.OPERATOR, steps) == [
        ["18 x 7 = <<18*7=126>>126", "126 x 3 = <<126*3=378>>378", "#### 378"]
    ]


def test_a_slip_is_never_an_operand():
    made = variants(FaultKind.SLIP, ["26 + 3 = 29", "#### 29"])
    assert ["26 + 3 = 27", "#### 27"] in made and ["26 + 3 = 26", "#### 26"] not in made


def test_a_sign_changes_between_units():
    steps = ["26 jam-jars + 18 jars/crate * 1 = 44 jars", "#### 44"]
    assert variants(FaultKind.SIGN, steps) == [
        ["26 jam-jars - 18 jars/crate * 1 = 8 jars", "#### 8"]
    ]


def test_a_miscopy_holds_throughout_its_step():
    steps = ["A crate has 18 jars, so 7 * 18 = <<7*18=126>>126.", "#### 126"]
    made = variants(FaultKind.MISCOPY, steps)
    assert ["A crate has 16 jars, so 7 * 16 = <<7*16=112>>112.", "#### 112"] in made


def test_a_dropped_step_is_passed_over_and_the_rest_are_renumbered():
    steps = ["Step 1: 7 * 18 = 126", "Step 2: 126 - 26 = 100", "Step 3: 100 * 3 = 300"]
    assert variants(FaultKind.DROP, steps, at=1) == [
        ["Step 1: 7 * 18 = 126", "Step 2: 126 * 3 = 378"]
    ]


def test_a_step_that_could_still_come_later_is_not_dropped():
    steps = ["Left: 90 - 26 = 64", "Left: 64 - 7 = 57", "57 * 3 = 171"]
    assert variants(FaultKind.DROP, steps, problem=f"{PROBLEM} 90.") == []


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (FaultKind.SIGN, "She has 26 jars - 18 that she sold = <<26-18=8>>8 jars."),
        (FaultKind.OPERATOR, "Seven crates times 3 is <<7*3=21>>21."),
        (FaultKind.MISCOPY, "Seven crates of eighteen hold <<7*18=126>>126 jars."),
    ],
)
def test_no_fault_stands_in_a_note_alone(kind, step):
    steps = [step, f"#### {step.partition('>>')[2].split()[0].rstrip('.')}"]
    assert variants(FaultKind.SLIP, steps)
    assert variants(kind, steps) == []


def test_steps_may_bring_the_numbers_that_the_problem_does_not_give():
    steps = ["5 + 7 = 12", "12 * 3 = 36", "36 - 6 = 30", "#### 30"]
    wrong = ["5 + 7 = 14", "14 * 3 = 42", "42 - 6 = 36", "#### 36"]
    assert slipped(steps, 14, "Start with 5.") == wrong
    with pytest.raises(Doubtful):  # the 6 may be half of 12
        slipped(steps, 14, "Ida has 5 red and 7 blue jars of 3 litres.")
