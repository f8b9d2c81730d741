"""The problems for training, validation and the reported figures, and their rows in files."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from misstep.core.errors import InputError
from misstep.core.keys import flywheel_key
from misstep.core.language import derive_seed
from misstep.core.trace import Example, Message
from misstep.data.layouts.names import KnownColumns
from misstep.data.records import ReadOptions
from misstep.data.runner.sinks import Row
from misstep.training.rl.config import Plan
from misstep.training.rl.problems import load_problems, turn

VALIDATION = "validation"
"""The name of their folder."""
MAX_VALIDATION = 400
MIN_VALIDATION = 50
"""With fewer, and fewer than are held out, the held-out problems are the better judges."""
_ONE_IN = 5
_KNOWN = KnownColumns(ReadOptions())


@dataclass(frozen=True, slots=True)
class Problems:
    training: list[Example]
    held_out: list[Example]
    withheld: int
    """Training problems that were dropped, since they are held out too."""
    system: str | None
    """The system prompt of a search. None if each problem has its own."""
    validation: list[Example] = field(default_factory=list)
    """Set aside from the training problems, to decide what a round keeps."""

    def with_validation(self, seed: int) -> "Problems":
        """With a fifth of the training problems set aside, unless that would be too few."""
        by_wording = {flywheel_key(one.trace): one for one in self.training}
        count = min(len(by_wording) // _ONE_IN, MAX_VALIDATION)
        if count < min(MIN_VALIDATION, len(self.held_out)):
            return self
        drawn = sorted(by_wording, key=lambda wording: derive_seed(seed, wording))[:count]
        aside = {wording: by_wording[wording] for wording in drawn}
        training = [one for one in self.training if flywheel_key(one.trace) not in aside]
        return replace(self, training=training, validation=list(aside.values()))

    def of_round(self, number: int, size: int | None, seed: int) -> list[Example]:
        """Rounds take new problems for as long as there are any."""
        size = min(size or len(self.training), len(self.training))
        return list({id(one): one for one in turn(self.training, number - 1, size, seed)}.values())


def load(plan: Plan, limit: int | None) -> Problems:
    settings = plan.settings
    assert settings.held_out is not None
    given = load_problems(plan, settings.problems, need_answers=True)
    held_out = load_problems(plan, settings.held_out, need_answers=True)
    unseen = {flywheel_key(one.trace) for one in held_out}  # all, so that no limit lets one in
    training = [one for one in given if flywheel_key(one.trace) not in unseen]
    if not training:
        raise InputError(
            f"{plan.file(settings.problems)}: every problem is also in rl.held_out, "
            "so none is left to train on"
        )
    withheld, training, held_out = len(given) - len(training), training[:limit], held_out[:limit]
    if not any(map(_has_system, (*training, *held_out))):
        return Problems(training, held_out, withheld, settings.system)
    # In RL a row's own system prompt wins, but in a search the given one would.
    training, held_out = (_instructed(each, settings.system) for each in (training, held_out))
    return Problems(training, held_out, withheld, None)


def problem_row(example: Example) -> Row:
    """Under the usual names, so that any command reads it with no flags."""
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
