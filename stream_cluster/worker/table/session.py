"""A session over a table: live rows are labelled as events are, and between them the table is swept for each model."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.formats.labels.moves import NO_CLUSTER, Moves
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.records.batch_reader import BatchReader
from stream_cluster.kafka.records.columns import NULL, Column, Records
from stream_cluster.kernels.key_index import hash_keys
from stream_cluster.runtime.tasks import Turns, first_of
from stream_cluster.training.policy import SAME_CLUSTERS
from stream_cluster.worker.blueprints import expiry_of
from stream_cluster.worker.labeller.dead_letters import add_dead_letters
from stream_cluster.worker.labeller.pipeline import LabelledBlock, block_records
from stream_cluster.worker.labeller.session import Session, SessionParts
from stream_cluster.worker.models.moves import Relabelled
from stream_cluster.worker.table.changelog import Changelog, read_keyed
from stream_cluster.worker.table.writer import TableWriter

log = logging.getLogger(__name__)

_SWEPT_TEXTS = 16  # Live rows wait while a block is embedded.
_POLL_S, _REPORT_S, _TIDY_S = 0.05, 5, 600


class TableSession(Session):
    """One task labels the live rows and another sweeps. They take turns, so a sweep never overwrites a newer label."""

    def __init__(self, parts: SessionParts) -> None:
        super().__init__(parts)
        self._client, self._parts = parts.client, parts
        self._starts = dict(parts.fetcher.positions)
        self._reached = dict(self._starts)  # By the live rows.
        self._writer = TableWriter(parts.client, parts.config, parts.pipeline)
        self._changelog = Changelog(parts.client, parts.config, parts.outputs[0], self._starts)
        self._turn = Turns()  # After a failed round, a sweep would write its labels without their offsets.
        # The first version that had the present clusters, and what that was when the labels were read back.
        self._since = self._restored_for = self._model.version - (self._model.reason in SAME_CLUSTERS)
        self._moved: dict[int, Counter[tuple[int, int]]] = {}  # By version, and not yet reported.

    @property
    def _model(self) -> Model:
        assert self._pipeline.model
        return self._pipeline.model

    async def run(self) -> None:
        if self._moves_builder:  # A move that is made in ignorance of another writer's would repeat it.
            self._delivery.veto = partial(self._changelog.require_sole_writer, self._parts.producer.id)
        async with aclosing(self._changelog):
            await super().run()

    async def _pump(self) -> None:
        telemetry, outputs = self._telemetry, self._parts.outputs
        began, telemetry.relabelling = time.monotonic(), 0.0
        try:
            async with aclosing(self._writer):
                trusted = self._models.log.moves.relabelled(self._starts, self._since)
                restoring = self._changelog.restore(self._writer, next(iter(outputs[2:]), None), trusted, self._since)
                await first_of(restoring, self._keep_turning())
                telemetry.keys = await self._total(self._writer.states.count_labelled)
                facts = {"keys": telemetry.keys, "seconds": round(time.monotonic() - began, 3)}
                log.info("read the labels back", extra=facts)
                await first_of(
                    self._label_live(), self._keep_sweeping(), self._changelog.watch(self._parts.producer.id)
                )
        finally:
            telemetry.relabelling, telemetry.outdated_keys, telemetry.keys = None, 0, 0

    async def _keep_turning(self) -> None:
        while True:
            self.turned_at = time.monotonic()
            await asyncio.sleep(1)

    async def _label_live(self) -> None:
        reader = BatchReader(block_records(self._config, self._model.features))
        while True:
            fetched = await self._fetcher.next()
            async with self._turn:
                for records in reader.blocks(fetched):
                    await self._adopt()
                    await self._label(records)
                    await self._after_block(fetched, records)
                await self._hand_over(fetched.next_offsets)
            self._reached |= fetched.next_offsets

    async def _adopt(self) -> None:
        if (model := self._models.current) and model is not self._model:
            if model.version != self._model.version + 1 or model.reason not in SAME_CLUSTERS:
                self._since = model.version
            await self._pipeline.adopt(model)

    @property
    def _moves_builder(self) -> BatchBuilder | None:
        return next(iter(self._filling[2:]), None)

    async def _add_labels(self, records: Records) -> LabelledBlock:
        written = await self._writer.write(records, self._filling[0], self._moves_builder)
        self._count(written.moves)
        return written.block

    def _count(self, moves: Moves) -> None:
        moved = moves.before != moves.after
        by_model = int(np.count_nonzero(moved & moves.by_model))
        self._telemetry.moves.update(event=int(np.count_nonzero(moved)) - by_model, model=by_model)
        self._telemetry.keys += int(np.count_nonzero(moves.before == NO_CLUSTER))
        self._telemetry.keys -= int(np.count_nonzero(moves.after == NO_CLUSTER))
        if by_model:
            rows = moved & moves.by_model & (moves.after != NO_CLUSTER)
            pairs = zip(moves.before[rows].tolist(), moves.after[rows].tolist(), strict=True)
            self._moved.setdefault(self._since, Counter()).update(pairs)

    async def _keep_sweeping(self) -> None:
        states, swept = self._writer.states, 0
        await self._check_labels()
        while True:
            async with self._turn:
                await self._adopt()
            if swept != self._since:
                swept = self._since
                await self._sweep(swept)
                continue
            self._telemetry.relabelling = None
            if 2 * await self._total(states.count_deleted) > len(states):
                states.forget_deleted()
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIDY_S):
                    model = self._model
                    await self._models.until(lambda: self._models.current is not model or swept != self._since)  # noqa: B023

    async def _total(self, count: Callable[[slice], int]) -> int:
        total = 0
        for part in self._writer.states.parts():
            total += count(part)
            await asyncio.sleep(0)
        return total

    async def _read_input(self, ends: Mapping[int, int], block: int | None = None) -> AsyncIterator[Records]:
        starts = await topics.offsets_at(self._client, self._source, ends, topics.EARLIEST)
        passed, size = dict(starts), sum(max(end - starts[partition], 0) for partition, end in ends.items())
        async for records in read_keyed(self._client, self._source, starts, ends, block):
            yield records
            passed[int(records.partitions[-1])] = int(records.offsets[-1])
            self._telemetry.relabelling = (sum(passed.values()) - sum(starts.values())) / size

    async def _check_labels(self) -> None:
        """Find each key's latest row, and so the labels that are missing, outdated or of a row that is gone."""
        states = self._writer.states
        async for records in self._read_input(self._starts):
            states.take_offsets(hash_keys(*records.keys), records.offsets)
        # A row that was read may be older than its key's label, or was compacted away for one that is yet to come.
        ends = await topics.offsets_at(self._client, self._source, self._starts, topics.LATEST)
        while any(self._reached[partition] < end for partition, end in ends.items()):
            await asyncio.sleep(_POLL_S)
        orphans = await self._total(lambda part: states.settle(part, self._restored_for))
        states.forget_claims()
        if not orphans:
            return
        if (source := await topics.describe(self._client, self._source)) is None or expiry_of(source):
            log.warning("the rows of %s keys have expired from %s, so their labels stay", f"{orphans:,}", self._source)
            return
        async for labels in self._changelog.unshared_labels():  # Their deletions were compacted away unread.
            async with self._turn:
                if (chosen := states.is_orphan(hash_keys(*labels.keys))).any():
                    gone = labels.at(chosen)
                    await self._rewrite(replace(gone, values=Column(gone.values.data, gone.values.spans * 0 + NULL)))

    async def _sweep(self, since: int) -> None:
        """One pass over the input. If another model comes meanwhile, the rest of the pass is for that one."""
        states, telemetry = self._writer.states, self._telemetry
        began = reported = time.monotonic()
        telemetry.relabelling = 0.0
        outdated = telemetry.outdated_keys = await self._total(lambda part: states.count_outdated(part, since))
        block = _SWEPT_TEXTS if self._config.input.embeds else block_records(self._config, self._model.features)
        # A row is in the states before its round is acknowledged, so the pass goes as far as rows were fetched.
        async for records in self._read_input(dict(self._fetcher.positions) if outdated else {}, block):
            keys = hash_keys(*records.keys)
            async with self._turn:
                await self._adopt()
                if (chosen := states.is_outdated(keys, records.offsets, self._since)).any():
                    await self._rewrite(records if chosen.all() else records.at(chosen))
            telemetry.outdated_keys = max(telemetry.outdated_keys - int(np.count_nonzero(chosen)), 0)
            if time.monotonic() - reported > _REPORT_S:
                await self._report_moves(None)
                reported = time.monotonic()
        await self._report_moves(since)
        telemetry.outdated_keys = 0
        if outdated:
            facts = {"version": since, "keys": outdated, "seconds": round(time.monotonic() - began, 3)}
            log.info("relabelled the table", extra=facts)

    async def _rewrite(self, records: Records) -> None:
        written = await self._writer.write(records, self._filling[0], self._moves_builder, is_sweep=True)
        self._count(written.moves)
        # Only rows that had a label: other rejected rows became dead letters when they came.
        if lost := {row: why for row, why in written.block.rejections.items() if written.moves.by_model[row]}:
            add_dead_letters(self._filling[1], self._source, records, lost)
            self._report(records, lost)
        await self._hand_over({})

    async def _report_moves(self, finished: int | None) -> None:
        """Tell the models topic what has moved, once readers can see it, and which model's pass has `finished`."""
        moved, self._moved = self._moved, {}
        if self._writing:
            await asyncio.shield(self._writing)
        await self._commit()
        if finished and self._models.log.moves.relabelled(self._starts, finished).keys() != self._starts.keys():
            moved.setdefault(finished, Counter())  # A pass that moved nothing must still be on record.
        for version in sorted(moved):
            positions = {each: self._changelog.position_for(each) for each in self._starts if version == finished}
            if not self._models.log.newer_format:
                await self._models.append_notice(Relabelled.of(version, moved[version], positions))
