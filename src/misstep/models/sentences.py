"""Sentence models, for embeddings and natural-language inference: protocols and loading.

Each model is loaded once for all the scorers that name it. Nothing here imports torch.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from misstep.core import UsageError
from misstep.models.checkpoint import locate, require_extra

if TYPE_CHECKING:
    from misstep.models.sentence_encoders import EmbeddingModel, InferenceModel


KEPT_MODELS = 4
"""How many models stay loaded, with their caches, for later calls of `misstep.score`."""
_POOLING_FILES = ["modules.json", "sentence_bert_config.json", "*Pooling/config.json"]
_Model = TypeVar("_Model")

_kept = LRUCache[Hashable, Any](KEPT_MODELS)
_loading = threading.Lock()


class Relation(NamedTuple):
    """The probabilities that a premise entails a hypothesis, and that it contradicts it."""

    entailment: float
    contradiction: float


class Embeds(Protocol):
    """A model that gives sentence embeddings."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of length 1 for each text, so that a dot product is a cosine."""


class Infers(Protocol):
    """A model that tells whether one text entails or contradicts another."""

    def relate(self, pairs: Sequence[tuple[str, str]]) -> list[Relation | None]:
        """The relation of each premise and hypothesis; None if they are too long for the model."""


def open_embeddings(
    name: str, base: Path, device: str | None = None, dtype: str | None = None
) -> "EmbeddingModel":
    require_extra()
    from misstep.models.sentence_encoders import EmbeddingModel

    folder = locate(name, base)
    if folder != base / Path(name).expanduser():
        _fetch_pooling(name, folder)
    return _keep(EmbeddingModel, folder, name, device, dtype)


def open_inference(
    name: str, base: Path, device: str | None = None, dtype: str | None = None
) -> "InferenceModel":
    require_extra()
    from misstep.models.sentence_encoders import InferenceModel

    return _keep(InferenceModel, locate(name, base), name, device, dtype)


@cache
def _fetch_pooling(name: str, snapshot: Path) -> None:
    """Add the files that only sentence-transformers reads to a snapshot from the hub."""
    from huggingface_hub import snapshot_download

    if (snapshot / "modules.json").is_file() and any(snapshot.glob("*Pooling")):
        return
    try:
        snapshot_download(name, revision=snapshot.name, allow_patterns=_POOLING_FILES)
    except Exception as error:
        raise UsageError(
            f"{name}: cannot fetch its pooling settings from the hub ({type(error).__name__}); "
            f"run `hf download {name}` first, or name a folder"
        ) from error


def _keep(
    load: Callable[[Path, str, str | None, str | None], _Model],
    folder: Path,
    name: str,
    device: str | None,
    dtype: str | None,
) -> _Model:
    files = sorted([*folder.glob("*"), *folder.glob("*Pooling/*")])
    key = (load, folder.resolve(), device, dtype, _versions(files))
    with _loading:
        if key not in _kept:
            if len(_kept) == KEPT_MODELS:  # before loading, to leave room for it
                _kept.popitem()
            _kept[key] = load(folder, name, device, dtype)
        model: _Model = _kept[key]
        return model


def _versions(files: Iterable[Path]) -> Hashable:
    """A key that changes when a model is saved again in the same folder."""
    return tuple((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file())
