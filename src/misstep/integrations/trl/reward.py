"""Any scorer as a reward function, for trainers that take one number for each completion."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from misstep.core.keys import prompt_key
from misstep.credit import Method, Rollout
from misstep.credit.parts import Spec
from misstep.credit.responses import assign, graded, total
from misstep.integrations.agents import as_tools, steps_of_messages
from misstep.integrations.prompts import read_completions
from misstep.integrations.scorer import (
    ResponseScorer,
    RuleFiles,
    Scorers,
    figures,
    numbered,
    without_policy,
)
from misstep.integrations.trl.rows import Columns, fields_of, from_all_processes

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
    judge, offered = ResponseScorer.load(scorer, split, run_code, rules), as_tools(tools)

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
            examples, replies = [], []
            # TRL gives a reward function no tokenizer, but `log_metric` is the trainer's method.
            trainer = getattr(log_metric, "__self__", None)
            texts = read_completions(prompts, completions, others.get("completion_ids"), trainer)
            for prompt, row, completion, text in zip(
                prompts, rows, completions, texts, strict=True
            ):
                trace = columns.trace(prompt, row, offered)
                examples.append(judge.posed(trace, columns.reference(row), columns.others(row)))
                replies.append(steps_of_messages(completion, trace.tools) or text)
            return [
                Rollout(
                    scored,
                    graded(scored.trace, example.answer),
                    reference=example.answer,
                    fields=fields_of(row),
                )
                for scored, example, row in zip(
                    judge.replies(examples, replies), examples, rows, strict=True
                )
            ]

        # Some rewards look at a completion's rivals, which may be in another process.
        gathered, own = from_all_processes(score)
        rollouts = [numbered(rollout, number) for number, rollout in enumerate(gathered)]
        groups = [prompt_key(one.scored.trace) for one in rollouts]
        credits = assign(method, rollouts, groups, getattr(trainer_state, "global_step", 0))
        if log_metric is not None and rollouts:
            for key, value in figures(rollouts).items():
                log_metric(f"{name}/{key}", value)
        return [total(credit) for credit in credits[own]]

    reward.__name__ = name
    return reward
