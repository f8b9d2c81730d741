"""Telling which final answers to a problem are the same, as mathematics."""

from fractions import Fraction

from misstep.data.answers.correctness import MAX_ANSWER_CHARS, ROUNDED_DIGITS, same_answer
from misstep.data.answers.normal_form import Answer
from misstep.data.answers.unfinished import repeats_problem


class AnswerGroups:
    def __init__(self, problem: str) -> None:
        self._problem = problem
        self._firsts: list[str] = []
        self._known: dict[str, int | None] = {}
        self._exact: dict[Fraction | None, int] = {}
        self._inexact: list[int] = []

    def of(self, answer: str | None) -> int | None:
        """Equal answers get the same number, and a missing one or the problem's own gets none."""
        if answer is None:
            return None
        if answer not in self._known:
            is_echo = len(answer) <= MAX_ANSWER_CHARS and repeats_problem(
                Answer.read(answer), self._problem
            )
            self._known[answer] = None if is_echo else self._find_group(answer)
        return self._known[answer]

    def _find_group(self, answer: str) -> int:
        """Exact numbers are looked up, or n different ones would take n² comparisons."""
        value = _exact_value(answer)
        if value in self._exact:
            return self._exact[value]
        for group in range(len(self._firsts)) if value is None else self._inexact:
            if self._agree(self._firsts[group], answer):
                return group
        if value is None:
            self._inexact.append(len(self._firsts))
        else:
            self._exact[value] = len(self._firsts)
        self._firsts.append(answer)
        return len(self._firsts) - 1

    def _agree(self, first: str, second: str) -> bool:
        """Each must do for the other, or unfinished work would join a finished answer."""
        pairs = ((first, second), (second, first))
        return all(same_answer(one, other, problem=self._problem) for one, other in pairs)


def _exact_value(answer: str) -> Fraction | None:
    if len(answer) > MAX_ANSWER_CHARS:
        return None
    read = Answer.read(answer)
    number = None if read.percent else read.number
    return number.value if number and (number.digits or 0) < ROUNDED_DIGITS else None
