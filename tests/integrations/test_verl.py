"""The parts for verl that do not import it. test_verl_plugin.py has those that do."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from misstep import MisstepError
from misstep.core.errors import install_command
from misstep.integrations.verl import DenseRewardManager, compute_outcome, compute_score
from misstep.integrations.verl.dense import manager_for

PROBLEM = "How many pens are in 14 boxes of 6?"
FAULTY, RIGHT = "Hm.\n\n14 * 6 = 86\n\nSo \\boxed{86}", "14 * 6 = 84, so \\boxed{84}"
END = "<|im_end|>"


@pytest.fixture
def batch(tokenizer):
    def batch(replies, outcomes=None, uids=None):
        """A reply is its pieces, a token for each character. Those in brackets are a tool's."""
        ids, mask = torch.zeros((2, len(replies), 50), dtype=torch.long)
        for row, pieces in enumerate(replies):
            tokens = [(t, p[0] != "[") for p in pieces for t in tokenizer.encode(p)]
            ids[row, : len(tokens)], mask[row, : len(tokens)] = torch.tensor(tokens).T
        tensors = {"responses": ids, "response_mask": mask}
        if outcomes is not None:
            tensors["rm_scores"] = torch.zeros(ids.shape)
            tensors["rm_scores"][:, 0] = torch.tensor(outcomes)
        columns = {
            "uid": uids or ["a"] * len(replies),
            "raw_prompt": [[{"role": "user", "content": PROBLEM}]] * len(replies),
            "reward_model": [{"ground_truth": "84"}] * len(replies),
        }
        return SimpleNamespace(batch=tensors, non_tensor_batch=columns)

    return batch


def estimated(manager, data, **named):
    rewards = manager(data, **named)
    mask = data.batch["response_mask"]
    advantages, _ = manager.estimate_advantages(
        token_level_rewards=rewards, response_mask=mask, index=None, config=None
    )
    return rewards, advantages


def placed(row):
    return {index: value for index, value in enumerate(row.tolist()) if value}


def test_rewards_land_on_each_steps_last_token_and_advantages_on_all(tokenizer, batch):
    manager = DenseRewardManager(tokenizer, method="direct,focus=false")
    rewards, advantages = estimated(manager, batch([[FAULTY, END], [RIGHT, END], ["[pad]"]]))
    assert [placed(row) for row in rewards] == [{17: -1}, {len(RIGHT): 1}, {}]
    assert advantages[0].tolist() == [-0.5] * 5 + [-1.5] * 13 + [-0.5] * 14 + [0] * 18
    assert placed(advantages[1]) == dict.fromkeys(range(len(RIGHT) + 1), 0.5)
    assert not advantages[2].any()
    assert (manager.metrics["misstep/faults"], manager.metrics["misstep/accuracy"]) == (0.5, 0.5)


def test_verls_own_scores_are_the_outcome_within_each_uid(tokenizer, batch):
    data = batch([[RIGHT, END]] * 4, [0.0, 5.0, 1.0, 1.0], ["a", "b", "a", "b"])
    rewards, advantages = estimated(DenseRewardManager(tokenizer), data)
    assert rewards.sum(1).tolist() == [0, 5, 1, 1]
    assert advantages[:, 0].tolist() == [-0.5, 2, 0.5, -2]


def test_a_tools_output_gets_nothing_and_a_cut_off_response_is_not_right(tokenizer, batch):
    manager = DenseRewardManager(tokenizer, max_length=len(RIGHT))
    rewards, advantages = estimated(manager, batch([["2 + 2 = 5", "[3 + 3 = 7]", "Ok"], [RIGHT]]))
    assert [placed(row) for row in rewards] == [{}, {}]
    assert placed(advantages[0]) == {8: -1}  # the refuted value


def test_schedules_follow_the_update(tokenizer, batch):
    manager = DenseRewardManager(tokenizer, method={"rewards": ["faults,anneal=4"]})
    assert [manager(batch([[FAULTY]]), update=n).sum() for n in (0, 3)] == [-1, -0.25]


def test_the_estimator_refuses_rewards_that_are_not_the_managers(tokenizer, batch):
    manager, data = DenseRewardManager(tokenizer), batch([[FAULTY], [RIGHT]])
    rewards = manager(data)
    with pytest.raises(MisstepError, match="in their order"):
        manager.estimate_advantages(rewards.flip(0), data.batch["response_mask"])


def test_a_failing_scorer_raises(tokenizer, batch):
    with pytest.raises(MisstepError, match="division by zero"):
        DenseRewardManager(tokenizer, scorer=lambda problem, steps: 1 / 0)(batch([[RIGHT]]))


def test_the_reward_functions():
    assert [compute_outcome("pens", text, 84) for text in (FAULTY, RIGHT, "")] == [0, 1, 0]
    results = [compute_score("pens", text, "84", {}) for text in (FAULTY, RIGHT, "")]
    assert [(one["score"], one["acc"]) for one in results] == [(0, 0), (1, 1), (0, 0)]
    assert len({tuple(one) for one in results}) == 1  # verl takes the keys of the first row
    assert compute_score("pens", FAULTY, None, rewards=["faults,weight=2"])["score"] == -2


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"ground_truth": None, "rewards": ["outcome", "faults"]}, "no ground_truth"),
        ({"scorer": "prm:folder"}, "put it in extra_info"),
        ({"rewards": ["aggregate"]}, "got no reward"),
        ({"rewards": ["majority"]}, "misstep_sync"),
        ({"rewards": ["faults,anneal=9"]}, "misstep_sync"),
    ],
)
def test_the_reward_function_refuses_what_it_cannot_know(named, message):
    with pytest.raises(MisstepError, match=message):
        compute_score(**{"data_source": "d", "solution_str": "Hm.", "ground_truth": "1"} | named)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"adv_estimator": "grpo"}, "cannot carry step credit"),
        ({"loss_mode": "geo_mean"}, "erases step credit"),
        ({"misstep": {"method": "l2t"}}, "asks the policy"),
        ({"use_kl_in_reward": True}, "use_kl_loss"),
        ({"misstep": {"scorrer": "checks"}}, "misstep.scorrer: unknown key"),
        ({"adv_estimator": "gae", "misstep": {"method": {"gates": ["variance"]}}}, "gates need"),
    ],
)
def test_settings_that_would_lose_step_credit_are_refused(changed, message):
    flat = {"adv_estimator": "misstep", "use_kl_in_reward": False, "loss_mode": "vanilla"} | changed
    workers = {"actor": {"policy_loss": flat}, "rollout": {"response_length": 9}}
    with pytest.raises(MisstepError, match=message):
        manager_for(flat | {"algorithm": flat, "actor_rollout_ref": workers})


def test_a_reward_worker_loads_no_torch_and_a_missing_trl_names_its_extra():
    code = (
        "import sys; sys.modules['torch'] = sys.modules['trl'] = None\n"
        "import misstep.integrations.verl\n"
        "import misstep.integrations.trl"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert said.endswith(f"this needs TRL: {install_command('trl')}\n")
