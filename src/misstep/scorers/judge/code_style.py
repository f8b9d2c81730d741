"""A critique that runs a checking program, after GenPRM (arXiv 2504.00891).

For each step the judge writes an analysis and a program, reads the program's output, and says Yes
or No. The score is the mean of P(Yes) over the critiques. Departures: the judge is not trained; the
prompt is ours; there is one round of code, which the judge may skip; earlier steps' critiques are
not shown; and without log-probabilities the verdict is asked for in words and counts 1 or 0.
"""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from textwrap import dedent

from misstep.core.budget import Cost
from misstep.core.language import Prompt
from misstep.core.processes.sandbox import Sandbox
from misstep.core.verdict import Verdict
from misstep.scorers.judge.prompts import quote
from misstep.scorers.judge.questions import NoAnswer, ask, forget
from misstep.scorers.judge.settings import Judging
from misstep.scorers.judge.styles import (
    ASK_FOR_WORD,
    ASK_FOR_YES,
    NO_PROBABILITIES,
    Style,
    ask_for_probabilities,
    criticised,
    follow_up,
    with_follow_ups,
)
from misstep.scorers.judge.verdicts import ASK_FOR_FIX, WORD_FORMS, opinion, vote_in_groups

_BLOCK = re.compile(r"^[ \t]*```(\w*)[ \t\r]*\n(.*?)(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_PYTHON = ("", "py", "python", "python3")
_OUTPUT_CHARS = 2_000
_MAX_AT_ONCE = 4


class CheckingCode(Style):
    max_tokens = 1024
    likely_reply = 400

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
        forget(
            self.judging.model, in_vain
        )  # any text passes for an analysis, so only now is it known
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
