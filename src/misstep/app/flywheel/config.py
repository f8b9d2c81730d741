"""The config of the `flywheel` job, and the tables that its recipe adds to that of `rl`."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from misstep.core import Config, Listener, Option
from misstep.models.policies import SamplingOptions
from misstep.search import SearchOptions
from misstep.training.labels import METHODS, LabelOptions
from misstep.training.prm import TrainOptions
from misstep.training.rl import RecipeConfig

if TYPE_CHECKING:
    from misstep.app.flywheel.job import FlywheelJob

MAY_CHANGE = (
    "flywheel.rounds",
    "rl.batch_size",
    "train.batch_tokens",
    "train.gradient_checkpointing",
)
"""The keys that a resumed run may set anew: more rounds, and the cures for a lack of memory."""
_LABEL_METHODS = tuple(name for name in METHODS if name != "given")  # a search makes no labels


class FlywheelConfig(RecipeConfig):
    """The settings of the `flywheel` job."""

    limit: Annotated[
        int | None,
        Option("Take only the first N problems, and the first N held-out ones.", "N", min=1),
    ] = None

    def build(self, listener: Listener) -> "FlywheelJob":
        from misstep.app.flywheel.job import FlywheelJob

        return FlywheelJob(self, listener)


class FlywheelTable(Config):
    """A recipe's `[flywheel]` table."""

    rounds: Annotated[int, Option("How many rounds to run, at most 1,000.", min=1, max=1_000)] = 2
    problems_per_round: Annotated[
        int | None,
        Option(
            "The problems that a round searches; by default all. Rounds take new ones for as long "
            "as there are any.",
            min=1,
        ),
    ] = None
    traces_per_problem: Annotated[
        int, Option("The most traces of one problem that are labelled.", min=1)
    ] = 4
    adversarial: Annotated[
        bool, Option("Also train each PRM on the traces that fooled the earlier ones.")
    ] = False


class SearchTable(SearchOptions, SamplingOptions):
    """A recipe's `[search]` table."""

    without = ("policy_url", "system", "examples")


class LabelTable(LabelOptions):
    """A recipe's `[label]` table."""

    without: ClassVar[tuple[str, ...]] = (  # type: ignore[assignment]
        *LabelOptions.without,
        *("format", "labels_from", "rules", "run_code", "policy_url", "examples"),
    )

    method: Annotated[str, Option("How traces are labelled.", choices=_LABEL_METHODS)] = "rollouts"

    @property
    def asks_a_policy(self) -> bool:
        """Whether the method rolls out. Without `policy`, it uses the round's own."""
        is_second_source = self.method == "consensus" and len(self.scorer) < 2
        return bool(self.policy) or self.method in ("rollouts", "bisect") or is_second_source

    @property
    def gives_values(self) -> bool:
        """Whether a label says that the prefix can still succeed, not that the step is valid."""
        kinds = {"rollouts": ("soft", "hard"), "bisect": ("soft",)}.get(self.method, ())
        return self.kind_of_labels in kinds


class TrainTable(TrainOptions):
    """A recipe's `[train]` table."""

    without = ("outcome_column", "skip_bad_rows")

    base: Annotated[str, Option("The model to train. By default rl.model.")] = None  # type: ignore[assignment]


def sampling_of(table: SamplingOptions) -> dict[str, Any]:
    """The sampling settings that a table gives, by keyword."""
    return {name: getattr(table, name) for name in table.given(*SamplingOptions.model_fields)}
