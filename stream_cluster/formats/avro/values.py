"""Single values in Avro's binary encoding, for the tables that labels are put together from."""


def avro_text(text: str) -> bytes:
    data = text.encode()
    return _long(len(data)) + data


def avro_optional(value: str | int | None) -> bytes:
    """As the union of null, string, long and boolean, or of the first few of those."""
    if value is None:
        return _long(0)
    if isinstance(value, str):
        return _long(1) + avro_text(value)
    return _long(3) + bytes([value]) if isinstance(value, bool) else _long(2) + _long(value)


def _long(value: int) -> bytes:
    zigzag = value << 1 ^ value >> 63
    rests = [zigzag >> shift for shift in range(0, zigzag.bit_length() or 1, 7)]
    return bytes(rest & 0x7F | 0x80 * (rest > 0x7F) for rest in rests)
