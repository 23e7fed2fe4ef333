"""Numbers on the command line."""

SUFFIXES = {"k": "e3", "m": "e6", "b": "e9", "t": "e12"}


def positive_number(text: str) -> float:
    """As in 2.5, 3e18 or 7.5B. argparse puts this function's name in its message."""
    value = float(text[:-1] + SUFFIXES.get(text[-1:].lower(), text[-1:]))
    if not 1e-9 <= value <= 1e30:
        raise ValueError(text)
    return value
