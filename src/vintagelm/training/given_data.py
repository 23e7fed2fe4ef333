"""Shards or a tokenizer that were made elsewhere, held against what the settings ask for."""

import logging
from dataclasses import replace
from pathlib import Path

from vintagelm.corpus.card import cutoff_on_card
from vintagelm.corpus.sources import SOURCES
from vintagelm.errors import require
from vintagelm.lexicon.config import LEXICON
from vintagelm.prepare import DataConfig
from vintagelm.tokens.shards import Shards
from vintagelm.tokens.tokenizer import Codec
from vintagelm.training.config import Config
from vintagelm.training.job import embedding_rows
from vintagelm.training.run import Run

log = logging.getLogger(__name__)


def check_given_data(configs: list[Config]) -> None:
    notes = []
    for config in configs:
        if Run(config.run_path).started():
            continue
        if config.data.prepared:
            shards = Shards(Path(config.data.prepared).expanduser())
            _require_as_asked(config.data, shards)
            notes.append(_vocabulary_note(config, "data.prepared", shards.vocab_size))
        elif config.tokenizer.path and not config.init_from:
            codec = Codec.load(Path(config.tokenizer.path).expanduser(), config.tokenizer.end_token)
            notes.append(_vocabulary_note(config, "tokenizer.path", codec.size))
    for note in filter(None, dict.fromkeys(notes)):
        log.info(note)


def _require_as_asked(data: DataConfig, shards: Shards) -> None:
    """Nothing is filtered after `prepare`, so a limit on the text that the shards lack would pass unnoticed."""

    def need(condition: object, fault: str, setting: str) -> None:
        require(condition, f"The shards in {shards.folder} {fault}. Prepare them again, or train with {setting}.")

    if data.cutoff:
        built = cutoff_on_card(shards.folder)
        fault = f"have {f'the cutoff {built}' if built else 'no cutoff'}, and data.cutoff is {data.cutoff}"
        need(built and built <= data.cutoff, fault, f"data.cutoff={built or 'null'}")
    if data.commercial:
        for source in {shard.source for shard in shards.shards if data.weights.get(shard.source, 1)} & set(SOURCES):
            fault = f"hold {source}, which data.commercial=true excludes"
            need(SOURCES[source].commercial, fault, f"+data.weights.{source}=0")
    if data.lexicon:
        need((shards.folder / LEXICON).is_file(), "were not rewritten in a lexicon", "data.lexicon=null")


def _vocabulary_note(config: Config, setting: str, tokens: int) -> str | None:
    asked = config.model
    model = replace(asked, vocab_size=embedding_rows(asked.vocab_size, tokens))
    if config.init_from or model == asked:
        return None
    return (
        f"{setting} has a vocabulary of {tokens:,}, which replaces model.vocab_size={asked.vocab_size}: "
        f"the model has {model.parameters:,} parameters, not {asked.parameters:,}."
    )
