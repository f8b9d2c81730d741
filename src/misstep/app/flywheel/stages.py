"""The stages of a round. Each is another command's job, and is passed over if it is done."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from misstep.app.flywheel.folder import Data
from misstep.app.flywheel.listener import Listener
from misstep.app.flywheel.metrics import decide
from misstep.app.flywheel.problems import problem_row
from misstep.app.flywheel.round_models import RoundModels
from misstep.app.flywheel.traces import (
    Leaf,
    drawn,
    fooling,
    has_rows,
    labelled_in,
    leaves_of,
    suspects,
)
from misstep.core.errors import InputError, UsageError
from misstep.core.language import derive_seed
from misstep.core.printable import counted
from misstep.core.trace import Example
from misstep.data.containers.writer import write_rows
from misstep.data.runner.paths import writing
from misstep.data.runner.run import Run
from misstep.data.runner.sinks import Row
from misstep.data.stored.searches import read_searched
from misstep.models.checkpoint import locate
from misstep.models.loader import keeping_replies
from misstep.search.job import SearchJob, search_files
from misstep.training.labels.job import label_files, replies_beside
from misstep.training.labels.rows import write_labels
from misstep.training.prm import config as training
from misstep.training.prm.job import train_files
from misstep.training.rl.folder import RunFolder
from misstep.training.rl.job import Job


class Stages:
    def __init__(self, cast: RoundModels, listener: Listener) -> None:
        self._cast, self._listener = cast, listener
        self._recipe, self._folder = cast.recipe, cast.folder

    def prepare_held_out(self) -> None:
        """The starting model's unguided traces, with labels: every PRM is tested on these."""
        cast = self._cast
        if cast.problems.validation:  # first, since its folder shows that they were set aside
            self._prepare(cast.validation, cast.problems.validation)
        self._prepare(self._folder.held_out, cast.problems.held_out)

    def _prepare(self, data: Data, problems: Sequence[Example]) -> None:
        with self.stage(0, f"label {data.path.name} traces", data.labels) as is_due:
            if is_due:
                _write(data.problems, map(problem_row, problems))
                self.search(data.problems, data.search, self._cast.held_out_sampling())
                self._label(data, self._pick(drawn, problems, data), 0)

    def learn(self, number: int) -> None:
        recipe, data = self._recipe, Data(self._folder.round(number))
        size, seed = recipe.flywheel.problems_per_round, recipe.rl.settings.seed
        problems = self._cast.problems.of_round(number, size, seed)
        with self.stage(number, "search", data.search) as is_due:
            if is_due:
                _write(data.problems, map(problem_row, problems))
                job = self._cast.search(number - 1, derive_seed(recipe.search.seed, number))
                self.search(data.problems, data.search, job)
        with self.stage(number, "label", data.labels) as is_due:
            if is_due:
                self._label(data, self._pick(drawn, problems, data), number)
        if recipe.flywheel.adversarial and (number > 1 or self._cast.first_scorer):
            with self.stage(number, "find what fooled it", self._folder.fooled(number)) as is_due:
                if is_due:
                    self._find_fooling(problems, data, number)
        files = self._labels_until(number)
        with self.stage(number, "train the PRM", self._folder.prm(number)) as is_due:
            if is_due:
                self._train(number, files)
        with self.stage(number, "improve the policy", self._folder.policy(number)) as is_due:
            if is_due:
                self._improve(number)

    @contextmanager
    def stage(self, number: int, name: str, output: Path) -> Iterator[bool]:
        if output.exists():
            yield False
            return
        self._listener.note(f"Round {number}: {name}")
        with writing(output.parent):
            output.parent.mkdir(exist_ok=True)
        try:
            yield True
        except BaseException as error:
            error.add_note(f"Stopped in round {number}, at: {name}. --resume goes on from there.")
            raise

    def search(self, problems: Path, out: Path, job: SearchJob) -> None:
        if not out.exists():
            search_files(Run([problems], out=out), job, self._counter("problem"))

    def _pick(
        self,
        rule: Callable[[Sequence[Leaf], int, int], list[Leaf]],
        problems: Sequence[Example],
        data: Data,
    ) -> Iterator[Leaf]:
        count, seed = self._recipe.flywheel.traces_per_problem, self._recipe.search.seed
        for problem, searched in zip(problems, read_searched(data.search), strict=True):
            yield from rule(leaves_of(problem, searched), count, seed)

    def _label(self, data: Data, leaves: Iterable[Leaf], number: int) -> None:
        """By the policy that wrote the traces, which is that of the round before."""
        _write(data.traces, (leaf.row for leaf in leaves))
        if not has_rows(data.traces):
            _write(data.labels, [])
            return
        with keeping_replies(replies_beside(data.labels)):
            seed = derive_seed(self._recipe.label.seed, number)
            job = self._cast.labelling(max(number - 1, 0), seed)
        run = Run([data.traces], out=data.labels)
        tally = label_files(run, job, self._counter("trace"))
        rows, flawed = tally.counts["rows"], tally.counts["flawed"]
        flaw = "a label below 0.5" if job.method.soft else "an error"
        self._listener.note(f"  {counted(rows, 'labelled row')}, {flawed:,} with {flaw}")
        for why, count in tally.left_out.most_common():
            self._listener.note(f"  Left out: {counted(count, 'trace')} {why}")

    def _find_fooling(self, problems: Sequence[Example], data: Data, number: int) -> None:
        more = Data(data.path / "suspects")
        if not more.labels.exists():
            self._label(more, self._pick(suspects, problems, data), number)
        labelled = [*labelled_in(data.labels), *labelled_in(more.labels)]
        leaves = chain(self._pick(drawn, problems, data), self._pick(suspects, problems, data))
        soft = any(label not in (0, 1, None) for one in labelled for label in one.labels or ())
        found = fooling(leaves, labelled)
        count = write_labels(found, self._folder.fooled(number), method="adversarial", soft=soft)
        self._listener.note(f"  {counted(count, 'trace')} fooled the last scorer")

    def _labels_until(self, number: int) -> list[Path]:
        folder, rounds = self._folder, range(1, number + 1)
        files = [file for n in rounds for file in (Data(folder.round(n)).labels, folder.fooled(n))]
        if not (files := list(filter(has_rows, files))) and not folder.prm(number).exists():
            raise InputError(
                f"no trace of {Data(folder.round(number)).traces} got a label, so there is "
                "nothing to train on; try another label.method or easier problems, in a new folder"
            )
        return files

    def _train(self, number: int, files: Sequence[Path]) -> None:
        """From the last PRM. An implicit PRM is a ratio to its base."""
        folder, settings = self._folder, self._recipe.train
        if number > 1 and settings.objective != "implicit":
            settings = replace(settings, base=str(folder.prm(number - 1)))
        elif (beside := self._recipe.rl.file(settings.base)).is_dir():
            settings = replace(settings, base=str(beside))
        listener = _Quiet(self._listener)
        try:
            summary = train_files(
                files, folder.prm(number), settings, resume=True, listener=listener
            )
        except (InputError, UsageError) as error:
            if not folder.has_trained:
                error.add_note("The recipe's [train] may still change; the labels are kept.")
            raise
        if summary is None:
            raise UsageError("a flywheel runs in one process; start it without a launcher")
        self._listener.note(
            f"  {counted(summary['data']['traces_read'], 'trace')}; "
            f"kept update {summary['kept_update']:,} of {summary['updates']:,}"
        )

    def _improve(self, number: int) -> None:
        """The round's policy is the best so far: the one just trained, or a copy of an earlier."""
        plan, folder = self._recipe.rl, self._folder
        run = RunFolder(folder.round(number) / "rl")
        train = partial(self._reinforce, number, run)
        decision = decide(number, self._cast, self.search, train, self._listener.warn)
        self._listener.note(f"  On the {decision.judged_on} problems, {decision}")
        with writing(folder.policy(number)):
            run.checkpoint.unlink(missing_ok=True)  # it is three times the model's size
            if decision.replaced:
                run.model.rename(folder.policy(number))
            elif decision.best_round:
                _copy_model(folder.policy(decision.best_round), folder.policy(number))
            else:
                _copy_model(locate(plan.settings.model, plan.path.parent), folder.policy(number))

    def _reinforce(self, number: int, run: RunFolder, start: int) -> Path:
        """From the policy of the round `start`."""
        plan, folder = self._recipe.rl, self._folder
        model = str(folder.policy(start).absolute()) if start else plan.settings.model
        changed = {"model": model, "seed": derive_seed(plan.settings.seed, number)}
        plan = replace(plan, settings=plan.settings.model_copy(update=changed))
        scorer = self._cast.scorer(number)
        assert scorer is not None
        job = Job(plan, scorer, self._cast.problems.training, [], run, {"round": number})
        updates = plan.settings.updates
        job.run(lambda entry: self._listener.working(f"update {entry['update']:,}/{updates:,}"))
        return run.model

    def _counter(self, unit: str) -> Callable[[Row], None]:
        done = 0

        def count(row: Row) -> None:
            nonlocal done
            done += 1
            self._listener.working(counted(done, unit))
            if "error" in row:
                self._listener.warn(row["error"])

        return count


class _Quiet(training.Listener):
    """The notes of `misstep train` speak of its flags; its warnings and progress are wanted."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def warn(self, message: str) -> None:
        self._listener.warn(message)

    def progress(self, status: training.Status) -> None:
        self._listener.progress(status)


def _copy_model(source: Path, target: Path) -> None:
    """Without subfolders, which may hold anything, this very run included."""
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
