"""The `vintagelm` command. Each subcommand is a module here with `main(arguments)`, imported only when it is called."""

import argparse
import logging
import os
import sys
from importlib import import_module
from importlib.resources import files

from vintagelm.errors import UserError

COMMANDS = {
    "train": "train a model, or resume its run",
    "prepare": "turn text into shards, as train does first when it must",
    "sample": "continue a prompt",
}


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    command = _parser().parse_args(arguments[:1]).command
    _log_to_console()
    try:
        sys.exit(import_module(f"vintagelm.cli.{command}").main(arguments[1:]))
    except BrokenPipeError:  # as with `| head`
        os._exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def command_parser(command: str, example: str, notes: str = "") -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"vintagelm {command}",
        description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        epilog=f"{notes}example:\n  vintagelm {command} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def experiments_help() -> str:
    """Each experiment with its description, which is the second line of its file."""
    paths = sorted((files("vintagelm.conf") / "experiment").iterdir(), key=lambda path: path.name)
    lines = [f"  {path.name.removesuffix('.yaml'):14}{path.read_text('utf-8').splitlines()[1][2:]}\n" for path in paths]
    return f"experiments:\n{''.join(lines)}\n"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vintagelm",
        description="From raw historical archives to a trained, inspectable language model.",
        epilog=f"{experiments_help()}example:\n  vintagelm train experiment=quickstart",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


def _log_to_console() -> None:
    from vintagelm.training.ranks import is_first_rank

    log = logging.getLogger("vintagelm")
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(logging.INFO if is_first_rank() else logging.WARNING)
