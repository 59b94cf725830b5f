"""A sentence model in ONNX Runtime: tokens in, unit vectors out."""

import hashlib
import json
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from glob import escape
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.runtime.cpus import available_cpus
from stream_cluster.text.sources import POOLING, TOKENIZER, Source

Vectors = NDArray[np.float32]

_USUAL_TOKENS, _MOST_TOKENS = 256, 512
_BATCH_TOKENS = 768  # Larger batches fall out of the CPU's cache, and are no quicker.
_PROBES = ("A short text, and a plain one.", "Quarterly revenue rose by 12% (see figure 3)!")


def open_session(network: Path | bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read on import. Else it reports to its maker.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])


class Network:
    """It is safe to share between threads. Each core runs batches of its own, which beats sharing one out."""

    def __init__(self, source: Source) -> None:
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(source.folder / TOKENIZER)
        limit = tokenizer.truncation.max_length if tokenizer.truncation else _USUAL_TOKENS
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=min(limit, _MOST_TOKENS))
        self.tokenizer = tokenizer.compile()

        self._session = open_session(source.network)
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        pooling = json.loads(file.read_bytes()) if (file := source.folder / POOLING).exists() else {}
        self._pools_first = bool(pooling.get("pooling_mode_cls_token"))
        self._pools_last = bool(pooling.get("pooling_mode_lasttoken"))
        self._threads = ThreadPoolExecutor(available_cpus(), "embedder")

        weights = sorted(source.network.parent.glob(f"{escape(source.network.name)}[._]data*"))
        if not weights and self._is_swayed():
            from stream_cluster.text.quantisation import quantised_by_token

            self._session = open_session(quantised_by_token(source.network))
        self._batch_tokens = 0 if self._is_swayed() else _BATCH_TOKENS
        self.dimensions = self._run(self._tokens(_PROBES[:1])).shape[1]

        digest = hashlib.sha256(bytes([self._pools_first, self._pools_last]))
        for file in source.folder / TOKENIZER, source.network, *weights:
            with file.open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
        self.digest = digest.hexdigest()[:16]

    def __call__(self, texts: Sequence[str]) -> Vectors:
        tokens, batches = self._tokens(texts), []
        order = sorted(range(len(tokens)), key=lambda at: len(tokens[at]))
        for width, alike in groupby(order, lambda at: _width(tokens[at])):
            positions = list(alike)
            parts = math.ceil(len(positions) / max(self._batch_tokens // width, 1))
            batches += [positions[part::parts] for part in range(parts)]
        batches.sort(key=lambda batch: -len(batch) * len(tokens[batch[0]]))  # So that the cores finish together.
        results = self._threads.map(self._run, ([tokens[at] for at in batch] for batch in batches))
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for batch, result in zip(batches, results, strict=True):
            vectors[batch] = result
        return vectors

    def _is_swayed(self) -> bool:
        """Whether a text's vector depends on the others in its batch."""
        probes = self._tokens(_PROBES)
        batch = [tokens[: min(map(len, probes))] for tokens in probes]
        return not np.allclose(self._run(batch), [self._run([tokens])[0] for tokens in batch], rtol=0, atol=1e-5)

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return [list(self.tokenizer.encode(text).ids) or [0] for text in texts]

    def _run(self, batch: list[list[int]]) -> Vectors:
        lengths = np.array(list(map(len, batch)))
        mask = np.arange(_width(batch[0])) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = list(chain.from_iterable(batch))
        given = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}
        (states,) = self._session.run([self._output], {name: given[name] for name in self._inputs if name in given})
        if states.ndim == 2:
            pooled = states
        elif self._pools_first or self._pools_last:
            pooled = states[np.arange(len(batch)), (lengths - 1) * self._pools_last]
        else:
            pooled = (mask[:, None].astype(np.float32) @ states)[:, 0]
        vectors: Vectors = pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return vectors


def _width(tokens: list[int]) -> int:
    """The length that a text is padded to: up to an eighth more, so that batches fill up.

    It goes by the text alone, since padding changes the rounding, which 8 bits then amplify.
    """
    step = 1 << max(len(tokens).bit_length() - 4, 0)
    return math.ceil(len(tokens) / step) * step
