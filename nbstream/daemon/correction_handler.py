"""Corrections in, lessons out."""

import asyncio
import contextlib
import heapq
import itertools
from collections.abc import AsyncIterator
from typing import NamedTuple

from nbstream.classifier import Classifier
from nbstream.config import Config
from nbstream.daemon.dead_letters import DeadLetters, Failure
from nbstream.daemon.lesson_log import LessonLog
from nbstream.daemon.lookup import check_is_input
from nbstream.daemon.metrics import Metrics
from nbstream.daemon.parsing import Correction, RecordParser
from nbstream.daemon.records import RecordId, UnusableError
from nbstream.daemon.served import ServedVerdicts
from nbstream.errors import LabelError
from nbstream.features.extract import Features, batches
from nbstream.kafka.batch import Batch
from nbstream.kafka.cluster import Cluster
from nbstream.kafka.reader import read_back
from nbstream.kafka.records import Output, Record, TopicPartition
from nbstream.model.lesson import Teaching
from nbstream.model.replays import ReplayFilter

_MOST_BYTES_HELD = 32 * 2**20  # of mail that was read back
_LESSONS_A_TURN = 64  # then mail, heartbeats and HTTP get theirs


class _Pending(NamedTuple):
    record: Record
    id: int
    correction: Correction


class CorrectionHandler:
    def __init__(
        self,
        classifier: Classifier,
        config: Config,
        cluster: Cluster,
        lessons: LessonLog,
        replays: ReplayFilter,
        dead_letters: DeadLetters,
        metrics: Metrics,
    ) -> None:
        self._classifier, self._topics, self._cluster = classifier, config.topics, cluster
        self._lessons, self._replays, self._dead_letters, self._metrics = lessons, replays, dead_letters, metrics
        self._parser = RecordParser(config)
        self.served = ServedVerdicts(cluster, config.topics, metrics)

    async def handle(self, batch: Batch) -> list[Output]:
        """The model learns at once. Should publishing then fail, the lesson log puts model and topic in step."""
        await self._lessons.wait_until_current()
        runs = [list(run) for _, run in itertools.groupby(batch.records(), lambda record: record.partition)]
        records = heapq.merge(*runs, key=lambda record: record.timestamp)
        fresh = [(record, its_id) for record in records if (its_id := self._admit(record))]
        progress = self._lessons.output_of(self._replays.take_progress())
        self._metrics.replayed_corrections.inc(len(batch) - len(fresh))

        failures: list[Failure] = []
        async for some in self._with_messages(await asyncio.to_thread(self._parse, fresh, failures), failures):
            await self._learn(some, failures)
        # The progress goes last, or after a crash a dead letter that was still due would pass for a replay.
        return [self._lessons.output(), self._dead_letters.output(failures), progress._replace(is_last=True)]

    def _admit(self, record: Record) -> int | None:
        content = repr(record.headers).encode() + (record.value or b"")
        return self._replays.admit(record.partition, record.offset, record.timestamp, content)

    def _parse(self, records: list[tuple[Record, int]], failures: list[Failure]) -> list[_Pending]:
        parsed = []
        for record, its_id in records:
            try:
                correction = self._parser.correction(record.value, record.headers)
                if source := _to_read_back(correction):
                    check_is_input(self._topics, source)
                parsed.append(_Pending(record, its_id, correction))
            except UnusableError as error:
                failures.append((record, error))
        return parsed

    async def _with_messages(self, waiting: list[_Pending], failures: list[Failure]) -> AsyncIterator[list[_Pending]]:
        """In order, and as many at a time as their mail allows."""
        count = len(waiting)
        while some := waiting[:count]:
            sources = {source for each in some if (source := _to_read_back(each.correction))}
            if (mail := await self._read_back(sources)) is None:
                count = len(some) // 2
                continue
            yield await asyncio.to_thread(self._complete, some, mail, failures) if sources else some
            waiting = waiting[count:]

    async def _read_back(self, sources: set[RecordId]) -> dict[RecordId, Record] | None:
        """None if they are too large to hold at once."""
        found, size = dict[RecordId, Record](), 0
        wanted = [(TopicPartition(topic, partition), offset) for topic, partition, offset in sources]
        async with contextlib.aclosing(read_back(self._cluster, wanted)) as reading:
            async for records in reading:
                found |= {RecordId(*record[:3]): record for record in records}
                size += sum(len(record.value or b"") for record in records)
                if size > _MOST_BYTES_HELD and len(found) < len(sources):
                    return None
        return found

    def _complete(self, some: list[_Pending], mail: dict[RecordId, Record], failures: list[Failure]) -> list[_Pending]:
        completed = []
        for each in some:
            try:
                if source := _to_read_back(each.correction):
                    if source not in mail:
                        advice = "if it has expired, send the message itself with its label"
                        raise UnusableError("message_not_found", f"no message has that id; {advice}")
                    correction = self._parser.completed(each.correction, mail[source].value, mail[source].headers)
                    each = each._replace(correction=correction)
                completed.append(each)
            except UnusableError as error:
                failures.append((each.record, error))
        return completed

    async def _learn(self, some: list[_Pending], failures: list[Failure]) -> None:
        owners = iter([each for each in some for _ in each.correction.messages])  # a report may enclose several
        for messages in batches(message for each in some for message in each.correction.messages):
            features = await asyncio.to_thread(self._classifier.extract, messages)
            pending = list(itertools.islice(owners, len(messages)))
            verdicts = self._classifier.verdicts(features, [each.correction.scope for each in pending])
            for index, (each, verdict) in enumerate(zip(pending, verdicts, strict=True)):
                try:
                    self._teach(each, features, index, verdict.label)
                except UnusableError as error:
                    failures.append((each.record, error))
                if index % _LESSONS_A_TURN == _LESSONS_A_TURN - 1:
                    await asyncio.sleep(0)

    def _teach(self, pending: _Pending, features: Features, index: int, predicted: str | None) -> None:
        said = pending.correction
        # A topic that was made again reuses its offsets.
        if said.message_id not in (None, features.message_ids[index]) and said.messages[0] is said.message:
            raise UnusableError("message_not_found", "the message with that id has another message_id")
        teaching = Teaching(said.label, said.scope, said.by, said.author, said.occurrence, pending.id)
        try:
            changes = self._classifier.teach(features, index, teaching)
        except LabelError as error:
            raise UnusableError("invalid_label", error) from None
        self.served.count(said)
        if changes:
            self._lessons.add(changes)
            self._metrics.count_correction(predicted, said.label)


def _to_read_back(correction: Correction) -> RecordId | None:
    return correction.source if correction.message is None else None
