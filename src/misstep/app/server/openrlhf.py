"""OpenRLHF's `/get_reward`: one number for each response."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from typing import Any

from misstep.app.server.requests import Refusal, RewardRequest
from misstep.core import Example, InputError, Trace
from misstep.core.text import around_markers, marker_tokens, opening_of, split_steps, with_opening
from misstep.credit import Method, Rollout, total
from misstep.data import ReadOptions, SourcedExample
from misstep.data.layouts import SPECIAL_TOKEN, to_reference, turn_headers
from misstep.data.runner import Row
from misstep.data.stored import as_read, to_scored_trace, unscored_row

_MIN_KEPT_CHARS = 16
"""How much must be left of a prompt that was cut. Less could match by accident."""
_MAX_TRIES = 100


def parted(query: str, prompt: str) -> tuple[str, str] | None:
    """The problem and the response in a text that was decoded with its chat template.

    None if `query` does not hold `prompt`. The first marker counts, since a policy can write more.
    """
    if not prompt.strip():
        prompt, rest = _around_assistant(query) or ("", query)
    elif (end := _end_of(prompt.strip(), query)) is None:
        return None
    else:
        rest = query[end:]
        # A prompt that was sent bare is followed by the rest of its template.
        if (parts := _around_assistant(rest)) and not SPECIAL_TOKEN.sub("", parts[0]).strip():
            rest = parts[1]
    users = turn_headers(prompt, "user")
    last_turn = prompt[users[-1].end() :] if users else prompt
    asked, _ = _around_assistant(last_turn) or (last_turn, "")
    kept = marker_tokens(set(SPECIAL_TOKEN.findall(rest)))
    response = around_markers(rest, kept, lambda text: SPECIAL_TOKEN.sub("", text))
    return SPECIAL_TOKEN.sub("", asked).strip(), with_opening(opening_of(prompt), response)


def _around_assistant(text: str) -> tuple[str, str] | None:
    """The text before and after the first header of an assistant's turn, if there is one."""
    if not (headers := turn_headers(text, "assistant")):
        return None
    return text[: headers[0].start()], text[headers[0].end() :].removeprefix("\n")


def _end_of(prompt: str, query: str) -> int | None:
    """Where the prompt ends in `query`, or None.

    Decoding may change spaces, accents and special tokens, and a long prompt loses its start.
    """
    if (at := query.find(prompt)) >= 0:
        return at + len(prompt)
    sought, (text, ends) = _skeleton(prompt)[0], _skeleton(query)
    if not sought:
        return 0
    if (at := text.find(sought)) >= 0:
        return ends[at + len(sought) - 1]
    tails = re.finditer(re.escape(sought[-_MIN_KEPT_CHARS:]), text[: len(sought)])
    kept = [tail.end() for tail in islice(tails, _MAX_TRIES) if sought.endswith(text[: tail.end()])]
    return ends[kept[-1] - 1] if kept else None


def _skeleton(text: str) -> tuple[str, list[int]]:
    """The characters that any tokenizer keeps, and where each ends in `text`."""
    kept, ends = [], []
    for end, written in enumerate(SPECIAL_TOKEN.sub(lambda token: " " * len(token[0]), text), 1):
        for char in unicodedata.normalize("NFKD", written):
            if not (char.isspace() or unicodedata.combining(char) or char == "\ufffd"):
                kept.append(char)
                ends.append(end)
    return "".join(kept), ends


def read_responses(
    request: RewardRequest, options: ReadOptions, method: Method
) -> list[SourcedExample]:
    """An example for each response in the request."""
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
    for part in method.rewards:
        if part.needs_group_or_update:
            raise Refusal(
                422,
                f"the server's reward {part.kind} needs the update or a problem's other "
                "responses, which OpenRLHF does not send; use /v1/advantages",
            )
    if None in answers and all(part.traits.reads_outcomes for part in method.rewards):
        raise Refusal(422, f"labels[{answers.index(None)}]: the server's rewards need an answer")


def reply_of(
    responses: Sequence[SourcedExample], scored: Sequence[Row], method: Method
) -> dict[str, Any]:
    """The body of the reply. `scored` holds a row for each response that has steps."""
    if failed := [row["error"] for row in scored if "error" in row]:
        raise Refusal(422, failed[0])
    given, examples = iter(scored), [one.example for one in responses]
    rows = [next(given) if one.trace.steps else unscored_row(one) for one in examples]
    metrics = [_metrics(row, one.answer, method) for row, one in zip(rows, examples, strict=True)]
    rewards, scores, faults, steps, coverage = ([one[i] for one in metrics] for i in range(5))
    logs = {"faults": faults, "steps": steps, "coverage": coverage}
    return {"rewards": rewards, "scores": scores, "extra_logs": logs}


def _metrics(row: Row, answer: str | None, method: Method) -> list[float]:
    """One response's reward, score, faults, steps and coverage.

    It is credited alone, since OpenRLHF spreads a problem's responses over requests. OpenRLHF
    filters groups by the score, so that is the outcome where there is one.
    """
    outcome = None if answer is None else float(row["correct"] is True)
    scored = to_scored_trace(row)
    [credit] = method.assign([Rollout(scored, outcome, reference=answer)])
    steps = len(row["steps"])
    faults = sum(step["status"] in ("fault", "corrected") for step in row["steps"])
    score = (steps > 0 and scored.is_clean) if outcome is None else outcome
    return list(map(float, (total(credit) or 0, score, faults, steps, row["coverage"])))
