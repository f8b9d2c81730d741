"""Our parts in verl's own classes and configuration, where verl is installed. Ray is not started.

A dictionary stands in for the TransferQueue, which needs Ray. No model is loaded or updated.
"""

import asyncio
from pathlib import Path

import numpy as np
import pytest
import torch

verl = pytest.importorskip("verl")

import hydra  # noqa: E402
import ray  # noqa: E402
import transfer_queue as tq  # noqa: E402
from tensordict import NonTensorStack, TensorDict  # noqa: E402
from verl.trainer.ppo import core_algos, reward  # noqa: E402
from verl.trainer.ppo.v1 import get_trainer_cls  # noqa: E402

import misstep.integrations.verl.plugin  # noqa: E402

PROMPT = [{"role": "user", "content": "How many pens are in 14 boxes of 6?"}]
FAULTY, RIGHT = "Hm.\n\n14 * 6 = 86\n\nSo \\boxed{86}", "14 * 6 = 84, so \\boxed{84}"
FUNCTION = "reward.custom_reward_function"


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray must not start"))
    monkeypatch.setattr(core_algos, "ADV_ESTIMATOR_REGISTRY", {**core_algos.ADV_ESTIMATOR_REGISTRY})


def configured(*overrides):
    folder = str(Path(verl.__file__).parent / "trainer/config")
    with hydra.initialize_config_dir(folder, version_base=None):
        return hydra.compose("ppo_trainer", list(overrides))


@pytest.fixture
def store(monkeypatch, tokenizer):
    columns = {}
    for uid, text, outcome in ("a", FAULTY, 0), ("a", RIGHT, 1), ("pad", "", 0):
        ids = torch.tensor(tokenizer.encode(text + tokenizer.eos_token))
        row = {"uid": uid, "raw_prompt": PROMPT, "reward_model": {"ground_truth": "84"}}
        row |= {"prompts": torch.tensor(tokenizer.encode(PROMPT[0]["content"]))}
        row |= {"responses": ids, "response_mask": torch.full_like(ids, bool(text))}
        row |= {"rm_scores": torch.zeros(len(ids)), "values": torch.zeros(len(ids))}
        row["rm_scores"][-1] = outcome
        for name, value in (row | {"extra_info": {"index": 0}}).items():
            columns.setdefault(name, []).append(value)

    def packed(cells):
        if torch.is_tensor(cells[0]):
            return torch.nested.as_nested_tensor(cells, layout=torch.jagged)
        return NonTensorStack(*cells)

    def get(keys, partition_id, select_fields):
        found = {name: packed(columns[name]) for name in select_fields if name in columns}
        return TensorDict(found, batch_size=len(keys))

    def put(keys, partition_id, fields):
        columns.update({name: list(cells.unbind()) for name, cells in fields.items()})

    monkeypatch.setattr(tq, "kv_batch_get", get)
    monkeypatch.setattr(tq, "kv_batch_put", put)
    return columns


def advance(tokenizer, *overrides, keys=("a_0_0", "a_1_0", "pad_0_0")):
    config = configured("trainer.v1.trainer_mode=misstep_sync", *overrides)
    trainer = get_trainer_cls(config.trainer.v1.trainer_mode)(config=config)
    assert trainer.trainer_mode == "sync"
    trainer.tokenizer, trainer.global_steps, metrics = tokenizer, 1, {}
    batch = tq.KVBatchMeta(keys=list(keys), tags=[{} for _ in keys], partition_id="train")
    trainer._compute_advantage(batch, metrics)
    return metrics


@pytest.mark.parametrize(
    ("overrides", "fault"),
    [((), -1.5), (("+misstep.method.rewards=[outcome,{kind:faults,weight:2,anneal:9}]",), -2.5)],
)
def test_verls_trainer_stores_our_advantages(store, tokenizer, overrides, fault):
    metrics = advance(tokenizer, "algorithm.adv_estimator=misstep", *overrides)
    faulty, right, padding = (row.tolist() for row in store["advantages"])
    assert faulty == [-0.5] * 14 + [fault] * 2 + [-0.5] * 16
    assert (right, padding) == ([0.5] * (len(RIGHT) + 1), [0])
    assert metrics["misstep/faults"] == 0.5


def test_verls_gae_takes_the_dense_rewards(store, tokenizer):
    advance(tokenizer, "algorithm.adv_estimator=gae", "+misstep.method=direct")
    assert store["returns"][0].tolist() == [-1] * 18 + [0] * 14


def test_by_default_verls_gae_pays_for_the_right_answer(store, tokenizer):
    advance(tokenizer, "algorithm.adv_estimator=gae", "+misstep.scorer=[checks]")
    assert [set(row.tolist()) for row in store["returns"][:2]] == [{0}, {1}]


def test_a_rollout_of_several_outputs_is_refused(store, tokenizer):
    with pytest.raises(misstep.MisstepError, match="one output"):
        advance(tokenizer, "algorithm.adv_estimator=misstep", keys=["a_0_0", "a_0_1", "pad_0_0"])


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ((), 0),
        ((f"+{FUNCTION}.reward_kwargs.rewards=[outcome,faults]",), -1),
        ((f"+{FUNCTION}.reward_kwargs.rewards=[{{kind:faults,weight:3}}]",), -3),
        ((f"{FUNCTION}.name=compute_outcome",), 0),
    ],
)
def test_verls_reward_manager_calls_our_functions(tokenizer, overrides, expected):
    config = configured(f"{FUNCTION}.path=pkg://misstep.integrations.verl", *overrides)
    ids = torch.tensor([tokenizer.encode(FAULTY)])
    columns = {"data_source": "pens", "reward_model": {"ground_truth": "84"}}
    data = verl.DataProto.from_dict(
        {"responses": ids, "attention_mask": torch.ones_like(ids)},
        {name: np.array([cell], dtype=object) for name, cell in columns.items()},
    )

    async def scored():
        return await reward.load_reward_manager(config, tokenizer).run_single(data)

    assert asyncio.run(scored())["reward_score"] == expected
