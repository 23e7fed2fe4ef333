"""The help of the commands that take Hydra overrides."""

from vintagelm.cli import command_parser, experiments_help


def answer_help(command: str, example: str, arguments: list[str]) -> None:
    """Print the help and exit, if it is asked for. Hydra's own would be slow, and about Hydra."""
    if arguments and not {"-h", "--help"} & set(arguments):
        return
    parser = command_parser(command, example, experiments_help())
    parser.add_argument("KEY=VALUE", nargs="*", help="an experiment, and settings that override it")
    parser.add_argument("-m", "--multirun", action="store_true", help="one job for each of KEY=A,B,C")
    parser.add_argument("--cfg", choices=["job"], help="print every setting and exit")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own configs, laid out like conf/")
    parser.parse_args(["--help"])
