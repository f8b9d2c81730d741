"""Step rewards in TRL. docs/reference/trainers.md is the manual."""

from misstep.integrations.trl.version import require_trl

require_trl()

from misstep.integrations.trl.dpo import StepDPOTrainer  # noqa: E402
from misstep.integrations.trl.grpo import StepGRPOTrainer  # noqa: E402
from misstep.integrations.trl.reward import reward_function  # noqa: E402
from misstep.integrations.trl.watch import WatchCallback  # noqa: E402

__all__ = ["StepDPOTrainer", "StepGRPOTrainer", "WatchCallback", "reward_function"]
