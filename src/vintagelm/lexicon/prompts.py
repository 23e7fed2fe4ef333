"""Using a constrained model: rewriting its prompts, and masking its placeholders."""

from pathlib import Path

from vintagelm.errors import UserError
from vintagelm.lexicon.config import LEXICON
from vintagelm.lexicon.rewriting import Lexicon
from vintagelm.lexicon.words import PLACEHOLDER
from vintagelm.tokens.tokenizer import Codec
from vintagelm.training.run import Run
from vintagelm.training.stored import find_shards


def run_of(folder: Path) -> Run | None:
    """The run that a model folder lies in, as one of its snapshots or as its best."""
    return next((Run(path) for path in folder.resolve().parents[:2] if (path / "data.json").is_file()), None)


def placeholder_ids(codec: Codec) -> tuple[int, ...]:
    added = codec.tokenizer.get_added_tokens_decoder()
    return tuple(index for index, token in added.items() if PLACEHOLDER.fullmatch(token.content.strip()))


def rewrite_prompt(prompt: str, codec: Codec, folder: Path) -> str:
    """The prompt as the training text of the model in `folder` would have had it."""
    if not (prompt and placeholder_ids(codec)):
        return prompt
    if (folder / LEXICON).is_file():
        return Lexicon.load(folder / LEXICON).rewrite(prompt)
    if (run := run_of(folder)) and (shards := find_shards(run)) and (shards.folder / LEXICON).is_file():
        return Lexicon.load(shards.folder / LEXICON).rewrite(prompt)
    raise UserError(f"This model has a lexicon, which prompts need. Copy {LEXICON} from its shards into {folder}.")
