import json
import re
from pathlib import Path

import pytest

from misstep.credit import parts

MANUAL = Path(__file__).parents[2] / "docs/reference/credit.md"
ADDED = ["advantages", "trace_reward", "step_rewards", "dropped_by", "credited_by"]


@pytest.fixture
def scored(misstep, write):
    def scored(rows, flags="", status=0):
        write("rows.jsonl", rows)
        misstep(f"score rows.jsonl -o s.jsonl {flags}", status)

    return scored


@pytest.fixture
def credited(misstep):
    def credited(flags="", field="advantages", status=0):
        lines = misstep(f"credit s.jsonl {flags}", status).stdout.splitlines()
        rows = [json.loads(line, parse_float=lambda text: round(float(text), 4)) for line in lines]
        return [row.get(field) for row in rows]

    return credited


def test_the_default_adds_to_the_rows_and_they_stay_a_scored_file(misstep, read):
    misstep("score in.jsonl -o s.jsonl")
    said = misstep("credit s.jsonl -o c.jsonl").stdout
    assert said.splitlines()[:2] == ["3 traces of 2 problems", "Steps: 1 above 0, 1 below, 2 at 0"]
    assert "one trace, and so no baseline: 1" in said
    rows = read("c.jsonl")
    assert [row["advantages"] for row in rows] == [[0.5, 0], [-0.5], [0]]
    assert [(row["trace_reward"], row["step_rewards"]) for row in rows[:1]] == [(1, [0, -0.2])]
    rewards = [part["kind"] for part in rows[0]["credited_by"]["rewards"]]
    assert rewards == ["outcome", "attempt", "standing-fault"]
    assert [{k: v for k, v in row.items() if k not in ADDED} for row in rows] == read("s.jsonl")
    assert misstep("filter c.jsonl").stdout == misstep("filter s.jsonl").stdout
    misstep("credit c.jsonl --method local -o other.jsonl.gz")
    assert misstep("credit other.jsonl.gz").stdout == Path("c.jsonl").read_text("utf-8")
    piped = misstep("credit -", stdin=Path("s.jsonl").read_bytes())
    assert piped.stdout == Path("c.jsonl").read_text("utf-8")


def test_grpo_process_groups_rows_wherever_they_stand(scored, credited):
    cases = [("p  q", [0.9, 0.1]), ("other", [0.3]), ("p q\n", [0.8, 0.6, 0.6]), ("other", [0.4])]
    rows = [{"problem": p, "steps": ["x"] * len(prm), "prm": prm} for p, prm in cases]
    scored(rows, "--scorer column:prm")
    expected = [[-0.6489, -1.6222], [-0.7071], [0.6489, 0, 0], [0.7071]]
    assert credited("--method grpo-process") == expected


def test_other_contexts_and_missing_problems_are_not_one_group(scored, credited):
    def chat(system, reply):
        turns = [("system", system), ("user", "p"), ("assistant", reply)]
        return {"messages": [{"role": r, "content": text} for r, text in turns], "answer": "1"}

    scored([chat("s", "1"), chat("t", "2"), chat("s", "2")])
    assert credited() == [[0.5], [0], [-0.5]]
    scored([{"steps": ["1"], "answer": "1"}, {"steps": ["2"], "answer": "1"}])
    assert credited() == [[0], [0]]
    scored([{"solutions": ["1", "2"], "answer": "1"}, {"solutions": ["1", "1"], "answer": "1"}])
    assert credited() == [[0.5], [-0.5], [0], [0]]


def test_undecided_cut_off_unanswered_and_bad_rows(scored, credited, misstep, read):
    row = {"problem": "p", "steps": ["The answer is 4."], "answer": "4"}
    rows = [
        row,
        row | {"steps": ["The answer is 9^9^9^9."]},
        row | {"finish_reason": "length"},
        row | {"steps": [7]},
        row | {"answer": None, "steps": ["2 + 2 = 5"]},
        row,
    ]
    scored(rows, status=1)
    assert credited(status=1) == [[0.5], [-0.5], [-0.5], None, [-1], [0.5]]
    result = misstep("credit s.jsonl -o c.jsonl", 1)
    assert read("c.jsonl")[3] == read("s.jsonl")[3]
    assert "rows.jsonl:4" in result.stderr
    assert [line.split(",")[0] for line in result.stdout.splitlines()[2:-1]] == [
        *("Bad rows", "Traces with no outcome: 1", "Undecided answers", "Traces that were cut off"),
        "To train on this",
    ]


def test_a_row_with_no_steps_and_numbers_that_json_lacks(misstep, credited, read, write):
    misstep("score in.jsonl -o s.jsonl")
    first, second, _ = read("s.jsonl")
    second |= {"steps": [], "source": None, "score": float("nan"), "input": {"x": float("inf")}}
    write("s.jsonl", [first, second])
    assert credited() == [[0.5, 0], []]
    assert not re.search("NaN|Infinity", misstep("credit s.jsonl --method aggregate").stdout)


def test_outcomes_from_a_column(scored, credited, misstep):
    scored([{"problem": "p", "steps": ["x"], "won": won} for won in (True, "0.5", 0, None)])
    assert credited("--outcome-column won") == [[0.5], [0], [-0.5], [0]]
    assert credited("--outcome-column won", "trace_reward") == [1, 0.5, 0, None]
    assert "needs outcomes, but no row has one" in misstep("credit s.jsonl --method grpo", 2).stderr


def test_one_recipe_scores_and_credits(scored, credited):
    Path("rubric.toml").write_text('format_version = 1\n[[items]]\nname = "box"\npattern = "box"\n')
    Path("r.toml").write_text(
        """format_version = 1
        scorer = { kind = "rubric", path = "rubric.toml" }
        [credit]
        rewards = [{ kind = "outcome" }, { kind = "step-cost", cost = 1, anneal = 100 }]
        gates = [{ kind = "rubric" }]
        advantage = { kind = "direct" }"""
    )
    replies = (r"\boxed{4}", r"\boxed{5}", "4")
    scored([{"problem": "p", "steps": [r], "answer": "4"} for r in replies], "--scorer r.toml")
    assert credited("--method r.toml --update 25") == [[-0.25], [-1.25], [0]]
    assert credited("--method r.toml", "dropped_by") == [None, None, "rubric"]
    flags = "--reward outcome --reward step-cost,cost=1,anneal=100 --gate rubric --update 25"
    for field in ADDED:
        assert credited(flags, field) == credited("--method r.toml --update 25", field)
    assert credited("--method r.toml --reward outcome") == [[0.5], [-0.5], [0]]
    assert credited("--gate rubric-group", "dropped_by") == ["rubric-group"] * 3


TAGGED = "<think>Hm.</think>\n<answer>4</answer>\n<evaluation>Fine.</evaluation>\n"


@pytest.mark.parametrize(
    ("method", "reply", "fields", "reward"),
    [
        ("srl", "<think>Add.\n\nYes.</think>\nx = 2 + 5", {"expert_step": "x = 2 + 3"}, 0.8889),
        ("rlcr", TAGGED + "<confidence>\n0.9\n</confidence>", {"answer": "4"}, 0.99),
        ("pcl", TAGGED + "<reward>\n[0.8, 1]\n</reward>", {"answer": "4"}, 2.9),
        ("stepwiser", "It adds up.\n\n\\boxed{Positive}", {"answer": "Positive"}, 1),
        ("rm-r1", "B is right.\n\n<answer>[[B]]</answer>", {"answer": "B"}, 1),
    ],
)
def test_tags_survive_the_splitting_of_free_text(scored, credited, method, reply, fields, reward):
    scored([{"problem": "p", "solution": reply, **fields}])
    assert credited(f"--method {method}", "trace_reward") == [reward]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("s.jsonl --method gpro", "unknown method 'gpro'; use one of outcome-first, direct,"),
        ("s.jsonl --method gae,lambda=2", "method gae: lambda: must be less than or equal to 1"),
        ("s.jsonl --method srl", "trace a: it has no column 'expert_step'"),
        ("s.jsonl --gate rubric", "trace a: no step has rubric results"),
        ("s.jsonl --outcome-column won", "no column 'won'"),
        ("s.jsonl --update -1", "--update counts from 0"),
        ("s.jsonl --method none.toml", "none.toml: credit: missing"),
        ("s.jsonl --method key.toml", "key.toml: credit.reward: unknown key"),
        ("s.jsonl --method kind.toml", "kind.toml: credit: unknown gate 'x'"),
        ("mixed.jsonl", "mix the meanings validity and value"),
        ("in.jsonl", "in.jsonl:1: this is not a scored row"),
        ("c.jsonl", "would write over c.jsonl"),
    ],
)
def test_a_refusal_leaves_the_output_as_it_was(misstep, read, write, flags, message):
    misstep("score in.jsonl -o s.jsonl")
    first, second, _ = read("s.jsonl")
    write("mixed.jsonl", [first, second | {"scored_by": {"meaning": "value"}}])
    tables = {"none": "", "key": "credit.reward = []", "kind": 'credit.gates = [{kind = "x"}]'}
    for name, table in tables.items():
        Path(f"{name}.toml").write_text(f"format_version = 1\n{table}")
    Path("c.jsonl").write_text("old")
    assert message in misstep(f"credit {flags} -o c.jsonl", 2).stderr
    assert Path("c.jsonl").read_text() == "old"


def test_a_group_past_the_limit_is_refused(misstep, monkeypatch):
    monkeypatch.setattr("misstep.credit.job.MAX_GROUP", 1)
    misstep("score in.jsonl -o s.jsonl")
    result = misstep("credit s.jsonl", 2)
    assert "trace b: its problem has over 1 traces" in result.stderr
    assert not result.stdout


def test_the_manual_names_every_part_and_its_examples_run(misstep, credited):
    manual = MANUAL.read_text("utf-8")
    for kind in (*parts.ADVANTAGES, *parts.REWARDS, *parts.GATES):
        assert f"| `{kind}` |" in manual + MANUAL.with_stem("credit-policy").read_text("utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)  # noqa: S102
    Path("r.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    misstep("score in.jsonl --scorer r.toml -o s.jsonl")
    assert credited("--method r.toml", "dropped_by") == [None, None, "variance"]
