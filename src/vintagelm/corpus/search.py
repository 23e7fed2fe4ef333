"""A fast first look for patterns that few paragraphs hold."""

import re

import pyarrow as pa
import pyarrow.compute as pc

SHORT = 5000  # characters, which `re` searches in less time than Arrow takes to compile a pattern


def matching(texts: list[str], pattern: re.Pattern[str]) -> list[int]:
    """Indices of the texts that `pattern` is found in. Arrow's RE2 is far faster than `re`, but has no look-around."""
    if sum(map(len, texts)) < SHORT:
        return [index for index, text in enumerate(texts) if pattern.search(text)]
    array = pa.array(texts, pa.large_string())
    return pc.indices_nonzero(pc.match_substring_regex(array, pattern.pattern)).to_pylist()
