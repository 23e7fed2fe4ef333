"""How often the judge's 95% intervals hold a known difference: python benchmarks/judge_coverage.py [TRIALS]

In the simulation each opening suits one model better than the other, and the judge favours story A.
"""

import sys
from collections import Counter

import numpy as np

from vintagelm.analysis.evaluation.intervals import bootstrap_ratio
from vintagelm.analysis.judging.packets import arrange
from vintagelm.analysis.judging.scoring import score

OPENINGS, SAMPLES = 20, 9
WORDS, GRAMMAR, CONSISTENCY, ENDING = np.array([[94, 128], [0.74, 0.36], [1.37, 2.08], [0.96, 0.85]])
FIRST_WINS = 0.6
BY_PAIR = "consistency errors, if pairs were resampled"
TRUTH = {
    "grammar errors": -np.diff(GRAMMAR)[0],
    "grammar errors per 100 words": -np.diff(100 * GRAMMAR / WORDS)[0],
    "consistency errors": -np.diff(CONSISTENCY)[0],
    "consistency errors per 100 words": -np.diff(100 * CONSISTENCY / WORDS)[0],
    "ending rate": -np.diff(ENDING)[0],
    "share preferred": 2 * FIRST_WINS - 1,
    BY_PAIR: -np.diff(CONSISTENCY)[0],
}


def trial(draw: np.random.Generator) -> dict[str, dict[str, float]]:
    shape, by_opening = (OPENINGS, SAMPLES, 2), (OPENINGS, 1, 2)
    grammar = draw.poisson(GRAMMAR * draw.gamma(8, 1 / 8, by_opening), shape)
    consistency = draw.poisson(CONSISTENCY * draw.gamma(8, 1 / 8, by_opening), shape)
    ending = draw.random(shape) < draw.beta(20 * ENDING, 20 * (1 - ENDING), by_opening)
    leaning = FIRST_WINS + draw.uniform(-0.3, 0.3, OPENINGS)
    pairs = arrange([[["a " * words for words in two] for two in row] for row in draw.poisson(WORDS, shape)])
    verdicts = {}
    for pair in pairs:
        first_wins = draw.random() < leaning[pair.opening] + (-0.1 if pair.shown_as_a else 0.1)
        verdicts[pair.id] = {"preferred": "b" if pair.shown_as_a == first_wins else "a"} | {
            f"{name}_{side}": values[pair.opening, pair.sample, model]
            for name, values in (("grammar", grammar), ("consistency", consistency), ("ending", ending))
            for side, model in (("a", pair.shown_as_a), ("b", 1 - pair.shown_as_a))
        }
    intervals = {name: each["difference"] for name, each in score(pairs, verdicts)["measures"].items()}
    differences = -np.diff(consistency).ravel()
    return intervals | {BY_PAIR: vars(bootstrap_ratio(range(len(pairs)), differences, np.ones(len(pairs))))}


if __name__ == "__main__":
    trials, draw, covered = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0), Counter()
    for _ in range(trials):
        found = trial(draw)
        covered.update(name for name, truth in TRUTH.items() if found[name]["low"] <= truth <= found[name]["high"])
    for name, truth in TRUTH.items():
        print(f"{name:45} true difference {truth:+.2f}, covered in {covered[name] / trials:.1%} of {trials}")
