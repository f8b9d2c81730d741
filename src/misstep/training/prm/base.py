"""The model that training starts from, and what kind of reward model it becomes."""

from pathlib import Path

from misstep.core.errors import UsageError
from misstep.core.scorer import Meaning
from misstep.models.checkpoint import Checkpoint
from misstep.models.prm.declaration import Declaration
from misstep.training.prm.settings import Settings

_RATE_TIMES_WIDTH, _LORA_RATE_FACTOR = 0.05, 5


def lasting_name(base: str) -> str:
    """A Hub id, or a folder's absolute path: what still finds the base from elsewhere."""
    folder = Path(base).expanduser()
    return str(folder.resolve()) if folder.is_dir() else base


def default_rate(base: Checkpoint, settings: Settings) -> float:
    """Adam's best rate falls about in step with a model's width."""
    rate = _RATE_TIMES_WIDTH / base.config.get_text_config().hidden_size
    return float(f"{rate * (_LORA_RATE_FACTOR if settings.lora else 1):.2g}")


def declare_result(base: Checkpoint, settings: Settings) -> Declaration:
    """An encoder reads both ways, so it gets each prefix alone and never sees a later step."""
    objective, is_whole = settings.objective, settings.objective in ("outcome", "trace-pairs")
    if settings.max_length and settings.max_length > base.context:
        raise UsageError(f"--max-length is over the base's context of {base.context:,} tokens")
    if objective == "implicit":
        if not base.is_causal:
            raise UsageError("--objective implicit needs a causal language model as its base")
        if settings.meaning == Meaning.VALIDITY:
            raise UsageError("an implicit PRM's scores are values; leave out --meaning")
        return Declaration(
            separator=settings.separator,
            readout="log-ratio",
            meaning=Meaning.VALUE,
            beta=settings.beta,
            reference=lasting_name(settings.base),
        )
    return Declaration(
        layout="misstep" if base.is_causal else "pair",
        separator=settings.separator,
        readout="softmax" if objective in ("hard", "soft") else "sigmoid",
        scope="trace" if is_whole else "step" if base.is_causal else "prefix",
        meaning=Meaning(settings.meaning or (Meaning.VALUE if is_whole else Meaning.VALIDITY)),
    )
