"""The error for a user's mistake."""


class InputError(ValueError):
    """A wrong file, setting or argument. Commands print it without a traceback."""
