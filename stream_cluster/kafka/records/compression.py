"""Expands a batch's records into a buffer of fixed size, so that no batch can take more memory than that."""

import struct

import cramjam

from stream_cluster.kernels.memory import Bytes

_GZIP, _SNAPPY, _LZ4, _ZSTD = 1, 2, 3, 4
_STREAMS = {_GZIP: cramjam.gzip, _LZ4: cramjam.lz4, _ZSTD: cramjam.zstd}
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16  # Java frames Snappy in blocks; librdkafka does not.


class TooLarge(Exception):
    """The records don't fit in the buffer."""


class Undecodable(Exception):
    """The bytes are not what their codec writes."""


def expand(codec: int, packed: Bytes, out: Bytes) -> int:
    """Write the records to the start of `out`, and return their size."""
    try:
        if codec == _SNAPPY:
            return _expand_snappy(packed, out)
        if codec in _STREAMS:
            return int(_STREAMS[codec].decompress_into(packed, out))
    except (cramjam.DecompressionError, struct.error) as error:
        raise TooLarge if "whole buffer" in str(error) else Undecodable(str(error)) from None
    if codec:
        raise Undecodable(f"unknown codec {codec}")
    if len(packed) > len(out):
        raise TooLarge
    out[: len(packed)] = packed
    return len(packed)


def _expand_snappy(packed: Bytes, out: Bytes) -> int:
    if packed[: len(_XERIAL_MAGIC)].tobytes() != _XERIAL_MAGIC:
        return _expand_snappy_block(packed, out)
    at, size = _XERIAL_HEADER_BYTES, 0
    while at < len(packed):
        end = at + 4 + struct.unpack_from(">I", packed.data, at)[0]
        size += _expand_snappy_block(packed[at + 4 : end], out[size:])
        at = end
    return size


def _expand_snappy_block(block: Bytes, out: Bytes) -> int:
    if cramjam.snappy.decompress_raw_len(block.data) > len(out):
        raise TooLarge
    return int(cramjam.snappy.decompress_raw_into(block.data, out.data))
