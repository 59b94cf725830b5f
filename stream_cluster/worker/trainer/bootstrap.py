"""What the first model is made from: which length of vector, and how much of a backlog."""

import asyncio
import logging
import math
import time
import uuid
from contextlib import aclosing

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.identity import Change, births
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.groups import ids
from stream_cluster.training.ids import operator_actions
from stream_cluster.worker.trainer.feeder import Feeder, survey_of
from stream_cluster.worker.trainer.sampler import Sampler, Stretch, size_of

log = logging.getLogger(__name__)

_POLL_S, _LOG_INTERVAL_S = 0.1, 2
_SURVEY_ROWS = 1000
_EFFORTS = 1, 8, 64  # Where most events are tombstones or bad, a small survey finds none that decodes.
_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER = 30_000, 100
_FIRST_NUMBERS = 1 << 23  # Labels wait for this fit, so of wide rows it takes fewer, unless its clusters need them.
_FIRST_SHARE = 0.1  # Of a backlog, at most.
_FEW_EVENTS = 1000  # A backlog of no more is taken whole, and a model of no more rows is not yet established.
_MAJORITY = 2  # So many times as many events must have another length, so that an even mix changes nothing.
_PERIODS, _NEIGHBOURS, _SIGMAS = 8, 30, 4


def is_steady(rows: Floats) -> bool:
    """Whether rows in time order look alike throughout, by the nearest-neighbour test of Schilling (1986).

    If they do, a row's nearest neighbours lie in the same period no more often than by chance.
    """
    if len(rows) <= _NEIGHBOURS:
        return True
    spread = np.abs(rows - np.median(rows, axis=0)).mean(axis=0)
    scaled = (rows - rows.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    scaled = np.nan_to_num(scaled)
    order = np.random.default_rng(0).permutation(len(rows))  # Or equal rows would all choose the earliest.
    scaled, periods = scaled[order], order * _PERIODS // len(rows)
    distances = (scaled**2).sum(axis=1) - 2 * scaled @ scaled.T
    np.fill_diagonal(distances, np.inf)
    alike = periods[np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]] == periods[:, None]
    chance = 1 / _PERIODS
    return bool(alike.mean() <= chance + _SIGMAS * math.sqrt(2 * chance * (1 - chance) / alike.size))


def as_first(model: Model, replaced: Model | None) -> Model:
    """A model without a parent as the topic's first, or under unused ids in place of one of another length."""
    if replaced is None:
        return operator_actions.with_lineage(model, uuid.uuid4().hex)
    old = replaced.identity
    model = ids.recovered(model, old.lineage, replaced.version, old.next_id)
    died = (Change("died", (each,), ()) for each in old.ids)
    return model.with_identity(changes=(*died, *births(model.identity.ids)))


class Bootstrap:
    def __init__(self, client: KafkaClient, telemetry: Telemetry) -> None:
        self._client, self._telemetry = client, telemetry
        self._logged, self._logged_at = "", -math.inf

    async def features(self, config: Config, starts: dict[int, int] | None = None) -> FeatureSpec:
        """Wait until some event decodes: from `starts` on, or else one that is to be labelled."""
        positions = starts or {}
        rejected, cause = 0, ""
        async with aclosing(Sampler(self._client, config)) as sampler:
            while True:
                stretch = await sampler.after(positions)
                positions = {partition: span.stop for partition, span in stretch.items()}
                if size := size_of(stretch):
                    for effort in _EFFORTS:
                        found = await survey_of(self._client, config, stretch, effort * _SURVEY_ROWS)
                        if found.features:
                            return found.features
                        if effort * _SURVEY_ROWS >= size:
                            break
                    rejected += round(len(found.rejections) * max(size / (effort * _SURVEY_ROWS), 1))
                    cause = found.diagnosis or cause
                if stretch:
                    self.report(config.refit.rows_needed(config.model), 0, rejected, cause)
                await asyncio.sleep(_POLL_S)

    def report(self, needed: int, rows: int, rejected: int, cause: str, unit: str = "events") -> None:
        """Say why there is no model yet."""
        waiting_for = f"{needed:,} {unit} to fit the first model on ({rows:,} so far)"
        if rejected:
            waiting_for += f"; {rejected:,} did not decode: {cause}"
        self._telemetry.waiting_for = waiting_for
        if waiting_for != self._logged and time.monotonic() - self._logged_at > _LOG_INTERVAL_S:
            self._logged, self._logged_at = waiting_for, time.monotonic()
            log.log(logging.WARNING if rejected > rows else logging.INFO, "waiting for %s", waiting_for)

    async def first_rows(self, config: Config, features: FeatureSpec, backlog: Stretch) -> int:
        """How many rows to fit the first model on: those that `replay` would take, or more of a steady backlog."""
        needed, size = config.refit.rows_needed(config.model), size_of(backlog)
        if size < 2 * needed:
            return needed
        if size <= _FEW_EVENTS:
            return size
        clusters = config.model.k if isinstance(config.model.k, int) else config.model.k_max
        usual = min(_FIRST_ROWS, _FIRST_NUMBERS // features.widest)
        most = min(max(usual, _FIRST_ROWS_PER_CLUSTER * clusters), config.refit.sample)
        rows = max(min(max(int(_FIRST_SHARE * size), _FEW_EVENTS), most), needed)
        async with aclosing(Feeder(self._client, config, features)) as feeder:
            await feeder.begin(backlog)
            sample = await feeder.take(_SURVEY_ROWS, max(rows / _SURVEY_ROWS, 1))
        return rows if await asyncio.to_thread(is_steady, sample.values) else needed

    async def other_length(self, config: Config, features: FeatureSpec, model: Model | None) -> FeatureSpec | None:
        """The features that most of the stream has, if the vector's length was learnt from a producer's mistake."""
        if config.input.dimensions or features.vector_field is None or (model and model.pinned):
            return None
        async with aclosing(Sampler(self._client, config)) as sampler:
            stretch = await sampler.backlog()
            if model:
                stretch = await sampler.kept(stretch)
        # Events that have expired speak for an established model, so that no later accident replaces it.
        expired = sum(span.start for span in stretch.values()) if model and model.rows > _FEW_EVENTS else 0
        if _MAJORITY * expired >= size_of(stretch):
            return None
        found = await survey_of(self._client, config, stretch, _SURVEY_ROWS)
        if not found.features or found.features.numeric == features.numeric:
            return None
        weight = size_of(stretch) / (found.decoded + found.tombstones + len(found.rejections))
        others = sum(rejection.kind == "wrong_length" for rejection in found.rejections.values())
        if model and weight * found.decoded < _MAJORITY * (weight * others + expired):
            return None
        return found.features if not model or weight * found.decoded >= config.refit.rows_needed(config.model) else None
