"""From verdicts to the table. Every interval resamples openings, with both models' stories of each."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from vintagelm.analysis.evaluation.intervals import FEWEST_GROUPS, Estimate, bootstrap_ratio
from vintagelm.analysis.judging.packets import MEASURES, REPLIES, VERSION, Comparison, Pair, packet_name
from vintagelm.analysis.judging.verdicts import Verdict, read_verdicts
from vintagelm.analysis.tables import text_table
from vintagelm.errors import require
from vintagelm.files import write_json
from vintagelm.lexicon.words import WORD


def score(pairs: list[Pair], verdicts: dict[str, Verdict]) -> dict[str, Any]:
    """Pairs without a verdict count for nothing."""
    pairs = [pair for pair in pairs if pair.id in verdicts]
    openings, judged = [pair.opening for pair in pairs], [verdicts[pair.id] for pair in pairs]
    swapped = np.array([pair.shown_as_a for pair in pairs], bool)

    def by_model(by_side: np.ndarray) -> np.ndarray:
        return np.where(swapped, by_side[::-1], by_side)

    # Each array has a row for each model and a column for each pair.
    grammar, consistency, ending = (
        by_model(np.array([[verdict[f"{measure}_{side}"] for verdict in judged] for side in "ab"]))
        for measure in MEASURES
    )
    chosen = np.array([[verdict["preferred"] == side for verdict in judged] for side in "ab"])
    words = np.array([[len(WORD.findall(story)) for story in pair.stories] for pair in pairs]).T
    each, wins = np.ones_like(words), by_model(chosen)
    ratios = {
        "grammar errors": (grammar, each),
        "grammar errors per 100 words": (100 * grammar, words),
        "consistency errors": (consistency, each),
        "consistency errors per 100 words": (100 * consistency, words),
        "ending rate": (ending, each),
        "words": (words, each),
        "share preferred": (wins, each),
    }
    measures = {
        name: {
            "means": [float(top[m].sum() / bottom[m].sum()) if bottom[m].any() else None for m in range(2)],
            "difference": asdict(bootstrap_ratio(openings, top[0], bottom[0], top[1], bottom[1])),
        }
        for name, (top, bottom) in ratios.items()
    }
    return {
        "pairs": len(pairs),
        "openings": len(set(openings)),
        "measures": measures,
        "preferred": wins.sum(axis=1).tolist(),
        "ties": len(pairs) - int(wins.sum()),
        "share_for_a": asdict(bootstrap_ratio(openings, chosen[0], chosen.sum(axis=0))),
    }


def report(folder: Path) -> tuple[str, bool]:
    """Write scores.json. Returns the results as text, and whether every pair has its verdict."""
    comparison = Comparison.load(folder)
    verdicts, problems = read_verdicts(folder, comparison.pairs)
    faults: dict[str, list[str]] = {}
    for pair in comparison.pairs:
        if pair.id in problems:
            faults.setdefault(f"{packet_name(pair)}, {problems[pair.id]}", []).append(pair.id)
    named = [f"  {fault}: {' '.join(ids)}" for fault, ids in faults.items()]
    require(verdicts, "\n".join([f"There is no sound verdict in {folder / REPLIES}.", *named]))
    scores, blind = score(comparison.pairs, verdicts), not comparison.settings["show_placeholders"]
    models = comparison.settings["models"]
    write_json(folder / "scores.json", {"models": models, "blind": blind, **scores, "problems": problems}, VERSION)

    rows = [
        {
            "": name,
            **{side: f"{Estimate(mean):.2f}" for side, mean in zip(("first", "second"), each["means"], strict=True)},
            "difference [95% interval]": f"{Estimate(**each['difference']):+.2f}",
        }
        for name, each in scores["measures"].items()
    ]
    lines = [
        f"First: {models[0]}\nSecond: {models[1]}",
        f"{scores['pairs']} pairs from {scores['openings']} openings; "
        + ("blind." if blind else "not blind, since placeholders show which model wrote a story."),
        f"\n{text_table(rows)}\n",
        f"Preferred: {scores['preferred'][0]} to {scores['preferred'][1]}, with {scores['ties']} ties.",
        f"Position bias: story A took {Estimate(**scores['share_for_a']):.0%} of the preferences; 50% is fair.",
    ]
    if scores["openings"] < FEWEST_GROUPS:
        lines.append(f"Intervals need at least {FEWEST_GROUPS} openings.")
    if problems:
        lines += [f"\nLeft out: {len(problems)} pairs. Add their verdicts, or use `judge ask --again`.", *named]
    return "\n".join(lines), not problems
