"""The settings of `gold`."""

from importlib.util import find_spec
from typing import Literal

from misstep.core.errors import UsageError, install_command
from misstep.core.scorer import Scorer
from misstep.scorers.config import BuildContext, ScorerConfig

_LIBRARIES = {"rapidfuzz": "rapidfuzz", "rouge_score": "rouge-score", "sacrebleu": "sacrebleu"}


class GoldConfig(ScorerConfig):
    stands_alone = True

    measure: Literal["edit", "overlap", "rouge", "bleu"] = "rouge"

    def build(self, site: BuildContext) -> Scorer:
        if missing := [name for module, name in _LIBRARIES.items() if find_spec(module) is None]:
            raise UsageError(f"scorer gold needs {', '.join(missing)}: {install_command('gold')}")
        from misstep.scorers.gold.scorer import Gold

        return Gold(self.measure, "gold" + f",measure={self.measure}" * (self.measure != "rouge"))
