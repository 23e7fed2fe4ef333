"""Fetching the sources' published files."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from vintagelm.corpus.config import CorpusConfig, Download
from vintagelm.corpus.inputs import UNFINISHED, source_folder
from vintagelm.errors import UserError, require
from vintagelm.files import fingerprint, fsync
from vintagelm.progress import progress

log = logging.getLogger(__name__)
TIMEOUT = 60
ATTEMPTS = 5  # that bring no new bytes
RETRY = Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))


def download_sources(names: list[str], config: CorpusConfig) -> None:
    """Fetch what these sources lack. Every address is tried, and the size told, before any of it is fetched."""
    wanted: dict[Path, Download] = {}
    for name in names:
        folder = source_folder(name, config)
        require(config.downloads.get(name), f"{folder} does not hold {name}, and data.downloads has no address for it.")
        wanted |= {folder / entry.file: entry for entry in config.downloads[name] if not (folder / entry.file).exists()}
    by_hand = [_by_hand(target, entry) for target, entry in wanted.items() if not entry.url]
    require(
        not by_hand,
        f"{config.raw} lacks {', '.join(names)}, and not all of it can be fetched for you. {' '.join(by_hand)} "
        "Or leave a source out of data.sources.",
    )
    # From here on a folder counts only when it is whole, even if an error has one of its files fetched by hand.
    markers = [source_folder(name, config) / UNFINISHED for name in names]
    for marker in markers:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    with requests.Session() as session:
        session.headers["Accept-Encoding"] = "identity"  # lengths and ranges must count the file's own bytes
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        remote = {}
        for target, entry in wanted.items():
            with _explained(target, entry):
                remote[target] = _probe(session, entry)
        total = sum(size or 0 for size, _ in remote.values())
        log.info("Fetching %d files, %s, into %s.", len(wanted), tqdm.format_sizeof(total, "B"), config.raw)
        for target, entry in wanted.items():
            with _explained(target, entry):
                _fetch(session, entry, target, *remote[target])
    for marker in markers:
        marker.unlink(missing_ok=True)


@contextmanager
def _explained(target: Path, entry: Download) -> Iterator[None]:
    try:
        yield
    except OSError as error:  # requests' errors are OSErrors too
        raise UserError(
            f"Cannot fetch {target.name}: {error}. Run the command again to go on. Or: {_by_hand(target, entry)} "
            f"Or, to make do with the files that are there, delete {target.parent / UNFINISHED}."
        ) from error


def _by_hand(target: Path, entry: Download) -> str:
    return f"Download {entry.file} from {entry.page or entry.url} and save it as {target.absolute()}."


def _probe(session: requests.Session, entry: Download) -> tuple[int | None, str]:
    """The file's size and what identifies its version. A GET, because signed addresses may refuse a HEAD."""
    with session.get(entry.url or "", stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        headers = response.headers
    if "text/html" in headers.get("Content-Type", ""):
        raise OSError("the address gives a web page, so the file has moved or needs a browser")
    size = int(headers["Content-Length"]) if "Content-Length" in headers else None
    etag = headers.get("ETag", "")
    return size, etag if etag.startswith('"') else headers.get("Last-Modified", "")


def _fetch(session: requests.Session, entry: Download, target: Path, size: int | None, version: str) -> None:
    # Gutenberg's archive changes every week: the start of one version must never be joined to the end of another.
    partial = target.with_name(f".{target.name}.{fingerprint(size, version)}.partial")
    for stale in set(target.parent.glob(f".{target.name}.*.partial")) - {partial}:
        stale.unlink()
    partial.touch()
    if (size or 0) - partial.stat().st_size > shutil.disk_usage(partial).free:
        raise OSError("the disk is too full")
    failures = 0
    while (have := partial.stat().st_size) != size:
        try:
            _append(session, entry, partial, size, version)
            break
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            failures += partial.stat().st_size <= have
            if failures >= ATTEMPTS:
                raise
    with partial.open("rb") as file:
        wrong = entry.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != entry.sha256.lower()
    if wrong or size not in (None, partial.stat().st_size):
        partial.unlink()
        raise OSError("what arrived has the wrong length or checksum")
    fsync(partial)
    partial.replace(target)


def _append(session: requests.Session, entry: Download, partial: Path, size: int | None, version: str) -> None:
    have = partial.stat().st_size
    headers = {"Range": f"bytes={have}-", **({"If-Range": version} if version else {})} if have and size else {}
    with session.get(entry.url or "", headers=headers, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        have = have if response.status_code == requests.codes.partial_content else 0
        bar = progress(entry.file, total=size, initial=have, unit="B", unit_scale=True)
        with partial.open("ab" if have else "wb") as file, bar:
            for block in response.iter_content(1 << 16):
                bar.update(file.write(block))
