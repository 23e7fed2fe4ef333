"""The data card: what went into a corpus, what came out, and why."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from vintagelm.corpus.sources import SOURCES
from vintagelm.files import read_json, write_text

MANIFEST = "corpus.json"
CARD = "card.md"
VERSION = 1


def tally(index: Any, kept: Any, held_out: Any) -> dict[str, Any]:
    """One source's counts, from the Arrow index of its rows and the arrays that say what became of them."""
    characters = index["characters"].to_numpy()
    reasons: dict[str, Counter[str]] = {}
    for row in index.filter(~kept).to_pylist():
        reasons.setdefault(row["reason"] or "duplicate", Counter()).update(documents=1, characters=row["characters_in"])
    decades: Counter[str] = Counter()
    for row in index.filter(kept).group_by("year").aggregate([("characters", "sum")]).to_pylist():
        year = row["year"]
        decades["undated" if year is None else "0-1499" if year < 1500 else f"{year // 10}0s"] += row["characters_sum"]
    return {
        "documents_in": len(index),
        "documents_out": int(kept.sum()),
        "characters_in": int(index["characters_in"].to_numpy().sum()),
        "characters_out": int(characters[kept].sum()),
        "validation_documents": int((held_out > 0).sum()),
        "rejected": dict(sorted(reasons.items())),
        "characters_by_decade": dict(sorted(decades.items())),
    }


def summarise(count: dict[str, Any]) -> str:
    reasons = "; ".join(f"{reason}: {lost['documents']:,}" for reason, lost in count["rejected"].items())
    return (
        f"kept {count['documents_out']:,} of {count['documents_in']:,} documents{f' ({reasons})' if reasons else ''}."
    )


def add_tokens_to_card(corpus: Path, tokens: dict[str, int], copy: Path) -> None:
    card = data_card(read_json(corpus / MANIFEST, VERSION), tokens)
    for target in (corpus / CARD, copy):
        write_text(target, card)


def cutoff_on_card(folder: Path) -> int | None:
    """The cutoff that the text in this folder was built with. The card is all that shards carry of their corpus."""
    found = (folder / CARD).is_file() and re.search(rb"^Text from before (\d+),", (folder / CARD).read_bytes(), re.M)
    return int(found[1]) if found else None


def data_card(manifest: dict[str, Any], tokens: dict[str, int] | None = None) -> str:
    sources, settings = manifest["sources"], manifest["settings"]
    lines = ["# Data card", ""]
    if settings["cutoff"]:
        lines += [f"Text from before {settings['cutoff']}, by the rule `{settings['cutoff_rule']}`.", ""]
    for name, count in sources.items():
        if not SOURCES[name].commercial:
            lines += [f"**{name} is for non-commercial use only.** `data.commercial=true` leaves it out.", ""]
        if count["files_absent"]:
            lines += [f"**{name} may be incomplete:** its folder lacked {', '.join(count['files_absent'])}.", ""]
    lines += _sizes(sources, tokens)
    reasons = [
        [name, reason, lost["documents"], lost["characters"]]
        for name, count in sources.items()
        for reason, lost in count["rejected"].items()
    ]
    if reasons:
        lines += ["## Rejected", "", "Each is in `rejected/`, with its reason and text.", ""]
        lines += markdown_table(["source", "reason", "documents", "characters"], reasons)
    decades = sorted({decade for count in sources.values() for decade in count["characters_by_decade"]})
    rows = [
        [decade, *(count["characters_by_decade"].get(decade, "") for count in sources.values())] for decade in decades
    ]
    lines += ["## Characters by decade", "", "A work counts in the latest year that its evidence allows.", ""]
    return "\n".join([*lines, *markdown_table(["decade", *sources], rows)])


def _sizes(sources: dict[str, Any], tokens: dict[str, int] | None) -> list[str]:
    """Rejected text is never tokenized, so the tokens that went in are estimated from its length."""
    rows = []
    for name, count in sources.items():
        row = [name, count["documents_in"], count["documents_out"], count["characters_in"], count["characters_out"]]
        if tokens:
            out = tokens.get(name, 0)
            row += [round(out * count["characters_in"] / count["characters_out"]) if out else "", out]
        rows.append([*row, count["validation_documents"], SOURCES[name].licence])
    columns = ["source", "documents in", "out", "characters in", "out"]
    columns += ["tokens in (estimate)", "out"] if tokens else []
    return markdown_table([*columns, "validation documents", "licence"], rows)


def markdown_table(columns: list[str], rows: list[list[Any]]) -> list[str]:
    cells = [columns, ["---"] * len(columns), *([f"{c:,}" if isinstance(c, int) else c for c in row] for row in rows)]
    return [*(f"| {' | '.join(row)} |" for row in cells), ""]
