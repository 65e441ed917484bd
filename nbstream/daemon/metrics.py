"""Every metric, declared in one place. docs/metrics.md is their manual."""

import bisect
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from nbstream.classifier import Classifier
from nbstream.daemon.records import Reason
from nbstream.jit import Array
from nbstream.store import Checkpoint

_CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800)
# Labels are kept in lower case, so these can be no class's name.
NO_LABEL, OTHER_LABEL = "NONE", "OTHER"
_MAX_PAIRS = 2_000


class BatchHistogram(Collector):
    """prometheus_client's Histogram takes one value at a time, which costs as much as scoring it."""

    def __init__(self, name: str, description: str, bounds: Sequence[float], registry: CollectorRegistry) -> None:
        self._name, self._description = name, description
        self._bounds = [float(bound) for bound in bounds]
        self._counts = np.zeros(len(bounds) + 1, np.int64)
        self._sum = 0.0
        registry.register(self)

    def observe(self, values: Array) -> None:
        self._counts += np.bincount(np.searchsorted(self._bounds, values), minlength=len(self._counts))
        self._sum += float(values.sum())

    def observe_one(self, value: float) -> None:
        self._counts[bisect.bisect_left(self._bounds, value)] += 1
        self._sum += value

    def collect(self) -> Iterator[Metric]:
        buckets = list(zip([*map(str, self._bounds), "+Inf"], self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._description, buckets, self._sum)


class _Pairs:
    """A counter by two labels, with a bounded number of series."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._series: dict[tuple[str, str], Counter] = {}
        self.count(OTHER_LABEL, OTHER_LABEL, 0)

    def count(self, first: str, second: str, count: int = 1) -> None:
        # Series that only stand at 0 may take half the room, and leave the rest for pairs that occur.
        if (first, second) not in self._series and len(self._series) < (_MAX_PAIRS if count else _MAX_PAIRS // 2):
            self._series[first, second] = self._counter.labels(first, second)
        (self._series.get((first, second)) or self._series[OTHER_LABEL, OTHER_LABEL]).inc(count)


class Metrics(Collector):
    def __init__(self, classifier: Classifier, checkpoint: Checkpoint) -> None:
        self._classifier, self._checkpoint = classifier, checkpoint
        self._labels: set[str] = set()
        self.unsaved_since: float | None = None
        self.registry = registry = CollectorRegistry()
        registry.register(self)  # first, so that a scrape shows the series that it starts
        self._started = time.time()
        disable_created_metrics()  # type: ignore[no-untyped-call]

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"nbstream_{name}", description, labels, registry=registry)

        def gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"nbstream_{name}", description, labels, registry=registry)

        self._verdicts = counter("verdicts", "Verdicts published.", "label")
        self.unsure = counter("unsure", "Verdicts published as unsure.")
        self._corrections = _Pairs(
            counter("corrections", "Corrections learned, by the model's opinion then.", "predicted", "label")
        )
        self._reported = _Pairs(
            counter(
                "reported_verdicts", "Corrections, by the label that was served and the right one.", "served", "label"
            )
        )
        self._unmatched = counter("unmatched_corrections", "Corrections of no known verdict.", "label")
        self.http_requests = counter("http_requests", "Requests to the API.", "path", "status")
        self.dead_letters = counter("dead_letters", "Dead letters published.", "reason")
        self.skipped = counter("skipped_records", "Records passed over unread: expired, damaged or too large.")
        self.rewinds = counter("rewinds", "Times that a partition was read again from its oldest record.")
        self.replayed_corrections = counter("replayed_corrections", "Corrections read again, and passed over.")
        self.unreadable_lessons = counter("unreadable_lessons", "Records on the lessons topic that are no lesson.")
        self.checkpoint_failures = counter("checkpoint_failures", "Checkpoints that could not be written.")
        self.reconnects = counter("reconnects", "Times that the Kafka clients were started again.")
        self.lag = gauge("lag_records", "Records still to read, in this replica's partitions.", "topic")
        self.ready = gauge("ready", "1 while /readyz says ready.")
        self.confidence = BatchHistogram("nbstream_confidence", "Confidence of verdicts.", _CONFIDENCES, registry)
        self.latency = BatchHistogram(
            "nbstream_latency_seconds", "From a message's timestamp to its acknowledged verdict.", _SECONDS, registry
        )
        # A series must exist before it rises, or Prometheus misses the first rise.
        for reason in get_args(Reason):
            self.dead_letters.labels(reason)
        self._start_series(NO_LABEL)
        for label in classifier.labels:
            self._bounded(label)
        ProcessCollector(namespace="nbstream", registry=registry)

    def count_verdicts(self, label: str | None, count: int) -> None:
        self._verdicts.labels(self._bounded(label)).inc(count)

    def count_correction(self, predicted: str | None, label: str | None) -> None:
        """One that changed the model."""
        self._corrections.count(self._bounded(predicted), self._bounded(label))

    def count_report(self, served: str | None, label: str) -> None:
        """A correction, against the label that its message was given, if that is known."""
        if served is None:
            self._unmatched.labels(self._bounded(label)).inc()
        else:
            self._reported.count(self._bounded(served, may_add=False), self._bounded(label))

    def _bounded(self, label: str | None, may_add: bool = True) -> str:
        """Classes come and go, but a series stays until the process ends."""
        if label is None:
            return NO_LABEL
        if may_add and label not in self._labels and len(self._labels) < 2 * self._classifier.settings.max_classes:
            self._labels.add(label)
            self._start_series(label)
        return label if label in self._labels else OTHER_LABEL

    def _start_series(self, label: str) -> None:
        self._verdicts.labels(label)
        for other in (NO_LABEL, *self._labels):
            for pair in ((label, other), (other, label)):
                self._corrections.count(*pair, 0)
                if NO_LABEL not in pair:
                    self._reported.count(*pair, 0)
        if label != NO_LABEL:
            self._unmatched.labels(label)

    def collect(self) -> Iterator[Metric]:
        model, now = self._classifier.summary(), time.time()
        for label in itertools.chain(
            model.lessons_by_label, *(each.lessons_by_label for each in model.tenants.values())
        ):
            self._bounded(label)
        info = GaugeMetricFamily("nbstream_model_info", "The model's version and mode.", labels=["version", "mode"])
        info.add_metric([model.version, model.settings.mode], 1)
        yield info
        lessons = GaugeMetricFamily(
            "nbstream_model_lessons", "Messages that the shared model was taught.", labels=["label"]
        )
        for label, count in model.lessons_by_label.items():
            lessons.add_metric([label], count)
        yield lessons
        yield CounterMetricFamily("nbstream_lessons_expired", "Lessons that this replica let go.", model.expired)
        for name, description, value in [
            ("model_tenants", "Tenants with a lesson.", len(model.tenants)),
            ("model_users", "Users with a report.", model.users),
            ("model_reports", "Users' lessons.", model.reports),
            ("model_features", "Features with a count.", model.features),
            ("model_lesson_bytes", "Size of the lessons, which model.max_megabytes bounds.", model.lesson_bytes),
            ("model_counts_bytes", "Size of the table of counts.", model.counts_bytes),
            (
                "checkpoint_age_seconds",
                "Since the last checkpoint.",
                now - (self._checkpoint.saved_at or self._started),
            ),
            ("checkpoint_overdue_seconds", "Since checkpoints began to fail, or 0.", now - (self.unsaved_since or now)),
        ]:
            yield GaugeMetricFamily(f"nbstream_{name}", description, value)
