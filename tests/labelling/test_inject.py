"""`misstep label --method inject`, from the command line."""

import json
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.stats import Ranking
from misstep.core.trace import Example, Step, Trace
from misstep.training.labels.config import LabelOptions
from misstep.training.labels.method import LeftOut

JARS = {
    "id": "jars",
    "question": "Ida has 7 crates of 18 jars. She breaks 28 and sells the rest at $4 each.",
    "answer": "She has 7*18=<<7*18=126>>126 jars.\nOf them 126-28=<<126-28=98>>98 are whole.\n"
    "She earns 98*4=$<<98*4=392>>392.\n#### 392",
}
SUM = re.compile(r"(\d+)([-+*/])(\d+)=<<(\d+)([-+*/])(\d+)=(\d+)>>(\d+)")
OPERATIONS = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__, "/": int.__truediv__}


@pytest.fixture
def inject(misstep, tmp_path):
    def run(rows, *flags, status=0):
        source = tmp_path / "in.jsonl"
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        result = misstep(["label", str(source), "--method", "inject", *flags], status)
        return [json.loads(line) for line in result.stdout.splitlines()], result.stderr

    return run


def chain(seed, length):
    rng = random.Random(seed)
    value = rng.randrange(30, 90)
    stated, steps = [value], []
    for _ in range(length):
        sign = rng.choice("+-*" if value > 40 else "+*")
        operand = rng.randrange(3, 7) if sign == "*" else rng.randrange(11, 29)
        sum_, value = f"{value}{sign}{operand}", OPERATIONS[sign](value, operand)
        stated.append(operand)
        steps.append(Step(f"She now has {sum_}=<<{sum_}={value}>>{value} jars."))
    problem = f"The numbers are {' and '.join(map(str, stated))}."
    return Example(Trace(problem, (*steps, Step(f"#### {value}")), id=seed))


def labelled(examples, **flags):
    outcomes = LabelOptions(method="inject", **flags).build_method().label(examples)
    return [[row for row in rows if not isinstance(row, LeftOut)] for rows in outcomes]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 6))
def test_there_is_one_fault_and_it_is_carried_to_the_answer(seed, length):
    example = chain(seed, length)
    [[kept, *flawed]] = labelled([example], n=4)
    assert kept.trace == example.trace and set(kept.labels) == {1}
    assert len({row.trace.steps for row in flawed}) == len(flawed)
    for row in flawed:
        at, steps = row.first_error, row.trace.steps
        assert steps[:at] == example.trace.steps[:at] and set(row.labels[at:]) == {0}
        assert steps[at] != example.trace.steps[at] and steps[-1] != example.trace.steps[-1]
        value = None
        for index, step in enumerate(steps[at:-1]):
            left, sign, right, *note, result = SUM.search(step.text).groups()
            assert note == [left, sign, right, result] and value in (None, left)
            holds = OPERATIONS[sign](int(left), int(right)) == int(result)
            assert holds != (index == 0 and row.details["fault"] == "slip")
            value = result
        assert steps[-1].text == f"#### {value}"


def test_position_says_little_about_which_step_is_wrong():
    steps = [
        (index, row.labels[index] == 0)
        for rows in labelled([chain(seed, 5) for seed in range(80)])
        for row in rows
        for index in range(5 if row.first_error is None else row.first_error + 1)
    ]
    positions, wrong = map(np.array, zip(*steps, strict=True))
    assert wrong.sum() > 150
    assert 0.4 < Ranking(positions, wrong).auroc(np.ones(len(steps))) < 0.55


@pytest.mark.parametrize("kind", ["slip", "operator", "sign", "miscopy", "drop"])
def test_each_kind_can_be_chosen(kind):
    made = labelled([chain(seed, 3) for seed in range(15)], faults=kind, n=1)
    assert {row.details["fault"] for rows in made for row in rows[1:]} == {kind}
    assert max(map(len, made)) == 2


def test_rows_keep_the_source_id_and_say_what_was_done(inject):
    rows, _ = inject([JARS], "-n", "3", "--faults", "slip")
    assert [row["variant"] for row in rows] == ["", "flawed-1", "flawed-2", "flawed-3"]
    assert [row["fault"] for row in rows] == ["", "slip", "slip", "slip"]
    assert {(row["id"], row["answer"]) for row in rows} == {("jars", "392")}
    for row in rows[1:]:
        at = row["labels"].index(False)
        right = ("7*18 = 126", "126-28 = 98", "98*4 = 392")[at]
        assert row["reasons"][at] == f"a slip; it should be {right}"


def test_the_seed_and_the_id_decide_and_the_order_does_not(inject):
    other = JARS | {"id": "other"}
    first, _ = inject([JARS, other], "-n", "3")
    second, _ = inject([other, JARS], "-n", "3")
    reseeded, _ = inject([JARS], "-n", "3", "--seed", "1")
    assert first[:4] == second[4:]
    texts = [[row["completions"] for row in rows] for rows in (first[:4], first[4:], reseeded)]
    assert texts[1] != texts[0] != texts[2]


def test_traces_that_are_not_correct_are_counted_and_left_out(inject):
    sound = {"problem": "Add 14 and 9.", "steps": ["14 + 9 = 23"]}
    rows, said = inject(
        [
            sound | {"steps": ["14 + 9 = 24"]},
            sound | {"labels": [False]},
            sound | {"answer": "25"},
            sound | {"final_answer_correct": False},
            sound | {"steps": ["1 + 1 = 2"] * 300},
            sound | {"steps": ["It is plainly yes."], "id": "words"},
        ]
    )
    assert [(row["id"], row["labels"]) for row in rows] == [("words", [True])]
    for count in (
        "1 trace with a step that the checks refute",
        "1 trace with a step labelled wrong",
        "2 traces with a wrong final answer",
        "1 trace past the limit of 600 numbers",
        "1 trace meant to be flawed, as no fault fits safely",
    ):
        assert count in " ".join(said.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--faults", "slip,typo"], "no kind 'typo'"),
        (["--faults", "subtle"], "needs --policy"),
    ],
)
def test_wrong_kinds_are_refused(inject, flags, message):
    assert message in inject([JARS], *flags, status=2)[1]


ONE_SUM = {
    "problem": "Ida had 50 jars. 8 broke, 4 twice.",
    "steps": ["Left: 50 - 8 = 42.", "#### 42"],
}


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        ("Left: 50 - 8 - 4 = 38.\n\n#### 38", True),
        ("Left: 50 - 8 - 4 = 38.\n#### 38", True),
        ("Left: 50 - 8 = 42.\n\n#### 42", False),
        ("Left: 50 - 4 - 4 = 42.\n\n#### 38", False),
        ("Left: 50 - 8 - 4 = 38.\n\n#### 36", False),
        ("Left, wrongly: 50 - 12 = 38.\n\n#### 38", False),
        ("Left: 50 - 8 - 4 = 38.\n\n\\boxed{38}", False),
        ("Left: 50 - 8 - 4 = 38.", False),
    ],
)
def test_a_models_fault_is_kept_only_if_it_can_be_verified(inject, language_server, reply, is_kept):
    language_server.reply = lambda body: reply
    flags = ["--faults", "subtle", "--policy", "m", "--policy-url", language_server.url]
    rows, said = inject([ONE_SUM], *flags)
    assert (
        "Left: 50 - 8 = 42.\n\n#### 42" in language_server.requests[-1]["messages"][-1]["content"]
    )
    assert [(row["fault"], row["labels"]) for row in rows[1:]] == [
        ("subtle", [False] * 2)
    ] * is_kept
    assert ("could not be verified" in said) != is_kept


def test_a_dry_run_counts_the_calls_and_makes_none(inject, language_server):
    flags = ["-n", "4", "--policy", "m", "--policy-url", language_server.url, "--dry-run"]
    source = [ONE_SUM, ONE_SUM, ONE_SUM | {"answer": "7"}]
    assert "4 calls" in inject(source, *flags)[1]
    assert not language_server.requests
