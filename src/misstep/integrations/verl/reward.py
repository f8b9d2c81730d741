"""Functions for verl's `custom_reward_function`, which gives one number for each response."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from misstep.core import InputError, Step, Trace, UsageError
from misstep.core.text import opening_of, with_opening
from misstep.credit import Method, Rollout, Spec, graded, total
from misstep.data.layouts import Row, read_run, to_reference
from misstep.integrations.messages import offered_in
from misstep.integrations.scorer import ResponseScorer, metrics_of, without_policy

_PROBLEM_KEYS = ("question", "problem")
_TURNS_OF_ONE_REPLY = 2  # verl counts the prompt
_LOADING = threading.Lock()  # verl calls from many threads, and a model should load once
_load = cache(ResponseScorer.load)


def compute_outcome(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    *,
    opens_thinking: bool = False,
    **_: Any,
) -> float:
    """1 if the final answer is `ground_truth`, and otherwise 0."""
    fields = extra_info or {}
    response = _with_opening(solution_str, fields, opens_thinking)
    trace = Trace(_problem(fields) or "", (Step(response),))
    outcome = graded(trace, to_reference(ground_truth))
    if outcome is None:
        raise InputError(f"{data_source}: a row has no ground_truth")
    return outcome


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    *,
    scorer: str | Sequence[str] = "checks",
    rules: str | Sequence[str] = (),
    rewards: Sequence[Spec] | None = None,
    split: str = "auto",
    run_code: bool = False,
    opens_thinking: bool = False,
    reward_router_address: Any = None,
    reward_model_tokenizer: Any = None,
) -> dict[str, float]:
    """The sum of `rewards` as `score`, with metrics. Options come from verl's `reward_kwargs`.

    Set `opens_thinking` if the chat template opens the thinking, since verl does not pass the
    prompt. verl adds the last two arguments when it serves a reward model. They are not used.
    """
    method, fields = _checked(Method(rewards=rewards)), dict(extra_info or {})
    specs = (scorer,) if isinstance(scorer, str) else tuple(scorer)
    problem = _problem(fields)
    if problem is None and specs != ("checks",):
        raise InputError(
            f"{data_source}: the scorer needs the problem, and verl does not pass the prompt; "
            "put it in extra_info, as `question` or `problem`"
        )
    with _LOADING:
        response_scorer = _load(
            specs, split, run_code, (rules,) if isinstance(rules, str) else tuple(rules)
        )
    reference, columns = to_reference(ground_truth), fields | {"ground_truth": ground_truth}
    trace = Trace(problem or "", (), tools=offered_in(fields, ()))
    # Without tools, a result in the text is the policy's own, and must not hide a fault.
    uses_tools = trace.tools or (fields.get("num_turns") or 0) > _TURNS_OF_ONE_REPLY
    run, response = None, _with_opening(solution_str, fields, opens_thinking)
    with suppress(InputError):  # the response is nothing but results
        run = read_run(Row({}), "response", response, trace.tools) if uses_tools else None
    example = response_scorer.example(trace, reference, columns)
    [scored] = response_scorer.score_texts([example], [run.steps if run else response])
    outcome = graded(scored.trace, reference)
    if outcome is None and method.needs_outcomes:
        raise InputError(f"{data_source}: a row has no ground_truth, which these rewards need")
    rollout = Rollout(scored, outcome, reference=reference, fields=fields)
    score = total(method.assign([rollout])[0])
    if score is None:
        raise UsageError(
            f"{data_source}: a response got no reward, but verl needs a number; "
            "add `outcome` or `faults` to the rewards"
        )
    metrics = metrics_of([rollout])
    if "accuracy" in metrics:
        metrics["acc"] = metrics.pop("accuracy")  # the name that verl reports in validation
    return {"score": score, **metrics}


def _with_opening(response: str, extra_info: Mapping[str, Any], opens_thinking: bool) -> str:
    """The response with the marker that its prompt wrote, or cut-off thinking would be a reply."""
    prompts = (extra_info.get(key) for key in ("prompt", *_PROBLEM_KEYS))
    openings = (opening_of(prompt) for prompt in prompts if isinstance(prompt, str))
    return with_opening(next(filter(None, openings), "<think>" * opens_thinking), response)


def _problem(extra_info: Mapping[str, Any]) -> str | None:
    texts = (extra_info.get(key) for key in _PROBLEM_KEYS)
    return next((text for text in texts if isinstance(text, str)), None)


def _checked(method: Method) -> Method:
    for part in method.rewards:
        if part.needs_group_or_update:
            raise UsageError(
                f"reward {part.kind}: verl tells a reward function neither the update nor the "
                "other responses; use the trainer mode misstep_sync"
            )
    return without_policy(method, "a reward function")
