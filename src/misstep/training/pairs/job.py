"""From files to pairs. Rows wait on disk until their problem is whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from misstep.core.errors import InputError, UsageError
from misstep.core.keys import prompt_key
from misstep.core.scored import Status, describe_step
from misstep.data.layouts.row import LayoutError
from misstep.data.runner.groups import group_by, passages_of, prompt_of
from misstep.data.stored.searches import is_searched
from misstep.models.transcript import with_passages
from misstep.training.pairs.candidates import (
    Candidate,
    Row,
    confidence_in,
    from_scored,
    from_searched,
    was_chat,
)
from misstep.training.pairs.messages import prompt_before, tools_cell, written
from misstep.training.pairs.pairs import Counts, Pair, Rules, pair_up
from misstep.training.pairs.response_text import BLANK_LINE

# A pair as a row in TRL's preference layout. No column is ever null, so each keeps its type.


def pair_row(pair: Pair, *, as_chat: bool, lists_passages: bool) -> dict[str, Any]:
    chosen, rejected, step = pair.chosen.candidate, pair.rejected.candidate, pair.step
    trace = chosen.scored.trace
    if trace.is_agent_run and step is not None:
        return {
            "prompt": prompt_before(trace, step),
            "chosen": [written(trace.steps[step], step)],
            "rejected": [written(rejected.scored.trace.steps[step], step)],
            "tools": tools_cell(trace),
            **_origin(pair),
        }
    if step is None:
        shared, replies = "", (chosen.written.text, rejected.written.text)
        steps = (chosen.texts, rejected.texts)
    else:
        shared = chosen.written.text[: chosen.written.starts[step]]
        replies = (chosen.texts[step], rejected.texts[step])
        steps = (chosen.texts[: step + 1], [*chosen.texts[:step], replies[1]])
    turns = [*((turn.role, turn.text) for turn in trace.context), ("user", with_passages(trace))]
    prompt: object
    sides: list[object]
    if as_chat:
        # A chat template would end the turn after shared steps in the prompt, so they open both
        # replies instead. In DPO's loss their log-probabilities cancel.
        prompt = [{"role": role, "content": text} for role, text in turns]
        sides = [[{"role": "assistant", "content": shared + reply}] for reply in replies]
    else:
        prompt, sides = "".join(text + BLANK_LINE for _, text in turns) + shared, list(replies)
    return {
        "prompt": prompt,
        "chosen": sides[0],
        "rejected": sides[1],
        **_origin(pair),
        **({"passages": list(trace.passages)} if lists_passages else {}),
        "problem": trace.problem,
        "chosen_steps": steps[0],
        "rejected_steps": steps[1],
    }


def _origin(pair: Pair) -> dict[str, str]:
    return {
        "decided_by": pair.decided_by,
        "fault": _fault(pair.rejected.candidate, pair.step),
        "chosen_id": str(pair.chosen.candidate.scored.trace.id),
        "rejected_id": str(pair.rejected.candidate.scored.trace.id),
    }


def _fault(rejected: Candidate, step: int | None) -> str:
    index = rejected.scored.first_uncorrected_error if step is None else step
    if index is None or rejected.scored.steps[index].status not in (Status.FAULT, Status.CORRECTED):
        return ""
    return describe_step(index, Status.FAULT, rejected.scored.steps[index].reason, None)


# From rows to pairs.


class PairingJob:
    def __init__(self, rules: Rules, warn: Callable[[str], None], *, as_json: bool = True) -> None:
        """`as_json` is false for an output whose columns each have one type."""
        self.rules, self.counts, self._warn, self._as_json = rules, Counts(), warn, as_json
        self._bounds = (0.0, 1.0)
        """No file records its scorer's range, so this grows to hold every score."""
        self._first_scored: tuple[str, list[Any]] | None = None
        self._has_chat = self._has_passages = self._has_answers = self._has_column = False
        self._has_rows = self._has_runs = False
        self._no_column = ""

    def pairs(self, rows: Iterable[tuple[str, Row]]) -> Iterator[dict[str, Any]]:
        """Problems come in the order of their first rows. `counts` is filled in on the way."""
        with group_by(self._admitted(rows), _pair_key) as groups:
            rules = self.rules
            as_chat = self._has_chat if rules.format == "auto" else rules.format == "chat"
            for key, size, members in groups:
                own = (row for _, row in members)
                first = next(own)
                if self._has_runs and not first.get("is_agent_run"):
                    self.counts.left_out["row", "to pair apart from the runs"] += size
                    continue
                candidates = [one for row in chain([first], own) for one in self._candidates(row)]
                for pair in pair_up(candidates, str(key), rules, self._bounds, self.counts):
                    yield pair_row(pair, as_chat=as_chat, lists_passages=self._has_passages)

    def _admitted(self, rows: Iterable[tuple[str, Row]]) -> Iterator[Row]:
        for place, row in rows:
            if "error" in row:
                self._report(row["error"])
            elif self._admits(place, row):
                self._has_rows = True
                if row.get("is_agent_run"):
                    self._check_run(place)
                    self._has_runs = True
                yield row
        if self._no_column and not self._has_column:
            raise UsageError(self._no_column)
        if self.rules.by == "correct" and self._has_rows and not self._has_answers:
            raise UsageError(
                "cannot pair by correctness: no row has a reference answer; "
                "score or search again with --answer-column"
            )

    def _admits(self, place: str, row: Row) -> bool:
        if not row["problem"].strip():
            self.counts.left_out["row", "without a problem"] += 1
            return False
        if not is_searched(row) and not any(step["text"].strip() for step in row["steps"]):
            self.counts.left_out["row", "without steps"] += 1
            return False
        if self.rules.by == "confidence" and not self._has_confidence(place, row):
            return False
        if self.rules.reads_scores:
            self._see_scores(place, row)
        self._has_chat |= was_chat(row)
        self._has_passages |= bool(passages_of(row))
        self._has_answers |= "correct" in row
        return True

    def _check_run(self, place: str) -> None:
        if self.rules.level != "step":
            raise UsageError(
                f"{place} is an agent's run, and DPO on whole runs would train the policy to write "
                "its tools' results and the user's turns; pair its turns with --level step"
            )
        if self.rules.format == "text":
            raise UsageError(f"{place} is an agent's run, which needs messages; use --format chat")
        if not self._as_json:
            raise UsageError(
                f"{place} is an agent's run, and only JSON keeps the arguments of each call as "
                "they are; end the output's name in .jsonl"
            )

    def _has_confidence(self, place: str, row: Row) -> bool:
        if is_searched(row):
            raise UsageError(
                f"{place}: a search has no confidence for each trace; use --rank-by score"
            )
        column = self.rules.confidence_column
        try:
            confidence = row["score"] if column is None else confidence_in(row, column)
            self._has_column = True
        except LayoutError as error:
            confidence, self._no_column = None, self._no_column or f"{place}: {error}"
        except InputError as error:
            self._has_column = True
            self._report(f"{place}: {error}")
            return False
        if confidence is None:
            self.counts.left_out["row", "without a confidence"] += 1
        elif not 0 <= confidence <= 1:
            raise UsageError(
                f"{place}: the score {confidence:g} is not a confidence from 0 to 1; "
                "use --rank-by score, or name a --confidence-column"
            )
        return confidence is not None

    def _see_scores(self, place: str, row: Row) -> None:
        settings = row["searched_by" if is_searched(row) else "scored_by"]
        steps = row["tree" if is_searched(row) else "steps"]
        scores = [score for one in (row, *steps) if (score := one.get("score")) is not None]
        if not scores:
            return
        self._bounds = min(self._bounds[0], *scores), max(self._bounds[1], *scores)
        own = [settings.get(name) for name in ("scorer", "aggregate", "weights", "threshold")]
        first, expected = self._first_scored = self._first_scored or (place, own)
        if own != expected:
            raise UsageError(
                f"{place} was scored in another way than {first}, so their scores cannot be "
                "compared; score them again together, or pair each file alone"
            )

    def _candidates(self, row: Row) -> list[Candidate]:
        if is_searched(row):
            cut = sum(node["state"] == "cut_off" for node in row["tree"])
            self.counts.left_out["step", "cut off"] += cut
            return list(from_searched(row, grades=self.rules.reads_answers))
        candidate, column = from_scored(row), self.rules.confidence_column
        if column is not None:
            candidate = replace(candidate, confidence=confidence_in(row, column))
        return [candidate]

    def _report(self, message: str) -> None:
        self.counts.bad_rows += 1
        self._warn(message)


def _pair_key(row: Row, position: int) -> str:
    """Runs need other columns and trainers, so they are no rivals of plain replies."""
    prompt = prompt_of(row)
    return prompt_key(prompt, "run") if prompt.is_agent_run else prompt_key(prompt)
