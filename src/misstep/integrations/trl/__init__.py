"""Step rewards in TRL. See docs/reference/trainers.md."""

from importlib.util import find_spec

from misstep.core import install_command

if find_spec("trl") is None:
    raise ModuleNotFoundError(f"this needs TRL: {install_command('trl')}", name="trl")

from misstep.integrations.trl.reward import reward_function
from misstep.integrations.trl.trainers import StepDPOTrainer, StepGRPOTrainer
from misstep.integrations.trl.watch import WatchCallback

__all__ = ["StepDPOTrainer", "StepGRPOTrainer", "WatchCallback", "reward_function"]
