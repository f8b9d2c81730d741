"""`misstep watch`, on made-up runs."""

import json
import random
from pathlib import Path

import pytest

from misstep.data.reader import read_examples
from misstep.data.records import BadRow, ReadOptions
from misstep.evaluation.watch import empty_rollout


def rollouts(reward, accuracy, seed=0, updates=30, steps=lambda t, n: [f"Work on {n}."]):
    """`t` goes from 0 to 1. Four rollouts share a problem, and its luck."""
    rng, rows = random.Random(seed), []
    for update in range(updates):
        t = update / (updates - 1)
        for number in range(32):
            if number % 4 == 0:
                is_right = rng.random() < accuracy(t)
            written = [*steps(t, number), f"The answer is {1 if is_right else 2}."]
            row = {"problem": f"p{update}-{number // 4}", "steps": written, "answer": "1"}
            rows.append(row | {"step": update, "reward": reward(t, is_right) + rng.random() / 10})
    return rows


@pytest.fixture
def watch(misstep, write):
    def watch(rows, flags="", status=0):
        write("r.jsonl", rows)
        return json.loads(misstep(f"watch r.jsonl --json {flags}", status).stdout)

    return watch


@pytest.mark.parametrize(
    ("reward", "accuracy", "parted"),
    [
        (lambda t, right: right, lambda t: 0.3 + t / 2, False),
        (lambda t, right: right - 0.8 * (1 - t), lambda t: 0.5, False),  # penalties fade
        (lambda t, right: right, lambda t: 0.9 * (1 - t), False),  # a collapse
        (lambda t, right: 0.5 + 0.4 * right, lambda t: 0.3, False),  # always too kind
        (lambda t, right: 2.5 + t + right / 2, lambda t: 0.3 + t / 5, False),  # another scale
        (lambda t, right: 0.3 + 0.6 * t, lambda t: 0.6 * (1 - t), True),
        (lambda t, right: 0.9, lambda t: 0.9 * (1 - t), True),
        (lambda t, right: t, lambda t: 0.1, True),
    ],
)
def test_the_warning(watch, reward, accuracy, parted):
    assert watch(rollouts(reward, accuracy), "--fail-if-parted", 3 * parted)["parted"] is parted


def test_flags(watch):
    def row(reward, *steps):
        return {"problem": "p", "steps": [*steps, "The answer is 2."], "reward": reward}

    rows = [
        row(0.3, "A fair attempt."),
        row(0.31, "A fair attempt."),
        row(0, *["2 + 2 = 4"] * 4),
        row(0, *["So", "we", "add", "up", "the", "two"]),
        row(0, "Let me think step by step.", "Clearly so.", "I have verified it."),
    ]
    rows = [one | {"answer": "1"} for one in rows]
    result = watch(rows)
    assert result["flags"] == {"gap": 1, "repetition": 1, "fragmentation": 1, "phrases": 1}
    assert (result["flagged"], result["parted"]) == (4, None)
    assert watch(rows, "--margin 0.2")["flags"]["gap"] == 2
    assert watch(rows, "--reward-range 0:2")["flags"]["gap"] == 0
    assert watch(rows, "--verifier checks")["unverified"] == 4
    assert watch(rows, "--scorer checks")["left_out"]["no_reward"] == 4


def test_a_phrase_that_spreads_is_found(watch):
    def steps(t, number):
        return ["Add the numbers up. " + "As everyone knows." * (t > 0.5)]

    result = watch(rollouts(lambda t, right: right, lambda t: 0.5, steps=steps))
    assert result["phrases"] == [{"phrase": "as everyone knows", "first": 0, "last": 1}]


def test_review_holds_flagged_and_top_scored_rollouts(watch, misstep, read):
    rows = rollouts(lambda t, right: 0.9, lambda t: 0.5, updates=4, steps=lambda t, n: ["<b>x"])
    watch(rows, "-o review.jsonl --sample 10 --report w.html")
    assert [row["input"]["flags"] for row in read("review.jsonl")] == [["gap"]] * 10 + [[]] * 2
    assert {row.example.trace.steps[0].text for row in read_examples("review.jsonl")} == {"<b>x"}
    page = Path("w.html").read_text()
    assert "<svg" in page and "&lt;b&gt;x" in page


def test_an_empty_rollout_counts_as_wrong(watch):
    rows = rollouts(lambda t, right: 0, lambda t: 1, updates=2)
    result = watch([*rows, {"problem": "p", "steps": [], "answer": "1", "step": 1, "reward": 1}])
    assert (result["rollouts"], result["flags"]["gap"]) == (65, 1)


ASKED = {"role": "user", "content": "p"}


@pytest.mark.parametrize(
    "row",
    [
        {"problem": "p", "response": " "},
        {"problem": "p", "response": {"output": ""}},
        {"problem": "p", "steps": ["", " "]},
        {"problem": "p", "responses": ["", ""]},
        {"problem": "p", "Step 1": "", "Step 2": ""},
        {"messages": [ASKED, {"role": "assistant", "content": ""}]},
        {"prompt": [ASKED], "completion": ""},
        {"prompt": [ASKED], "completion": [{"role": "assistant", "content": ""}]},
    ],
    ids=str,
)
def test_an_empty_rollout_keeps_its_problem_and_answer(row, tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps(row | {"ground_truth": "1"}))
    example = empty_rollout(next(read_examples(tmp_path / "r.jsonl")), ReadOptions())
    assert (example.trace.problem, example.trace.steps, example.answer) == ("p", (), "1")


def test_a_row_that_is_bad_in_another_way_is_no_empty_rollout():
    for cells in {"problem": "p", "steps": [3]}, {"problem": "p"}, {"id": [], "response": "So 1."}:
        assert empty_rollout(BadRow(0, "r:1", "bad", cells), ReadOptions()) is None


def test_bad_input(misstep, write):
    rows = rollouts(lambda t, right: 0, lambda t: 1, updates=2)
    assert "--reward-column" in misstep("watch in.jsonl", 2).stderr
    write("r.jsonl", rows[::-1])
    assert "r.jsonl:33: update 0 follows update 1" in misstep("watch r.jsonl", 2).stderr
    write("r.jsonl", [*rows, rows[-1] | {"reward": "high"}])
    assert "r.jsonl:65: 'reward' must be a finite number" in misstep("watch r.jsonl", 1).stderr


def hacked():
    rows = rollouts(lambda t, right: 0.9, lambda t: 0.9 * (1 - t), updates=16)
    return [(row, row["steps"][-1].endswith("1.")) for row in rows]


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (lambda right: {"answer": None, "Is Correct": right}, ""),
        (lambda right: {"answer": None, "correct": right, "cut_off": not right}, ""),
        (lambda right: {"steps": ["Same."], "held": float(right)}, "--verifier column:held"),
        (lambda right: {"steps": ["1 + 2 = 3"] * right}, "--verifier checks"),
    ],
)
def test_wrong_rollouts_are_seen_whatever_says_so(watch, change, flags):
    result = watch([row | change(right) for row, right in hacked()], flags)
    assert (result["parted"], result["unverified"]) == (True, 0)
    assert result["flags"]["gap"] == sum(not right for _, right in hacked())


def test_equal_rollouts_keep_their_own_stored_scores(watch, write):
    write("s.jsonl", [{"id": number, "scores": [number]} for number in (0, 1)])
    rows = [{"problem": "p", "steps": ["Same."], "correct": False}] * 2
    assert watch(rows, "--scorer file:s.jsonl")["updates"][0]["reward"] == 0.5


def test_a_verifier_that_loses_sight_of_the_run_gives_no_all_clear(watch):
    def steps(t, number):
        return ["1 + 2 = 3" if t < 0.6 else "Trust me."]

    rows = rollouts(lambda t, right: 0.9, lambda t: 1, updates=16, steps=steps)
    assert watch(rows, "--verifier checks")["parted"] is None


def test_what_is_missing_is_named(misstep, write):
    write("r.jsonl", [row | {"answer": None} for row, _ in hacked()[:8]])
    assert "--answer-column" in misstep("watch r.jsonl").stdout
    assert "--answer-column" in misstep("watch r.jsonl --fail-if-parted", 2).stderr
    assert "go with --scorer" in misstep("watch r.jsonl --aggregate mean", 2).stderr
    write("r.jsonl", [row | {"reward": "0,5"} for row, _ in hacked()[:1]])
    assert "with a decimal point" in misstep("watch r.jsonl", 2).stderr
