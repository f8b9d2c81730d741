"""A comparison's JSON as a table for the terminal, within 80 columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.core.printable import counted, printable

# Each measure's heading, its factor and its decimal places.
_MEASURES = {
    "f1": ("F1 (%)", 100, 1),
    "step_auroc": ("Step AUROC", 1, 3),
    "ece": ("Calibration error", 1, 3),
    "brier": ("Brier score", 1, 3),
    "false_blame": ("Good steps blamed (%)", 100, 1),
    "best_of_n": ("Best-of-n accuracy (%)", 100, 1),
}


def comparison_table(result: Mapping[str, Any]) -> RenderableType:
    return Group(*_sections(result))


def _sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    rows = {f"#{number}": row for number, row in enumerate(result["scorers"], 1)}
    for mark, row in rows.items():
        yield Text.assemble((f"{mark} {printable(row['scorer'], 300)}", "bold"), _about(row))
    left_out = sum(result["left_out"].values())
    yield Text(
        f"\n{counted(result['traces'], 'trace')} that all of them score; {left_out:,} left out. "
        f"{counted(result['problems_with_rivals'], 'problem')} for best-of-n.\n"
    )
    rows |= {name.replace("_", " "): row for name, row in result["baselines"].items()}
    table = Table(box=None, pad_edge=False)
    table.add_column()
    for heading in ("", "95% interval", "Less #1", "Paired interval"):
        table.add_column(heading, justify="right")
    for key, (heading, factor, places) in _MEASURES.items():
        shown = {name: row for name, row in rows.items() if row[key] is not None}
        if any(name.startswith("#") for name in shown):
            table.add_row(heading, style="bold")
            for name, row in shown.items():
                own = _cells(row, key, factor, f".{places}f")
                less = _cells(row["less_first"], key, factor, f"+.{places}f")
                table.add_row(f"  {name}", *own, *less)
    yield table
    yield Text()
    for pair in result["disagreement"]:
        one, other = (number + 1 for number in pair["scorers"])
        yield Text(f"#{one} and #{other} disagree on {pair['steps']:.1%} of the labelled steps.")
    if "outcome_reward" in result["baselines"]:
        yield Text("The outcome reward blames every step that led to a wrong answer.", style="dim")


def _about(row: Mapping[str, Any]) -> str:
    cost = row["cost"]
    words = [f"threshold {row['threshold']:.3g}", f"coverage {row['coverage']:.0%}"]
    words.append(f"{cost['seconds']:.1f} s")
    if cost["calls"]:
        tokens = cost["prompt_tokens"] + cost["generated_tokens"]
        words += [counted(cost["calls"], "call"), counted(tokens, "token")]
    return f"\n   {', '.join(words)}{'; it saw the references' * row['reads_references']}"


def _cells(figures: Mapping[str, Any] | None, key: str, factor: int, form: str) -> list[str]:
    if figures is None or figures[key] is None:
        return ["", ""]
    ends = (format(factor * end, form) for end in figures["intervals"][key] or ())
    return [format(factor * figures[key], form), " to ".join(ends)]
