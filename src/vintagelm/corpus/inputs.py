"""Which files a build reads, and a name for their content."""

import logging
import os
import re
from importlib.util import find_spec
from pathlib import Path

from vintagelm.corpus.config import HUB_PREFIX, CorpusConfig
from vintagelm.corpus.sources import ARCHIVE, OWN, SOURCES
from vintagelm.errors import require
from vintagelm.files import file_digest, read_json, write_json

log = logging.getLogger(__name__)
OWN_FORMATS = r"\.(txt|text|md|markdown|jsonl|ndjson|parquet)"
UNFINISHED = ".downloading"  # marks a source's folder until every file has arrived
# By these files, the folders that vintagelm wrote are known: a run, an export and a comparison.
OUTPUTS = [{"config.yaml", "data.json"}, {"config.json", "snapshot.json"}, {"key.json", "samples.jsonl"}]


def find_inputs(config: CorpusConfig, data_dir: Path) -> dict[str, list[Path]]:
    """The files of each source, after fetching the sources that are absent."""
    inputs = {}
    if OWN in config.chosen:
        inputs[OWN] = [] if config.hub_name else _own_files(Path(config.path or "").expanduser(), data_dir)
    if "pydoc" in config.chosen:
        inputs["pydoc"] = [Path(find_spec("pydoc_data.topics").origin)]  # type: ignore[arg-type, union-attr]
    archives = [name for name in config.chosen if name not in inputs]
    if absent := [name for name in archives if not _source_files(name, config)]:
        from vintagelm.corpus.download import download_sources

        download_sources(absent, config)
    for name in archives:
        inputs[name] = _source_files(name, config)
        require(inputs[name], f"{source_folder(name, config)} does not hold the files of {name}. See docs/corpus.md.")
    return {name: inputs[name] for name in config.chosen}


def not_present(name: str, files: list[Path], config: CorpusConfig) -> list[str]:
    """The published files that a source's folder lacks."""
    stems = {file.name.split(".")[0].lower() for file in files}
    published = [entry.file for entry in config.downloads.get(name, ())]
    absent = [file for file in published if file.split(".")[0].lower() not in stems]
    return absent if absent != published else []  # unpacked files have other names, and cannot be counted


def source_folder(name: str, config: CorpusConfig) -> Path:
    return Path(config.raw or "").expanduser() / name


def own_name(path: Path, config: CorpusConfig) -> str:
    root = Path(config.path or "").expanduser()
    return path.name if path == root else path.relative_to(root).as_posix()


def _files_under(root: Path, *skip: Path) -> list[Path]:
    """Without vintagelm's own output, which lies among the user's text when data.path is `.` or `data`."""
    seen, files = {folder.resolve() for folder in skip}, []
    for parent, folders, names in os.walk(root, followlinks=True):
        place = Path(parent).resolve()
        if Path(parent) != root and (place in seen or _is_output(place, set(names))):
            folders.clear()
            continue
        seen.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def _is_output(folder: Path, names: set[str]) -> bool:
    return bool(re.fullmatch(r"corpus-[0-9a-f]{12}", folder.name)) or any(marks <= names for marks in OUTPUTS)


def _source_files(name: str, config: CorpusConfig) -> list[Path]:
    """Nothing, if the folder lacks a kind of file that the source needs, or a download into it is unfinished."""
    folder = source_folder(name, config)
    present = _files_under(folder)
    groups = [[file for file in present if re.fullmatch(pattern, file.name, re.I)] for pattern in SOURCES[name].files]
    files = [file for group in groups for file in group]
    unfinished = (folder / UNFINISHED).exists() and not_present(name, files, config)
    return files if all(groups) and not unfinished else []


def _own_files(root: Path, data_dir: Path) -> list[Path]:
    require(
        root.exists(),
        f"data.path={root} does not exist. Give a file, a folder, or a data set as {HUB_PREFIX}datasets/OWNER/NAME.",
    )
    files = _files_under(root, data_dir, data_dir / "compiled") if root.is_dir() else [root]
    known = re.compile(f"({OWN_FORMATS}|{ARCHIVE})$", re.IGNORECASE)
    usable = [file for file in files if known.search(file.name)]
    require(usable, f"data.path={root} has no .txt, .md, .jsonl or .parquet file. Convert or rename your text.")
    if others := [file.name for file in files if not known.search(file.name)]:
        log.info("Files in data.path that are not text are passed over: %d, such as %s.", len(others), others[0])
    for file in usable:
        require(file.is_file() and os.access(file, os.R_OK), f"Cannot read {file}. Check its permissions or link.")
    return usable


def content_digests(inputs: dict[str, list[Path]], config: CorpusConfig, data_dir: Path) -> list[tuple[str, str, str]]:
    """Source, name and digest of each file. A file is read again only when its size or times have changed."""
    store = data_dir / "digests.json"
    known = read_json(store, 1)["files"] if store.exists() else {}
    digests, changed = [], False
    for source, files in inputs.items():
        for file in files:
            status, place = file.stat(), str(file.absolute())
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            if known.get(place, [])[:3] != stamp:
                known[place], changed = [*stamp, file_digest(file)], True
            digests.append((source, own_name(file, config) if source == OWN else file.name, known[place][3]))
    if changed:
        write_json(store, {"files": known}, 1)
    return digests
