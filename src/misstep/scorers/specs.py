"""Naming scorers: `checks`, `KIND:ARGUMENT,key=value,...` or a recipe."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from misstep.core.errors import UsageError
from misstep.core.scorer import Scorer, ScorerInfo
from misstep.core.text.options import NEXT_OPTION, split_options, unescape
from misstep.scorers.combine.ensemble import MAX_PARTS, Ensemble, Share
from misstep.scorers.combine.veto import Veto, is_binding
from misstep.scorers.config import BuildContext, ScorerConfig, Table, validated
from misstep.scorers.function import as_scorer
from misstep.scorers.kinds import KINDS, build_part, config_class
from misstep.scorers.loaded import LoadedScorer, read_recipe

ScorerSpec: TypeAlias = str | os.PathLike[str] | Scorer | LoadedScorer | Callable[..., Any]
_Part = TypeVar("_Part", bound=ScorerConfig)

_FORMS = (
    "checks, prm:FOLDER_OR_HUB_ID, judge:MODEL, rubric:FILE, rules:FILE, file:SCORES.jsonl, "
    "column:NAME, py:MODULE:NAME, results, contradiction, hops, coherence, redundancy, "
    "circularity, efficiency, gold, rollouts:POLICY, http://HOST:PORT or RECIPE.toml"
)
# Only a trailing `,key=value` is an option, so a path may hold commas.
_LAST_OPTION = re.compile(r",(\w+)=([^,/\\]*)\Z")
_OPTION = re.compile(r"[\w-]+=")


def load_scorer(
    specs: Sequence[ScorerSpec] = (),
    *,
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    run_code: bool = False,
) -> LoadedScorer:
    """The scorer that `specs` name, by default the checks. With two, the checks veto the other.

    A setting given here wins over a recipe's, which wins over the default. Only with `run_code`
    may a scorer run programs, in the sandbox.
    """
    if len(specs) == 1 and isinstance(specs[0], LoadedScorer):
        run_code = run_code or specs[0].run_code
    recipes = [load_one(spec, run_code) for spec in specs or ["checks"]]
    recipe = recipes[0] if len(recipes) == 1 else _vetoed(recipes)
    recipe = replace(recipe, run_code=run_code)
    return recipe.with_settings(aggregate=aggregate, weights=weights, threshold=threshold)


def with_rules(recipe: LoadedScorer, files: Sequence[str | os.PathLike[str]]) -> LoadedScorer:
    """`recipe`, vetoed by the rules in each of `files`."""
    for file in dict.fromkeys(os.fspath(one) for one in files):
        recipe = under(recipe, _built({"kind": "rules", "path": file}, "rules", False))
    return recipe


def under(recipe: LoadedScorer, veto: LoadedScorer) -> LoadedScorer:
    files = tuple(dict.fromkeys((*recipe.files, *veto.files)))
    both = {"kind": "veto", "scorer": recipe.table, "by": veto.table}
    table = both if recipe.table and veto.table else None
    scorer = Veto(recipe.scorer, by=veto.scorer)
    return replace(recipe, scorer=scorer, files=files, table=table, digests=None)


def _vetoed(recipes: Sequence[LoadedScorer]) -> LoadedScorer:
    if rules := [recipe for recipe in recipes if is_binding(recipe.scorer)]:
        others = [recipe for recipe in recipes if not is_binding(recipe.scorer)] or [rules.pop(0)]
        return reduce(under, rules, _vetoed(others))
    checks = [recipe for recipe in recipes if recipe.scorer.info.name == "checks"]
    learned = [recipe for recipe in recipes if recipe.scorer.info.name != "checks"]
    if len(learned) > 1:
        names = " and ".join(recipe.scorer.info.name for recipe in learned)
        raise UsageError(
            f"cannot tell which of {names} should veto which: give `checks` and one other "
            'scorer, add --ensemble, or write a recipe with kind = "veto"'
        )
    files = tuple(file for recipe in (*learned, *checks) for file in recipe.files)
    if not learned:
        return replace(checks[0], files=files)
    return replace(under(learned[0], checks[0]), files=files)


def load_one(spec: ScorerSpec, run_code: bool) -> LoadedScorer:
    if isinstance(spec, LoadedScorer):
        if spec.run_code != run_code:
            raise UsageError(
                f"scorer {spec.scorer.info.name} was loaded with run_code={spec.run_code}, "
                "so it must be used with the same"
            )
        return spec
    if isinstance(spec, os.PathLike):
        return read_recipe(Path(spec), run_code=run_code)
    if not isinstance(spec, str):
        name = getattr(spec, "__name__", type(spec).__name__)
        return LoadedScorer.of(as_scorer(spec, ScorerInfo(name)))
    if spec.lower().startswith(("http://", "https://")):
        url, options = split_options(spec, "the scorer's address")
        return _built({**options, "kind": "http", "url": url}, "the scorer's address", run_code)
    kind, colon, _ = spec.partition(":")
    if colon and kind in KINDS and (part := config_class(kind)).argument:
        table, source = _spec_table(spec, part)
        return _built(table, source, run_code)
    name = _without_options(spec)
    if name in KINDS and config_class(name).stands_alone:
        _, options = split_options(spec, f"scorer {name}")
        if "kind" in options:
            raise UsageError(f"scorer {name}: kind is not an option")
        return _built({**options, "kind": name}, f"scorer {name}", run_code)
    if spec.lower().endswith(".toml") and not spec.startswith(("file:", "py:")):
        return read_recipe(Path(spec).expanduser(), run_code=run_code)
    return _built(_as_table(spec), f"scorer {_without_options(spec)}", run_code)


def _built(table: Table, source: str, run_code: bool) -> LoadedScorer:
    site = BuildContext(source, Path(), run_code=run_code)
    return LoadedScorer.of(build_part(table, site), site.files, table)


def _as_table(spec: str) -> Table:
    """The recipe table for which `spec` is shorthand."""
    head, options = spec, dict[str, Any]()
    while option := _LAST_OPTION.search(head):
        key, value = option.groups()
        options[key] = value
        head = head[: option.start()]
    if fixed := options.keys() & {"kind", "path", "module", "name"}:
        raise UsageError(
            f"scorer {_without_options(spec)}: {min(fixed)} is not an option; use {_FORMS}"
        )
    kind, _, argument = head.partition(":")
    module, _, name = argument.rpartition(":")
    if kind == "file" and argument:
        return {**options, "kind": kind, "path": argument}
    if kind == "py" and module and name:
        return {**options, "kind": kind, "module": module, "name": name}
    if head and os.path.exists(head):  # noqa: PTH110  # Path.exists raises on a long name
        meant = "prm" if Path(head).is_dir() else "file"
        raise UsageError(f"unknown scorer {head!r}; say what it is, as in {meant}:{head}")
    raise UsageError(f"unknown scorer {_without_options(spec)!r}; use {_FORMS}")


def _without_options(spec: str) -> str:
    return NEXT_OPTION.split(spec, maxsplit=1)[0]


def _spec_table(spec: str, part: type[ScorerConfig]) -> tuple[Table, str]:
    """The table that `KIND:ARG,key=value,...` is shorthand for, and what messages may call it.

    They leave the options out, since one might hold a secret.
    """
    kind, _, rest = spec.partition(":")
    argument, options = split_options(rest, f"scorer {kind}:")
    if not argument or (_OPTION.match(argument) and "://" in argument):
        what = "file" if kind in ("rubric", "rules") else "model"
        raise UsageError(f"scorer {kind}: names no {what}; use {_FORMS}")
    fixed = {"kind": kind, part.argument or "model": argument}
    table, source = dict(fixed), f"scorer {kind}:{argument}"
    for key, value in options.items():
        if key in fixed:
            raise UsageError(f"{source}: {key} is not an option")
        table[key] = unescape(value) if key in part.escaped else value
    return table, source


def read_model_setting(flag: str, spec: str, part: type[_Part]) -> tuple[_Part, BuildContext]:
    """The settings in `--FLAG MODEL,key=value,...`, and their place for later messages."""
    try:
        table, _ = _spec_table(f"{flag}:{spec}", part)
    except UsageError:
        raise UsageError(f"write --{flag} MODEL,key=value,... with each key once") from None
    site = BuildContext(f"--{flag} {table['model']}", Path())
    return validated(part, table, site), site


# MERGED, fold this into the docstring or drop it:
# `--ensemble`: several specs as one scorer.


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
