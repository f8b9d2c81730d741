"""`misstep label` by rollouts and by binary search, and rollouts as a scorer."""

import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep.training.labels.rollouts import (
    effective_reward,
    exploration_bonus,
    labels_of,
    rollout_value,
)

POLICIES = r"""
import os, random, re, signal
from collections import Counter

seen = Counter()

def note(problem, steps):
    with open("calls.txt", "a") as log:
        log.write(f"{problem}:{len(steps)}\n")

def reliable(problem, steps):
    note(problem, steps)
    is_lost = problem == "hard" or any("BAD" in step for step in steps)
    return r"\boxed{0}" if is_lost else r"\boxed{7}"

def counting(problem, steps):
    "As many of each 8 succeed as the last step says."
    seen[problem, *steps] += 1
    wins = int(steps[-1].split()[-1]) if steps else 8
    return r"\boxed{7}" if (seen[problem, *steps] - 1) % 8 < wins else r"\boxed{0}"

def chancy(problem, steps):
    seen["all"] += 1
    if seen["all"] == int(os.environ.get("DIE_AT", 0)):
        os.kill(os.getpid(), signal.SIGKILL)
    note(problem, steps)
    return r"\boxed{7}" if random.random() < 0.7 else r"\boxed{0}"

def slipping(problem, steps):
    if len(steps) < 4:
        return f"{'BAD' if random.random() < 0.3 else 'fine'} {random.randrange(10**6)}"
    return reliable(problem, steps)

def quitting(problem, steps):
    "It writes the row's first step, and then may have no more to say."
    if steps:
        return "" if random.random() < 0.5 else r"\boxed{7}"
    return "Start at 3"

def counting_on(problem, steps):
    "It goes on to step 3, answers in the problem's words, and has nothing after that."
    seen["all"] += 1
    if seen["all"] == int(os.environ.get("FAIL_AT", 0)):
        raise OSError("no connection")
    note("on", steps)
    return ["one", "two", "three", problem][len(steps)]

def endless(problem, steps):
    return "So 7" if steps else r"\boxed{7}"
"""


def row(name, steps, answer="7"):
    return {"id": name, "problem": str(name), "steps": steps, "answer": answer}


def with_error(place, length, ending):
    steps = [f"{'BAD' if i == place else 'fine'} {i}" for i in range(length)]
    return [*steps[:-1], f"{steps[-1]} {ending}"]


def calls():
    log = Path("calls.txt")
    lines = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def first_false(labels):
    return labels.index(False) if False in labels else None


@pytest.fixture(autouse=True)
def policies(folder, monkeypatch):
    (folder / "completers.py").write_text(POLICIES)
    monkeypatch.delitem(sys.modules, "completers", raising=False)


@pytest.fixture
def label(misstep, write, read):
    def label(rows, flags, policy="reliable"):
        write("rows.jsonl", rows)
        result = misstep(f"label rows.jsonl --policy py:completers:{policy} {flags} -o out.jsonl")
        label.said = result.stdout + result.stderr
        return read("out.jsonl")

    return label


def test_math_shepherds_soft_and_hard_labels(label):
    rows = [row("a", ["wins 6", "wins 2", "wins 0"])]
    [soft] = label(rows, "--method rollouts", "counting")
    assert soft["labels"] == [0.75, 0.25, 0.0] and {type(x) for x in soft["labels"]} == {float}
    assert (soft["successes"], soft["tries"]) == ([6, 2, 0], [8, 8, 8])
    assert soft["reasons"][0] == "6 of 8 rollouts reached the answer"
    [hard] = label(rows, "--method rollouts --labels hard", "counting")
    assert json.dumps(hard["labels"]) == "[true, true, false]"
    for labels, loss in [(hard["labels"], 0.2798), (soft["labels"], 0.5642)]:
        pairs = zip([0.9, 0.6, 0.2], labels, strict=True)
        total = sum(y * math.log(p) + (1 - y) * math.log(1 - p) for p, y in pairs)
        assert -total / 3 == pytest.approx(loss, abs=1e-4)


def test_relative_progress(label):
    assert labels_of((0.5, 0.45, 0.2, 0.0), "relative") == (1, 0, 0)
    assert labels_of((0.5, 0.4, 0.0, 0.5), "relative") == (1, 0, 0)  # at the limit; then lost
    kinds = ("hard", "relative", "effective")
    assert [labels_of((0.5, 0.25), kind) for kind in kinds] == [(1,), (0,), (0,)]
    assert effective_reward(0.5, 0.25) == pytest.approx(-0.0039, abs=1e-4)
    rows = [row("a", ["wins 7", "wins 4", "wins 4"])]
    [out] = label(rows, "--method rollouts --labels relative", "counting")
    assert out["labels"] == [True, False, True]
    [out] = label(rows, "--method rollouts --labels relative --min-ratio 0.5", "counting")
    assert out["labels"] == [True, True, True]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.none() | st.integers(0, 8).map(lambda wins: wins / 8), min_size=1, max_size=8),
    st.sampled_from(["soft", "hard", "relative", "effective"]),
)
def test_no_label_is_made_up(shares, kind):
    labels = labels_of((0.5, *shares), kind)
    for index, (share, made) in enumerate(zip(shares, labels, strict=True)):
        if share == 0:
            assert made == 0
        elif share is None and not (kind == "relative" and 0 in shares[:index]):
            assert made is None


def test_omegaprms_search_and_choice(label):
    [out] = label([row("a", with_error(5, 8, r"\boxed{0}"))], "--method bisect -n 1")
    assert calls() == ["a:4", "a:6", "a:5"]
    assert out["labels"] == [True] * 5 + [False] * 3
    assert (rollout_value(0.75, 250), exploration_bonus(1, 16)) == (
        pytest.approx(0.7977, abs=1e-4),
        0.25,
    )


@pytest.mark.parametrize("ending", [r"\boxed{0}", r"\boxed{7}", "and so on"])
def test_bisect_finds_the_same_error_with_a_third_of_the_rollouts(label, ending):
    rows = [row(place, with_error(place, 16, ending)) for place in range(17)]
    every, paid = label(rows, "--method rollouts --labels hard -n 2"), calls()
    searched, paid_less = label(rows, "--method bisect -n 2"), calls()
    for place, (one, other) in enumerate(zip(every, searched, strict=True)):
        expected = place if place < 15 else {r"\boxed{0}": 15, r"\boxed{7}": None}.get(ending)
        expected = 15 if (place, ending) == (15, "and so on") else expected
        assert first_false(one["labels"]) == first_false(other["labels"]) == expected
        assert len(other["labels"]) == 16
        own = [sum(call.startswith(f"{place}:") for call in log) for log in (paid_less, paid)]
        assert 0 < 3 * own[0] <= own[1]


def test_the_tree_labels_its_own_wrong_rollouts_and_probes_no_prefix_twice(label, monkeypatch):
    from misstep.scorers.rollouts import Completer

    probed, probe = [], Completer.probe

    def noting(self, trace, answer, lengths):
        probed.extend(trace.steps[:length] for length in lengths)
        return probe(self, trace, answer, lengths)

    monkeypatch.setattr(Completer, "probe", noting)
    rows = [row("a", with_error(2, 5, r"\boxed{0}"))]
    out = label(rows, "--method bisect --searches 6 -n 24", "slipping")
    assert [one["variant"] for one in out] == ["", *(f"rollout-{n}" for n in range(1, 7))]
    assert len(probed) == len(set(probed))
    assert len({tuple(one["completions"]) for one in out}) == 7
    for one in out:
        is_bad = [step.startswith("BAD") for step in one["completions"]]
        assert first_false(one["labels"]) == is_bad.index(True)
    soft = label(rows, "--method bisect --searches 6 -n 24 --labels soft", "slipping")
    for one in soft:
        assert one["labels"] == [a / b for a, b in zip(one["successes"], one["tries"], strict=True)]


def test_a_rollout_that_ends_where_the_row_goes_on_changes_none_of_its_labels(label):
    rows = [row("a", ["Start at 3", r"\boxed{0}"])]
    [alone] = label(rows, "--method bisect --labels soft -n 64", "quitting")
    first, ended = label(rows, "--method bisect --labels soft -n 64 --searches 1", "quitting")
    assert first["labels"] == alone["labels"] == [1, 0]
    assert (ended["completions"], ended["labels"]) == (["Start at 3"], [0])


@pytest.mark.parametrize("method", ["rollouts", "bisect"])
def test_rows_that_cannot_be_labelled_are_counted(label, method):
    steps = ["fine", "fine", r"\boxed{0}"]
    turns = [{"role": role, "content": "Hm."} for role in ["user", "assistant"] * 2]
    run = {"messages": turns, "tools": [{"name": "f"}], "answer": "7"}
    rows = [row("hard", steps), row("none", steps, None), run, row("ok", steps)]
    assert [one["id"] for one in label(rows, f"--method {method}")] == ["ok"]
    assert "Left out: 1 trace with no reference answer" in label.said
    assert "Left out: 1 trace on which every rollout fails from the start" in label.said
    assert "Left out: 1 trace of an agent" in label.said
    assert "rows.jsonl:1 (id hard)" in label.said


def test_only_bisect_takes_a_trace_past_the_limit_on_steps(label):
    rows = [row("a", with_error(700, 1001, r"\boxed{0}"))]
    assert label(rows, "--method rollouts") == calls() == []
    assert "1 trace of more than 1,000 steps" in label.said
    [out] = label(rows, "--method bisect -n 1")
    assert first_false(out["labels"]) == 700


def test_a_rollout_that_never_ends_fails_whatever_number_it_stops_at(label):
    [out] = label([row("a", ["fine"])], "--method rollouts -n 2 --max-steps 3", "endless")
    assert (out["labels"], out["reasons"]) == (
        [0],
        ["0 of 2 rollouts reached the answer (2 cut off)"],
    )


@pytest.mark.parametrize("ending", [r"\boxed{7}", "The answer is 7.", "#### 7"])
def test_a_functions_rollout_ends_at_any_marked_answer(label, ending):
    rows = [row(ending, ["one", "two", "three", ending])]
    [out] = label(rows, "--method rollouts -n 2", "counting_on")
    assert out["labels"] == [1, 1, 1, 1]
    assert len(calls()) == 2 * (4 + 3 + 2 + 1)


def test_a_rollout_that_was_half_written_is_not_paid_for_again(misstep, write, read, monkeypatch):
    write("rows.jsonl", [row("#### 7", ["one", "two", "three", "#### 7"])])
    command = (
        "label rows.jsonl --method rollouts -n 2 --policy py:completers:counting_on -o o.jsonl"
    )
    monkeypatch.setenv("FAIL_AT", "7")
    assert "no connection" in misstep(command, status=2).stderr
    monkeypatch.delenv("FAIL_AT")
    misstep(f"{command} --resume")
    assert len(calls()) == 2 * (4 + 3 + 2 + 1)
    assert read("o.jsonl")[0]["labels"] == [1, 1, 1, 1]


def test_bisect_draws_the_same_rollouts_of_a_prefix(label):
    rows = [row(name, ["fine"] * 16) for name in "abc"]
    every = label(rows, "--method rollouts", "chancy")
    for one, other in zip(every, label(rows, "--method bisect", "chancy"), strict=True):
        probed = [index for index, tries in enumerate(other["tries"]) if tries]
        assert probed == [7, 11, 13, 14, 15]
        assert all(one["successes"][index] == other["successes"][index] for index in probed)


def test_labelling_a_label_file_again_keeps_its_ids_and_variants(label):
    flags = "--method bisect --searches 1 -n 24"
    first = label([row(5, with_error(2, 5, r"\boxed{0}"))], flags, "slipping")
    again = label(first, flags, "slipping")
    assert [(one["id"], one["variant"]) for one in again[-2:]] == [
        (5, "rollout-1"),
        (5, "rollout-1/rollout-1"),
    ]


def test_seeds_follow_the_row_and_not_its_place(label):
    rows = [row(name, ["fine"] * 6) | {"problem": "p"} for name in "abc"]
    out = label(rows, "--method rollouts", "chancy")
    assert label(rows[::-1], "--method rollouts", "chancy") == out[::-1]
    assert len({tuple(one["labels"]) for one in out}) == 3
    assert label(rows, "--method rollouts --seed 1", "chancy")[0]["labels"] != out[0]["labels"]


def test_a_killed_run_pays_for_nothing_twice(label, misstep, monkeypatch):
    whole = label([row(n, ["fine"] * 4) for n in range(6)], "--method rollouts", "chancy")
    paid = calls()
    command = "label rows.jsonl --method rollouts --policy py:completers:chancy -o again.jsonl"
    with monkeypatch.context() as patch:
        patch.setenv("DIE_AT", "150")
        killed = subprocess.run([sys.executable, "-m", "misstep", *command.split()], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert not Path("again.jsonl").exists()
    assert "another n" in misstep(f"{command} -n 4 --resume", status=2).stderr
    misstep(f"{command} --resume")
    assert sorted(calls()) == sorted(paid)
    assert Path("again.jsonl").read_bytes() == Path("out.jsonl").read_bytes() and len(whole) == 6
    assert [path.name for path in Path().glob("again*")] == ["again.jsonl"]


def test_a_budget_stops_the_run_and_loses_no_reply(misstep, write, read, language_server):
    language_server.reply = lambda body: r"So \boxed{7}"
    write("rows.jsonl", [row(n, ["fine", "fine", r"\boxed{7}"]) for n in range(2)])
    policy = f"--policy m,api=chat --policy-url {language_server.url} --max-tokens 20"
    command = f"label rows.jsonl --method rollouts -n 4 {policy} -o out.jsonl"
    before = set(Path().iterdir())
    assert "all be the same" in misstep(f"{command} --temperature 0", status=2).stderr
    assert "about 24 calls" in misstep(f"{command} --dry-run").stdout
    assert "about 12 calls" in misstep(f"{command} --dry-run --limit 1").stdout
    assert not language_server.requests and set(Path().iterdir()) == before
    stopped = misstep(f"{command} --budget 200", status=2)
    assert "Likely cost: about 24 calls" in stopped.stdout and "--resume" in stopped.stderr
    assert not Path("out.jsonl.partial").exists()  # it stopped inside the first row
    misstep(f"{command} --resume")
    asked = [json.dumps(body) for body in language_server.requests if body["max_tokens"] == 20]
    assert len(asked) == len(set(asked)) == 24
    assert [one["labels"] for one in read("out.jsonl")] == [[1.0] * 3] * 2


def test_rollouts_as_a_scorer(misstep, write, read):
    steps = with_error(1, 3, r"\boxed{0}")
    rows = [row("a", steps), row("hard", steps), row("none", steps, None)]
    write("rows.jsonl", [one | {"label": 1} for one in rows])
    scorer = "--scorer rollouts:py:completers:reliable,n=2"
    assert "no reference answer" in misstep(f"score rows.jsonl {scorer} -o s.jsonl", 1).stderr
    solved, hard, _ = read("s.jsonl")
    assert [step["score"] for step in solved["steps"]] == [1, 0, 0]
    assert [step["score"] for step in hard["steps"]] == [None] * 3
    assert solved["scored_by"].items() >= {"meaning": "value", "reads_references": True}.items()
    assert json.loads(misstep(f"evaluate rows.jsonl {scorer} --json").stdout)["reads_references"]
    search = f"search rows.jsonl --policy py:completers:reliable {scorer}"
    assert "reads references" in misstep(search, status=2).stderr


def test_qwens_consensus_of_rollouts_and_a_judge(label, write):
    cases = [([5, 3, 0], 3), ([5, 3, 0], 2), ([8, 7, 8], None), ([4, 1, 2], 2)]
    rows = [row(n, [f"wins {count}" for count in wins]) for n, (wins, _) in enumerate(cases)]
    scores = [[float(step != wrong) for step in (1, 2, 3)] for _, wrong in cases]
    write("judge.jsonl", [{"id": n, "scores": own} for n, own in enumerate(scores)])
    out = label(rows, "--method consensus --scorer file:judge.jsonl", "counting")
    assert {one["id"]: one["labels"] for one in out} == {0: [True, True, False], 2: [True] * 3}
    assert "2 traces on whose first error the sources disagree" in label.said
