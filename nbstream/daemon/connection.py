"""One connection to Kafka: from checking the topics to the first thing that goes wrong."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from nbstream.classifier import Classifier
from nbstream.config import Config
from nbstream.daemon import topics
from nbstream.daemon.correction_handler import CorrectionHandler
from nbstream.daemon.dead_letters import DeadLetters
from nbstream.daemon.lesson_log import LessonLog, open_lessons
from nbstream.daemon.mail_handler import WORKERS, MailHandler
from nbstream.daemon.metrics import Metrics
from nbstream.errors import ClusterError
from nbstream.kafka.cluster import LATEST, READ_UNCOMMITTED, Cluster, connect
from nbstream.kafka.failures import RETRIABLE_ERRORS
from nbstream.kafka.group import committed_offsets
from nbstream.kafka.loop import STALL_SECONDS, ConsumerLoop, ConsumerSpec
from nbstream.kafka.records import TopicPartition
from nbstream.logs import log
from nbstream.model.provenance import Progress
from nbstream.model.replays import ReplayFilter, progress_before
from nbstream.model.replication import Replica

# Replicas that write lessons in another format have another name, and the two never share the group.
CORRECTIONS_ASSIGNOR = "nbstream-format-2"

_PROBE_SECONDS = 2
_SILENCE_SECONDS = 8  # of the whole cluster, before we connect again


@dataclass
class Status:
    """What the daemon tells the outside, and remembers from one connection to the next."""

    waiting_for: str | None = "Kafka"  # None when ready
    is_model_partial: bool = False  # while a replica that had no model reads one
    progress_at: float = field(default_factory=time.monotonic)
    lessons_topic_id: str | None = None
    has_caught_up: bool = False  # ever
    is_follower: bool = False  # it classifies, and never changes the model

    def beat(self) -> None:
        self.progress_at = time.monotonic()


class Connection:
    def __init__(
        self, classifier: Classifier, replica: Replica, config: Config, metrics: Metrics, status: Status
    ) -> None:
        self._replica = replica
        self._classifier, self._config, self._metrics, self._status = classifier, config, metrics, status
        self._loops: list[ConsumerLoop] = []
        self._topics = [
            name for name in config.topics.names if not (status.is_follower and name == config.topics.corrections)
        ]

    async def run(self) -> None:
        """Returns if the topics have changed. Otherwise it ends by an error or by being cancelled."""
        config = self._config
        async with contextlib.AsyncExitStack() as stack:
            cluster = await stack.enter_async_context(connect(config.kafka))
            await self._prepare_topics(cluster)
            lessons = await stack.enter_async_context(open_lessons(self._replica, config, cluster))
            lessons.on_progress, lessons.on_unreadable = self._status.beat, self._metrics.unreadable_lessons.inc
            self._status.waiting_for = "the model to catch up"
            self._status.is_model_partial |= not self._classifier.is_trained
            committed = await self._committed_corrections(cluster)
            await lessons.catch_up(committed)
            if self._status.is_follower and committed:
                self._replica.check_shares_verdicts(config.topics.labels)
            lessons.on_progress, self._status.has_caught_up = lambda: None, True
            self._status.waiting_for, self._status.is_model_partial = "the consumer groups", False
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(work()) for work in await self._make_work(cluster, lessons)]
                await self._watch(cluster, lessons)
                await self.drain()
                for task in tasks:
                    task.cancel()

    async def drain(self) -> None:
        """Finish and commit the work in hand."""
        await asyncio.gather(*(loop.drain() for loop in self._loops))

    async def _prepare_topics(self, cluster: Cluster) -> None:
        config, name = self._config.topics, self._config.topics.lessons
        if self._status.is_follower and name not in await cluster.look_up([name]):
            if self._status.has_caught_up:
                raise ConnectionError(f"topic {name} is gone")
            raise ClusterError(f"there is no topic {name} to follow; set topics.lessons to the cluster's")
        await topics.create_missing(cluster, config, self._topics)
        if not self._status.is_follower and self._status.lessons_topic_id not in (None, cluster.topics[name].id):
            await topics.make_compacted(cluster, name)
        findings = await topics.inspect(cluster, config, writes_lessons=not self._status.is_follower)
        if fatal := [finding.text for finding in findings if finding.is_fatal]:
            raise ClusterError("\n".join(fatal))
        for finding in findings:
            log.warning(finding.text)
        self._status.lessons_topic_id = cluster.topics[name].id

    async def _committed_corrections(self, cluster: Cluster) -> list[Progress]:
        name, group = self._config.topics.corrections, self._config.kafka.corrections_group_id
        try:
            topic = (await cluster.look_up([name])).get(name)
            committed = await committed_offsets(cluster, group, cluster.partitions(name)) if topic else {}
        except ClusterError:
            if self._status.is_follower:  # which needs no right to either
                return []
            raise
        ends = await cluster.offsets(committed, LATEST)
        return [
            progress_before(each.partition, cluster.topics[name].id, offset)
            for each, (offset, _) in committed.items()
            if offset <= ends[each]
        ]

    async def _make_work(self, cluster: Cluster, lessons: LessonLog) -> list[Callable[[], Coroutine[Any, Any, None]]]:
        classifier, config, metrics = self._classifier, self._config, self._metrics
        kafka, names = config.kafka, config.topics
        dead_letters = DeadLetters(names.dead, metrics)
        has_verdicts = any((await cluster.offsets(cluster.partitions(names.labels), LATEST, READ_UNCOMMITTED)).values())
        mail = ConsumerSpec(
            kafka.group_id,
            names.input,
            MailHandler(classifier, config, dead_letters, metrics).handle,
            dead_letters.report_gap,
            metrics.rewinds.inc,
            has_run_before=has_verdicts,
            max_records=128 if config.verdicts.explain else 1000,  # as many as the event loop scores in a few ms
            batches_at_once=WORKERS + 2,  # and one that is being scored, and one that waits
            commit_seconds=1,
        )
        alone = asyncio.Lock()
        self._loops = [ConsumerLoop(mail, cluster, alone)]
        if self._status.is_follower:
            return [lessons.follow, self._loops[0].run]
        replays = ReplayFilter(cluster.topics[names.corrections].id, self._replica.progress)
        handler = CorrectionHandler(classifier, config, cluster, lessons, replays, dead_letters, metrics)
        corrections = ConsumerSpec(
            kafka.corrections_group_id,
            [names.corrections],
            handler.handle,
            dead_letters.report_gap,
            metrics.rewinds.inc,
            has_run_before=has_verdicts,
            rest_seconds=0.2,
            assignor=CORRECTIONS_ASSIGNOR,
        )
        self._loops.append(ConsumerLoop(corrections, cluster, alone))
        return [lessons.follow, handler.served.run, *(loop.run for loop in self._loops)]

    async def _watch(self, cluster: Cluster, lessons: LessonLog) -> None:
        """Measure lag, and notice a silent cluster, changed topics and a consumer that stands still."""
        shape, heard_at = _shape(cluster), time.monotonic()
        patience = STALL_SECONDS + 2 * self._config.kafka.session_timeout_seconds
        waiting_since: dict[tuple[TopicPartition, int], float] = {}
        while True:
            is_ready = all(loop.is_ready for loop in self._loops)
            if is_ready and self._status.waiting_for:
                self._announce()
            await asyncio.sleep(_PROBE_SECONDS if is_ready else 0.1)
            now = time.monotonic()
            try:
                async with asyncio.timeout(_SILENCE_SECONDS / 2):
                    await cluster.look_up(self._topics)
                    heard_at = time.monotonic()
                    if _shape(cluster) != shape:
                        log.warning("topics were deleted, made again or given more partitions; reconnecting")
                        return
                    if await lessons.has_lost_records():
                        log.error("the lessons topic has lost records; reconnecting to publish them again")
                        return
                    lags = await lessons.lag()
                    for loop in self._loops:
                        lags |= await loop.lag()
            except RETRIABLE_ERRORS:
                if time.monotonic() - heard_at > _SILENCE_SECONDS:
                    raise
                continue
            for topic in (*self._config.topics.input, self._config.topics.corrections, self._config.topics.lessons):
                self._metrics.lag.labels(topic).set(sum(lag for tp, (_, lag) in lags.items() if tp.topic == topic))
            stands = [(partition, position) for partition, (position, lag) in lags.items() if lag]
            if now < cluster.throttled_until + _PROBE_SECONDS:
                stands = []
            waiting_since = {stand: waiting_since.get(stand, now) for stand in stands}
            self._status.progress_at = min(loop.progress_at for loop in self._loops)
            if now - min([self._status.progress_at, *waiting_since.values()]) > patience:
                raise TimeoutError("a consumer has stopped making progress")

    def _announce(self) -> None:
        gc.freeze()  # or each full collection would walk the model and the compiler, and hold up mail meanwhile
        self._status.waiting_for = None
        log.info("ready", classes=self._classifier.labels, model=self._classifier.version)
        if not self._classifier.is_trained:
            log.warning(
                "the model is untrained, so verdicts have label null. Teach it at least two labels: "
                "`nbstream correct SOURCE --label LABEL` while it runs, or `nbstream train` before it starts"
            )


def _shape(cluster: Cluster) -> dict[str, tuple[str, int]]:
    return {name: (topic.id, len(topic.leaders)) for name, topic in cluster.topics.items()}
