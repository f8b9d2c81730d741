"""A reward model of any layout: traces in, the scores of the steps that fit out."""

import logging
import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Protocol

from misstep.core import Meaning, ScorerError, Trace, UsageError
from misstep.models.checkpoint import Checkpoint, locate
from misstep.models.prm.declaration import count_outputs, declaration_of, is_pooled, layout_for
from misstep.models.prm.layouts import Encoded

_log = logging.getLogger("misstep")


@dataclass(frozen=True, slots=True, kw_only=True)
class PrmRuntime:
    """Where and how the work is done: locally, or by the server at `url`."""

    device: str | None = None
    dtype: str | None = None
    batch_tokens: int | None = None
    cache_mb: float | None = None
    url: str | None = None
    model: str | None = None
    concurrency: int = 4
    retries: int = 3
    timeout: float = 120.0


class Backend(Protocol):
    """What runs a reward model: a local network, or a server."""

    def scores(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        """One score for each position of each input."""


class RewardModel:
    """A checkpoint, loaded to score traces in its own layout."""

    def __init__(
        self, folder: Path, name: str, options: Mapping[str, Any], running: PrmRuntime
    ) -> None:
        """`options` are keys of `Declaration`, which win over what the checkpoint says."""
        self._checkpoint = checkpoint = Checkpoint(folder, name, weights=running.url is None)
        self.declaration = declaration = declaration_of(checkpoint, options)
        self._running = running
        with checkpoint.reading(f"it in the layout {declaration.layout}"):
            self.layout = layout_for(declaration, checkpoint.tokenizer)
            sample = self.layout.check()
        self._reference = None
        if declaration.reference is not None:
            if running.url is not None:
                raise UsageError(f"{name}: /pooling gives no log-probabilities for an implicit PRM")
            if not sample.starts:
                raise UsageError(f"{name}: layout {declaration.layout} cannot give a log-ratio")
            self._reference = _find_reference(declaration.reference, checkpoint)
        checkpoints = [checkpoint, *filter(None, [self._reference])]
        self.files = [file for one in checkpoints for file in one.files]
        self.max_tokens = min(one.context for one in checkpoints)
        self.max_tokens = min(self.max_tokens, declaration.max_tokens or self.max_tokens)
        self.sees_later_steps = declaration.scope == "step" and not checkpoint.is_causal
        self._known_ids = min(one.config.get_text_config().vocab_size for one in checkpoints)
        self._in_fp16 = False
        self._lock = threading.Lock()
        self.backend = self._local(running.dtype) if running.url is None else self._served(sample)

    def scores(self, traces: Sequence[Trace]) -> list[list[float]]:
        """For each trace, the scores of the leading steps that fit.

        With the scope `trace` that is one score for the whole trace, or none.
        """
        groups = [self._inputs(trace) for trace in traces]
        inputs = [one for group in groups for one in group]
        if not inputs:
            return [[] for _ in traces]
        if (highest := max(max(one.ids) for one in inputs)) >= self._known_ids:
            raise ScorerError(
                f"{self._checkpoint.name}: the tokenizer gives the id {highest}, but the model "
                f"knows only {self._known_ids} tokens"
            )
        results = iter(self._run(inputs))
        scores = [[s for some in islice(results, len(group)) for s in some] for group in groups]
        if (self.declaration.readout, self.declaration.meaning) == ("log-ratio", Meaning.PROGRESS):
            return [[now - before for before, now in pairwise([0.0, *sums])] for sums in scores]
        return scores

    def _inputs(self, trace: Trace) -> list[Encoded]:
        scope, layout = self.declaration.scope, self.layout
        if layout.marks_steps:
            encoded = layout.fit(trace, self.max_tokens)
            count = len(encoded.positions)
            if count == 0 or (scope == "trace" and count < len(trace.steps)):
                return []
            if scope == "trace":
                return [_at_end(encoded)]
            pooled_elsewhere = self._running.url is not None and self._pools
            if scope == "step" or (self._checkpoint.is_causal and not pooled_elsewhere):
                return [encoded]  # a causal model reads every prefix in the one pass
            return [_at_end(encoded.first(steps)) for steps in range(1, count + 1)]
        inputs = []
        total = len(trace.steps)
        for steps in [total] if scope == "trace" else range(1, total + 1):
            encoded = layout.fit(replace(trace, steps=trace.steps[:steps]), self.max_tokens)
            if not encoded.ids:
                break
            inputs.append(self._before_padding(encoded))
        return inputs

    @property
    def _pools(self) -> bool:
        return is_pooled(self._checkpoint) and self.declaration.scope != "step"

    def _before_padding(self, encoded: Encoded) -> Encoded:
        """The input up to its last token that is not padding, where a stock classifier reads."""
        if not (self._checkpoint.is_causal and self._pools):
            return encoded
        padding = self._checkpoint.config.get_text_config().pad_token_id
        last = max((i for i, token in enumerate(encoded.ids) if token != padding), default=0)
        return Encoded(encoded.ids[: last + 1], (last,))

    def _run(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        backend = self.backend
        results = backend.scores(inputs)
        if all(math.isfinite(score) for scores in results for score in scores):
            return results
        with self._lock:
            if self._in_fp16:
                name = self._checkpoint.name
                _log.warning("%s overflows fp16, so it now runs in fp32", name)
                self.backend = self._local("float32")
        if self.backend is backend:
            raise ScorerError(f"{self._checkpoint.name} gave NaN or infinity; check its weights")
        return self._run(inputs)

    def _local(self, precision: str | None) -> Backend:
        import torch

        from misstep.models.hardware import choose_device, choose_dtype
        from misstep.models.prm.networks import CausalModel, EncoderModel, ImplicitModel

        checkpoint, declaration, running = self._checkpoint, self.declaration, self._running
        device = choose_device(running.device)
        dtype = choose_dtype(device, precision)
        self._in_fp16 = dtype == torch.float16
        how: dict[str, Any] = {
            "device": device,
            "dtype": dtype,
            "batch_tokens": running.batch_tokens,
        }
        if not checkpoint.is_causal:
            return EncoderModel(checkpoint, declaration, **how)
        how["cache_bytes"] = None if running.cache_mb is None else int(running.cache_mb * 2**20)
        if self._reference is not None and declaration.beta is not None:
            return ImplicitModel(checkpoint, self._reference, beta=declaration.beta, **how)
        return CausalModel(checkpoint, declaration, **how)

    def _served(self, sample: Encoded) -> Backend:
        from misstep.models.prm.server import ServedModel

        checkpoint, declaration, running = self._checkpoint, self.declaration, self._running
        if any(sample.segments) and getattr(checkpoint.config, "type_vocab_size", 0) > 1:
            raise UsageError(f"{checkpoint.name}: /pooling takes no token type ids for a pair")
        outputs = {"tokens": 2, "softmax": max(count_outputs(checkpoint, None), 2)}
        return ServedModel(
            running.url or "",
            running.model or checkpoint.name,
            declaration,
            outputs=outputs.get(declaration.readout, 1),
            pooled=self._pools and checkpoint.architecture.endswith("Classification"),
            batch_tokens=running.batch_tokens,
            concurrency=running.concurrency,
            retries=running.retries,
            timeout=running.timeout,
        )


def _at_end(encoded: Encoded) -> Encoded:
    return Encoded(encoded.ids, encoded.positions[-1:], encoded.starts[:1], given=encoded.given)


def _find_reference(source: str, checkpoint: Checkpoint) -> Checkpoint:
    inside = (checkpoint.folder / source).is_dir()
    try:
        return Checkpoint(locate(source, checkpoint.folder if inside else Path()), source)
    except UsageError as error:
        raise UsageError(
            f"{checkpoint.name}: its reference model: {error}; name it with the option reference"
        ) from None
