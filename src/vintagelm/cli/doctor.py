"""Check that this machine is ready to train."""

from pathlib import Path

from vintagelm.cli import command_parser


def main(arguments: list[str]) -> int:
    parser = command_parser("doctor", "/workspace --gigabytes 250")
    parser.add_argument("DIR", nargs="?", type=Path, default=Path(), help="where data and runs will be (default: here)")
    parser.add_argument("--gigabytes", type=float, default=1, help="free space to ask for (default: 1)")
    given = parser.parse_args(arguments)

    from vintagelm.doctor import examine

    failures = 0
    for name, passed, found in examine(given.DIR.expanduser().resolve(), given.gigabytes):
        print(f"{'ok' if passed else 'FAILED':8}{name:15}{found}", flush=True)
        failures += not passed
    return int(failures > 0)
