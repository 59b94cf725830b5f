"""The kernel that takes a vector's items in one loop. It checks their grammar, so the page need not be scanned."""

from stream_cluster.formats.json.intrinsics import CHUNK
from stream_cluster.formats.json.numbers import Numbers, gather_number
from stream_cluster.formats.json.scalars import (
    NAN,
    NULL,
    SPACE,
    is_in_scalar,
    is_same,
    number_end,
    spaces_end,
    word_of,
)
from stream_cluster.formats.json.scanner import COMMA, Page, next_bit
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import load_u8
from stream_cluster.kernels.text import UNRECOGNISED


@inlined
def marked_number_end(page: Page, at: int) -> int:
    """As `number_end`, by the page's `number_stops`."""
    end = next_bit(page.number_stops, at)
    if is_in_scalar(load_u8(page.text, end)):
        end = number_end(page.text, at)
    return end if 0 < end - at < CHUNK else UNRECOGNISED  # Python refuses integers of great length.


@helper
def gather_items(page: Page, at: int, length: int, is_scanned: bool, numbers: Numbers) -> int:
    """Gather `length` numbers or nulls with commas between. Returns where the last ends, or a negative number.

    Only a page that `is_scanned` may have NaN, or very long numbers.
    """
    text = page.text
    separator = size = 0  # The last one, which the next is most likely to be like.
    for column in range(length):
        end = marked_number_end(page, at)
        if end < 0:
            if word_of(text, at, at + 4) == NULL:
                end = at + 4
            elif is_scanned:
                end = at + 3 if word_of(text, at, at + 3) == NAN else number_end(text, at)
            if end < 0:
                return UNRECOGNISED
        gather_number(text, at, end, column, numbers, column)
        if column + 1 == length:
            return end
        if column == 0 or not (is_same(text, end, text, separator, size) and load_u8(text, end + size) > SPACE):
            comma = spaces_end(text, end)
            if load_u8(text, comma) != COMMA:
                return UNRECOGNISED
            separator, size = end, spaces_end(text, comma + 1) - end
        at = end + size
    return UNRECOGNISED
