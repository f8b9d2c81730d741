"""The settings that everything with a judge shares, and the judge that they describe."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from misstep.core.language import LanguageModel, Prompt, derive_seed
from misstep.core.trace import Message
from misstep.models.language.loader import open_model
from misstep.models.language.options import ModelOptions
from misstep.scorers.config import BuildContext, ScorerConfig, escape

_VOTING_TEMPERATURE = 0.7
# These change no score, so a run may be resumed with others. An address might hold a secret.
_NOT_IN_NAME = (ModelOptions.model_fields.keys() - {"dtype", "api", "tokenizer"}) | {"kind"}

_last_local: deque[LanguageModel] = deque(maxlen=1)
"""Keeps its weights loaded for the next call of `misstep.score`."""


@dataclass(frozen=True, slots=True)
class Judging:
    model: LanguageModel
    votes: int = 1
    temperature: float | None = None
    """By default 0 for one vote, and enough for several to differ."""
    max_tokens: int | None = None
    seed: int = 0

    def prompts(self, text: str, *, max_tokens: int) -> list[Prompt]:
        """One for each vote. Seeds follow from `text`, so batching and order change nothing.

        `max_tokens` holds unless the user has set another.
        """
        usual = 0.0 if self.votes == 1 else _VOTING_TEMPERATURE
        return [
            Prompt(
                messages=(Message("user", text),),  # some chat templates refuse a system turn
                max_tokens=self.max_tokens or max_tokens,
                temperature=usual if self.temperature is None else self.temperature,
                seed=derive_seed(self.seed, text, vote),
            )
            for vote in range(self.votes)
        ]


class JudgingOptions(ModelOptions, ScorerConfig):
    model: str = Field(min_length=1)
    """A folder or a hub id, or with a url the server's name for the model."""
    temperature: float | None = Field(default=None, ge=0, le=10)
    max_tokens: int | None = Field(default=None, gt=0, le=1_000_000)
    votes: int = Field(default=1, gt=0, le=1024)
    seed: int = 0

    def judging(self, site: BuildContext) -> Judging:
        """Loads no weights and sends nothing."""
        if self.votes > 1 and self.temperature == 0:
            raise site.error("votes", "would all be the same at temperature 0")
        options = ModelOptions(**self.model_dump(include=set(ModelOptions.model_fields)))
        model = open_model(self.model, options, site.folder)
        if self.url is None:
            _last_local.append(model)
            folder = site.folder / Path(self.model).expanduser()
            site.files.extend(sorted([*folder.glob("config.json"), *folder.glob("*.safetensors")]))
        return Judging(model, self.votes, self.temperature, self.max_tokens, self.seed)

    def scorer_name(self) -> str:
        """The spec with all that changes scores, which rows record and --resume compares."""
        given = self.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IN_NAME)
        head = f"{self.kind}:{given.pop(self.argument or 'model')}"
        return ",".join([head, *(f"{key}={escape(str(value))}" for key, value in given.items())])
