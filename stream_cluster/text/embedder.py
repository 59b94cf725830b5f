"""Turns texts into vectors, and remembers the latest, so that the trainer and the labeller embed an event once."""

import asyncio
import hashlib
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np

from stream_cluster.errors import UsageError
from stream_cluster.limits import MIB
from stream_cluster.runtime.cpus import available_cpus
from stream_cluster.text.network import Network, Vectors
from stream_cluster.text.sources import locate

log = logging.getLogger(__name__)

_ENGLISH = "Xenova/all-MiniLM-L6-v2"
DEFAULT_EMBEDDER = f"{_ENGLISH}/onnx/model_quantized.onnx"

_CACHE_BYTES = 64 * MIB
_CHARACTERS_PER_CORE = 16_000  # In one turn. Another caller, or a cancellation, waits no longer than that takes.
_JUDGED_TEXTS, _JUDGED_CHARACTERS = 50, 200
_ENGLISH_TOKENS_PER_WORD = 1.6  # English takes about 1.2, and other languages from 1.8 up.


@dataclass(frozen=True, slots=True)
class EmbedderId:
    """What a model records of its embedder. Copies of one are equal, wherever they lie."""

    name: str = field(compare=False)
    digest: str


class Embedder:
    """It is safe to share between threads. A text's vector does not depend on the texts that come with it."""

    def __init__(self, name: str) -> None:
        if not all(map(find_spec, ("onnx", "onnxruntime", "tokenizers", "huggingface_hub"))):
            raise UsageError('embedding text needs the extra `text`: pip install "stream-cluster[text]"')
        source = locate(name)
        try:
            self._network = Network(source)
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise UsageError(f"the embedder {name} can't be run as a sentence model: {error}") from None
        self.id, self.dimensions = EmbedderId(source.name, self._network.digest), self._network.dimensions
        self._cache: OrderedDict[bytes, bytes] = OrderedDict()
        self._lock = threading.Lock()
        self._to_judge: list[str] | None = [] if name.startswith(_ENGLISH) else None

    def embed(self, texts: Sequence[str], on_progress: Callable[[int], None] | None = None) -> Vectors:
        """A unit vector for each text."""
        vectors, done = np.empty((len(texts), self.dimensions), np.float32), 0
        for turn in _turns(texts):
            vectors[turn] = self._embed([texts[at] for at in turn])
            if on_progress:
                on_progress(done := done + len(turn))
        return vectors

    async def embed_in_thread(self, texts: Sequence[str]) -> Vectors:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for turn in _turns(texts):
            vectors[turn] = await asyncio.to_thread(self._embed, [texts[at] for at in turn])
        return vectors

    def _embed(self, texts: list[str]) -> Vectors:
        keys, cache = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts], self._cache
        with self._lock:
            if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in cache}:
                cache.update(zip(new, map(np.ndarray.tobytes, self._network(list(new.values()))), strict=True))
                self._judge_language(list(new.values()))
            for key in keys:
                cache.move_to_end(key)
            found = b"".join(cache[key] for key in keys)
            while len(cache) * 4 * self.dimensions > _CACHE_BYTES:
                cache.popitem(last=False)
        return np.frombuffer(found, np.float32).reshape(len(texts), -1)

    def _judge_language(self, texts: list[str]) -> None:
        """Warn, once, if an English embedder has to spell out most of the first texts."""
        if self._to_judge is None:
            return
        self._to_judge += (text[:_JUDGED_CHARACTERS] for text in texts)
        if len(self._to_judge) >= _JUDGED_TEXTS:
            if 2 * sum(map(self._is_foreign, self._to_judge)) > len(self._to_judge):
                log.warning(
                    "most texts don't look like English, which is all that the embedder knows, so they are grouped "
                    "more by spelling than by meaning: set input.embedder to a multilingual model"
                )
            self._to_judge = None

    def _is_foreign(self, text: str) -> bool:
        tokens = self._network.tokenizer.tokenize(text, add_special_tokens=False)
        return "[UNK]" in tokens or len(tokens) > _ENGLISH_TOKENS_PER_WORD * len(text.split()) + 1


def _turns(texts: Sequence[str]) -> Iterator[list[int]]:
    """The positions of the texts, a turn's worth at a time, with those of like length together."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    order = np.argsort(lengths, kind="stable")
    turns = np.cumsum(lengths[order]) // (_CHARACTERS_PER_CORE * available_cpus())
    return (turn.tolist() for turn in np.split(order, np.flatnonzero(np.diff(turns)) + 1) if len(turn))


_loaded: dict[str, Embedder] = {}
_loading = threading.Lock()


def load_embedder(name: str | None = None) -> Embedder:
    """The process's one embedder of that name. The first call may download it."""
    name = name or DEFAULT_EMBEDDER
    with _loading:
        if name not in _loaded:
            embedder = Embedder(name)
            _loaded[name] = _loaded.setdefault(embedder.id.name, embedder)
        return _loaded[name]


def embedder_of(recorded: EmbedderId) -> Embedder:
    """The embedder that made a model, or a refusal if its files have changed."""
    if (embedder := load_embedder(recorded.name)).id != recorded:
        raise UsageError(f"the embedder {recorded.name} is no longer the one that the model was made with")
    return embedder
