"""The `rl` job: its recipe, its problems and its folder, all checked before torch is imported."""

import json
import math
import os
import random
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

from misstep.core import (
    Abstention,
    Cost,
    Example,
    InputError,
    Listener,
    OutputError,
    ScorerInfo,
    Trace,
    UsageError,
    Verdict,
    counted,
    derive_seed,
    likely_tokens,
    problem_key,
    setting,
)
from misstep.core.text import check_rule
from misstep.credit import Method, method_in, trace_to_score
from misstep.data import BadRow, Chart, Line, ReadOptions, draw_charts, read_problems
from misstep.data.runner import Row, RunState, digest, encode_rows, writing
from misstep.models import locate, require_extra, with_passages
from misstep.scorers import LoadedScorer, Recipe, load_scorer
from misstep.training.rl.config import MAY_CHANGE, RLConfig, RLTable, spelt_as_keys

MAX_PROBLEMS = 1_000_000
_MAX_ROLLOUTS = 100_000
_PPO_ONLY = ("gamma", "lambda_", "value_weight")
_SCORING_KEYS = ("aggregate", "weights", "threshold")
_CHARTS = {
    "Reward and true accuracy": ("reward", "accuracy", "held_out_accuracy"),
    "Reward less accuracy": ("gap",),
    "Steps a trace": ("steps",),
    "Tokens a trace": ("tokens",),
    "Entropy a token, in nats": ("planning_entropy", "execution_entropy"),
    "Shares of steps and of traces": ("faults", "coverage", "cut_off", "dropped"),
    "KL from the starting model": ("kl",),
}


class _Unscored:
    info = ScorerInfo("none")

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        verdict = Verdict(None, abstention=Abstention.NOTHING_TO_CHECK)
        return [[verdict] * len(trace.steps) for trace in traces]


UNSCORED = LoadedScorer.of(_Unscored())
"""A scorer that abstains on every step, for where only the outcome is wanted."""


@dataclass(frozen=True, slots=True)
class RLRecipe:
    """A recipe with its `[rl]` and `[credit]` tables checked."""

    source: Recipe
    table: RLTable
    method: Method

    @classmethod
    def read(cls, path: Path) -> Self:
        source = Recipe.read(path)
        source.check_keys()
        if not isinstance(source.written.get("rl"), dict):
            raise source.context.error("rl", "missing; add an [rl] table with a model and problems")
        table = source.validated("rl", RLTable)
        method = method_in(source) if "credit" in source.written else Method()
        _check_conflicts(table, source)
        return cls(source, table, method)

    @property
    def folder(self) -> Path:
        """What the recipe's paths are relative to."""
        return self.source.path.parent

    def file(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()

    def resuming(self, state: RunState) -> Self:
        """The recipe with a begun run's method of credit, if it leaves that to the default.

        A run goes on as it began, whatever the default has become since.
        """
        if not self.source.table("credit").keys().isdisjoint({"advantage", "rewards"}):
            return self
        # The folder's check says what is wrong with a record that cannot be read.
        with suppress(OSError, TypeError, KeyError, UsageError):
            made, gates = (state.read_record() or {})["credit"], self.method.table["gates"]
            method = Method(made["advantage"], rewards=made["rewards"], gates=gates)
            if method.table == Method("direct", gates=gates).table:  # the default of 0.1
                return replace(self, method=method)
        return self

    def read_problems(self, name: str, *, need_answers: bool) -> list[Example]:
        """All the problems of one of its files. A bad row is an error."""
        table, path, examples = self.table, self.file(name), []
        with spelt_as_keys("rl."):
            options = ReadOptions(
                problem_column=table.problem_column,
                answer_column=table.answer_column,
                split=table.split,
                encoding=table.encoding,
            )
            for item in islice(read_problems(path, options), MAX_PROBLEMS + 1):
                if isinstance(item, BadRow):
                    raise InputError(str(item))
                if need_answers and not (item.example.answer or "").strip():
                    raise InputError(
                        f"{item.place}: no reference answer, so its outcome cannot be known; "
                        f"name the column with {setting('answer_column')}"
                    )
                examples.append(item.example)
        if not examples:
            raise InputError(f"{path}: holds no problems")
        if len(examples) > MAX_PROBLEMS:
            raise InputError(f"{path}: holds more than the limit of {MAX_PROBLEMS:,} problems")
        return examples


def _check_conflicts(table: RLTable, source: Recipe) -> None:
    """Refuse a key that would do nothing, since a long run should not hide such a mistake."""
    given, algorithm, error = (
        table.model_fields_set,
        table.algorithm,
        source.context.inside("rl").error,
    )
    try:
        check_rule(table.split, 0)
    except UsageError as failure:
        raise error("split", str(failure)) from None
    if table.goal is not None and table.held_out is None:
        raise error("goal", "is an accuracy on held-out problems, so it needs held_out")
    if table.branch_rounds is not None and table.branches is None:
        raise error("branch_rounds", "goes with branches")
    if table.problems_per_update * table.group_size > _MAX_ROLLOUTS:
        raise error("group_size", f"an update may have at most {_MAX_ROLLOUTS:,} rollouts")
    if table.group_size % table.leaves:
        raise error(
            "group_size",
            f"must be a multiple of {table.leaves}, the leaves of a tree: "
            "1 + branches × branch_rounds",
        )
    if algorithm != "ppo" and (idle := [key for key in _PPO_ONLY if key in given]):
        raise error(idle[0].rstrip("_"), 'goes with algorithm = "ppo"')
    if algorithm == "reinforce" and (table.epochs > 1 or "clip" in given):
        key = "clip" if "clip" in given else "epochs"
        raise error(key, "REINFORCE takes one unclipped step on each batch; use grpo or ppo")
    if algorithm == "ppo" and "advantage" in source.table("credit"):
        raise source.context.error(
            "credit.advantage",
            "with ppo the value head gives the advantages; name only rewards and gates",
        )


def problems_of_update(
    problems: Sequence[Example], update: int, size: int, seed: int
) -> list[Example]:
    """An update's problems. Each pass is shuffled by its number, so resuming needs no state."""
    places = (divmod(place, len(problems)) for place in range(update * size, (update + 1) * size))
    return [problems[_order(len(problems), seed, lap)[index]] for lap, index in places]


@lru_cache(2)
def _order(count: int, seed: int, lap: int) -> list[int]:
    return random.Random(derive_seed("order", seed, lap)).sample(range(count), count)


class RunFolder:
    """The files of a run of `misstep rl`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log, self.samples = path / "log.jsonl", path / "samples.jsonl"
        self.curves, self.model = path / "curves.svg", path / "model"
        self.checkpoint = path / "checkpoint.pt"
        self.state = RunState(
            path, record_suffix="/run.json", lock_suffix="/.misstep-rl", format_version=1
        )

    def check(self, fingerprint: Mapping[str, Any], *, resume: bool) -> None:
        """Refuse a folder that this run may not write. `fingerprint` decides the run's results."""
        state = self.state
        state.require_folder()
        if self.path.is_dir() and not self._is_ours():
            raise OutputError(
                f"{self.path} holds files that `misstep rl` did not write; choose a new folder"
            )
        if not self.checkpoint.exists():
            if self.model.exists():
                raise UsageError(
                    f"{self.path} holds a trained model, but no checkpoint to resume from; "
                    f"choose a new folder. To train on from it, set rl.model to {self.model}"
                )
            return
        if not resume:
            raise UsageError(
                f"{self.path} holds a run; add {setting('resume', True)}, or choose a new folder"
            )
        if state.read_record() is None:
            raise UsageError(f"cannot resume: {state.record} is missing or damaged")
        if objection := state.objection(fingerprint):
            raise state.refusal(objection, f"{state.record} has the settings")

    def _is_ours(self) -> bool:
        """Whether the folder is empty, or that of a run, even one that was killed at any point."""
        is_empty = all(file.name.startswith(".") for file in self.path.iterdir())
        if is_empty or self.state.lock_file.exists():
            return True
        with suppress(OSError, ValueError, TypeError):  # a copy may lack the hidden files
            return set(json.loads(self.state.record.read_bytes())) == {"format_version", "settings"}
        return False

    def claimed(
        self, fingerprint: Mapping[str, Any], check: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """Sole use of the folder, cleared of half-written files."""
        written = [f".{own.name}" for own in (self.checkpoint, self.curves, self.state.record)]
        return self.state.holding_folder(fingerprint, check, written)

    def append(self, path: Path, rows: Iterable[Row]) -> None:
        with writing(path), path.open("ab") as file:
            file.write(encode_rows(list(rows)))

    def sizes(self) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in (self.log, self.samples)}

    def rewind(self, sizes: Mapping[str, int]) -> None:
        """Drop what was logged after the checkpoint, since those updates are made again."""
        for path in self.log, self.samples:
            with writing(path):
                path.touch()
                os.truncate(path, min(sizes.get(path.name, 0), path.stat().st_size))

    def read_log(self) -> list[Row]:
        with suppress(ValueError):
            log = [json.loads(line) for line in self.log.read_bytes().splitlines()]
            if all(isinstance(entry, dict) and "update" in entry for entry in log):
                return log
        raise UsageError(f"cannot resume: {self.log} is damaged; remove it to go on")

    @contextmanager
    def replacing_model(self) -> Iterator[Path]:
        """A folder to save the model in. A kill loses nothing, as the checkpoint comes first."""
        staged = self.path / ".model.tmp"
        with writing(self.model):
            shutil.rmtree(staged, ignore_errors=True)
            try:
                yield staged
                self.model.mkdir(exist_ok=True)
                for saved in staged.iterdir():
                    if saved.is_dir():  # as for a tokenizer with several chat templates
                        shutil.rmtree(self.model / saved.name, ignore_errors=True)
                    saved.replace(self.model / saved.name)
            finally:
                shutil.rmtree(staged, ignore_errors=True)


def draw_curves(log: Sequence[Mapping[str, Any]]) -> str:
    """A run's log as charts, in SVG."""

    def line(key: str) -> Line:
        points = [(entry["update"], entry[key]) for entry in log if entry.get(key) is not None]
        return Line(key.replace("_", " "), points)

    charts = [Chart(title, "update", list(map(line, keys))) for title, keys in _CHARTS.items()]
    passes: dict[str, list[tuple[float, float]]] = {}
    for entry in log:
        for k, rate in entry.get("pass_at", {}).items():
            passes.setdefault(f"pass@{k}", []).append((entry["update"], rate))
    charts.insert(2, Chart("pass@k", "update", [Line(*pair) for pair in passes.items()]))
    return draw_charts(charts)


@dataclass(frozen=True, slots=True, kw_only=True)
class RLJob:
    """A run of the reference loop whose recipe, problems and folder are checked."""

    recipe: RLRecipe
    scorer: LoadedScorer
    problems: list[Example]
    held_out: list[Example]
    folder: RunFolder
    fingerprint: dict[str, Any]
    """All that decides the results, for the folder's record."""
    listener: Listener
    """It gets each row of the log, too."""
    check_folder: Callable[[], None] = lambda: None

    def estimate(self) -> Cost:
        """The policy's sampling, if every completion ran to `max_tokens`."""
        table = self.recipe.table
        rollouts = table.updates * table.problems_per_update * table.group_size
        calls = rollouts + len(self.held_out) * (1 + math.ceil(table.updates / table.eval_every))
        read = sum(likely_tokens(table.system + with_passages(one.trace)) for one in self.problems)
        return Cost(calls, calls * read // len(self.problems), calls * table.max_tokens)

    def run(self) -> list[Row]:
        """Train, and return the whole log."""
        from misstep.training.rl.loop import run_updates

        with self.folder.claimed(self.fingerprint, self.check_folder):
            try:
                return run_updates(self)
            except (OutputError, KeyboardInterrupt) as error:
                if (kept := self.folder.checkpoint).exists():
                    resuming = setting("resume", True)
                    error.add_note(f"The last checkpoint is {kept}; {resuming} goes on from it.")
                raise


def build_job(config: RLConfig, listener: Listener) -> RLJob:
    recipe, folder = RLRecipe.read(config.recipe), RunFolder(config.folder)
    if config.resume:
        recipe = recipe.resuming(folder.state)
    table, traits = recipe.table, [part.traits for part in recipe.method.parts]
    require_extra()
    folder.state.require_folder()
    if locate(table.model, recipe.folder, weights=False).resolve() == folder.model.resolve():
        raise UsageError(f"{folder.model} is the starting model; choose a new folder")
    need_answers = any(one.reads_outcomes or one.reads_references for one in traits)
    problems = recipe.read_problems(table.problems, need_answers=need_answers)
    held_out = recipe.read_problems(table.held_out, need_answers=True) if table.held_out else []
    scorer = _scorer(recipe.source, config, is_read=any(one.reads_verdicts for one in traits))
    try:
        for problem in problems:
            trace_to_score(problem, scorer)
    except InputError as error:
        raise InputError(f"{recipe.file(table.problems)}: {error}") from None
    files = [recipe.file(name) for name in (table.problems, table.held_out) if name]
    fingerprint = {
        **{key: value for key, value in table.stored().items() if key not in MAY_CHANGE},
        **{key: recipe.source.written.get(key) for key in ("scorer", *_SCORING_KEYS)},
        "credit": recipe.method.table,
        "content of the problem files": [digest(file) for file in files],
    }
    check_folder = partial(folder.check, fingerprint, resume=config.resume)
    check_folder()
    trained_on = {problem_key(one.trace) for one in problems}
    if leaked := sum(problem_key(one.trace) in trained_on for one in held_out):
        listener.warn(f"{counted(leaked, 'held-out problem')} can also be trained on")
    if config.dry_run:
        _check_model(recipe)
    return RLJob(
        recipe=recipe,
        scorer=scorer,
        problems=problems,
        held_out=held_out,
        folder=folder,
        fingerprint=fingerprint,
        listener=listener,
        check_folder=check_folder,
    )


def _scorer(source: Recipe, config: RLConfig, *, is_read: bool) -> LoadedScorer:
    """The recipe's scorer, or else the checks if the method of credit reads verdicts."""
    if "scorer" in source.written:
        return source.load_scorer(run_code=config.run_code)
    if stray := source.written.keys() & set(_SCORING_KEYS):
        raise source.context.error(min(stray), "goes with a [scorer] table")
    return load_scorer() if is_read else UNSCORED


def _check_model(recipe: RLRecipe) -> None:
    """Refuse the device or the model as a run would, as far as the model's small files show."""
    from misstep.models import choose_device
    from misstep.models.live import causal_checkpoint

    choose_device(recipe.table.device)
    causal_checkpoint(recipe.table.model, recipe.folder, weights=False)
