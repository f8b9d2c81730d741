"""What a later stage would refuse, found before the first one runs. No weights are trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from misstep.app.flywheel.recipe import about
from misstep.app.flywheel.round_models import RoundModels
from misstep.core.errors import InputError, UsageError
from misstep.core.scorer import ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Verdict
from misstep.models.checkpoint import Checkpoint, locate
from misstep.models.hardware import choose_device, choose_dtype
from misstep.models.live.loader import ChatTokenizer, causal_checkpoint
from misstep.scorers.loaded import LoadedScorer
from misstep.search.job import SearchJob
from misstep.training.prm.network import declare_result


@dataclass(frozen=True, slots=True)
class _Untrained:
    """Declares what the PRMs will, so that the settings that depend on that can be tried."""

    info: ScorerInfo

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        raise AssertionError("an untrained PRM is never asked")


def check_stages(cast: RoundModels) -> list[Path]:
    """Returns the files that the starting scorer and the labelling method read."""
    recipe, site = cast.recipe, cast.recipe.site
    with about("rl", site):
        _check_policy(cast)
    with about("scorer", site):
        first = cast.first_scorer
    with about("label", site):
        method = cast.labelling(0, 0).method
    with about("train", site):
        prm = _untrained_prm(cast)
    if method.soft and recipe.train.objective == "hard":
        raise site.error("train.objective", 'cannot learn soft labels; set label.labels = "hard"')
    try:
        prm = prm.with_settings(**recipe.scoring)
    except UsageError as error:
        raise UsageError(f"{site.source}: {error}") from None
    with about("search", site):
        for scorer in first, prm:
            SearchJob(policy=cast.policy(0), recipe=scorer, settings=recipe.search)
    return [
        file for file in (*(first.files if first else ()), *method.files) if file != recipe.rl.path
    ]


def _check_policy(cast: RoundModels) -> None:
    plan, problems = cast.recipe.rl, cast.problems
    settings = plan.settings
    choose_dtype(choose_device(settings.device), settings.dtype)
    checkpoint = causal_checkpoint(settings.model, plan.path.parent)
    spelling = ChatTokenizer(checkpoint, settings.system)
    for example in (*problems.training, *problems.held_out):
        length = len(spelling.prompt_ids(example.trace))
        if length + settings.max_tokens > checkpoint.context:
            raise InputError(
                f"problem {example.trace.id}: its {length:,} tokens and rl.max_tokens = "
                f"{settings.max_tokens:,} do not fit in the model's {checkpoint.context:,}"
            )


def _untrained_prm(cast: RoundModels) -> LoadedScorer:
    settings = cast.recipe.train
    choose_dtype(choose_device(settings.device), settings.dtype)
    base = Checkpoint(locate(settings.base, cast.recipe.site.folder), settings.base)
    if (settings.freeze_layers or 0) > (depth := base.config.get_text_config().num_hidden_layers):
        raise UsageError(f"freeze_layers can be at most {depth} for this base")
    if settings.objective == "auto":  # on step labels that is hard or soft, which declare the same
        settings = replace(settings, objective="soft")
    declared = declare_result(base, settings)
    return LoadedScorer.of(
        _Untrained(ScorerInfo("prm", meaning=declared.meaning, range=declared.range))
    )
