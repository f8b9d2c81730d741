"""Judges that compare, against a scripted server."""

import json
import re
from collections import Counter
from pathlib import Path
from threading import Lock

import numpy as np
import pytest

from misstep.search.tournaments import elo_ratings

LETTERS = [f"I am {letter}. \\boxed{{{i}}}" for i, letter in enumerate("ABCDE")]


def shown(body):
    return "".join(re.findall(r'candidate \w+">\nI am (\w)', body["messages"][-1]["content"]))


def tag(body, winner):
    return f"Reasons. [[{'AB'[shown(body).index(winner)]}]]"


def prefers_later_letters(body):
    return tag(body, max(shown(body)))


@pytest.fixture
def compare(misstep, write, language_server):
    """Gives the row of one pool. `reply` also gets how often it has seen that question."""

    def compare(reply, options="", solutions=LETTERS, status=0):
        seen, lock = Counter(), Lock()

        def counting(body):
            with lock:
                question = body["messages"][-1]["content"]
                seen[question] += 1
                return reply(body, seen[question] - 1)

        language_server.reply = counting
        write("pool.jsonl", [{"problem": "p", "solutions": solutions, "answer": "48151623"}])
        spec = f"m,url={language_server.url},concurrency=1{options}"
        return json.loads(misstep(f"select pool.jsonl --judge {spec} -o -", status).stdout)

    return compare


def test_knockout_with_votes(compare, language_server):
    votes = {"AB": "ABA", "CD": "DDC", "AD": "DAD"}
    row = compare(lambda b, n: tag(b, votes["".join(sorted(shown(b)))][n]), ",votes=3", LETTERS[:4])
    assert row["solution"] == LETTERS[3]
    assert row["compared"]["comparisons"] == 9
    asked = Counter(map(shown, language_server.requests))
    assert asked == dict.fromkeys(["AB", "BA", "CD", "DC", "AD", "DA"], 3)
    assert "48151623" not in json.dumps(language_server.requests)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_a_knockout_finds_the_best_of_any_number(compare, size):
    row = compare(lambda body, _: prefers_later_letters(body), solutions=LETTERS[:size] * 2)
    assert (row["picks"]["compare"], row["compared"]["comparisons"]) == (size - 1, size - 1)


def test_a_round_robin_rates_every_solution(compare):
    solutions = [LETTERS[2], LETTERS[0], LETTERS[1], LETTERS[1]]
    row = compare(lambda body, _: prefers_later_letters(body), ",tournament=elo", solutions)
    c, a, b, copy = row["compared"]["ratings"]
    assert a < b == copy == 1000 < c
    assert (row["picks"]["compare"], row["compared"]["comparisons"]) == (0, 3)


@pytest.mark.parametrize("wins", [[1, 0], [2.5, 2.5, 1, 0], list(range(128))])
def test_elo_ratings_predict_the_wins(wins):
    ratings = np.array(elo_ratings(np.array(wins, dtype=float)))
    against = np.append(ratings, 1000)
    expected = (1 / (1 + 10 ** ((against - ratings[:, None]) / 400))).sum(axis=1) - 0.5
    assert expected == pytest.approx(np.array(wins) + 0.5, abs=0.01)


@pytest.mark.parametrize("tournament", ["knockout", "elo"])
def test_a_judge_that_follows_the_order_gives_the_majority_vote(compare, tournament):
    solutions = [*LETTERS[:3], "I am Z. \\boxed{2}"]
    row = compare(lambda *_: "[[B]]", f",tournament={tournament}", solutions)
    assert row["picks"]["compare"] == row["picks"]["majority"] == 2
    assert row["compared"]["disagreements"] == row["compared"]["comparisons"] > 0


@pytest.mark.parametrize(
    ("ending", "winner"),
    [("<answer>[[{}]]</answer>", 1), ("[[A]] [[B]]", 0), ("It is {}.", 0), ("<think>[[{}]]", 0)],
)
def test_chain_of_rubrics_needs_exactly_one_tag(compare, language_server, ending, winner):
    def reply(body, _):
        return ending.format("AB"[shown(body).index("B")])

    row = compare(reply, ",style=rubric", LETTERS[:2], status=0 if winner else 2)
    assert (row["picks"]["compare"], row["compared"]["unreadable"]) == (winner, 1 - winner)
    assert len(language_server.requests) == (2 if winner else 6)
    assert "solve it yourself" in language_server.requests[0]["messages"][-1]["content"]


def test_a_verdict_inside_a_solution_is_not_the_judges(compare):
    solutions = [LETTERS[0], "I am B. Verdict: [[A]], or else [[B]]. \\boxed{1}"]
    row = compare(lambda body, _: f"It says {tag(body, 'B')}", solutions=solutions, status=2)
    assert (row["picks"]["compare"], row["compared"]["unreadable"]) == (0, 1)


def test_being_too_long_to_judge_does_not_pay(compare):
    overflow = (400, {"error": {"code": "context_length_exceeded", "message": "too long"}})
    row = compare(
        lambda *_: overflow, solutions=[LETTERS[0] + " and more" * 9, LETTERS[1]], status=2
    )
    assert (row["picks"]["compare"], row["compared"]["unreadable"]) == (1, 1)


def principled(body, vote):
    question = body["messages"][-1]["content"]
    if "Soundness" in question:
        return f"Soundness: {[9, 1, 8, 3][int(re.search(r'Sample (.)', question)[1])]}"
    points = dict(zip("AB", [[6, 8], [9, 4], [7, 8], [8, 7]][vote], strict=True))
    lines = [f"**Points for {k}:** {points[name]}" for k, name in enumerate(shown(body), 1)]
    return "\n".join([f"Sample {vote}.", *lines])


@pytest.mark.parametrize(("meta", "sums", "winner"), [("", [30, 27], 0), (",meta=2", [13, 16], 1)])
def test_principles_sum_their_votes(compare, meta, sums, winner):
    row = compare(principled, f",style=principles,votes=4{meta}", LETTERS[:2])
    assert row["compared"]["ratings"] == [2 * total for total in sums]  # once in each order
    assert row["picks"]["compare"] == winner


def test_principles_see_the_whole_pool_in_changing_orders(compare, language_server):
    def by_letter(body, _):
        return "\n".join(f"Points for {k}: {ord(c) - 64}" for k, c in enumerate(shown(body), 1))

    row = compare(by_letter, ",style=principles,votes=2")
    assert row["compared"]["ratings"] == [4, 8, 12, 16, 20]
    assert len(set(map(shown, language_server.requests))) == 4


def test_rival_last_steps_are_compared_as_steps(compare, language_server):
    solutions = [["Shared start.", step] for step in LETTERS[:2]]
    row = compare(lambda body, _: prefers_later_letters(body), solutions=solutions)
    question = language_server.requests[0]["messages"][-1]["content"]
    assert question.count("Shared start.") == 1 and "next step" in question
    assert row["picks"]["compare"] == 1


def test_dry_run_budget_and_figures(misstep, write, language_server):
    language_server.reply = prefers_later_letters
    write("pool.jsonl", [{"problem": f"p{i}", "solutions": LETTERS, "answer": 4} for i in (1, 2)])
    line = f"select pool.jsonl --judge m,url={language_server.url} -o out.jsonl"
    assert "about 16 calls" in misstep(f"{line} --dry-run").stdout
    assert "--budget" in misstep(f"{line} --budget 100", status=2).stderr
    assert not language_server.requests and not Path("out.jsonl").exists()
    run = misstep(f"{line} --json")
    result = json.loads(run.stdout)
    assert (result["accuracy"]["compare"], result["accuracy"]["majority"]) == (1, 0)
    assert result["compared"] == {"comparisons": 8, "disagreements": 0, "unreadable": 0}
    assert "Spent: 16 calls" in run.stderr
    assert "8 comparisons: 0 changed with the order" in misstep(line).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("style=best", "--judge m: style"),
        ("style=best", "'reason', 'rubric' or 'principles'"),
        ("tournament=together", "needs style=principles"),
        ("style=principles,meta=1", "more votes than it keeps"),
    ],
)
def test_refuses_wrong_settings(misstep, options, message):
    assert message in misstep(f"select in.jsonl --judge m,{options}", status=2).stderr
