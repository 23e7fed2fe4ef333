"""What a report is made of. Charts are plotly.js figures, as plain dictionaries."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vintagelm.analysis.tables import Table, rounded

COLOURS = ["#1f5f8b", "#d9772b", "#3d8b5f", "#8a5aa8", "#b8a02e", "#2fa3a8", "#c2567f", "#7a5c44", "#66707a"]
ALARM = "#b3261e"

Trace = dict[str, Any]


@dataclass
class Chart:
    title: str
    figure: dict[str, Any]
    wide: bool = False


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    markup: str = ""  # the one thing that the template does not escape
    folded: bool = False


@dataclass
class Page:
    title: str
    figures: dict[str, Any]
    sections: list[Section]
    findings: str  # for the terminal


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: str) -> str:
    """Plotly reads tags, links among them, in any label."""
    return "<br>".join(html.escape(line, quote=False) for line in textwrap.wrap(text, 70))


def finite(values: Any) -> list[float | None]:
    return [rounded(value, 6) if np.isfinite(value) else None for value in np.asarray(values, dtype=float)]


def trace(name: str, x: Any, y: Any, shade: str, mode: str = "lines", width: float = 2, **more: Any) -> Trace:
    style = {"line": {"color": shade, "width": width}, "marker": {"color": shade, "size": 7}}
    return {"name": literal(name), "x": np.asarray(x).tolist(), "y": finite(y), "mode": mode, **style, **more}


def chart(title: str, traces: Sequence[Trace], x: str, y: str, log: str = "", wide: bool = False) -> Chart:
    """`log` names the logarithmic axes, as in "xy"."""
    layout: dict[str, Any] = {"xaxis": {"title": {"text": literal(x)}}, "yaxis": {"title": {"text": literal(y)}}}
    for axis in log:
        layout[f"{axis}axis"] |= _log_axis([value for each in traces for value in each[axis] if value and value > 0])
    return Chart(title, {"data": list(traces), "layout": layout}, wide)


def _log_axis(values: list[float]) -> dict[str, Any]:
    """Plotly's own ticks on such an axis are crowded, and write 0.0003 as 300 micro."""
    low, high = min(values, default=1), max(values, default=1)
    if high < 4 * low:
        return {"type": "log"}
    leads = (1,) if high > 300 * low else (1, 2, 5) if high > 10 * low else (1, 2, 3, 5, 7)
    ticks = [lead * 10.0**power for power in range(int(np.log10(low)) - 1, int(np.log10(high)) + 2) for lead in leads]
    return {"type": "log", "tickvals": ticks, "tickformat": ".0e" if high > 1e11 else "~s" if high > 1e3 else "~g"}


def thinned(x: np.ndarray, y: np.ndarray, buckets: int, first: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The `first` points, the lowest and highest of each stretch, and any gap in it: so every spike's peak stays."""
    if len(y) <= 2 * buckets:
        return x, y
    size = -(-len(y) // buckets)
    rows = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    gaps = ~np.isfinite(rows)
    picks = [np.where(gaps, np.inf, rows).argmin(1), np.where(gaps, -np.inf, rows).argmax(1), gaps.argmax(1)]
    picks[2] = np.where(gaps.any(1), picks[2], picks[0])
    keep = np.unique([*range(first), len(y) - 1, *np.ravel(picks + size * np.arange(len(rows)))])
    return x[keep], y[keep]


def smoothed(y: np.ndarray) -> np.ndarray:
    """A centred mean, so it does not lag. Its window narrows towards the start, where the loss falls fast."""
    index, known = np.arange(len(y)), np.isfinite(y)
    reach = np.minimum(index // 8, max(3, len(y) // 100))
    first, last = index - reach, np.minimum(index + reach + 1, len(y))
    sums, counts = np.cumsum([0, *np.where(known, y, 0)]), np.cumsum([0, *known])
    total, count = sums[last] - sums[first], counts[last] - counts[first]
    mean = total / count.clip(min=1)  # in steps, since mypy takes half a minute over the nested form
    return np.where(known, mean, np.nan)


def column(rows: list[dict[str, Any]], key: str, against: str = "step") -> tuple[np.ndarray, np.ndarray]:
    """Of the rows that have `key`. A stored null becomes NaN."""
    having = [row for row in rows if key in row]
    return np.array([row[against] for row in having]), np.array([row[key] for row in having], dtype=float)
