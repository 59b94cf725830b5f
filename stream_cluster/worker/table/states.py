"""What a worker knows of each key in its partitions. No I/O."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Flags
from stream_cluster.formats.labels.moves import NO_CLUSTER
from stream_cluster.kernels.decorators import entry
from stream_cluster.kernels.key_index import ABSENT, Hashes, KeyIndex
from stream_cluster.kernels.memory import Integers

# In place of the version of the model that a key's label is known to agree with.
WRONG = -2  # Its label must be written again, whether or not it moves.
UNCHECKED = -1  # Its label has not been compared with the input yet.
OLD = 0  # Its label, or its lack of one, is that of its latest row under some earlier model.
_LOST = 2**31 - 1  # Its row is gone, so no model can change its label.

_PART = 1 << 17  # So many keys are gone through in a few milliseconds.


class KeyStates:
    """For each key: the offset of its latest row, the cluster that readers were last told, and a model's version.

    It is filled from the output (`take_labels`, `take_moves`), then checked against the input (`take_offsets`,
    `settle`). Meanwhile and afterwards, `replace` takes what is written.
    """

    def __init__(self) -> None:
        self._index = KeyIndex(offset=np.int64(-1), cluster=np.int32(NO_CLUSTER), model=np.int32(UNCHECKED))
        # Until `settle`: the offset that each label names, and whether it is known to agree with the model.
        self._claims = np.zeros(0, [("offset", "i8"), ("is_current", "?")])

    def __len__(self) -> int:
        return len(self._index)

    def take_labels(self, keys: Hashes, offsets: Integers, clusters: Integers, is_current: Flags, bad: Flags) -> None:
        """Take records of the labels topic, in order. A tombstone has NO_CLUSTER, and so has a `bad` label."""
        index, numbers = self._index, self._index.add(keys)
        if len(index) > len(self._claims):
            self._claims.resize(len(index) + len(index) // 8, refcheck=False)
        self._claims["offset"][numbers], self._claims["is_current"][numbers] = offsets, is_current
        index["cluster"][numbers], index["model"][numbers] = clusters, np.where(bad, WRONG, UNCHECKED)

    def clusters(self) -> NDArray[np.int32]:
        return self._index["cluster"].copy()

    def take_moves(self, keys: Hashes, clusters: Integers, labelled: NDArray[np.int32]) -> None:
        """Take records of the moves topic, in order. `labelled` are the `clusters` from before the first."""
        index, numbers = self._index, self._index.add(keys)
        labels = np.full(len(keys), NO_CLUSTER)
        labels[numbers < len(labelled)] = labelled[numbers[numbers < len(labelled)]]
        index["cluster"][numbers], index["model"][numbers] = clusters, np.where(labels == clusters, UNCHECKED, WRONG)

    def is_claimed(self, keys: Hashes, offsets: Integers) -> Flags:
        """Whether the label that was read back for each key is that of this very row."""
        numbers = self._index.find(keys)
        is_claimed = (numbers != ABSENT) & (numbers < len(self._claims))
        known = numbers[is_claimed]
        is_sound = (self._index["cluster"][known] != NO_CLUSTER) & (self._index["model"][known] != WRONG)
        is_claimed[is_claimed] = is_sound & (self._claims["offset"][known] == offsets[is_claimed])
        return np.asarray(is_claimed)

    def take_offsets(self, keys: Hashes, offsets: Integers) -> None:
        """Take records of the input that were labelled before this worker began."""
        numbers = self._index.add(keys)
        np.maximum.at(self._index["offset"], numbers, offsets)

    def parts(self) -> Iterator[slice]:
        return (slice(start, min(start + _PART, len(self))) for start in range(0, len(self), _PART))

    def settle(self, part: slice, version: int) -> int:
        """Judge the labels, once the whole input was read. Returns how many keys have a label but no row."""
        offsets, clusters, models = (self._index[field][part] for field in ("offset", "cluster", "model"))
        claims = np.zeros(len(models), self._claims.dtype)
        claims[: len(self._claims[part])] = self._claims[part]
        if_labelled = np.where(claims["offset"] != offsets, WRONG, np.where(claims["is_current"], version, OLD))
        verdicts = np.where(clusters != NO_CLUSTER, if_labelled, np.where(offsets >= 0, OLD, version))
        np.copyto(models, verdicts, "unsafe", where=models == UNCHECKED)
        is_orphan = (models == WRONG) & (offsets < 0)
        models[is_orphan] = _LOST
        return int(np.count_nonzero(is_orphan))

    def forget_claims(self) -> None:
        self._claims = self._claims[:0].copy()

    def count_labelled(self, part: slice) -> int:
        return int(np.count_nonzero(self._index["cluster"][part] != NO_CLUSTER))

    def is_orphan(self, keys: Hashes) -> Flags:
        numbers = self._index.find(keys)
        return np.asarray((numbers != ABSENT) & (self._index["model"][numbers] == _LOST))

    def count_outdated(self, part: slice, since: int) -> int:
        return int(np.count_nonzero(self._is_outdated(part, since)))

    def is_outdated(self, keys: Hashes, offsets: Integers, since: int) -> Flags:
        """Whether each record is its key's latest, and has not been labelled by the model `since` or a later one."""
        numbers = self._index.find(keys)
        is_latest = (numbers != ABSENT) & (self._index["offset"][numbers] == offsets)
        return np.asarray(is_latest & self._is_outdated(numbers, since))

    def _is_outdated(self, chosen: slice | Integers, since: int) -> Flags:
        models = self._index["model"][chosen]
        return np.asarray((models <= OLD) | ((models < since) & (self._index["cluster"][chosen] != NO_CLUSTER)))

    def replace(self, keys: Hashes, offsets: Integers, clusters: Integers, version: int) -> tuple[Integers, Integers]:
        """Take newly labelled records, in order. Returns the cluster and the version that each one's key had."""
        index, numbers = self._index, self._index.add(keys)
        before, versions = np.empty((2, len(keys)), np.int64)
        fields = index["offset"], index["cluster"], index["model"]
        _replace(numbers, offsets, clusters, version, *fields, before, versions)
        return before, versions

    def count_deleted(self, part: slice) -> int:
        return int(np.count_nonzero(self._is_deleted(part)))

    def forget_deleted(self) -> None:
        """Only after `settle`: until then, they keep earlier rows from being taken for the latest."""
        self._index.keep(~self._is_deleted(slice(None)))

    def _is_deleted(self, part: slice) -> Flags:
        return np.asarray((self._index["cluster"][part] == NO_CLUSTER) & (self._index["model"][part] > OLD))


@entry
def _replace(
    numbers: Integers,
    new_offsets: Integers,
    new_clusters: Integers,
    version: int,
    offsets: Integers,
    clusters: NDArray[np.int32],
    models: NDArray[np.int32],
    before: Integers,
    versions: Integers,
) -> None:
    """One record at a time, as a key may come twice. The caller checks that `numbers` are within the three fields."""
    for row in range(len(numbers)):
        key = numbers[row]
        before[row], versions[row] = clusters[key], models[key]
        offsets[key], clusters[key], models[key] = new_offsets[row], new_clusters[row], version
