"""JSON for browsers. NumPy's scalars and arrays become plain values, and a number that is not finite becomes null."""

import msgspec


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
