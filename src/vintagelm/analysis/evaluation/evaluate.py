"""The `eval` command's work: the same text, prompts and probes for every model."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vintagelm.analysis.evaluation import compression
from vintagelm.analysis.evaluation.cutoff import probe_cutoff, read_probes
from vintagelm.analysis.evaluation.intervals import Estimate
from vintagelm.analysis.evaluation.models import open_model
from vintagelm.analysis.evaluation.plot import cutoff_page
from vintagelm.analysis.evaluation.variety import draw_samples, measure_variety
from vintagelm.analysis.tables import text_table
from vintagelm.corpus.card import cutoff_on_card
from vintagelm.errors import require
from vintagelm.files import fingerprint, write_json, write_text
from vintagelm.inference.record import find_model
from vintagelm.lexicon.prompts import placeholder_ids, run_of
from vintagelm.training.run import Run
from vintagelm.training.stored import find_shards, open_job

log = logging.getLogger(__name__)
VERSION = 1
DEFAULT_CUTOFF = 1930


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    models: list[str]
    all_snapshots: bool = False
    text: str | None = None
    text_field: str = "text"
    bytes: int = 100_000
    samples: int = 16
    cutoff: int | None = None
    probes: Path | None = None
    out: Path | None = None


def evaluate(request: Evaluation) -> str:
    """Write eval.json and cutoff.html, and return the results as text."""
    require(request.bytes > 0 and request.samples >= 0, "--bytes must be above zero, and --samples at least zero.")
    probes = read_probes(request.probes)
    names = [each for name in request.models for each in (_snapshots(name) if request.all_snapshots else [name])]
    folders = [find_model(name).resolve() for name in names]
    run = next(filter(None, map(run_of, folders)), None)
    cutoff = request.cutoff or (run and _cutoff_of(run)) or DEFAULT_CUTOFF
    passages, notes = _passages(request, run)
    # Named by what was asked, so that one evaluation does not replace another.
    key = fingerprint(folders, passages, probes, cutoff, request.samples)
    out = request.out.expanduser() if request.out else (run.path if run else Path()) / "eval" / key
    out.mkdir(parents=True, exist_ok=True)

    results = []
    for name in names:
        log.info("Evaluating %s.", name)
        model = open_model(name)
        result: dict[str, Any] = {"model": name, "folder": str(model.folder)}
        if passages:
            result["bits_per_byte"] = asdict(compression.bits_per_byte(model, passages))
        if samples := draw_samples(model, request.samples):
            result |= {"variety": measure_variety([text for _, text in samples]), "samples": samples}
        results.append(result | {"cutoff": probe_cutoff(model, probes, cutoff)})
        del model  # before the next is loaded

    notes.append(f"Cutoff {cutoff}: {len(probes)} {'' if request.probes else 'model-written '}probes; chance is half.")
    write_json(out / "eval.json", {"notes": notes, "results": results}, VERSION)
    write_text(out / "cutoff.html", cutoff_page(results))
    table = text_table([_row(result, cutoff) for result in results])
    return "\n".join([table, "", *notes, f"Details and the plot by decade are in {out}."])


def _cutoff_of(run: Run) -> int | None:
    """Shards in data.prepared may have an earlier cutoff than the run's settings."""
    shards = find_shards(run)
    return (shards and cutoff_on_card(shards.folder)) or run.config().data.cutoff


def _snapshots(name: str) -> list[str]:
    return [str(path) for path in Run(Path(name).expanduser()).snapshots().values()] or [name]


def _passages(request: Evaluation, run: Run | None) -> tuple[list[compression.Passage], list[str]]:
    notes = []
    if request.text and (Path(request.text).expanduser() / "data.json").is_file():
        run = Run(Path(request.text).expanduser())
    elif request.text:
        run = None
    elif not run:
        return [], ["No bits per byte: these models have no held-out text. Give some with --text."]
    if run:
        shards, source = open_job(run.path).shards, f"the held-out text of {run.path}"
        documents = compression.held_out_documents(shards)
        if placeholder_ids(shards.codec):
            notes = ["That text has placeholders, so it compares only models of its lexicon. For others, use --text."]
    else:
        source = str(request.text)
        documents = compression.given_documents(source, request.text_field)
    passages = compression.draw_passages(documents, request.bytes)
    require(passages, f"There is no text in {source}.")
    size, unit = sum(len(passage.text.encode()) for passage in passages), compression.resampling_unit(passages)
    return passages, [f"Bits per byte: {size:,} bytes of {source}; 95% intervals by {unit}.", *notes]


def _row(result: dict[str, Any], year: int) -> dict[str, Any]:
    cutoff, sides = result["cutoff"], {f"before {year}": "before", f"from {year}": "after"}
    return {
        "model": result["model"],
        "bits per byte": f"{Estimate(**result.get('bits_per_byte', {'value': None})):.3f}",
        **{key.replace("_", " "): f"{Estimate(value):.2f}" for key, value in result.get("variety", {}).items()},
        **{title: f"{cutoff[side]['right']} of {cutoff[side]['probes']}" for title, side in sides.items()},
        "cutoff": cutoff["verdict"],
    }
