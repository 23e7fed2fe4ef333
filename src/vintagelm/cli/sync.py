"""Copy runs or prepared data between local paths, SSH and S3."""

from vintagelm.cli import command_parser
from vintagelm.errors import require

PLACES = (
    "places:\n  a local path, HOST:PATH, ssh://USER@HOST:PORT/PATH, s3://BUCKET/PATH or rclone://REMOTE/PATH\n"
    "  VINTAGELM_SSH replaces the ssh command, as in 'ssh -i KEY'. S3 reads the usual AWS_ variables.\n\n"
)


def main(arguments: list[str]) -> None:
    parser = command_parser("sync", "pod:/workspace/runs/vintage340m runs/vintage340m --watch", PLACES)
    parser.add_argument("SOURCE", help="a run, a folder of runs, a snapshot or prepared data")
    parser.add_argument("DEST", help="the folder that becomes its copy")
    parser.add_argument("--watch", action="store_true", help="keep copying, until the run has finished")
    parser.add_argument("--seconds", type=float, default=60, help="between the passes of --watch (default: 60)")
    parser.add_argument("--no-data", action="store_true", help="leave out a run's shards")
    parser.add_argument("--verify", action="store_true", help="compare what is there already by checksum, and mend it")
    given = parser.parse_args(arguments)
    require(0 < given.seconds < 1e8, "--seconds must be above zero.")

    from vintagelm.places import Place
    from vintagelm.sync import sync, watch

    source, dest = Place.parse(given.SOURCE), Place.parse(given.DEST)
    if given.watch:
        watch(source, dest, given.seconds, not given.no_data, given.verify)
        print(f"The run has finished, and {dest.name} has all of it.")
    else:
        print(f"{dest.name} is up to date. Files copied: {sync(source, dest, not given.no_data, given.verify).copied}.")
