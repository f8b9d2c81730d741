"""Naming a policy whose probabilities are read: a folder or a hub id, with options."""

from pathlib import Path
from typing import Any

from misstep.core.errors import UsageError
from misstep.core.text.options import split_options
from misstep.core.token_model import TokenModel
from misstep.models.checkpoint import Checkpoint, locate, require_extra
from misstep.models.live.tokenizer import Rehearsal

_OPTIONS = ("device", "dtype", "batch_size", "previous")
_MAX_AT_ONCE = 65_536


class NamedPolicy:
    """Its options and its tokenizer are checked at once, and its weights load when asked for."""

    def __init__(self, spec: str, system: str | None = None, *, weights: bool = True) -> None:
        """Without `weights`, only its tokenizer is wanted, and no more is downloaded."""
        name, options = split_options(spec, "policy ")
        if name.startswith("py:") or "url" in options:
            raise UsageError("credit reads the policy's probabilities, so it needs a local model")
        if not name.strip():
            raise UsageError("--policy needs a model's folder or hub id")
        if stray := options.keys() - set(_OPTIONS):
            known = ", ".join(_OPTIONS)
            raise UsageError(f"policy {name}: unknown option {min(stray)!r}; use {known}")
        size = options.get("batch_size", "64")
        if not (size.isdecimal() and len(size) < 9 and 1 <= int(size) <= _MAX_AT_ONCE):
            raise UsageError(f"policy {name}: batch_size must be from 1 to {_MAX_AT_ONCE:,}")
        require_extra()
        from misstep.models.hardware import choose_device, choose_dtype

        self._device = choose_device(options.get("device"))
        self._dtype = choose_dtype(self._device, options.get("dtype"))
        self._batch_size, self._system = int(size), system
        self._checkpoint = causal_checkpoint(name, Path(), weights=weights)
        previous = options.get("previous")
        self._previous = None if previous is None else causal_checkpoint(previous, Path())
        self.rehearsal = Rehearsal(self._checkpoint, system)
        self.settings: dict[str, Any] = {
            "model": name,
            "dtype": str(self._dtype).removeprefix("torch."),
            **({"previous": options["previous"]} if self._previous else {}),
            **({"system": system} if system else {}),
        }
        """What decides its answers, as rows record it."""

    def load(self) -> TokenModel:
        from transformers import AutoModelForCausalLM

        from misstep.models.live.logprobs import copied
        from misstep.models.live.policy import LivePolicy

        how = AutoModelForCausalLM, self._device, self._dtype
        policy = LivePolicy(
            self._checkpoint.load(*how),
            self._checkpoint.tokenizer,
            system=self._system,
            batch_size=self._batch_size,
        )
        if self._previous is not None:
            policy.load_state_dict({"earlier": copied(self._previous.load(*how))})
        return policy


def causal_checkpoint(name: str, base: Path, *, weights: bool = True) -> Checkpoint:
    checkpoint = Checkpoint(locate(name, base, weights=weights), name, weights=weights)
    if not checkpoint.is_causal or checkpoint.architecture.endswith(
        ("Classification", "RewardModel")
    ):
        kind = checkpoint.architecture or checkpoint.config.model_type
        raise UsageError(
            f"policy {name}: a {kind} does not write text; name a causal language model"
        )
    return checkpoint
