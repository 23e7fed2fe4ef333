"""Fitting a tokenizer, and using one so that text never turns into a control token."""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from vintagelm.errors import UserError, require, require_positive

END_OF_TEXT = "<|endoftext|>"
UNKNOWN = "<|unknown|>"
KNOWN_END_TOKENS = (END_OF_TEXT, "<|end_of_text|>", "</s>", "<eos>")

# Llama 3's pattern, exactly: llama.cpp can only run a tokenizer whose pattern it has built in.
SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SAMPLE_PIECE = 10_000  # characters; also caps the longest "word" that fitting can meet


@dataclass(frozen=True, kw_only=True)
class TokenizerConfig:
    kind: Literal["bpe", "char"] = "bpe"
    vocab_size: int = 32_000
    path: str | None = None  # an existing tokenizer.json, used instead of fitting one
    end_token: str | None = None  # its token between documents, if that has an unusual name
    sample_characters: int = 1_000_000_000

    def __post_init__(self) -> None:
        require_positive(self, "tokenizer", "vocab_size", "sample_characters")
        require(
            self.path or self.kind == "char" or self.vocab_size > 256,
            f"tokenizer.vocab_size={self.vocab_size} has no room for the 256 bytes and the end-of-text token. "
            "Raise it, or use tokenizer.kind=char.",
        )


class Codec:
    """A tokenizer together with the token that ends a document."""

    def __init__(self, tokenizer: Tokenizer, end_token: str | int | None = None) -> None:
        if isinstance(end_token, int):
            end_token = tokenizer.id_to_token(end_token)
        self.tokenizer = tokenizer
        tokenizer.encode_special_tokens = True  # not stored in the file, so set after every load
        tokenizer.no_truncation()
        tokenizer.no_padding()
        vocabulary = tokenizer.get_vocab()
        names = [name for name in ([end_token] if end_token else KNOWN_END_TOKENS) if name in vocabulary]
        require(names, "The tokenizer has no end-of-text token by that name. Name its own with tokenizer.end_token.")
        self.end_token = names[0]
        self.end_id: int = vocabulary[self.end_token]
        self.size: int = max(vocabulary.values()) + 1

    @classmethod
    def load(cls, path: Path, end_token: str | int | None = None) -> "Codec":
        require(path.is_file(), f"{path} is not a file. tokenizer.path must name a tokenizer.json.")
        data = path.read_bytes()
        try:
            tokenizer = Tokenizer.from_str(data.decode(json.detect_encoding(data)))
        except Exception as error:  # tokenizers raises nothing narrower
            raise UserError(f"{path} is not a tokenizer.json: {error}") from error
        return cls(tokenizer, end_token)

    def encode(self, text: str) -> list[int]:
        return self.encode_batch([text])[0]

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        return [each.ids for each in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=False)


def bulk_encoder(codec: Codec) -> Callable[[Sequence[str]], Sequence[Any]]:
    """`codec.encode_batch` for a whole corpus. It remembers every word it meets, so make a new one now and then.

    For the BPE that is fitted here, gigatoken gives the same ids many times faster. Any other tokenizer may use
    features that it lacks.
    """
    description, own = json.loads(codec.tokenizer.to_str()), json.loads(_empty_bpe().to_str())
    if not (
        all(description[step] == own[step] for step in ("normalizer", "pre_tokenizer"))
        and description["model"] | {"vocab": {}, "merges": []} == own["model"]
        and all(token["special"] for token in description["added_tokens"])
    ):
        return codec.encode_batch
    import gigatoken

    # Without added tokens, text that spells one stays text.
    fast = gigatoken.Tokenizer.from_json(json.dumps(description | {"normalizer": None, "added_tokens": []}))
    return lambda texts: [fast.encode(f" {text}" if text else "") for text in texts]


def make_codec(config: TokenizerConfig, documents: Sequence[Path]) -> Codec:
    """The configured tokenizer, fitted on the training split of these Parquet files where it needs fitting."""
    if config.path:
        return Codec.load(Path(config.path).expanduser(), config.end_token)
    fit = fit_characters if config.kind == "char" else fit_bpe
    return Codec(fit(training_sample(documents, config.sample_characters), config.vocab_size))


def training_sample(documents: Sequence[Path], characters: int) -> Iterator[str]:
    """Pieces of the training split, drawn evenly from all of it, about `characters` in all."""
    total = sum(len(text) for text in _training_texts(documents))
    draw = random.Random(0)
    for text in _training_texts(documents):
        for start in range(0, len(text), SAMPLE_PIECE):
            if draw.random() * total < max(characters, 10 * SAMPLE_PIECE):
                yield text[start : start + SAMPLE_PIECE]


def _training_texts(documents: Sequence[Path]) -> Iterator[str]:
    import pyarrow.parquet as pq

    for path in documents:
        for batch in pq.ParquetFile(path).iter_batches(batch_size=16, columns=["split", "text"]):
            yield from (row["text"] for row in batch.to_pylist() if row["split"] == "train")


def _empty_bpe() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    # One space before the whole text, so that its first word is spelt like any other; decoding takes it off again.
    tokenizer.normalizer = normalizers.Prepend(" ")
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(SPLIT_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


def fit_bpe(texts: Iterator[str], vocab_size: int, prefix_space: bool = True) -> Tokenizer:
    tokenizer = _empty_bpe()
    if not prefix_space:
        tokenizer.normalizer, tokenizer.decoder = None, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=[END_OF_TEXT],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def fit_characters(texts: Iterator[str], vocab_size: int) -> Tokenizer:
    """One token for each of the commonest characters: a BPE model without merges."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(text)
    tokens = [END_OF_TEXT, UNKNOWN, *sorted(character for character, _ in counts.most_common(vocab_size - 2))]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, [], unk_token=UNKNOWN))
    tokenizer.add_special_tokens([END_OF_TEXT, UNKNOWN])
    tokenizer.decoder = decoders.Fuse()
    return tokenizer
