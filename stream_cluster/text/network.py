"""A sentence model in ONNX Runtime: tokens in, unit vectors out."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from glob import escape

import numpy as np
from numpy.typing import NDArray

from stream_cluster.runtime.cpus import available_cpus
from stream_cluster.text.sources import POOLING, TOKENIZER, Source

Vectors = NDArray[np.float32]

_USUAL_TOKENS, _MOST_TOKENS = 256, 512
_BATCH_TOKENS = 256  # Larger batches fall out of the CPU's cache, and are no quicker.
_PROBES = ("a short text", "and another one, which is a good deal longer than it")


class Network:
    """It is safe to share between threads. Each core runs batches of its own, which beats sharing one out."""

    def __init__(self, source: Source) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read on import. Else it reports to its maker.
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(source.folder / TOKENIZER)
        limit = tokenizer.truncation.max_length if tokenizer.truncation else _USUAL_TOKENS
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=min(limit, _MOST_TOKENS))
        self.tokenizer = tokenizer.compile()

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(source.network, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        pooling = json.loads(file.read_bytes()) if (file := source.folder / POOLING).exists() else {}
        self._pools_first = bool(pooling.get("pooling_mode_cls_token"))
        self._pools_last = bool(pooling.get("pooling_mode_lasttoken"))
        self._threads = ThreadPoolExecutor(available_cpus(), "embedder")

        # A network that quantises as it runs lets a text's neighbours sway its vector, so its texts go through singly.
        probes = self._tokens(_PROBES)
        alone, together = self._run(probes[:1])[0], self._run(probes)[0]
        self._batch_tokens = _BATCH_TOKENS if np.allclose(alone, together, rtol=0, atol=1e-5) else 0
        self.dimensions = len(alone)

        digest = hashlib.sha256(bytes([self._pools_first, self._pools_last]))
        weights = sorted(source.network.parent.glob(f"{escape(source.network.name)}[._]data*"))
        for file in source.folder / TOKENIZER, source.network, *weights:
            with file.open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
        self.digest = digest.hexdigest()[:16]

    def __call__(self, texts: Sequence[str]) -> Vectors:
        tokens = self._tokens(texts)
        order = sorted(range(len(tokens)), key=lambda at: -len(tokens[at]))  # So that little is padding.
        batches, start = [], 0
        while start < len(order):
            size = max(self._batch_tokens // len(tokens[order[start]]), 1)
            batches.append([tokens[at] for at in order[start : start + size]])
            start += size
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        vectors[order] = np.concatenate(list(self._threads.map(self._run, batches)))
        return vectors

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return [list(self.tokenizer.encode(text).ids) or [0] for text in texts]

    def _run(self, batch: list[list[int]]) -> Vectors:
        lengths = np.array(list(map(len, batch)))
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = [token for tokens in batch for token in tokens]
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
