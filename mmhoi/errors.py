"""The one error that is the user's to mend."""


class InputError(ValueError):
    """A wrong file, setting or argument. Commands print it without a traceback."""
