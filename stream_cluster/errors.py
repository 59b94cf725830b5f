"""The errors that users see. Each message names the cause; the class says what can be done about it."""


class StreamClusterError(Exception):
    """A failure while running that trying again will not fix."""

    exit_code = 1


class UsageError(StreamClusterError, ValueError):
    """Bad usage, config or file: the user has something to change."""

    exit_code = 2


class NewerFormat(UsageError):
    """A later release wrote this."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}: upgrade stream-cluster")
        self.what = what


class Unavailable(StreamClusterError):
    """A broker or registry is out of reach for now. The worker waits and tries again."""
