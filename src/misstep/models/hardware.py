"""Choosing a device and a precision, shortages of memory, and torch's process-wide state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from misstep.core import UsageError

_DTYPES = {
    "float32": torch.float32,
    "fp32": torch.float32,
    "bfloat16": torch.bfloat16,
    "bf16": torch.bfloat16,
    "float16": torch.float16,
    "fp16": torch.float16,
}
# x86 and Arm names. Without these instructions bf16 is emulated, and slower than fp32.
_CPU_BF16_FEATURES = ("avx512_bf16", "amx_bf16", "bf16")
_OUT_OF_MEMORY = (
    "out of memory",  # CUDA and MPS
    "can't allocate memory",  # the CPU allocator
    "not enough memory",  # the CPU allocator on Windows
    "bad_alloc",
    "cublas_status_alloc_failed",
    "invalid buffer size",  # MPS, for one tensor above its largest buffer
)


def choose_device(name: str | None = None) -> torch.device:
    """The device called `name`, or by default CUDA, then Apple's MPS, then the CPU."""
    available = _available_devices()
    if name is None or name == "auto":
        return torch.device(available[0])
    if name.lower() not in (*available, *(f"{n}:0" for n in available if ":" not in n)):
        raise UsageError(f"there is no device {name!r} here; use one of {', '.join(available)}")
    return torch.device(name.lower())


def choose_dtype(device: torch.device | str, name: str | None = None) -> torch.dtype:
    """The precision called `name`, or by default bf16 where `device` does it natively, else fp32.

    fp16 is never the default: the activations of models trained in bf16 can overflow it.
    """
    if name is None or name == "auto":
        return torch.bfloat16 if has_fast_bf16(torch.device(device)) else torch.float32
    if name.lower() not in _DTYPES:
        raise UsageError(f"unknown precision {name!r}; use one of auto, {', '.join(_DTYPES)}")
    return _DTYPES[name.lower()]


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    return device.type == "cpu" and _cpu_has_bf16()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. Only CUDA has a class for it; others go by their words."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(s in str(error).lower() for s in _OUT_OF_MEMORY)


def release_memory(device: torch.device) -> None:
    """Hand the blocks that torch keeps for reuse back to the device."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()


def _available_devices() -> list[str]:
    """The devices of this machine, the fastest first."""
    names = []
    if torch.cuda.is_available():
        names += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        names.append("mps")
    return [*names, "cpu"]


def _cpu_has_bf16() -> bool:
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False  # only oneDNN's kernels use the instructions
    if hasattr(torch.cpu, "get_capabilities"):
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(feature) for feature in _CPU_BF16_FEATURES)
    return bool(torch.cpu._is_avx512_bf16_supported())  # older versions of torch


@contextmanager
def training_state() -> Iterator[None]:
    """Turn gradients on, and afterwards restore the caller's random state and threads."""
    device, threads = choose_device(), torch.get_num_threads()
    # `torch.manual_seed` seeds every accelerator, whichever device trains.
    count = 0 if device.type == "cpu" else torch.get_device_module(device).device_count()
    try:
        with (
            torch.random.fork_rng(range(count), device_type=device.type),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        if torch.get_num_threads() != threads:  # accelerate divides the cores among processes
            torch.set_num_threads(threads)
