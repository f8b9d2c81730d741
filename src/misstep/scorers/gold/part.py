"""The settings of `gold`."""

from importlib.util import find_spec
from typing import Literal

from misstep.core.errors import UsageError
from misstep.core.extras import install_command
from misstep.core.scorer import Scorer
from misstep.scorers.site import Part, Site

_LIBRARIES = {"rapidfuzz": "rapidfuzz", "rouge_score": "rouge-score", "sacrebleu": "sacrebleu"}


class GoldPart(Part):
    stands_alone = True

    measure: Literal["edit", "overlap", "rouge", "bleu"] = "rouge"

    def build(self, site: Site) -> Scorer:
        if missing := [name for module, name in _LIBRARIES.items() if find_spec(module) is None]:
            raise UsageError(f"scorer gold needs {', '.join(missing)}: {install_command('gold')}")
        from misstep.scorers.gold.scorer import Gold

        return Gold(self.measure, "gold" + f",measure={self.measure}" * (self.measure != "rouge"))
