"""Which documents of a source are held out for validation."""

import numpy as np

MIN_CHARACTERS = 20_000  # a few thousand tokens, below which a validation loss is noise


def hold_out(keys: np.ndarray, sizes: np.ndarray, free: np.ndarray, share: float) -> np.ndarray:
    """How many characters at the end of each document are for validation: as a rule, all or none.

    A document is held out when its key is in the lowest `share` of all keys, whatever else is in the corpus. Where
    that gives too little, the next keys are taken; where every document is too large to spare, the end of one is.
    Only `free` documents are held out whole, and copies, which have one key, stay together.
    """
    total = int(sizes.sum())
    least = max(share / 2 * total, min(MIN_CHARACTERS, total / 20))
    most = max(0.1, 2 * share) * total
    distinct, group = np.unique(keys, return_inverse=True)
    weights = np.bincount(group, np.where(free, sizes, np.inf))
    chosen, held = np.zeros(len(distinct), bool), 0.0
    for index, key in enumerate(distinct):
        if key >= share * 2**64 and held >= least:
            break
        if held + weights[index] <= most:
            chosen[index] = True
            held += weights[index]
    tails = np.where(chosen[group], sizes, 0)
    if held < least:
        largest = np.argmax(sizes - tails)
        tails[largest] = min(round(max(least, share * total) - held), sizes[largest] // 2)
    return tails
