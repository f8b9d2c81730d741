"""Runs of flags that several commands take. Typer wants each flag as a parameter of its own."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.app.cli import options
from misstep.core.errors import UsageError
from misstep.data.records import ReadOptions

if TYPE_CHECKING:
    from misstep.scorers.loaded import LoadedScorer


# `--outcome-scorer` and `--combine`: shorthand for the recipe kind `combine`.


_PANEL = "Scoring"

OutcomeScorer = Annotated[
    str | None,
    typer.Option(
        "--outcome-scorer",
        metavar="SPEC",
        help="A scorer of whole solutions, to combine with the step scorer.",
        rich_help_panel=_PANEL,
    ),
]
Combine = Annotated[
    str | None,
    typer.Option(
        "--combine",
        metavar="HOW",
        help="cascade (the default): the steps must pass, then the outcome decides. "
        "filter,threshold=T: the outcome must pass, then the steps decide. sum,weight=W.",
        rich_help_panel=_PANEL,
    ),
]


def with_outcome(
    recipe: "LoadedScorer",
    outcome_scorer: str | None,
    combine: str | None,
    *,
    run_code: bool = False,
) -> "LoadedScorer":
    """`recipe` as the step scorer of the combination that the two options describe, if any."""
    if outcome_scorer is None:
        if combine is not None:
            raise UsageError("--combine needs an --outcome-scorer")
        return recipe
    from misstep.scorers.combine.outcome import Combination
    from misstep.scorers.config import BuildContext, validated
    from misstep.scorers.loaded import LoadedScorer
    from misstep.scorers.specs import load_scorer

    site = BuildContext("--combine", Path())
    how, *options = ("cascade" if combine is None else combine).split(",")
    settings = {key: value for key, _, value in (option.partition("=") for option in options)}
    combination = validated(Combination, {**settings, "how": how}, site)
    outcome = load_scorer([outcome_scorer], run_code=run_code)
    return LoadedScorer.of(combination.of(recipe, outcome, site), (*recipe.files, *outcome.files))


# Runs of flags that several commands take. Typer wants each flag as a parameter of its own.


_Command = Callable[..., None]
STEP_SCORES_ONLY = ("aggregate", "weights", "outcome_scorer", "combine")
"""The flags that a command goes without if it never needs a trace's score."""


@dataclass(frozen=True, slots=True)
class ScoringFlags:
    scorers: options.Scorers = None
    ensemble: options.Ensemble = None
    rules: options.Rules = None
    aggregate: options.Aggregate = None
    weights: options.Weights = None
    threshold: options.Threshold = None
    outcome_scorer: OutcomeScorer = None
    combine: Combine = None
    run_code: options.RunCode = False

    def recipe_of(self, specs: Sequence[str]) -> "LoadedScorer":
        return replace(self, scorers=list(specs)).recipe()

    def recipe(self, earlier: "LoadedScorer | None" = None) -> "LoadedScorer":
        """`earlier` takes the place of the scorers."""
        from misstep.scorers.specs import load_scorer, with_rules

        weights = options.read_weights(self.weights)
        if earlier is None and self.ensemble is not None:
            from misstep.scorers.specs import load_ensemble

            earlier = load_ensemble(self.scorers or (), self.ensemble, self.run_code)
        recipe = earlier or load_scorer(self.scorers or (), run_code=self.run_code)
        recipe = recipe.with_settings(
            aggregate=self.aggregate, weights=weights, threshold=self.threshold
        )
        recipe = with_outcome(recipe, self.outcome_scorer, self.combine, run_code=self.run_code)
        return with_rules(recipe, self.rules or ())


@dataclass(frozen=True, slots=True)
class ReadingFlags:
    problem_column: options.ProblemColumn = None
    solution_column: options.SolutionColumn = None
    answer_column: options.AnswerColumn = None
    id_column: options.IdColumn = None
    label_column: options.LabelColumn = None
    split: options.Split = "auto"
    min_step_chars: options.MinStepChars = 0
    encoding: options.Encoding = None

    def checked(self) -> ReadOptions:
        return ReadOptions(**asdict(self))


def grouped(*, without: tuple[str, ...] = ()) -> Callable[[_Command], _Command]:
    """For a command with parameters that are dataclasses: their fields become its flags.

    Fields named in `without` are no flags, and keep their defaults.
    """

    def decorate(command: _Command) -> _Command:
        flags: list[inspect.Parameter] = []
        groups: dict[str, tuple[Any, list[str]]] = {}
        for name, parameter in inspect.signature(command).parameters.items():
            members, kind = [parameter], parameter.annotation
            if isinstance(kind, type) and is_dataclass(kind):
                fields = inspect.signature(kind).parameters.values()
                members = [field for field in fields if field.name not in without]
                groups[name] = kind, [field.name for field in members]
            flags += [member.replace(kind=parameter.KEYWORD_ONLY) for member in members]

        @wraps(command)
        def call(**given: Any) -> None:
            for name, (kind, names) in groups.items():
                given[name] = kind(**{field: given.pop(field) for field in names})
            command(**given)

        vars(call)["__signature__"] = inspect.Signature(flags)
        call.__annotations__ = {flag.name: flag.annotation for flag in flags}
        return call

    return decorate
