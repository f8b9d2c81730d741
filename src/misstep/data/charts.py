"""Line charts as a plain SVG file, which shows in a browser, an editor and a model card alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean

Point = tuple[float, float]

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 310, 52, 460, 62, 265
_COLOURS = ("#2563eb", "#c2410c", "#15803d", "#7e22ce", "#525252", "#be185d", "#0e7490", "#a16207")
_MAX_POINTS, _MARKED_POINTS = 80, 30
_LETTER_WIDTH = 6.6


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a chart."""

    name: str
    """Lines of one name share a colour, as the seeds of one method do."""
    points: Sequence[Point]


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    x_name: str
    lines: Sequence[Line]


def draw_charts(charts: Sequence[Chart], *, columns: int = 2) -> str:
    """The charts as the text of one SVG file. Those with no points are left out."""
    charts = [chart for chart in charts if any(line.points for line in chart.lines)]
    width = _WIDTH * max(min(columns, len(charts)), 1)
    height = _HEIGHT * max(math.ceil(len(charts) / columns), 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width}" font-family="sans-serif" font-size="12" fill="#333">',
        f"<title>{escape('; '.join(chart.title for chart in charts))}</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    for number, chart in enumerate(charts):
        row, column = divmod(number, columns)
        parts += [f'<g transform="translate({column * _WIDTH} {row * _HEIGHT})">']
        parts += [*_chart(chart), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _chart(chart: Chart) -> Iterator[str]:
    lines = [Line(line.name, _thinned(line.points)) for line in chart.lines if line.points]
    across = _ticks([x for line in lines for x, _ in line.points], least_step=1)
    up = _ticks([y for line in lines for _, y in line.points])

    def x(value: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * value / across[-1]:.1f}"

    def y(value: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * (value - up[0]) / (up[-1] - up[0]):.1f}"

    yield f'<text x="{_LEFT}" y="18" font-weight="bold">{escape(chart.title)}</text>'
    name = escape(chart.x_name)
    yield f'<text x="{x(across[-1] / 2)}" y="{_BOTTOM + 36}" text-anchor="middle">{name}</text>'
    for tick in up:
        yield f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#ddd"/>'
        yield f'<text x="{_LEFT - 8}" y="{y(tick)}" dy="4" text-anchor="end">{tick:,g}</text>'
    for tick in across:
        yield f'<text x="{x(tick)}" y="{_BOTTOM + 18}" text-anchor="middle">{tick:,.0f}</text>'
    names = dict.fromkeys(line.name for line in lines)
    colours = {name: _COLOURS[number % len(_COLOURS)] for number, name in enumerate(names)}
    yield from _legend(colours)
    for line in lines:
        colour, path = colours[line.name], " ".join(f"{x(a)},{y(b)}" for a, b in line.points)
        yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        if len(line.points) <= _MARKED_POINTS:
            for a, b in line.points:
                yield f'<circle cx="{x(a)}" cy="{y(b)}" r="2" fill="{colour}"/>'


def _legend(colours: dict[str, str]) -> Iterator[str]:
    left, top = float(_LEFT), 36
    for name, colour in colours.items():
        width = _LETTER_WIDTH * len(name)
        if left + width > _WIDTH:
            left, top = _LEFT, top + 15
        yield f'<text x="{left:.0f}" y="{top}" fill="{colour}">{escape(name)}</text>'
        left += width + 14


def _thinned(points: Sequence[Point]) -> list[Point]:
    """Neighbours are averaged, so that a long run stays legible."""
    size = math.ceil(len(points) / _MAX_POINTS)
    runs = (points[start : start + size] for start in range(0, len(points), size))
    return [(run[-1][0], fmean(value for _, value in run)) for run in runs]


def _ticks(values: Sequence[float], least_step: float = 0.0) -> list[float]:
    """Round numbers that take in 0 and all the values."""
    low, high = min(0.0, *values), max(0.0, *values)
    rough = max((high - low or 1.0) / 5, least_step, 1e-12)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return [step * count for count in range(first, max(math.ceil(high / step), first + 1) + 1)]
