"""Find a step's text, the steps that read a phrase, or what a sample copies."""

import json
import sys
import textwrap
from itertools import groupby
from typing import Any

from vintagelm.cli import command_parser
from vintagelm.errors import require

Row = dict[str, Any]
# Text from a corpus must not drive the terminal.
CONTROLS = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)] if chr(code) not in "\n\t"}


def main(arguments: list[str]) -> None:
    parser = command_parser("trace", 'runs/quickstart --phrase "class definition"')
    parser.add_argument("RUN", help="a run directory")
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("--step", type=int, help="show the text and the documents of this step")
    query.add_argument("--phrase", help="find these words, and every step that read them")
    query.add_argument("--sample", help="find the longest passages that this text copies; - reads standard input")
    parser.add_argument("--undone-by", type=int, metavar="N", help="with --step: its try that rollback N undid")
    parser.add_argument("--ignore-case", "-i", action="store_true", help="with --phrase, for the letters A to Z")
    parser.add_argument("--most", type=int, default=20, help="occurrences or passages to show (default: 20)")
    parser.add_argument("--json", action="store_true", help="print JSON Lines; with --phrase, every occurrence")
    given = parser.parse_args(arguments)
    require(given.most > 0, "--most must be at least 1.")
    require(given.undone_by is None or given.step is not None, "--undone-by goes with --step.")
    require(not given.ignore_case or given.phrase is not None, "--ignore-case goes with --phrase.")

    from vintagelm.analysis import trace
    from vintagelm.training.stored import open_job

    job = open_job(given.RUN)
    if given.step is not None:
        rows = trace.step_text(job, given.step, given.undone_by)
        lines = [
            f"Sequence {row['sequence']}: {_document(row)}, token {row['offset']:,}\n{_quoted(row)}" for row in rows
        ]
    elif given.phrase is not None:
        rows = trace.find_phrase(job, given.phrase, given.ignore_case)
        lines = [*_places(rows[: given.most]), _phrase_summary(rows, given.most)]
    else:
        rows = trace.find_copies(job, _piped() if given.sample == "-" else given.sample, given.most)
        lines = [line for row in rows for line in _passage(row)]
        lines = lines or [f"No passage of {trace.SHORTEST_COPY} tokens or more is in the training text."]
    for line in map(json.dumps, rows) if given.json else lines:
        print(line.translate(CONTROLS))


def _piped() -> str:
    from vintagelm.text import decode

    return decode("The sample", sys.stdin.buffer.read(1 << 20)).strip()


def _document(row: Row) -> str:
    about = ", ".join(str(row[key]) for key in ("title", "year") if row[key])
    return f"{row['id']} ({about})" if about else row["id"]


def _quoted(row: Row) -> str:
    return textwrap.indent(row["text"], "    | ", lambda _: True)


def _places(rows: list[Row]) -> list[str]:
    lines = []
    for document, found in groupby(rows, _document):
        lines.append(document)
        for row in found:
            undone = [f"{each['step']} (rollback {each['rollback']})" for each in row["undone"]]
            steps = {"read at step": row["steps"], "in part at step": row["in_part"], "undone at step": undone}
            seen = "; ".join(f"{how} {', '.join(map(str, which))}" for how, which in steps.items() if which)
            unseen = "not read" if row["split"] == "train" else "held out for validation"
            lines += [f"  token {row['offset']:,}: {seen or unseen}", _quoted(row)]
    return lines


def _phrase_summary(rows: list[Row], most: int) -> str:
    documents, steps = {row["id"] for row in rows}, {step for row in rows for step in row["steps"]}
    rest = f" Shown: {most}; --json gives all." if len(rows) > most else ""
    return f"Occurrences: {len(rows):,}. Documents: {len(documents):,}. Steps that read it whole: {len(steps):,}.{rest}"


def _passage(row: Row) -> list[str]:
    heading = f"{row['tokens']} tokens, {row['share']:.0%} of the sample; occurrences: {row['occurrences']:,}"
    return [heading, _quoted(row), *_places(row["places"]), ""]
