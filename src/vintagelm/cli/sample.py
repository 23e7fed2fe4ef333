"""Continue a prompt."""

from dataclasses import replace

from vintagelm.cli import command_parser
from vintagelm.errors import require
from vintagelm.inference.config import Sampling

HELP = {
    "tokens": "most tokens to add",
    "samples": "continuations, made in one batch",
    "temperature": "0 always takes the likeliest token",
    "top_k": "choose among this many tokens; 0 for all",
    "top_p": "and among those that make up this much probability",
    "seed": "the same seed gives the same text",
}


def main(arguments: list[str]) -> None:
    parser = command_parser("sample", 'runs/quickstart --prompt "A class definition" --samples 3')
    parser.add_argument("RUN", help="a run directory, one snapshot, or a Hugging Face model")
    parser.add_argument("--prompt", default="", help="the text to continue (default: start a new document)")
    for name, described in HELP.items():
        flag, default = f"--{name.replace('_', '-')}", getattr(Sampling, name)
        parser.add_argument(flag, type=type(default), default=default, help=f"{described} (default: {default})")
    parser.add_argument("--ban-placeholders", action="store_true", help="never choose <UNK_n> or <NAME_n>")
    parser.add_argument("--device", choices=["cpu", "cuda", "mps"], help="default: a GPU if there is one")
    given = parser.parse_args(arguments)
    settings = Sampling(**{name: getattr(given, name) for name in HELP})

    from vintagelm.inference.record import find_model

    folder = find_model(given.RUN)  # a wrong name is refused before the seconds that torch takes

    import torch

    from vintagelm.inference.sampling import stream_text
    from vintagelm.inference.snapshot import load_model
    from vintagelm.lexicon.prompts import placeholder_ids, rewrite_prompt
    from vintagelm.training.hardware import best_device, compute_dtype

    device = torch.device(given.device) if given.device else best_device()
    require(device.type in ("cpu", best_device().type), f"There is no {device} device here. Leave out --device.")
    model = load_model(str(folder), compute_dtype("auto", device))
    prompt = rewrite_prompt(given.prompt, model.codec, model.folder)
    if given.ban_placeholders:
        settings = replace(settings, banned=placeholder_ids(model.codec))

    # The first sample is shown as it grows, and the others of its batch after it.
    texts = [prompt] * settings.samples
    print(prompt, end="", flush=True)
    for pieces in stream_text(model.decoder.to(device), model.codec, prompt, settings):
        print(pieces[0], end="", flush=True)
        texts = [text + piece for text, piece in zip(texts, pieces, strict=True)]
    print("", *texts[1:], sep="\n\n-----\n\n")
