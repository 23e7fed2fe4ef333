"""`python train.py ...` is `vintagelm train ...`."""

import sys

from vintagelm.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
