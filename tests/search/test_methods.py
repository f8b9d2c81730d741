"""Each method on scripted policies, against numbers worked out beforehand."""

import math

import pytest

from misstep.data.answers.correctness import AnswerGroups
from misstep.data.answers.extraction import final_answer
from misstep.search.mcts import selection_value
from misstep.search.methods import draw_weights, resample
from misstep.search.ranking import Ballot


def box(answer, words=""):
    return rf"{words}\boxed{{{answer}}}"


def states(row):
    return {node["text"]: node["state"] for node in row["tree"]}


def prefixes(search):
    return [[step.text for step in request.trace.steps] for request in search.policy.requests]


@pytest.mark.parametrize(
    ("method", "answer", "agreement"),
    [("best-of-n", "7", 1 / 6), ("majority", "3", 3 / 6), ("weighted", "5", 2 / 6)],
)
def test_three_rules_choose_three_answers(search, in_turn, looked_up, method, answer, agreement):
    texts = [box(a, f"{i}: ") for i, a in enumerate([7, 5, 5, 3, 3, 3])]
    scorer = looked_up(dict(zip(texts, [0.9, 0.6, 0.5, 0.1, 0.1, 0.1], strict=True)))
    row = search(in_turn({"": texts}), method, scorer, n=6, answer="5")
    assert (row["answer"], row["agreement"]) == (answer, pytest.approx(agreement))
    assert [point["n"] for point in row["curve"]] == [1, 2, 4, 6]
    assert row["curve"][-1] == {"n": 6, "tokens": row["tokens"], "correct": answer == "5"}


def test_votes_compare_answers_as_mathematics(search, in_turn):
    texts = [box(3), box(3, "So "), box(r"\frac{1}{2}"), box("0.5"), box(r"50\%")]
    row = search(in_turn({"": texts}), "majority", n=5)
    assert (row["answer"], row["agreement"]) == (r"\frac{1}{2}", 0.6)


def test_a_ballot_tells_near_numbers_apart_and_gives_no_answer_no_vote():
    answers = ["0.0000001", None, None, "0.0000004", "1,000", "1000.0", "0.333333", "1/3"]
    groups = list(map(AnswerGroups("").of, answers))
    assert groups == [0, None, None, 1, 2, 2, 3, 3]
    assert Ballot(groups, [1] * 8).most_voted() == 4


def test_an_unfinished_sample_has_no_vote_and_does_not_agree(search, in_turn):
    policy = in_turn({"": ["So 4.", "So 4.", "So 4.", box(5)], "So 4.": ["So 4."]})
    row = search(policy, "majority", n=4, max_steps=3)
    assert (row["answer"], row["finished"], row["agreement"]) == ("5", True, 0.25)


FORKS = {"": ["a", "c", "b", "d"], **{step: [box(step)] for step in "abcd"}}
FORK_SCORES = {"a": 0.9, "b": 0.8, "c": 0.3, "d": 0.4} | {box(step): 1.0 for step in "abcd"}


def test_a_beam_keeps_the_best_overall_and_dvts_the_best_of_each_subtree(
    search, in_turn, looked_up
):
    for method, kept in (("beam", "ab"), ("dvts", "ad")):
        row = search(in_turn(FORKS), method, looked_up(FORK_SCORES), n=4, width=2)
        assert sorted(prefixes(search)[4:]) == [[step] for step in kept for _ in range(2)]
        assert {step for step in "abcd" if states(row)[step] == "pruned"} == {*"abcd"} - {*kept}
        assert (row["steps"], row["score"]) == (["a", box("a")], 0.9)


def test_a_beam_samples_n_a_round_among_a_quarter_as_many_survivors(search):
    counter = iter(range(10**6))
    search(lambda _, steps: f"idea {next(counter)}", "beam", n=16, max_steps=3)
    rounds = [[request.trace.steps for request in batch] for batch in search.policy.batches]
    assert [(len(each), len(set(each))) for each in rounds] == [(16, 1), (16, 4), (16, 4)]


def test_a_step_drawn_twice_takes_one_place_in_the_beam(search, in_turn, looked_up):
    script = FORKS | {"": ["a", "a", "a", "b"]}
    search(in_turn(script), "beam", looked_up(FORK_SCORES), n=4, width=2)
    assert sorted(prefixes(search)[4:]) == [["a"], ["a"], ["b"], ["b"]]


def test_a_refuted_step_gets_no_samples_while_a_clean_one_is_left(search, in_turn):
    script = {"": ["14 × 6 = 86", "14 × 6 = 84"], "14 × 6 = 84": [box(84)]}
    assert search(in_turn(script), "beam", n=8)["answer"] == "84"
    assert prefixes(search)[8:] == [["14 × 6 = 84"]] * 8


def test_a_beam_does_not_favour_ending_early(search, in_turn, looked_up):
    script = {"": [box(1), "a", "b", "c"], **{step: [box(2)] for step in "abc"}}
    row = search(in_turn(script), "beam", looked_up({}), n=4, width=2)
    assert (row["answer"], row["agreement"]) == ("2", 0.75)


def test_particles_are_drawn_by_their_odds():
    weights = draw_weights([0.8, 0.5, 0.2])
    assert weights == pytest.approx([0.7619, 0.1905, 0.0476], abs=5e-5)
    assert resample(weights, [0.1, 0.5, 0.9]) == [0, 0, 1]
    assert draw_weights([0.0, 0.0]) == [0.5, 0.5]


def test_particles_move_to_the_better_step(search, in_turn, looked_up):
    scores = FORK_SCORES | {"a": 0.9, "c": 0.5}
    search(in_turn(FORKS | {"": ["a", "c"]}), "particles", looked_up(scores), n=400)
    assert prefixes(search)[400:].count(["a"]) / 400 == pytest.approx(0.9, abs=0.04)


def test_the_selection_value_of_mcts():
    value = selection_value(1.5, 0.8, 2, 10, alpha=0.5, c=2)
    assert value == pytest.approx((1.5 + 0.5 * 0.8) / 2 + 2 * math.sqrt(math.log(10) / 2))


def test_mcts_visits_new_children_best_first_until_n_have_finished(search, in_turn, looked_up):
    row = search(in_turn(FORKS), "mcts", looked_up(FORK_SCORES), n=3)
    assert prefixes(search)[4:] == [["a"], ["b"], ["d"]]
    assert sum(node["state"] == "finished" for node in row["tree"]) == 3
    assert row["answer"] == "a"


def test_mcts_follows_returns_when_the_prior_misleads(search, looked_up):
    counter = iter(range(10**6))

    def policy(problem, steps):
        turn = next(counter)
        return (
            box(steps[0], f"{turn} ")
            if len(steps) == 2
            else "ab"[turn % 2] + "'" * turn * len(steps)
        )

    def scorer(problem, steps):
        return [{"a": 0.9, "b": 0.6}[steps[0]], 1.0, {"a": 0.1, "b": 0.6}[steps[0]]][: len(steps)]

    row = search(policy, "mcts", scorer, n=5, alpha=0.0, exploration=0.0)
    visits = {node["text"]: node["visits"] for node in row["tree"] if node["parent"] is None}
    assert (visits["a"], row["answer"]) == (1, "b")
    assert visits["b"] >= 4


def test_mcts_can_value_leaves_by_the_scorer_and_stop_branches(search, in_turn, looked_up):
    scorer = looked_up(FORK_SCORES)
    row = search(in_turn(FORKS), "mcts", scorer, n=4, leaf_value="scorer", prune_below=0.5)
    assert {request.steps for request in search.policy.requests} == {1}
    assert {*map(tuple, prefixes(search))} == {(), ("a",), ("b",)}
    assert (row["answer"], states(row)["c"], states(row)["d"]) == ("a", "pruned", "pruned")
    row = search(in_turn(FORKS), "mcts", scorer, prune_below=0.95)
    assert (row["finished"], row["stopped"], row["steps"]) == (False, "pruned", ["a"])


def test_revise_goes_back_and_says_why(search, in_turn):
    script = {
        "": ["1 + 2 = 3"],
        "1 + 2 = 3": ["3 + 3 = 7", "3 + 3 = 6"],
        "3 + 3 = 6": [r"6 * 4 = 24, so \boxed{24}"],
    }
    row = search(in_turn(script), "revise", n=1)
    assert [node["status"] for node in row["tree"]] == ["ok", "fault", "ok", "ok"]
    assert (row["answer"], len(row["steps"]), states(row)["3 + 3 = 7"]) == ("24", 3, "pruned")
    told = [request.feedback for request in search.policy.requests]
    assert [bool(each) for each in told] == [False, False, True, False]
    assert "3 + 3 is 6, not 7" in told[2]
    assert row["tree"][1]["feedback"] == told[2]


def test_revise_goes_back_to_an_earlier_step_that_a_later_one_shows_wrong(search, in_turn):
    def scorer(problem, steps):
        return [float(not (step == "a" and len(steps) > 1)) for step in steps]

    row = search(in_turn(FORKS), "revise", scorer, n=1)
    assert (prefixes(search), row["answer"]) == ([[], ["a"], [], ["c"]], "c")


def test_revise_stops_at_its_limit_and_still_finishes(search, in_turn):
    script = {"": ["3 + 3 = 7"], "3 + 3 = 7": [box(7)]}
    row = search(in_turn(script), "revise", n=2, revisions=3)
    assert prefixes(search) == [[]] * 8 + [["3 + 3 = 7"]]
    assert (row["answer"], row["score"]) == ("7", 0.0)


@pytest.mark.parametrize(
    ("firsts", "calls", "answer"),
    [
        ([box(1), rf"1 + 1 = 2, so {box(2)}", rf"14 + 6 = 20, so {box(20)}", box(3)], 3, "20"),
        ([box(1), box(2), box(2), box(3)], 4, "2"),
    ],
)
def test_revise_tries_again_after_a_guess(search, in_turn, firsts, calls, answer):
    row = search(in_turn({"": firsts}), "revise", n=4, problem="Add 14 and 6.")
    assert (len(search.policy.requests), row["answer"]) == (calls, answer)


def test_steps_agree_by_their_result_and_a_slip_counts_for_its_plan(search, in_turn):
    wrong_plan, right_plan = "41 * 6 = 246", "So 41 + 96 = 137."
    script = {
        "": [wrong_plan, wrong_plan, "41 + 96 = 51", "Then 41 + 96 = 127", right_plan],
        wrong_plan: [box(246)],
        right_plan: [box(137)],
    }
    row = search(in_turn(script), "beam", n=5, width=5, problem="41, then 96 more, then 6 times.")
    assert row["answer"] == "137"


@pytest.mark.parametrize(
    "remark", ["I do not know.", "Step 1: Let me think.", "**Step 2.** I give up"]
)
def test_a_remark_is_no_answer(remark):
    assert final_answer(remark) is None
    assert final_answer("Step 1: It makes 12.\n\nStep 2: That is all.") == "12"


@pytest.mark.parametrize("method", ["best-of-n", "weighted"])
def test_no_score_loses_to_judged_prose_and_to_work_on_a_problem_without_numbers(
    search, in_turn, looked_up, method
):
    guess, prose, work = box("x"), box("y", "By symmetry, "), box(84, "14 × 6 = 84, so ")
    scorer = looked_up({prose: 1.0})
    assert search(in_turn({"": [guess, prose]}), method, scorer, n=2)["answer"] == "y"
    assert search(in_turn({"": [guess, work]}), method, n=2, problem="Q1")["answer"] == "84"


def test_a_round_of_only_faults_is_sampled_again_at_most_twice(search, in_turn):
    slip, right = "14 × 6 = 86", "14 × 6 = 84"
    script = {"": [slip] * 7 + [right], slip: ["86 + 1 = 88"], "86 + 1 = 88": [box(88)]}
    row = search(in_turn(script | {right: [box(84)]}), "beam", n=4)
    assert (row["answer"], prefixes(search)) == ("84", [[]] * 8 + [[right]] * 4)
    row = search(in_turn(script | {"": [slip]}), "beam", n=4)
    assert (row["answer"], [len(each) for each in prefixes(search)]) == (
        "88",
        [0] * 12 + [1] * 4 + [2] * 4,
    )
