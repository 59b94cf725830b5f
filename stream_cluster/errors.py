"""The errors that users see. Each message names the cause; the class says what can be done about it."""


class StreamClusterError(Exception):
    """A failure while running that trying again will not mend."""

    exit_code = 1


class UsageError(StreamClusterError, ValueError):
    """Bad usage, config or file: the user has something to change."""

    exit_code = 2


class Unavailable(StreamClusterError):
    """A broker or registry is out of reach for now. The worker waits and tries again."""
