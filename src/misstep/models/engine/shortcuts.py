"""The shortcuts that leave a model's results as they are: sharing, padding, faster products.

For fp32 on x86 CPUs, torch uses MKL, which leaves the widest instructions of AMD's processors
unused. oneDNN, which torch also ships and uses for bf16, does not. Without those instructions,
oneDNN is still faster on the few rows of a decoding step if the operands are swapped.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

SHARING = frozenset({
    "gemma", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral", "mixtral", "olmo2",
    "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3",
})  # fmt: skip
"""Decoders in which tokens meet only in plain causal attention, and whose positions can be given.
A list of what is tested, since a config does not tell ALiBi, recurrence or the next idea."""

PADDED_ENCODERS = frozenset({
    "albert", "bert", "deberta", "deberta-v2", "distilbert", "electra", "modernbert", "mpnet",
    "roberta", "xlm-roberta",
})  # fmt: skip
"""Encoders that mask padding fully. In others it leaks through convolutions, pooling or FFTs."""

_FIXED_ROPE = ("default", "linear", "llama3", "yarn")
_MIN_PRODUCT = 1 << 22
"""Multiplications below which building a oneDNN kernel for a new shape does not pay."""
_FEW_ROWS, _MIN_WEIGHT = range(3, 65), 1 << 15
_LANES = 8
"""Rows are padded to fill AVX2's registers, which also leaves few shapes to build kernels for."""


@dataclass(frozen=True, slots=True)
class Exactness:
    """Which shortcuts give a model the hidden states that a request would get alone."""

    shared_up_to: float
    """The longest request that may share its prefix."""
    padded_up_to: float
    """The longest request that may be padded, or cause padding."""
    rope_remembers: bool
    """Dynamic RoPE keeps the frequencies of its longest input until it sees a short one."""


def exactness_of(backbone: Any) -> Exactness:
    config = backbone.config
    kind = config.model_type
    ropes = _ropes(config)
    fixed_rope = min((_fixed_up_to(rope, config) for rope in ropes), default=math.inf)
    is_causal = (
        kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    )
    shares = (
        kind in SHARING
        and type(backbone).__module__.startswith(("transformers.models.", "peft."))
        and getattr(config, "is_causal", True)
        and not getattr(config, "use_bidirectional_attention", False)
        and len({weight.device for weight in backbone.parameters()}) == 1
    )
    window = getattr(config, "sliding_window", None) or math.inf
    return Exactness(
        shared_up_to=min(window, fixed_rope) if shares else 0,
        padded_up_to=fixed_rope if is_causal or kind in PADDED_ENCODERS else 0,
        rope_remembers=any("dynamic" in rope["rope_type"] for rope in ropes),
    )


def _ropes(config: Any) -> list[dict[str, Any]]:
    """One set of parameters, or one for each type of layer."""
    given = getattr(config, "rope_parameters", None) or {}
    ropes = [given] if "rope_type" in given else given.values()
    return [rope for rope in ropes if isinstance(rope, dict) and "rope_type" in rope]


def _fixed_up_to(rope: dict[str, Any], config: Any) -> float:
    """The longest input for which the frequencies do not depend on the length."""
    if rope["rope_type"] in _FIXED_ROPE:
        return math.inf
    if rope["rope_type"] == "dynamic":
        return int(config.max_position_embeddings) - 1  # at the limit, it does not forget
    if rope["rope_type"] == "longrope":
        return int(rope.get("original_max_position_embeddings", 0))
    return 0


def fast_products(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """A block in which this thread's large products go through oneDNN, where that is faster."""
    return _OneDnnLinear() if _has_onednn(device, dtype, "AVX512") else nullcontext()


def speed_up_decoding(model: Any) -> None:
    """Make the linear layers faster on few rows, for good: the model must not be shared."""
    if _has_onednn(model.device, model.dtype, "AVX2"):
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = _FewRowsLinear


def _has_onednn(device: torch.device, dtype: torch.dtype, instructions: str) -> bool:
    return bool(
        device.type == "cpu"
        and dtype == torch.float32
        and torch.backends.cpu.get_cpu_capability() == instructions
        and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        and torch.backends.mkldnn.enabled
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


class _FewRowsLinear(torch.nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.numel() // self.in_features
        if rows not in _FEW_ROWS or self.weight.numel() < _MIN_WEIGHT:
            return super().forward(inputs)
        padded = torch.nn.functional.pad(inputs.reshape(rows, -1), (0, 0, 0, -rows % _LANES))
        swapped = torch.ops.mkldnn._linear_pointwise(self.weight, padded, None, "none", [], "")
        outputs: Tensor = swapped[:, :rows].T.contiguous().view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs.add_(self.bias)


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and _suits(args[0], args[1]):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))


def _suits(inputs: Tensor, weight: Tensor) -> bool:
    return (
        type(weight) is torch.nn.Parameter  # not quantised or sharded
        and inputs.dtype == weight.dtype == torch.float32
        and inputs.numel() * weight.shape[0] >= _MIN_PRODUCT
    )
