"""Messages to the user that are not errors."""

import sys
from contextlib import suppress


def notify(message: str) -> None:
    """Print one line to standard error, so that it does not mix with the results."""
    with suppress(OSError):  # The terminal has closed, and the files must still be finished.
        print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Escape control characters, so that a file or class name cannot control the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
