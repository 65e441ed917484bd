"""Mail in, verdicts out. Mail is read in worker threads, and scored on the event loop, where the model changes."""

import asyncio
import itertools
import os
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from nbstream.classifier import Classifier, Verdict
from nbstream.config import Config
from nbstream.daemon.dead_letters import DeadLetters, Failure
from nbstream.daemon.metrics import Metrics
from nbstream.daemon.parsing import RecordParser, starts_as_mail
from nbstream.daemon.records import NO_ENVELOPE, Envelope, UnusableError, verdicts_as_json
from nbstream.features.extract import Features
from nbstream.jit import Array
from nbstream.kafka.batch import PARTITION, TIMESTAMP, VALUE_END, VALUE_START, Batch
from nbstream.kafka.records import Headers, Output, Unnamed
from nbstream.mail.batch import Batch as MailBatch
from nbstream.mail.message import MAX_MESSAGE_BYTES, Mail
from nbstream.model.lesson import Scope

# The event loop's share of the work keeps no more than about four busy.
WORKERS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_workers = ThreadPoolExecutor(WORKERS, "reader")


class _Read(NamedTuple):
    """The usable records of a batch, and the dead letters for the rest."""

    batch: Batch
    features: Features
    envelopes: list[Envelope]
    headers: list[Headers]  # to pass on
    dead_letters: Output


class MailHandler:
    def __init__(self, classifier: Classifier, config: Config, dead_letters: DeadLetters, metrics: Metrics) -> None:
        self._classifier, self._dead_letters, self._metrics = classifier, dead_letters, metrics
        self._topic, self._explain = config.topics.labels, config.verdicts.explain
        self._parser = RecordParser(config)

    async def handle(self, batch: Batch) -> list[Output]:
        """A verdict or a dead letter for each record."""
        read = await asyncio.get_running_loop().run_in_executor(_workers, self._read, batch)
        if read.features.mode != self._classifier.settings.mode:  # a restore changed it meanwhile
            return await self.handle(batch)
        batch, envelopes = read.batch, read.envelopes
        is_scoped = envelopes.count(NO_ENVELOPE) < len(envelopes)
        scopes = [Scope(envelope.tenant, envelope.user) for envelope in envelopes] if is_scoped else None
        explanations = self._classifier.explanations(read.features, scopes, self._explain) if self._explain else []
        verdicts = [each.verdict for each in explanations] or self._classifier.verdicts(read.features, scopes)
        evidence = [each.evidence for each in explanations]
        values = verdicts_as_json(batch.ids(), verdicts, envelopes if is_scoped else (), evidence)
        records = list(zip(batch.keys(), values, read.headers, strict=True))
        edges = np.flatnonzero(np.diff(batch.table[PARTITION], prepend=-1, append=-1)).tolist()
        outputs = [self._output(batch.select(slice(*run)), records[slice(*run)]) for run in itertools.pairwise(edges)]
        timestamps = batch.table[TIMESTAMP]
        return [
            *outputs,
            read.dead_letters,
            Output(self._topic, 0, [], None, lambda: self._count(verdicts, timestamps)),
        ]

    def _read(self, batch: Batch) -> _Read:
        """Raw mail is read where it lies, unless the batch holds anything else."""
        starts, ends = batch.table[VALUE_START], batch.table[VALUE_END]
        is_raw = (ends - starts).max() <= MAX_MESSAGE_BYTES and all(
            map(starts_as_mail, itertools.repeat(batch.data.data), starts.tolist(), ends.tolist())
        )
        headers, values = batch.headers(), None if is_raw else batch.values()
        envelopes = [NO_ENVELOPE] * len(batch)
        messages: list[bytes | Mail] = []
        errors: dict[int, UnusableError] = {}
        for index in range(len(batch)) if values or any(headers) else ():
            try:
                if values:
                    message, envelopes[index] = self._parser.message(values[index], headers[index])
                    messages.append(message)
                elif headers[index]:
                    envelopes[index] = self._parser.envelope(headers[index])
                headers[index] = headers[index] and self._parser.passed_on(headers[index])
            except UnusableError as error:
                errors[index] = error
        failures: list[Failure] = []
        if errors:
            failures = list(zip(batch.select(list(errors)).records(), errors.values(), strict=True))
            usable = [index for index in range(len(batch)) if index not in errors]
            batch, envelopes, headers = (
                batch.select(usable),
                [envelopes[i] for i in usable],
                [headers[i] for i in usable],
            )
        mail = MailBatch.of_raw(batch.data, batch.table[VALUE_START], batch.table[VALUE_END]) if is_raw else messages
        features = self._classifier.extract(mail, bool(self._explain))
        return _Read(batch, features, envelopes, headers, self._dead_letters.output(failures))

    def _output(self, batch: Batch, records: Sequence[Unnamed]) -> Output:
        """A verdict goes to the partition with its input's number, which keeps each key's order."""

        def dead_letter(index: int) -> Output:
            error = UnusableError("too_large", f"the verdict, with its key and headers, does not fit {self._topic}")
            return self._dead_letters.output([(batch.select([index]).records()[0], error)])

        return Output(self._topic, batch.partitions[batch.table[PARTITION, 0]].partition, records, dead_letter)

    def _count(self, verdicts: list[Verdict], timestamps: Array) -> None:
        for label, count in Counter([verdict.label for verdict in verdicts]).items():
            self._metrics.count_verdicts(label, count)
        self._metrics.unsure.inc(sum([verdict.unsure for verdict in verdicts]))
        self._metrics.confidence.observe(np.array([verdict.confidence for verdict in verdicts]))
        self._metrics.latency.observe(np.maximum(time.time() - timestamps[timestamps > 0] / 1000, 0))
