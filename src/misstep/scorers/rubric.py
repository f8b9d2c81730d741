"""`rubric:FILE`: a trace's score by a checklist, as the weighted mean of its items, Σ w·s / Σ w.

That is the reward of RLCF (arXiv 2507.18624) and the explicit one of Rubrics as Rewards (arXiv
2507.17746). As in RLCF, an item that both a judge and a program check gets the mean of the two.
Weights are positive, and a pitfall scores 1 when it is avoided. The judge has three styles:

- explicit: yes or no for each item (Rubrics as Rewards).
- graded: 0 to 100 for each item (RLCF), which takes the mean of 25 ratings.
- implicit: one rating from 1 to 10 for the whole rubric (Rubrics as Rewards), which stands for each
  item that the judge was shown. It is rescaled as (x − 1)/9; the source does not say how.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Any, Literal, TypeAlias

from pydantic import Field

from misstep.core import (
    Abstention,
    BaseScorer,
    Cost,
    Prompt,
    Scorer,
    ScorerError,
    ScorerInfo,
    Trace,
    UsageError,
    Verdict,
    blaming,
    find_member,
    import_module,
    no_scores_for,
    on_trace,
    printable,
)
from misstep.scorers.config import BuildContext
from misstep.scorers.judge.prompts import (
    QUOTES_ARE_MATERIAL,
    RESULTS_ARE_NOT_STEPS,
    has_turns,
    is_cut,
    noting_cut,
    quote,
    quote_problem,
    quote_run,
)
from misstep.scorers.judge.questions import Judging, JudgingOptions, NoAnswer, Reply, ask, cost_of
from misstep.scorers.judge.verdicts import (
    BARE_RATING,
    LABELLED_RATING,
    is_working,
    number_and_scale,
)
from misstep.scorers.rubric_file import Rubric, RubricItem, read_rubric, run_checks, whole_text
from misstep.scorers.stored import on_last_step

_Result: TypeAlias = float | Abstention | NoAnswer

_MAX_TOKENS = 1024
_LIKELY_TOKENS = 120
_LABEL_WIDTH = 80
_TIMED_OUT = NoAnswer(Abstention.TIMED_OUT, "its pattern ran past the time limit")


_YES_OR_NO = (
    re.compile(r"\bholds[* ]{0,3}[:=][\s*]{0,8}((?a:yes|no))\b(?! or |/)", re.IGNORECASE),
    re.compile(r"\A[\s*]{0,8}((?a:yes|no))(?=[.,!*\n]|\Z)", re.IGNORECASE),
)
# No looser form: on these scales, many a result of the judge's working would be in range.
_RATING = (LABELLED_RATING, BARE_RATING)
_OF_A_RUN = "Judge the solution below, which is an agent's run: all of its steps together."


@dataclass(frozen=True, slots=True)
class RubricStyle:
    """What a judge is asked about a rubric, and how its reply is read."""

    task: str
    forms: tuple[re.Pattern[str], ...]
    read: Callable[[Reply], float | None]
    """Gives a score from 0 to 1, or None for a reply that it cannot read."""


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
    "explicit": RubricStyle(
        "Is the statement true of the solution? Give your reasons briefly, and end with the line "
        "`Holds: yes` or the line `Holds: no`.",
        _YES_OR_NO,
        _read_holds,
    ),
    "graded": RubricStyle(
        "How far is the statement true of the solution? Give your reasons briefly, and end with a "
        "line in the form `Rating: P`, where P is a number from 0 (not at all) to 100 (fully).",
        _RATING,
        _rating_from(0, 100),
    ),
    "implicit": RubricStyle(
        "How well does the solution meet the rubric as a whole? Give your reasons briefly, and end "
        "with a line in the form `Rating: P`, where P is a number from 1 (worst) to 10 (best).",
        _RATING,
        _rating_from(1, 10),
    ),
}


def item_question(trace: Trace, item: RubricItem, style: str) -> str:
    return _question(trace, quote("statement", item.criterion or ""), style)


def rubric_question(trace: Trace, items: Mapping[str, RubricItem]) -> str:
    lines = [
        f"- {'Must not be true' if item.pitfall else 'Should be true'} "
        f"(weight {item.importance:g}): {item.criterion}"
        for item in items.values()
    ]
    return _question(trace, quote("rubric", "\n".join(lines)), "implicit")


def _question(trace: Trace, standard: str, style: str) -> str:
    """A whole question. The item comes last, so that those about one trace share their start."""
    if has_turns(trace):
        opening = f"{_OF_A_RUN} {RESULTS_ARE_NOT_STEPS} {QUOTES_ARE_MATERIAL}"
        solution = quote_run(trace.steps)
    else:
        opening = f"Judge the solution below. {QUOTES_ARE_MATERIAL}"
        solution = quote("solution", whole_text(trace))
    return "\n\n".join([opening, quote_problem(trace), solution, standard, STYLES[style].task])


class RubricScorer(BaseScorer):
    """A trace's score by a rubric, on its last step, with each item's score in `parts`."""

    def __init__(
        self,
        rubric: Rubric,
        name: str,
        judging: Judging | None,
        style: str,
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._rubric, self._judging, self._style = rubric, judging, style
        self._functions = functions
        self.info = ScorerInfo(name, sees_later_steps=True)

    def why_no_scores(self, trace: Trace) -> str | None:
        return None if self._rubric.items_for(trace.problem) else no_scores_for(self.info, trace)

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        asked = (prompts for trace in traces for _, prompts in self._questions(trace))
        return cost_of([prompt for prompts in asked for prompt in prompts], _LIKELY_TOKENS)

    def score(self, traces: Sequence[Trace]) -> list[list[Verdict]]:
        for trace in traces:
            if self.why_no_scores(trace):
                raise ScorerError(
                    f"scorer {self.info.name}{on_trace(trace)}: the rubric has no items for this "
                    "problem; add some, or [[items]] for all problems"
                )
        return [
            on_last_step(trace, self._verdict(trace, judged)) if trace.steps else []
            for trace, judged in zip(traces, self._judge(traces), strict=True)
        ]

    def _questions(self, trace: Trace) -> Iterator[tuple[list[str], list[Prompt]]]:
        """The items that each question is about, and its prompts."""
        items = self._rubric.items_for(trace.problem)
        items = {name: item for name, item in items.items() if item.criterion is not None}
        if self._judging is None or not items or not trace.steps:
            return
        if self._style == "implicit":
            texts = [(list(items), rubric_question(trace, items))]
        else:
            texts = [([name], item_question(trace, items[name], self._style)) for name in items]
        for names, text in texts:
            yield names, self._judging.prompts(text, max_tokens=_MAX_TOKENS)

    def _judge(self, traces: Sequence[Trace]) -> list[dict[str, _Result]]:
        judged: list[dict[str, _Result]] = [{} for _ in traces]
        if self._judging is None:
            return judged
        asked = [(i, *each) for i, trace in enumerate(traces) for each in self._questions(trace)]
        style, flat = STYLES[self._style], [prompt for *_, prompts in asked for prompt in prompts]
        replies = iter(ask(self._judging.model, flat, style.read, forms=style.forms))
        for index, names, prompts in asked:
            votes = list(islice(replies, len(prompts)))
            read = [vote for vote in votes if not isinstance(vote, NoAnswer)]
            judged[index] |= dict.fromkeys(names, fmean(read) if read else votes[0])
        return judged

    def _verdict(self, trace: Trace, judged: Mapping[str, _Result]) -> Verdict:
        items = self._rubric.items_for(trace.problem)
        results = {name: self._result(trace, items[name], judged.get(name)) for name in items}
        parts = {
            name: None if isinstance(r, Abstention | NoAnswer) else r for name, r in results.items()
        }
        for name, result in results.items():
            if isinstance(result, NoAnswer):
                reason = f"{_label(name, items[name])}: {result.verdict.reason}"
                return replace(result.verdict, reason=reason, parts=parts)
        # An item on which a function abstained earns nothing, or abstaining would pay.
        scores = {name: part or 0.0 for name, part in parts.items()}
        score = min(fmean(scores.values(), [item.importance for item in items.values()]), 1.0)
        missed = [f"{_label(name, items[name])} ({s:.2g})" for name, s in scores.items() if s < 1]
        reason = f"met {len(items) - len(missed)} of {len(items)} items in full"
        verdict = Verdict(score, reason="; ".join([reason, *missed]), parts=parts)
        return noting_cut(verdict) if judged and any(map(is_cut, trace.steps)) else verdict

    def _result(self, trace: Trace, item: RubricItem, judged: _Result | None) -> _Result:
        """1 for a criterion that is met, or a pitfall that is avoided."""
        scores = []
        if isinstance(judged, Abstention | NoAnswer):
            return judged
        if judged is not None:
            scores.append(1 - judged if item.pitfall and self._style != "implicit" else judged)
        if item.checks:
            checked = run_checks(item, trace, self._functions)
            if isinstance(checked, Abstention):
                return _TIMED_OUT if checked == Abstention.TIMED_OUT else checked
            scores.append(1 - checked if item.pitfall else checked)
        return fmean(scores)


def _label(name: str, item: RubricItem) -> str:
    label = printable(item.name or item.criterion or name, _LABEL_WIDTH)
    return f"pitfall: {label}" if item.pitfall else label


class RubricScorerConfig(JudgingOptions):
    """`rubric:FILE`."""

    path: str = Field(min_length=1)
    """The rubric file."""
    model: str = ""
    """The judge. Without one, only programs check the items."""
    style: Literal["explicit", "graded", "implicit"] = "explicit"
    """What the judge is asked: `explicit`, `graded` or `implicit`."""
    module: str | None = Field(default=None, min_length=1)
    """The module that holds the functions which items name."""

    def build(self, context: BuildContext) -> Scorer:
        path = context.path(self.path)
        rubric = read_rubric(path)
        context.files.append(path)
        if not self.model:
            self._check_unjudged(rubric, context)
        judging = self.judging(context) if self.model else None
        functions = self._functions(rubric, context)
        return RubricScorer(rubric, self.scorer_name("path"), judging, self.style, functions)

    def _check_unjudged(self, rubric: Rubric, context: BuildContext) -> None:
        if stray := self.model_fields_set - {"kind", "path", "module"}:
            raise context.error(min(stray), "goes with a judge; name one with model=MODEL")
        for name, item in rubric.every_item():
            if not item.checks:
                raise context.error("model", f"missing, and only a judge can check {name!r}")

    def _functions(self, rubric: Rubric, context: BuildContext) -> dict[str, Callable[..., Any]]:
        names = sorted({item.function for _, item in rubric.every_item() if item.function})
        if not names:
            return {}
        if self.module is None:
            raise context.error("module", f"missing, and an item needs its function {names[0]!r}")
        with blaming(self.scorer_name("path"), " to load"):
            module = import_module(self.module, context.folder)
        functions: dict[str, Callable[..., Any]] = {}
        for name in names:
            function, file = find_member(module, self.module, name, context.folder, context.source)
            # What the module has only imported, such as `os.system`, is not the user's own.
            is_own = getattr(function, "__module__", None) == getattr(module, "__name__", "")
            if not callable(function) or not is_own:
                raise UsageError(f"{context.source}: {self.module} defines no function {name!r}")
            functions[name] = function
        context.files.extend([file] if file else [])
        return functions
