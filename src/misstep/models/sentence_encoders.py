"""Running sentence models with torch: each input once, in batches of equal length.

Axes: B inputs, L tokens, D dimensions.
"""

import hashlib
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification

from misstep.core import ModelError, UsageError
from misstep.models.checkpoint import Checkpoint
from misstep.models.hardware import choose_device, choose_dtype, is_out_of_memory, release_memory
from misstep.models.sentences import Relation

Tokens: TypeAlias = Mapping[str, Sequence[int]]
"""One input: its ids, its mask and whatever else the tokenizer gives."""
_Output = TypeVar("_Output")

BATCH_TOKENS = 2_048
# An input's padding follows from its own length, so its neighbours cannot change it.
_LENGTH_STEP = 4
KEPT_VECTORS = 50_000
KEPT_RELATIONS = 200_000


class Memo(Generic[_Output]):
    """The outputs for the inputs that were asked for last. Threads take turns."""

    def __init__(self, size: int) -> None:
        self._kept = LRUCache[bytes, _Output](size)
        self._lock = threading.Lock()

    def get(
        self,
        inputs: Sequence[tuple[str, ...]],
        compute: Callable[[list[tuple[str, ...]]], Sequence[_Output]],
    ) -> list[_Output]:
        keys = [hashlib.blake2b(ascii(texts).encode(), digest_size=16).digest() for texts in inputs]
        with self._lock:
            # A batch may be larger than the cache, so its outputs are gathered apart from it.
            found = {key: self._kept[key] for key in keys if key in self._kept}
            new = {key: texts for key, texts in zip(keys, inputs, strict=True) if key not in found}
            if new:
                found.update(zip(new, compute(list(new.values())), strict=True))
            self._kept.update((key, found[key]) for key in keys)
            return [found[key] for key in keys]


class Encoder:
    """A loaded encoder that runs on many short inputs, in batches that fit the memory."""

    def __init__(
        self, checkpoint: Checkpoint, auto_class: Any, device: str | None, dtype: str | None
    ) -> None:
        self.name, self.tokenizer = checkpoint.name, checkpoint.tokenizer
        self.device = choose_device(device)
        self.model = checkpoint.load(auto_class, self.device, choose_dtype(self.device, dtype))

    def tokens(self, *texts: str) -> Tokens:
        """The input for a text or a pair. The spelling of a special token stays text."""
        encodable = [text.encode(errors="replace").decode() for text in texts]
        found: Tokens = self.tokenizer(
            *encodable,
            truncation=False,
            split_special_tokens=True,
            return_attention_mask=True,
            verbose=False,
        )
        return found

    def run(
        self,
        inputs: Sequence[Tokens],
        limit: int,
        read: Callable[[Any, torch.Tensor], torch.Tensor],
    ) -> list[torch.Tensor]:
        """For each input, its row of what `read` makes of the model's output and the mask."""
        rows: dict[int, torch.Tensor] = {}
        for length, batch in _batches(inputs, limit):
            outputs = self._forward([inputs[index] for index in batch], length, read)
            rows.update(zip(batch, outputs, strict=True))
        return [rows[index] for index in range(len(inputs))]

    def _forward(
        self, inputs: list[Tokens], length: int, read: Callable[[Any, torch.Tensor], torch.Tensor]
    ) -> list[torch.Tensor]:
        try:
            with torch.inference_mode():
                padded = self._padded(inputs, length)
                outputs = read(self.model(**padded), padded["attention_mask"]).float().cpu()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if len(inputs) == 1:
                raise ModelError(f"{self.name}: out of memory on {self.device}") from error
        else:
            if not outputs.isfinite().all():
                raise ModelError(f"{self.name} gave NaN or infinity; try dtype=float32")
            return list(outputs)
        release_memory(self.device)
        middle = len(inputs) // 2
        halves = (inputs[:middle], inputs[middle:])
        return [row for half in halves for row in self._forward(half, length, read)]

    def _padded(self, inputs: list[Tokens], length: int) -> dict[str, torch.Tensor]:
        padded = {}
        for key in inputs[0]:
            filler = (self.tokenizer.pad_token_id or 0) if key == "input_ids" else 0
            rows = [[*one[key], *[filler] * (length - len(one[key]))] for one in inputs]
            padded[key] = torch.tensor(rows, device=self.device)
        return padded


def _batches(inputs: Sequence[Tokens], limit: int) -> Iterator[tuple[int, list[int]]]:
    """Each batch's padded length, and the indices of its inputs."""
    by_length = defaultdict(list)
    for index, one in enumerate(inputs):
        length = max(len(one["input_ids"]), 1)
        by_length[min(length + -length % _LENGTH_STEP, limit)].append(index)
    for length, indices in by_length.items():
        size = max(BATCH_TOKENS // length, 1)
        for start in range(0, len(indices), size):
            yield length, indices[start : start + size]


def _weighted(states_BLD: Tensor, weights_BL: Tensor) -> Tensor:
    return (states_BLD * weights_BL[..., None]).sum(1) / weights_BL.sum(1, keepdim=True).clamp(1)


def _largest(states_BLD: Tensor, mask_BL: Tensor) -> Tensor:
    return states_BLD.masked_fill(mask_BL[..., None] == 0, -torch.inf).amax(1)


def _over_root(states_BLD: Tensor, mask_BL: Tensor) -> Tensor:
    return _weighted(states_BLD, mask_BL) * mask_BL.sum(1, keepdim=True).sqrt()


# By the name under `pooling_mode`: the flag that older folders set instead, and the function.
_MODES: Mapping[str, tuple[str, Callable[[Tensor, Tensor], Tensor]]] = {
    "cls": ("cls_token", lambda states, mask: states[:, 0]),
    "max": ("max_tokens", _largest),
    "mean": ("mean_tokens", _weighted),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", _over_root),
    "weightedmean": (
        "weightedmean_tokens",
        lambda states, mask: _weighted(states, mask.cumsum(1) * mask),
    ),
    "lasttoken": ("lasttoken", lambda states, mask: states[range(len(mask)), mask.sum(1) - 1]),
}


@dataclass(frozen=True, slots=True)
class Pooling:
    """How a sentence-transformers folder says that token states become one vector."""

    modes: tuple[str, ...]
    max_tokens: int
    lower_case: bool
    files: tuple[Path, ...]

    def __call__(self, output: Any, mask_BL: Tensor) -> Tensor:
        states_BLD = output.last_hidden_state.float()
        return torch.cat([_MODES[mode][1](states_BLD, mask_BL) for mode in self.modes], dim=1)


def read_pooling(checkpoint: Checkpoint) -> Pooling:
    """A checkpoint's pooling. A plain encoder, which names none, is pooled by the mean."""
    files = []

    def read(name: str, default: Any) -> Any:
        if not (file := checkpoint.folder / name).is_file():
            return default
        files.append(file)
        return json.loads(file.read_bytes())

    with checkpoint.reading("its pooling settings"):
        settings = read("1_Pooling/config.json", None)
        for module in read("modules.json", []):
            kind = module["type"].rpartition(".")[2]
            if kind == "Pooling":
                if (settings := read(f"{module['path']}/config.json", None)) is None:
                    raise UsageError(f"{checkpoint.name}: {module['path']}/config.json is missing")
            elif kind not in ("Transformer", "Normalize"):
                raise UsageError(
                    f"{checkpoint.name}: its {kind} module is not supported; "
                    "use a model with only Transformer, Pooling and Normalize modules"
                )
        modes = ("mean",) if settings is None else _modes(settings)
        if not modes or not set(modes) <= set(_MODES):
            raise UsageError(f"{checkpoint.name}: its pooling must be one of {', '.join(_MODES)}")
        reading = read("sentence_bert_config.json", {})
        longest = min(reading.get("max_seq_length") or checkpoint.context, checkpoint.context)
        lower_case = bool(reading.get("do_lower_case"))
        return Pooling(modes, int(longest), lower_case, tuple(dict.fromkeys(files)))


def _modes(settings: Mapping[str, Any]) -> tuple[str, ...]:
    if named := settings.get("pooling_mode"):
        return (named,) if isinstance(named, str) else tuple(named)
    return tuple(mode for mode, (flag, _) in _MODES.items() if settings.get(f"pooling_mode_{flag}"))


class _Body(Checkpoint):
    def refuse_missing(self, names: set[str]) -> None:
        """BERT's pooler layer is often left out, and is never read here."""
        super().refuse_missing({name for name in names if not name.startswith("pooler.")})


class EmbeddingModel:
    """Sentence embeddings from a sentence-transformers folder, or from any encoder."""

    def __init__(self, folder: Path, name: str, device: str | None, dtype: str | None) -> None:
        checkpoint = _Body(folder, name)
        self._pooling = read_pooling(checkpoint)
        self.files = [*checkpoint.files, *self._pooling.files]
        # These models are small, and in half precision near ties would depend on the batch.
        self._encoder = Encoder(checkpoint, AutoModel, device, dtype or "float32")
        self._memo = Memo[NDArray[np.float32]](KEPT_VECTORS)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A unit vector for each text. A long one is read in pieces, weighed by their lengths."""
        if not texts:
            return np.zeros((0, 0), np.float32)
        return np.stack(self._memo.get([(text,) for text in texts], self._compute))

    def _compute(self, inputs: list[tuple[str, ...]]) -> list[NDArray[np.float32]]:
        lower = self._pooling.lower_case
        pieces = [self._pieces(text.lower() if lower else text) for (text,) in inputs]
        flat = [piece for own in pieces for piece in own]
        rows = iter(self._encoder.run(flat, self._pooling.max_tokens, self._pooling))
        sums = [
            torch.stack([next(rows) * len(piece["input_ids"]) for piece in own]).sum(0)
            for own in pieces
        ]
        return [torch.nn.functional.normalize(total, dim=0).numpy() for total in sums]

    def _pieces(self, text: str) -> list[Tokens]:
        tokens = self._encoder.tokens(text)
        if len(tokens["input_ids"]) <= self._pooling.max_tokens or len(text) < 2:
            return [tokens]
        middle = len(text) // 2
        cut = max(text.rfind(" ", middle // 2, middle), 0) or middle
        return self._pieces(text[:cut]) + self._pieces(text[cut:])


class _Classifier(Checkpoint):
    may_be_encoder_decoder = True  # as BART is

    def label(self, stem: str) -> int:
        """The class whose name starts with `stem`. Models differ in their order."""
        labels = self.config.id2label
        found = [index for index, name in labels.items() if str(name).lower().startswith(stem)]
        if len(found) != 1:
            raise UsageError(
                f"{self.name} is no inference model: id2label in its config.json must name "
                f"entailment and contradiction, but has {', '.join(map(str, labels.values()))}"
            )
        return int(found[0])


class InferenceModel:
    """Natural-language inference: whether one text entails or contradicts another."""

    def __init__(self, folder: Path, name: str, device: str | None, dtype: str | None) -> None:
        checkpoint = _Classifier(folder, name)
        self.files = checkpoint.files
        self._classes = [checkpoint.label("entail"), checkpoint.label("contradict")]
        self._max_tokens = checkpoint.context
        checkpoint.config.use_cache = False
        checkpoint.config.pad_token_id = checkpoint.tokenizer.pad_token_id
        self._encoder = Encoder(checkpoint, AutoModelForSequenceClassification, device, dtype)
        self._memo = Memo[Relation | None](KEPT_RELATIONS)

    def relate(self, pairs: Sequence[tuple[str, str]]) -> list[Relation | None]:
        return self._memo.get(pairs, self._compute)

    def _compute(self, pairs: list[tuple[str, ...]]) -> list[Relation | None]:
        inputs = [self._encoder.tokens(*pair) for pair in pairs]
        fit = [i for i, one in enumerate(inputs) if len(one["input_ids"]) <= self._max_tokens]
        rows = self._encoder.run(
            [inputs[i] for i in fit], self._max_tokens, lambda output, _: output.logits
        )
        probabilities = dict(zip(fit, (row.softmax(0)[self._classes] for row in rows), strict=True))
        return [
            Relation(*probabilities[i].tolist()) if i in probabilities else None
            for i in range(len(pairs))
        ]
