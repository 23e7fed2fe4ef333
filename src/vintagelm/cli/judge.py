"""Compare two models' stories blind, with a person or an LLM as the judge."""

import shlex
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from vintagelm.cli import command_parser

INCOMPLETE = 3  # the exit status when some pair has no verdict


def main(arguments: list[str]) -> int:
    given = vars(_parser().parse_args(arguments))
    step, folder = given.pop("step"), given.pop("DIR").expanduser()
    if step == "write":
        from vintagelm.analysis.judging.writing import Contest, read_openings, write_comparison

        given["openings"] = read_openings(given["openings"])
        packets = write_comparison(Contest(**given), folder).packets()
        print(f"{len(packets)} packets are in {folder / 'packets'}. Show the judge nothing else.")
        quoted = shlex.quote(str(folder))
        print(f"\nNext, one of:\n  vintagelm judge ask {quoted} --endpoint URL --model NAME")
        print(f"  vintagelm judge score {quoted}    # once the replies are saved in {folder / 'replies'}")
        return 0
    if step == "ask":
        from vintagelm.analysis.judging.endpoint import Endpoint, ask

        ask(folder, Endpoint(given["endpoint"], given["model"], given["json_schema"]), given["again"])

    from vintagelm.analysis.judging.scoring import report

    text, complete = report(folder)
    print(text)
    return 0 if complete else INCOMPLETE


def _parser() -> ArgumentParser:
    parser = command_parser("judge", "write runs/constrained/best runs/books comparison")
    steps = parser.add_subparsers(dest="step", required=True)
    write = steps.add_parser("write", help="sample both models, and write blind packets", argument_default=SUPPRESS)
    ask = steps.add_parser("ask", help="send the packets to an OpenAI-compatible endpoint, then score")
    score = steps.add_parser("score", help="score the replies in DIR/replies")
    write.add_argument("models", metavar="RUN", nargs=2, help="a run directory, one snapshot, or a Hugging Face model")
    for step in (write, ask, score):
        step.add_argument("DIR", type=Path, help="the comparison's folder")
    write.add_argument("--openings", type=Path, default=None, metavar="FILE", help="one a line (default: 20 built in)")
    write.add_argument("--samples", type=int, help="for each opening (default: 9)")
    write.add_argument("--temperature", type=float, help="default: 0.7")
    write.add_argument("--tokens", type=int, help="most tokens to add (default: 400)")
    write.add_argument("--seed", type=int, help="default: 0")
    write.add_argument("--show-placeholders", action="store_true", help="do not mask them; this is not blind")
    ask.add_argument("--endpoint", required=True, metavar="URL", help="ending in /v1; the key is $JUDGE_API_KEY")
    ask.add_argument("--model", required=True, metavar="NAME", help="the judge, as the endpoint names it")
    ask.add_argument("--json-schema", action="store_true", help="have the server enforce the form of the reply")
    ask.add_argument("--again", action="store_true", help="pay again for pairs whose reply had no sound verdict")
    return parser
