"""What the user should know although nothing failed."""

import sys


def notify(message: str) -> None:
    """Print one line to standard error, apart from the results."""
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Escape control characters, which in a name would steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
