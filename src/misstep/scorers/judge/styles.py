"""The styles in which a judge is asked about steps, and how each turns replies into verdicts."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import fmean
from textwrap import dedent
from typing import ClassVar, NamedTuple

from misstep.core import Abstention, Cost, LanguageModel, Message, ModelError, Prompt, Verdict
from misstep.core.processes import Sandbox
from misstep.scorers.judge.prompts import quote
from misstep.scorers.judge.questions import Judging, NoAnswer, Reply, ask, ask_each, cost_of, forget
from misstep.scorers.judge.verdicts import (
    ASK_FOR_FIX,
    RATING_FORMS,
    STEP_WORD,
    WORD_FORMS,
    answers_own_question,
    opinion,
    probability_of_yes,
    read_rating,
    read_word,
    vote,
    vote_in_groups,
    word_score,
)

ASK_FOR_WORD = 'a line that starts with "Verdict:" and has one more word, Positive or Negative'


ASK_FOR_YES = "Answer with one word, Yes or No."
NO_PROBABILITIES = NoAnswer(Abstention.NO_SCORE, "the judge's server gives no log-probabilities")
_TOP_TOKENS = 20
_REMINDER = "Your first word must be Yes or No."


_FORMS = (*WORD_FORMS, STEP_WORD)
_HEADING = re.compile(r"^[ #*_-]{0,9}step ?(\d{1,6})\b[*_:.) ]{0,5}", re.IGNORECASE | re.MULTILINE)
_WHOLE = f"Does the whole solution so far pass? {ASK_FOR_YES}"
_UNMARKED = Verdict(None, reason="the judge stopped at an earlier fault")


_BLOCK = re.compile(r"^[ \t]*```(\w*)[ \t\r]*\n(.*?)(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_PYTHON = ("", "py", "python", "python3")
_OUTPUT_CHARS = 2_000
_MAX_AT_ONCE = 4


class Style:
    """One way of asking a judge about steps, and of reading its answers."""

    sees_later_steps: ClassVar[bool] = False
    max_tokens: ClassVar[int]
    likely_tokens: ClassVar[int]
    """A guess at a completion's tokens, for a dry run."""

    def __init__(self, judging: Judging) -> None:
        self.judging = judging

    def for_agents(self) -> "Style":
        """The style in which an agent's run is judged."""
        return self

    def request(self, step: int) -> str:
        """What a question ends with, once it has shown the steps up to this one, counted from 1."""
        raise NotImplementedError

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        """Scores from 0 to 1: on the last step that each question shows, or on all of them."""
        raise NotImplementedError

    def likely_cost(self, questions: Sequence[str]) -> Cost:
        return cost_of(self.prompts(questions), self.likely_tokens)

    def prompts(self, questions: Sequence[str]) -> list[Prompt]:
        """Each question's votes, side by side."""
        sample = self.judging.prompts
        return [prompt for text in questions for prompt in sample(text, max_tokens=self.max_tokens)]


def follow_up(prompt: Prompt, reply: str, question: str) -> Prompt:
    """`prompt`, continued with the judge's reply and a further question."""
    turns = (*prompt.messages, Message("assistant", reply), Message("user", question))
    return replace(prompt, messages=turns)


def with_follow_ups(cost: Cost) -> Cost:
    """`cost` and a second turn for each call, which reads the first and adds one token."""
    return cost + Cost(cost.calls, cost.tokens, cost.calls)


class Rating(Style):
    """A sentence and a rating from 0 to 1, for each step."""

    max_tokens = 256
    likely_tokens = 60

    def request(self, step: int) -> str:
        return (
            f"Judge step {step} alone. Say in one sentence whether it passes. {ASK_FOR_FIX} "
            'End with a line that starts with "Score:" and gives a number between zero (it surely '
            "fails) and one (it surely passes), in digits."
        )

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        opinions = ask(self.judging.model, self.prompts(questions), _rated, forms=RATING_FORMS)
        return vote_in_groups(opinions, self.judging.votes)


class Critique(Style):
    """An analysis of each step and then Positive or Negative, after StepWiser (arXiv 2508.19229).

    Departures: the judge is any instruction-following model, not one trained for the task; the
    prompt is ours; and several votes give the share of Positive, which at the threshold of 0.5 is
    their majority.
    """

    max_tokens = 1024
    likely_tokens = 300

    def request(self, step: int) -> str:
        return (
            f"Judge step {step} alone. First analyse it: say what it claims, and check that "
            f"yourself. {ASK_FOR_FIX} End with {ASK_FOR_WORD}."
        )

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        opinions = ask(self.judging.model, self.prompts(questions), criticised, forms=WORD_FORMS)
        return vote_in_groups(opinions, self.judging.votes)


def _rated(reply: Reply) -> Verdict | None:
    found = read_rating(reply)
    return found and opinion(found[0], reply.text, found[1].span())


def criticised(reply: Reply) -> Verdict | None:
    found = read_word(reply)
    return found and opinion(found[0], reply.text, found[1].span())


class YesNo(Style):
    """The probability that the judge's first token is Yes rather than No, for each step."""

    max_tokens = likely_tokens = 1

    def request(self, step: int) -> str:
        return f"Does step {step} pass? {ASK_FOR_YES}"

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        model, prompts = self.judging.model, self.prompts(questions)
        probabilities = ask_for_probabilities(model, prompts)
        if bare := [
            p for p, c in zip(prompts, probabilities, strict=True) if c == NO_PROBABILITIES
        ]:
            forget(model, _for_one_token(bare), _REMINDER)
            raise ModelError(
                f"{NO_PROBABILITIES.cause}, which style=yes-no needs; "
                "use style=rating, or a server that gives them"
            )
        return vote_in_groups(
            [c if isinstance(c, NoAnswer) else Verdict(c) for c in probabilities], 1
        )


def ask_for_probabilities(
    model: LanguageModel, prompts: Sequence[Prompt]
) -> list[float | NoAnswer]:
    """P(Yes) for each prompt, or `NO_PROBABILITIES` where the server gave no logprobs."""
    return ask(model, _for_one_token(prompts), _probability, reminder=_REMINDER)


def _for_one_token(prompts: Sequence[Prompt]) -> list[Prompt]:
    return [replace(p, max_tokens=1, top_tokens=_TOP_TOKENS, temperature=0.0) for p in prompts]


def _probability(reply: Reply) -> float | NoAnswer | None:
    if reply.completion.top_tokens is None:
        return NO_PROBABILITIES
    return probability_of_yes(reply.completion.top_tokens)


class _Marked(NamedTuple):
    text: str
    verdicts: list[Verdict]


class AllSteps(Style):
    """One long critique that marks every step, after ThinkPRM (arXiv 2504.16828).

    The judge is then asked whether the whole solution passes, and P(Yes) against P(No), averaged
    over the critiques, is ThinkPRM's score for the trace. Here it is the last step's score, so the
    aggregate `last` gives it. Departures: the marks, which are only text there, are the other
    steps' scores, and the last step's too without logprobs; the judge is not trained; the prompt is
    ours.
    """

    sees_later_steps = True
    max_tokens = 2048
    likely_tokens = 700
    asks_about_whole = True

    def for_agents(self) -> Style:
        return _AllTurns(self.judging)

    def request(self, step: int) -> str:
        return (
            f"Judge every step in order, up to step {step}. Open each with a line that starts with "
            f'"Step" and its number, and analyse it. {ASK_FOR_FIX} Close each with {ASK_FOR_WORD}.'
        )

    def likely_cost(self, questions: Sequence[str]) -> Cost:
        cost = super().likely_cost(questions)
        return with_follow_ups(cost) if self.asks_about_whole else cost

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        model, votes, prompts = self.judging.model, self.judging.votes, self.prompts(questions)
        readers = [partial(_read, steps=count) for count in steps for _ in range(votes)]
        critiques = ask_each(model, prompts, readers, forms=_FORMS)
        closing = {
            i: follow_up(prompts[i], critique.text, _WHOLE)
            for i, critique in enumerate(critiques)
            if self.asks_about_whole and not isinstance(critique, NoAnswer)
        }
        probabilities = dict(
            zip(closing, ask_for_probabilities(model, list(closing.values())), strict=True)
        )
        results = []
        for number, count in enumerate(steps):
            own = range(number * votes, (number + 1) * votes)
            marks = [
                [critique] * count if isinstance(critique, NoAnswer) else critique.verdicts
                for critique in critiques[own.start : own.stop]
            ]
            verdicts = [vote(on_step) for on_step in zip(*marks, strict=True)]
            if known := [
                probability for i in own if isinstance(probability := probabilities.get(i), float)
            ]:
                verdicts[-1] = _with_probability(verdicts[-1], fmean(known))
            results.append(verdicts)
        return results


class _AllTurns(AllSteps):
    """For an agent's run. A verdict on the whole would blame its last step for an old fault."""

    asks_about_whole = False

    def request(self, step: int) -> str:
        return f"{super().request(step)} Go on to the last step, even after one that fails."


def _with_probability(last: Verdict, probability: float) -> Verdict:
    agrees = last.score is not None and (last.score < 0.5) == (probability < 0.5)
    reason = (
        last.reason if agrees else f"the judge gives the whole trace a chance of {probability:.2g}"
    )
    parts = {**last.parts, "mark": last.score}
    return replace(last, score=probability, abstention=None, reason=reason, parts=parts, failure="")


def _read(reply: Reply, *, steps: int) -> _Marked | None:
    """A mark on every step, or on every step up to a fault."""
    found: dict[int, Verdict] = {}
    by_form = [reply.matches(form) for form in _FORMS]
    by_form = [[mark for mark in marks if reply.is_sealed(mark)] for marks in by_form] + by_form
    current, opened = 0, 0
    for step, start, body, end in _sections(reply.text, by_form, steps):
        inside = (
            [m for m in marks if start < m.end() <= end and not answers_own_question(m, start)]
            for marks in by_form
        )
        # The first, because a verdict on the whole solution may follow the last step's.
        mark = next((marks[0] for marks in inside if marks), None)
        # An analysis may speak of a step that has its mark, or repeat the trace's own numbering.
        if step not in found or (mark and mark.re is STEP_WORD and current in found):
            current, opened = step, body
        elif current in found:
            continue
        if mark:
            span = max(mark.start() - opened, 0), max(mark.end() - opened, 0)
            found[current] = opinion(word_score(mark), reply.text[opened:end], span)
    verdicts = [found.get(step, _UNMARKED) for step in range(1, steps + 1)]
    first_doubt = next((verdict for verdict in verdicts if verdict.score != 1), None)
    return None if first_doubt is _UNMARKED else _Marked(reply.text, verdicts)


def _sections(
    text: str, by_form: list[list[re.Match[str]]], steps: int
) -> list[tuple[int, int, int, int]]:
    """Each step's number, and where its heading starts, its analysis starts, and that ends."""
    if headings := list(_HEADING.finditer(text)):
        ends = [heading.start() for heading in headings[1:]] + [len(text)]
        return [(int(h[1]), h.start(), h.end(), end) for h, end in zip(headings, ends, strict=True)]
    # With no headings, only a mark for each step says which is which.
    ends = [mark.end() for mark in next((marks for marks in by_form if len(marks) == steps), [])]
    starts = [0, *ends]
    return [(i + 1, starts[i], starts[i], end) for i, end in enumerate(ends)]


class CheckingCode(Style):
    """A critique that runs a checking program, after GenPRM (arXiv 2504.00891).

    For each step the judge writes an analysis and a program, reads the program's output, and says
    Yes or No. The score is the mean of P(Yes) over the critiques. Departures: the judge is not
    trained; the prompt is ours; there is one round of code, which the judge may skip; earlier
    steps' critiques are not shown; and without logprobs the verdict is asked for in words and
    counts 1 or 0.
    """

    max_tokens = 1024
    likely_tokens = 400

    def __init__(self, judging: Judging, sandbox: Sandbox) -> None:
        super().__init__(judging)
        self._sandbox = sandbox

    def request(self, step: int) -> str:
        return (
            f"Judge step {step} alone. First analyse it. {ASK_FOR_FIX} Then, if anything in it can "
            "be computed, write one short Python program in a fenced block that checks it and "
            "prints what it finds. Stop there: you will be shown the output."
        )

    def likely_cost(self, questions: Sequence[str]) -> Cost:
        return with_follow_ups(super().likely_cost(questions))

    def judge(self, questions: Sequence[str], steps: Sequence[int]) -> list[list[Verdict]]:
        prompts = self.prompts(questions)
        replies = ask(self.judging.model, prompts, lambda reply: reply.said or None)
        analyses = {i: text for i, text in enumerate(replies) if not isinstance(text, NoAnswer)}
        programs = {i: found for i, text in analyses.items() if (found := _program(text))}
        outputs = self._run_all([source for source, _ in programs.values()])
        turns, critiques = [], []
        for i, analysis in analyses.items():
            shown, ran = "You wrote no program.", ""
            if i in programs:
                source, end = programs[i]
                analysis = analysis[:end]  # what follows can only be a guess at the output
                shown = quote("output of your program", outputs[source])
                ran = f"\n\nOutput:\n{outputs[source]}"
            turns.append((prompts[i], analysis, f"{shown}\n\nDoes the step pass?"))
            # The reason and the fix come from the judge's prose, never from a program.
            prose = opinion(0.0, _BLOCK.sub("\n", analysis))
            critiques.append(replace(prose, critique=analysis + ran))
        decided = (
            score if isinstance(score, NoAnswer) else replace(critique, score=score)
            for critique, score in zip(critiques, self._decide(turns), strict=True)
        )
        opinions = [reply if isinstance(reply, NoAnswer) else next(decided) for reply in replies]
        in_vain = [prompts[i] for i in analyses if isinstance(opinions[i], NoAnswer)]
        # Any text passes for an analysis, so only now is it known which led nowhere.
        forget(self.judging.model, in_vain)
        return vote_in_groups(opinions, self.judging.votes)

    def _decide(self, turns: Sequence[tuple[Prompt, str, str]]) -> list[float | NoAnswer]:
        model = self.judging.model
        asked = [follow_up(p, analysis, f"{text} {ASK_FOR_YES}") for p, analysis, text in turns]
        scores = ask_for_probabilities(model, asked)
        again = {
            i: follow_up(prompt, analysis, f"{text} Reply with {ASK_FOR_WORD}.")
            for i, (prompt, analysis, text) in enumerate(turns)
            if scores[i] == NO_PROBABILITIES
        }
        words = ask(model, list(again.values()), criticised, forms=WORD_FORMS)
        for i, word in zip(again, words, strict=True):
            scores[i] = word if isinstance(word, NoAnswer) else word.score or 0.0
        return scores

    def _run_all(self, sources: Sequence[str]) -> dict[str, str]:
        distinct = list(dict.fromkeys(sources))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_AT_ONCE)) as pool:
            return dict(zip(distinct, pool.map(self._run, distinct), strict=True))

    def _run(self, source: str) -> str:
        outcome = self._sandbox.run_python(source)
        output = outcome.output.strip() or "(nothing was printed)"
        if len(output) > _OUTPUT_CHARS:
            output = f"{output[: _OUTPUT_CHARS // 2]}\n…\n{output[-_OUTPUT_CHARS // 2 :]}"
        if outcome.stopped:
            return f"{output}\n(stopped at the limit on {outcome.stopped})"
        return f"{output}\n(exit status {outcome.status})" if outcome.status else output


def _program(analysis: str) -> tuple[str, int] | None:
    """The first block that is marked as Python, or else the first unmarked one; and its end."""
    blocks = [block for block in _BLOCK.finditer(analysis) if block[1].lower() in _PYTHON]
    block = min(blocks, key=lambda block: not block[1], default=None)
    return block and (dedent(block[2]), block.end())
