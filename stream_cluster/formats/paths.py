"""The fields that a config names, for the formats whose libraries can leave the others unread."""

from stream_cluster.config import InputConfig

Paths = frozenset[str] | None  # The dotted paths wanted from a map; None for all of it.


def wanted_paths(source: InputConfig) -> frozenset[str]:
    features = (source.features,) if isinstance(source.features, str) else source.features
    above = f"{source.root}." if source.root else ""
    return frozenset(above + path for path in (source.id, *features, *source.coded, source.text) if path)


def by_key(paths: frozenset[str]) -> dict[str, Paths]:
    """What is wanted under each key that can begin one of the paths. A key may hold dots."""
    inner: dict[str, set[str]] = {}
    for path in paths:
        for at in (at for at, character in enumerate(path) if character == "."):
            inner.setdefault(path[:at], set()).add(path[at + 1 :])
    return {key: frozenset(rest) for key, rest in inner.items()} | dict.fromkeys(paths)
