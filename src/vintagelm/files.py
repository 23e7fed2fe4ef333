"""Files that appear whole or not at all, and say which format they are in."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from vintagelm.errors import UserError, require


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder at; it becomes `target` once it is safely on disk.

    The hidden name is fixed, so the next attempt clears what a kill left. One writer per target at a time.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    _remove(partial)
    try:
        yield partial
        for path in [*partial.rglob("*"), partial]:
            fsync(path)
        partial.replace(target)
        fsync(target.parent)
    finally:
        _remove(partial)


def fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write_text(target: Path, text: str) -> None:
    with atomic(target) as partial:
        partial.write_text(text, "utf-8", "backslashreplace")  # for a file name in it that is not UTF-8


def write_json(target: Path, content: dict[str, Any], version: int) -> None:
    write_text(target, json.dumps({"version": version, **content}, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """What `write_json` stored, without its version, which must not be newer than `version`."""
    try:
        content = json.loads(path.read_bytes())
        found = content.pop("version")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged or was not written by vintagelm ({error}).") from error
    check_version(path, found, version)
    return content


def check_version(path: Path, found: int, supported: int) -> None:
    require(found <= supported, f"{path} has format version {found}, newer than {supported}. Upgrade vintagelm.")


def fingerprint(*settings: Any) -> str:
    """A short, stable name for JSON-like values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(settings, sort_keys=True, default=str).encode())[:12]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
