"""A transformers causal model on this machine, which writes completions in batches.

A prefix that prompts share is computed once. Prompts and completions stay in a cache of `cache_mb`
for later calls, so a step that a search keeps is not computed again. That holds for the
architectures in `engine.shortcuts.SHARING`, while a prompt with its `max_tokens` fits in any
sliding window. Everything else is written by stock `generate`, with no reuse.

A completion depends on its prompt and seed alone, up to rounding: not on its batch or on the cache.
Sampling uses only the prompt's temperature and top-p, never the checkpoint's own defaults or
penalties. A prompt is never truncated.
"""

import hashlib
import json
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from misstep.core import Completion, ModelError, Prompt, UsageError, install_command
from misstep.models.checkpoint import Checkpoint, locate
from misstep.models.language import ModelOptions, as_sent
from misstep.models.tokenizer import Generation, PromptEncoder

if TYPE_CHECKING:
    import torch

    from misstep.models.engine.generator import TextGenerator

_BATCH_SIZE, _CUDA_BATCH_SIZE = 64, 256


class LocalModel:
    """A `LanguageModel` that any thread may call. The weights load on the first call."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: "torch.device",
        dtype: "torch.dtype",
        options: ModelOptions,
        identity: dict[str, Any],
    ) -> None:
        self.identity = identity
        usual = _CUDA_BATCH_SIZE if device.type == "cuda" else _BATCH_SIZE
        self.batch_size = options.batch_size or usual
        self._cache_bytes = None if options.cache_mb is None else int(options.cache_mb * 2**20)
        self._checkpoint, self._device, self._dtype = checkpoint, device, dtype
        self._encoder = PromptEncoder(checkpoint)
        self._lock = threading.Lock()
        self._generator: TextGenerator | None = None

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        with self._lock:
            context = self._checkpoint.context
            sent = [as_sent(one, self._encoder.rendered(tuple(one.messages))) for one in prompts]
            generations = [Generation(prompt, self._encoder, context) for prompt, _ in sent]
            if unwritten := [generation for generation in generations if generation.ending is None]:
                self._loaded().write(unwritten)
        return [
            mark(generation.completion())
            for (_, mark), generation in zip(sent, generations, strict=True)
        ]

    def _loaded(self) -> "TextGenerator":
        from misstep.models.engine.generator import TextGenerator
        from misstep.models.hardware import is_out_of_memory

        if self._generator is None:
            try:
                self._generator = TextGenerator(
                    self._checkpoint,
                    self._device,
                    self._dtype,
                    batch_size=self.batch_size,
                    cache_bytes=self._cache_bytes,
                )
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise ModelError(
                    f"model {self._checkpoint.name}: its weights do not fit on {self._device}; "
                    "free some memory, or use a lower precision or another device"
                ) from None
        return self._generator


_opened: WeakValueDictionary[str, LocalModel] = WeakValueDictionary()
_opening = threading.Lock()


def open_local(name: str, options: ModelOptions, folder: Path) -> tuple[LocalModel, dict[str, Any]]:
    """The model, and all that decides its completions. One that is open already is shared."""
    if missing := [package for package in ("torch", "transformers") if find_spec(package) is None]:
        raise UsageError(
            f"model {name}: for a model on a server, write {name},url=URL. To run it here, it "
            f"needs {' and '.join(missing)}: {install_command('torch')}"
        )
    from misstep.models.hardware import choose_device, choose_dtype

    device = choose_device(options.device)
    dtype = choose_dtype(device, options.dtype)
    checkpoint = Checkpoint(locate(name, folder), name)
    if not checkpoint.is_causal or checkpoint.architecture.endswith(
        ("Classification", "RewardModel")
    ):
        kind = checkpoint.architecture or checkpoint.config.model_type
        raise UsageError(
            f"model {name}: a {kind} does not write text; name a causal language model"
        )
    with checkpoint.reading("its files"):
        files = {file.name: _file_identity(file, checkpoint) for file in checkpoint.files}
    identity = {"files": files, "dtype": str(dtype).removeprefix("torch.")}
    place = [str(checkpoint.folder.resolve()), str(device), options.batch_size, options.cache_mb]
    key = json.dumps([identity, place])
    with _opening:
        if (model := _opened.get(key)) is None:
            model = _opened[key] = LocalModel(checkpoint, device, dtype, options, identity)
    return model, identity


def _file_identity(file: Path, checkpoint: Checkpoint) -> str:
    """A text that changes with the file. Weights are too large to hash at every start."""
    if file not in checkpoint.weight_files:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    if (real := file.resolve()).parent.name == "blobs":  # the hub's cache names them by a hash
        return real.name
    status = file.stat()
    return f"{status.st_size} bytes, changed at {status.st_mtime_ns}"
