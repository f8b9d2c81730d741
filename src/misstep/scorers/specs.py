"""From the settings that name a scorer to one `ScorerTree`, and so to a loaded scorer.

A spec is `KIND`, `KIND:ARGUMENT` or an address, with options as `,key=value`; or the path of a
recipe. It is shorthand for a recipe's table. So are the settings that combine scorers: several
specs are a `veto` or an `ensemble`, an outcome scorer is a `combine`, and rules are a `veto`.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from misstep.core import NEXT_OPTION, Scorer, UsageError, setting, split_options, unescape
from misstep.scorers.config import BuildContext, ScorerConfig, Table, validated
from misstep.scorers.function import ObjectConfig
from misstep.scorers.kinds import KINDS, SPELLINGS, config_class
from misstep.scorers.loaded import (
    OBJECT,
    LoadedScorer,
    ScorerSource,
    ScorerTree,
    build,
    traits_of,
)
from misstep.scorers.recipe import Recipe

ScorerSpec: TypeAlias = str | os.PathLike[str] | Scorer | LoadedScorer | Callable[..., Any]
Scorers: TypeAlias = ScorerSpec | Sequence[ScorerSpec]
RuleFiles: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

LEARNED = "learned"
"""The rule of an ensemble whose weights `calibrate` fits."""

_Config = TypeVar("_Config", bound=ScorerConfig)
_HERE = Path()
_OPTION = re.compile(r"[\w-]+=")
# An argument that another follows may be a path with colons and commas, so the next one ends it.
_LEADING_ARGUMENT = re.compile(r"(.+?):(?=[^\W\d][\w.]*(?:,[\w-]+=|\Z))")
_MAX_PART_NAME = 180


def load_scorer(
    specs: Scorers = (),
    *,
    ensemble: str | None = None,
    rules: RuleFiles = (),
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    outcome_scorer: Scorers | None = None,
    combine: str | None = None,
    run_code: bool = False,
) -> LoadedScorer:
    """The scorer that the settings of `ScoringOptions` describe; by default the checks.

    A setting given here wins over a recipe's, which wins over the default. Every spec is checked
    before any model loads.
    """
    sources = _sources_of(specs, run_code)
    add_outcome = _outcome_adder(outcome_scorer, combine, run_code)
    files = [rules] if isinstance(rules, str | os.PathLike) else rules or ()
    if not isinstance(files, Iterable):
        raise UsageError(f"{setting('rules')} must be a path or a list of them, not {files!r}")
    vetoes = [
        _parse({"kind": "rules", "path": file}, "rules", run_code=False)
        for file in dict.fromkeys(os.fspath(one) for one in files)
    ]
    steps = _vetoed(sources) if ensemble is None else _ensemble(sources, ensemble)
    steps = steps.with_settings(aggregate=aggregate, weights=weights, threshold=threshold)
    return build(reduce(_under_veto, vetoes, add_outcome(steps)))


def load_parts(specs: Scorers, run_code: bool) -> tuple[list[LoadedScorer], list[LoadedScorer]]:
    """The members of an ensemble, and the checks and rules, which veto it and are not diluted."""
    members, vetoes = _load_members(_sources_of(specs, run_code))
    return members, list(map(build, vetoes))


def ensemble_of(
    members: Sequence[LoadedScorer],
    rule: str,
    weights: Sequence[float] | None = None,
    *,
    vetoes: Iterable[LoadedScorer] = (),
) -> LoadedScorer:
    """The ensemble of what `load_parts` gave. By default the members weigh the same."""
    return build(reduce(_under_veto, vetoes, _ensemble_tree(members, rule, weights)))


def part_names(members: Sequence[LoadedScorer]) -> list[str]:
    """A distinct name for each member, under which a step's `parts` keeps its score."""
    names = [member.info.name[-_MAX_PART_NAME:] for member in members]
    return [f"{name} #{n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]


def read_model_setting(name: str, spec: str, config: type[_Config]) -> tuple[_Config, BuildContext]:
    """The config in a setting that is written `MODEL,key=value,...`, and its place for messages."""
    try:
        table, _ = _table_of(name, spec, ("model",), config.escaped)
    except UsageError:
        form = setting(name, "MODEL,key=value,...")
        raise UsageError(f"write {form} with each key once") from None
    context = BuildContext(setting(name, table["model"]), _HERE)
    return validated(config, table, context), context


def _sources_of(specs: Scorers, run_code: bool) -> list[ScorerSource]:
    listed = [specs] if isinstance(specs, str) or not isinstance(specs, Sequence) else specs
    if len(listed) == 1 and isinstance(listed[0], LoadedScorer):
        run_code = run_code or listed[0].run_code
    return [_source_of(spec, run_code) for spec in listed or ["checks"]]


def _source_of(spec: ScorerSpec, run_code: bool) -> ScorerSource:
    if isinstance(spec, str):
        return _parse_spec(spec, run_code)
    if isinstance(spec, os.PathLike):
        return Recipe.read(Path(spec)).scorer_tree(run_code=run_code)
    if not isinstance(spec, LoadedScorer):
        context = BuildContext("the scorer", _HERE, run_code=run_code)
        return ScorerTree(ObjectConfig(kind=OBJECT, given=spec), context)
    if spec.tree is not None and spec.run_code != run_code:
        raise UsageError(
            f"scorer {spec.info.name} was loaded with run_code={spec.run_code}, "
            "so it must be used with the same"
        )
    return spec


def _parse_spec(spec: str, run_code: bool) -> ScorerTree:
    head = NEXT_OPTION.split(spec, maxsplit=1)[0]  # messages omit options, which may hold a secret
    if spec.lower().startswith(("http://", "https://")):
        url, options = split_options(spec, "the scorer's address")
        return _parse({**options, "kind": "http", "url": url}, "the scorer's address", run_code)
    kind, colon, _ = head.partition(":")
    if (traits := KINDS.get(kind)) and traits.spelling.partition(":")[:2] == (kind, colon):
        rest = spec[len(kind + colon) :]
        return _parse(
            *_table_of(kind, rest, traits.arguments, config_class(kind).escaped), run_code
        )
    if spec.lower().endswith(".toml"):
        return Recipe.read(Path(spec).expanduser()).scorer_tree(run_code=run_code)
    path, _ = split_options(spec, "scorer ")
    if os.path.exists(path):  # noqa: PTH110  # Path.exists raises on a long name
        meant = "prm" if Path(path).is_dir() else "file"
        raise UsageError(f"unknown scorer {path!r}; say what it is, as in {meant}:{path}")
    raise UsageError(f"unknown scorer {head!r}; use {SPELLINGS}")


def _table_of(
    kind: str, text: str, arguments: Sequence[str], escaped: Sequence[str]
) -> tuple[Table, str]:
    """The table for what follows a kind's name in a spec, and what messages may call it."""
    values: list[str] = []
    while len(values) < len(arguments) - 1 and (leading := _LEADING_ARGUMENT.match(text)):
        values.append(leading[1])
        text = text[leading.end() :]
    last, options = split_options(
        text, f"scorer {':'.join([kind, *values])}" + ":" * bool(arguments)
    )
    if last and not (_OPTION.match(last) and "://" in last):
        values.append(last)
    if len(values) != len(arguments):
        noun = KINDS[kind].argument_noun if kind in KINDS else "model"
        raise UsageError(f"scorer {kind}: names no {noun}; use {SPELLINGS}")
    table = {"kind": kind, **dict(zip(arguments, values, strict=True))}
    source = f"scorer {':'.join([kind, *values])}"
    if fixed := table.keys() & options.keys():
        raise UsageError(f"{source}: {min(fixed)} is not an option")
    return table | {k: unescape(v) if k in escaped else v for k, v in options.items()}, source


def _parse(table: Table, source: str, run_code: bool = False) -> ScorerTree:
    return ScorerTree.parse(table, BuildContext(source, _HERE, run_code=run_code))


def _under_veto(scorer: ScorerSource, by: ScorerSource) -> ScorerSource:
    return _parse({"kind": "veto", "scorer": scorer, "by": by}, "the veto")


def _split_vetoes(sources: Sequence[ScorerSource]) -> tuple[list[ScorerSource], list[ScorerSource]]:
    """The checks and rules come second. Checks that are named twice count once."""
    others, vetoes = list[ScorerSource](), list[ScorerSource]()
    for source in sources:
        if (role := traits_of(source).vetoes_as) is None:
            others.append(source)
        elif role == "rules" or _config_of(source) not in map(_config_of, vetoes):
            vetoes.append(source)
    return others, vetoes


def _config_of(source: ScorerSource) -> ScorerConfig | None:
    tree = source.tree if isinstance(source, LoadedScorer) else source
    return None if tree is None else tree.config


def _vetoed(sources: Sequence[ScorerSource]) -> ScorerSource:
    """The one scorer that is neither checks nor rules, under the checks and then the rules."""
    if len(sources) == 1:
        return sources[0]
    others, vetoes = _split_vetoes(sources)
    if len(others) > 1:
        raise UsageError(
            f"cannot tell which of {' and '.join(map(_name_of, others))} should veto which: give "
            f"`checks` and one other scorer, add {setting('ensemble')}, or write a recipe with "
            'kind = "veto"'
        )
    vetoes.sort(key=lambda one: traits_of(one).vetoes_as == "rules")
    return reduce(_under_veto, [*others, *vetoes])


def _name_of(source: ScorerSource) -> str:
    if isinstance(source, LoadedScorer):
        return source.info.name
    if isinstance(source.config, ObjectConfig):
        return source.config.name
    return source.context.source.removeprefix("scorer ")


def _ensemble(sources: Sequence[ScorerSource], rule: str) -> ScorerSource:
    from misstep.scorers.combine.ensemble import RULES  # it imports numpy

    if rule == LEARNED:
        raise UsageError(
            f"{setting('ensemble', LEARNED)} needs labels: give it to `misstep calibrate`, and use "
            "its recipe"
        )
    if rule not in RULES:
        raise UsageError(f"unknown {setting('ensemble')} {rule!r}; use one of {', '.join(RULES)}")
    members, vetoes = _load_members(sources)
    return reduce(_under_veto, vetoes, _ensemble_tree(members, rule))


def _load_members(sources: Sequence[ScorerSource]) -> tuple[list[LoadedScorer], list[ScorerSource]]:
    """Members are loaded before the rest, since an ensemble's table needs their names."""
    from misstep.scorers.combine.ensemble import MAX_PARTS

    others, vetoes = _split_vetoes(sources)
    if not 2 <= len(others) <= MAX_PARTS:
        raise UsageError(
            f"{setting('ensemble')} needs 2 to {MAX_PARTS} of {setting('scorer')} besides the "
            f"checks and rules, which veto it; there are {len(others)}"
        )
    members = list(map(build, others))
    if len({member.info.meaning for member in members}) > 1:
        each = (f"{one.info.name} scores {one.info.meaning}" for one in members)
        raise UsageError(f"an ensemble cannot mix meanings: {', '.join(each)}")
    return members, vetoes


def _ensemble_tree(
    members: Sequence[LoadedScorer], rule: str, weights: Sequence[float] | None = None
) -> ScorerSource:
    named = zip(part_names(members), weights or [1.0] * len(members), members, strict=True)
    parts = [{"name": name, "weight": weight, "scorer": one} for name, weight, one in named]
    return _parse({"kind": "ensemble", "rule": rule, "parts": parts}, setting("ensemble"))


def _outcome_adder(
    outcome_scorer: Scorers | None, combine: str | None, run_code: bool
) -> Callable[[ScorerSource], ScorerSource]:
    """A function from the step scorer to its combination with the outcome scorer, if any."""
    if outcome_scorer is None:
        if combine is not None:
            raise UsageError(f"{setting('combine')} needs an {setting('outcome_scorer')}")
        return lambda steps: steps
    from misstep.scorers.combine.outcome import Combination

    context = BuildContext(setting("combine"), _HERE)
    how, options = split_options("cascade" if combine is None else combine, f"{context.source} ")
    table = {**options, "kind": "combine", "how": how}
    validated(Combination, table, context).check(context)
    table_of_outcome = {**table, "outcome": _vetoed(_sources_of(outcome_scorer, run_code))}
    # A recipe's table has no keys for the two scorers' own thresholds and weights.
    return lambda steps: replace(
        ScorerTree.parse({**table_of_outcome, "steps": steps}, context), written=None
    )
