"""Credit that asks the policy, trees, and advantages by token, through real updates."""

import math
from pathlib import Path
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file

from misstep import MisstepError
from misstep.training.rl import loop

CUE = "\\boxed{"
PRIME = {"advantage": "prime", "rewards": ["outcome", "implicit,learning_rate=0.002"]}
L2T = {"advantage": "l2t", "rewards": ["outcome", {"kind": "information-gain", "cue": CUE}]}


@pytest.fixture
def batches(monkeypatch):
    """Each update's rollouts, with the advantages that the loss was given."""
    seen, learn, clipped = [], loop.PolicyLoop.learn, loop.clipped

    def learning(self, batch):
        seen.append([batch])
        return learn(self, batch)

    def clipping(new, old, advantages, clip):
        seen[-1].append(advantages)
        return clipped(new, old, advantages, clip)

    monkeypatch.setattr(loop.PolicyLoop, "learn", learning)
    monkeypatch.setattr(loop, "clipped", clipping)
    return seen


def total(credit):
    return sum(reward or 0 for reward in credit.step_rewards)


def by_outcome(batch, value):
    """The mean of `value` over the right rollouts, and over the wrong ones."""
    pairs = [(one.rollout.outcome, c) for one, c in zip(batch.scored, batch.credits, strict=True)]
    return [fmean(value(c) for outcome, c in pairs if outcome == right) for right in (1, 0)]


@pytest.mark.parametrize(
    ("credit", "settings"),
    [
        ({"advantage": "hindsight,n=4,max_tokens=14,temperature=1"}, {}),
        ({"advantage": "tree-grpo"}, {"branches": 3}),
        (L2T, {}),
    ],
    ids=["hindsight", "trees", "l2t"],
)
def test_each_learns_the_sums(run, credit, settings):
    sizes = {"updates": 16, "group_size": 8, "batch_size": 32, "learning_rate": 2e-3, "kl": 0}
    log = run({"credit": credit}, **sizes, **settings)
    assert log[0]["accuracy"] < 0.7 and fmean(entry["accuracy"] for entry in log[-3:]) > 0.85


def test_leaves_share_whole_steps_with_their_tree(run, batches):
    run(
        {"credit": {"advantage": "tree-grpo"}},
        branches=2,
        branch_rounds=2,
        group_size=10,
        updates=1,
    )
    batch = batches[0][0]
    rollouts = [one.rollout for one in batch.scored]
    assert [one.fields["tree_id"] for one in rollouts] == [n // 5 for n in range(40)]
    firsts = [one.scored.steps[0].text for one in rollouts]
    for start in range(0, 40, 5):
        # The first round has two nodes to pick, so one branch starts anew and one after step 1.
        assert firsts[start] in firsts[start + 1 : start + 3]
        assert len({tuple(one.prompt) for one in batch.samples[start : start + 5]}) == 1
    assert any(len(set(firsts[start : start + 5])) > 1 for start in range(0, 40, 5))
    run(branches=3, max_tokens=8, updates=1, out="short")
    assert {(len(one.tokens), one.cut_off) for one in batches[1][0].samples} == {(8, True)}


def test_the_reward_model_learns_to_tell_right_from_wrong_by_token(run, batches):
    run({"credit": PRIME}, updates=8, learning_rate=1e-9, kl=0)
    assert not any(map(total, batches[0][0].credits[:4]))
    batch, advantages = batches[-1]
    right, wrong = by_outcome(batch, total)
    assert right > wrong + 0.05
    steps = torch.tensor(batch.scored[0].token_steps)
    assert len(advantages[0, : len(steps)][steps == 0].unique()) > 1


@pytest.mark.parametrize(("credit", "settings"), [(PRIME, {"branches": 1}), (L2T, {})])
def test_a_resumed_run_has_the_methods_state(run, credit, settings):
    whole = run({"credit": credit}, updates=3, out="whole", **settings)
    run({"credit": credit}, updates=2, **settings)
    resumed = run({"credit": credit}, updates=3, resume=True, **settings)
    assert resumed[-1]["reward"] == whole[-1]["reward"]
    weights = [load_file(Path(out, "model/model.safetensors")) for out in ("run", "whole")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_the_fisher_penalty_begins_with_the_first_move(run):
    free = {**L2T, "rewards": ["outcome", {**L2T["rewards"][1], "beta": 0}]}
    without, penalised = run({"credit": free}, out="free"), run({"credit": L2T})
    assert penalised[0]["reward"] == without[0]["reward"]
    assert penalised[1]["reward"] < without[1]["reward"] - 1e-4


def test_r3_prefers_the_right_working(run, batches):
    run({"credit": {"advantage": {"kind": "r3", "cue": CUE}}}, updates=1)
    right, wrong = by_outcome(batches[0][0], lambda credit: credit.advantages[0])
    assert right > 0 > wrong


def test_confidence_and_hints_reach_the_loss(run, batches):
    log = run({"credit": {"advantage": {"kind": "confidence", "cue": CUE, "max_tokens": 2}}})
    assert 0 < log[0]["reward"] <= 1 and log[0]["gradient_norm"] > 0
    run({"credit": {"advantage": "openclaw"}}, out="hints")
    batch, advantages = batches[-1]
    kinds = set()
    for one, row in zip(batch.scored, advantages, strict=True):
        kinds.add(is_hinted := one.rollout.scored.first_error is not None)
        assert (len(row[: len(one.token_steps)].unique()) > 1) == is_hinted
    assert kinds == {True, False}


def test_hicra_lifts_the_tokens_of_its_grams(run, batches):
    [entry] = run({"credit": {"advantage": "hicra,grams=boxed,alpha=0.5"}}, updates=1)
    batch, advantages = batches[0]
    number = next(n for n, one in enumerate(batch.credits) if one.advantages[0] > 0)
    row = advantages[number, : len(batch.samples[number].tokens)]
    assert (row / row[0]).tolist() == pytest.approx([1] * 6 + [1.5] + [1] * 3)
    assert entry["gram_entropy"] == 0 and math.isfinite(entry["planning_entropy"])


def test_settings_that_do_not_fit_are_refused(run):
    for settings, message in [
        ({"branches": 2}, "group_size: must be a multiple of 3"),
        ({"branch_rounds": 2}, "branch_rounds: goes with branches"),
    ]:
        with pytest.raises(MisstepError, match=message):
            run(**settings)
    Path("sums.jsonl").write_text('{"problem": "Add 1 and 1?"}\n')
    with pytest.raises(MisstepError, match="no reference answer"):
        run({"credit": {"advantage": "hindsight"}})
