"""From a judge's words to a `Verdict`, and from several votes to one."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from misstep.core.verdict import Verdict
from misstep.scorers.judge.asking import NoAnswer

ASK_FOR_FIX = 'If it fails, add a line that starts with "Fix:" and says how to put it right.'

_FIX = re.compile(
    r"(?:^|(?<=[.!] ))[ *#-]{0,5}(?:suggested )?(?:fix|suggestion)\**:\**\s*(.*?)(?=\n\s*\n|\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_NO_FIX = re.compile(
    r"\W*(?:(?:none|n/?a|nothing|no fix|not needed)(?: is)?(?: needed)?\W*)?", re.I
)
_JSON_CRITIQUE = ("critique", "reason", "reasoning", "explanation", "analysis")
_BEFORE_VERDICT = re.compile(r"(?:[*_]{0,3}(?<![a-z])final )?[*_`$#\[( \t]{0,12}\Z", re.IGNORECASE)
_AFTER_VERDICT = re.compile(r"[*_`$\])}.! \t]*")
_REASON_CHARS = 300


def opinion(score: float, text: str, verdict: tuple[int, int] | None = None) -> Verdict:
    """`text` is what the judge said of the step, and `verdict` the span in it that gave `score`."""
    if fields := _json_fields(text):
        critique = next((fields[key] for key in _JSON_CRITIQUE if key in fields), "")
        fix = fields.get("fix") or fields.get("suggestion", "")
    else:
        critique, fix = _without(text, verdict), ""
        if fixes := list(_FIX.finditer(critique)):
            critique, fix = (
                critique[: fixes[-1].start()] + critique[fixes[-1].end() :],
                fixes[-1][1],
            )
    critique, fix = critique.strip(), "" if _NO_FIX.fullmatch(fix) else fix.strip()
    return Verdict(score, reason=_conclusion(critique), critique=critique, suggestion=fix)


def vote(opinions: Sequence[Verdict | NoAnswer]) -> Verdict:
    """The mean of the votes that could be read, in the words of the one nearest to it."""
    verdicts = [one.verdict if isinstance(one, NoAnswer) else one for one in opinions]
    scores = {i: one.score for i, one in enumerate(verdicts) if one.score is not None}
    if len(verdicts) == 1 or not scores:
        return verdicts[0]
    mean = fmean(scores.values())
    nearest = min(scores, key=lambda i: abs(scores[i] - mean))
    parts = {f"vote {number}": one.score for number, one in enumerate(verdicts, 1)}
    return replace(verdicts[nearest], score=mean, parts=parts)


def vote_in_groups(opinions: Sequence[Verdict | NoAnswer], votes: int) -> list[list[Verdict]]:
    return [[vote(opinions[i : i + votes])] for i in range(0, len(opinions), votes)]


def _without(text: str, span: tuple[int, int] | None) -> str:
    if span is None:
        return text
    before, after = text[: span[0]], text[span[1] :]
    before = before[:-40] + _BEFORE_VERDICT.sub("", before[-40:], count=1)
    after = _AFTER_VERDICT.sub("", after, count=1).lstrip("-–—:, ")
    return f"{before.rstrip()}\n\n{after.lstrip()}"


def _json_fields(text: str) -> dict[str, str]:
    """The fields of a reply that is one JSON object; those that are not text are blank."""
    try:
        value = json.loads(text.strip("` \n").removeprefix("json"))
    except (ValueError, RecursionError):
        return {}
    items = value.items() if isinstance(value, dict) else ()
    return {key.lower(): item if isinstance(item, str) else "" for key, item in items}


def _conclusion(critique: str) -> str:
    """Its last sentences, since an analysis ends with what it found."""
    flat = " ".join(critique.split())
    if len(flat) <= _REASON_CHARS:
        return flat
    tail = flat[-_REASON_CHARS:]
    return tail.partition(". ")[2] or f"…{tail[1:]}"
