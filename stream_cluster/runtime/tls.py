"""A client's TLS context, from files that are renewed more often than a worker restarts."""

import os
import ssl
from contextlib import suppress

from stream_cluster.config import KafkaConfig, RegistryConfig
from stream_cluster.errors import Unavailable, UsageError


class TlsFiles:
    """`section` is the config table that holds the `ssl_` keys."""

    def __init__(self, settings: KafkaConfig | RegistryConfig, section: str) -> None:
        self._settings, self._section = settings, section
        named = {key: getattr(settings, key) for key in ("ssl_cafile", "ssl_certfile", "ssl_keyfile")}
        self._files = {f"{section}.{key}": path for key, path in named.items() if path}
        self._loaded_at = self._file_times()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """Of the files as they are now. Files that are half renewed raise `Unavailable`."""
        if (times := self._file_times()) != self._loaded_at:
            try:
                self._context, self._loaded_at = self._load(), times
            except UsageError as error:
                raise Unavailable(f"the TLS files changed: {error}") from None
        return self._context

    def _file_times(self) -> list[float]:
        times = []
        for path in self._files.values():
            with suppress(OSError):  # `_load` says which file can't be read.
                times.append(path.stat().st_mtime)
        return times

    def _load(self) -> ssl.SSLContext:
        settings = self._settings
        for key, path in self._files.items():
            if not os.access(path, os.R_OK):
                raise UsageError(f"{key}: can't read {path}")
        try:
            context = ssl.create_default_context(cafile=settings.ssl_cafile)
            if settings.ssl_certfile:
                # With no password at all, OpenSSL would prompt for one.
                password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""
                context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
        except OSError as error:
            raise UsageError(
                f"can't load {', '.join(self._files)}: they must be PEM, "
                f"and {self._section}.ssl_password right ({error})"
            ) from None
        # Python 3.13 turns this on, and it refuses certificates that Kafka's own clients accept, such as Strimzi's.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context
