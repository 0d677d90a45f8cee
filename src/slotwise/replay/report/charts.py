"""Draws line and bar charts as inline SVG, for a page that includes `STYLE`.

Positions are percentages and sizes are pixels, so a chart fits any width and its text stays
readable. Series differ in dashes and marks as well as in colour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from slotwise.axes import Axis

STYLE = Markup("""
.chart { margin: 1rem 0; break-inside: avoid; }
.chart .plot { padding: .6rem .8rem 2.9rem 3.6rem; }
.chart svg, svg.bar { overflow: visible; }
.plot > svg, svg.bar { display: block; width: 100%; }
.chart text { font-size: 12px; fill: var(--muted); }
.chart .grid { stroke: var(--rule); }
.chart .rule { stroke: var(--muted); stroke-dasharray: 2 3; }
.chart figcaption { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; font-size: .875rem; }
.series-0 { color: var(--series-0); } .series-1 { color: var(--series-1); }
.series-2 { color: var(--series-2); } .series-3 { color: var(--series-3); }
.chart .line { stroke: currentColor; stroke-width: 2; }
.chart .mark { stroke: currentColor; stroke-width: 1.5; fill: var(--paper); }
.chart .series-0 .mark, svg.bar rect { fill: currentColor; }
.series-1 .line { stroke-dasharray: 5 3; } .series-2 .line { stroke-dasharray: 1 3; }
.series-3 .line { stroke-dasharray: 8 3 1 3; }
""")

_HEIGHT_PX = 200
_MARKS = (
    "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "M-3-3h6v6h-6z",
    "M0-4l4 7h-8z",
    "M0-4l4 4l-4 4l-4-4z",
)
_join = Markup().join


@dataclass(frozen=True, slots=True)
class Series:
    """One line of a chart."""

    name: str
    points: Sequence[tuple[float, float | None]]  # None leaves a gap
    style: int = 0  # one of four


def line_chart(
    series: Sequence[Series], x: Axis, y: Axis, *, rule_at: float | None = None
) -> Markup:
    """Draws the series, and a vertical line at `rule_at` if that is given."""
    parts = [*_axes(x, y)]
    if rule_at is not None:
        parts.append(_line("rule", x.percent(rule_at), 0, x.percent(rule_at), 100))
    parts += (_draw_series(one, x, y) for one in reversed(series))
    return Markup(
        '<figure class="chart"><figcaption><b>{}</b>{}</figcaption><div class="plot">'
        '<svg height="{}" role="img" aria-label="{} against {}">{}</svg></div></figure>'
    ).format(y.title, _join(map(_legend_entry, series)), _HEIGHT_PX, y.title, x.title, _join(parts))


def bar(value: float, max_value: float, style: int = 0) -> Markup:
    """Draws a small bar, to go beside its figure in a table cell."""
    return Markup(
        '<svg class="bar series-{}" height="6" aria-hidden="true">'
        '<rect width="{:.1f}%" height="6" rx="2"/></svg>'
    ).format(style, value / max_value * 100 if max_value else 0)


def _axes(x: Axis, y: Axis) -> list[Markup]:
    text = Markup('<text x="{}%" y="{}%" dx="{}" dy="{}" text-anchor="{}">{}</text>')
    parts = [text.format(50, 100, 0, 40, "middle", x.title)]
    for tick in y.ticks:
        top = 100 - y.percent(tick)
        parts += (
            _line("grid", 0, top, 100, top),
            text.format(0, top, -9, 4, "end", y.format_value(tick)),
        )
    return parts + [
        text.format(x.percent(it), 100, 0, 20, "middle", x.format_value(it)) for it in x.ticks
    ]


def _draw_series(series: Series, x: Axis, y: Axis) -> Markup:
    lines, marks = [], []
    for (left, start), (right, end) in pairwise(series.points):
        if start is not None and end is not None:
            ends = x.percent(left), 100 - y.percent(start), x.percent(right), 100 - y.percent(end)
            lines.append(_line("line", *ends))
    for at, value in series.points:
        if value is not None:
            tip = f"{series.name}, {x.format_value(at)}: {y.format_value(value)}"
            marks.append(_mark(series.style, x.percent(at), 100 - y.percent(value), tip))
    return Markup('<g class="series-{}">{}</g>').format(series.style, _join(lines + marks))


def _legend_entry(series: Series) -> Markup:
    sample = _line("line", 0, 50, 100, 50) + _mark(series.style, 50, 50, series.name)
    return Markup(
        '<span><svg width="30" height="10" aria-hidden="true">'
        '<g class="series-{}">{}</g></svg> {}</span>'
    ).format(series.style, sample, series.name)


def _line(kind: str, *ends: float) -> Markup:
    line = Markup('<line class="{}" x1="{:.2f}%" y1="{:.2f}%" x2="{:.2f}%" y2="{:.2f}%"/>')
    return line.format(kind, *ends)


def _mark(style: int, left: float, top: float, tip: str) -> Markup:
    return Markup(
        '<svg x="{:.2f}%" y="{:.2f}%"><path class="mark" d="{}"><title>{}</title></path></svg>'
    ).format(left, top, _MARKS[style], tip)
