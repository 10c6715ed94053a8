"""The error for a user's mistake."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A wrong file, setting or argument. Commands print it without a traceback."""


# What a wrong setting raises inside another library.
SETTING_ERRORS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    TypeError,
    ValueError,
)


def cause_of(error: BaseException) -> str:
    """Return the type and the first line of another library's error."""
    return f"{type(error).__name__}: {error}".splitlines()[0][:300].removesuffix(": ")


@contextmanager
def running_config(part: str) -> Iterator[None]:
    """Name the part whose settings fail only when it runs."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # The subclasses of `RuntimeError` include a GPU's own failures, which no setting causes.
        if not isinstance(error, SETTING_ERRORS) and type(error) is not RuntimeError:
            raise
        raise InputError(f"{part} cannot run as it is configured ({cause_of(error)})") from error
