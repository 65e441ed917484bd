"""How far a group has come in a member's partitions: where to resume, and what to commit.

An offset's metadata holds the topic's id. While records may be the ones that ended the last replica, it also holds
their `Attempt`, which is all that survives a crash.
"""

import asyncio
import contextlib
import re
from typing import NamedTuple

from nbstream.errors import ClusterError
from nbstream.kafka.clients import REQUEST_SECONDS
from nbstream.kafka.cluster import EARLIEST, LATEST, READ_UNCOMMITTED, Cluster
from nbstream.kafka.failures import RETRIABLE_ERRORS
from nbstream.kafka.group import Assignment, Committed, commit_offsets, committed_offsets
from nbstream.kafka.records import Gap, TopicPartition
from nbstream.kafka.transactions import Transactions
from nbstream.logs import log

_WITHDRAW_SECONDS = 1
_METADATA = re.compile(r"([0-9a-f]{32})?(?: attempt=([1-9]) until=([0-9]{1,18}))?")


class Attempt(NamedTuple):
    """The records from the committed offset up to `until` are being handled for the `number`th time."""

    number: int
    until: int


class Progress:
    def __init__(self, cluster: Cluster, assignment: Assignment, topic_ids: dict[str, str]) -> None:
        self._cluster, self._assignment, self._topic_ids = cluster, assignment, topic_ids
        self.done: dict[TopicPartition, int] = {}  # every record before this offset has its outputs acknowledged
        self.attempts: dict[TopicPartition, Attempt] = {}
        self.backlog_ends: dict[TopicPartition, int] = {}
        self.failed_attempts: dict[TopicPartition, Attempt] = {}  # that the last owner never finished
        self.gaps: list[Gap] = []
        self.rewinds = 0
        self._committed: dict[TopicPartition, Committed] = {}
        self._is_sure = True  # that `_committed` is what the group has: a commit that failed may still have counted

    async def load(self, has_run_before: bool) -> None:
        """Resume where the group was. Where that is unknown, at the oldest record: a repeat is better than a gap."""
        cluster, partitions = self._cluster, self._assignment.partitions
        # Long enough for a dead member's transaction to time out.
        seconds = cluster.config.session_timeout_seconds + 2 * REQUEST_SECONDS
        committed = await committed_offsets(cluster, self._assignment.group, partitions, seconds) if partitions else {}
        starts = await cluster.offsets(partitions, EARLIEST)
        self.backlog_ends = await cluster.offsets(partitions, LATEST, READ_UNCOMMITTED)
        for partition, start in starts.items():
            end = self.backlog_ends[partition]
            if partition not in committed:
                if has_run_before and start:
                    self.gaps.append(Gap(*partition, 0, start, "maybe_expired"))
                if has_run_before and start < end and not committed:
                    self._note_rewind(partition, "the group has no offsets: they expired, or the group is new")
            elif committed[partition].offset > end:
                self._note_rewind(partition, "the group's offset lies past the end: the log was cut or made again")
            else:
                starts[partition] = self._resume(partition, committed[partition], start)
        self.done, self.attempts = starts, dict(self.failed_attempts)

    @property
    def is_committed(self) -> bool:
        return not self._changes(self.done)

    def is_noted(self, partition: TopicPartition, until: int) -> bool:
        return partition in self.attempts and self.attempts[partition].until >= until

    async def commit(self, transactions: Transactions | None) -> None:
        if not (changes := self._changes(self.done)):
            return
        # Kafka drops a deleted topic's offsets, but would take a late commit for a new topic of the same name.
        topics = await self._cluster.retrying(lambda: self._cluster.look_up(list(self._topic_ids)))
        if {name: topic.id for name, topic in topics.items()} != self._topic_ids:
            raise ConnectionError("a topic was deleted or made again")
        self._is_sure = False
        if transactions and transactions.is_open:
            await transactions.commit(self._assignment, changes)
        else:
            await commit_offsets(self._cluster, self._assignment, changes)
        self._committed, self._is_sure = self._committed | changes, True

    def forget_own_attempts(self) -> None:
        self.attempts = dict(self.failed_attempts)

    async def withdraw_attempts(self) -> None:
        """For when the work ends through no fault of the records. It may fail, and so leave them under suspicion."""
        self.forget_own_attempts()
        changes = self._changes({partition: committed.offset for partition, committed in self._committed.items()})
        if changes and self._is_sure:
            with contextlib.suppress(ClusterError, *RETRIABLE_ERRORS):
                async with asyncio.timeout(_WITHDRAW_SECONDS):
                    await commit_offsets(self._cluster, self._assignment, changes)

    def _changes(self, offsets: dict[TopicPartition, int]) -> dict[TopicPartition, Committed]:
        changes = {}
        for partition, offset in offsets.items():
            metadata, attempt = self._topic_ids[partition.topic], self.attempts.get(partition)
            if attempt and attempt.until > offset:
                metadata += f" attempt={attempt.number} until={attempt.until}"
            if self._committed.get(partition) != (offset, metadata):
                changes[partition] = Committed(offset, metadata)
        return changes

    def _resume(self, partition: TopicPartition, committed: Committed, start: int) -> int:
        if noted := _METADATA.fullmatch(committed.metadata):  # Kafka's tools write none, or their own
            if noted[1] and noted[1] != self._topic_ids[partition.topic]:
                log.warning("resuming from an offset that was copied from another topic", **partition._asdict())
            elif noted[2]:
                self.failed_attempts[partition] = Attempt(int(noted[2]), int(noted[3]))
        if committed.offset < start:
            self.gaps.append(Gap(*partition, committed.offset, start, "expired"))
        return max(committed.offset, start)

    def _note_rewind(self, partition: TopicPartition, cause: str) -> None:
        self.rewinds += 1
        log.warning("starting again from the oldest record", **partition._asdict(), cause=cause)
