"""Consume in a group, hand each batch to a handler, publish what it returns, and commit. That order is kept here alone.

A record that ends the process would do so on every replica in turn. So a member notes with its offsets which records
it is about to try, at first. Its successor tries those in smaller batches, then alone, and then gives up on the one.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nbstream.errors import NbstreamError
from nbstream.kafka.batch import Batch
from nbstream.kafka.cluster import LATEST, Cluster
from nbstream.kafka.failures import RETRIABLE_ERRORS, EvictedError, describe
from nbstream.kafka.group import Assignment, Member
from nbstream.kafka.progress import Attempt, Progress
from nbstream.kafka.publisher import Publisher
from nbstream.kafka.reader import Reader
from nbstream.kafka.records import Gap, Output, Record, TopicPartition
from nbstream.kafka.transactions import Transactions
from nbstream.logs import log

STALL_SECONDS = 45  # for one batch, not counting time spent frozen or throttled
_RECORDS_BY_ATTEMPT = {2: 64, 3: 1}
_PROBATION_SECONDS = 1.5  # in which attempts are noted: long enough to redo what the last owner had not committed
_BATCHES_NOTED = 8
_TRANSACTION_SECONDS = 0.1
_TICK_SECONDS = 1


class StallError(NbstreamError):
    """A handler does not return. Its thread cannot be stopped, so the process must end."""


@dataclass(frozen=True)
class ConsumerSpec:
    group: str
    topics: list[str]
    handle: Callable[[Batch], Coroutine[Any, Any, Sequence[Output]]]
    report_gap: Callable[[Gap, Record | None], Output]  # with the record, if the gap is one that was given up on
    count_rewinds: Callable[[int], object]
    has_run_before: bool  # so that having no offsets is worth a report
    max_records: int = 2000
    batches_at_once: int = 1  # their outputs are still published in order
    commit_seconds: float = 0
    rest_seconds: float = 0  # after a batch that was not full, so that the next one is worth its round trips
    assignor: str | None = None  # see Member


@dataclass
class _Work:
    batch: Batch
    outputs: asyncio.Task[Sequence[Output]]
    seconds_waited: float = 0


class ConsumerLoop:
    """Loops of one process share `alone`, so that one's fatal record cannot cast suspicion on another's."""

    def __init__(self, spec: ConsumerSpec, cluster: Cluster, alone: asyncio.Lock) -> None:
        self._spec, self._cluster, self._alone = spec, cluster, alone
        self._topic_ids = {topic: cluster.topics[topic].id for topic in spec.topics}
        self._member = Member(spec.group, spec.topics, spec.assignor)
        is_transactional = cluster.config.delivery == "exactly_once"
        self._transactions = Transactions(cluster, spec.group) if is_transactional else None
        self._commit_seconds = (
            min(spec.commit_seconds, _TRANSACTION_SECONDS) if is_transactional else spec.commit_seconds
        )
        self._publisher = Publisher(cluster, self._transactions)
        self._assignment: Assignment | None = None
        self._progress: Progress | None = None
        self._unsettled: list[Output] = []  # of batches whose transaction is still open
        self._committed_at, self._progress_at = 0.0, time.monotonic()
        self._is_drained = self._has_joined = False

    @property
    def is_shut_out(self) -> bool:
        """Whether it waits for members with another assignor to leave the group."""
        return self._member.is_shut_out

    @property
    def is_ready(self) -> bool:
        return self._has_joined or self.is_shut_out

    @property
    def progress_at(self) -> float:
        if self.is_shut_out:
            self._progress_at = time.monotonic()
        return self._progress_at

    async def run(self) -> None:
        """Runs until it is cancelled or fails."""
        async with self._member.joined(self._cluster.config), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._member.watch())
            while True:
                self._assignment = assignment = await self._member.assignments.get()
                try:
                    if not (self._is_drained or assignment.revoked.is_set()):
                        await self._consume(assignment)
                except EvictedError as error:  # another member reads those records again
                    log.warning("lost the partitions; joining again", group=assignment.group, cause=describe(error))
                    if self._transactions:
                        await self._transactions.reset()
                    self._member.rejoin()
                finally:
                    self._progress = None
                    assignment.released.set()

    async def drain(self) -> None:
        """Finish the batches in hand, commit them, and take no more."""
        self._is_drained = True
        if self._assignment:
            self._assignment.revoked.set()
            await self._assignment.released.wait()

    async def lag(self) -> dict[TopicPartition, tuple[int, int]]:
        """The position in each of our partitions, and how many records lie beyond it."""
        positions = dict(self._progress.done) if self._progress else {}
        ends = await self._cluster.offsets(positions, LATEST)
        return {partition: (position, max(0, ends[partition] - position)) for partition, position in positions.items()}

    async def _consume(self, assignment: Assignment) -> None:
        """Until the assignment is revoked, with everything that was read by then committed."""
        progress, self._unsettled = Progress(self._cluster, assignment, self._topic_ids), []
        if self._transactions:
            await self._transactions.reset()
        loading = asyncio.create_task(progress.load(self._spec.has_run_before))
        revoked = asyncio.create_task(assignment.revoked.wait())
        try:
            await asyncio.wait([loading, revoked], return_when=asyncio.FIRST_COMPLETED)
            if revoked.done():
                return
            await loading
            self._progress, self._has_joined = progress, True
            log.info("partitions assigned", group=assignment.group, partitions=len(assignment.partitions))
            self._spec.count_rewinds(progress.rewinds)
            await self._publish(progress, [Batch(gaps=progress.gaps)], [])
            await self._commit(progress)
            if progress.failed_attempts:
                async with self._alone:
                    for partition in list(progress.failed_attempts):
                        await self._try_again(progress, partition, revoked)
            await self._stream(progress, revoked)
        except StallError:
            raise
        except (asyncio.CancelledError, NbstreamError, *RETRIABLE_ERRORS):
            await progress.withdraw_attempts()
            raise
        finally:
            await _cancel([loading, revoked])

    async def _stream(self, progress: Progress, revoked: asyncio.Task[Any]) -> None:
        spec, probation_ends = self._spec, time.monotonic() + _PROBATION_SECONDS
        working: deque[_Work] = deque()
        reading: asyncio.Task[Batch] | None = None
        rest_seconds = 0.0
        async with Reader(self._cluster, progress.done, spec.max_records) as reader:
            try:
                while working or not revoked.done():
                    if reading is None and len(working) < spec.batches_at_once and not revoked.done():
                        reading = asyncio.create_task(_read_after(rest_seconds, reader))
                    await self._wait(progress, working, [] if revoked.done() else [revoked, reading])
                    if reading and reading.done() and not revoked.done():
                        batch, reading = reading.result(), None
                        rest_seconds = spec.rest_seconds if 0 < len(batch) < spec.max_records / 2 else 0
                        if len(batch) and time.monotonic() < probation_ends:
                            await self._note_first_attempt(progress, batch)
                        if batch.positions:
                            working.append(_Work(batch, asyncio.create_task(self._handle(batch))))
                    await self._publish_finished(progress, working)
                    if time.monotonic() >= self._committed_at + self._commit_seconds:
                        await self._commit(progress)
                progress.forget_own_attempts()
                await self._commit(progress)
            finally:
                await _cancel([reading, *(work.outputs for work in working)])

    async def _try_again(self, progress: Progress, partition: TopicPartition, revoked: asyncio.Task[Any]) -> None:
        """Go through the records that the last owner did not finish, one small batch at a time."""
        number, until = progress.failed_attempts[partition]
        most = _RECORDS_BY_ATTEMPT.get(number + 1)
        log.warning("the last attempt at these records did not end", **partition._asdict(), until=until, attempt=number)
        async with Reader(self._cluster, {partition: progress.done[partition]}, most or 1) as reader:
            while progress.done[partition] < until and not revoked.done() and (batch := await reader.read()).positions:
                if most is None:
                    fatal = [(Gap(*partition, each.offset, each.offset + 1, "fatal"), each) for each in batch.records()]
                    await self._publish(progress, [batch], [self._spec.report_gap(*each) for each in fatal])
                    continue
                await self._note_attempt(progress, batch, number + 1)
                working = deque([work := _Work(batch, asyncio.create_task(self._handle(batch)))])
                try:
                    while working:
                        await self._wait(progress, working, [])
                        await self._publish_finished(progress, working)
                finally:
                    await _cancel([work.outputs])
        await self._commit(progress)

    async def _handle(self, batch: Batch) -> Sequence[Output]:
        return await self._spec.handle(batch) if len(batch) else []

    async def _wait(self, progress: Progress, working: deque[_Work], others: list[asyncio.Task[Any] | None]) -> None:
        """For the oldest work or one of the others, or until a commit is due. Raises StallError."""
        began, seconds = time.monotonic(), float(_TICK_SECONDS)
        if not progress.is_committed and others:
            seconds = min(seconds, max(0, self._committed_at + self._commit_seconds - began))
        elif self._transactions and self._transactions.is_open:
            await self._commit(progress)  # or it might time out behind a slow batch
        tasks = [task for task in [*others, working[0].outputs if working else None] if task]
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        self._progress_at = time.monotonic()
        if working and not working[0].outputs.done() and began > self._cluster.throttled_until:
            working[0].seconds_waited += min(self._progress_at - began, 2 * _TICK_SECONDS)
            if working[0].seconds_waited > STALL_SECONDS:
                await self._suspect(progress, working[0].batch)
                first = working[0].batch.select(slice(1)).records()[0]
                raise StallError(
                    f"the batch from {first.id} was not handled within {STALL_SECONDS} s. Start again: "
                    "a record that keeps doing this goes to the dead letters"
                )

    async def _publish_finished(self, progress: Progress, working: deque[_Work]) -> None:
        batches: list[Batch] = []
        outputs: list[Output] = []
        while working and working[0].outputs.done():
            error = working[0].outputs.exception()
            if error and batches:
                break  # those before it come first
            if error and not isinstance(error, (NbstreamError, *RETRIABLE_ERRORS)):
                await self._suspect(progress, working[0].batch)
            outputs += working[0].outputs.result()
            batches.append(working.popleft().batch)
        if batches:
            await self._publish(progress, batches, outputs)

    async def _publish(self, progress: Progress, batches: list[Batch], outputs: list[Output]) -> None:
        reports = [self._spec.report_gap(gap, None) for batch in batches for gap in batch.gaps]
        delivered = await self._publisher.deliver([each for each in outputs if not each.is_last] + reports)
        self._unsettled += [each._replace(records=(), instead=None) for each in delivered]  # which frees their batch
        self._unsettled += [each for each in outputs if each.is_last]
        if not self._transactions:
            await self._settle()
        for batch in batches:
            progress.done |= batch.positions

    async def _commit(self, progress: Progress) -> None:
        if not progress.is_committed:
            self._committed_at = time.monotonic()
            await progress.commit(self._transactions)
        await self._settle()

    async def _settle(self) -> None:
        """What comes once outputs are there to stay."""
        outputs, self._unsettled = self._unsettled, []
        await self._publisher.deliver([each._replace(is_repeatable=True) for each in outputs if each.is_last])
        for output in outputs:
            if output.on_delivered:
                output.on_delivered()

    async def _note_attempt(self, progress: Progress, batch: Batch, number: int) -> None:
        progress.attempts |= {partition: Attempt(number, until) for partition, until in batch.positions.items()}
        await self._commit(progress)

    async def _note_first_attempt(self, progress: Progress, batch: Batch) -> None:
        """For a batch of the backlog. The note covers the next few too, since each note costs two round trips."""
        if not any(progress.done[each] < progress.backlog_ends[each] for each in batch.positions):
            return
        if any(not progress.is_noted(*each) for each in batch.positions.items()):
            for partition, until in batch.positions.items():
                ahead = min(until + _BATCHES_NOTED * len(batch), progress.backlog_ends[partition])
                progress.attempts[partition] = Attempt(1, max(until, ahead))
            await self._commit(progress)

    async def _suspect(self, progress: Progress, batch: Batch) -> None:
        """Before the process ends because of this batch."""
        for partition, until in batch.positions.items():
            if not progress.is_noted(partition, until):
                progress.attempts[partition] = Attempt(1, until)
        with contextlib.suppress(*RETRIABLE_ERRORS):
            await self._commit(progress)


async def _read_after(seconds: float, reader: Reader) -> Batch:
    if seconds:
        await asyncio.sleep(seconds)
    return await reader.read()


async def _cancel(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    running = [task for task in tasks if task]
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)
