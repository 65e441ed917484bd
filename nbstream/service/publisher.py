"""Writing to Kafka in batches. Every call returns only once the broker has acknowledged."""

import asyncio
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer, ConsumerRecord, errors

from nbstream.errors import ClusterError
from nbstream.service.clients import REQUEST_SECONDS, missing_acl
from nbstream.service.logs import log
from nbstream.service.metrics import Metrics
from nbstream.service.records import Outgoing, UnusableError, dead_letter, record_id


class Publisher:
    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer

    async def offer(self, topic: str, partition: int, records: Sequence[Outgoing]) -> list[int]:
        """Write in order, to `partition` modulo their number. Returns which were too large for the topic."""
        refused, start, most = [], 0, len(records)
        while start < len(records):
            batch = self._producer.create_batch()
            for key, value, headers in records[start : start + most]:
                if batch.append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
                    break
            count = batch.record_count()
            try:
                async with asyncio.timeout(2 * REQUEST_SECONDS):
                    number = partition % len(await self._producer.partitions_for(topic))
                    await (await self._producer.send_batch(batch, topic, partition=number))
                start += count
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                if count == 1:
                    refused.append(start)
                    start, most = start + 1, len(records)
                else:
                    most = count // 2
            except errors.TopicAuthorizationFailedError:
                raise missing_acl("Write", "topic", topic) from None
        return refused

    async def write(self, topic: str, partition: int, records: Sequence[Outgoing]) -> None:
        """As `offer`, for records that must fit."""
        if await self.offer(topic, partition, records):
            raise ClusterError(f"a record does not fit into topic {topic}; raise its max.message.bytes")


class DeadLetters:
    def __init__(self, publisher: Publisher, topic: str, metrics: Metrics) -> None:
        self._publisher, self._topic, self._metrics = publisher, topic, metrics

    async def send(self, failures: Sequence[tuple[ConsumerRecord | str, UnusableError]]) -> None:
        """Each failure has its record or, where there is none to be had, the id that it would have."""
        if not failures:
            return
        letters: list[tuple[str, UnusableError, ConsumerRecord | None]] = [
            (source, error, None) if isinstance(source, str) else (record_id(source), error, source)
            for source, error in failures
        ]
        refused = await self._publisher.offer(self._topic, 0, [dead_letter(*each, whole=True) for each in letters])
        await self._publisher.write(self._topic, 0, [dead_letter(*letters[index], whole=False) for index in refused])
        for _, error in failures:
            self._metrics.dead_letters.labels(error.reason).inc()
        log.warning("dead letters", count=len(letters), first=letters[0][0], reason=letters[0][1].reason)
