"""Raw text in, a folder of documents out."""

from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vintagelm.corpus.card import MANIFEST, VERSION
from vintagelm.corpus.config import CorpusConfig
from vintagelm.corpus.inputs import content_digests, find_inputs
from vintagelm.files import fingerprint, read_json

RULES = 6  # raise it when the same input would give other documents
# Where the files lie and who does the work change nothing in the result.
INCIDENTAL = {"path", "raw", "sources", "commercial", "downloads", "workers", "nodes", "slurm"}


def build_corpus(config: CorpusConfig, data_dir: Path) -> Path:
    """Build the corpus, finish an interrupted build, or find the finished one. One caller per `data_dir` at a time."""
    inputs = find_inputs(config, data_dir)
    folder = data_dir / _name(config, inputs, data_dir)
    if (folder / MANIFEST).exists():
        read_json(folder / MANIFEST, VERSION)
    else:
        from vintagelm.corpus.assemble import assemble

        assemble(config, inputs, folder, {"rules": RULES, "settings": _settings(config)})
    return folder


def is_outdated(folder: Path, config: CorpusConfig) -> bool:
    """Whether this is a corpus that was built by earlier rules, or from the built-in text of another Python."""
    if not folder.name.startswith("corpus-") or not (folder / MANIFEST).is_file():
        return False
    if config.chosen == ["pydoc"]:
        with TemporaryDirectory() as scratch:  # data_dir may be written only under its lock
            return folder.name != _name(config, find_inputs(config, Path(scratch)), Path(scratch))
    return read_json(folder / MANIFEST, VERSION).get("rules", 0) < RULES  # the first release did not record its own


def _name(config: CorpusConfig, inputs: dict[str, list[Path]], data_dir: Path) -> str:
    digests = content_digests(inputs, config, data_dir)
    return f"corpus-{fingerprint(VERSION, RULES, _settings(config), config.hub_name, digests)}"


def _settings(config: CorpusConfig) -> dict[str, Any]:
    return {key.name: getattr(config, key.name) for key in fields(CorpusConfig) if key.name not in INCIDENTAL}
