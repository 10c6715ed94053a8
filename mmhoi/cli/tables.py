"""Tables for the terminal. A user's names are never read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mmhoi.notices import printable

Cell = str | int | float | None
_UNWRAPPED = 10_000  # Columns, for output that goes to a file or a pipe.


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print names on the left, then counts, and percentages to two places."""
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        table.add_column(Text(header), justify="right" if number else "left", overflow="fold")
    for row in rows:
        encoded = (_text(cell).encode(console.encoding, "backslashreplace") for cell in row)
        table.add_row(*(Text(cell.decode(console.encoding)) for cell in encoded))
    console.print()
    console.print(table)


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return printable(cell)
    if cell is None:
        return "-"
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.2f}"
