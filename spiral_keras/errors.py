"""The exception type for errors that the user can correct."""


class UserError(Exception):
    """Invalid input or an invalid option.

    The message is one line that names the cause and the fix. The commands print it without a
    traceback.
    """
