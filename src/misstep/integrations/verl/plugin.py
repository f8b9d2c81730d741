"""Name this module in VERL_USE_EXTERNAL_MODULES to add the trainer modes `misstep_sync` and so on.

In verl 0.9 a reward worker can return only one number, sees no mask of what the policy wrote, and
has its failures logged and skipped. So steps are scored in the trainer, just before advantages.
"""

from typing import Any

import numpy as np
import torch
import transfer_queue as tq
from tensordict import TensorDict
from verl import DataProto
from verl.trainer.ppo.core_algos import register_adv_est
from verl.trainer.ppo.v1 import get_trainer_cls, register_trainer
from verl.workers.utils.padding import response_to_nested

from misstep.core import UsageError
from misstep.integrations.verl.dense import ESTIMATOR, manager_for

_TENSORS = ("prompts", "responses", "response_mask", "rm_scores")
_COLUMNS = ("uid", "raw_prompt", "reward_model", "extra_info")


def _register(mode: str) -> None:
    base: Any = get_trainer_cls(mode)
    if not hasattr(base, "_compute_advantage"):
        raise UsageError("Misstep's trainer modes need verl 0.9")

    class StepTrainer(base):  # type: ignore[misc]
        def __init__(self, config: Any) -> None:
            self._manager = manager_for(config)
            register_adv_est(ESTIMATOR)(self._manager.estimate_advantages)
            config.trainer.v1.trainer_mode = mode  # verl branches on the name
            super().__init__(config=config)

        def _compute_advantage(self, batch: Any, metrics: dict[str, Any]) -> Any:
            # A key ends in the number of the output within its rollout.
            if any(not key.endswith("_0") for key in batch.keys):
                raise UsageError("step credit needs an agent loop with one output for each rollout")
            place = {"keys": batch.keys, "partition_id": batch.partition_id}
            stored = tq.kv_batch_get(**place, select_fields=[*_TENSORS, *_COLUMNS])
            self._manager.tokenizer = self.tokenizer
            rewards = self._manager(_padded(stored), update=self.global_steps - 1)
            dense = {"rm_scores": response_to_nested(rewards, stored["response_mask"])}
            tq.kv_batch_put(**place, fields=TensorDict(dense, batch_size=len(batch)))
            metrics.update(self._manager.metrics)
            return super()._compute_advantage(batch, metrics)

    register_trainer(f"misstep_{mode}")(StepTrainer)


def _padded(stored: Any) -> Any:
    tensors = {name: torch.nested.to_padded_tensor(stored[name], 0) for name in _TENSORS}
    # As in verl's own batches, a prompt ends in the last column.
    tensors["prompts"] = torch.nn.utils.rnn.pad_sequence(
        list(stored["prompts"].unbind()), batch_first=True, padding_side="left"
    )
    columns = {
        name: np.fromiter(stored[name], dtype=object)
        for name in _COLUMNS
        if name in stored.keys()  # noqa: SIM118
    }
    return DataProto(batch=TensorDict(tensors, batch_size=len(stored)), non_tensor_batch=columns)


for _mode in ("sync", "colocate_async", "separate_async"):
    _register(_mode)
