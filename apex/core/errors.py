"""The one exception that stands for a user's mistake."""


class InputError(ValueError):
    """An error in the user's input. The message names the file, line or key, and says how to fix it."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless `condition` holds."""
    if not condition:
        raise InputError(message)
