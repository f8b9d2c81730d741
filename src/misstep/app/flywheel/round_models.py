"""The policy, the scorer and the labelling method as they stand after each round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from misstep.app.flywheel.folder import Data, Folder
from misstep.app.flywheel.problems import VALIDATION, Problems
from misstep.app.flywheel.recipe import FlywheelRecipe
from misstep.app.flywheel.traces import WithAnswers
from misstep.core.contract import refuse_references
from misstep.core.text.options import split_options
from misstep.models.policies.loader import OpenPolicy, open_named
from misstep.scorers.config import BuildContext
from misstep.scorers.kinds import build_part
from misstep.scorers.loaded import LoadedScorer, read_recipe
from misstep.search.job import SearchJob
from misstep.search.settings import Settings
from misstep.training.labels.job import Labeller
from misstep.training.labels.method import Flags
from misstep.training.labels.methods import build_method


@dataclass(frozen=True)
class RoundModels:
    """Round 0 has the starting model, and the recipe's `[scorer]` if there is one."""

    recipe: FlywheelRecipe
    problems: Problems
    folder: Folder
    run_code: bool = False

    @cached_property
    def first_scorer(self) -> LoadedScorer | None:
        if "scorer" not in self.recipe.rl.written:
            return None
        scorer = read_recipe(self.recipe.rl.path, run_code=self.run_code)
        refuse_references(scorer.scorer, "a search")
        return scorer

    @property
    def validation(self) -> Data:
        """What a round's PRM and policy are judged on. With no problems to spare, the held-out."""
        folder = self.folder
        return Data(folder.path / VALIDATION) if self.problems.validation else folder.held_out

    def scorer(self, number: int) -> LoadedScorer | None:
        if number == 0:
            return self.first_scorer
        train, site = self.recipe.train, BuildContext(f"round {number}", self.folder.path)
        path = self._inside(self.folder.prm(number))
        table = {"kind": "prm", "path": path, "device": train.device, "dtype": train.dtype}
        prm = LoadedScorer.of(build_part(table, site), site.files)
        return prm.with_settings(**self.recipe.scoring)

    def policy(self, which: int | Path, **prompting: Any) -> OpenPolicy:
        """That of a round, or the model in a folder of the run."""
        rl = self.recipe.rl.settings
        name, beside = rl.model, self.recipe.site.folder
        if which:
            path = which if isinstance(which, Path) else self.folder.policy(which)
            name, beside = self._inside(path), self.folder.path
        size = min(rl.sampled_at_once, 65_536)
        options = {"device": rl.device, "dtype": rl.dtype, "batch_size": size}
        return open_named(name, options, self._prompting | prompting, folder=beside)

    def search(self, number: int, seed: int) -> SearchJob:
        """With no scorer yet, it is majority vote."""
        settings = replace(self.recipe.search, seed=seed)
        if (scorer := self.scorer(number)) is None:
            settings = replace(settings, method="majority")
        return SearchJob(policy=self.policy(number), recipe=scorer, settings=settings)

    def held_out_search(self, number: int, scorer: LoadedScorer | None) -> SearchJob:
        policy = self.policy(number, **self.recipe.held_out_room)
        return SearchJob(
            policy=policy, recipe=scorer, settings=self.recipe.search, vs_majority=True
        )

    def held_out_sampling(self) -> SearchJob:
        policy = self.policy(0, **self.recipe.held_out_room)
        settings = replace(self.recipe.search, method="majority")
        return SearchJob(policy=policy, recipe=None, settings=settings)

    def held_out_greedy(self, which: int | Path) -> SearchJob:
        policy = self.policy(which, **self.recipe.held_out_room, temperature=0.0)
        settings = Settings(method="majority", n=1, max_steps=self.recipe.search.max_steps)
        return SearchJob(policy=policy, recipe=None, settings=settings)

    def labelling(self, number: int, seed: int) -> Labeller:
        label, policy = self.recipe.label, None
        if label.policy:
            name, options = split_options(label.policy, "policy ")
            prompting = self._prompting | label.prompting
            policy = open_named(name, options, prompting, folder=self.recipe.site.folder)
        elif label.asks_a_policy:
            policy = self.policy(number, **label.prompting)
        flags = Flags(
            **label.model_dump(exclude={"seed", "scorer", "policy", *label.POLICY_KEYS}),
            seed=seed,
            scorers=[str(place) for place in range(len(label.scorers))],
            policy=policy,
            recipe_of=self._labelling_scorer,
        )
        return Labeller(label.method, WithAnswers(build_method(flags)))

    def _labelling_scorer(self, places: Sequence[str]) -> LoadedScorer:
        label = self.recipe.label
        table = label.scorers[int(places[0])] if places else {"kind": "checks"}
        site = replace(self.recipe.site, keys=("label", "scorer"), run_code=self.run_code)
        scorer = replace(
            LoadedScorer.of(build_part(table, site), site.files), run_code=self.run_code
        )
        return scorer.with_settings(threshold=label.threshold)

    @property
    def _prompting(self) -> dict[str, Any]:
        return {**self.recipe.prompting, "system": self.problems.system}

    def _inside(self, path: Path) -> str:
        """Rows record this name, and it stays true when the folder moves."""
        return path.relative_to(self.folder.path).as_posix()
