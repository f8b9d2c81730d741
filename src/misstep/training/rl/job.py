"""A run from its recipe. Whatever can be refused without torch is refused before it is imported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.budget import Cost
from misstep.core.errors import InputError, OutputError, UsageError
from misstep.core.language import likely_tokens
from misstep.core.scorer import ScorerInfo
from misstep.core.trace import Example, Trace
from misstep.core.verdict import Abstention, Verdict
from misstep.credit.parts import READ_NO_VERDICTS, READ_OUTCOMES, READ_REFERENCES
from misstep.credit.responses import trace_to_score
from misstep.data.runner.paths import digest
from misstep.data.runner.sinks import Row
from misstep.models.checkpoint import locate, require_extra
from misstep.models.transcript import with_passages
from misstep.scorers.loaded import LoadedScorer, read_recipe
from misstep.scorers.specs import load_scorer
from misstep.training.rl.config import MAY_CHANGE, Plan, read_plan
from misstep.training.rl.folder import RunFolder
from misstep.training.rl.problems import load_problems, overlap


class _Unscored:
    info = ScorerInfo("none")

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        verdict = Verdict(None, abstention=Abstention.NOTHING_TO_CHECK)
        return [[verdict] * len(trace.steps) for trace in traces]


UNSCORED = LoadedScorer.of(_Unscored())
"""For where only the outcome is wanted."""


@dataclass(frozen=True, slots=True)
class Job:
    plan: Plan
    scorer: LoadedScorer
    problems: list[Example]
    held_out: list[Example]
    folder: RunFolder
    identity: dict[str, Any]
    check: Callable[[], None] = lambda: None

    @property
    def leaked(self) -> int:
        return overlap(self.problems, self.held_out)

    def most_cost(self) -> Cost:
        """The policy's sampling, if every response ran to `max_tokens`."""
        settings = self.plan.settings
        rollouts = settings.updates * settings.problems_per_update * settings.group_size
        calls = rollouts + len(self.held_out) * (1 - -settings.updates // settings.eval_every)
        read = sum(
            likely_tokens(settings.system + with_passages(one.trace)) for one in self.problems
        )
        return Cost(calls, calls * read // len(self.problems), calls * settings.max_tokens)

    def check_model(self) -> None:
        """What a run would refuse of its model and device, as far as the small files show it."""
        from misstep.models.hardware import choose_device
        from misstep.models.live.loader import causal_checkpoint

        choose_device(self.plan.settings.device)
        causal_checkpoint(self.plan.settings.model, self.plan.path.parent, weights=False)

    def run(self, on_update: Callable[[Row], None] = lambda entry: None) -> list[Row]:
        """Returns the whole log."""
        from misstep.training.rl.trainer import train

        with self.folder.claimed(self.identity, self.check):
            try:
                return train(self, on_update)
            except (OutputError, KeyboardInterrupt) as error:
                if (kept := self.folder.checkpoint).exists():
                    error.add_note(f"The last checkpoint is {kept}; --resume goes on from it.")
                raise


def prepare(recipe: Path, out: Path, *, resume: bool = False, run_code: bool = False) -> Job:
    plan = read_plan(recipe)
    if resume:
        plan = plan.resuming(out / "run.json")
    settings, table = plan.settings, plan.method.table
    require_extra()
    if out == Path("-"):
        raise UsageError("a run needs a folder, so it cannot go to standard output")
    if locate(settings.model, recipe.parent, weights=False).resolve() == (out / "model").resolve():
        raise UsageError(f"{out / 'model'} is the starting model; choose a new folder")
    kinds = {part["kind"] for part in (*table["rewards"], *table["gates"], table["advantage"])}
    need_answers = bool(kinds & (READ_OUTCOMES | READ_REFERENCES))
    problems = load_problems(plan, settings.problems, need_answers=need_answers)
    held_out = []
    if settings.held_out is not None:
        held_out = load_problems(plan, settings.held_out, need_answers=True)
    scorer = _scorer(plan, kinds, run_code)
    try:
        for problem in problems:
            trace_to_score(problem, scorer)
    except InputError as error:
        raise InputError(f"{plan.file(settings.problems)}: {error}") from None
    files = [plan.file(name) for name in (settings.problems, settings.held_out) if name]
    identity = {
        **settings.model_dump(exclude=set(MAY_CHANGE), by_alias=True),
        **{key: plan.written.get(key) for key in ("scorer", "aggregate", "weights", "threshold")},
        "credit": table,
        "content of the problem files": [digest(file) for file in files],
    }
    folder = RunFolder(out)
    folder.check(identity, resume=resume)
    return Job(
        plan,
        scorer,
        problems,
        held_out,
        folder,
        identity,
        lambda: folder.check(identity, resume=resume),
    )


def _scorer(plan: Plan, kinds: set[str], run_code: bool) -> LoadedScorer:
    if "scorer" in plan.written:
        return read_recipe(plan.path, run_code=run_code)
    if stray := plan.written.keys() & {"aggregate", "weights", "threshold"}:
        raise UsageError(f"{plan.path}: {min(stray)}: goes with a [scorer] table")
    return UNSCORED if kinds <= READ_NO_VERDICTS else load_scorer()
