"""Offsets that carry a leader epoch, by which a truncated log is noticed (KIP-320)."""

from typing import Self

NO_EPOCH = -1


class Offset(int):
    """Where a partition goes on from, with the leader epoch in which its log reached that offset.

    It passes from a fetch to a commit and back like any offset. Arithmetic gives a plain int, whose epoch is unknown.
    """

    epoch: int

    def __new__(cls, offset: int, epoch: int = NO_EPOCH) -> Self:
        self = super().__new__(cls, offset)
        self.epoch = epoch
        return self


def epoch_of(offset: int) -> int:
    return offset.epoch if isinstance(offset, Offset) else NO_EPOCH
