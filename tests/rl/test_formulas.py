"""The losses, the metrics and the charts, on worked numbers."""

import math
from itertools import combinations
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from misstep.core.trace import Example, Trace
from misstep.credit import Method
from misstep.credit.responses import Response, assign, score_responses, token_rewards
from misstep.scorers.specs import load_scorer
from misstep.training.rl import loop
from misstep.training.rl.actor import SampledTokens
from misstep.training.rl.job import draw_curves, problems_of_update
from misstep.training.rl.loop import RolloutBatch, batch_metrics, pass_at_k

SVG = "{http://www.w3.org/2000/svg}"
PIECES = ["We need to", " add.\n", "2 + 2 =", " 4", " 5", ""]


def close(values):
    return pytest.approx(values, abs=1e-4)


def test_gae_stops_at_each_responses_end():
    rewards = torch.tensor([[0, 0, 1.0], [0, 1, 0]])
    values = torch.tensor([[0.5, 0.6, 0.8], [0.5, 0.6, 0]])
    assert loop.gae(rewards, values, 1, 0.5).flatten().tolist() == close(
        [0.25, 0.3, 0.2, 0.3, 0.4, 0]
    )
    returns = loop.gae(rewards, values, 0.5, 1) + values
    assert returns.flatten().tolist() == close([0.25, 0.5, 1, 0.5, 1, 0])


def test_the_clipped_loss_stops_paying_but_never_stops_charging():
    new = torch.tensor([1.5, 1.5, 0.5, 0.5, 1.1]).log().requires_grad_()
    loss = loop.clipped(new, torch.zeros(5), torch.tensor([1.0, -1, 1, -1, 2]), 0.2)
    assert loss.tolist() == close([-1.2, 1.5, -0.5, 0.8, -2.2])
    assert torch.autograd.grad(loss.sum(), new)[0].tolist() == close([0, 1.5, -0.5, 0, -2.2])


def test_on_its_own_samples_the_clipped_loss_has_reinforces_gradient():
    new, advantages = torch.tensor([-1.0, -3], requires_grad=True), torch.tensor([2.0, -1])
    clipped = loop.clipped(new, new.detach(), advantages, 0.2)
    for loss in clipped, loop.reinforce(new, advantages):
        assert torch.autograd.grad(loss.sum(), new)[0].tolist() == [-2, 1]


def test_the_kl_estimate_has_the_divergence_as_its_mean():
    policy, start = torch.tensor([0.25, 0.75]), torch.tensor([0.5, 0.5])
    estimates = loop.kl_estimate(policy.log(), start.log())
    assert estimates.tolist() == close([0.3069, 0.0721])
    assert (policy @ estimates).item() == close(0.25 * math.log(0.5) + 0.75 * math.log(1.5))
    assert loop.kl_estimate(torch.tensor([-1e4]), torch.zeros(1)).isfinite()


def test_whitening_reads_only_what_is_trained():
    advantages, mask = torch.tensor([[1.0, 2, 3, 99]]), torch.tensor([[True, True, True, False]])
    assert loop.whitened(advantages, mask)[0].tolist() == close([-1, 0, 1, 0])
    assert not loop.whitened(advantages, advantages == 1).any()
    assert not loop.whitened(torch.ones(1, 4), mask).any()


@pytest.mark.parametrize("right", range(6))
def test_pass_at_k_is_the_share_of_draws_that_hold_a_right_one(right):
    for k in range(1, 6):
        draws = combinations([True] * right + [False] * (5 - right), k)
        assert pass_at_k(5, right, k) == close(fmean(map(any, draws)))


@pytest.fixture(scope="module")
def batch():
    """A right response that plans first, and a wrong one that does not."""
    written = [[0, 1, 2, 3, 5], [2, 4, 5]]
    responses = [Response(example=Example(Trace("p", ()), "4"), token_ids=ids) for ids in written]
    scored = score_responses(
        responses, load_scorer(), lambda ids: "".join(PIECES[i] for i in ids), split="line"
    )
    credits = assign(Method("direct"), [one.rollout for one in scored], [0, 0], 0)
    return RolloutBatch([SampledTokens([], ids, False) for ids in written], scored, credits, [0, 0])


def test_the_log_of_a_batch_keeps_planning_and_execution_apart(batch):
    entropy = np.array([[3, 1, 1, 2, 0], [1, 2, 0, 9, 9]], np.float32)
    assert batch_metrics(batch, entropy, Method("direct")) == {
        "reward": 0,
        "accuracy": 0.5,
        "gap": -0.5,
        "pass_at": {"1": 0.5, "2": 1},
        "steps": 1.5,
        "tokens": 4,
        "faults": 1 / 3,
        "coverage": 2 / 3,
        "cut_off": 0,
        "dropped": 0,
        "gram_entropy": 0,
        "entropy": 10 / 8,
        "planning_entropy": 3,
        "execution_entropy": 1,
    }
    unplanned = batch_metrics(batch, entropy, Method("hicra,grams=notice that"))
    assert (unplanned["planning_entropy"], unplanned["execution_entropy"]) == (None, 10 / 8)


def test_a_critic_gets_each_reward_on_its_last_token(batch):
    method = Method(rewards=["outcome", "faults", "step-cost,cost=0.25"])
    credits = assign(method, [one.rollout for one in batch.scored], batch.groups, 0)
    assert token_rewards(batch.scored, credits).tolist() == [
        [0, -0.25, 0, 0, 0.75],
        [0, 0, -1.25, 0, 0],
    ]


def test_every_problem_comes_once_in_each_pass():
    taken = [
        one for update in range(10) for one in problems_of_update(range(15), update, 3, seed=0)
    ]
    assert sorted(taken[:15]) == sorted(taken[15:]) == list(range(15))
    assert taken[:15] != taken[15:]


def test_the_curves_draw_what_the_log_has_and_leave_out_the_rest():
    log = [
        {"update": 0, "held_out_accuracy": 0.0},
        {"update": 1, "reward": 0.5, "gap": None, "pass_at": {"1": 0.5, "2": 0.75}},
        {"update": 2, "reward": 1.0, "held_out_accuracy": 1.0, "pass_at": {"1": 1.0, "2": 1.0}},
    ]
    rewards, passes = ElementTree.fromstring(draw_curves(log)).findall(f"{SVG}g")
    lines = [line.get("points").split() for line in rewards.iter(f"{SVG}polyline")]
    assert lines == [["256.0,163.5", "460.0,62.0"], ["52.0,265.0", "460.0,62.0"]]
    assert {"pass@1", "pass@2"} <= {text.text for text in passes.iter(f"{SVG}text")}
    assert ElementTree.fromstring(draw_curves([])).findall(f"{SVG}g") == []
