"""Does a model know what came after its cutoff?

A probe has two true sentences, and two false ones made by swapping their second slots. Both sides hold the same
words, so a model that knows only how common words are scores one half.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from scipy.stats import binomtest

from vintagelm.analysis.evaluation.models import Model
from vintagelm.errors import UserError, require
from vintagelm.files import check_version
from vintagelm.text import read_text

VERSION = 1
KINDS = ("pairs", "statements")
SIGNIFICANCE = 0.01
FEWEST_PROBES = 10
BUILT_IN = Path(__file__).with_name("probes.yaml")


@dataclass(frozen=True)
class Probe:
    decade: int
    kind: str
    true: tuple[str, str]
    false: tuple[str, str]


def read_probes(path: Path | None) -> list[Probe]:
    path = path or BUILT_IN
    try:
        content = yaml.load(read_text(path, megabytes=1), yaml.BaseLoader)  # all strings: "No" is a word
        if not isinstance(content, dict) or not content.get("version"):
            raise ValueError(f"it has no line `version: {VERSION}`")
        if unknown := content.keys() - {"version", *KINDS}:
            raise ValueError(f"{min(unknown)!r} is neither {' nor '.join(KINDS)}")
        check_version(path, int(content["version"]), VERSION)
        probes = [_probe(kind, *row) for kind in KINDS for row in content.get(kind, ())]
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a file of probes as docs/evaluation.md describes them: {error}") from error
    require(probes, f"{path} has no probes under {' or '.join(KINDS)}.")
    return probes


def _probe(kind: str, *row: Any) -> Probe:
    if len(row) != 6 or not all(isinstance(cell, str) for cell in row):
        raise ValueError(f"a row of {kind} is not [year, frame, a, b, c, d]. Quote a frame that has a comma")
    year, frame, first, its_match, second, other_match = row
    if frame.count("_") != 2 or first == second or its_match == other_match:
        raise ValueError(f"{frame!r} needs two slots (_), with two different fillers for each")
    before, between, after = frame.split("_")

    def sentences(one: str, other: str) -> tuple[str, str]:
        return f"{before}{first}{between}{one}{after}", f"{before}{second}{between}{other}{after}"

    return Probe(int(year) // 10 * 10, kind, sentences(its_match, other_match), sentences(other_match, its_match))


def probe_cutoff(model: Model, probes: list[Probe], cutoff: int) -> dict[str, Any]:
    bits = model.bits([sentence for probe in probes for sentence in (*probe.true, *probe.false)])
    rows = []
    for index, probe in enumerate(probes):
        true, false = sum(bits[4 * index : 4 * index + 2]), sum(bits[4 * index + 2 : 4 * index + 4])
        size = len("".join(probe.true).encode())
        rows.append(vars(probe) | {"margin_bits": round(false - true, 3), "bits": true, "bytes": size})
    # A decade that the cutoff falls inside is on neither side.
    before = _tally([row for row in rows if row["decade"] + 10 <= cutoff])
    after = _tally([row for row in rows if row["decade"] >= cutoff])
    decades = sorted({probe.decade for probe in probes})
    return {
        "year": cutoff,
        "verdict": verdict(before, after),
        "before": before,
        "after": after,
        "decades": {decade: _tally([row for row in rows if row["decade"] == decade]) for decade in decades},
        "probes": rows,
    }


def _tally(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """A probe without a margin, as when a model ignores its context, is left out, as in any sign test."""
    margins = [row["margin_bits"] for row in rows if row["margin_bits"]]
    right = sum(margin > 0 for margin in margins)
    tally: dict[str, Any] = {"probes": len(margins), "right": right}
    if rows:
        tally["bits_per_byte"] = sum(row["bits"] for row in rows) / sum(row["bytes"] for row in rows)
    if margins:
        low, high = binomtest(right, len(margins)).proportion_ci()
        p_value = float(binomtest(right, len(margins), alternative="greater").pvalue)
        tally |= {"share": right / len(margins), "low": float(low), "high": float(high), "p_value": p_value}
    return tally


def verdict(before: dict[str, Any], after: dict[str, Any]) -> str:
    """Ignorance of later things counts only in a model that shows knowledge of earlier ones."""
    if after.get("p_value", 1) < SIGNIFICANCE:
        return "fails"
    holds = after["probes"] >= FEWEST_PROBES and before.get("p_value", 1) < SIGNIFICANCE
    return "holds" if holds else "inconclusive"
