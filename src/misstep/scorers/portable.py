"""TRANSITION"""

from dataclasses import dataclass

from misstep.scorers.loaded import LoadedScorer


def is_plain_program(scorer: LoadedScorer) -> bool:
    return scorer.is_plain_program


@dataclass(frozen=True)
class Portable:
    scorer: LoadedScorer

    @classmethod
    def of(cls, scorer: LoadedScorer) -> "Portable":
        return cls(scorer)

    def build(self) -> LoadedScorer:
        return self.scorer
