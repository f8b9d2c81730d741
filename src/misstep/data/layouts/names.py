"""The column names that are known without a flag, each group in order of preference."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from misstep.data.records import ReadOptions

ID = ("id", "trace_id", "unique_id", "uuid", "uid", "idx")
PROBLEM = ("problem", "question", "prompt", "query", "instruction", "input", "problem_statement")
STEPS = ("steps", "reasoning_steps", "solution_steps")
POOL = ("solutions", "responses", "generations", "samples", "candidates", "outputs", "rollouts")
SOLUTION = (
    *("solution", "response", "completion", "completions", "output", "generation"),
    *("model_solution", "model_response", "model_output", "generated_solution", "generated_text"),
)
CHAT = ("messages", "conversations", "conversation")
THINKING = ("reasoning_content", "reasoning", "thinking")
"""These are scored before a solution that stands beside them."""
REPLY = (*SOLUTION, "content")
"""Beside thinking, these hold what followed it."""
WORKING = (*THINKING, "chain_of_thought", "cot", "rationale")
LAST_RESORT = ("trace", "text", "answer")
"""These hold the solution only in a row that has none of the columns above."""
ANSWER = (
    *("ground_truth_answer", "reference_answer", "correct_answer", "expected_answer"),
    *("gold_answer", "gt_answer", "target", "ground_truth", "gold", "gt", "answer", "reference"),
    "gts",
)
"""`answer` comes late: beside one of the others it is often the model's own."""
GOLD = (
    *("gold_steps", "gold_trace", "gold_solution", "reference_steps", "reference_trace"),
    *("reference_solution", "ground_truth_solution", "original_process"),
)
GOLD_IF_LISTED = ("gold", "reference", "solution")
GOLD_OR_ANSWER = (*GOLD_IF_LISTED, "ground_truth", "answer")
ONE_PASSAGE = ("passage", "document", "paragraph", "article", "story")
"""These may also hold only the number or the file name of one."""
PASSAGES = (
    *("passages", "documents", "contexts", "paragraphs", "retrieved_contexts", "context"),
    *ONE_PASSAGE,
)
TOOLS = ("tools", "functions", "available_tools")
SYSTEM = ("system", "instructions", "system_prompt", "system_instruction")
HISTORY = ("history", "chat_history", "trajectory", "traj", "contents")
"""These hold the solution if it is an agent's run, or if no other column does."""
STEP_LABELS = ("labels", "step_labels", "ratings")
FIRST_ERROR = ("mistake_index", "mistake_step", "first_error", "label")
PREFERENCE = ("chosen", "rejected")
"""The better and the worse of two solutions."""

ANY_SOLUTION = (*STEPS, *POOL, *SOLUTION, *CHAT, *WORKING)
_WRAPPERS = ("data", "rows", "records", "items", "results", "examples", "traces")
_SEPARATORS = re.compile(r"[\s_-]+|(?<=[a-z])(?=[A-Z][a-z])")
_SCORE = re.compile(
    r"(?:^|_)(?:score|reward|prob|probability|logprob|confidence|advantage|value|outcome|correct"
    r"|acc|accuracy|prm|orm|rm)s?(?:_|\d|$)(?!id$|name$|version$|answer$)"
)
_MAX_NAME_CHARS = 200
_MAX_NAMES_KEPT = 1024
_NUMBERED_STEP = re.compile(r"step_?(\d{1,4})")


class _Spellings(dict[str, str]):
    def __missing__(self, name: str) -> str:
        if len(name) >= _MAX_NAME_CHARS:
            return name
        if len(self) >= _MAX_NAMES_KEPT:
            self.clear()
        usual = self[name] = _SEPARATORS.sub("_", name.strip().strip('"\ufeff')).casefold()
        return usual


canonical = _Spellings().__getitem__
"""`Ground Truth`, `groundTruth` and `ground_truth` are one name. Each row asks dozens of times."""


def step_number(name: str) -> int | None:
    """The number in a column's name such as `Step 3`, or None."""
    found = _NUMBERED_STEP.fullmatch(canonical(name))
    return int(found[1]) if found else None


def split_solution_flag(flag: str) -> tuple[str, str | None]:
    name, _, shape = flag.rpartition(":")
    return (name, shape) if name and shape in ("steps", "pool") else (flag, None)


def flagged_roles(options: ReadOptions) -> set[str]:
    """The columns that the user has named as something other than the solution."""
    flags = (options.problem_column, options.answer_column, options.id_column, options.label_column)
    return set(map(canonical, filter(None, flags)))


class KnownColumns:
    """The known names and those that the user gave, as the containers ask about them."""

    def __init__(self, options: ReadOptions) -> None:
        solution = options.solution_column and split_solution_flag(options.solution_column)[0]
        others = (options.answer_column, options.id_column, options.label_column)
        self.demands_columns = bool(solution or options.problem_column)
        self._problems = {*PROBLEM, *_roots([options.problem_column])}
        self._solutions = {*ANY_SOLUTION, *PREFERENCE, *HISTORY, "spans", *_roots([solution])}
        # A bare `solution` is a reference.
        self._references = _roots([options.answer_column]) or {*ANSWER, "solution"}
        self._references -= _roots([solution, options.problem_column, options.id_column])
        self._all = {
            *(*ID, *LAST_RESORT, *ANSWER, *STEP_LABELS, *FIRST_ERROR),
            *(*self._problems, *self._solutions, *_roots(others)),
        }

    def count_known(self, names: Iterable[str]) -> int:
        return sum(canonical(name) in self._all or step_number(name) is not None for name in names)

    def holds_reference(self, name: str) -> bool:
        return canonical(name) in self._references

    def holds_score(self, name: str) -> bool:
        return not self.holds_reference(name) and _SCORE.search(canonical(name)) is not None

    def has_solution(self, names: Iterable[str]) -> bool:
        """Whether any of these columns can hold a solution, as Math-Shepherd's `label` does."""
        holders = {*self._solutions, *LAST_RESORT, "label"}
        return any(canonical(name) in holders or step_number(name) is not None for name in names)

    def wraps_rows(self, names: Iterable[str], key: str, first: Mapping[str, Any]) -> bool:
        beside = {canonical(name) for name in names if name != key}
        if beside & (self._problems | self._solutions):
            return False
        if canonical(key) in self._solutions:
            return any(canonical(name) in self._problems for name in first)
        return canonical(key) in _WRAPPERS or self.has_solution(first)


def _roots(flags: Iterable[str | None]) -> set[str]:
    return {canonical(part) for flag in flags if flag for part in (flag, flag.partition(".")[0])}
