"""What a judge is asked about a rubric, and how its replies are read.

- explicit: yes or no for each item (Rubrics as Rewards, arXiv 2507.17746).
- graded: 0 to 100 for each item (RLCF, arXiv 2507.18624), which takes the mean of 25 ratings.
- implicit: one rating from 1 to 10 for the whole rubric (Rubrics as Rewards), rescaled as
  (x − 1)/9. The source does not say how it rescales.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from misstep.core.trace import Trace
from misstep.scorers.judge.quoting import QUOTES_ARE_MATERIAL, quote, quote_problem
from misstep.scorers.judge.reply import Reply
from misstep.scorers.judge.transcript import RESULTS_ARE_NOT_STEPS, has_turns, quote_run
from misstep.scorers.judge.verdicts import (
    BARE_RATING,
    LABELLED_RATING,
    is_working,
    number_and_scale,
)
from misstep.scorers.rubric.file import Item
from misstep.scorers.rubric.programs import whole_text

_YES_OR_NO = (
    re.compile(r"\bholds[* ]{0,3}[:=][\s*]{0,8}((?a:yes|no))\b(?! or |/)", re.IGNORECASE),
    re.compile(r"\A[\s*]{0,8}((?a:yes|no))(?=[.,!*\n]|\Z)", re.IGNORECASE),
)
# No looser form: on these scales, many a result of the judge's working would be in range.
_RATING = (LABELLED_RATING, BARE_RATING)
_OF_A_RUN = "Judge the solution below, which is an agent's run: all of its steps together."


@dataclass(frozen=True, slots=True)
class Style:
    task: str
    forms: tuple[re.Pattern[str], ...]
    read: Callable[[Reply], float | None]
    """From 0 to 1."""


def _read_holds(reply: Reply) -> float | None:
    last = reply.last(*_YES_OR_NO)
    return None if last is None else float(last[1].lower() == "yes")


def _rating_from(low: int, high: int) -> Callable[[Reply], float | None]:
    def read(reply: Reply) -> float | None:
        if (last := reply.last(*_RATING, unless=is_working)) is None:
            return None
        number, scale = number_and_scale(last)
        is_share = scale is None and 0 < number < 1  # 0.9 is hardly meant out of 100
        if is_share or scale not in (None, high) or not low <= number <= high:
            return None
        return (number - low) / (high - low)

    return read


STYLES = {
    "explicit": Style(
        "Is the statement true of the solution? Give your reasons briefly, and end with the line "
        "`Holds: yes` or the line `Holds: no`.",
        _YES_OR_NO,
        _read_holds,
    ),
    "graded": Style(
        "How far is the statement true of the solution? Give your reasons briefly, and end with a "
        "line in the form `Rating: P`, where P is a number from 0 (not at all) to 100 (fully).",
        _RATING,
        _rating_from(0, 100),
    ),
    "implicit": Style(
        "How well does the solution meet the rubric as a whole? Give your reasons briefly, and end "
        "with a line in the form `Rating: P`, where P is a number from 1 (worst) to 10 (best).",
        _RATING,
        _rating_from(1, 10),
    ),
}


def item_question(trace: Trace, item: Item, style: str) -> str:
    return _question(trace, quote("statement", item.criterion or ""), style)


def rubric_question(trace: Trace, items: Mapping[str, Item]) -> str:
    lines = [
        f"- {'Must not be true' if item.pitfall else 'Should be true'} "
        f"(weight {item.importance:g}): {item.criterion}"
        for item in items.values()
    ]
    return _question(trace, quote("rubric", "\n".join(lines)), "implicit")


def _question(trace: Trace, standard: str, style: str) -> str:
    """The item comes last, so that the questions about one trace share their start."""
    if has_turns(trace):
        opening = f"{_OF_A_RUN} {RESULTS_ARE_NOT_STEPS} {QUOTES_ARE_MATERIAL}"
        solution = quote_run(trace.steps)
    else:
        opening = f"Judge the solution below. {QUOTES_ARE_MATERIAL}"
        solution = quote("solution", whole_text(trace))
    return "\n\n".join([opening, quote_problem(trace), solution, standard, STYLES[style].task])
