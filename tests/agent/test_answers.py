"""Where a run's final answer is, and where it is not."""

import pytest

import misstep
from misstep.data.answers.correctness import is_correct
from misstep.data.answers.extraction import trace_answer
from misstep.search.pools import ScoredPool

MOVE = ("move", {"speed": 1}, "The answer is 2")


@pytest.mark.parametrize(
    ("turns", "answer"),
    [
        ([MOVE, "Done."], "Done."),
        ([MOVE], None),
        ([("note", {"text": "The answer is 1"}, "ok")], None),
        (["I try 1 first.", MOVE, "It went 40 metres."], "40"),
        ([MOVE, "The answer is Paris.", "TERMINATE"], "Paris"),
        ([MOVE, ("final_answer", {"answer": "St. Louis", "confidence": 1}, None)], "St. Louis"),
        ([MOVE, ("submit", {"value": 1.5}, None)], "1.5"),
        ([MOVE, ("finish", {"speed": 1, "turns": 2}, None)], None),
        ([("finish", {"answer": 1}, "Error: invalid"), "So it is 3."], "3"),
    ],
)
def test_the_answer_is_in_the_last_prose_or_a_finishing_call(run, turns, answer):
    trace = run(*turns).trace
    assert trace_answer(trace) == answer
    assert not is_correct(trace, "1")


@pytest.mark.parametrize(
    "ending", ["Action: Finish[Paris]", "Action: Final Answer\nAction Input: Paris"]
)
def test_react_finishes_in_its_text(ending):
    text = f"Thought: Look.\nAction: Search[1999]\nObservation: x\nThought: In 1999.\n{ending}"
    assert is_correct(misstep.score("Where?", text).trace, "Paris")


def test_arguments_get_no_vote(run):
    assert (
        ScoredPool.of([run(MOVE), run(MOVE), run(MOVE, "It is 5.")], (0, 1)).picks()["majority"]
        == 2
    )
