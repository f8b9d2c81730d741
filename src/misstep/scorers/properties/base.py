"""What the properties that use a model have in common: a trace as sentences, with their vectors.

Axes: N sentences, D dimensions.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from misstep.core import Abstention, BaseScorer, ScorerInfo, Trace, Verdict
from misstep.models import Embeds, Infers, open_embeddings, open_inference
from misstep.scorers.config import BuildContext, ScorerConfig, escape
from misstep.scorers.properties.sentences import MAX_STEP_LENGTH, Role, Sentence, sentences_of

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
INFERENCE_MODEL = "facebook/bart-large-mnli"
PROBLEM = -1
"""Stands where a step's index would, for a sentence of the problem."""
MAX_PROBLEM_LENGTH = 200_000
_TRACES_AT_ONCE = 64


def nothing_to_check(reason: str) -> Verdict:
    return Verdict(None, reason=reason, abstention=Abstention.NOTHING_TO_CHECK)


def too_long(reason: str) -> Verdict:
    return Verdict(None, reason=f"too long: {reason}", abstention=Abstention.TOO_LONG)


def place(step: int) -> str:
    return "the problem" if step == PROBLEM else f"step {step + 1}"


def rounded(score: float) -> float:
    """`score` to four places. Later digits depend on the order of a model's sums."""
    return round(float(score), 4)


class TraceSentences:
    """The sentences of the problem and of the steps, laid end to end, without filler."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        texts = [trace.problem, *(step.prose for step in trace.steps)]
        self.has_long_problem = len(trace.problem) > MAX_PROBLEM_LENGTH
        self.is_too_long = [
            self.has_long_problem or len(text.strip()) > MAX_STEP_LENGTH for text in texts[1:]
        ]
        groups = [
            [] if skip else [s for s in sentences_of(text) if s.role != Role.FILLER]
            for text, skip in zip(texts, [self.has_long_problem, *self.is_too_long], strict=True)
        ]
        self.sentences: list[Sentence] = [sentence for group in groups for sentence in group]
        self.step_of = [step for step, group in enumerate(groups, PROBLEM) for _ in group]
        self._starts = [0, *accumulate(map(len, groups))]
        self.vectors_ND: NDArray[np.float32] = np.zeros((0, 0), np.float32)

    def rows(self, step: int) -> range:
        """Where a step's sentences are."""
        return range(self._starts[step + 1], self._starts[step + 2])

    def cite(self, row: int) -> str:
        return f"{place(self.step_of[row])}: {self.sentences[row].quoted}"

    def nearest(self, row: int, among: range, count: int) -> list[tuple[int, float]]:
        """Rows with their cosines, the nearest first, and of equals the earliest."""
        cosines = (self.vectors_ND[among.start : among.stop] @ self.vectors_ND[row]).round(4)
        return [(among[i], float(cosines[i])) for i in np.argsort(-cosines, kind="stable")[:count]]


class Property(BaseScorer):
    """A scorer that embeds a batch's sentences together, and then judges each trace."""

    def __init__(self, name: str, embeddings: Embeds) -> None:
        self.info = ScorerInfo(name)
        self.embeddings = embeddings

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        results: list[list[Verdict]] = []
        for start in range(0, len(traces), _TRACES_AT_ONCE):
            readings = [TraceSentences(trace) for trace in traces[start : start + _TRACES_AT_ONCE]]
            vectors_ND = self.embeddings.embed([s.text for r in readings for s in r.sentences])
            ends = list(accumulate(len(reading.sentences) for reading in readings))
            for reading, own_ND in zip(readings, np.split(vectors_ND, ends[:-1]), strict=True):
                reading.vectors_ND = own_ND
            results += map(_refusing_long_steps, readings, self.judge(readings))
        return results

    def judge(self, readings: Sequence[TraceSentences]) -> Iterable[Iterable[Verdict]]:
        """For each trace, one verdict for each step."""
        raise NotImplementedError


def _refusing_long_steps(reading: TraceSentences, verdicts: Iterable[Verdict]) -> list[Verdict]:
    if reading.has_long_problem:
        refusal = too_long(f"the problem may have at most {MAX_PROBLEM_LENGTH:,} characters")
        return [refusal] * len(reading.trace.steps)
    refusal = too_long(f"a step may have at most {MAX_STEP_LENGTH:,} characters")
    pairs = zip(reading.is_too_long, verdicts, strict=True)
    return [refusal if is_too_long else verdict for is_too_long, verdict in pairs]


class EmbeddingConfig(ScorerConfig):
    """The config of a property that compares sentences by their embeddings."""

    model: str = Field(default=EMBEDDING_MODEL, min_length=1)
    """The embedding model, as a folder or a hub id."""
    device: str | None = None
    """Where the models run, such as `cpu` or `cuda`. The default is the fastest."""
    dtype: str | None = None
    """The precision of `model`. The default is `float32`, or for inference `bfloat16` if fast."""

    @property
    def name(self) -> str:
        """The spec with all that changes the scores, which rows record and resuming compares."""
        given = self.model_dump(exclude_defaults=True, exclude={"kind", "device"})
        return ",".join([self.kind, *(f"{key}={escape(value)}" for key, value in given.items())])

    def _embeddings(self, context: BuildContext, model: str, dtype: str | None) -> Embeds:
        opened = open_embeddings(model, context.folder, self.device, dtype)
        context.files.extend(opened.files)
        return opened


class InferenceConfig(EmbeddingConfig):
    """The config of a property that also asks a model of natural language inference."""

    model: str = Field(default=INFERENCE_MODEL, min_length=1)
    """The inference model, as a folder or a hub id."""
    embeddings: str = Field(default=EMBEDDING_MODEL, min_length=1)
    """The embedding model that picks the premises."""

    def _models(self, context: BuildContext) -> tuple[Embeds, Infers]:
        inference = open_inference(self.model, context.folder, self.device, self.dtype)
        context.files.extend(inference.files)
        return self._embeddings(context, self.embeddings, None), inference
