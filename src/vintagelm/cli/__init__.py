"""The `vintagelm` command. Each public module here is a subcommand, with a one-line docstring and `main(arguments)`.

They import nothing heavy until their arguments have been read, so that help comes at once.
"""

import argparse
import logging
import os
import pkgutil
import sys
from contextlib import suppress
from importlib import import_module
from importlib.resources import files

from vintagelm.errors import UserError


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    command = _parser().parse_args(arguments[:1]).command
    _log_to_console()
    try:
        sys.exit(import_module(f"{__name__}.{command}").main(arguments[1:]))
    except BrokenPipeError:  # as with `| head`
        os._exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def command_parser(command: str, example: str, notes: str = "") -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"vintagelm {command}",
        description=import_module(f"{__name__}.{command}").__doc__,
        epilog=f"{notes}example:\n  vintagelm {command} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def experiments_help() -> str:
    """Each experiment with its description, which is the second line of its file."""
    paths = sorted((files("vintagelm.conf") / "experiment").iterdir(), key=lambda path: path.name)
    lines = [f"  {path.name.removesuffix('.yaml'):18}{path.read_text('utf-8').splitlines()[1][1:]}\n" for path in paths]
    return f"experiments:\n{''.join(lines)}\n"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vintagelm",
        description="From raw historical archives to a trained, inspectable language model.",
        epilog=f"{experiments_help()}example:\n  vintagelm train experiment=quickstart",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            commands.add_parser(module.name, help=import_module(f"{__name__}.{module.name}").__doc__)
    return parser


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        with suppress(OSError):  # Ctrl-C also ends a `| tee`, and the run has yet to save
            tqdm.write(self.format(record), file=sys.stderr)


def _log_to_console() -> None:
    from vintagelm.training.ranks import is_first_rank

    log = logging.getLogger("vintagelm")
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(logging.INFO if is_first_rank() else logging.WARNING)
