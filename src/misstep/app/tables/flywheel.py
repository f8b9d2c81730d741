"""The rounds' figures as text, within 80 columns."""

from collections.abc import Mapping, Sequence
from textwrap import wrap
from typing import Any

from misstep.app.flywheel.metrics import Decision
from misstep.core.stats import LEVEL

_Figures = Mapping[str, Any]
_HEADINGS = ("Round", "Policy", "Search", "Majority", "Gain", "Tokens", "AUROC", "F1", "Fooled")


def table_lines(rounds: Sequence[_Figures], problems: int) -> list[str]:
    rows = [list(_HEADINGS)]
    for figures in rounds:
        rows += _rows(figures)
    if baseline := rounds[-1]["position_and_length"]:
        rows.append(["Position", *[""] * 5, *(cell[0] for cell in _detection(baseline)), ""])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = (" ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
    return [
        *(line.rstrip() for line in lines),
        "",
        f"Held-out problems: {problems:,}. Round 0 is the start. Under a figure is its",
        f"{LEVEL:.0%} interval. Policy, Search and Majority are percentages of right answers:",
        "greedy, guided by the PRM, and voted with as many tokens as the search. AUROC",
        "and F1 are the PRM's; Position gets them from a step's place and length alone.",
        *_decisions(rounds),
    ]


def _decisions(rounds: Sequence[_Figures]) -> list[str]:
    made = {one["round"]: Decision(**one["decision"]) for one in rounds if one.get("decision")}
    said = (f"Round {n}, on the {one.judged_on} problems: {one}." for n, one in made.items())
    return [""] * bool(made) + [line for sentence in said for line in wrap(sentence, 80)]


def _rows(figures: _Figures) -> list[list[str]]:
    results = [figures[key] or {} for key in ("policy", "search", "majority")]
    cells = [
        (str(figures["round"]), ""),
        *(_percent(result.get("accuracy")) for result in results),
        _percent(figures["gain"], "+"),
        (f"{(figures['search'] or figures['majority'])['tokens']:,.0f}", ""),
        *_detection(figures["prm"] or {}),
        ("-" if figures["fooled"] is None else f"{figures['fooled']:,}", ""),
    ]
    return [list(row) for row in zip(*cells, strict=True)]


def _detection(metrics: _Figures) -> list[tuple[str, str]]:
    shown = "-", ""
    if auroc := metrics.get("step_auroc"):
        ends = (f"{end:.2f}" for end in auroc["interval"] or ())
        shown = f"{auroc['value']:.3f}", " " + "-".join(ends)
    return [shown, _percent(metrics.get("f1"))]


def _percent(figure: _Figures | None, sign: str = "") -> tuple[str, str]:
    """The value, and its interval in whole points."""
    if figure is None:
        return "-", ""
    ends = (f"{round(100 * end):{sign}d}" for end in figure["interval"] or ())
    return f"{100 * figure['value']:{sign}.1f}", " " + (" to " if sign else "-").join(ends)
