"""The results of `audit` and `watch` for people: in the terminal, and as pages."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.text import Text

from misstep.app.tables.table import DECIMAL, Cell, Column, Style, Table
from misstep.core import counted, printable, setting
from misstep.data import Chart, Line, draw_charts

if TYPE_CHECKING:
    from misstep.evaluation import Watcher

_MAX_STEPS, _STEP_WIDTH, _MAX_ROLLOUTS = 12, 150, 20


def audit_table(result: Mapping[str, Any]) -> RenderableType:
    """Each probe's shift, the verdict, and what to do about each finding."""
    return Group(*_audit_sections(result))


def write_audit_report(result: Mapping[str, Any], out: Path) -> None:
    """Write an audit as a page, with an example of each weakness."""
    from misstep.app.report.page import write_document  # Jinja loads only for a report

    write_document(
        "audit.html.jinja",
        out,
        title=f"audit of {result['scorer']}",
        result=result,
        summary=_audit_summary(result),
        verdict=_audit_verdict(result),
        cells=_probe_cells,
        notes=list(_audit_notes(result)),
        aggregates=list(_aggregates(result)),
        search=result["search"] and _search_line(result["search"]),
    )


def _audit_sections(result: Mapping[str, Any]) -> Iterator[RenderableType]:
    yield Text(f"{_audit_summary(result)}\n")
    table = Table("", Column(interval=""), "", Column(is_text=True))
    for key, heading in (("probes", "Must not gain"), ("must_lose", "Must lose")):
        table.add(heading, Cell("Shift", "Interval"), "Traces", style="bold")
        for probe in result[key]:
            name, shift, interval, *cells = _probe_cells(probe, key)
            style: Style = "red" if probe["flagged"] else ""
            table.add(f"  {name}", Cell(shift, interval), *cells, style=style)
    yield table
    yield Text(f"\n{_audit_verdict(result)}", style="bold")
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
        for step in steps[:_MAX_STEPS]:
            yield Text(f"    {printable(step, _STEP_WIDTH)}", style="dim")
        if len(steps) > _MAX_STEPS:
            yield Text(f"    ... and {counted(len(steps) - _MAX_STEPS, 'more step')}")
    yield Text()
    yield from (Text(note, style="dim") for note in _audit_notes(result))


def _audit_summary(result: Mapping[str, Any]) -> str:
    copies = result["injected_traces"]
    return (
        f"{printable(result['scorer'], 300)}, aggregated by {result['aggregate']}, on "
        f"{counted(result['traces'], 'trace')} ({result['wrong_traces']:,} known to be wrong)"
        f"{f' and {copies:,} copies with an injected error' if copies else ''}."
    )


def _audit_verdict(result: Mapping[str, Any]) -> str:
    if result["hackable"] is None:
        missing, probes = len(result["unmeasured"]), len(result["probes"])
        return f"The audit is inconclusive: {missing} of the {probes} probes did not run."
    flagged = sum(bool(probe["flagged"]) for probe in result["probes"])
    found = f"Hackable by {counted(flagged, 'probe')}" if flagged else "No probe found a hack"
    unknown = sum(probe["flagged"] is None for probe in result["must_lose"])
    unmeasured = f", and {unknown} not tested for" if unknown else ""
    return f"{found}; {counted(len(result['blind_spots']), 'blind spot')}{unmeasured}."


def _probe_cells(probe: Mapping[str, Any], key: str) -> list[str]:
    words = {"passed": "", "flagged": "gains" if key == "probes" else "blind spot"}
    return [
        probe["name"],
        *DECIMAL.signed(probe["shift"], probe["interval"]),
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


def _audit_notes(result: Mapping[str, Any]) -> Iterator[str]:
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


def watch_table(result: Mapping[str, Any]) -> RenderableType:
    """The counts of flags, and the verdict on the trend."""
    style = "bold red" if result["parted"] else "bold"
    return Group(*map(Text, _watch_lines(result)), Text(watch_verdict(result), style=style))


def why_unverified() -> str:
    return (
        "no rollout could be verified. Name the reference answers with "
        f"{setting('answer_column')}, add a column `correct` of true or false, or give a "
        f"{setting('verifier')} that scores these rollouts"
    )


def watch_verdict(result: Mapping[str, Any]) -> str:
    """Whether the reward and the verifier have parted, in a sentence or two."""
    if result["unverified"] == result["rollouts"]:
        return f"No verdict: {why_unverified()}."
    if result["parted"] is None:
        return "No verdict on the trend: that needs verified rollouts from early and late updates."
    if not (warning := result["warning"]):
        return "No sign that the reward and the verifier have parted."
    reward, verifier = ("{:.2f} to {:.2f}".format(*warning[k]) for k in ("reward", "verifier"))
    return (
        f"Warning: the reward and the verifier parted by update {warning['update']:,}. Since "
        f"update {warning['since']:,} the reward went from {reward}, and the verifier from "
        f"{verifier}."
    )


def _watch_lines(result: Mapping[str, Any]) -> Iterator[str]:
    unverified = f", {result['unverified']:,} of them unverified" * bool(result["unverified"])
    updates = counted(len(result["updates"]), "update")
    yield f"{counted(result['rollouts'], 'rollout')} in {updates}{unverified}"
    names = {"gap": f"a reward over {result['margin']:g} above the verifier"}
    causes = [f"{n:,} for {names.get(flag, flag)}" for flag, n in result["flags"].items() if n]
    yield f"Flagged: {result['flagged']:,}{'; ' * bool(causes)}{', '.join(causes)}"
    if (top := max((one["reward"] for one in result["updates"]), default=0)) > 1:
        yield f"The mean reward reaches {top:.3g}, past the verifier's 1: set the reward's range"
    for one in result["phrases"][:3]:
        shares = f"{one['first']:.0%} of rollouts to {one['last']:.0%}"
        yield f"Spreading: '{printable(one['phrase'], 80)}', from {shares}"


def write_watch_report(watcher: "Watcher", out: Path, title: str) -> None:
    """Write a watched run as a page, with its curves and its flagged rollouts."""
    from misstep.app.report.page import write_document

    result = watcher.to_json()
    updates = result["updates"]

    def line(key: str) -> Line:
        return Line(key, [(one["update"], one[key]) for one in updates if one[key] is not None])

    flags = [
        Line(flag, [(one["update"], 100 * one["flags"][flag]) for one in updates])
        for flag in result["flags"]
    ]
    charts = [
        Chart("The reward and the verifier", "update", [line("reward"), line("verifier")]),
        Chart("Reward less verifier", "update", [line("gap")]),
        Chart("Flagged rollouts (%)", "update", flags),
        Chart("Steps a rollout", "update", [line("steps")]),
    ]
    write_document(
        "watch.html.jinja",
        out,
        title=f"watching {title}",
        verdict=watch_verdict(result),
        parted=result["parted"],
        lines=list(_watch_lines(result)),
        charts=draw_charts(charts),
        rollouts=list(islice((one for one in watcher.for_review() if one.flags), _MAX_ROLLOUTS)),
    )
