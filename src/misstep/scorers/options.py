"""The settings by which a job names its scorer, and the one place that assembles it from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core.aggregation import AGGREGATES
from misstep.core.config import Config, Option
from misstep.core.errors import UsageError
from misstep.core.settings import setting

if TYPE_CHECKING:
    from misstep.scorers.loaded import LoadedScorer

_SCORING = "Scoring"
STEP_SCORES_ONLY = ("aggregate", "weights", "outcome_scorer", "combine")
"""The settings that a job goes without if it never needs a trace's score."""

RunCode = Annotated[
    bool,
    Option(
        "Run the steps' code and proofs, and a judge's programs, in a bubblewrap sandbox.",
        group=_SCORING,
    ),
]


class ScoringOptions(Config):
    """From Python, a scorer may also be a function, a `Scorer`, or what `load_scorer` gave."""

    scorer: Annotated[
        tuple[Any, ...],
        Option(
            "checks (the default), prm:FOLDER_OR_HUB_ID, judge:MODEL, rubric:FILE, rules:FILE, "
            "file:SCORES.jsonl, column:NAME, py:MODULE:NAME, results, contradiction, hops, "
            "coherence, redundancy, circularity, efficiency, gold, rollouts:POLICY, "
            "http://HOST:PORT or RECIPE.toml. Give several to let checks veto another scorer.",
            "SPEC",
            _SCORING,
        ),
    ] = ()
    ensemble: Annotated[
        str | None,
        Option(
            "Combine the scorers by mean, min, mean-less-spread or log-odds; in `calibrate` "
            "also by learned weights. The checks still veto.",
            "NAME",
            _SCORING,
        ),
    ] = None
    rules: Annotated[
        tuple[Path, ...],
        Option(
            "A TOML file of rules, or several. A step that breaks one is a fault, whatever the "
            "scorer says.",
            "FILE",
            _SCORING,
        ),
    ] = ()
    aggregate: Annotated[
        str | None,
        Option(
            f"How step scores make a trace's score: {', '.join(AGGREGATES)}. "
            "The default suits the scorer, and is min for checks.",
            "NAME",
            _SCORING,
        ),
    ] = None
    weights: Annotated[
        tuple[float, ...] | None,
        Option(
            "Each step's weight in the weighted aggregate. By default step i weighs i.",
            "W1,W2,...",
            _SCORING,
            commas=True,
        ),
    ] = None
    threshold: Annotated[
        float | None,
        Option(
            "A step that scores below this is a fault. The default is 0.5 for scores from 0 to 1.",
            "T",
            _SCORING,
        ),
    ] = None
    outcome_scorer: Annotated[
        Any,
        Option("A scorer of whole solutions, to combine with the step scorer.", "SPEC", _SCORING),
    ] = None
    combine: Annotated[
        str | None,
        Option(
            "cascade (the default): the steps must pass, then the outcome decides. "
            "filter,threshold=T: the outcome must pass, then the steps decide. sum,weight=W.",
            "HOW",
            _SCORING,
        ),
    ] = None
    run_code: RunCode = False

    def load_scorer(
        self, specs: Sequence[Any] | None = None, *, earlier: "LoadedScorer | None" = None
    ) -> "LoadedScorer":
        """The scorer of these settings. `specs`, or a loaded `earlier`, replace `scorer`."""
        from misstep.scorers.specs import load_scorer, with_rules

        specs = self.scorer if specs is None else specs
        if earlier is None and self.ensemble is not None:
            from misstep.scorers.specs import load_ensemble

            earlier = load_ensemble(specs, self.ensemble, self.run_code)
        loaded = (earlier or load_scorer(specs, run_code=self.run_code)).with_settings(
            aggregate=self.aggregate, weights=self.weights, threshold=self.threshold
        )
        return with_rules(self._with_outcome(loaded), self.rules)

    def load_other(self, spec: Any) -> "LoadedScorer":
        """A second scorer, such as one to compare with, which shares only `run_code`."""
        from misstep.scorers.specs import load_scorer

        return load_scorer(spec if isinstance(spec, list) else [spec], run_code=self.run_code)

    def _with_outcome(self, steps: "LoadedScorer") -> "LoadedScorer":
        if self.outcome_scorer is None:
            if self.combine is not None:
                raise UsageError(f"{setting('combine')} needs an {setting('outcome_scorer')}")
            return steps
        from misstep.scorers.combine.outcome import Combination
        from misstep.scorers.config import BuildContext, validated
        from misstep.scorers.loaded import LoadedScorer

        context = BuildContext(setting("combine"), Path())
        how, *options = ("cascade" if self.combine is None else self.combine).split(",")
        table = {key: value for key, _, value in (option.partition("=") for option in options)}
        combination = validated(Combination, {**table, "how": how}, context)
        outcome = self.load_other(self.outcome_scorer)
        files = (*steps.files, *outcome.files)
        return LoadedScorer.of(combination.of(steps, outcome, context), files)

    def __getstate__(self) -> dict[Any, Any]:
        """A worker builds a loaded scorer again from its table, and gets no copy of its models."""
        from misstep.scorers.portable import portable

        state = super().__getstate__()
        scorers = {
            "scorer": tuple(map(portable, self.scorer)),
            "outcome_scorer": portable(self.outcome_scorer),
        }
        return {**state, "__dict__": {**state["__dict__"], **scorers}}
