"""The settings of each property, and the way to build its scorer. Nothing here loads torch."""

from typing import TYPE_CHECKING

from pydantic import Field

from misstep.core.scorer import Scorer
from misstep.scorers.config import BuildContext, ScorerConfig, escape

if TYPE_CHECKING:
    from misstep.models.sentences import Embeds, Infers

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
INFERENCE_MODEL = "facebook/bart-large-mnli"


class _WithModel(ScorerConfig):
    stands_alone = True

    model: str = Field(default=EMBEDDING_MODEL, min_length=1)
    """A folder or a hub id."""
    device: str | None = None
    dtype: str | None = None

    @property
    def name(self) -> str:
        """Whatever changes the scores is in it, since rows record it and --resume compares it."""
        given = self.model_dump(exclude_defaults=True, exclude={"kind", "device"})
        return ",".join([self.kind, *(f"{key}={escape(value)}" for key, value in given.items())])

    def _embeddings(self, site: BuildContext, model: str, dtype: str | None) -> "Embeds":
        from misstep.models.sentences import open_embeddings

        opened = open_embeddings(model, site.folder, self.device, dtype)
        site.files.extend(opened.files)
        return opened


class _WithInference(_WithModel):
    model: str = Field(default=INFERENCE_MODEL, min_length=1)
    embeddings: str = Field(default=EMBEDDING_MODEL, min_length=1)
    """The model that picks the premises."""

    def _models(self, site: BuildContext) -> "tuple[Embeds, Infers]":
        from misstep.models.sentences import open_inference

        inference = open_inference(self.model, site.folder, self.device, self.dtype)
        site.files.extend(inference.files)
        return self._embeddings(site, self.embeddings, None), inference


class CircularityConfig(_WithModel):
    def build(self, site: BuildContext) -> Scorer:
        from misstep.scorers.properties.circularity import Circularity

        return Circularity(self.name, self._embeddings(site, self.model, self.dtype))


class CoherenceConfig(_WithModel):
    def build(self, site: BuildContext) -> Scorer:
        from misstep.scorers.properties.coherence import Coherence

        return Coherence(self.name, self._embeddings(site, self.model, self.dtype))


class RedundancyConfig(_WithModel):
    def build(self, site: BuildContext) -> Scorer:
        from misstep.scorers.properties.redundancy import Redundancy

        return Redundancy(self.name, self._embeddings(site, self.model, self.dtype))


class ContradictionConfig(_WithInference):
    def build(self, site: BuildContext) -> Scorer:
        from misstep.scorers.properties.contradiction import Contradiction

        return Contradiction(self.name, *self._models(site))


class HopsConfig(_WithInference):
    def build(self, site: BuildContext) -> Scorer:
        from misstep.scorers.properties.hops import Hops

        return Hops(self.name, *self._models(site))


class EfficiencyConfig(ScorerConfig):
    stands_alone = True

    def build(self, site: BuildContext) -> Scorer:
        from misstep.scorers.properties.efficiency import Efficiency

        return Efficiency()
