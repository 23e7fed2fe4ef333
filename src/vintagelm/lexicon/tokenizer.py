"""A tokenizer in which each placeholder is one token."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tokenizers import AddedToken

from vintagelm.errors import require
from vintagelm.lexicon.config import LEXICON
from vintagelm.lexicon.rewriting import Lexicon
from vintagelm.lexicon.words import PLACEHOLDER
from vintagelm.tokens.tokenizer import Codec, TokenizerConfig, fit_bpe, fit_characters, make_codec, training_sample

SPACED_PLACEHOLDER = re.compile(f" ?{PLACEHOLDER.pattern}")


def constrained_codec(config: TokenizerConfig, documents: Sequence[Path], folder: Path) -> Codec:
    lexicon = Lexicon.load(folder / LEXICON)
    # Like any word, a placeholder takes the space before it. Masked, it then leaves no stray space to be continued.
    tokens = [space + placeholder for placeholder in lexicon.placeholders for space in (" ", "")]
    if config.path:
        tokenizer = make_codec(config, documents).tokenizer
    else:
        texts = training_sample(documents, config.sample_characters)
        between = (piece for text in texts for piece in SPACED_PLACEHOLDER.split(text))
        # A prefix space would also be put after every placeholder.
        fit = fit_characters if config.kind == "char" else partial(fit_bpe, prefix_space=False)
        tokenizer = fit(between, max(config.vocab_size - len(tokens), 2))
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in tokens])
    codec, probe = Codec(tokenizer, config.end_token if config.path else None), "a".join(tokens[:2])
    require(
        not config.path or codec.decode(codec.encode(probe)) == probe,
        f"tokenizer.path={config.path} changes the spaces around placeholders. Leave it out, to have one fitted.",
    )
    return codec
