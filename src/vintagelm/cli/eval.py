"""Measure bits per byte, looping, diversity, and knowledge from after the cutoff."""

from argparse import SUPPRESS
from pathlib import Path

from vintagelm.cli import command_parser


def main(arguments: list[str]) -> None:
    parser = command_parser("eval", "runs/vintage340m openai-community/gpt2")
    parser.argument_default = SUPPRESS
    add = parser.add_argument
    add("models", metavar="RUN", nargs="+", help="a run directory, one snapshot, or a Hugging Face model")
    add("--all-snapshots", action="store_true", help="every snapshot of a run, not only the newest")
    add("--text", metavar="PATH", help="text as data.path takes it, or a run (default: the first run's held-out text)")
    add("--text-field", metavar="NAME", help="of JSON Lines and Parquet (default: text)")
    add("--bytes", type=int, help="how much of the text to score (default: 100000)")
    add("--samples", type=int, help="for looping and diversity; 0 for none (default: 16)")
    add("--cutoff", type=int, metavar="YEAR", help="the first year excluded (default: the first run's, or 1930)")
    add("--probes", type=Path, metavar="FILE", help="your own probes of the cutoff")
    add("--out", type=Path, metavar="DIR", help="for eval.json and cutoff.html (default: under RUN/eval, or eval)")
    given = parser.parse_args(arguments)

    from vintagelm.analysis.evaluation.evaluate import Evaluation, evaluate

    print(evaluate(Evaluation(**vars(given))))
