"""Sampling two models from the same openings, seeds and temperature."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vintagelm.analysis.evaluation.models import open_model
from vintagelm.analysis.judging.packets import KEY, Comparison, arrange, disguise
from vintagelm.errors import require
from vintagelm.files import fingerprint, write_text
from vintagelm.inference.config import Sampling
from vintagelm.inference.record import find_model
from vintagelm.lexicon.prompts import placeholder_ids, rewrite_prompt
from vintagelm.lexicon.words import PLACEHOLDER
from vintagelm.progress import progress
from vintagelm.text import read_text
from vintagelm.training.run import json_lines

log = logging.getLogger(__name__)
MOST_PAIRS = 100_000
SAMPLES = "samples.jsonl"


@dataclass(frozen=True, kw_only=True)
class Contest:
    models: list[str]
    openings: list[str]
    samples: int = 9
    temperature: float = 0.7
    tokens: int = 400
    seed: int = 0
    show_placeholders: bool = False

    def sampling(self, opening: int, banned: tuple[int, ...] = ()) -> Sampling:
        seed = int(fingerprint(self.seed, opening), 16)
        uncut = Sampling(tokens=self.tokens, samples=self.samples, temperature=self.temperature, top_k=0, top_p=1)
        return replace(uncut, seed=seed, banned=banned)


def read_openings(path: Path | None) -> list[str]:
    """One a line. An opening given twice is one opening, since the intervals take them to be independent."""
    text = read_text(path or Path(__file__).with_name("openings.txt"), megabytes=64)
    openings = list(dict.fromkeys(filter(None, map(str.strip, text.split("\n")))))
    require(openings, f"{path} has no openings. Write one a line.")
    return openings


def write_comparison(contest: Contest, folder: Path) -> Comparison:
    contest.sampling(0)  # checks the settings before any model is loaded
    require(len(contest.openings) * contest.samples <= MOST_PAIRS, f"A comparison has at most {MOST_PAIRS:,} pairs.")
    settings = asdict(contest) | {"folders": [str(find_model(name).resolve()) for name in contest.models]}
    if (folder / KEY).exists():
        comparison = Comparison.load(folder)
        changed = [key for key, value in settings.items() if comparison.settings[key] != value]
        require(not changed, f"{folder} holds a comparison with other {' and '.join(changed)}. Name a new folder.")
        return comparison
    require(not (folder / SAMPLES).exists(), f"{folder} has a {SAMPLES} already. Remove it, or name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)

    rows = []
    stories: list[list[list[str]]] = [[[] for _ in range(contest.samples)] for _ in contest.openings]
    for name in contest.models:
        model = open_model(name)
        added = model.codec.tokenizer.get_added_tokens_decoder()
        banned = tuple(index for index, token in added.items() if token.special and index != model.codec.end_id)
        banned += () if contest.show_placeholders else placeholder_ids(model.codec)
        prompts = [rewrite_prompt(opening, model.codec, model.folder) for opening in contest.openings]
        if outside := sum(bool(PLACEHOLDER.search(prompt)) for prompt in prompts):
            log.warning("%s sees placeholders in %d of the openings, which is to its disadvantage.", name, outside)
        for number, prompt in enumerate(progress(name, prompts)):
            shown = prompt if contest.show_placeholders else contest.openings[number]
            for sample, text in enumerate(model.complete(prompt, contest.sampling(number, banned))):
                rows.append({"model": name, "opening": number, "sample": sample, "prompt": prompt, "text": text})
                stories[number][sample].append(disguise(shown + text, contest.show_placeholders))
        del model  # before the next is loaded
    write_text(folder / SAMPLES, json_lines(rows))
    comparison = Comparison(settings, arrange(stories))
    comparison.save(folder)
    return comparison
