"""The report's sections on what was measured at each snapshot."""

import math
import textwrap
from collections.abc import Callable
from statistics import fmean

import numpy as np

from vintagelm.analysis.report.page import Chart, Section, chart, colour, trace
from vintagelm.analysis.scaling_runs import grouped
from vintagelm.training.run import Row

MOST_SAMPLES = 40  # snapshots
# A chart's title, and how a layer's heads or parts become one number.
METRICS: dict[str, tuple[str, Callable[[list[float]], float]]] = {
    "probe_loss": ("Loss on the probes", fmean),
    "in_context": ("Loss late in a context, less early", fmean),
    "repeat_loss": ("Loss on repeated random tokens", fmean),
    "induction": ("Induction, strongest head", max),
    "previous_token": ("Previous-token attention, strongest head", max),
    "attention_entropy": ("Attention entropy", fmean),
    "weight_norm": ("Weight norm", lambda parts: math.hypot(*parts)),
    "gradient_norm": ("Gradient norm", lambda parts: math.hypot(*parts)),
    "update_norm": ("Change since the snapshot before", lambda parts: math.hypot(*parts)),
}


def dynamics_sections(rows: list[Row]) -> list[Section]:
    by_metric = {alike[0]["metric"]: alike for alike in grouped(rows, lambda row: row["metric"])}
    charts = [_chart(by_metric[metric], *METRICS[metric]) for metric in METRICS if metric in by_metric]
    snapshots = grouped(by_metric.get("probe_sample", []), lambda row: row["step"])
    shown = np.unique(np.linspace(0, len(snapshots) - 1, min(len(snapshots), MOST_SAMPLES)).round().astype(int))
    probes = dict.fromkeys(f"{row['probe']} …" for samples in snapshots for row in samples)
    table = [
        {"step": snapshots[index][0]["step"], **probes} | {f"{row['probe']} …": row["text"] for row in snapshots[index]}
        for index in shown
    ]
    return [Section("Samples", tables={"": table} if table else {}), Section("Learning dynamics", charts=charts)]


def _chart(rows: list[Row], title: str, combine: Callable[[list[float]], float]) -> Chart:
    layers = 1 + max(row["layer"] or 0 for row in rows)
    lines = []
    for index, series in enumerate(grouped(rows, lambda row: (row["layer"], row["probe"]))):
        steps = grouped(series, lambda row: row["step"])
        layer, probe = series[0]["layer"], series[0]["probe"]
        name = textwrap.shorten(probe, 24, placeholder="…") if probe else "outside the layers"
        shade = colour(index if probe else -1)
        if layer is not None:
            name, shade = f"layer {layer}", f"hsl({205 - 180 * layer // max(1, layers - 1)},55%,42%)"
        values = [combine([row["value"] for row in alike]) for alike in steps]
        named = layers <= 6 or layer in (None, 0, layers - 1)
        mode = "lines" if len(steps) > 2 else "lines+markers"
        lines.append(trace(name, [alike[0]["step"] for alike in steps], values, shade, mode, 1.5, showlegend=named))
    if len(lines) == 1:
        lines[0]["showlegend"] = False
    return chart(title, lines, "step", "", "x")
