"""Write one HTML page about a run or a sweep, and print its main findings."""

from pathlib import Path

from vintagelm.cli import command_parser


def main(arguments: list[str]) -> None:
    parser = command_parser("report", "runs/quickstart")
    parser.add_argument("DIR", type=Path, help="a run, finished or not, or a folder of runs")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/report.html")
    given = parser.parse_args(arguments)
    from vintagelm.analysis.report import write_report

    target = (given.out or given.DIR / "report.html").expanduser()
    print(write_report(given.DIR.expanduser(), target))
    print(f"\nThe report is in {target}")
