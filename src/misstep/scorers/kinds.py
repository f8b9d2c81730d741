"""The kinds of scorer that can be named, each with its settings and the way to build it.

A recipe spells these out as tables, and a command-line spec is shorthand for one of them.
"""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import Field

from misstep.core.errors import UsageError
from misstep.core.scorer import Meaning, Scorer
from misstep.scorers.combine.veto import Veto
from misstep.scorers.config import BuildContext, ScorerConfig, Table, Undeclared, escape, validated
from misstep.scorers.function import import_scorer
from misstep.scorers.stored import StoredScores

MAX_NESTING = 32
FOLDER = "folder"
"""Any table may say where its paths and modules are sought."""
KINDS = {  # each kind's config class; its module loads when it is first named
    "calibrated": "misstep.scorers.combine.calibrated:CalibratedConfig",
    "checks": "misstep.scorers.checks.scorer:ChecksConfig",
    "circularity": "misstep.scorers.properties.config:CircularityConfig",
    "coherence": "misstep.scorers.properties.config:CoherenceConfig",
    "column": "misstep.scorers.stored:ColumnConfig",
    "combine": "misstep.scorers.combine.outcome:CombineConfig",
    "contradiction": "misstep.scorers.properties.config:ContradictionConfig",
    "efficiency": "misstep.scorers.properties.config:EfficiencyConfig",
    "ensemble": "misstep.scorers.combine.ensemble:EnsembleConfig",
    "escalate": "misstep.scorers.combine.ensemble:EscalateConfig",
    "file": "misstep.scorers.kinds:FileConfig",
    "gold": "misstep.scorers.gold:GoldConfig",
    "hops": "misstep.scorers.properties.config:HopsConfig",
    "http": "misstep.scorers.http:HttpConfig",
    "judge": "misstep.scorers.judge.scorer:JudgeConfig",
    "prm": "misstep.scorers.kinds:PrmConfig",
    "py": "misstep.scorers.kinds:PythonConfig",
    "redundancy": "misstep.scorers.properties.config:RedundancyConfig",
    "results": "misstep.scorers.checks.tools.results:ResultsConfig",
    "rollouts": "misstep.scorers.rollouts:RolloutsConfig",
    "rubric": "misstep.scorers.rubric:RubricConfig",
    "rules": "misstep.scorers.rules.scorer:RulesConfig",
    "veto": "misstep.scorers.kinds:VetoConfig",
}


class FileConfig(Undeclared):
    path: str = Field(min_length=1)

    def build(self, site: BuildContext) -> Scorer:
        path = site.folder / Path(self.path).expanduser()
        site.files.append(path)
        return StoredScores(path, self.info(f"file:{self.path}"))


class PythonConfig(Undeclared):
    module: str = Field(min_length=1)
    name: str = Field(min_length=1)

    def build(self, site: BuildContext) -> Scorer:
        info = self.info(f"py:{self.module}:{self.name}")
        scorer, file = import_scorer(self.module, self.name, info, site.folder)
        if file is not None:
            site.files.append(file)
        return scorer


class PrmConfig(ScorerConfig):
    argument = "path"
    escaped = ("separator", "system")

    path: str = Field(min_length=1)
    """A folder or a hub id."""
    # These declare the checkpoint, as `misstep.json` does, and are checked with that file's keys.
    layout: str | None = None
    separator: str | None = None
    system: str | None = None
    readout: str | None = None
    scope: str | None = None
    meaning: Meaning | None = None
    head: str | None = None
    good_class: int | None = None
    good_token: str | None = None
    bad_token: str | None = None
    beta: float | None = None
    reference: str | None = None
    max_tokens: int | None = None
    # These say how it is run.
    device: str | None = None
    dtype: str | None = None
    batch_tokens: int | None = Field(default=None, gt=0)
    cache_mb: float | None = Field(default=None, ge=0, le=2**30)
    url: str | None = None
    model: str | None = None
    concurrency: int | None = Field(default=None, gt=0, le=256)
    retries: int | None = Field(default=None, ge=0, le=20)
    timeout: float | None = Field(default=None, gt=0, le=86_400)

    def build(self, site: BuildContext) -> Scorer:
        from misstep.models.checkpoint import locate, require_extra
        from misstep.models.prm.declaration import Declaration
        from misstep.models.prm.model import Running
        from misstep.scorers.prm import Prm, kept_model

        given = self.model_dump(mode="json", exclude_none=True, exclude={"kind", "path"})
        self._check_place(given, site)
        require_extra()
        # Whatever changes the scores is in the name, which rows record and --resume compares.
        deciding = [key for key in given if key in (*Declaration.model_fields, "dtype", "model")]
        name = ",".join([f"prm:{self.path}", *(f"{k}={escape(str(given[k]))}" for k in deciding)])
        declared = {key: given.pop(key) for key in Declaration.model_fields if key in given}
        if self.reference and (beside := site.folder / Path(self.reference).expanduser()).is_dir():
            declared["reference"] = str(beside.absolute())
        folder = locate(self.path, site.folder, weights=self.url is None)
        model = kept_model(folder, self.path, declared, Running(**given))
        site.files.extend(model.files)
        return Prm(model, name)

    def _check_place(self, given: Table, site: BuildContext) -> None:
        if self.url is None:
            if stray := given.keys() & {"model", "concurrency", "retries", "timeout"}:
                raise site.error(min(stray), "goes with the url of a server")
            return
        from misstep.models.prm.server import pooling_url

        pooling_url(self.url)
        if stray := given.keys() & {"device", "dtype", "cache_mb"}:
            raise site.error(min(stray), "is the server's to choose when there is a url")


class VetoConfig(ScorerConfig):
    scorer: Table
    by: Table = Field(default_factory=lambda: {"kind": "checks"})

    def build(self, site: BuildContext) -> Scorer:
        scorer = build_part(self.scorer, site.inside("scorer"))
        return Veto(scorer, by=build_part(self.by, site.inside("by")))


def config_class(kind: str) -> type[ScorerConfig]:
    module, _, name = KINDS[kind].partition(":")
    found: type[ScorerConfig] = getattr(import_module(module), name)
    return found


def build_part(table: Mapping[str, Any], site: BuildContext) -> Scorer:
    if len(site.keys) > MAX_NESTING:
        raise UsageError(f"{site.source}: scorers nest deeper than the limit of {MAX_NESTING}")
    kind = table.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "missing" if kind is None else f"unknown kind {kind!r}"
        raise site.error("kind", f"{problem}; use one of {', '.join(KINDS)}")
    own = dict(table)
    if not isinstance(folder := own.pop(FOLDER, "."), str):
        raise site.error(FOLDER, "must be a path")
    site = replace(site, folder=site.folder / Path(folder).expanduser())
    return validated(config_class(kind), own, site).build(site)
