"""Decimals as Avro and Protobuf store them."""

from decimal import Decimal

_MAX_BYTES = 512


def scaled(unscaled: bytes, scale: int) -> Decimal:
    """From a big-endian integer in two's complement. The limit spares minutes on a megabyte of digits."""
    if len(unscaled) > _MAX_BYTES:
        raise ValueError(f"a decimal is past the limit of {_MAX_BYTES} bytes")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}E{-scale}")
