"""`prm:FOLDER_OR_HUB_ID`: a neural reward model as a scorer."""

import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from misstep.core.scorer import ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.models.prm.declaration import FILE_NAME
from misstep.models.prm.model import RewardModel, Running

KEPT_MODELS = 2
"""So many stay loaded, with their caches, for later calls of `misstep.score`."""

_kept = LRUCache[Hashable, tuple[RewardModel, Hashable]](KEPT_MODELS)
_loading = threading.Lock()


class Prm:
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
    folder: Path, name: str, options: Mapping[str, Any], running: Running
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
