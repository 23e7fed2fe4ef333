"""Text to shards: corpus, lexicon, tokenizer, packed tokens. Each is made once and found again by its fingerprint."""

import logging
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from vintagelm.corpus.build import build_corpus
from vintagelm.corpus.card import CARD, add_tokens_to_card
from vintagelm.corpus.config import CorpusConfig
from vintagelm.errors import require
from vintagelm.files import file_digest, fingerprint, write_text
from vintagelm.lexicon.config import LEXICON, STATS, LexiconConfig
from vintagelm.tokens.shards import MANIFEST, TOKENIZER, VERSION, Shards
from vintagelm.tokens.tokenizer import Codec, TokenizerConfig, make_codec

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class DataConfig(CorpusConfig):
    weights: dict[str, float] = field(default_factory=dict)  # passes per epoch by source; 1 where not given
    prepared: str | None = None  # a folder of shards, to train without the text
    lexicon: LexiconConfig | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for source, weight in self.weights.items():
            require(0 <= weight <= 1000, f"data.weights.{source} must be between 0 and 1000, not {weight}.")

    def _require_text(self) -> None:
        if not self.prepared:
            super()._require_text()


def prepare(data: DataConfig, tokenizer: TokenizerConfig, data_dir: Path) -> Shards:
    if data.prepared:
        return Shards(Path(data.prepared).expanduser())
    settings = asdict(tokenizer)
    if tokenizer.path:
        path = Path(tokenizer.path).expanduser()
        Codec.load(path, tokenizer.end_token)  # a bad file is refused before the corpus is built
        settings = {"file": file_digest(path), "end_token": tokenizer.end_token}

    data_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(data_dir / ".lock"):  # of jobs that start together, one prepares and the others wait
        corpus = build_corpus(data, data_dir)
        rewritten = _constrain(corpus, data)
        folder = (rewritten or corpus) / f"tokens-{fingerprint(VERSION, settings)}"
        if not (folder / MANIFEST).exists():
            _tokenize(sorted((folder.parent / "documents").glob("*.parquet")), tokenizer, folder, rewritten)
        shards = Shards(folder)
        if not rewritten and not (folder / CARD).exists():
            tokens: Counter[str] = Counter()
            for shard in shards.shards:
                tokens[shard.source] += shard.tokens
            add_tokens_to_card(corpus, tokens, copy=folder / CARD)  # the copy travels with the shards
            log.info("The data card is %s.", corpus / CARD)
    return shards


def _constrain(corpus: Path, data: DataConfig) -> Path | None:
    if not data.lexicon:
        return None
    from vintagelm.lexicon.stage import constrain

    return constrain(corpus, data.lexicon, data.workers)


def _tokenize(documents: list[Path], tokenizer: TokenizerConfig, folder: Path, rewritten: Path | None) -> None:
    from vintagelm.lexicon.tokenizer import constrained_codec
    from vintagelm.tokens.writer import write_shards

    if not (folder / TOKENIZER).exists():
        log.info(f"Using the tokenizer {tokenizer.path}." if tokenizer.path else "Making the tokenizer.")
        codec = constrained_codec(tokenizer, documents, rewritten) if rewritten else make_codec(tokenizer, documents)
        write_text(folder / TOKENIZER, codec.tokenizer.to_str())
    if rewritten:  # these travel with the shards
        for path in (rewritten / LEXICON, rewritten / STATS, rewritten.parent / CARD):
            write_text(folder / path.name, path.read_text("utf-8"))
    log.info("Tokenizing into %s.", folder)
    write_shards(documents, Codec.load(folder / TOKENIZER, tokenizer.end_token), folder)
