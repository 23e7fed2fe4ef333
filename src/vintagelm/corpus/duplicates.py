"""Editions and copies of one work, found by MinHash."""

from collections import defaultdict

import numpy as np
import xxhash
from rensa import RMinHash

SLOTS = 256
COPY = 0.5  # the share of a document's shingles in a better one that makes it a duplicate
OVERLAP = 0.2  # the share that keeps both documents out of validation
FEWEST_MATCHES = 12  # slots; fewer happen by chance
# Spaces and punctuation, curly quotes and dashes among them, differ between editions and scans of one text.
IGNORED = bytes(byte for byte in range(128) if not chr(byte).isalnum()) + "‘’“”–—…".encode()
MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def sign(text: str) -> tuple[int, bytes]:
    """How many shingles a text has, and their signature. A shingle is 24 letters that start at e, m or u."""
    letters = text.encode().translate(None, IGNORED).lower()
    starts = np.flatnonzero(np.frombuffer(letters, np.uint8)[:-23] & 7 == 5)
    if len(starts) < 8:  # too short to be nearly anything: only an exact copy matches
        hashes = np.array([xxhash.xxh3_64_intdigest(letters or text.encode())], np.uint64)
    else:
        eights = np.ndarray(len(letters) - 7, "<u8", letters, strides=(1,))
        hashes = np.zeros(len(starts), np.uint64)
        for step, mixer in enumerate(MIXERS):
            hashes = (hashes ^ (hashes >> np.uint64(29)) ^ eights[starts + 8 * step]) * mixer
        hashes.sort()
        hashes = hashes[np.r_[True, hashes[1:] != hashes[:-1]]]
    digest = RMinHash.digest_matrix_from_flat_token_hashes(hashes, [0, len(hashes)], SLOTS, 0).to_rows()[0]
    return len(hashes), np.array(digest, "<u4").tobytes()


def find_duplicates(signatures: np.ndarray, shingles: np.ndarray) -> tuple[dict[int, tuple[int, float]], set[int]]:
    """For documents in order of preference: each duplicate's original and the share of it that is found there, and
    the documents that stay although they share much text with another.
    """
    related: dict[int, list[tuple[int, float]]] = defaultdict(list)
    candidates = _candidates(signatures)
    for start in range(0, len(candidates), 1 << 14):
        better, worse = np.divmod(candidates[start : start + (1 << 14)], len(signatures))
        matches = (signatures[better] == signatures[worse]).sum(axis=1)
        common = matches / (SLOTS + matches) * (shingles[better] + shingles[worse])  # from the Jaccard index
        close = (matches >= FEWEST_MATCHES) & (common >= OVERLAP * np.minimum(shingles[better], shingles[worse]))
        for first, second, shared in zip(better[close], worse[close], common[close], strict=True):
            related[int(second)].append((int(first), min(shared / shingles[second], 1.0)))
    duplicates: dict[int, tuple[int, float]] = {}
    overlapping: set[int] = set()
    for document, others in sorted(related.items()):
        originals = [(other, share) for other, share in others if other not in duplicates]
        original, share = max(originals, key=lambda pair: pair[1], default=(0, 0.0))
        if share >= COPY:
            duplicates[document] = original, share
        elif originals:
            overlapping.update([document, *(other for other, _ in originals)])
    return duplicates, overlapping


def _candidates(signatures: np.ndarray) -> np.ndarray:
    """Pairs that agree in a band of two slots, as `better * count + worse`.

    Each document is paired with the best and the nearest of its bucket, so a thousand copies make no million pairs.
    """
    count, pairs = len(signatures), [np.empty(0, np.int64)]
    for band in signatures.view(np.uint64).T:
        order = np.argsort(band, kind="stable")
        values = band[order]
        later = np.flatnonzero(values[1:] == values[:-1]) + 1
        pairs += [order[other] * count + order[later] for other in (later - 1, np.searchsorted(values, values[later]))]
        if len(pairs) > 32:
            pairs = [np.unique(np.concatenate(pairs))]
    return np.unique(np.concatenate(pairs))
