"""What is read, what is left out, and that the user is told."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from misstep.data.records import ReadOptions
from misstep.models.prm.layouts import Encoded
from misstep.training.prm.config import TrainOptions
from misstep.training.prm.examples import choose_objective, make_examples, read_corpus
from misstep.training.prm.samples import (
    BatchSchedule,
    EncodedExample,
    class_weights,
    passes,
    split_by_problem,
)

STEPS = ["Step 1: add", "Step 2: oops"]


@pytest.fixture
def examples(write):
    def examples(rows, **flags):
        write(rows)
        asked = TrainOptions(base="any", **flags)
        traces = read_corpus(["in.jsonl"], ReadOptions(), asked, print).traces
        return make_examples(traces, choose_objective(traces, asked.objective), asked)[0]

    return examples


def texts(example):
    return [[step.text for step in trace.steps] for trace in example.traces]


def prm800k(*ratings):
    steps = [
        {"completions": [{"text": f"add {index}", "rating": rating}], "chosen_completion": 0}
        for index, rating in enumerate(ratings)
    ]
    return {"question": {"problem": "sum"}, "label": {"steps": steps}}


@pytest.mark.parametrize(
    "row",
    [
        {"problem": "sum", "steps": STEPS, "label": 1},
        {"prompt": "sum", "completions": STEPS, "labels": [True, False]},
        {"input": "sum", "steps": STEPS, "mistake_index": 1},
        {"modified_question": "sum", "modified_process": STEPS, "error_steps": [2]},
        {
            "input": "sum Step 1: add ки\nStep 2: oops ки",
            "label": "sum Step 1: add +\nStep 2: oops -",
        },
        {
            "conversations": [
                {"role": role, "content": text}
                for role, text in zip(
                    ["user", "assistant"] * 2, ["sum Step 1: add", "+", STEPS[1], "-"], strict=True
                )
            ]
        },
        prm800k(1, -1),
    ],
)
def test_every_labelled_layout(examples, row):
    assert [example.targets for example in examples([row])] == [(1, 0)]


def test_tables_pipes_scored_files_and_column_flags(train, misstep, summary):
    Path("in.csv").write_text('q,work,marks\nsum,"[""add"", ""oops""]","[1, 0]"\n')
    train("--problem-column q --solution-column work --label-column marks", source="in.csv")
    assert summary()["data"]["training"]["wrong_labels"] == 1
    train(source="-", stdin=misstep("score in.jsonl -o -").stdout)
    assert summary()["data"]["traces_read"] == 48


@pytest.mark.parametrize(
    ("neutral", "target"), [("good", 1), ("wrong", 0), ("half", 0.5), ("skip", None)]
)
def test_neutral_steps(examples, neutral, target):
    listed = {"problem": "sum", "steps": ["a", "b", "c"]}
    rows = [
        prm800k(1, 0, -1),
        listed | {"labels": [1, 0, -1]},
        listed | {"labels": ["good", "neutral", "bad"]},
    ]
    assert {example.targets for example in examples(rows, neutral=neutral)} == {(1, target, 0)}


def test_a_zero_that_may_be_neutral_is_pointed_out(train, write):
    write([{"problem": "sum", "steps": ["a", "b"], "labels": marks} for marks in ([0, -1], [1, 0])])
    assert "in.jsonl:2: 0 is read as wrong here" in train().stderr


@pytest.mark.parametrize(
    ("rule", "targets"),
    [("keep", (1, 0, 1, None)), ("skip", (1, 0, None, None)), ("wrong", (1, 0, 0, 0))],
)
def test_steps_after_the_first_error(examples, rule, targets):
    row = {"problem": "sum", "steps": list("abcd"), "labels": [1, 0, 1, None]}
    assert examples([row], after_error=rule)[0].targets == targets


@pytest.mark.parametrize(
    ("row", "flags", "targets"),
    [
        ({"solutions": ["It is 4.", "It is 5."], "correct": [True, False]}, {}, [1, 0]),
        ({"completion": "It is 4.", "label": False}, {}, [0]),
        ({"solution": "It is 4.", "won": 0.25}, {"outcome_column": "won"}, [0.25]),
        ({"solutions": ["#### 4", "#### 5"], "answer": "5"}, {"objective": "outcome"}, [0, 1]),
        ({"steps": STEPS, "label": 0}, {"objective": "implicit"}, [0]),
        ({"steps": STEPS, "label": 0, "final_answer_correct": True}, {"objective": "outcome"}, [1]),
        ({"chosen": "add", "rejected": "oops"}, {"objective": "outcome"}, [1, 0]),
    ],
)
def test_where_outcomes_come_from(examples, row, flags, targets):
    made = examples([{"problem": "sum"} | row], **flags)
    assert [example.targets for example in made] == [(target,) for target in targets]


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        "\n\n".join,
        lambda steps: [
            {"role": "user", "content": "sum"},
            {"role": "assistant", "content": "\n\n".join(steps)},
        ],
    ],
)
def test_chosen_and_rejected(examples, wrap):
    better, worse = ["Add.", "Fine.", "Done."], ["Add.", "Oops.", "Done."]
    row = {"rejected": wrap(worse), "prompt": "sum", "chosen": wrap(better)}
    assert [texts(example) for example in examples([row, row])] == [[better, worse]] * 2
    assert texts(examples([row], objective="step-pairs")[0]) == [better[:2], worse[:2]]


def test_pairs_are_made_within_a_problem_and_after_the_same_steps(examples):
    rows = [
        {"problem": "p", "steps": ["a", "b", "c"], "label": -1},
        {"problem": "p", "steps": ["a", "x", "y"], "label": 1},
        {"problem": "p", "steps": ["z", "w"], "label": 1},
        {"problem": "q", "steps": ["a", "v"], "label": 1},
    ]
    assert list(map(texts, examples(rows, objective="step-pairs"))) == [[["a", "b"], ["a", "x"]]]
    pairs = sorted(map(texts, examples(rows, objective="trace-pairs")))
    assert pairs == [[list("abc"), list("axy")], [list("abc"), list("zw")]]
    assert len(examples(rows, objective="trace-pairs", pairs_per_problem=1)) == 1


@pytest.mark.parametrize("solution", [{"steps": ["a", "b"]}, {"solution": "One.\n\nTwo."}])
def test_labels_of_another_length_are_an_error_with_the_line(train, write, rows, summary, solution):
    write([*rows[:2], {"prompt": "sum", "labels": [1, 0, 1]} | solution])
    assert "in.jsonl:3: 2 steps but 3 labels" in train(status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]
    assert "in.jsonl:3" in train("--skip-bad-rows").stderr
    assert summary()["data"]["bad_rows"] == 1


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ({"labels": [1, 0.4]}, "--objective hard", "in.jsonl:1: the label 0.4 is soft"),
        ({"labels": [None, None]}, "", "no row has labels"),
        ({"correct": True}, "--objective soft", "needs step labels"),
        ({"labels": [1, 0]}, "--objective trace-pairs", "a right and a wrong trace"),
        ({"won": "perhaps"}, "--outcome-column won", "is not an outcome"),
        ({"labels": [1, 0]}, "--max-length 2", "every trace is too long"),
        ({"labels": [1, 0]}, "--max-length 65", "context of 64"),
        ({"labels": [1, 0]}, "--freeze-layers 3", "at most 2"),
        ({"labels": [1, 0]}, "--objective best", "unknown --objective 'best'; use one of"),
        ({"labels": [1, 0]}, "--lr nan", "--learning-rate must be above 0"),
        ({"labels": [1, 0]}, "--max-steps 0", "Invalid value for '--updates'"),
        ({"labels": [1, 0]}, "--validation 1", "--validation is a share"),
        ({"labels": [1, 0]}, "--base ./nowhere/at/all", "there is no folder"),
    ],
)
def test_refusals_leave_nothing_behind(train, write, row, flags, message):
    write([{"problem": "sum", "steps": STEPS} | row])
    assert message in train(flags, 2).stderr
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]


def test_unlabelled_traces_are_counted_and_give_no_nan(train, write, rows, log):
    write([*rows[:2], *(row | {"labels": [None] * len(row["labels"])} for row in rows[2:])])
    assert "Left out 46 traces without a label" in train("--batch-size 1 --max-steps 6").stderr
    assert all(math.isfinite(entry["loss"]) for entry in log())


@pytest.mark.parametrize(
    ("base", "objective", "counts"),
    [("llama", "hard", (1, 1, 3)), ("bert", "hard", (1, 1, 3)), ("llama", "outcome", (2, 0, 2))],
)
def test_long_traces_are_reported(train, write, rows, summary, base, objective, counts):
    long = [
        {"prompt": "sum", "completions": steps, "labels": [1, 0]}
        for steps in (["add", "add " * 70], ["add " * 70, "add"])
    ]
    write([*rows[:2], *long])
    told = train(f"--objective {objective}", base=base).stderr
    assert "Too long for 64 tokens" in told and "in.jsonl:3, in.jsonl:4" in told
    found = summary()["data"]["too_long"]
    assert (found["left_out"], found["shortened"], found["labels_lost"]) == counts


def test_steps_after_the_last_label_cost_nothing(train, write, log):
    write([{"problem": "sum", "steps": ["oops", "add " * 70], "label": 0}])
    assert "Too long" not in train().stderr
    assert log()[0]["tokens"] == len(["<s>", "sum", "\n", "oops", "\n"])


def test_case_and_spacing_make_no_new_problem(examples):
    made = examples([{"problem": p, "steps": STEPS, "label": 1} for p in ("A b", " a  B", "c")])
    assert made[0].problem_key == made[1].problem_key != made[2].problem_key


def test_only_a_row_of_two_solutions_is_a_preference(misstep, write):
    write([{"problem": "p", "steps": ["a"], "chosen": "yes", "rejected": "no"}])
    assert [
        json.loads(line)["id"] for line in misstep("score in.jsonl -o -").stdout.splitlines()
    ] == [0]


def sample(problem=0, length=1, targets=(1.0,)):
    row = Encoded((0,) * length, (0,) * len(targets))
    return EncodedExample(rows=(row,), targets=targets, weights=targets, problem_key=str(problem))


quick = settings(derandomize=True, max_examples=40, suppress_health_check=list(HealthCheck))


@quick
@given(st.lists(st.integers(0, 9), min_size=1), st.floats(0.01, 0.99), st.integers(0, 5))
def test_no_problem_is_on_both_sides(problems, share, seed):
    training, held = split_by_problem([sample(problem) for problem in problems], share, seed)
    assert not {s.problem_key for s in training} & {s.problem_key for s in held}
    assert len(training) + len(held) == len(problems)
    assert training and bool(held) == (len(set(problems)) > 1)


@quick
@given(st.lists(st.integers(1, 300), max_size=30), st.integers(1, 2000))
def test_passes_hold_every_sample_with_little_padding(lengths, tokens):
    groups = list(passes([sample(length=length) for length in lengths], tokens))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        padded = len(group) * max(lengths[index] for index in group)
        assert len(group) == 1 or padded <= tokens
        assert sum(lengths[index] for index in group) >= 0.9 * padded - 1e-9


def test_balance():
    samples = [sample(n, targets=(1.0, 1.0 if n > 1 else 0.0)) for n in range(8)]
    assert class_weights(samples, even_traces=False) == pytest.approx((16 / 28, 4))
    assert class_weights(samples, even_traces=True) == pytest.approx((8 / 12, 2))
    schedule = BatchSchedule(samples, batch_size=4, seed=0, even_traces=True)
    epochs = [schedule.batch(update) for update in range(3)]
    assert [sum(s.is_flawed for s in epoch) for epoch in epochs] == [2, 2, 2]
    assert len({s.problem_key for epoch in epochs for s in epoch}) == 8


def test_a_limit_counts_the_rows_of_each_file(write, train):
    rows = [{"problem": f"sum {n}", "steps": STEPS, "label": 1} for n in range(5)]
    write([*rows, {"problem": "bad", "steps": STEPS, "label": 9}])
    train("--limit 3")
    assert json.loads(Path("out/training.json").read_text())["data"]["traces_read"] == 3
