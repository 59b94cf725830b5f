"""Structured logs on stderr. Facts go in `extra`, and come out as JSON keys or as `key=value`."""

import json
import logging
import sys
import time
from collections import Counter
from datetime import UTC, datetime

from stream_cluster.config.root import LogConfig

_STANDARD_FIELDS = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        facts = {key: value for key, value in record.__dict__.items() if key not in _STANDARD_FIELDS}
        moment, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            entry = {"time": moment.isoformat(timespec="milliseconds"), "level": level, "message": record.getMessage()}
            return json.dumps(entry | facts | ({"traceback": trace} if trace else {}), default=str)
        pairs = "".join(f" {key}={value}" for key, value in facts.items())
        line = printable(f"{moment.astimezone():%H:%M:%S} {level:<7} {record.getMessage()}{pairs}")
        return f"{line}\n{trace}" if trace else line


class _StandardError(logging.Handler):
    """Writes to whatever `sys.stderr` is now, since a progress display takes it over for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def printable(text: str) -> str:
    """Escape control characters, so that users' text can't steer a terminal or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def configure(settings: LogConfig) -> None:
    """Set up the log of a command. A program that embeds the worker sets up its own."""
    handler = _StandardError()
    handler.setFormatter(_Formatter(as_json=settings.format == "json" or not (settings.format or sys.stderr.isatty())))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("stream_cluster").setLevel(settings.level.upper())
    # The worker words each of aiokafka's failures itself, once, where aiokafka repeats them at every retry.
    logging.getLogger("aiokafka").setLevel(logging.INFO if settings.level == "debug" else logging.CRITICAL + 1)


class Throttle:
    """Logs each kind of message at most once in an interval, with how often it happened since the last time."""

    def __init__(self, logger: logging.Logger, interval_s: float = 10) -> None:
        self._logger = logger
        self._interval_s = interval_s
        self._quiet_until: dict[str, float] = {}
        self._counts: Counter[str] = Counter()

    def log(self, level: int, kind: str, message: str, count: int = 1, **facts: object) -> None:
        self._counts[kind] += count
        if time.monotonic() >= self._quiet_until.get(kind, 0):
            self._quiet_until[kind] = time.monotonic() + self._interval_s
            count = self._counts.pop(kind)
            self._logger.log(level, "%s", message, extra=facts | ({"count": count} if count > 1 else {}))
