"""The models of a model's groups, each kept as its bytes until it is needed. Data only."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from stream_cluster.errors import UsageError
from stream_cluster.features.codes import code_of
from stream_cluster.limits import MAX_GROUPS, MAX_GROUPS_BYTES, MIB

_ADMITTED_BYTES = MAX_GROUPS_BYTES // 2  # The other half is left for models to grow, as they remember clusters.
FULL = (
    f"there are more groups than the limit of {MAX_GROUPS:,}, or than {_ADMITTED_BYTES // MIB} MiB of models hold: "
    "further groups are labelled by the shared model"
)


@dataclass(frozen=True, slots=True)
class Member:
    """A group that has a model of its own. `ids` and `names` repeat what is in `data`, to spare decoding it."""

    code: int
    value: str
    seen: float  # About when it last had an event, in seconds.
    ids: tuple[int, ...]
    names: tuple[tuple[int, str], ...]
    data: bytes = field(repr=False)
    # What was worked out from `data`. Versions share a member for as long as it stays the same, and so share this.
    cache: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Member, (self.code, self.value, self.seen, self.ids, self.names, self.data)


@dataclass(frozen=True, eq=False)
class Groups:
    """The members by their codes. If `dropped` is not None, these are only the changes since the version before."""

    field: str
    members: Mapping[int, Member]
    is_full: bool = False  # Some group has had to do without a model.
    dropped: tuple[int, ...] | None = None

    @property
    def is_partial(self) -> bool:
        return self.dropped is not None

    @cached_property
    def size(self) -> int:
        return sum(len(member.data) for member in self.members.values())

    @property
    def room(self) -> int:
        """The bytes for further groups."""
        return _ADMITTED_BYTES - self.size

    def find(self, value: str) -> Member:
        if (member := self.members.get(code_of(self.field, value))) is None:
            some = ", ".join(sorted(member.value for member in self.members.values())[:5])
            others = f"those that have one include {some}" if some else "none has yet"
            raise UsageError(f"the group {value!r} has no model of its own, so the shared one labels it; {others}")
        return member

    def owner_of(self, cluster: int) -> Member | None:
        return next((member for member in self.members.values() if cluster in member.ids), None)

    def having(self, members: Iterable[Member]) -> Self:
        return replace(self, members={**self.members, **{member.code: member for member in members}})

    def changes_since(self, earlier: "Groups") -> Self:
        known = earlier.members
        changed = {code: own for code, own in self.members.items() if known.get(code) is not own}
        return replace(self, members=changed, dropped=tuple(sorted(known.keys() - self.members.keys())))

    def after(self, earlier: "Groups | None") -> Self:
        """All the groups, with those that have not changed taken from the version before."""
        known = earlier.members if earlier else {}
        members = dict(known) if self.is_partial else {}
        for code in self.dropped or ():
            members.pop(code, None)
        members |= {code: known[code] if known.get(code) == own else own for code, own in self.members.items()}
        return replace(self, members=members, dropped=None)
