import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep.app.annotation.actions import RELEASE_AFTER_SECONDS
from misstep.data.layouts.labels import Neutral
from misstep.data.reader import read_examples
from misstep.data.records import ReadOptions
from misstep.training.annotation.export import majority
from misstep.training.annotation.store import AnnotationItem


def test_nothing_beyond_the_step_is_sent(serve, write):
    row = {"id": "hidden-id", "problem": "P", "steps": ["one", "hidden-two", "hidden-three"]}
    write("in.jsonl", [row | {"answer": "hidden-answer", "label": 2, "source": "hidden-field"}])
    write("scores.jsonl", [{"id": "hidden-id", "scores": [0.4321, 0.4321, 0.4321]}])
    join = serve("in.jsonl --scorer file:scores.jsonl")
    join("bo").do("= -", note="hidden-note")
    ada = join("ada")
    assert "hidden" not in ada.text and "0.4321" not in ada.text
    assert ada.task["ratings"] == [] and not {"known", "votes"} & set(ada.task)
    assert "hidden-" not in join.client.get("/").text
    assert ada.do("+").text.count("hidden") == 1 and "hidden-two" in ada.text


def test_equal_traces_are_said_to_be_merged(misstep, write):
    write("twins.jsonl", [{"id": n, "problem": "p", "steps": [f"s{n % 2}"]} for n in range(5)])
    assert "asked about once, which saves 3" in misstep("annotate twins.jsonl --dry-run").stdout


def test_the_rest_is_neutral_after_an_error(serve, exported, misstep):
    ada = serve()("ada").do("+").do("-", note="a slip")
    assert ada.problem == "Second?" and ada.view["previous"]["restNeutral"]
    assert ada.do("= +").task is None
    first, second = exported()
    assert (first["id"], first["prompt"], first["labels"]) == ("a", "First?", [True, False, True])
    assert (first["neutral"], first["judged"]) == ([False, False, True], [True, True, False])
    assert first["reasons"] == ["", "ada: a slip", ""]
    assert (second["neutral"], second["annotators"]) == ([True, False], ["ada"])
    assert isinstance(list(read_examples("out.jsonl"))[1].example.labels[0], Neutral)
    [file] = json.loads(misstep("evaluate out.jsonl --json").stdout)["files"]
    assert (file["flawed"], file["clean"]) == (1, 1)
    assert [row["label"] for row in exported("--format processbench")] == [1, -1]


def test_steps_that_nobody_judged_are_unlabelled_for_every_reader(serve, exported, misstep):
    serve()("ada").do("= - + +")
    rows = exported()
    misstep("annotate in.jsonl --export rated.jsonl --format prm800k")
    misstep("label out.jsonl --method given --format prm800k -o copied.jsonl")
    misstep("label out.jsonl --method given -o out.parquet")
    misstep("score out.jsonl -o scored.jsonl")
    for name in ("out.jsonl", "out.parquet", "rated.jsonl", "copied.jsonl", "scored.jsonl"):
        assert next(read_examples(name)).example.labels == (1, 0, None), name
    named = read_examples("out.jsonl", ReadOptions(label_column="labels"))
    assert next(named).example.labels == (1, 0, None)
    for name in ("out.jsonl", "out.parquet"):
        misstep(f"label {name} --method given -o from-{name}.jsonl")
        assert list(map(json.loads, Path(f"from-{name}.jsonl").read_bytes().splitlines())) == rows


def test_a_run_goes_on_after_an_error_and_shows_results_once_judged(
    serve, write, agent_run, exported
):
    write("in.jsonl", [agent_run("r")])
    ada = serve()("ada")
    assert ada.task["steps"][0]["text"][0]["kind"] == "call" and "finding" not in ada.text
    assert "first finding" in ada.do("-").text and "second finding" not in ada.text
    ada.do("+ =")
    assert exported()[0]["labels"] == [False, True, True]
    [read], [source] = read_examples("out.jsonl"), read_examples("in.jsonl")
    assert read.example.trace.steps[1].calls == source.example.trace.steps[1].calls


def test_undo_goes_back_through_traces_and_skips(serve, exported):
    ada = serve()("ada").do("undo", status=409)
    ada.do("+").do("-", note="hasty").do("skip")
    assert ada.task is None and ada.do("undo").problem == "Second?"
    assert (ada.do("undo").problem, ada.task["ratings"]) == ("First?", [1])
    assert ada.reply["note"] == "hasty"
    assert ada.do("+ +").problem == "Second?"
    assert [row["labels"] for row in exported()] == [[True, True, True]]


def test_a_repeated_or_stale_request_writes_nothing(serve):
    join = serve()
    ada, other_tab, bo = join("ada"), join(" ADA "), join("bo")
    ada.do("+")
    assert other_tab.do("-", status=409).task["ratings"] == [1]
    bo.view = ada.view
    assert bo.do("-", status=409).task["ratings"] == []
    assert ada.look().task["ratings"] == [1]


def test_three_get_each_trace_and_abandoned_ones_come_back(serve, clock, exported):
    join = serve()
    people = [join(name) for name in "pqrs"]
    assert [one.problem for one in people] == ["First?"] * 3 + ["Second?"]
    people[0].do("-"), people[1].do("+")
    clock.now += RELEASE_AFTER_SECONDS - 1
    people[2].do("+")
    assert join("t").problem == "Second?"
    clock.now += 2
    assert [join(name).problem for name in "uv"] == ["First?", "Second?"]
    people[1].do("+ +"), people[2].do("+ +")  # what a latecomer had begun still counts
    assert exported()[0]["annotators"] == ["p", "q", "r"]


def test_a_skipped_trace_goes_to_someone_else(serve):
    join = serve("in.jsonl --annotators 1")
    assert join("ada").do("skip").problem == "Second?"
    assert join("bo").problem == "First?"


def test_an_adjudicator_rules_only_where_they_differ(serve, exported, misstep):
    join = serve("in.jsonl --annotators 2 --adjudicator Cy")
    ada, bo = join("ada").do("+").do("-", note="why"), join("bo").do("+ + -")
    ada.do("disputes", status=409)
    assert exported() == []
    ada.do("+ +"), bo.do("+ +")
    cy = join("cy").do("disputes")
    assert (cy.view["disputes"], cy.task["ratings"]) == (1, [1])
    assert [vote["ratings"] for vote in cy.task["votes"]] == [[1, -1], [1, 1]]
    assert cy.task["votes"][0]["notes"] == ["", "why"] and "a three" not in cy.text
    ada.do("undo undo").do("undo", status=409).do("+ +")
    assert cy.do("- undo").task["ratings"] == [1]
    assert cy.do("= -").task is None and cy.view["disputes"] == 0
    first, second = exported()
    assert (first["labels"], first["decided_by"]) == ([True, True, False], "adjudicator")
    assert (first["annotators"], second["decided_by"]) == (["ada", "bo", "cy"], "majority")
    assert exported("--only ADA")[0]["labels"] == [True, False, True]
    assert "ada, bo" in misstep("annotate in.jsonl --export x.jsonl --only cy", 2).stderr


def test_a_store_and_its_exports_agree_alike(serve, misstep):
    join = serve()
    join("ada").do("- + ="), join("bo").do("- + -")
    for name in ("ada", "bo"):
        misstep(f"annotate in.labels.sqlite --export {name}.jsonl --only {name}")
    stored = json.loads(misstep("agreement in.labels.sqlite --json").stdout)
    assert stored == json.loads(misstep("agreement ada.jsonl bo.jsonl --json").stdout)
    assert (stored["steps"], stored["first_error_agreement"]) == (3, 0.5)
    assert stored["kappa"] == pytest.approx(0.5)  # 2/3 observed, 1/3 by chance


def test_practice_gives_feedback_and_is_not_exported(serve, write, exported):
    steps = ["fine", "wrong", "never shown"]
    write("known.jsonl", [{"problem": f"K{n}", "steps": steps, "label": 1} for n in range(7)])
    ada = serve("in.jsonl --practice known.jsonl")("ada")
    assert ada.view["queue"] == "practice" and "known" not in ada.task
    assert (ada.do("+ +").task["known"], ada.task["isRight"]) == ([1, -1], False)
    assert "never shown" not in ada.do("undo", status=409).text
    assert (ada.do("next -").task["known"], ada.task["isRight"]) == ([1, -1], False)
    ada.do("next = - " * 3)
    assert ada.view["round"] == {"results": [0, 0, 1, 1, 1], "size": 5, "hasMore": True}
    assert ada.do("next").view["round"]["results"] == []
    assert ada.do("work").problem == "First?"
    ada.do("-")
    assert [row["id"] for row in exported()] == ["a"]


def test_practice_reads_0_as_neutral_if_any_row_has_minus_1(serve, write):
    rows = {"clean": [1, 0], "flawed": [0, -1]}
    write("known.jsonl", [{"problem": p, "steps": ["x", "y"], "labels": rows[p]} for p in rows])
    ada = serve("in.jsonl --practice known.jsonl")("ada")
    known = [(ada.problem, ada.do("+ +").task["known"])]
    known.append((ada.do("next").problem, ada.do("+ +").task["known"]))
    assert dict(known) == rows


def test_no_one_labels_what_they_practised_on(serve):
    ada = serve("in.jsonl --practice in.jsonl")("ada")
    practised = ada.problem
    assert ada.do("- work").problem != practised
    assert ada.do("-").task is None


def test_the_least_sure_come_first(serve, write):
    scores = {"sure": [0.99, 0.9], "late": [0.01, 0.5], "close": [0.9, 0.45], "fair": [0.7, 1]}
    write("in.jsonl", [{"id": i, "problem": i, "steps": ["x", "y"]} for i in ("none", *scores)])
    write("scores.jsonl", [{"id": i, "scores": values} for i, values in scores.items()])
    serve("in.jsonl --scorer file:scores.jsonl")
    ada = serve("in.labels.sqlite")("ada")
    order = [ada.problem, *(ada.do("-").problem for _ in scores)]
    assert order == ["close", "fair", "sure", "late", "none"]


def _item(steps, is_agent_run):
    return AnnotationItem(sides=[{"steps": [{}] * steps, "is_agent_run": is_agent_run}])


@pytest.mark.parametrize(
    ("votes", "is_run", "expected"),
    [
        ([[1, -1], [0, -1], [0, 1, 1]], False, [0, -1]),
        ([[-1], [1, 0, 1], [1, 1, 1]], False, [1, 1, 1]),
        ([[-1], [1, -1], [1, 1, 1]], False, None),
        ([[-1, 1, 0], [1, -1, 0], [-1, 1, 1]], True, [-1, 1, 0]),
        ([[-1, 1, 0], [1, 1, 0]], True, None),
    ],
)
def test_majority(votes, is_run, expected):
    assert majority(_item(3, is_run), votes) == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([1, 0, -1]), min_size=4, max_size=4), min_size=1),
    st.booleans(),
)
def test_more_than_half_always_prevail(ballots, is_run):
    votes = [b if is_run or -1 not in b else b[: b.index(-1) + 1] for b in ballots]
    assert majority(_item(4, is_run), [*votes[1:], *[votes[0]] * len(votes)]) == votes[0]
