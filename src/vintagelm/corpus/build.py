"""Raw text in, a folder of documents out."""

from dataclasses import fields
from pathlib import Path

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
    settings = {key.name: getattr(config, key.name) for key in fields(CorpusConfig) if key.name not in INCIDENTAL}
    digests = content_digests(inputs, config, data_dir)
    folder = data_dir / f"corpus-{fingerprint(VERSION, RULES, settings, config.hub_name, digests)}"
    if (folder / MANIFEST).exists():
        read_json(folder / MANIFEST, VERSION)
    else:
        from vintagelm.corpus.assemble import assemble

        assemble(config, inputs, folder, {"rules": RULES, "settings": settings})
    return folder


def is_outdated(folder: Path) -> bool:
    """Whether this is a corpus that was built by earlier rules. The first release did not record its own."""
    built = folder.name.startswith("corpus-") and (folder / MANIFEST).is_file()
    return built and read_json(folder / MANIFEST, VERSION).get("rules", 0) < RULES
