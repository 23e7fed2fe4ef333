"""Export a snapshot for Hugging Face or llama.cpp."""

import shlex
from pathlib import Path

from vintagelm.cli import command_parser
from vintagelm.errors import require, require_extra


def main(arguments: list[str]) -> None:
    parser = command_parser("export", "runs/quickstart --format gguf --out quickstart.gguf")
    parser.add_argument("RUN", help="a run directory, or one snapshot")
    parser.add_argument("--format", choices=["hf", "gguf"], default="hf", help="default: hf")
    parser.add_argument("--out", type=Path, help="default: exports/RUN-STEP")
    parser.add_argument("--step", type=int, help="default: the newest snapshot")
    parser.add_argument("--precision", choices=["f16", "q8_0"], help="of a GGUF file (default: f16)")
    parser.add_argument("--push", metavar="OWNER/NAME", help="upload the hf folder to this private Hub repository")
    parser.add_argument("--public", action="store_true", help="with --push: let the repository be public")
    given = parser.parse_args(arguments)
    require(given.format == "gguf" or not given.precision, "--precision goes with --format gguf.")
    require(given.format == "hf" or not given.push, "--push goes with --format hf.")
    require(given.push or not given.public, "--public goes with --push.")

    from vintagelm.inference import export
    from vintagelm.inference.record import choose_snapshot

    snapshot, precision = choose_snapshot(Path(given.RUN).expanduser(), given.step), given.precision or "f16"
    place = snapshot.resolve()
    name = f"{place.parents[1].name}-{place.name}" if place.parent.name == "snapshots" else place.name
    target = (given.out or Path("exports", f"{name}-{precision}.gguf" if given.format == "gguf" else name)).expanduser()
    if given.format == "hf":
        print(f"Wrote {target}." if export.export_folder(snapshot, target) else f"{target} is up to date.")
        if given.push:
            print(f"Pushed it to {export.push(target, given.push, given.public)}.")
        return

    require_extra("gguf", "gguf")
    from vintagelm.inference.gguf_file import export_gguf

    prefix = export_gguf(snapshot, target, precision)
    advice = " Begin a prompt with a space, which this model's tokenizer adds and llama.cpp does not." if prefix else ""
    print(f"Wrote {target}.{advice}\n  llama-completion -m {shlex.quote(str(target))} -p '{prefix}It was' -n 100")
