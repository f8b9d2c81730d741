"""`--ensemble`: several specs as one scorer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from misstep.core.errors import UsageError
from misstep.scorers.combine.ensemble import MAX_PARTS, Ensemble, Share
from misstep.scorers.combine.veto import is_binding
from misstep.scorers.recipe import LoadedScorer
from misstep.scorers.specs import ScorerSpec, load_one, under

RULES = ("mean", "min", "mean-less-spread", "log-odds")
LEARNED = "learned"


def load_ensemble(specs: Sequence[ScorerSpec], rule: str, run_code: bool) -> LoadedScorer:
    if rule == LEARNED:
        raise UsageError(
            "--ensemble learned needs labels: give it to `misstep calibrate`, and use its recipe"
        )
    if rule not in RULES:
        raise UsageError(f"unknown --ensemble {rule!r}; use one of {', '.join(RULES)}")
    members, vetoes = load_parts(specs, run_code)
    return replace(reduce(under, vetoes, ensemble_of(members, rule)), run_code=run_code)


def load_parts(
    specs: Sequence[ScorerSpec], run_code: bool
) -> tuple[list[LoadedScorer], list[LoadedScorer]]:
    """The members of an ensemble, and the checks and rules, which veto it and are not diluted."""
    members, vetoes = list[LoadedScorer](), list[LoadedScorer]()
    for recipe in (load_one(spec, run_code) for spec in specs):
        is_veto = is_binding(recipe.scorer) or recipe.scorer.info.name == "checks"
        (vetoes if is_veto else members).append(recipe)
    if not 2 <= len(members) <= MAX_PARTS:
        raise UsageError(
            f"--ensemble needs 2 to {MAX_PARTS} of --scorer besides the checks and rules, which "
            f"veto it; there are {len(members)}"
        )
    if len({member.scorer.info.meaning for member in members}) > 1:
        each = (f"{one.scorer.info.name} scores {one.scorer.info.meaning}" for one in members)
        raise UsageError(f"an ensemble cannot mix meanings: {', '.join(each)}")
    return members, vetoes


def part_names(members: Sequence[LoadedScorer]) -> list[str]:
    names = [member.scorer.info.name[-180:] for member in members]
    return [f"{name} #{n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]


def ensemble_of(
    members: Sequence[LoadedScorer], rule: str, weights: Sequence[float] | None = None
) -> LoadedScorer:
    named = list(zip(part_names(members), weights or [1.0] * len(members), members, strict=True))
    parts = [{"name": name, "weight": weight, "scorer": one.table} for name, weight, one in named]
    return LoadedScorer.of(
        Ensemble([Share(name, weight, one.scorer) for name, weight, one in named], rule),
        [file for member in members for file in member.files],
        {"kind": "ensemble", "rule": rule, "parts": parts},
    )
