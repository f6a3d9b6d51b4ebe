"""The exceptions that stand for a fault that the user can mend."""


class InputError(ValueError):
    """An error in the user's input. The message names the file, line or key, and says how to fix it."""


class DiskFullError(InputError):
    """A write that failed for want of space. Whatever was written before it is whole."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless `condition` holds."""
    if not condition:
        raise InputError(message)


class TooLongError(InputError):
    """A prompt that does not fit a model."""
