"""What the records of the models topic mean. No I/O: every reader of the same log comes to the same models.

A model counts only if its version is above every counted version before it, in the lineage of the first. That one rule
settles races between trainers, and between a trainer and a command, with no lock. After a model in a newer
format nothing counts, as there is no telling which versions it took.

A record may hold only the groups that changed. It then counts only right after the version before it, and the topic is
trimmed only up to a whole model.
"""

import hashlib
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from stream_cluster.clustering.model.model import Model
from stream_cluster.errors import NewerFormat, StreamClusterError, UsageError
from stream_cluster.limits import MIB
from stream_cluster.worker.models.chunks import Assembler, Chunk
from stream_cluster.worker.models.moves import MoveTally, Relabelled
from stream_cluster.worker.models.schedule import Backlog, Progress, Schedule

MODEL_KEY, CHUNK_KEY, NOTICE_KEY = b"model", b"chunk", b"notice"
KEPT_MODELS, KEPT_BYTES = 1000, 64 * MIB
KEPT_AT_LEAST = 8  # However large they are, so that there is something to roll back to.
_MOST_PARTIAL = KEPT_MODELS // 4  # In a row.
_MEMBER_BYTES = 40  # What a version takes in memory for a group that has not changed.
_TRIM_SLACK = 1.1  # So that a full topic is not trimmed at every new model.


class RefitRequest(msgspec.Struct, tag="request"):
    id: str
    expires: float


class RefitAnswer(msgspec.Struct, tag="answer"):
    id: str
    version: int | None
    verdict: str
    failed: bool


class FreshStart(msgspec.Struct, tag="fresh"):
    """The user accepts that the models before this topic are gone."""


class Owner(msgspec.Struct, tag="owner", order=True):
    """The config whose models these are. The greatest counts, wherever it stands in the topic."""

    epoch: int
    name: str
    input: str
    labels: str


class Checkpoint(msgspec.Struct, tag="checkpoint"):
    """A copy of a group's commits, as Kafka forgets those of a group that has been stopped for a week."""

    group: str
    topic_id: str
    offsets: dict[int, tuple[float, int]]
    """For each partition, a time and the offset then. The latest counts, wherever it stands in the topic."""


Notice = RefitRequest | RefitAnswer | FreshStart | Owner | Checkpoint | Backlog | Progress | Relabelled


class Stamp(msgspec.Struct):
    """What a commit says of the current model. It outlives the models topic, and so gives that topic's loss away."""

    model: int
    lineage: str
    next_id: int

    @classmethod
    def note(cls, model: Model | None) -> str:
        stamp = model and cls(model.version, model.identity.lineage, model.identity.next_id)
        return msgspec.json.encode(stamp).decode() if stamp else ""

    @classmethod
    def among(cls, notes: Iterable[str]) -> list["Stamp"]:
        return [stamp for note in set(notes) if (stamp := _decoded(msgspec.json, note, cls))]


class ModelsLost(StreamClusterError):
    def __init__(self, topic: str, evidence: str) -> None:
        super().__init__(
            f"the models topic {topic} was lost: {evidence}. New ids would not mean what the old ones did, so either "
            "restore an exported model with `stream-cluster models import FILE`, or start the ids afresh with "
            "`stream-cluster models refit --fresh`"
        )


class ForeignRecord(Exception):
    """A record that is no model or notice of this topic. It changes nothing."""


class OtherLineage(ForeignRecord):
    """A sound model from another history."""


class _Counted(NamedTuple):
    offset: int
    size: int
    digest: bytes
    is_whole: bool


def _decoded(codec: Any, data: bytes | str, kind: Any) -> Any:
    try:
        return codec.decode(data, type=kind)
    except (ValueError, RecursionError):
        return None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class ModelLog:
    def __init__(self) -> None:
        self.current: Model | None = None
        self.newer_format: NewerFormat | None = None
        self.started_afresh = False
        self.owner: Owner | None = None
        self.checkpoints: dict[tuple[str, str], Checkpoint] = {}
        self.assembler, self.schedule = Assembler(), Schedule()
        self.moves = MoveTally()
        self.answers: deque[RefitAnswer] = deque(maxlen=100)
        self._requests: deque[RefitRequest] = deque(maxlen=100)
        self._counted: deque[_Counted] = deque(maxlen=2 * KEPT_MODELS)

    def take(self, offset: int, key: bytes | None, value: bytes | None) -> Model | None:
        """Take the next record. Return it if it is a model that counts; raise ForeignRecord if it does not belong."""
        if key == NOTICE_KEY:
            self._take_notice(_decoded(msgspec.msgpack, value or b"", Notice))
            return None
        if key == MODEL_KEY:
            self.assembler.abandon()
            return self._take_model(offset, value or b"")
        if key != CHUNK_KEY or not (chunk := _decoded(msgspec.msgpack, value or b"", Chunk)):
            raise ForeignRecord("it is no kind of record that this release knows")
        data = self.assembler.take(offset, chunk)
        return None if data is None else self._take_model(self.assembler.began_at, data)

    def _take_model(self, offset: int, data: bytes) -> Model | None:
        if self.newer_format:
            return None
        try:
            model = Model.from_bytes(data)
        except NewerFormat as error:
            self.newer_format = NewerFormat(f"a later release has written to the models topic; {error.what}")
            return None
        except UsageError as error:
            raise ForeignRecord(str(error)) from None
        if not model.identity.lineage:
            raise ForeignRecord("it is a model that no worker or `models import` wrote")
        if self.current and model.identity.lineage != self.current.identity.lineage:
            raise OtherLineage("it is a model of another lineage")
        if self.current and model.version <= self.current.version:
            return None
        is_whole = not (model.groups and model.groups.is_partial)
        if not (is_whole or (self.current and self.current.groups and model.version == self.current.version + 1)):
            raise ForeignRecord("it holds only the changes since a model that the topic lacks")
        self.current = model = model.after(self.current)
        self.schedule.take_model(model, len(data) + _MEMBER_BYTES * len(model.groups.members if model.groups else ()))
        self._counted.append(_Counted(offset, len(data), _digest(data), is_whole))
        return model

    def to_write(self, model: Model) -> Model:
        """Only the groups that changed, until such records together are as large as a whole model."""
        current = self.current
        if not (model.groups and current and current.groups and model.version == current.version + 1):
            return model
        groups = model.groups.after(current.groups)
        changes = groups.changes_since(current.groups)
        partial = [each.size for each in takewhile(lambda each: not each.is_whole, reversed(self._counted))]
        is_worth_it = len(partial) < _MOST_PARTIAL and sum(partial) + changes.size < groups.size
        return replace(model, groups=changes if is_worth_it else groups)

    def _take_notice(self, notice: Notice | None) -> None:
        match notice:
            case RefitRequest():
                self._requests.append(notice)
            case RefitAnswer():
                self.answers.append(notice)
            case FreshStart():
                self.started_afresh = True
            case Owner():
                self.owner = max(self.owner or notice, notice)
            case Checkpoint():
                known = self.checkpoints.setdefault((notice.group, notice.topic_id), notice).offsets
                known |= {each: max(entry, known.get(each, entry)) for each, entry in notice.offsets.items()}
            case Backlog() | Progress():
                self.schedule.take_notice(notice)
            case Relabelled():
                self.moves.take(notice)
            case None:
                raise ForeignRecord("it is not a notice that this release knows")

    def lasting_notices(self) -> list[Notice]:
        """What must be written again before the records that said it are trimmed."""
        return [*([self.owner] if self.owner else []), *self.checkpoints.values()]

    def has_counted(self, model_bytes: bytes) -> bool:
        digest = _digest(model_bytes)
        return any(counted.digest == digest for counted in self._counted)

    def open_requests(self, now: float) -> list[RefitRequest]:
        answered = {answer.id for answer in self.answers}
        return [request for request in self._requests if request.id not in answered and request.expires > now]

    def evidence_of_loss(self, stamps: Iterable[Stamp]) -> str | None:
        """Say which commit was made with a model that this topic does not hold, unless the user has accepted that."""
        for stamp in [] if self.started_afresh or self.newer_format else stamps:
            if not self.current or stamp.lineage != self.current.identity.lineage or stamp.model > self.current.version:
                return f"events were labelled with model {stamp.model}, which it does not hold"
        return None

    def trim_point(self) -> int | None:
        """The offset of the oldest model worth keeping, once the topic holds clearly more than that."""
        sizes = sum(counted.size for counted in self._counted)
        # Room for two whole models with groups, and for the changes between them.
        most = max(KEPT_BYTES, 3 * self.current.groups.size if self.current and self.current.groups else 0)
        if len(self._counted) <= _TRIM_SLACK * KEPT_MODELS and sizes <= _TRIM_SLACK * most:
            return None
        surplus = 0
        for dropped, counted in enumerate(self._counted):
            if counted.is_whole:  # Only there can the topic begin.
                surplus = dropped
            left = len(self._counted) - dropped
            if left <= KEPT_MODELS and (sizes <= most or left <= KEPT_AT_LEAST):
                break
            sizes -= counted.size
        for _ in range(surplus):
            self._counted.popleft()
        return self._counted[0].offset if surplus else None
