"""`misstep select`: its rules, the files that it reads, and what it writes."""

import csv
import json
from pathlib import Path

import pytest

ANSWERS, SCORES = [7, 5, 5, 3, 3, 3], [0.9, 0.6, 0.5, 0.1, 0.1, 0.1]
SOLUTIONS = [f"Try {i}.\n\n\n\\boxed{{{answer}}}" for i, answer in enumerate(ANSWERS)]
# On these the three rules pick 3, 7 and 5, and each is right on another number of problems.
REFERENCES = ["3", "7", "7", "5", "5", "5", "5", "9"]
ACCURACY = {"mean": 13 / 48, "majority": 1 / 8, "best_of_n": 2 / 8, "weighted": 4 / 8}
ACCURACY["oracle"] = 7 / 8
POOLS = [
    {"id": i, "problem": f"p{i}", "solutions": SOLUTIONS, "answer": answer, "reward": SCORES}
    for i, answer in enumerate(REFERENCES)
]


@pytest.fixture(autouse=True)
def pools(folder, write):
    write("pools.jsonl", POOLS)


@pytest.fixture
def select(misstep):
    return lambda line, **more: json.loads(misstep(f"select {line} --json", **more).stdout)


@pytest.fixture
def choose(misstep, write):
    def choose(solutions, options="", **columns):
        write("one.jsonl", [{"problem": "p", "solutions": solutions, **columns}])
        return json.loads(misstep(f"select one.jsonl {options} -o -").stdout)

    return choose


def test_each_rule_makes_its_own_choice(select):
    result = select("pools.jsonl --scorer column:reward")
    assert result["accuracy"] == pytest.approx(ACCURACY)
    assert result["gain_over_majority"]["weighted"]["gain"] == 3 / 8
    assert result["coverage"] == {"steps": 0.5, "solutions": 1}
    assert list(result["by_n"]) == ["2", "4"]
    for rule, (low, high) in result["intervals"].items():
        assert low <= ACCURACY[rule] <= high and low < high


def test_gains_are_paired(select, write):
    write("even.jsonl", [{**pool, "reward": [0.5] * 6} for pool in POOLS])
    result = select("even.jsonl --scorer column:reward")
    assert result["gain_over_majority"]["best_of_n"] == {"gain": 0, "interval": [0, 0]}
    assert result["intervals"]["best_of_n"][1] > 0.2


def test_smaller_pools_are_dealt_at_random(select, write):
    solutions = ["\\boxed{1}"] * 2 + ["\\boxed{2}"] * 2
    rows = [{"problem": f"p{i}", "solutions": solutions, "answer": "1"} for i in range(100)]
    write("sorted.jsonl", rows)
    # One pair in six has no right answer; dealt in order, one in two would.
    assert select("sorted.jsonl")["by_n"]["2"]["oracle"] == pytest.approx(5 / 6, abs=0.07)


def test_the_table_shows_the_figures(misstep):
    shown = " ".join(misstep("select pools.jsonl --scorer column:reward").stdout.split())
    assert "8 problems, 48 solutions" in shown
    assert "all 12.5 25.0 50.0 87.5" in shown
    assert "+37.5" in shown


def flat_rows():
    return [
        {"problem": pool["problem"], "solution": text, "answer": pool["answer"], "reward": score}
        for text, score in zip(SOLUTIONS, SCORES, strict=True)
        for pool in POOLS
    ]


def test_rows_of_one_problem_are_a_pool_wherever_they_stand(select, write):
    rows = flat_rows()
    write("first.jsonl", rows[:20])
    with Path("rest.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows[20:])
    result = select("first.jsonl rest.csv --scorer column:reward")
    assert result["accuracy"] == pytest.approx(ACCURACY)


def test_pools_that_share_an_id_stay_apart(select, write):
    write("twins.jsonl", [{**pool, "id": "same", "problem": "p"} for pool in POOLS])
    assert select("twins.jsonl --scorer column:reward")["accuracy"] == pytest.approx(ACCURACY)


def test_a_column_for_each_model_is_a_pool(misstep, write):
    models = {"org/a": {"solution": "\\boxed{1}"}, "lab/b": {"solution": "\\boxed{2}"}}
    write("models.jsonl", [{"id": "x/1", "problem": "p", **models}])
    row = json.loads(misstep("select models.jsonl -o -").stdout)
    assert (row["id"], [one["answer"] for one in row["pool"]]) == ("x/1", ["1", "2"])


def test_stored_scores_go_by_the_ids_that_score_gives(select, misstep, write):
    rows = [{"id": f"{p}/{i}", "scores": [s, 1]} for p in range(8) for i, s in enumerate(SCORES)]
    write("scores.jsonl", rows)
    assert select("pools.jsonl --scorer file:scores.jsonl")["accuracy"] == pytest.approx(ACCURACY)
    write("scores.jsonl", rows[:-1])
    result = misstep("select pools.jsonl --scorer file:scores.jsonl", status=1)
    assert "pools.jsonl:8: scorer file:scores.jsonl has no scores for the id 7/5" in result.stderr
    assert "7 problems" in result.stdout


def test_a_scored_file_keeps_its_scores_unless_a_scorer_is_named(select, misstep):
    misstep("score pools.jsonl --scorer column:reward -o scored.jsonl")
    assert select("scored.jsonl")["accuracy"] == pytest.approx(ACCURACY)
    assert select("scored.jsonl --scorer checks")["accuracy"]["weighted"] == 1 / 8
    misstep("score pools.jsonl -o other.jsonl")
    assert "in another way" in misstep("select scored.jsonl other.jsonl", status=2).stderr


def test_a_torn_scored_file_has_one_bad_row(select, misstep):
    misstep("score pools.jsonl --scorer column:reward -o scored.jsonl")
    Path("scored.jsonl").write_bytes(Path("scored.jsonl").read_bytes()[:-40])
    result = select("scored.jsonl", status=1)
    assert (result["accuracy"]["weighted"], result["bad_rows"]) == (4 / 8, 1)


def test_logits_in_lists_of_their_own(choose, misstep):
    logits = [[-1.0], [-2.0], [-2.0], ["-9"], ["nan"], [None]]
    row = choose(SOLUTIONS, "--scorer column:rm,range=-inf:inf", rm=logits)
    assert row["picks"] == {"majority": 3, "best_of_n": 0, "weighted": 0}
    assert "range=-inf:inf" in misstep("select one.jsonl --scorer column:rm", status=2).stderr


def test_a_column_may_score_each_step(choose):
    row = choose(SOLUTIONS[:2], "--scorer column:prm --aggregate last", prm=[[1, 0.6], [0, 0.7]])
    assert row["answer"] == "5"


def test_answers_are_compared_as_mathematics(choose):
    answers = ["2", "2", "0.5", "\\frac{1}{2}", "1/2"]
    row = choose([f"\\boxed{{{answer}}}" for answer in answers], answer="50%")
    assert (row["answer"], row["correct"], row["agreement"]) == ("0.5", True, 0.6)


def test_the_checks_outvote_a_faulty_majority(choose):
    row = choose(["14 × 6 = 86\n\n\\boxed{86}"] * 2 + ["14 × 6 = 84\n\n\\boxed{84}"])
    assert row["picks"] == {"majority": 0, "best_of_n": 2, "weighted": 2}


def test_among_equal_scores_the_commoner_answer_wins(choose):
    solutions = ["3 × 4 = 12\n\nA: 12", "3 + 1 = 4\n\nA: 4", "Count on by one.\n\nA: 4"]
    assert choose(solutions, problem="From 3 and 4")["picks"]["best_of_n"] == 1


def test_neither_silence_nor_a_missing_answer_pays(choose, write):
    scores = [[None], [1.0], [0.8]]
    write("s.jsonl", [{"id": f"0/{i}", "scores": each} for i, each in enumerate(scores)])
    solutions = ["\\boxed{1}", "I am not at all sure how one might even begin to do this.", "A: 3"]
    assert choose(solutions, "--scorer file:s.jsonl")["picks"]["best_of_n"] == 2


@pytest.mark.parametrize(
    ("line", "marked", "winner"),
    [("I do not know.", "3", 2), ("Paris", "\\text{Rome}", 0), ("B", "C", 0), ("It is 4", "3", 0)],
)
def test_a_remark_has_no_vote_against_marked_values(choose, line, marked, winner):
    assert set(choose([line, line, f"\\boxed{{{marked}}}"])["picks"].values()) == {winner}


def test_the_scorer_never_sees_the_reference(choose):
    Path("spy.py").write_text(
        "import misstep\n"
        "class Spy:\n"
        "    info = misstep.ScorerInfo('spy')\n"
        "    def score(self, traces):\n"
        "        open('seen', 'w').write(repr(traces))\n"
        "        return [[1.0] * len(trace.steps) for trace in traces]\n"
    )
    assert choose(SOLUTIONS, "--scorer py:spy:Spy", answer="48151623")["correct"] is False
    seen = Path("seen").read_text()
    assert "Try 5" in seen and "48151623" not in seen


def test_without_references_the_choices_are_the_result(select, misstep, write):
    write("open.jsonl", [{"id": "a", "problem": "p", "solutions": SOLUTIONS}])
    assert select("open.jsonl")["accuracy"] is None
    assert "a/3  3  (50% agree)" in misstep("select open.jsonl").stdout


def test_a_column_can_say_which_are_right(select, write):
    write("graded.jsonl", [{**POOLS[0], "ok": [True, None, False, 0, "false", False]}])
    result = select("graded.jsonl --scorer column:reward --outcome-column ok")
    expected = {"mean": 1 / 6, "majority": 0, "best_of_n": 1, "weighted": 0, "oracle": 1}
    assert (result["accuracy"], result["undecided"]) == (expected, 1)


@pytest.mark.parametrize(("method", "index"), [("majority", 3), ("best-of-n", 0), ("weighted", 1)])
def test_writes_the_chosen_solution_as_it_came(misstep, read, method, index):
    misstep(f"select pools.jsonl --scorer column:reward --method {method} --limit 2 -o out.jsonl")
    first, second = read("out.jsonl")
    assert (first["solution"], second["solution_id"]) == (SOLUTIONS[index], f"1/{index}")
    assert first["correct"] is (method == "majority")
    assert f"Right answers: {int(method != 'weighted')} of 2" in misstep("score out.jsonl").stdout


def test_bad_rows_are_reported_and_empty_solutions_are_wrong(misstep, write, read):
    holed = {"id": "h", "problem": "p", "solutions": ["", "\\boxed{1}"], "answer": "1"}
    rivals = [{"problem": "q", "solution": "\\boxed{1}", "answer": answer} for answer in "12"]
    write("bad.jsonl", [holed, {"problem": "r"}, *rivals])
    run = misstep("select bad.jsonl --json -o out.jsonl", status=1)
    result = json.loads(run.stdout)
    assert (result["accuracy"]["mean"], result["bad_rows"], result["bad_solutions"]) == (0.5, 2, 1)
    assert "bad.jsonl:1: solution 1: 'solutions' is empty" in run.stderr
    assert "bad.jsonl:3: this problem has two reference answers" in run.stderr
    assert ["error" in row for row in read("out.jsonl")] == [False, True, True]


def test_resuming_gives_the_figures_of_an_unbroken_run(select, misstep, read):
    Path("flaky.py").write_text(
        "import os\n"
        "def score(problem, steps):\n"
        "    if problem == 'p5' and os.path.exists('broken'):\n"
        "        raise OSError('down')\n"
        "    open('calls', 'a').write('.')\n"
        f"    return [{SCORES}[int(steps[0][4])]] * 2\n"
    )
    Path("broken").touch()
    line = "pools.jsonl --scorer py:flaky:score -o out.jsonl"
    assert "--resume" in misstep(f"select {line}", status=2).stderr
    Path("broken").unlink()
    assert "--method" in misstep(f"select {line} --resume --method majority", status=2).stderr
    assert select(f"{line} --resume")["accuracy"] == pytest.approx(ACCURACY)
    assert (len(read("out.jsonl")), len(Path("calls").read_text())) == (8, 48)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method best", "use one of majority, best-of-n"),
        ("--method compare", "--judge MODEL"),
        ("-o pools.jsonl", "would write over"),
        ("-o - --json", "both write to standard output"),
        ("--scorer column:nothing", "the columns are"),
        ("--scorer column:answer,range=1", "LOW:HIGH"),
        ("--combine sum", "needs an --outcome-scorer"),
    ],
)
def test_refuses_wrong_settings(misstep, options, message):
    assert message in misstep(f"select pools.jsonl {options}", status=2).stderr


def test_agent_runs_keep_their_tools_and_results(misstep, write, read):
    def run(tool, result):
        call = {"id": "c", "function": {"name": "find", "arguments": "{}"}}
        messages = [
            {"role": "user", "content": "p"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": result},
        ]
        return {"id": 1, "messages": messages, "tools": [{"name": tool}]}

    rows = [run("find", "lost"), run("find", "found"), run("other", "lost")]
    write("runs.jsonl", [row | {"reward": r} for row, r in zip(rows, [0.1, 0.9, 0.5], strict=True)])
    misstep("score runs.jsonl --scorer column:reward -o scored.jsonl")
    misstep("select scored.jsonl --method best-of-n -o chosen.jsonl")
    same_tools, other = read("chosen.jsonl")
    assert [[one["score"] for one in row["pool"]] for row in (same_tools, other)] == [
        [0.1, 0.9],
        [0.5],
    ]
    assert same_tools["run"]["steps"][0]["calls"][0]["result"]["text"] == "found"
