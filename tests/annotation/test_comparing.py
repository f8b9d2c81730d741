import json

import pytest

from misstep.data.records import ReadOptions
from misstep.training.prm.config import TrainOptions
from misstep.training.prm.examples import make_examples, read_corpus


@pytest.fixture(autouse=True)
def rivals(folder, write):
    ends = {"x": ["good", "then"], "y": ["bad", "later"]}
    rows = [{"id": i, "problem": "P", "steps": ["start", *steps]} for i, steps in ends.items()]
    write("in.jsonl", [*rows, {"problem": "alone", "steps": ["good"]}])


def key_for(person, word):
    return "+" if word in json.dumps(person.task["sides"][0]) else "-"


@pytest.mark.parametrize(
    ("level", "prompt", "chosen", "steps"),
    [("trace", "P\n\n", "start\n\ngood\n\nthen", 3), ("step", "P\n\nstart\n\n", "good", 2)],
)
def test_pairs_come_in_random_order_and_train(serve, exported, level, prompt, chosen, steps):
    join = serve(f"in.jsonl --pairs {level} --annotators 30")
    people = [join(f"p{number}") for number in range(30)]
    assert ("later" in people[0].text) == (level == "trace")
    assert {key_for(one, "good") for one in people} == {"+", "-"}
    for one in people:
        assert one.do(key_for(one, "good")).task is None
    [row] = exported(f"--pairs {level}")
    assert (row["prompt"], row["chosen"], row["rejected_id"]) == (prompt, chosen, "y")
    corpus = read_corpus(["out.jsonl"], ReadOptions(), TrainOptions(base="unused"), print)
    [example], _ = make_examples(corpus.traces, f"{level}-pairs", TrainOptions(base="unused"))
    assert [trace.steps[1].text for trace in example.traces] == ["good", "bad"]
    assert len(example.traces[0].steps) == steps


def test_a_tie_is_no_pair_and_an_adjudicator_may_overrule(serve, exported, misstep):
    join = serve("in.jsonl --pairs step --adjudicator cy")
    join("ada").do("=")
    assert exported("--pairs step") == []
    bo = join("bo")
    bo.do(key_for(bo, "good"))
    assert json.loads(misstep("agreement in.step-pairs.sqlite --json").stdout)["kappa"] == 0
    cy = join("cy").do("disputes")
    assert cy.task["votes"][1]["ratings"] == [1 if key_for(cy, "good") == "+" else -1]
    cy.do(key_for(cy, "bad"), note="on reflection")
    [row] = exported("--format chat", "in.step-pairs.sqlite")
    assert row["chosen"] == [{"role": "assistant", "content": "start\n\nbad"}]
    assert (row["decided_by"], row["notes"]) == ("adjudicator", "cy: on reflection")


def test_stated_pairs_stay_pairs_and_serve_for_practice(serve, write):
    write("p.jsonl", [{"prompt": "Q", "chosen": f"good {n}", "rejected": f"bad {n}"} for n in "12"])
    join = serve("p.jsonl --pairs trace --practice p.jsonl")
    ada = join("ada")
    assert "2 pairs" in join.said and "chosen" not in ada.text
    assert ada.do(key_for(ada, "good")).task["isRight"]
    assert not ada.do("next").do(key_for(ada, "bad")).task["isRight"]


def test_turns_of_runs_are_compared_without_their_results(
    serve, write, agent_run, exported, misstep
):
    write("in.jsonl", [agent_run("x", "Paris"), agent_run("y", "Rome")])
    assert "--pairs step" in misstep("annotate in.jsonl --pairs trace", 2).stderr
    ada = serve("in.jsonl --pairs step")("ada")
    assert "first finding" in ada.text and "second finding" not in ada.text
    ada.do(key_for(ada, "Rome"))
    [row] = exported("--pairs step")
    assert row["chosen"][0]["tool_calls"][0]["function"]["arguments"] == {"query": "Rome"}
    assert row["prompt"][-1]["content"] == "first finding"


def test_the_closest_pair_comes_first(serve, write):
    scores = {"far": (0.9, 0.1), "near": (0.9, 0.8)}
    rows = [(f"{p}{n}", p, score) for p, both in scores.items() for n, score in enumerate(both)]
    write("in.jsonl", [{"id": i, "problem": p, "steps": [i]} for i, p, _ in rows])
    write("scores.jsonl", [{"id": i, "scores": [score]} for i, _, score in rows])
    assert serve("in.jsonl --pairs trace --scorer file:scores.jsonl")("ada").problem == "near"
