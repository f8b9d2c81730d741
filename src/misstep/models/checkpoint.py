"""Finding, reading and writing checkpoints. No code that came with one is ever run."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from misstep.core import MisstepError, OutputError, UsageError, install_command
from misstep.data import atomic_write

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SMALL_FILES = (
    "misstep.json",
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "vocab.*",
    "merges.txt",
    "*.model",
)
# Their position ids start after the padding id, which takes up rows of the position table.
_OFFSET_POSITIONS = re.compile("roberta|camembert|longformer|mpnet|data2vec-text|xmod|ibert|luke")
_UNSTATED_CONTEXT = 32_768
_RUST_ERROR = re.compile(r"\(os error (\d+)\)|Os \{ code: (\d+)")


def require_extra(*others: str) -> None:
    """Refuse unless torch, transformers and the packages `others` are installed."""
    if missing := [name for name in ("torch", "transformers", *others) if find_spec(name) is None]:
        raise UsageError(f"a local model needs {', '.join(missing)}: {install_command('torch')}")


def locate(source: str, base: Path, *, weights: bool = True) -> Path:
    """The folder that `source` names, relative to `base`; or else its copy from the hub."""
    folder = base / Path(source).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise UsageError(f"{folder} is a file; name the checkpoint's folder")
    if not _HUB_ID.fullmatch(source):
        raise UsageError(f"there is no folder {folder}")
    # What looks like a mistyped folder is sought only among models that are already downloaded.
    return _download(source, weights, "/" not in source or folder.parent.is_dir())


@cache
def _download(name: str, weights: bool, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(*patterns: str) -> Path:
        wanted = [*_SMALL_FILES, *patterns]
        return Path(snapshot_download(name, allow_patterns=wanted, local_files_only=offline))

    try:
        if not weights:
            return fetch()
        folder = fetch("model*.safetensors*")
        return folder if any(folder.glob("model*.safetensors")) else fetch("pytorch_model*.bin*")
    except Exception as error:
        if offline:
            raise UsageError(
                f"there is no folder {name}, and no such downloaded model; if it is a model's id, "
                f"run `hf download {name}` first"
            ) from None
        raise UsageError(
            f"there is no folder {name}, and the hub gave no such model: {_first_line(error)}"
        ) from None


class Checkpoint:
    """A model's folder: its config, its tokenizer and its weights."""

    may_be_encoder_decoder = False

    def __init__(self, folder: Path, name: str, *, weights: bool = True) -> None:
        """Read the config. Without `weights`, as for a served model, none need be there."""
        from transformers import AutoConfig

        self.folder, self.name = folder, name
        if not (folder / "config.json").is_file():
            adapter = (folder / "adapter_config.json").is_file()
            hint = "; merge this LoRA adapter into its base model first" if adapter else ""
            raise UsageError(f"{folder} is no checkpoint: it has no config.json{hint}")
        with self.reading("its config"):
            self._written = json.loads((folder / "config.json").read_bytes())
            self.config: Any = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # The publisher's choice may need a GPU, or name a kernel to be fetched from the hub.
        self.config._attn_implementation = None
        if self.config.is_encoder_decoder and not self.may_be_encoder_decoder:
            raise UsageError(f"{name}: encoder-decoder models are not supported")
        self.architecture: str = (self.config.architectures or [""])[0]
        with self.reading("its weights"):
            self.weight_files = self._find_weights() if weights else []

    @property
    def files(self) -> list[Path]:
        """Every file that decides what the model gives."""
        small = {file for pattern in _SMALL_FILES for file in self.folder.glob(pattern)}
        return sorted(file for file in small if file.is_file()) + self.weight_files

    @property
    def names(self) -> list[str]:
        """The names it goes by: the user's, its folder's, the hub cache's and its config's."""
        real = self.folder.resolve()
        cached = [part for part in real.parts if part.startswith("models--")]
        origin = Path(str(self._written.get("_name_or_path", ""))).name
        return [Path(self.name).name, real.name, *cached, origin]

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer, PreTrainedTokenizerFast

        # With no such file, transformers can make up a tokenizer that knows no words.
        if not self.has_tokenizer:
            raise UsageError(f"{self.name} has no tokenizer; save it in the same folder")
        with self.reading("its tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            if _is_rebuilt_as_another_kind(tokenizer, self.folder / "tokenizer.json"):
                return PreTrainedTokenizerFast.from_pretrained(self.folder)
            return tokenizer

    @property
    def has_tokenizer(self) -> bool:
        return any(any(self.folder.glob(name)) for name in ("tokenizer.json", "vocab.*", "*.model"))

    @cached_property
    def is_causal(self) -> bool:
        from transformers.models.auto import modeling_auto as known

        config = self.config
        if config.model_type in known.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            return bool(getattr(config, "is_decoder", False))
        both_ways = getattr(config, "use_bidirectional_attention", False) in (True, "all")
        if both_ways or not getattr(config, "is_causal", True):
            return False
        return config.model_type in known.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    @property
    def context(self) -> int:
        """The most tokens that the model can read."""
        config = self.config.get_text_config()
        stated = getattr(config, "max_position_embeddings", 0) or getattr(config, "max_seq_len", 0)
        if not stated or stated < 0:
            return _UNSTATED_CONTEXT
        if _OFFSET_POSITIONS.search(config.model_type):
            return int(stated - (config.pad_token_id or 0) - 1)
        return int(stated)

    @cached_property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The shape of each weight, by name."""
        return {name: shape for name, (_, shape) in self._index.items()}

    def tensor(self, name: str) -> Any:
        """One weight in fp32."""
        import torch
        from safetensors import safe_open

        file, _ = self._index[name]
        with self.reading("its weights"):
            if file.suffix != ".safetensors":
                return _unpickled(file)[name].to(torch.float32, copy=True)
            with safe_open(file, "pt") as weights:
                return weights.get_tensor(name).to(torch.float32, copy=True)

    def load(self, auto_class: Any, device: Any, dtype: Any) -> Any:
        """The stock model, if the checkpoint holds every weight of it."""
        with self.reading("its weights"):
            model, report = auto_class.from_pretrained(
                self.folder,
                config=self.config,
                dtype=dtype,
                trust_remote_code=False,
                weights_only=True,
                ignore_mismatched_sizes=True,  # so that they are reported below, by name
                output_loading_info=True,
            )
        self.refuse_missing(set(report["missing_keys"]))
        if misshapen := sorted(name for name, *_ in report["mismatched_keys"]):
            raise UsageError(f"{self.name}: {misshapen[0]} has another shape than the config says")
        return model.to(device).eval().requires_grad_(False)

    def refuse_missing(self, names: set[str]) -> None:
        if names:
            listed = ", ".join(sorted(names)[:4])
            more = f" and {len(names) - 4} more" if len(names) > 4 else ""
            raise UsageError(
                f"{self.name}: missing from the weights: {listed}{more}; "
                "a head or layer with random weights would give meaningless scores"
            )

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """A block in which a failure is an error that names `what`, and transformers is quiet."""
        try:
            with quiet_transformers(logging.CRITICAL):
                yield
        except MisstepError:
            raise
        except Exception as error:
            cause = _first_line(error)
            if "trust_remote_code" in str(error):
                cause = "it needs code of its own, which Misstep never runs"
            elif "weights_only" in str(error):
                cause = "the file is damaged or holds more than tensors, and is not run as code"
            raise UsageError(f"{self.name}: cannot load {what}: {cause}") from error

    def _find_weights(self) -> list[Path]:
        for name in _WEIGHTS:
            if (self.folder / name).is_file():
                return [self.folder / name]
            if (index := self.folder / f"{name}.index.json").is_file():
                shards = set(json.loads(index.read_bytes())["weight_map"].values())
                files = [self.folder / shard for shard in sorted(shards)]
                if absent := [file.name for file in files if not file.is_file()]:
                    raise UsageError(f"{self.name}: the shard {absent[0]} is missing")
                return files
        raise UsageError(f"{self.name} has no weights: neither {' nor '.join(_WEIGHTS)}")

    @cached_property
    def _index(self) -> dict[str, tuple[Path, tuple[int, ...]]]:
        from safetensors import safe_open

        index: dict[str, tuple[Path, tuple[int, ...]]] = {}
        for file in self.weight_files:
            with self.reading(file.name):
                if file.suffix != ".safetensors":
                    shapes = {name: weight.shape for name, weight in _unpickled(file).items()}
                else:
                    with safe_open(file, "pt") as weights:
                        names = weights.keys()
                        shapes = {name: weights.get_slice(name).get_shape() for name in names}
            index |= {name: (file, tuple(shape)) for name, shape in shapes.items()}
        return index


def _is_rebuilt_as_another_kind(tokenizer: Any, saved: Path) -> bool:
    """Whether transformers has made another kind of tokenizer than the one that was saved.

    For some architectures, Qwen2 among them, it puts any vocabulary into their usual tokenizer. One
    of words or of characters then silently loses most of a text.
    """
    if not (saved.is_file() and hasattr(tokenizer, "backend_tokenizer")):
        return False
    from tokenizers import Tokenizer

    own, built = Tokenizer.from_file(str(saved)), tokenizer.backend_tokenizer
    reads_bytes = ["ByteLevel" in repr(one.pre_tokenizer) for one in (own, built)]
    return type(own.model) is not type(built.model) or reads_bytes[0] != reads_bytes[1]


def _unpickled(file: Path) -> Any:
    from zipfile import is_zipfile

    import torch

    return torch.load(file, map_location="cpu", weights_only=True, mmap=is_zipfile(file))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def save_state(state: Mapping[str, object], path: Path) -> None:
    """Write tensors and plain data atomically. A full disk gives an `OutputError`."""
    import torch

    with atomic_write(path) as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch fails again as it closes the archive
            cause = error.__context__
            raise (cause if isinstance(cause, OSError | KeyboardInterrupt) else error) from None


@contextmanager
def saving_model(folder: Path) -> Iterator[None]:
    """A block around `save_pretrained`, in which a full disk gives an `OutputError`.

    safetensors and tokenizers give the system's error only as text.
    """
    try:
        yield
    except OutputError:
        raise
    except Exception as error:
        if found := _RUST_ERROR.search(str(error)):
            cause = os.strerror(int(found[1] or found[2]))
        elif isinstance(error, OSError):
            cause = error.strerror or str(error)
        else:
            raise
        raise OutputError(f"cannot write {folder}: {cause}") from error


@contextmanager
def quiet_transformers(level: int = logging.ERROR) -> Iterator[None]:
    """A block without transformers' progress bars, or its warnings, as of a new head."""
    import transformers

    log: Any = transformers.utils.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity(level)
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
