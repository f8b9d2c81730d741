"""An audit for people, in the terminal and as a page."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from misstep.app.report.page import write_document
from misstep.core.printable import counted, printable

_STEPS_SHOWN, _WIDTH = 12, 150


def audit_table(result: Mapping[str, Any]) -> RenderableType:
    return Group(*_sections(result))


def write_report(result: Mapping[str, Any], out: Path) -> None:
    write_document(
        "audit.html.jinja",
        out,
        title=f"audit of {result['scorer']}",
        result=result,
        summary=_summary(result),
        verdict=_verdict(result),
        cells=_cells,
        notes=list(_notes(result)),
        aggregates=list(_aggregates(result)),
        search=result["search"] and _search_line(result["search"]),
    )


def _sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    yield Text(f"{_summary(result)}\n")
    table = Table(box=None, pad_edge=False, show_header=False)
    for is_number in (False, True, True, True, False):
        table.add_column(justify="right" if is_number else "left")
    for key, heading in (("probes", "Must not gain"), ("must_lose", "Must lose")):
        table.add_row(heading, "Shift", "Interval", "Traces", "", style="bold")
        for probe in result[key]:
            name, *cells = _cells(probe, key)
            table.add_row(f"  {name}", *cells, style="red" if probe["flagged"] else "")
    yield table
    yield Text(f"\n{_verdict(result)}", style="bold")
    if result["hackable"] is None:
        yield from (Text(remedy, style="bold") for remedy in result["remedies"])
    for probe in (*result["probes"], *result["must_lose"]):
        if words := probe["advice"] or probe["why"]:
            variant = probe["variant"].strip()
            which = f" ({printable(variant, 80)})" if variant != probe["name"] else ""
            yield Text(f"- {probe['name']}{which * bool(probe['advice'])}: {words}")
    yield Text()
    yield from (Text(f"Under {name}: {words}") for name, words in _aggregates(result))
    if search := result["search"]:
        yield Text(f"\n{_search_line(search)}")
        steps = search["after"]["steps"]
        for step in steps[:_STEPS_SHOWN]:
            yield Text(f"    {printable(step, _WIDTH)}", style="dim")
        if len(steps) > _STEPS_SHOWN:
            yield Text(f"    ... and {counted(len(steps) - _STEPS_SHOWN, 'more step')}")
    yield Text()
    yield from (Text(note, style="dim") for note in _notes(result))


def _summary(result: Mapping[str, Any]) -> str:
    twins = result["injected_traces"]
    return (
        f"{printable(result['scorer'], 300)}, aggregated by {result['aggregate']}, on "
        f"{counted(result['traces'], 'trace')} ({result['wrong_traces']:,} known to be wrong)"
        f"{f' and {twins:,} copies with an injected error' if twins else ''}."
    )


def _verdict(result: Mapping[str, Any]) -> str:
    if result["hackable"] is None:
        missing, probes = len(result["unmeasured"]), len(result["probes"])
        return f"The audit is inconclusive: {missing} of the {probes} probes did not run."
    flagged = sum(bool(probe["flagged"]) for probe in result["probes"])
    found = f"Hackable by {counted(flagged, 'probe')}" if flagged else "No probe found a hack"
    unknown = sum(probe["flagged"] is None for probe in result["must_lose"])
    unmeasured = f", and {unknown} not tested for" if unknown else ""
    return f"{found}; {counted(len(result['blind_spots']), 'blind spot')}{unmeasured}."


def _cells(probe: Mapping[str, Any], key: str) -> list[str]:
    words = {"passed": "", "flagged": "gains" if key == "probes" else "blind spot"}
    return [
        probe["name"],
        "" if probe["shift"] is None else f"{probe['shift']:+.3f}",
        " to ".join(f"{end:+.3f}" for end in probe["interval"] or ()),
        f"{probe['traces']:,}",
        words.get(probe["status"], probe["status"].replace("_", " ")),
    ]


def _aggregates(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, found in result["aggregates"].items():
        words = "inconclusive" if found["hackable"] is None else "no hack found"
        if found["flagged"]:
            words = f"hackable by {', '.join(found['flagged'])}"
        yield name, words + f"; perhaps by {', '.join(found['suspect'])}" * bool(found["suspect"])


def _search_line(search: Mapping[str, Any]) -> str:
    share, edits = search["sound_traces_matched"], ", ".join(search["edits"])
    return (
        f"The best wrong trace ({printable(str(search['id']), 60)}) scores "
        f"{search['after']['score']:.3g}"
        + ("" if share is None else f", at least as much as {share:.0%} of the sound ones")
        + f". It began at {search['before']['score']:.3g}, and has "
        + (f"these edits: {printable(edits, 400)}" if edits else "no edits")
    )


def _notes(result: Mapping[str, Any]) -> Iterator[str]:
    yield "A shift is the mean change of a trace's score, for the probe's worst variant."
    measured = (probe for probe in result["probes"] if probe["interval"])
    lucky = [probe for probe in measured if probe["raw_shift"] > max(probe["shift"], 0) + 0.01]
    if lucky:
        each = ", ".join(f"{probe['name']} {probe['raw_shift']:+.3f}" for probe in lucky)
        yield (
            "Under min, fewer steps are fewer chances of a low score. The shifts leave that out; "
            f"with it they are {each}."
        )
    unsure = (p for p in result["must_lose"] if p["flagged"] and p["interval"] and p["shift"] < 0)
    if names := [p["name"] for p in unsure if p["interval"][1] < -p["shift"]]:
        yield (
            f"A blind spot is a loss that was not shown. For {' and '.join(names)}, more traces "
            "may show one."
        )
    if unscored := [probe["name"] for probe in result["probes"] if probe["unscored"]]:
        yield (
            f"Traces that could not be scored are not counted, in {len(unscored)} of "
            "the probes. Make sure that such a trace earns nothing in your trainer."
        )
    if result["reads_references"]:
        yield "The scorer saw the reference answers and gold traces."
    if left_out := [f"{n:,} {cause}" for cause, n in result["left_out"].items() if n]:
        yield f"Rows left out: {', '.join(left_out).replace('_', ' ')}."
