"""The report of search rows: their trees, and a plot of accuracy against tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

from misstep.app.report.page import Destination, Page, script_safe_json, write_page
from misstep.app.report.pieces import as_text, cut_into_pieces
from misstep.app.report.scored import identity_record
from misstep.core import search_key
from misstep.data.answers import marked_answer, same_answer
from misstep.search import (
    CurvePoint,
    ProblemResult,
    Proportion,
    SearchComparison,
    SearchTally,
    mean_by_problem,
)

MAX_NODES = 5_000
_MAX_ANSWER_LENGTH = 200

_Points: TypeAlias = list[tuple[bytes, CurvePoint]]

_IDENTITY = ("method", "policy", "scorer")
_NOT_DISTINGUISHING = ("n", "seed", "misstep", "vs_majority")
_BASELINE = "majority baseline"

_PAGE = Page(
    "search.html.jinja",
    scripts=("layout.js", "tree.js", "plot.js", "problem.js", "searches.js"),
    styles=("search.css",),
)
_MAX_LABEL_LENGTH = 120


def problem_record(row: Mapping[str, Any]) -> dict[str, Any]:
    """A search row reduced to what the list needs to show, filter and sort it."""
    if "error" in row:
        return identity_record(row)
    states = Counter(node["state"] for node in row.get("tree", ()))
    reference = row.get("reference_answer")
    record = {
        **identity_record(row),
        "key": search_key(row["problem"], row.get("id")).hex(),
        "problem": cut_into_pieces(row["problem"]),
        "answer": _answer(row["answer"]),
        "reference": _answer(reference and (marked_answer(reference) or reference)),
        "nodes": states.total(),
        "pruned": states["pruned"],
        **{name: row.get(name) for name in ("finished", "tokens", "score", "agreement")},
        "stopped": row.get("stopped") and as_text(row["stopped"]),
        **({"correct": row["correct"]} if "correct" in row else {}),
    }
    if vote := row.get("majority"):
        record["majority"] = {
            "answer": _answer(vote["answer"]),
            "tokens": vote["tokens"],
            "samples": vote["samples"],
            "differs": _differs(row, vote),
            **({"correct": vote.get("correct")} if "correct" in row else {}),
        }
    return record


def tree_record(row: Mapping[str, Any]) -> dict[str, Any]:
    """The chosen trace and the earliest other nodes, up to the limit, numbered afresh."""
    if "error" in row:
        return {}
    tree, chosen = row.get("tree", []), row.get("chosen")
    if not tree and row["steps"]:
        tree, chosen = _chain(row), len(row["steps"]) - 1
    kept = set(_path_to(tree, chosen)[:MAX_NODES])
    # Parents come before their children, so no node that is kept loses its parent.
    for index in range(len(tree)):
        if len(kept) < MAX_NODES:
            kept.add(index)
    places = {index: place for place, index in enumerate(sorted(kept))}
    ends = [places[index] for index in _path_to(tree, chosen) if index in places]
    return {
        "nodes": [_node_record(tree[index], places) for index in places],
        "chosen": ends[-1] if ends else None,
        "leftOut": len(tree) - len(places),
    }


def _chain(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The tree of a row that holds only its chosen trace."""
    nodes = [
        {"parent": index - 1 if index else None, "text": text, "state": "extended"}
        for index, text in enumerate(row["steps"])
    ]
    nodes[-1] |= {"state": "finished" if row["finished"] else "open", "answer": row["answer"]}
    return nodes


def _path_to(tree: Sequence[Mapping[str, Any]], index: int | None) -> list[int]:
    path = []
    while index is not None:
        path.append(index)
        index = tree[index]["parent"]
    return path[::-1]


def _node_record(node: Mapping[str, Any], places: Mapping[int, int]) -> dict[str, Any]:
    record = {
        "parent": None if node["parent"] is None else places[node["parent"]],
        "text": cut_into_pieces(node["text"]),
        "reason": as_text(node.get("reason") or ""),
        "feedback": as_text(node.get("feedback") or ""),
        "answer": _answer(node.get("answer")),
        **{name: node.get(name) for name in ("score", "status", "state", "samples", "visits")},
    }
    return {key: value for key, value in record.items() if value not in (None, "", [])}


def _answer(answer: str | None) -> list[Any] | None:
    """The pieces of an answer. It has no delimiters, so one that looks like TeX is given them."""
    if answer is None:
        return None
    text = as_text(answer, _MAX_ANSWER_LENGTH)
    is_tex = "$" not in text.replace(r"\$", "") and any(mark in text for mark in "\\^")
    return cut_into_pieces(f"\\({text}\\)" if is_tex else text)


def _differs(row: Mapping[str, Any], vote: Mapping[str, Any]) -> bool:
    verdicts = (row.get("correct"), vote.get("correct"))
    if None not in verdicts and True in verdicts:
        return False in verdicts
    if row["answer"] is None or vote["answer"] is None:
        return row["answer"] is not vote["answer"]
    return not same_answer(row["answer"], vote["answer"], problem=row["problem"])


class PlotPoint(NamedTuple):
    n: int | None
    """None where the number of samples differs by problem."""
    tokens: float
    accuracy: Proportion


@dataclass(frozen=True, slots=True)
class PlotLine:
    label: str
    searches: list[int]
    """Indices in the comparison."""
    points: list[PlotPoint]
    is_baseline: bool = False


@dataclass(slots=True)
class _Family:
    """Searches of one method, policy and scorer. Those that reach the same n are pooled there."""

    identity: dict[str, Any]
    searches: list[int] = field(default_factory=list)
    attempts: dict[int, _Points] = field(default_factory=dict)
    settings: dict[int, dict[str, Any]] = field(default_factory=dict)


def plot_lines(comparison: SearchComparison) -> list[PlotLine]:
    """The lines of the plot: one for each family of searches, and the majority baselines."""
    families = _families(comparison.tallies)
    lines = [
        PlotLine(
            _label(family, families, comparison.names),
            family.searches,
            _in_order([_point(n, attempts) for n, attempts in family.attempts.items()]),
        )
        for family in families
    ]
    return [*lines, *_baselines(comparison.tallies)]


def _families(tallies: Sequence[SearchTally]) -> list[_Family]:
    families: list[_Family] = []
    for index, tally in enumerate(tallies):
        curve = _curve(tally.outcomes, tally.searched_by.get("n", 1))
        if not curve:
            continue
        identity = {name: tally.searched_by.get(name) for name in _IDENTITY}
        settings = {k: v for k, v in tally.searched_by.items() if k not in _NOT_DISTINGUISHING}
        for family in families:
            # Pooling two temperatures or two budgets would draw a search that nobody ran.
            agrees = all(family.settings.get(n, settings) == settings for n in curve)
            if family.identity == identity and agrees:
                break
        else:
            families.append(family := _Family(identity))
        family.searches.append(index)
        for n, attempts in curve.items():
            family.attempts.setdefault(n, []).extend(attempts)
            family.settings[n] = settings
    return families


def _label(family: _Family, families: Sequence[_Family], names: Sequence[str]) -> str:
    """The method, and as much more as tells it from the other lines."""
    own = family.identity
    others = [one.identity for one in families if one is not family]
    parts = [own["method"]]
    if any(other["policy"] != own["policy"] for other in others):
        parts.append(own["policy"])
    if any(other["scorer"] not in (own["scorer"], None) for other in others):
        parts.append(own["scorer"])
    if own in others:
        parts.append(names[family.searches[0]])
    return " · ".join(part for part in parts if part)


def _baselines(tallies: Sequence[SearchTally]) -> Iterator[PlotLine]:
    """For each policy, where every baseline ended, and how the longest of them got there."""
    groups: dict[str, dict[int, dict[int, _Points]]] = {}
    for index, tally in enumerate(tallies):
        if curve := _curve([vote for _, vote in tally.pairs], 1):
            groups.setdefault(_sampler(tally.searched_by), {})[index] = curve
    for sampler, curves in groups.items():
        ends = {index: _point(None, curve[max(curve)]) for index, curve in curves.items()}
        longest = curves[max(ends, key=lambda index: ends[index].tokens)]
        earlier = [_point(n, longest[n]) for n in longest if n < max(longest)]
        label = _BASELINE if len(groups) == 1 else f"{_BASELINE} · {sampler}"
        yield PlotLine(label, list(curves), _in_order([*earlier, *ends.values()]), is_baseline=True)


def _sampler(searched_by: Mapping[str, Any]) -> str:
    temperature = searched_by.get("temperature")
    at = "" if temperature is None else f" at temperature {temperature}"
    return f"{searched_by.get('policy')}{at}"


def _curve(outcomes: Sequence[ProblemResult], only_n: int) -> dict[int, _Points]:
    """Where every problem stood at 1, 2, 4, ... samples, and at the end."""
    outcomes = [one for one in outcomes if one.curve]
    if not outcomes:
        return {}
    if all(len(one.curve) == 1 for one in outcomes):
        return {only_n: [(one.problem, one.curve[0]) for one in outcomes]}
    seen = {attempt.n for one in outcomes for attempt in one.curve}
    ns = sorted({max(seen), *(n for n in seen if n.bit_count() == 1)})
    return {n: [(one.problem, _attempt_at(one.curve, n)) for one in outcomes] for n in ns}


def _attempt_at(curve: Sequence[CurvePoint], n: int) -> CurvePoint:
    return next((attempt for attempt in reversed(curve) if attempt.n <= n), curve[0])


def _point(n: int | None, attempts: _Points) -> PlotPoint:
    accuracy = mean_by_problem((problem, attempt.right) for problem, attempt in attempts)
    if accuracy is None:
        raise ValueError("a point needs at least one problem")
    return PlotPoint(n, fmean(attempt.tokens for _, attempt in attempts), accuracy)


def _in_order(points: Sequence[PlotPoint]) -> list[PlotPoint]:
    distinct: dict[tuple[float, Proportion], PlotPoint] = {}
    for point in points:
        distinct.setdefault((point.tokens, point.accuracy), point)
    return [distinct[key] for key in sorted(distinct)]


def write_search_report(
    sources: Mapping[str, Iterable[Mapping[str, Any]]], out: Destination
) -> SearchComparison:
    """Draw the rows of each named search. A failure leaves an existing `out` as it was.

    Returns:
        The searches' metrics, since the rows may be gone once they are read.
    """
    comparison = SearchComparison()

    def rows() -> Iterator[str]:
        # The tree has a line of its own, which the page parses only when it is shown.
        for name, source in sources.items():
            for row in source:
                record = {**problem_record(row), "run": comparison.add(name, row)}
                yield f"{script_safe_json(record)}\n{script_safe_json(tree_record(row))}"

    def about() -> str:
        return script_safe_json(_about(comparison))

    write_page(_PAGE, out, title=", ".join(sources), rows=rows(), about=about)
    return comparison


def _about(comparison: SearchComparison) -> dict[str, Any]:
    runs = [
        {
            "name": name,
            "settings": {
                key: as_text(value, _MAX_LABEL_LENGTH)
                for key, value in tally.searched_by.items()
                if value is not None
            },
            **asdict(tally.metrics()),
        }
        for name, tally in zip(comparison.names, comparison.tallies, strict=True)
    ]
    lines = [
        {**asdict(line), "label": as_text(line.label, _MAX_LABEL_LENGTH)}
        for line in plot_lines(comparison)
    ]
    return {"runs": runs, "lines": lines, "caveats": comparison.caveats()}
