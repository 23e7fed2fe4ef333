"""Fit a scaling law to a folder of runs."""

import math
from pathlib import Path

from vintagelm.cli import command_parser
from vintagelm.cli._numbers import positive_number


def main(arguments: list[str]) -> int:
    parser = command_parser("fit", "runs/sweep_isoflop_data.path=books_sweep --predict 50M 1B")
    parser.add_argument("DIR", type=Path, help="a folder of runs, or a CSV file: parameters, tokens or flops, loss")
    parser.add_argument("--predict", nargs=2, type=positive_number, metavar=("PARAMETERS", "TOKENS"), help="a run")
    parser.add_argument("--unique-tokens", type=positive_number, default=math.inf, metavar="N", help="in its epoch")
    parser.add_argument("--drop-worst", type=int, default=0, metavar="N", help="leave out the N highest losses")
    given = parser.parse_args(arguments)
    from vintagelm.analysis.scaling_study import prediction, study_path

    study = study_path(given.DIR.expanduser(), given.drop_worst)
    print(study.text())
    if study.fit and given.predict:
        print("", *prediction(study.fit, given.predict[0], given.predict[1], given.unique_tokens), sep="\n")
    return 0 if study.fit else 1
