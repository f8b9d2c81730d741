"""The settings by which a job names its scorer."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core import AGGREGATES, Config, Option
from misstep.scorers.kinds import SPELLINGS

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
    """A job's scorer. From Python it may also be a function, a `Scorer` or a loaded scorer."""

    scorer: Annotated[
        tuple[Any, ...],
        Option(
            f"{SPELLINGS.replace('checks', 'checks (the default)', 1)}. "
            "Give several to let checks veto another scorer.",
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
        from misstep.scorers.specs import load_scorer

        return load_scorer(
            earlier or (self.scorer if specs is None else specs),
            ensemble=self.ensemble if earlier is None else None,
            rules=self.rules,
            aggregate=self.aggregate,
            weights=self.weights,
            threshold=self.threshold,
            outcome_scorer=self.outcome_scorer,
            combine=self.combine,
            run_code=self.run_code,
        )

    def load_other(self, spec: Any) -> "LoadedScorer":
        """A second scorer, such as one to compare with, which shares only `run_code`."""
        from misstep.scorers.specs import load_scorer

        return load_scorer(spec, run_code=self.run_code)
