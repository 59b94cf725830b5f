"""The stored form of a model: `{"format": 1, "model": {...}}` in msgpack.

The inner map has the dataclass's fields, by name. An array is `[shape, bytes]`, of little-endian float64 or int64.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_MODEL_BYTES, MIB

FORMAT = 1

Stored = TypeVar("Stored")

_Length = Annotated[int, msgspec.Meta(ge=0, le=MAX_MODEL_BYTES)]
_Shape = Annotated[tuple[_Length, ...], msgspec.Meta(min_length=1, max_length=4)]
_DTYPES: dict[object, Any] = {Floats: np.dtype("<f8"), Integers: np.dtype("<i8")}
_FAULTS = (msgspec.MsgspecError, ValueError, RecursionError)


class _Envelope(msgspec.Struct):
    format: int
    model: msgspec.Raw = msgspec.Raw()


def encode(model: object) -> bytes:
    data = msgspec.msgpack.encode({"format": FORMAT, "model": model}, enc_hook=_flatten)
    if len(data) > MAX_MODEL_BYTES:
        raise UsageError(
            f"the model takes {len(data) / MIB:.1f} MiB, past the limit of {MAX_MODEL_BYTES // MIB} MiB: "
            "use fewer clusters or features"
        )
    return data


def decode(data: bytes, kind: type[Stored], check: Callable[[Stored], None]) -> Stored:
    """Every field is held to its annotation, and then the whole to `check`, which raises ValueError."""
    if len(data) > MAX_MODEL_BYTES:
        raise UsageError(f"this is past the limit of {MAX_MODEL_BYTES // MIB} MiB for a model")
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
    except _FAULTS:
        raise UsageError("this is not a stream-cluster model, or it was cut short") from None
    if envelope.format != FORMAT:
        raise UsageError(f"this model has format {envelope.format}; this release of stream-cluster reads {FORMAT}")
    try:
        model = msgspec.msgpack.decode(envelope.model, type=kind, dec_hook=_rebuild)
        check(model)
    except _FAULTS as error:
        raise UsageError(f"the model is corrupt: {error}") from None
    return model


def _flatten(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.astype(_DTYPES[Floats if value.dtype.kind == "f" else Integers], copy=False).tobytes()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, ModelConfig):
        return value.model_dump()
    raise TypeError(f"a model can't store a {type(value).__name__}")


def _rebuild(kind: object, value: Any) -> object:
    if kind is ModelConfig:
        return ModelConfig.of(**value)
    shape, data = msgspec.convert(value, tuple[_Shape, bytes], builtin_types=[bytes])
    array = np.frombuffer(data, _DTYPES[kind]).reshape(shape).astype(_DTYPES[kind].type)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array
