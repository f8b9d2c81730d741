"""The export of an annotation store: its labels as a label file, or its comparisons as pairs.

Several people's sheets on an item are first settled into one set of ratings.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from misstep.core import InputError, Listener, ScoredTrace, Trace, UsageError, setting
from misstep.data.containers import suffix_of, write_rows
from misstep.data.runner import check_outputs, is_standard_output
from misstep.data.stored import labels, step_from_json
from misstep.training.annotation.config import ExportConfig
from misstep.training.annotation.store import (
    ERROR,
    FIRST,
    GOOD,
    NEUTRAL,
    TIE,
    AnnotationItem,
    ItemSide,
    Mode,
    Queue,
    Sheet,
    Store,
    StoreSettings,
    name_key,
    read_sheets,
    written_of,
)
from misstep.training.labels.rows import label_rows, labelled_by
from misstep.training.pairs.candidates import Candidate
from misstep.training.pairs.job import Pair, RankedCandidate, Standing, pair_row

_LABELS = {GOOD: labels.GOOD, NEUTRAL: labels.NEUTRAL, ERROR: labels.WRONG}
_PAIR_FORMATS = ("auto", "text", "chat")
_NO_VERDICT: dict[str, Any] = {
    **dict.fromkeys(("start", "end", "score", "abstention", "corrected_in")),
    "status": "abstained",
    "reason": "",
    "evidence": (),
    "depends_on": (),
    "parts": {},
}


@dataclass(frozen=True, slots=True)
class Settled:
    """An item with the one set of ratings that its sheets come to."""

    item: AnnotationItem
    ratings: list[int] | None
    """Ratings up to the last step that was judged. None if the annotators have no majority."""
    decided_by: str
    sheets: list[Sheet]
    """The sheets that count, with the adjudicator's last."""


def finished_sheets(store: Store) -> dict[int, list[Sheet]]:
    """The finished sheets of each item, without those for practice."""
    by_item = defaultdict(list)
    for sheet in read_sheets(store, "state = 'done' AND sheets.queue != 'practice'"):
        by_item[sheet.item].append(sheet)
    return dict(sorted(by_item.items()))


def _settle(store: Store, only: str | None = None) -> Iterator[Settled]:
    """Every item that someone has finished; with `only`, as that annotator alone labelled it."""
    by_item = finished_sheets(store)
    names = {s.annotator for sheets in by_item.values() for s in sheets if s.queue == Queue.WORK}
    if only is not None and name_key(only) not in map(name_key, names):
        others = f"those who have are {', '.join(sorted(names))}" if names else "nor has anyone"
        raise UsageError(f"{only!r} has finished nothing in {store.path}; {others}")
    for item_id, sheets in by_item.items():
        votes = [sheet for sheet in sheets if sheet.queue == Queue.WORK]
        rulings = [sheet for sheet in sheets if sheet.queue == Queue.DISPUTES]
        if only is not None:
            votes, rulings = [s for s in votes if name_key(s.annotator) == name_key(only)], []
        if rulings:
            yield Settled(store.item(item_id), rulings[-1].ratings, "adjudicator", votes + rulings)
        elif votes:
            item = store.item(item_id)
            ratings = majority(item, [sheet.ratings for sheet in votes])
            yield Settled(item, ratings, "majority" if len(votes) > 1 else "annotator", votes)


def majority(item: AnnotationItem, votes: Sequence[list[int]]) -> list[int] | None:
    """The ratings of more than half: for a pair, for the first error, or for each turn of a run."""
    if item.is_pair:
        winner = _most([vote[0] for vote in votes])
        return None if winner is None else [winner]
    if item.ends_at_error:
        ends = [vote.index(ERROR) if ERROR in vote else item.questions for vote in votes]
        if (end := _most(ends)) is None:
            return None
        return [_good_or_neutral(votes, step) for step in range(end)] + [ERROR] * (
            end < item.questions
        )
    wrong = [_most([vote[step] == ERROR for vote in votes]) for step in range(item.questions)]
    if None in wrong:
        return None
    return [ERROR if is_wrong else _good_or_neutral(votes, i) for i, is_wrong in enumerate(wrong)]


def _most(values: Sequence[int]) -> int | None:
    [(value, count)] = Counter(values).most_common(1)
    return value if 2 * count > len(values) else None


def _good_or_neutral(votes: Sequence[list[int]], step: int) -> int:
    given = [vote[step] for vote in votes if step < len(vote)]
    return NEUTRAL if given.count(NEUTRAL) > given.count(GOOD) else GOOD


@dataclass
class ExportCounts:
    """What an export wrote and left out. `AnnotationExport` describes each count."""

    exported_rows: int = 0
    decided_by: Counter[str] = field(default_factory=Counter)
    undecided: int = 0
    ties: int = 0
    short_of_annotators: int = 0
    unseen_steps: int = 0


class ExportJob:
    """The export of one store. Its server may be running meanwhile."""

    def __init__(self, config: ExportConfig, listener: Listener) -> None:
        self.config, self._listener = config, listener
        check_outputs({setting("output"): config.output}, protected=[config.store])
        if not config.store.exists():
            raise InputError(
                f"there is no store {config.store}; give the store in place of the traces"
            )

    def run(self) -> tuple[ExportCounts, StoreSettings]:
        config, counts = self.config, ExportCounts()
        with Store(config.store) as store:
            settings = store.settings
            wanted = 1 if config.only else settings.annotators
            kept = list(_decided(_settle(store, config.only), wanted, counts))
        if not (kept or counts.undecided or counts.ties):
            raise InputError(
                f"{config.store} has nothing to export: no one has finished anything yet"
            )
        if settings.mode == Mode.LABEL:
            rows = _label_rows(kept, config.format or "trl")
        else:
            rows = _pair_rows(kept, config.format or "auto", config.output)
        counts.exported_rows = len(rows)
        if config.output is None:
            self._listener.keep(rows)
        else:
            write_rows(rows, None if is_standard_output(config.output) else config.output)
        return counts, settings


def _decided(settled: Iterable[Settled], wanted: int, counts: ExportCounts) -> Iterator[Settled]:
    for each in settled:
        if each.ratings is None:
            counts.undecided += 1
        elif each.item.is_pair and each.ratings == [TIE]:
            counts.ties += 1
        else:
            counts.decided_by[each.decided_by] += 1
            is_short = each.decided_by != "adjudicator" and len(each.sheets) < wanted
            counts.short_of_annotators += is_short
            counts.unseen_steps += each.item.questions - len(each.ratings)
            yield each


def _label_rows(kept: list[Settled], layout: str) -> list[dict[str, Any]]:
    # Only a label file can say that nobody judged a neutral step.
    unseen = labels.NEUTRAL if layout == "trl" else None
    traces = (trace for each in kept for trace in _labelled(each, unseen))
    return list(label_rows(traces, labelled_by("annotate", {}), layout=layout))


def _labelled(settled: Settled, unseen: float | None) -> Iterator[labels.LabelledTrace]:
    item, ratings = settled.item, settled.ratings or []
    steps = range(item.questions)
    for trace_id in item.ids:
        yield labels.LabelledTrace(
            replace(item.traces[0], id=trace_id),
            tuple(_LABELS[ratings[step]] if step < len(ratings) else unseen for step in steps),
            answer=item.sides[0]["answer"],
            reasons=[_notes(settled, step) for step in steps],
            details={"decided_by": settled.decided_by, "annotators": _names(settled)},
            step_details={"judged": [step < len(ratings) for step in steps]},
        )


def _names(settled: Settled) -> list[str]:
    return list(dict.fromkeys(sheet.annotator for sheet in settled.sheets))


def _notes(settled: Settled, step: int) -> str:
    noted = (sheet for sheet in settled.sheets if step < len(sheet.notes) and sheet.notes[step])
    return "\n".join(f"{sheet.annotator}: {sheet.notes[step]}" for sheet in noted)


def _pair_rows(kept: list[Settled], layout: str, out: Path | None) -> list[dict[str, Any]]:
    sides = [side for each in kept for side in each.item.sides]
    runs = {bool(side.get("is_agent_run")) for side in sides}
    if layout not in _PAIR_FORMATS:
        raise UsageError(
            f"unknown {setting('format')} {layout!r}; pairs take {', '.join(_PAIR_FORMATS)}"
        )
    if True in runs and (layout == "text" or (out and suffix_of(out) == ".parquet")):
        raise UsageError("turns of agents' runs need messages in JSON: no text format, no Parquet")
    as_chat = layout == "chat" or (layout == "auto" and any(side["was_chat"] for side in sides))
    lists_passages = any("passages" in side for side in sides)
    rows = []
    for each in kept:
        both = list(map(_unscored, each.item.sides, each.item.traces))
        chosen, rejected = both if each.ratings == [FIRST] else both[::-1]
        pair = Pair(chosen, rejected, each.item.fork, each.decided_by)
        row = pair_row(pair, as_chat=as_chat or True in runs, lists_passages=lists_passages)
        rows.append(row | {"annotators": _names(each), "notes": _notes(each, 0)})
    return rows


def _unscored(side: ItemSide, trace: Trace) -> RankedCandidate:
    steps = tuple(step_from_json({**_NO_VERDICT, "text": step.text}) for step in trace.steps)
    unscored = ScoredTrace(trace=trace, steps=steps, score=None)
    return RankedCandidate(
        Candidate(scored=unscored, written=written_of(side, trace)), Standing(None, None)
    )
