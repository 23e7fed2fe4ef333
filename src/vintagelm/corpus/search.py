"""A fast first look for patterns that few paragraphs hold."""

import re

import pyarrow as pa
import pyarrow.compute as pc


def matching(texts: list[str] | pa.Array, pattern: re.Pattern[str]) -> list[int]:
    """Indices of the texts that `pattern` is found in. Arrow's RE2 is far faster than `re`, but has no look-around."""
    array = pa.array(texts, pa.large_string()) if isinstance(texts, list) else texts
    return pc.indices_nonzero(pc.match_substring_regex(array, pattern.pattern)).to_pylist()
