"""`prm:FOLDER_OR_HUB_ID`: a neural reward model as a scorer."""

import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from pydantic import Field

from misstep.core import Abstention, BaseScorer, Meaning, ScorerInfo, Trace, Verdict
from misstep.models import locate, require_extra
from misstep.models.prm import FILE_NAME, Declaration, PrmRuntime, RewardModel
from misstep.scorers.config import BuildContext, ScorerConfig, escape

KEPT_MODELS = 2
"""This many models stay loaded, with their caches, for later calls of `misstep.score`."""

_kept = LRUCache[Hashable, tuple[RewardModel, Hashable]](KEPT_MODELS)
_loading = threading.Lock()


class Prm(BaseScorer):
    """A reward model's score for each step that fits in its context."""

    def __init__(self, model: RewardModel, name: str) -> None:
        self.model = model
        self.info = ScorerInfo(
            name,
            meaning=model.declaration.meaning,
            range=model.declaration.range,
            sees_later_steps=model.sees_later_steps,
        )

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        pairs = zip(traces, self.model.scores(traces), strict=True)
        return [self._verdicts(len(trace.steps), scores) for trace, scores in pairs]

    def _verdicts(self, steps: int, scores: Sequence[float]) -> list[Verdict]:
        scored = [Verdict(score) for score in scores]
        if scored and self.model.declaration.scope == "trace":
            reason = "an outcome model scores only the whole trace, at its last step"
            return [Verdict(None, reason=reason)] * (steps - 1) + scored
        reason = f"too long: the model reads at most {self.model.max_tokens:,} tokens"
        too_long = Verdict(None, reason=reason, abstention=Abstention.TOO_LONG)
        return scored + [too_long] * (steps - len(scored))


def kept_model(
    folder: Path, name: str, options: Mapping[str, Any], running: PrmRuntime
) -> RewardModel:
    """The model, loaded again only if its files or settings have changed since the last call."""
    key = (folder.resolve(), Path.cwd(), name, frozenset(options.items()), running)
    with _loading:
        if key in _kept and _kept[key][1] != _stamps([folder / FILE_NAME, *_kept[key][0].files]):
            del _kept[key]
        if key not in _kept:
            if len(_kept) == KEPT_MODELS:  # before loading, to leave room for it
                _kept.popitem()
            model = RewardModel(folder, name, options, running)
            _kept[key] = model, _stamps([folder / FILE_NAME, *model.files])
        return _kept[key][0]


def _stamps(files: Iterable[Path]) -> Hashable:
    statuses = (file.stat() if file.exists() else None for file in files)
    return tuple(s and (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses)


class PrmConfig(ScorerConfig):
    """`prm:FOLDER_OR_HUB_ID`.

    The keys from `layout` to `max_tokens` declare the checkpoint, as its `misstep.json` does, and
    are checked with that file's keys. The later ones say how it is run.
    """

    escaped = ("separator", "system")

    path: str = Field(min_length=1)
    """The checkpoint's folder or hub id."""
    layout: str | None = None
    """How the model's input is arranged. By default it is detected."""
    separator: str | None = None
    """The tag after each step, or what joins the steps. The default is the layout's, mostly a
    newline."""
    system: str | None = None
    """The system prompt of a chat layout; empty for none. The default is Qwen's for its models, and
    otherwise none."""
    readout: str | None = None
    """How the output becomes a score: `softmax`, `sigmoid`, `raw`, `tokens` (two of a language
    model's) or `log-ratio`. The default follows the head."""
    scope: str | None = None
    """`step` if one pass scores every step, `trace` if it scores the whole, or `prefix` to score
    each prefix in turn. The default follows the model."""
    meaning: Meaning | None = None
    """What the scores say: `validity`, `value` or `progress`. The default follows the model."""
    head: str | None = None
    """The name of a causal model's head among the weights: one linear layer, or `.0` and `.2` with
    a ReLU between. By default `v_head.summary`, `score`, `classifier` or `value_head`."""
    good_class: int | None = None
    """The class whose probability is the score, counted from 0. By default the label that is named
    like "correct"; else 1, or 0 if 1 is named like "error"."""
    good_token: str | None = None
    """For the readout `tokens`: the token for a good step. The default is `+`."""
    bad_token: str | None = None
    """For the readout `tokens`: the token for a bad step. The default is `-`."""
    beta: float | None = None
    """For the readout `log-ratio`: the factor of the log-ratio."""
    reference: str | None = None
    """For the readout `log-ratio`: the reference model's hub id or folder, which may lie inside the
    checkpoint."""
    max_tokens: int | None = None
    """The longest input, if that is shorter than the model's context."""
    device: str | None = None
    """`cpu`, `cuda`, `cuda:1` or `mps`. The default is the fastest."""
    dtype: str | None = None
    """`float32`, `bfloat16` or `float16`. The default is `bfloat16` where that is fast, and
    otherwise `float32`."""
    batch_tokens: int | None = Field(default=None, gt=0)
    """The most tokens in a batch. The default is the engine's, or 4,096 for an encoder, or 16,384
    for a server."""
    cache_mb: float | None = Field(default=None, ge=0, le=2**30)
    """The size in MiB of the cache that calls share; 0 turns it off. The default is the
    engine's."""
    url: str | None = None
    """The address of a vLLM server that runs the model."""
    model: str | None = None
    """With `url`: the server's name for the model."""
    concurrency: int | None = Field(default=None, gt=0, le=256)
    """With `url`: the most requests that are under way at once."""
    retries: int | None = Field(default=None, ge=0, le=20)
    """With `url`: how often a request that failed is sent again."""
    timeout: float | None = Field(default=None, gt=0, le=86_400)
    """With `url`: the seconds to wait for a response."""

    def check(self, context: BuildContext) -> None:
        given = self.model_dump(exclude_none=True).keys()
        if self.url is None:
            if stray := given & {"model", "concurrency", "retries", "timeout"}:
                raise context.error(min(stray), "goes with the url of a server")
            return
        from misstep.models.prm import pooling_url  # it imports httpx

        pooling_url(self.url)
        if stray := given & {"device", "dtype", "cache_mb"}:
            raise context.error(min(stray), "is the server's to choose when there is a url")

    def build(self, context: BuildContext) -> Prm:
        require_extra()
        given = self.model_dump(mode="json", exclude_none=True, exclude={"kind", "path"})
        # Whatever changes the scores is in the name, which rows record and resuming compares.
        named = [key for key in given if key in (*Declaration.model_fields, "dtype", "model")]
        name = ",".join([f"prm:{self.path}", *(f"{k}={escape(str(given[k]))}" for k in named)])
        declared = {key: given.pop(key) for key in Declaration.model_fields if key in given}
        if self.reference and (beside := context.path(self.reference)).is_dir():
            declared["reference"] = str(beside.absolute())
        folder = locate(self.path, context.folder, weights=self.url is None)
        model = kept_model(folder, self.path, declared, PrmRuntime(**given))
        context.files.extend(model.files)
        return Prm(model, name)
