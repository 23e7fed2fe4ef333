"""Measure a run's snapshots, and show how the model changed."""

from vintagelm.cli import command_parser

COLUMNS = ("loss", "in_context", "repeat_loss", "induction", "previous_token")


def main(arguments: list[str]) -> None:
    parser = command_parser("dynamics", 'runs/quickstart --probe "It was a dark and stormy night"')
    parser.add_argument("RUN", help="a run directory")
    parser.add_argument("--probe", action="append", help="a sentence to follow instead of the run's own; repeatable")
    parser.add_argument("--sample-tokens", type=int, help="the length of each probe's sample")
    given = parser.parse_args(arguments)

    from vintagelm.analysis import dynamics
    from vintagelm.progress import progress
    from vintagelm.training.stored import open_job

    job = open_job(given.RUN)
    own = job.config.callbacks.get("dynamics") or {}
    length = own.get("sample_tokens") if given.sample_tokens is None else given.sample_tokens
    probes = dynamics.Probes.of(given.probe or own.get("probes"), length)
    for step in progress("Measuring", dynamics.unmeasured(job.run, probes), unit="snapshot"):
        from vintagelm.training.hardware import best_device

        dynamics.measure_snapshot(job, step, probes, best_device())

    highest: dict[int, dict[str, float]] = {}
    for row in dynamics.read_dynamics(job.run):
        if row["metric"] in COLUMNS:
            found = highest.setdefault(row["step"], {})
            found[row["metric"]] = max(row["value"], found.get(row["metric"], float("-inf")))
    print(f"{'step':>8}", *(f"{name:>14}" for name in COLUMNS))
    for step, found in highest.items():
        print(f"{step:8}", *(f"{found.get(name, float('nan')):14.3f}" for name in COLUMNS))
    print(f"\nThe last two are the strongest head's. All measurements are in {job.run.path / dynamics.FOLDER}.")
