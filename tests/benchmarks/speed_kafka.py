"""The daemon's speed on Apache Kafka, beside bogofilter and a bare relay in the same run.

    python -m tests.benchmarks.speed_kafka CORPORA [corpora] [variants] [corrections] [latency] [full_model] [tenfold]

A time in µs is the CPU time of all a process's threads for one message, while it works off a backlog of mail that its
model has not learned. That covers consuming and producing. The broker runs on the same cores, and is not counted.
"""

import contextlib
import functools
import itertools
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from confluent_kafka import Consumer, TopicPartition

from nbstream.sources.item import Item
from tests.benchmarks import peers
from tests.benchmarks.common import filled, report, run_parts, split, timed, trained_on
from tests.support.broker import Kafka
from tests.support.newsletters import newsletters
from tests.support.pipeline import NBSTREAM, Pipeline, eventually

PARTITIONS = 6
BACKLOG_BYTES, MOST_MESSAGES = 600 * 10**6, 120_000
CORRECTIONS = 100_000
_resources = contextlib.ExitStack()


@functools.cache
def broker():
    return os.environ.get("TEST_KAFKA") or _resources.enter_context(Kafka()).bootstrap


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


class Cost(NamedTuple):
    seconds: float  # of CPU, for one message
    per_second: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds * 1e6:.1f} µs, {self.per_second:,.0f}/s, peak {self.megabytes:.0f} MB"


class Run(Pipeline):
    """Fresh topics and groups, which are deleted afterwards."""

    def __init__(self, folder, input_topic=None):
        super().__init__(broker(), folder, quiet=True)
        self.create_all(PARTITIONS)
        self._own_topics, self._relays = list(self.topics.values()), []
        self.topics["input"] = self.settings["topics__input"] = input_topic or self.topics["input"]
        self.settings["kafka__session_timeout_seconds"] = 10
        self._watcher = Consumer(self.client | {"group.id": f"{self.prefix}.corrections"})

    def __exit__(self, *error):
        for relay in self._relays:
            relay.kill()
        super().__exit__(*error)
        self._watcher.close()
        for deletion in self.admin.delete_topics(self._own_topics).values():
            deletion.result()

    def daemon(self, classifier, cores=None, **settings):
        name = f"{self.prefix}-{len(self.daemons)}"
        classifier.save(self.folder / name)
        pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))] if cores else []
        return self.start(name, [*pinned, *NBSTREAM], **settings)

    def relay(self):
        script = Path(__file__).with_name("bare_relay.py")
        command = [sys.executable, script, self.bootstrap, self.topics["input"], self.topics["labels"]]
        self._relays.append(subprocess.Popen(command))
        return self._relays[-1]

    def answered(self):
        partitions = [TopicPartition(self.topics["labels"], number) for number in range(PARTITIONS)]
        return sum(self._watcher.get_watermark_offsets(partition, 20)[1] for partition in partitions)

    def corrected(self):
        return max(0, self._watcher.committed([TopicPartition(self.topics["corrections"], 0)], 20)[0].offset)

    def measure(self, process, count, until=lambda: False):
        """From a twentieth of the backlog, so that starting is left out, until nearly all of it."""

        def sample(share):
            eventually(lambda: self.answered() >= share * count or until(), 300, 0.05)
            return np.array([self.answered(), cpu_seconds(process), time.monotonic()])

        first = sample(0.05)
        answered, used, seconds = sample(0.95) - first
        return Cost(used / answered, answered / seconds, peak_megabytes(process))

    def correct_by_id(self, ids, items):
        for record_id, item in zip(ids, itertools.cycle(items)):
            value = json.dumps({"id": record_id, "label": item.label})
            self.producer.produce(self.topics["corrections"], value, partition=0)
        assert self.producer.flush(120) == 0


class Backlog(Run):
    """An input topic that many runs read. It repeats the mail, with a Date that makes each copy another message."""

    def __init__(self, folder, items, count=None, encode=bytes, headers=lambda _: None, codec="none"):
        super().__init__(folder)
        mean_size = sum(len(item.message) for item in items) / len(items)
        self.count = count or min(MOST_MESSAGES, int(BACKLOG_BYTES / mean_size))
        producer = self.new_producer(**{"linger.ms": 50, "compression.type": codec})
        for number, item in zip(range(self.count), itertools.cycle(items)):
            value = encode(b"Date: %d\n%s" % (number // len(items), item.message))
            producer.produce(self.topics["input"], value, partition=number % PARTITIONS, headers=headers(number))
            assert number % 5000 or producer.flush(120) == 0
        assert producer.flush(120) == 0
        self.ids = [f"{self.topics['input']}:{n % PARTITIONS}:{n // PARTITIONS}" for n in range(self.count)]

    def run(self):
        return Run(self.folder, self.topics["input"])

    def cost(self, classifier, share=1, **settings):
        with self.run() as run:
            return run.measure(run.daemon(classifier, **settings).process, share * self.count)

    @functools.cached_property
    def relay_cost(self):
        with self.run() as run:
            return run.measure(run.relay(), self.count)

    def report(self, name, classifier, turns=1, **settings):
        """`bogofilter` and `plain` are seconds to compare with. Other settings go to the daemon."""
        bogofilter, plain = settings.pop("bogofilter", None), settings.pop("plain", None)
        cost, bare = min(self.cost(classifier, **settings) for _ in range(turns)), self.relay_cost.seconds
        ratio = f"{bogofilter / cost.seconds:.1f}x bogofilter's speed" if bogofilter else ""
        ratio += f"{cost.seconds / plain:.2f}x the plain cost" if plain else ""
        distance = f"{(cost.seconds - bare) * 1e6:.1f} µs over a bare relay's {bare * 1e6:.1f}"
        report(name, "; ".join(filter(None, [str(cost), ratio, distance])))
        return cost


def corpora(corpora, folder):
    print("nbstream run")
    letters = []
    for number, message in enumerate(newsletters(900)):
        (file := folder / f"{number}.eml").write_bytes(message)
        letters.append(Item(str(file), message, ("ham", "spam")[number % 2]))
    parts = {name: split(corpora, name) for name in ("trec07p", "trec06c")} | {
        "newsletters": (letters[:600], letters[600:])
    }
    for name, (training, test) in parts.items():
        (folder / name).mkdir()
        bogofilter = peers.Bogofilter(folder / name)
        bogofilter.learn(training)
        seconds = min(timed(bogofilter.scores, test)[0] for _ in range(2)) / len(test)
        report(f"{name}, bogofilter", f"{seconds * 1e6:.1f} µs")
        with Backlog(folder, test) as backlog:
            backlog.report(name, trained_on(training), turns=2, bogofilter=seconds)


def variants(corpora, folder):
    print("trec07p, in other forms and with other settings")
    training, test = split(corpora, "trec07p")
    classifier = trained_on(training)
    with Backlog(folder, test) as backlog:
        plain = backlog.report("plain", classifier, turns=2)
        one, two = (backlog.cost(classifier, cores=cores) for cores in (1, 2))
        report("on one core", one)
        report("on two cores", f"{two}; {two.per_second / one.per_second:.2f}x the throughput")
        once = backlog.report("exactly_once", classifier, plain=plain.seconds, kafka__delivery="exactly_once")
        report("throughput kept by exactly_once", f"{once.per_second / plain.per_second:.0%}")
        backlog.report("five pieces of evidence", classifier, plain=plain.seconds, share=0.4, verdicts__explain=5)
        for mode in ("multinomial", "bernoulli"):
            backlog.report(mode, trained_on(training, mode=mode), plain=plain.seconds, share=0.6)

    def owner(number):
        return {"tenant": f"tenant {number % 20}", "user": f"user {number % 1000}"}

    scoped = trained_on(training)
    for number, item in enumerate(training[:5000]):
        scoped.learn(item.message, item.label, **owner(number), scope="user" if number % 3 else "tenant")
    for name, model, form in [
        ("zstd", classifier, {"codec": "zstd"}),
        ("lz4", classifier, {"codec": "lz4"}),
        (
            "JSON",
            classifier,
            {"encode": lambda raw: json.dumps({"raw": raw.decode(errors="replace")}, ensure_ascii=False)},
        ),
        ("20 tenants and 1,000 users", scoped, {"headers": owner}),
    ]:
        with Backlog(folder, test, count=60_000, **form) as backlog:
            backlog.report(name, model, plain=plain.seconds)


def corrections(corpora, folder):
    print(f"trec07p, with a backlog of {CORRECTIONS:,} corrections by id")
    training, test = split(corpora, "trec07p")
    classifier = trained_on(training)
    for codec in ("none", "gzip"):
        with Backlog(folder, test, count=CORRECTIONS + 50_000, codec=codec) as backlog, backlog.run() as run:
            alone = backlog.cost(classifier, share=0.5)
            run.correct_by_id(backlog.ids[:CORRECTIONS], test)
            daemon = run.daemon(classifier).ready()
            began = time.monotonic()
            beside = run.measure(daemon.process, backlog.count, until=lambda: run.corrected() >= CORRECTIONS)
            with_mail = run.corrected() / (time.monotonic() - began)
            eventually(lambda: run.corrected() >= CORRECTIONS, 300, 0.1)
            report(
                f"compression {codec}",
                f"{CORRECTIONS / (time.monotonic() - began):,.0f}/s in all, {with_mail:,.0f}/s beside the mail, "
                f"which keeps {beside.per_second / alone.per_second:.0%}; peak {peak_megabytes(daemon.process):.0f} MB",
            )


def latency(corpora, folder):
    print("from a message's sending to its verdict's arrival, at 2,000 a second")
    training, test = split(corpora, "trec07p")
    classifier = trained_on(training)
    for name, start, has_corrections in [
        ("bare relay", Run.relay, False),
        ("nbstream", lambda run: run.daemon(classifier), False),
        ("with 200 corrections a second", lambda run: run.daemon(classifier), True),
        ("exactly_once", lambda run: run.daemon(classifier, kafka__delivery="exactly_once"), False),
    ]:
        with Run(folder) as run:
            start(run)
            median, p99, worst = np.percentile(_delays(run, test, has_corrections), [50, 99, 100]) * 1e3
            report(name, f"median {median:.1f} ms, 99th percentile {p99:.1f} ms, worst {worst:.0f} ms")

    with Run(folder) as run:
        first, second = (daemon.ready() for daemon in [run.daemon(classifier) for _ in range(2)])
        delays = []
        for number in range(12):
            began, known = time.monotonic(), first.metric("model_lessons")
            run.correct({"text": f"correction {number}", "label": "spam"}, partition=0)
            eventually(lambda: min(each.metric("model_lessons") for each in (first, second)) > known, pause=0.002)  # noqa: B023
            delays.append(time.monotonic() - began)
        report("corrections in a row reach two replicas", f"median {np.median(delays[2:]) * 1e3:.0f} ms")
        before = cpu_seconds(first.process)
        time.sleep(5)
        report("idle", f"{(cpu_seconds(first.process) - before) / 5:.1%} of a core")


def _delays(run, items, has_corrections, count=16_000, settling=2000):
    ids = run.send([item.message for item in items[: count // 10]])
    eventually(lambda: run.answered() >= len(ids), 120)
    producer, consumer, delays = run.new_producer(**{"linger.ms": 5}), run.reader("labels"), []

    def collect():
        delays.extend(time.monotonic() - float(each.key()) for each in consumer.consume(1000, 0) if each.key())

    for number, item in enumerate(paced(itertools.islice(itertools.cycle(items), count), 2000)):
        producer.produce(run.topics["input"], item.message, str(time.monotonic()))
        if has_corrections and number % 10 == 0:
            value = json.dumps({"id": ids[number // 10], "label": items[number // 10].label})
            producer.produce(run.topics["corrections"], value, partition=0)
        collect()
    eventually(lambda: collect() or len(delays) >= count, pause=0.0005)
    consumer.close()
    return delays[settling:]


def full_model(corpora, folder, times=1):
    print(f"trec07p, with a model at {times}x its default bound and 200 corrections a second")
    training, test = split(corpora, "trec07p")
    with Backlog(folder, test) as backlog, backlog.run() as run:
        (first := run.daemon(filled(training, times), topics__input=f"{backlog.prefix}.labels").ready()).stop()
        began = time.monotonic()
        daemon = run.start(first.folder.name, model__checkpoint_seconds=2).ready()
        report("ready after a restart", f"{time.monotonic() - began:.1f} s")
        since, chance = time.time(), random.Random(0)
        for number in paced(itertools.count(), 20):
            start = chance.randrange(backlog.count // 2)
            run.correct_by_id(backlog.ids[start : start + 10], test[start % len(test) :])
            if number % 4 == 0 and run.answered() >= backlog.count:
                break
        eventually(lambda: len(run.records("labels")) >= backlog.count)
        sent_at = np.sort([record.timestamp()[1] / 1000 for record in run.records("labels")])
        gap = np.diff(sent_at[sent_at > since]).max()
        report("working off a backlog", f"longest gap {gap * 1e3:.0f} ms, peak {peak_megabytes(daemon.process):.0f} MB")


def tenfold(corpora, folder):
    full_model(corpora, folder, 10)


def paced(things, per_second):
    start = time.monotonic()
    for number, thing in enumerate(things):
        if (early := start + number / per_second - time.monotonic()) > 0:
            time.sleep(early)
        yield thing


def main(usage, *parts):
    """As `run_parts`, and stops the broker afterwards."""
    with _resources:
        run_parts(usage, *parts)


if __name__ == "__main__":
    main(__doc__, corpora, variants, corrections, latency, full_model, tenfold)
