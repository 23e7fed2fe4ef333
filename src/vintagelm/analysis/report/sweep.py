"""The report of a folder of runs."""

from functools import partial
from pathlib import Path

import numpy as np

from vintagelm.analysis.report.page import Chart, Page, Section, chart, colour, column, literal, thinned, trace
from vintagelm.analysis.report.run import events_of
from vintagelm.analysis.scaling import Fit, Law
from vintagelm.analysis.scaling_runs import Trial, grouped, labels, results_table, varying
from vintagelm.analysis.scaling_study import Study, Valley, study_trials
from vintagelm.analysis.tables import number, text_table
from vintagelm.training.run import ROUTINE_EVENTS

BUCKETS = 20_000  # shared by all the curves
FIRST_STEPS = 40  # are all drawn, since the logarithmic axis spreads them out


def sweep_page(folder: Path, trials: list[Trial]) -> Page:
    trials = sorted(trials, key=lambda trial: (trial.summary.get("parameters", 0), trial.summary.get("tokens", 0)))
    study, table, keys = study_trials(trials), results_table(trials), varying(trials)
    sizes = sorted({trial.summary.get("parameters", 0) for trial in trials})
    curves = []
    for index, (trial, row) in enumerate(zip(trials, table, strict=True)):
        rows = trial.run.metrics()
        kinds = {event["kind"] for event in events_of(trial.run, rows)}
        row["findings"] = ", ".join(sorted(kinds.difference(ROUTINE_EVENTS)))
        size = f"{number(row['parameters'])} parameters"
        name = ", ".join([size] * (len(sizes) > 1) + [f"{key}={row[key]}" for key in keys if row[key] is not None])
        line = thinned(*column(rows, "loss", "tokens"), min(300, BUCKETS // len(trials) + 20), FIRST_STEPS)
        if len(trials) <= 9:
            curves.append(trace(name, *line, colour(index), width=1.2))
        else:  # too many to name, so the legend and the colours go by size
            first = all(curve["legendgroup"] != size for curve in curves)
            curve = trace(size, *line, colour(sizes.index(row["parameters"] or 0)), width=1, opacity=0.7)
            curves.append(curve | {"legendgroup": size, "showlegend": first, "hovertext": literal(name)})

    figures = {"runs": len(trials), "finished": sum(trial.finished for trial in trials)}
    figures["FLOPs"] = sum(trial.summary.get("flops", 0) for trial in trials)
    findings = [text_table(table), study.text()]
    if study.metric and (finished := [trial for trial in trials if trial.finished]):
        best = min(finished, key=lambda trial: trial.summary[study.metric])
        figures[f"best {study.unit}"] = best.summary[study.metric]
        findings.append(f"Best run: {best.run.path}")

    valleys = {
        "Loss against learning rate": (study.rates, "learning rate"),
        "Equal compute": (study.budgets, "parameters"),
    }
    charts = [_valleys(title, found, x, study.unit) for title, (found, x) in valleys.items() if found]
    charts += _law(study, study.fit) if study.fit else []
    named = [row | {"run": label} for row, label in zip(table, labels(trials), strict=True)]
    sections = [
        Section("Training loss", charts=[chart("", curves, "tokens", "nats a token", "xy", wide=True)]),
        Section("Scaling", study.notes, charts, study.tables()),
        Section("Runs", tables={"": named}),
    ]
    return Page(folder.resolve().name, figures, sections, "\n\n".join(filter(None, findings)))


def _valleys(title: str, valleys: list[Valley], x: str, y: str) -> Chart:
    lines = [
        trace(valley.label, list(valley.losses), list(valley.losses.values()), colour(index), "lines+markers")
        for index, valley in enumerate(valleys)
    ]
    return chart(title, lines, x, y, "x")


def _law(study: Study, fit: Fit) -> list[Chart]:
    by_tokens, by_compute = [], []
    for index, points in enumerate(grouped(sorted(fit.points), lambda point: point.parameters)):
        parameters, tokens, losses, unique = np.array(points).T
        name, shade = f"N = {parameters[0]:,.0f}", colour(index)
        by_compute.append(trace(name, 6 * parameters * tokens, losses, shade, "markers", showlegend=False))
        by_tokens.append(trace(name, tokens, losses, shade, "markers", legendgroup=name))
        for text in np.unique(unique):
            span = np.geomspace(tokens[unique == text].min() / 1.3, tokens[unique == text].max() * 1.3, 30)
            predicted = fit.law.loss(parameters[0], span, text)
            by_tokens.append(trace("law", span, predicted, shade, width=1.2, legendgroup=name, showlegend=False))
    budgets = np.geomspace(min(p.flops for p in fit.points), 10 * max(p.flops for p in fit.points), 30)
    low, high = zip(*(fit.interval(partial(_lowest_loss, flops)) for flops in budgets), strict=True)
    band = {"showlegend": False, "hoverinfo": "skip", "fill": "toself", "fillcolor": "rgba(0,0,0,.08)"}
    frontier = [
        trace("", [*budgets, *budgets[::-1]], [*low, *high[::-1]], "#222", width=0) | band,
        trace(
            "frontier, 90% interval", budgets, [_lowest_loss(flops, fit.law) for flops in budgets], "#222", width=1.2
        ),
    ]
    return [
        chart("The runs and the fitted law", by_tokens, "tokens", study.unit, "x"),
        chart("The compute-optimal frontier", [*frontier, *by_compute], "FLOPs", study.unit, "x"),
    ]


def _lowest_loss(flops: float, law: Law) -> float:
    return law.loss(*law.optimum(flops))
