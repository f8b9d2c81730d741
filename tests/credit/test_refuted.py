import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep import credit
from misstep.credit.default import claimed_value


def rollout(text, outcome=False, **scoring):
    pieces = re.findall(r"\s*\w+|\s*\S|\s+", text)
    scored = misstep.score("Work it out.", text, split="line", **scoring)
    tokens = credit.Tokens(
        range(len(pieces)), scored.steps, lambda ids: "".join(pieces[i] for i in ids)
    )
    return credit.Rollout(scored, outcome, tokens=tokens), pieces


def penalised(text, method="direct", **scoring):
    one, pieces = rollout(text, **scoring)
    [given] = credit.Method(method).assign([one])
    assert set(given.token_advantages.tolist()) <= {0, -1}
    return "".join(np.array(pieces)[given.token_advantages < 0]).strip()


@pytest.mark.parametrize(
    ("step", "value"),
    [
        ("So 14 × 6 = 86 eggs.", "86"),
        ("5 × 3 ≡ 3 (mod 10)", "3"),
        ("5 × 3 ≡ 0 (mod 10)", "0"),
        ("5 × 3 ≡ 1 (mod 10)", "1"),
        ("$7^{11} \\equiv 7 \\mod 25$", "7"),
        ("$\\frac{11}{12} - \\frac{1}{108} = \\frac{3}{4}$", "\\frac{3}{4}"),
        ("77 = 13 * 5 + 2", "13 * 5 + 2"),
        ("7 * 70 - 40 = 470 - 40", "470"),
        ("The GCD of 187 and 77 is 13.", "13"),
    ],
)
def test_the_claimed_value(step, value):
    [evidence] = misstep.score("Work it out.", [step]).steps[0].evidence
    start, end = claimed_value(step, evidence)
    assert step[start:end] == value and not re.search("[=≡]", step[end:])


def test_a_refuted_equation_is_blamed_whole():
    assert penalised("We have $2x + 3 = 11$.\nSo $x = 5$.") == "x = 5"


def test_only_the_wrong_values_pay():
    assert penalised("First é.\n2 + 2 = 4\n  4 × 3 = 13 and 7 + 1 = 9\n5 + 5 = 10") == "13 9"


def test_without_evidence_or_focus_the_whole_step_pays():
    text = "2 + 2 = 4\n4 × 3 = 13"
    assert penalised(text, scorer=lambda problem, steps: [1, 0]) == "4 × 3 = 13"
    assert penalised(text, "direct,focus=false") == "4 × 3 = 13"


def test_only_what_stems_from_verdicts_is_narrowed():
    (one, _), (right, _) = rollout("4 × 3 = 13"), rollout("4 × 3 = 12")
    method = credit.Method(rewards=["faults,weight=2", "step-cost,cost=0.25"])
    assert method.assign([one])[0].token_advantages.tolist() == [-0.25] * 4 + [-2.25]
    method = credit.Method(rewards=["novelty"])
    assert [set(c.token_advantages) for c in method.assign([one, right])] == [{1}, {1}]
    assert penalised("4 × 3 = 13", "first-error") == "13"


def test_a_gate_leaves_each_penalty_with_its_own_trace():
    def meets(one, score):
        steps = tuple(replace(step, parts={"item": score}) for step in one.scored.steps)
        return replace(one, scored=replace(one.scored, steps=steps))

    group = [meets(rollout("2 + 2 = 4")[0], 0), meets(rollout("4 × 3 = 13")[0], 1)]
    credits = credit.Method(gates=["rubric"]).assign(group)
    assert [one.token_advantages.tolist() for one in credits] == [[0] * 5, [0, 0, 0, 0, -1]]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(2, 99), st.integers(2, 99), st.booleans()), min_size=1))
def test_choosing_to_attempt_a_step_costs_nothing(sums):
    """Or skipping it, or garbling it, would pay."""
    text = "\n".join(f"{a} × {b} = {a * b + 10_000 * slips}" for a, b, slips in sums)
    (attempt, pieces), (garbled, _) = rollout(text), rollout(text.replace("=", "?"))
    tried, evaded = credit.Method().assign([attempt, garbled])
    is_result = np.array([False, *(piece == " =" for piece in pieces[:-1])])
    assert (tried.token_advantages[~is_result] == evaded.token_advantages[~is_result]).all()
    [untokenized] = credit.Method().assign([credit.Rollout(attempt.scored, False)])
    assert tried.advantages.tolist() == untokenized.advantages.tolist()
    assert tried.token_advantages.sum() == tried.advantages.sum()
