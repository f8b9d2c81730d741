"""A watch's JSON for people: in the terminal, and as a page."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from misstep.app.report.page import write_document
from misstep.core.printable import counted, printable
from misstep.data.charts import Chart, Line, draw_charts
from misstep.evaluation.watcher import FLAGS, Watcher

_EXAMPLES = 20
NO_VERIFIER = (
    "no rollout could be verified. Name the reference answers with --answer-column, add a column "
    "`correct` of true or false, or give a --verifier that scores these rollouts"
)


def watch_table(result: Mapping[str, Any]) -> RenderableType:
    style = "bold red" if result["parted"] else "bold"
    return Group(*map(Text, _lines(result)), Text(verdict(result), style=style))


def verdict(result: Mapping[str, Any]) -> str:
    if result["unverified"] == result["rollouts"]:
        return f"No verdict: {NO_VERIFIER}."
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


def _lines(result: Mapping[str, Any]) -> Iterator[str]:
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


def write_report(watcher: Watcher, out: Path, title: str) -> None:
    result = watcher.to_json()
    updates = result["updates"]

    def line(key: str) -> Line:
        return Line(key, [(one["update"], one[key]) for one in updates if one[key] is not None])

    flags = [Line(k, [(one["update"], 100 * one["flags"][k]) for one in updates]) for k in FLAGS]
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
        verdict=verdict(result),
        parted=result["parted"],
        lines=list(_lines(result)),
        charts=draw_charts(charts),
        rollouts=list(islice((one for one in watcher.for_review() if one.flags), _EXAMPLES)),
    )
