import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st


def row(id, marks, problem=None):
    steps = [f"{id} step {number}" for number in range(len(marks))]
    labels = [{"+": True, "-": False, "=": "neutral", "?": None}[mark] for mark in marks]
    return {"id": id, "prompt": problem or f"About {id}", "completions": steps, "labels": labels}


@pytest.fixture
def agree(misstep, write):
    def run(*files, status=0):
        names = [f"{letter}.jsonl" for letter in "abc"[: len(files)]]
        for name, rows in zip(names, files, strict=True):
            write(name, rows)
        run.table = misstep(["agreement", *names], status).output
        return status == 2 or json.loads(misstep(["agreement", *names, "--json"], status).stdout)

    return run


def test_cohens_kappa_for_two(agree):
    marks = ["++"] * 20 + ["+-"] * 5 + ["-+"] * 10 + ["--"] * 15
    result = agree(*([row(n, both[side]) for n, both in enumerate(marks)] for side in (0, 1)))
    assert (result["statistic"], result["kappa"]) == ("cohen", pytest.approx(0.4))
    assert result["pairs"][0]["confusion"] == [[20, 5], [10, 15]]
    assert result["first_error_agreement"] == pytest.approx(0.7)
    low, high = result["intervals"]["kappa"]
    assert 0.1 < low < 0.2 and 0.6 < high < 0.7  # the usual standard error is 0.127
    assert "Cohen's kappa" in agree.table and "0.400" in agree.table


def test_copies_of_a_problem_do_not_narrow_the_interval(agree):
    def interval(copies):
        files = (
            [row(f"{n}-{c}", m, f"P{n}") for n, m in enumerate(marks) for c in range(copies)]
            for marks in ("++--+-", "+---++")
        )
        return agree(*files)["intervals"]["kappa"]

    assert interval(10) == pytest.approx(interval(1))


def test_fleiss_for_three_with_a_missing_trace(agree):
    result = agree(
        [row("x", "+-"), row("y", "+")], [row("y", "+"), row("x", "++")], [row("x", "+-")]
    )
    # Units ++ +, - + -, + +: observed (1 + 1/3 + 1)/3, and 7/9 of a unit's ratings are good.
    chance = (7 / 9) ** 2 + (2 / 9) ** 2
    assert result["statistic"] == "fleiss"
    assert result["kappa"] == pytest.approx((7 / 9 - chance) / (1 - chance))
    assert result["krippendorff_alpha"] == pytest.approx(1 - 7 * 2 / 24)
    assert result["first_error_agreement"] == pytest.approx((1 / 3 + 1) / 2)
    assert [pair["steps"] for pair in result["pairs"]] == [3, 2, 2]


def test_layouts_mix_and_only_steps_that_both_labelled_count(agree):
    steps = row("x", "+++")["completions"]
    first_error = {"id": "x", "problem": "Worded otherwise", "steps": steps, "label": 1}
    soft = row("x", "+++") | {"labels": [0.9, 0.25, 0.0]}
    for other in (first_error, row("x", "+-"), {"id": "x", "labels": [1, 0]}):
        result = agree([other], [soft])
        assert (result["steps"], result["kappa"], result["first_error_agreement"]) == (2, 1, 1)
    assert agree([row("x", "++")], [soft])["first_error_agreement"] == 0
    assert agree([row("x", "+")], [soft])["first_error_agreement"] is None
    assert agree([row("x", "++")], [row("x", "+++")])["first_error_agreement"] == 1


def test_the_keys_of_the_page_are_labels_in_a_file(agree):
    typed = row("x", "+++") | {"labels": ["+", "=", "-"]}
    result = agree([typed], [typed | {"labels": [1, 0, -1]}])
    assert (result["steps"], len(result["categories"]), result["kappa"]) == (3, 3, 1)


def test_neutral_counts_only_if_all_know_it(agree):
    rated = [row("x", "+=-")]
    result = agree(rated, [row("x", "++-")])
    assert (result["categories"], result["kappa"]) == (["good", "wrong"], 1)
    result = agree(rated, [row("x", "+++") | {"labels": [1, 1, -1]}])
    assert (result["kappa"], result["error_kappa"]) == (pytest.approx(0.5), 1)


@settings(
    derandomize=True,
    max_examples=15,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(*[st.sampled_from([1, 0, -1])] * 2), max_size=8), st.booleans())
def test_0_is_neutral_in_every_row_of_a_file_with_minus_1(agree, pairs, is_bare):
    pairs = [(0, 0), (-1, -1), *pairs]
    one, other = (
        [({"id": n} if is_bare else row(n, "+")) | {"labels": [x]} for n, x in enumerate(side)]
        for side in zip(*pairs, strict=True)
    )
    expected = [[pairs.count((a, b)) for b in (1, 0, -1)] for a in (1, 0, -1)]
    assert agree(one, other[::-1])["pairs"][0]["confusion"] == expected


def test_the_scale_is_that_of_the_named_column(misstep, write):
    bare = [{"id": "x", "mine": [1, 0], "labels": [-1, -1]}, {"id": "y", "mine": [-1]}]
    write("a.jsonl", bare)
    write("b.jsonl", [row(one["id"], "+" * len(one["mine"])) | one for one in bare])
    result = json.loads(misstep("agreement a.jsonl b.jsonl --label-column mine --json").stdout)
    assert result["pairs"][0]["confusion"] == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_rows_number_is_not_its_id(agree):
    def rows(*marked):
        return [
            {"prompt": problem, "completions": list("stu"[: len(marks)]), "labels": marks}
            for problem, marks in marked
        ]

    result = agree(rows(("p", [1]), ("q", [0])), rows(("other", [0]), ("q", [0])))
    assert (result["traces"], result["raters"][0]["left_out"]) == (1, {"unmatched": 1})
    result = agree(rows(("p", [1, 0, 0]), ("q", [0, 1])), rows(("q", [0]), ("p", [1, 0])))
    assert (result["steps"], result["kappa"]) == (3, 1)


def test_labels_by_message_find_their_steps(agree):
    turns = [{"role": role, "content": role} for role in ("user", "assistant") * 2]
    run = {"id": "r", "messages": turns, "step_labels": {"1": 1, "3": -1}}
    bare = {"id": "r", "step_labels": {"3": -1, "1": 0}}
    assert agree([bare], [run])["pairs"][0]["confusion"] == [[0, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert agree([bare], [bare])["first_error_agreement"] == 1


def test_rows_without_ids_match_by_text_in_any_order(agree):
    rows = [{k: v for k, v in row(*each).items() if k != "id"} for each in ("x+", "y-", "z+")]
    assert agree(rows, rows[::-1])["kappa"] == 1
    terse = [
        {"prompt": problem, "completions": ["Yes."], "labels": [problem == "p"]} for problem in "pq"
    ]
    assert agree(terse, terse[::-1])["kappa"] == 1


def test_repeats_other_steps_and_strangers_are_counted(agree):
    shared_id = row("w", "-") | {"id": "x"}
    one = [row("x", "+"), row("x", "-"), shared_id, row("y", "+"), row("z", "+"), row("u", "?")]
    result = agree(one, [shared_id, row("x", "+"), row("y", "+") | {"completions": ["Other."]}])
    assert (result["traces"], result["kappa"]) == (2, 1)
    left_out = {"repeated": 1, "other_steps": 1, "unmatched": 1, "unlabelled": 1}
    assert result["raters"][0]["left_out"] == left_out


def test_undefined_kappa_is_null(agree):
    result = agree([row("x", "++")], [row("x", "++")])
    assert (result["kappa"], result["step_agreement"]) == (None, 1)
    assert result["intervals"]["step_agreement"] is None and "undefined" in agree.table


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([[row("x", "+")]], "needs two raters"),
        ([[row("x", "+")], [row("y", "+")]], "no step was labelled by two of a, b"),
        ([[row("x", "+?")], [row("x", "?+")]], "no step was labelled by two"),
        ([[row("x", "+")], [row("y", "+") | {"id": "x"}]], "have different steps"),
        ([[row("x", "+")], [{"problem": "P", "steps": ["s"]}]], "b.jsonl: no readable row has"),
    ],
)
def test_refusals(agree, files, message):
    agree(*files, status=2)
    assert message in agree.table


def test_a_bad_row_is_named_and_the_rest_compared(agree, misstep):
    result = agree([row("x", "+-")], [row("x", "+-"), row("y", "+") | {"labels": [7]}], status=1)
    assert result["kappa"] == 1 and "b.jsonl:2" in agree.table
    piped = misstep("agreement - a.jsonl --json", stdin=Path("a.jsonl").read_text())
    assert json.loads(piped.stdout)["kappa"] == 1
