"""The `flywheel` job. Each stage is another job's work, and is skipped if its output exists."""

import io
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rich.console import Console

from misstep.app.flywheel.config import FlywheelConfig
from misstep.app.flywheel.metrics import (
    TABLE_WIDTH,
    decide,
    measure_round,
    results_table,
    stored_decision,
)
from misstep.app.flywheel.round_data import (
    FORMAT_VERSION,
    DataFiles,
    FlywheelFolder,
    LeafTrace,
    drawn,
    fooling,
    has_rows,
    labelled_in,
    leaves_of,
    load_problems,
    problem_row,
    read_json,
    suspects,
    write_json,
)
from misstep.app.flywheel.round_models import FlywheelRecipe, RoundModels
from misstep.core import (
    Cost,
    Example,
    InputError,
    Listener,
    Step,
    UsageError,
    counted,
    derive_seed,
    likely_tokens,
    setting,
)
from misstep.data import atomic_write, without_notices
from misstep.data.containers import write_rows
from misstep.data.runner import Row, Run, digest, stored_key, writing
from misstep.data.stored import read_searched
from misstep.models import keeping_replies, locate, require_extra
from misstep.models.policies import restoring_global_rngs
from misstep.scorers import LoadedScorer
from misstep.search import Searcher, search_files
from misstep.training.labels import label_files, replies_beside, write_labels
from misstep.training.prm import TrainConfig, is_launched
from misstep.training.rl import UNSCORED, RLJob, RLRecipe, RunFolder, spelt_as_keys

_PROBLEMS_ESTIMATED = 100


class FlywheelJob:
    """A flywheel whose recipe, problems, models and folder are checked."""

    def __init__(self, config: FlywheelConfig, listener: Listener) -> None:
        if is_launched():
            raise UsageError("a flywheel runs in one process; start it without a launcher")
        recipe, folder = FlywheelRecipe.read(config.recipe), FlywheelFolder(config.folder)
        if config.resume:
            recipe = replace(recipe, rl=recipe.rl.resuming(folder.state))
        rl, problems = recipe.rl.table, load_problems(recipe.rl, config.limit)
        # A folder that began with no validation problems may have trained on any of them.
        if folder.validation.path.exists() or not folder.held_out.path.exists():
            problems = problems.with_validation(rl.seed)
        self.models = RoundModels(recipe, problems, folder, config.run_code)
        self.folder, self._recipe, self._listener = folder, recipe, listener
        self._quiet = _WithoutNotes(listener)
        require_extra("accelerate", "peft")
        files = self.models.check()
        self._fingerprint = {
            **recipe.fingerprint(),
            stored_key("limit"): config.limit,
            stored_key("run_code"): config.run_code,
            "content of rl.problems": digest(recipe.rl.file(rl.problems)),
            "content of rl.held_out": digest(recipe.rl.file(rl.held_out or "")),
            "file of a scorer or policy": [digest(file) for file in files],
        }
        rounds = recipe.flywheel.rounds
        self._check_folder = partial(folder.check, self._fingerprint, rounds, resume=config.resume)
        self._check_folder()
        if withheld := problems.withheld:
            listener.warn(f"Not trained on: {counted(withheld, 'problem')} also in rl.held_out")

    def estimate(self) -> Cost:
        return _likely_cost(self.models, self._rl_job(self._recipe.rl, UNSCORED, 0))

    def run(self) -> dict[str, Any]:
        """Run the rounds that are left, and return the content of `results.json`."""
        folder, problems = self.folder, self.models.problems
        results: dict[str, Any] = {"held_out": len(problems.held_out), "rounds": []}
        with (
            folder.claimed(self._fingerprint, self._check_folder),
            without_notices(),
            restoring_global_rngs(),
        ):
            if problems.validation:  # first, since its folder shows that they were set aside
                self._prepare(folder.validation, problems.validation)
            self._prepare(folder.held_out, problems.held_out)
            for number in range(self._recipe.flywheel.rounds + 1):
                if number:
                    self._learn(number)
                self._stage(
                    number, "evaluate", folder.metrics(number), partial(self._evaluate, number)
                )
                results["rounds"].append(read_json(folder.metrics(number)))
                write_json(folder.results, results)
                _write_table(results, folder.table)
        return {"format_version": FORMAT_VERSION, **results}

    def _stage(self, number: int, name: str, output: Path, work: Callable[[], None]) -> None:
        if output.exists():
            return
        self._listener.note(f"Round {number}: {name}")
        with writing(output.parent):
            output.parent.mkdir(exist_ok=True)
        try:
            work()
        except BaseException as error:
            resuming = setting("resume", True)
            error.add_note(f"Stopped in round {number}, at: {name}. {resuming} goes on from there.")
            raise

    def _prepare(self, data: DataFiles, problems: Sequence[Example]) -> None:
        """Label the starting model's unguided traces, on which every PRM is tested."""

        def work() -> None:
            _write(data.problems, map(problem_row, problems))
            self._search(data.problems, data.search, self.models.held_out_sampler())
            self._label(data, self._pick(drawn, problems, data), 0)

        self._stage(0, f"label {data.path.name} traces", data.labels, work)

    def _learn(self, number: int) -> None:
        folder, stage = self.folder, partial(self._stage, number)
        self._gather(number)
        files = self._labels_until(number)
        stage("train the PRM", folder.prm(number), partial(self._train, number, files))
        stage("improve the policy", folder.policy(number), partial(self._improve, number))

    def _gather(self, number: int) -> None:
        """Search and label a round's problems. The models are released before any training."""
        recipe, folder = self._recipe, self.folder
        data, stage = DataFiles(folder.round(number)), partial(self._stage, number)
        size = recipe.flywheel.problems_per_round
        problems = self.models.problems.of_round(number, size, recipe.rl.table.seed)
        searcher: Searcher | None = None  # while it lives, labelling shares its loaded policy

        def search() -> None:
            nonlocal searcher
            _write(data.problems, map(problem_row, problems))
            searcher = self.models.searcher(number - 1, derive_seed(recipe.search.seed, number))
            self._search(data.problems, data.search, searcher)

        def label() -> None:
            self._label(data, self._pick(drawn, problems, data), number)

        stage("search", data.search, search)
        stage("label", data.labels, label)
        if recipe.flywheel.adversarial and (number > 1 or self.models.first_scorer):
            finding = partial(self._find_fooling, problems, data, number)
            stage("find what fooled it", folder.fooled(number), finding)

    def _evaluate(self, number: int) -> None:
        entry = measure_round(number, self.models, self._search, self._quiet)
        decision = stored_decision(number, self.models)
        write_json(self.folder.metrics(number), entry | {"decision": decision and asdict(decision)})

    def _search(self, problems: Path, out: Path, searcher: Searcher) -> None:
        if not out.exists():
            with spelt_as_keys("search."):
                search_files(Run([problems], out=out), searcher, self._counter("problem"))

    def _pick(
        self,
        rule: Callable[[Sequence[LeafTrace], int, int], list[LeafTrace]],
        problems: Sequence[Example],
        data: DataFiles,
    ) -> Iterator[LeafTrace]:
        count, seed = self._recipe.flywheel.traces_per_problem, self._recipe.search.seed
        for problem, searched in zip(problems, read_searched(data.search), strict=True):
            yield from rule(leaves_of(problem, searched), count, seed)

    def _label(self, data: DataFiles, leaves: Iterable[LeafTrace], number: int) -> None:
        """Label traces with the policy that wrote them, which is that of the round before."""
        _write(data.traces, (leaf.row for leaf in leaves))
        if not has_rows(data.traces):
            _write(data.labels, [])
            return
        with keeping_replies(replies_beside(data.labels)):
            seed = derive_seed(self._recipe.label.seed, number)
            labeller = self.models.labeller(max(number - 1, 0), seed)
        with spelt_as_keys("label."):
            run = Run([data.traces], out=data.labels)
            summary = label_files(run, labeller, self._counter("trace"))
        rows, flawed = summary.counts["rows"], summary.counts["flawed"]
        flaw = "a label below 0.5" if labeller.method.soft else "an error"
        self._listener.note(f"  {counted(rows, 'labelled row')}, {flawed:,} with {flaw}")
        for why, count in summary.left_out.most_common():
            self._listener.note(f"  Left out: {counted(count, 'trace')} {why}")

    def _find_fooling(self, problems: Sequence[Example], data: DataFiles, number: int) -> None:
        more = DataFiles(data.path / "suspects")
        if not more.labels.exists():
            self._label(more, self._pick(suspects, problems, data), number)
        labelled = [*labelled_in(data.labels), *labelled_in(more.labels)]
        leaves = chain(self._pick(drawn, problems, data), self._pick(suspects, problems, data))
        soft = any(label not in (0, 1, None) for one in labelled for label in one.labels or ())
        found = fooling(leaves, labelled)
        count = write_labels(found, self.folder.fooled(number), method="adversarial", soft=soft)
        self._listener.note(f"  {counted(count, 'trace')} fooled the last scorer")

    def _labels_until(self, number: int) -> list[Path]:
        folder, rounds = self.folder, range(1, number + 1)
        files = [
            file for n in rounds for file in (DataFiles(folder.round(n)).labels, folder.fooled(n))
        ]
        if not (files := list(filter(has_rows, files))) and not folder.prm(number).exists():
            raise InputError(
                f"no trace of {DataFiles(folder.round(number)).traces} got a label, so there is "
                "nothing to train on; try another label.method or easier problems, in a new folder"
            )
        return files

    def _train(self, number: int, files: Sequence[Path]) -> None:
        """Train the last PRM further. An implicit PRM is a ratio to its base, so it starts anew."""
        folder, options = self.folder, self._recipe.train
        settings = options.stored()
        if number > 1 and options.objective != "implicit":
            settings["base"] = folder.prm(number - 1)
        elif (beside := self._recipe.rl.file(options.base)).is_dir():
            settings["base"] = beside
        try:
            with spelt_as_keys("train."):
                config = TrainConfig(
                    data=tuple(files), output=folder.prm(number), resume=True, **settings
                )
                summary, _ = config.build(self._quiet).run()
        except (InputError, UsageError) as error:
            if not folder.has_trained:
                error.add_note("The recipe's [train] may still change; the labels are kept.")
            raise
        self._listener.note(
            f"  {counted(summary['data']['traces_read'], 'trace')}; "
            f"kept update {summary['kept_update']:,} of {summary['updates']:,}"
        )

    def _improve(self, number: int) -> None:
        """Give the round the best policy so far: the one just trained, or a copy of an earlier."""
        rl, folder, run = self._recipe.rl, self.folder, self._rl_folder(number)
        train = partial(self._reinforce, number)
        decision = decide(number, self.models, self._search, train, self._quiet)
        self._listener.note(f"  On the {decision.judged_on} problems, {decision}")
        with writing(folder.policy(number)):
            run.checkpoint.unlink(missing_ok=True)  # it is three times the model's size
            if decision.replaced:
                run.model.rename(folder.policy(number))
            elif decision.best_round:
                _copy_model(folder.policy(decision.best_round), folder.policy(number))
            else:
                _copy_model(locate(rl.table.model, rl.folder), folder.policy(number))

    def _reinforce(self, number: int, start: int) -> Path:
        """Train the policy of the round `start` on this round's PRM, and return the new model."""
        rl, scorer = self._recipe.rl, self.models.scorer(number)
        assert scorer is not None
        model = str(self.folder.policy(start).absolute()) if start else rl.table.model
        changes = {"model": model, "seed": derive_seed(rl.table.seed, number)}
        job = self._rl_job(replace(rl, table=rl.table.model_copy(update=changes)), scorer, number)
        job.run()
        return job.folder.model

    def _rl_job(self, recipe: RLRecipe, scorer: LoadedScorer, number: int) -> RLJob:
        return RLJob(
            recipe=recipe,
            scorer=scorer,
            problems=self.models.problems.training,
            held_out=[],
            folder=self._rl_folder(number),
            fingerprint={"round": number},
            listener=self._quiet,
        )

    def _rl_folder(self, number: int) -> RunFolder:
        return RunFolder(self.folder.round(number) / "rl")

    def _counter(self, unit: str) -> Callable[[Row], None]:
        done = 0

        def count(row: Row) -> None:
            nonlocal done
            done += 1
            self._listener.status(counted(done, unit))
            if "error" in row:
                self._listener.warn(row["error"])

        return count


class _WithoutNotes(Listener):
    """Passes on a stage's warnings and progress. The flywheel writes its own notes."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def warn(self, message: str) -> None:
        self._listener.warn(message)

    def status(self, text: str) -> None:
        self._listener.status(text)


def _copy_model(source: Path, target: Path) -> None:
    """Copy a model without its subfolders, which may hold anything, this very run included."""
    unfinished = target.with_name(f".{target.name}.copy")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    for file in filter(Path.is_file, source.iterdir()):
        shutil.copyfile(file, unfinished / file.name)
    unfinished.rename(target)


def _write(path: Path, rows: Iterable[Row]) -> None:
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    write_rows(rows, path)


def _write_table(results: dict[str, Any], path: Path) -> None:
    console = Console(
        file=(text := io.StringIO()),
        width=TABLE_WIDTH,
        color_system=None,
        markup=False,
        force_jupyter=False,
    )
    console.print(*results_table(results["rounds"], results["held_out"]), sep="\n")
    with atomic_write(path) as file:
        file.write("".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines()).encode())


def _likely_cost(models: RoundModels, rl: RLJob) -> Cost:
    """What the stages that are left would cost in calls to language models.

    A stage that has begun counts whole. A local PRM makes no calls, and RL counts at its most.
    """
    recipe, folder, problems = models.recipe, models.folder, models.problems
    flywheel, held_out = recipe.flywheel, problems.held_out
    guided = Searcher(policy=models.policy(0), scorer=None, options=recipe.search)
    steps = _within(guided.likely_steps(), recipe.sampling["max_tokens"])
    first = models.searcher(0, 0)

    def labelling(some: Sequence[Example]) -> Cost:
        few = some[:_PROBLEMS_ESTIMATED]
        traces = [replace(one, trace=replace(one.trace, steps=steps)) for one in few]
        each = min(flywheel.traces_per_problem, recipe.search.n)
        return models.labeller(0, 0).method.likely_cost(traces).times(each * len(some) / len(few))

    def searching_held_out(scorer: LoadedScorer | None) -> Cost:
        return _searching(models.held_out_searcher(0, scorer), held_out)

    greedy = _searching(models.greedy_searcher(0), held_out)
    costs = {
        folder.held_out.search: _searching(models.held_out_sampler(), held_out),
        folder.held_out.labels: labelling(held_out),
        folder.metrics(0): greedy + (searching_held_out(first.scorer) if first.scorer else Cost()),
    }
    trying = _searching(models.greedy_searcher(0), problems.validation or held_out)
    if validation := problems.validation:
        costs[models.validation.search] = _searching(models.held_out_sampler(), validation)
        costs[models.validation.labels] = labelling(validation) + trying
    taken = problems.of_round(1, flywheel.problems_per_round, 0)
    evaluating = greedy + searching_held_out(None)
    later = _searching(guided, taken), labelling(taken), rl.estimate() + trying, evaluating
    for number in range(1, flywheel.rounds + 1):
        data = DataFiles(folder.round(number))
        outputs = data.search, data.labels, folder.policy(number), folder.metrics(number)
        costs.update(zip(outputs, later, strict=True))
    costs[DataFiles(folder.round(1)).search] = _searching(first, taken)
    return sum((cost for output, cost in costs.items() if not output.exists()), Cost())


def _within(steps: Sequence[Step], tokens: int) -> tuple[Step, ...]:
    """The steps, shortened if together they are longer than the policy may write."""
    share = tokens / sum(likely_tokens(step.text) for step in steps)
    return tuple(Step(step.text[: math.ceil(share * len(step.text))]) for step in steps)


def _searching(searcher: Searcher, problems: Sequence[Example]) -> Cost:
    few = problems[:_PROBLEMS_ESTIMATED]
    return sum((searcher.likely_cost(one.trace) for one in few), Cost()).times(
        len(problems) / len(few)
    )
