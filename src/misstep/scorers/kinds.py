"""The table of the kinds of scorer: how each is named, and what else is known before it loads.

It imports no scorer, since `--help` reads it. A kind's keys and its `build` are in its config.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from misstep.core import UsageError, install_command

if TYPE_CHECKING:
    from misstep.scorers.config import ScorerConfig


@dataclass(frozen=True, slots=True)
class ScorerKind:
    """The traits of one kind of scorer."""

    config: str
    """The import path of its `ScorerConfig`."""
    spelling: str = ""
    """Its spec, as help and errors show it. Without one, only a recipe can name the kind."""
    arguments: tuple[str, ...] = ()
    """The keys that a spec gives after colons."""
    argument_noun: str = "model"
    """What an error calls those, if they are missing."""
    is_plain_program: bool = False
    """It holds no model and runs no user's scorer, so a copy may run on every core."""
    is_stored: bool = False
    """It looks its scores up, and so cannot score a trace that it has not seen."""
    vetoes_as: Literal["checks", "rules"] | None = None
    """Named beside other scorers, it vetoes them."""
    libraries: Mapping[str, str] = field(default_factory=dict)
    """The modules that it needs, each with its package. The extra has the kind's name."""


KINDS = {
    "checks": ScorerKind(
        "misstep.scorers.checks.scorer:ChecksConfig",
        "checks",
        is_plain_program=True,
        vetoes_as="checks",
    ),
    "prm": ScorerKind("misstep.scorers.prm:PrmConfig", "prm:FOLDER_OR_HUB_ID", ("path",)),
    "judge": ScorerKind("misstep.scorers.judge.scorer:JudgeConfig", "judge:MODEL", ("model",)),
    "rubric": ScorerKind(
        "misstep.scorers.rubric:RubricScorerConfig", "rubric:FILE", ("path",), "file"
    ),
    "rules": ScorerKind(
        "misstep.scorers.rules.scorer:RulesConfig",
        "rules:FILE",
        ("path",),
        "file",
        is_plain_program=True,
        vetoes_as="rules",
    ),
    "file": ScorerKind(
        "misstep.scorers.stored:FileConfig", "file:SCORES.jsonl", ("path",), "file", is_stored=True
    ),
    "column": ScorerKind(
        "misstep.scorers.stored:ColumnConfig",
        "column:NAME",
        ("name",),
        "column",
        is_plain_program=True,
        is_stored=True,
    ),
    "py": ScorerKind(
        "misstep.scorers.function:PythonConfig", "py:MODULE:NAME", ("module", "name"), "function"
    ),
    "results": ScorerKind(
        "misstep.scorers.checks.tools.results:ResultsConfig", "results", is_plain_program=True
    ),
    "contradiction": ScorerKind(
        "misstep.scorers.properties.contradiction:ContradictionConfig", "contradiction"
    ),
    "hops": ScorerKind("misstep.scorers.properties.hops:HopsConfig", "hops"),
    "coherence": ScorerKind("misstep.scorers.properties.overlap:CoherenceConfig", "coherence"),
    "redundancy": ScorerKind("misstep.scorers.properties.overlap:RedundancyConfig", "redundancy"),
    "circularity": ScorerKind(
        "misstep.scorers.properties.circularity:CircularityConfig", "circularity"
    ),
    "efficiency": ScorerKind(
        "misstep.scorers.properties.efficiency:EfficiencyConfig",
        "efficiency",
        is_plain_program=True,
    ),
    "gold": ScorerKind(
        "misstep.scorers.gold:GoldConfig",
        "gold",
        is_plain_program=True,
        libraries={
            "rapidfuzz": "rapidfuzz",
            "rouge_score": "rouge-score",
            "sacrebleu": "sacrebleu",
        },
    ),
    "rollouts": ScorerKind(
        "misstep.scorers.rollouts:RolloutsConfig", "rollouts:POLICY", ("policy",)
    ),
    "http": ScorerKind("misstep.scorers.http:HttpConfig", "http://HOST:PORT", ("url",), "address"),
    "veto": ScorerKind("misstep.scorers.combine.veto:VetoConfig", is_plain_program=True),
    "ensemble": ScorerKind(
        "misstep.scorers.combine.ensemble:EnsembleConfig", is_plain_program=True
    ),
    "escalate": ScorerKind(
        "misstep.scorers.combine.ensemble:EscalateConfig", is_plain_program=True
    ),
    "calibrated": ScorerKind(
        "misstep.scorers.combine.calibrated:CalibratedConfig", is_plain_program=True
    ),
    "combine": ScorerKind("misstep.scorers.combine.outcome:CombineConfig"),
}
"""In the order in which help lists them."""

SPELLINGS = ", ".join(kind.spelling for kind in KINDS.values() if kind.spelling) + " or RECIPE.toml"


_resolve = cache(resolve_name)  # `misstep.score` loads its scorer on every call


def config_class(kind: str) -> "type[ScorerConfig]":
    """The config of a kind, whose module is imported now. Raises if a library is missing."""
    traits = KINDS[kind]
    if missing := [name for module, name in traits.libraries.items() if find_spec(module) is None]:
        raise UsageError(f"scorer {kind} needs {', '.join(missing)}: {install_command(kind)}")
    found: type[ScorerConfig] = _resolve(traits.config)
    return found
