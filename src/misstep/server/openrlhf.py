"""OpenRLHF's `/get_reward`: one number for each response."""

from collections.abc import Sequence
from typing import Any

from misstep.core.errors import InputError
from misstep.core.trace import Example, Trace
from misstep.credit import Method, Rollout
from misstep.credit.kinds import READ_OUTCOMES, needs_more_than_one_response
from misstep.formats.layouts.answers import to_reference
from misstep.formats.options import ReadOptions
from misstep.formats.records import SourcedExample
from misstep.formats.scored import to_scored_trace
from misstep.formats.unscored import as_read, unscored_row
from misstep.rl.responses import total
from misstep.runs.sinks import Row
from misstep.server.bodies import RewardRequest
from misstep.server.guard import Refusal
from misstep.server.templates import parted
from misstep.text.splitting import split_steps


def read_responses(
    request: RewardRequest, options: ReadOptions, method: Method
) -> list[SourcedExample]:
    count = len(request.query)
    for name, given in ("prompts", request.prompts), ("labels", request.labels):
        if given and len(given) != count:
            raise Refusal(422, f"{name}: has {len(given):,} entries, but query has {count:,}")
    prompts, labels = request.prompts or [""] * count, request.labels or [None] * count
    responses = []
    for number, (query, prompt) in enumerate(zip(request.query, prompts, strict=True)):
        if (parts := parted(query, prompt)) is None:
            raise Refusal(422, f"prompts[{number}]: is not in query[{number}]")
        try:
            answer = to_reference(labels[number])
        except InputError as error:
            raise Refusal(422, f"labels[{number}]: {error}") from None
        steps = split_steps(parts[1], rule=options.split, min_chars=options.min_step_chars)
        example = Example(Trace(parts[0], tuple(steps), number), answer)
        responses.append(as_read(example, number, f"query[{number}]"))
    _check_method(method, [one.example.answer for one in responses])
    return responses


def _check_method(method: Method, answers: list[str | None]) -> None:
    rewards = method.table["rewards"]
    for part in rewards:
        if needs_more_than_one_response(part):
            raise Refusal(
                422,
                f"the server's reward {part['kind']} needs the update or a problem's other "
                "responses, which OpenRLHF does not send; use /v1/advantages",
            )
    if None in answers and all(part["kind"] in READ_OUTCOMES for part in rewards):
        raise Refusal(422, f"labels[{answers.index(None)}]: the server's rewards need an answer")


def reply_of(
    responses: Sequence[SourcedExample], scored: Sequence[Row], method: Method
) -> dict[str, Any]:
    """`scored` holds a row for each response that has steps."""
    if failed := [row["error"] for row in scored if "error" in row]:
        raise Refusal(422, failed[0])
    given, examples = iter(scored), [one.example for one in responses]
    rows = [next(given) if one.trace.steps else unscored_row(one) for one in examples]
    figures = [_figures(row, one.answer, method) for row, one in zip(rows, examples, strict=True)]
    rewards, scores, faults, steps, coverage = ([one[i] for one in figures] for i in range(5))
    logs = {"faults": faults, "steps": steps, "coverage": coverage}
    return {"rewards": rewards, "scores": scores, "extra_logs": logs}


def _figures(row: Row, answer: str | None, method: Method) -> list[float]:
    """Each is credited alone, since OpenRLHF spreads a problem's responses over requests.

    It filters groups by the score, so that is the outcome where there is one.
    """
    outcome = None if answer is None else float(row["correct"] is True)
    scored = to_scored_trace(row)
    [credit] = method.assign([Rollout(scored, outcome, reference=answer)])
    steps = len(row["steps"])
    faults = sum(step["status"] in ("fault", "corrected") for step in row["steps"])
    score = (steps > 0 and scored.is_clean) if outcome is None else outcome
    return list(map(float, (total(credit) or 0, score, faults, steps, row["coverage"])))
