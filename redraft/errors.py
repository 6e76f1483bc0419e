"""The one exception that the command line prints without a traceback."""


class RedraftError(Exception):
    """A problem that the user can fix. The message names the cause."""
