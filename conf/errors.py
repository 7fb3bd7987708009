"""The one error that users see."""


class CitytideError(Exception):
    """A fault in the user's input or set-up. The message names the cause and the remedy, and needs no traceback."""
