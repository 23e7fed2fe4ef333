"""The report of one run."""

from dataclasses import asdict

import numpy as np
from markdown_it import MarkdownIt

from vintagelm.analysis.diagnosis import diagnose
from vintagelm.analysis.dynamics import read_dynamics
from vintagelm.analysis.report.dynamics import dynamics_sections
from vintagelm.analysis.report.page import (
    ALARM,
    Chart,
    Page,
    Section,
    Trace,
    chart,
    colour,
    column,
    literal,
    smoothed,
    thinned,
    trace,
)
from vintagelm.analysis.scaling_runs import Trial
from vintagelm.analysis.tables import number
from vintagelm.corpus.card import CARD
from vintagelm.errors import UserError
from vintagelm.training.run import ROUTINE_EVENTS, Row, Run
from vintagelm.training.stored import find_expectations, find_shards

BUCKETS = 1500
PRINTED_FINDINGS = 10
HEALTH = {"lr": "Learning rate", "grad_norm": "Gradient norm, before clipping", "tokens_per_s": "Tokens a second"}


def events_of(run: Run, rows: list[Row]) -> list[Row]:
    """What the run recorded, and whatever else a reading of its curve finds now."""
    events = run.events()
    if expected := find_expectations(run):
        known = {(event["kind"], event["step"]) for event in events}
        events += [asdict(found) for found in diagnose(rows, expected) if (found.kind, found.step) not in known]
    return sorted(events, key=lambda event: event["step"])


def run_page(trial: Trial) -> Page:
    run, summary = trial.run, trial.summary
    rows = run.metrics()
    events = events_of(run, rows)
    validated = next((row for row in reversed(rows) if "val_loss" in row), {})
    figures = {
        "status": summary["status"],
        "parameters": summary.get("parameters"),
        "steps": f"{len(rows):,} of {summary.get('planned_steps', 0):,}" if rows else 0,
        "tokens": rows[-1]["tokens"] if rows else None,
        "FLOPs": rows[-1].get("flops") if rows else None,
        "validation loss": validated.get("val_loss"),
        "bits per byte": validated.get("val_bpb"),
    }
    figures = {name: value for name, value in figures.items() if value is not None}
    findings = [
        f"Step {event['step']:,}: {event['message']}" for event in events if event["kind"] not in ROUTINE_EVENTS
    ]
    if len(findings) > PRINTED_FINDINGS:
        findings = [f"The last {PRINTED_FINDINGS} of {len(findings)} findings:", *findings[-PRINTED_FINDINGS:]]
    verdict = [] if findings else ["The curve shows no trouble." if rows else "No step has been taken yet."]
    listed = [{"step": event["step"], "kind": event["kind"], "diagnosis": event["message"]} for event in events]
    settings = [{"setting": key, "value": str(value)} for key, value in trial.settings.items() if value is not None]
    sections = [
        Section("Loss", verdict, [_loss(run, rows, events)] if rows else [], {"Events": listed} if events else {}),
        Section("Training", charts=_health(rows) if rows else []),
        *dynamics_sections(read_dynamics(run)),
        Section("Data card", markup=_card(run)),
        Section("Settings", tables={"": settings}, folded=True),
    ]
    headline = ", ".join(f"{name} {number(value)}" for name, value in figures.items())
    return Page(run.path.resolve().name, figures, sections, "\n".join([headline, *findings, *verdict]))


def _loss(run: Run, rows: list[Row], events: list[Row]) -> Chart:
    steps, losses = column(rows, "loss")
    traces = [
        trace("raw", *thinned(steps, losses, BUCKETS), "#a9c3d6", width=1),
        trace("smoothed", *thinned(steps, smoothed(losses), BUCKETS), colour(0)),
        _validation("validation", rows, "val_loss", colour(1)),
    ]
    for index, path in enumerate(sorted(run.path.glob("abandoned/rollback-*"))):
        abandoned = thinned(*column(Run(path).metrics(), "loss"), BUCKETS)
        traces.append(trace("rolled back", *abandoned, "#e0a09b", width=1, legendgroup="lost", showlegend=not index))
    known = np.isfinite(losses)
    for name, shade, routine in ("finding", ALARM, False), ("start or stop", "#66707a", True):
        if marked := [event for event in events if (event["kind"] in ROUTINE_EVENTS) == routine]:
            at = [event["onset"] if "spike" in event["kind"] else event["step"] for event in marked]
            heights = np.interp(at, steps[known], losses[known]) if known.any() else np.zeros(len(at))
            hover = [literal(f"Step {event['step']:,}: {event['message']}") for event in marked]
            marker = {"color": shade, "size": 11, "symbol": "diamond", "line": {"color": "white", "width": 1}}
            traces.append(trace(name, at, heights, shade, "markers", marker=marker, hovertext=hover, hoverinfo="text"))
            if not routine and len(marked) <= 8:
                names = [literal(event["kind"].replace("_", " ")) for event in marked]
                traces[-1] |= {"mode": "markers+text", "text": names, "textposition": "top center", "cliponaxis": False}
    exploded = known.any() and losses[known].max() > 4 * losses[known][0]
    return chart("", traces, "step", "nats a token", "y" * bool(exploded), wide=True)


def _validation(name: str, rows: list[Row], key: str, shade: str) -> Trace:
    steps, losses = thinned(*column(rows, key), BUCKETS)
    return trace(name, steps, losses, shade, "lines+markers" if len(steps) <= 50 else "lines")


def _health(rows: list[Row]) -> list[Chart]:
    charts = []
    if sources := sorted({key for row in rows if "val_loss" in row for key in row if key.startswith("val_loss/")}):
        lines = [_validation(key.partition("/")[2], rows, key, colour(index)) for index, key in enumerate(sources)]
        charts.append(chart("Validation loss by source", lines, "step", ""))
    for key, title in HEALTH.items():
        line = trace(key, *thinned(*column(rows, key), BUCKETS), colour(0), width=2 if key == "lr" else 1)
        charts.append(chart(title, [line], "step", "", "y" * (key == "grad_norm")))
    return charts


def _card(run: Run) -> str:
    try:
        shards = find_shards(run)
    except UserError:  # damaged shards are no reason to go without the curve
        shards = None
    if not shards or not (card := shards.folder / CARD).is_file():
        return "<p>The run's data is not on this machine.</p>"
    markdown = MarkdownIt("zero").enable(["table", "heading", "emphasis", "backticks", "list", "escape"])
    return markdown.render(card.read_text("utf-8").removeprefix("# Data card"))
