"""Any scorer as a reward function for TRL, and reading the rows and processes of its batches."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object

from misstep.core import InputError, ScorerError, Trace, UsageError, prompt_key
from misstep.credit import Method, Rollout, Spec, assign, graded, total
from misstep.data.layouts import is_bare_answer, names, to_reference
from misstep.integrations.messages import (
    Tools,
    as_tools,
    offered_in,
    read_completions,
    read_prompt,
    steps_of_messages,
)
from misstep.integrations.scorer import ResponseScorer, metrics_of, numbered, without_policy
from misstep.scorers import RuleFiles, Scorers

_Item = TypeVar("_Item")
# No reward reads these, and they would be sent to every process.
_BULKY = frozenset({"prompt", "image", "images"})
_NOT_COLUMNS = frozenset({"completion_ids", "log_extra", "environments"})


def reward_function(
    scorer: Scorers = "checks",
    *,
    rewards: Sequence[Spec] | None = None,
    rules: RuleFiles = (),
    tools: Sequence[Callable[..., Any] | Mapping[str, Any]] | None = None,
    answer_column: str | None = None,
    problem_column: str | None = None,
    split: str = "auto",
    run_code: bool = False,
    name: str = "misstep",
) -> Callable[..., list[float | None]]:
    """A function for TRL's `reward_funcs`, which adds up each completion's `rewards`.

    Args:
        scorer: As for `misstep.score`.
        rewards: As for `misstep.credit.Method`, whose default they share.
        rules: Files of rules, which veto the scorer.
        tools: Those that the trainer was given, which TRL does not tell a reward function.
        answer_column: Holds the reference answer. By default, one with a usual name for that.
        problem_column: Holds the problem that the scorer sees, in place of the prompt.
        split: The rule by which a completion is split into steps.
        run_code: Let the scorer run programs, in a bubblewrap sandbox.
        name: Under which the reward and its metrics are logged.
    """
    method = without_policy(Method(rewards=rewards), "a reward function")
    columns = Columns(problem_column, answer_column)
    response_scorer, offered = ResponseScorer.load(scorer, split, run_code, rules), as_tools(tools)

    def reward(
        prompts: Sequence[Any],
        completions: Sequence[Any],
        trainer_state: Any = None,
        log_metric: Callable[[str, float], None] | None = None,
        **others: Any,
    ) -> list[float | None]:
        given = {key: cells for key, cells in others.items() if key not in _NOT_COLUMNS}
        rows = [{key: cells[n] for key, cells in given.items()} for n in range(len(prompts))]
        if rows and method.needs_outcomes:
            columns.require_answers(rows[0])

        def score() -> list[Rollout]:
            examples, said = [], []
            # TRL gives a reward function no tokenizer, but `log_metric` is the trainer's method.
            trainer = getattr(log_metric, "__self__", None)
            texts = read_completions(prompts, completions, others.get("completion_ids"), trainer)
            for prompt, row, completion, text in zip(
                prompts, rows, completions, texts, strict=True
            ):
                trace = columns.trace(prompt, row, offered)
                examples.append(
                    response_scorer.example(trace, columns.reference(row), columns.others(row))
                )
                said.append(steps_of_messages(completion, trace.tools) or text)
            return [
                Rollout(
                    scored,
                    graded(scored.trace, example.answer),
                    reference=example.answer,
                    fields=fields_of(row),
                )
                for scored, example, row in zip(
                    response_scorer.score_texts(examples, said), examples, rows, strict=True
                )
            ]

        # Some rewards look at a problem's other completions, which may be in another process.
        gathered, own = from_all_processes(score)
        rollouts = [numbered(rollout, number) for number, rollout in enumerate(gathered)]
        groups = [prompt_key(one.scored.trace) for one in rollouts]
        credits = assign(method, rollouts, groups, getattr(trainer_state, "global_step", 0))
        if log_metric is not None and rollouts:
            for key, value in metrics_of(rollouts).items():
                log_metric(f"{name}/{key}", value)
        return [total(credit) for credit in credits[own]]

    reward.__name__ = name
    return reward


@dataclass(frozen=True, slots=True)
class Columns:
    """The dataset's columns for the problem and the answer, where the user has named them."""

    problem: str | None
    answer: str | None

    def trace(self, prompt: Any, row: Mapping[str, Any], tools: Tools) -> Trace:
        """The prompt as a trace with no steps yet."""
        problem, context = read_prompt(prompt)
        if self.problem is not None:
            problem = _cell(row, self.problem, "problem_column")
            if not isinstance(problem, str):
                raise InputError(f"the column {self.problem!r} must hold text, not {problem!r}")
        system = (turn.text for turn in context if turn.role == "system")
        tools = tools or offered_in(row, [prompt] if isinstance(prompt, str) else system)
        return Trace(problem, (), context=context, tools=tools)

    def others(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The row without its problem's column, which is no passage whatever it is called."""
        return {name: cell for name, cell in fields_of(row).items() if name != self.problem}

    def reference(self, row: Mapping[str, Any]) -> str | None:
        if self.answer is not None:
            return to_reference(_cell(row, self.answer, "answer_column"))
        cells = (*map(row.get, names.ANSWER), _solution(row))
        return next(filter(None, map(to_reference, cells)), None)

    def require_answers(self, row: Mapping[str, Any]) -> None:
        if self.answer is None and row.keys().isdisjoint(names.ANSWER) and _solution(row) is None:
            raise UsageError(
                "the outcome needs reference answers, but no column is named for them, such as "
                "`answer`; give an answer_column, and leave remove_unused_columns off"
            )


def _solution(row: Mapping[str, Any]) -> Any:
    """The column that TRL's accuracy reward reads, unless it holds a program or prose."""
    cell = row.get("solution")
    return cell if is_bare_answer(cell) or (isinstance(cell, str) and "\\boxed" in cell) else None


def fields_of(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in _BULKY}


def _cell(row: Mapping[str, Any], column: str, option: str) -> Any:
    if column not in row:
        raise InputError(
            f"{option}: the dataset has no column {column!r}; it has {', '.join(row) or 'no other'}"
        )
    return row[column]


def from_all_processes(work: Callable[[], list[_Item]]) -> tuple[list[_Item], slice]:
    """Every process's results, in order, and where this one's stand among them.

    A failure is raised in all of them, or the others would wait here until they time out.
    """
    try:
        own = work()
    except Exception as error:
        gather_object(["".join(traceback.format_exception_only(error)).strip()])
        raise
    shares: list[str | list[_Item]] = gather_object([own])
    results: list[_Item] = []
    start = 0
    for rank, share in enumerate(shares):
        if isinstance(share, str):
            raise ScorerError(f"scoring failed in process {rank}: {share}")
        if rank == PartialState().process_index:
            start = len(results)
        results += share
    return results, slice(start, start + len(own))
