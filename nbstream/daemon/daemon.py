"""The daemon's life: load the model, keep connected until told to stop, and keep the checkpoint fresh."""

import asyncio
import contextlib
import gc
import os
import time

from nbstream.classifier import Classifier
from nbstream.config import Config
from nbstream.daemon import http
from nbstream.daemon.connection import Connection, Status
from nbstream.daemon.lesson_log import deployment_of
from nbstream.daemon.metrics import Metrics
from nbstream.errors import ModelError
from nbstream.jit.process import tune_process
from nbstream.kafka import batch
from nbstream.kafka.failures import RETRIABLE_ERRORS, describe, lasting_cause
from nbstream.kafka.loop import StallError
from nbstream.logs import log
from nbstream.mail import reports
from nbstream.model.model import Model
from nbstream.model.replication import Replica
from nbstream.model.settings import ModelSettings
from nbstream.store import Checkpoint, Snapshot, Update

DRAIN_SECONDS = 8
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 4


class Daemon:
    """The caller holds the checkpoint's lock. A follower takes its model from Kafka, and leaves the folder alone."""

    def __init__(self, config: Config, checkpoint: Checkpoint, is_follower: bool = False) -> None:
        self._config, self._checkpoint = config, checkpoint
        given = config.model.given_settings
        self._model = Model(ModelSettings(config.model.mode or "mail")) if is_follower else checkpoint.open(**given)
        self.classifier = Classifier.of(self._model, config.verdicts.unsure_below)
        self.classifier.warm_up()
        batch.warm_up()
        reports.warm_up()
        tune_process()
        self._metrics = Metrics(self.classifier, checkpoint)
        self.status = Status(is_follower=is_follower)
        self._metrics.ready.set_function(lambda: self.status.waiting_for is None)
        self.address: str | None = None

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after a clean stop. Whatever waiting cannot fix is raised, so the process never lingers."""
        async with http.serve(self._config, self.classifier, self._metrics, self.status) as self.address:
            log.info("started", http=self.address, lessons=len(self._model.lessons))
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._keep_checkpoint(stop))
                    await self._keep_connected(stop)
            except ExceptionGroup as failures:
                raise _first(failures) from None
            await self._save()
        log.info("stopped")

    async def _keep_connected(self, stop: asyncio.Event) -> None:
        delay = _FIRST_RETRY_SECONDS
        while not stop.is_set():
            try:
                await self._serve(stop)
            except Exception as failure:
                if isinstance(error := _first(failure), StallError):
                    log.error("stalled", cause=str(error))
                    os._exit(1)  # an orderly exit would wait for the stalled thread
                if not isinstance(error, RETRIABLE_ERRORS):
                    raise
                if lasting := lasting_cause(error):
                    raise lasting from None
                log.warning("waiting for Kafka", cause=describe(error))
            if stop.is_set():
                return
            gc.unfreeze()
            gc.collect()  # the old clients hold their buffers in cycles, which might otherwise lie for days
            was_ready, self.status.waiting_for = self.status.waiting_for is None, "Kafka"
            self.status.beat()
            self._metrics.reconnects.inc()
            delay = _FIRST_RETRY_SECONDS if was_ready else min(2 * delay, _LONGEST_RETRY_SECONDS)
            await _wait(stop, delay)

    async def _serve(self, stop: asyncio.Event) -> None:
        given = self._config.model.given_settings
        if self.status.is_follower:
            replica = Replica(self._model, None, given)
        else:  # once it runs, it goes along with `model configure`
            replica = Replica(self._model, deployment_of(self._config), {} if self.status.has_caught_up else given)
        connection = Connection(self.classifier, replica, self._config, self._metrics, self.status)
        running, stopping = asyncio.create_task(connection.run()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                return running.result()
            log.info("draining")
            async with asyncio.timeout(DRAIN_SECONDS):
                await connection.drain()
        finally:
            stopping.cancel()
            running.cancel()
            await asyncio.wait([running], timeout=DRAIN_SECONDS)

    async def _keep_checkpoint(self, stop: asyncio.Event) -> None:
        while not await _wait(stop, self._config.model.checkpoint_seconds):
            try:
                await self._save()
                self._metrics.unsaved_since = None
            except ModelError as error:  # the lessons are safe in Kafka, so mail can go on
                self._metrics.checkpoint_failures.inc()
                self._metrics.unsaved_since = self._metrics.unsaved_since or time.time()
                log.error("checkpoint failed", cause=str(error))

    async def _save(self) -> None:
        model = self._model
        if self.status.is_follower or not self.status.has_caught_up:
            return
        # A model that never learned leaves no file, which would only tie the folder to its mode.
        if (model.provenance.writers or self._checkpoint.exists()) and not self._checkpoint.is_current(model):
            # As `Checkpoint.keep`, while the model goes on learning.
            if not await asyncio.to_thread(self._checkpoint.update, update := Update.of(model)):
                update = Update.of(model)
                await asyncio.to_thread(self._checkpoint.save, Snapshot.of(model))
            update.settle(model)
            log.debug("checkpoint written")


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


def _first(error: Exception) -> Exception:
    """The error behind a task group's failure; a lasting one, if there is one."""
    if isinstance(error, ExceptionGroup):
        return min(map(_first, error.exceptions), key=lambda each: isinstance(each, RETRIABLE_ERRORS))
    return error
