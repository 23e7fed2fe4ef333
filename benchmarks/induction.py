"""A run of under a minute in which an induction head forms, on made-up text: lines of random letters, repeated.

python benchmarks/induction.py FOLDER
"""

import random
import sys
from pathlib import Path
from string import ascii_letters

from vintagelm.cli import dynamics, train

SETTINGS = (
    "data=text tokenizer.kind=char model=250k model.mlp_width=64 model.context=64 model.vocab_size=64 "
    "train.batch_size=16 train.steps=800 snapshots.every=50 snapshots.early=false validation.tokens=2048 "
    "sample_prompt=''"
)


def main():
    folder, draw = Path(sys.argv[1]), random.Random(0)
    (folder / "text").mkdir(parents=True, exist_ok=True)
    for number in range(100):
        lines = ["".join(draw.sample(ascii_letters, draw.randint(8, 36))) * 5 for _ in range(100)]
        (folder / "text" / f"{number}.txt").write_text("\n".join(lines))
    train.main([*SETTINGS.split(), f"data.path={folder}/text", f"data_dir={folder}/data", f"run_dir={folder}/run"])
    dynamics.main([f"{folder}/run"])


if __name__ == "__main__":
    main()
