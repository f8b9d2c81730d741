"""The loss curve."""

from collections.abc import Mapping, Sequence
from typing import Any

from misstep.report.charts import Chart, Line, draw_charts


def draw_curve(entries: Sequence[Mapping[str, Any]]) -> str:
    training = [(entry["update"], entry["loss"]) for entry in entries]
    validation = [(e["update"], e["validation"]["loss"]) for e in entries if "validation" in e]
    lines = [Line("training", training), Line("validation", validation)]
    return draw_charts([Chart("Loss", "update", lines)])
