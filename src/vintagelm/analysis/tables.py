"""Results as tables, for the terminal and the report alike."""

from typing import Any

Table = list[dict[str, Any]]  # rows with the same keys


def number(value: Any) -> str:
    """Counts in full, and measurements to four figures."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def rounded(value: float, figures: int) -> float:
    return float(f"{value:.{figures}g}")


def text_table(rows: Table) -> str:
    cells = [list(rows[0]), *([number(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
