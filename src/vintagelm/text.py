"""Text out of the bytes that people save."""

import io
import unicodedata
from pathlib import Path

import charset_normalizer

from vintagelm.errors import UserError, require


def encoding_of(name: str, data: bytes) -> str:
    unreadable = f"{name} is binary, or text in an unknown encoding. Remove it, or save it as UTF-8."
    try:
        # Not left to the guess below, which takes UTF-8 that is full of capitals or formulas for Windows-1252.
        text, encoding = data.decode(), "utf_8_sig"
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        require(data[: error.start].isascii(), f"{name} is UTF-8 up to line {line}, and then is not. Mend that line.")
        match = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_16", "utf_32", "cp1252"], preemptive_behaviour=False
        ).best()
        if match is None:
            raise UserError(unreadable) from error
        text, encoding = str(match), match.encoding
    require("\0" not in text, unreadable)
    return encoding


def decode(name: str, data: bytes) -> str:
    """Text without a byte-order mark, its lines ended by LF."""
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(name, data)).read()


def read_text(path: Path, megabytes: int) -> str:
    """A small file that a person wrote. Accents are joined to their letters, which macOS may store apart."""
    with path.expanduser().open("rb") as file:
        data = file.read((megabytes << 20) + 1)
    require(len(data) <= megabytes << 20, f"{path} is larger than {megabytes} MB.")
    return unicodedata.normalize("NFC", decode(str(path), data))
