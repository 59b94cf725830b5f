"""The recent versions of a model as a timeline of bounded size."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from stream_cluster.clustering.model.identity import Change
from stream_cluster.telemetry import Version

_MOST_LANES = 14
_MOST_CHANGES = 12
_MOST_IDS = 6


def lineage_of(versions: Sequence[Version]) -> dict[str, Any]:
    """Each version with its changes, and a lane of shares for the clusters that changed last, then the largest."""
    changes = [_changes_of(version.changes) for version in versions]
    known = set(np.unique(np.concatenate([version.ids for version in versions])).tolist())
    changed = (change["from"] + change["to"] for of_version in changes[:0:-1] for change in of_version)
    largest = versions[-1].ids[np.argsort(-versions[-1].shares, kind="stable")].tolist()
    wanted = dict.fromkeys(cluster for cluster in chain(*changed, largest) if cluster in known)
    lanes = sorted(list(wanted)[:_MOST_LANES])
    return {
        "versions": [
            {"version": version.number, "created": version.created, "changes": of_version}
            for version, of_version in zip(versions, changes, strict=True)
        ],
        "lanes": [{"id": lane, "shares": [_share_in(version, lane) for version in versions]} for lane in lanes],
        "unshown": len(known) - len(lanes),
    }


def _share_in(version: Version, cluster: int) -> float | None:
    shares = version.shares[version.ids == cluster]
    return round(float(shares[0]), 6) if len(shares) else None


def _changes_of(changes: Sequence[Change]) -> list[dict[str, Any]]:
    """Births, deaths and returns are each told once for a version, however many there were."""
    told = [change for change in changes if change.kind in ("split", "merged")][:_MOST_CHANGES]
    for kind in ("born", "returned", "died"):
        if ids := tuple(i for change in changes if change.kind == kind for i in change.after or change.before):
            told.append(Change(kind, before=ids) if kind == "died" else Change(kind, after=ids))
    return [
        Change(change.kind, change.before[:_MOST_IDS], change.after[:_MOST_IDS]).summary()
        | {"more": max(len(change.before), len(change.after), _MOST_IDS) - _MOST_IDS}
        for change in told
    ]
