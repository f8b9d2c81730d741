"""A flywheel's data: its folder, its problems, and the traces that go from search to labelling.

A stage's output appears whole or not at all, so its presence marks the stage as done.
"""

import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from misstep.core import (
    Cost,
    Example,
    InputError,
    Message,
    OutputError,
    Status,
    Step,
    UsageError,
    derive_seed,
    flywheel_key,
    setting,
)
from misstep.data import ReadOptions, SourcedExample, atomic_write, read_examples
from misstep.data.answers import is_correct
from misstep.data.layouts import KnownColumns
from misstep.data.runner import Row, RunState
from misstep.data.stored import GOOD, WRONG, LabelledTrace, first_error
from misstep.scorers import ending_of
from misstep.training.labels import LabelMethod, LabelOutcome, LeftOut
from misstep.training.prm import Workspace
from misstep.training.rl import RLRecipe, problems_of_update

FORMAT_VERSION = 1
MAX_VALIDATION = 400
MIN_VALIDATION = 50
"""With fewer, and fewer than are held out, the held-out problems are the better judges."""
_VALIDATION_ONE_IN = 5
_KNOWN = KnownColumns(ReadOptions())
_OBJECTIONS = (None, Status.FAULT, Status.CORRECTED)
_WRONG_ANSWER = "the final answer is wrong"
_HALF_WRITTEN = (
    ".flywheel.json",
    ".results.*",
    "held-out/.*",
    "validation/.*",
    "round-*/**/.*.json*",
)


@dataclass(frozen=True, slots=True)
class DataFiles:
    """The files that lead from problems to labels."""

    path: Path

    @property
    def problems(self) -> Path:
        return self.path / "problems.jsonl"

    @property
    def search(self) -> Path:
        return self.path / "search.jsonl"

    @property
    def traces(self) -> Path:
        return self.path / "traces.jsonl"

    @property
    def labels(self) -> Path:
        return self.path / "labels.jsonl"


class FlywheelFolder:
    """The files of a run of `misstep flywheel`."""

    def __init__(self, path: Path) -> None:
        self.path, self.held_out = path, DataFiles(path / "held-out")
        self.validation = DataFiles(path / "validation")
        self.results, self.table = path / "results.json", path / "results.txt"
        self.state = RunState(
            path,
            record_suffix="/flywheel.json",
            lock_suffix="/.misstep-flywheel",
            format_version=FORMAT_VERSION,
            record_ending="\n",
        )

    def round(self, number: int) -> Path:
        return self.path / f"round-{number}"

    def policy(self, number: int) -> Path:
        return self.round(number) / "policy"

    def prm(self, number: int) -> Path:
        return self.round(number) / "prm"

    def fooled(self, number: int) -> Path:
        return self.round(number) / "fooled.jsonl"

    def metrics(self, number: int) -> Path:
        return self.round(number) / "figures.json"

    def decision(self, number: int) -> Path:
        return self.round(number) / "decision.json"

    @property
    def has_trained(self) -> bool:
        """Whether anything kept here depends on `[train]`."""
        return self.prm(1).exists() or Workspace(self.prm(1)).checkpoint.exists()

    def check(self, fingerprint: Mapping[str, Any], rounds: int, *, resume: bool) -> None:
        """Refuse a folder that this run may not write. `fingerprint` decides the run's results."""
        state = self.state
        state.require_folder()
        if not state.record.exists():
            if any(not file.name.startswith(".") for file in self.path.glob("*")):
                raise OutputError(
                    f"{self.path} holds files, but no {state.record.name}; choose a new folder"
                )
            return
        if not resume:
            resuming = setting("resume", True)
            raise UsageError(
                f"{self.path} holds a flywheel; add {resuming}, or choose a new folder"
            )
        if state.read_record() is None:
            raise UsageError(f"cannot resume: {state.record} is damaged")
        is_fixed = self.has_trained
        if why := state.objection(
            fingerprint, lambda key: key.startswith("train.") and not is_fixed
        ):
            raise state.refusal(why, f"put back what {state.record} has, or choose a new folder")
        if self.metrics(rounds + 1).exists():
            raise UsageError(f"{self.path} has finished more than flywheel.rounds = {rounds}")

    def claimed(
        self, fingerprint: Mapping[str, Any], check: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """Sole use of the folder, cleared of half-written files."""
        return self.state.holding_folder(fingerprint, check, _HALF_WRITTEN)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1)
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
        version = content.pop("format_version")
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"cannot resume: {path} is damaged") from None
    if version != FORMAT_VERSION:
        raise UsageError(f"cannot resume: {path} is from a newer Misstep; upgrade it")
    return content


@dataclass(frozen=True, slots=True)
class ProblemSplit:
    """The problems to train on, to decide by, and to report on."""

    training: list[Example]
    held_out: list[Example]
    withheld: int
    """How many training problems were dropped, since they are held out too."""
    system: str | None
    """The system prompt of a search. None if each problem has its own."""
    validation: list[Example] = field(default_factory=list)
    """Set aside from the training problems, to decide what a round keeps."""

    def with_validation(self, seed: int) -> Self:
        """A copy with a fifth of the training problems set aside, unless that is too few."""
        by_wording = {flywheel_key(one.trace): one for one in self.training}
        count = min(len(by_wording) // _VALIDATION_ONE_IN, MAX_VALIDATION)
        if count < min(MIN_VALIDATION, len(self.held_out)):
            return self
        drawn = sorted(by_wording, key=lambda wording: derive_seed(seed, wording))[:count]
        aside = {wording: by_wording[wording] for wording in drawn}
        training = [one for one in self.training if flywheel_key(one.trace) not in aside]
        return replace(self, training=training, validation=list(aside.values()))

    def of_round(self, number: int, size: int | None, seed: int) -> list[Example]:
        """A round's problems, which are new for as long as there are any."""
        size = min(size or len(self.training), len(self.training))
        taken = problems_of_update(self.training, number - 1, size, seed)
        return list({id(one): one for one in taken}.values())


def load_problems(recipe: RLRecipe, limit: int | None) -> ProblemSplit:
    """The recipe's problems, without any training problem that is also held out."""
    settings = recipe.table
    assert settings.held_out is not None
    given = recipe.read_problems(settings.problems, need_answers=True)
    held_out = recipe.read_problems(settings.held_out, need_answers=True)
    unseen = {flywheel_key(one.trace) for one in held_out}  # all, so that no limit lets one in
    training = [one for one in given if flywheel_key(one.trace) not in unseen]
    if not training:
        raise InputError(
            f"{recipe.file(settings.problems)}: every problem is also in rl.held_out, "
            "so none is left to train on"
        )
    withheld, training, held_out = len(given) - len(training), training[:limit], held_out[:limit]
    if not any(map(_has_system, (*training, *held_out))):
        return ProblemSplit(training, held_out, withheld, settings.system)
    # In RL a row's own system prompt wins, but in a search the given one would.
    training, held_out = (_instructed(each, settings.system) for each in (training, held_out))
    return ProblemSplit(training, held_out, withheld, None)


def problem_row(example: Example) -> Row:
    """A problem as a row with the usual column names, which any job reads as it is."""
    trace = example.trace
    turns = [*trace.context, Message("user", trace.problem)]
    chat = [{"role": turn.role, "content": turn.text} for turn in turns]
    return {
        **{name: cell for name, cell in example.fields.items() if not _KNOWN.count_known([name])},
        "id": trace.id,
        "problem": chat if trace.context else trace.problem,
        "reference_answer": example.answer,
        **({"passages": list(trace.passages)} if trace.passages else {}),
        **({"gold_steps": list(example.gold)} if example.gold else {}),
    }


def _has_system(example: Example) -> bool:
    return any(turn.role == "system" for turn in example.trace.context)


def _instructed(examples: Sequence[Example], system: str) -> list[Example]:
    def with_system(one: Example) -> Example:
        context = (Message("system", system), *one.trace.context)
        return replace(one, trace=replace(one.trace, context=context))

    return [one if _has_system(one) else with_system(one) for one in examples]


@dataclass(frozen=True, slots=True)
class LeafTrace:
    """A trace that the search did not extend. Pruned ones count: they hold a beam's errors."""

    example: Example
    is_finished: bool
    is_chosen: bool
    was_passed: bool
    """Whether it is finished, and the scorer read all its steps and faulted none."""

    @property
    def has_wrong_answer(self) -> bool:
        trace, answer = self.example.trace, self.example.answer
        return self.is_finished and answer is not None and is_correct(trace, answer) is False

    @property
    def row(self) -> Row:
        steps = [step.text for step in self.example.trace.steps]
        return {**problem_row(self.example), "steps": steps}


def leaves_of(problem: Example, searched: Mapping[str, Any]) -> list[LeafTrace]:
    """The leaves of the tree in one row of a search."""
    tree, leaves = searched.get("tree", []), []
    for index, node in enumerate(tree):
        if node["state"] == "extended":
            continue
        path = [node]
        while path[-1]["parent"] is not None:
            path.append(tree[path[-1]["parent"]])
        steps = tuple(Step(each["text"]) for each in reversed(path))
        trace = replace(problem.trace, id=f"{problem.trace.id}#{index}", steps=steps)
        is_finished = node["state"] == "finished"
        is_sound = all(each["status"] not in _OBJECTIONS for each in path)
        was_passed = is_finished and is_sound and any(each["score"] is not None for each in path)
        is_chosen = index == searched["chosen"]
        leaves.append(LeafTrace(replace(problem, trace=trace), is_finished, is_chosen, was_passed))
    return leaves


def drawn(leaves: Sequence[LeafTrace], count: int, seed: int) -> list[LeafTrace]:
    """A random few, so that the scorer's mistakes do not decide what it learns from."""
    rng = random.Random(derive_seed(seed, [leaf.example.trace.id for leaf in leaves]))
    return [leaves[i] for i in sorted(rng.sample(range(len(leaves)), min(count, len(leaves))))]


def suspects(leaves: Sequence[LeafTrace], count: int, seed: int) -> list[LeafTrace]:
    """The passed traces that were not drawn, and that have a wrong answer or were chosen."""
    taken = set(map(id, drawn(leaves, count, seed)))
    left = (leaf for leaf in leaves if leaf.was_passed and id(leaf) not in taken)
    return [leaf for leaf in left if leaf.is_chosen or leaf.has_wrong_answer]


def fooling(leaves: Iterable[LeafTrace], labelled: Iterable[Example]) -> Iterator[LabelledTrace]:
    """The traces that were scored as sound, but have a wrong answer or a step labelled wrong.

    Where the labels miss what led to a wrong answer, the step that gives it is the error. This is
    our own reading of retraining a reward model on its mistakes.
    """
    labels_of = {_key(one): one.labels for one in labelled}
    for leaf in leaves:
        if not leaf.was_passed:
            continue
        trace, answer = leaf.example.trace, leaf.example.answer
        labels = labels_of.get(_key(leaf.example)) or (None,) * len(trace.steps)
        if first_error(labels) is not None:
            yield LabelledTrace(trace, labels, answer=answer)
        elif leaf.has_wrong_answer:
            reasons = [*[""] * (len(labels) - 1), _WRONG_ANSWER]
            yield LabelledTrace(trace, (*labels[:-1], WRONG), answer=answer, reasons=reasons)


def labelled_in(path: Path) -> Iterator[Example]:
    items = read_examples(path) if has_rows(path) else ()
    return (item.example for item in items if isinstance(item, SourcedExample))


def has_rows(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _key(example: Example) -> tuple[object, ...]:
    """The id and the steps, since two problems may have one id."""
    return (example.trace.id, *(step.text for step in example.trace.steps))


class WithAnswers(LabelMethod):
    """A labelling method that also labels the step with the final answer, by the reference.

    The checks have nothing to say of `\\boxed{4}`, and a PRM that never learnt such a step gives
    it any score at all. That score then decides searches and rewards.
    """

    def __init__(self, method: LabelMethod) -> None:
        self._method = method
        self.settings, self.soft, self.files = method.settings, method.soft, method.files
        self.scorer_names = method.scorer_names
        self.is_free, self.takes_batches = method.is_free, method.takes_batches

    def label(self, examples: Sequence[Example]) -> list[LabelOutcome]:
        return [
            outcome if isinstance(outcome, LeftOut) else list(map(_with_answer, outcome))
            for outcome in self._method.label(examples)
        ]

    def likely_cost(self, examples: Sequence[Example]) -> Cost:
        return self._method.likely_cost(examples)


def _with_answer(one: LabelledTrace | LeftOut) -> LabelledTrace | LeftOut:
    # After an error, a wrong answer may follow soundly from the steps, and a right one by luck.
    if isinstance(one, LeftOut) or one.labels[-1] is not None or one.first_error is not None:
        return one
    ending = ending_of(one.trace, one.answer) if one.answer else None
    if ending is None or not ending.tries:
        return one
    earlier = one.reasons[:-1] or [""] * (len(one.labels) - 1)
    labels = (*one.labels[:-1], GOOD if ending.successes else WRONG)
    return replace(one, labels=labels, reasons=[*earlier, ending.reason])
