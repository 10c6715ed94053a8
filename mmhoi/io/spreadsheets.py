"""CSV rows that are safe from formula injection."""

import csv
import io
from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_row(cells: Iterable[str | float | None]) -> str:
    """Return one row. Text that a spreadsheet would run as a formula gets an apostrophe."""
    row = io.StringIO()
    csv.writer(row).writerow(
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
        for cell in cells
    )
    return row.getvalue()
