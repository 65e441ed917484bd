"""What the benchmarks share: the corpora, CPU clocks and the way that they print."""

import functools
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nbstream import Classifier
from nbstream.model.settings import ModelSettings
from nbstream.sources import Source, read_sources

SPAM_CORPORA = ("spamassassin", "trec07p", "trec06c")


@functools.cache
def read_index(index):
    return list(read_sources([Source(str(index))]))


def split(corpora, name):
    """The first two thirds, to learn from, and the rest, to time."""
    items = read_index(corpora / name / "index")
    return items[: len(items) * 2 // 3], items[len(items) * 2 // 3 :]


def write_index(items, file):
    file.write_text("".join(f"{item.label} {item.location}\n" for item in items))
    return file


def trained_on(items, **settings):
    classifier = Classifier(**settings)
    classifier.learn_many((item.message, item.label) for item in items)
    return classifier


def filled(training, times=1):
    """A model at so many times its default bound, and with ten times as many features as the training mail gives."""
    classifier, rng = trained_on(training, max_megabytes=times * ModelSettings.max_megabytes), random.Random(0)
    wanted = times * 10 * classifier.summary().features
    while classifier.summary().features < wanted:
        classifier.learn(rng.randbytes(4000).hex(" ", 4), rng.choice(["ham", "spam"]))
    while classifier.summary().lesson_bytes < 0.99 * classifier.settings.max_megabytes * 2**20:
        classifier.learn_many((b"Date: %f\n%s" % (rng.random(), item.message), item.label) for item in training[:1000])
    return classifier


def timed(work, *arguments):
    """CPU seconds, of every thread and child process, and what `work` returned."""

    def clock():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = clock()
    result = work(*arguments)
    return clock() - start, result


def lines_from(*command):
    return subprocess.run(list(map(str, command)), input=b"", capture_output=True, check=True).stdout.splitlines()


def run_parts(usage, *parts):
    """Call the parts that the command line names, or all, with the corpora's folder and an empty one."""
    by_name = {part.__name__: part for part in parts}
    if len(sys.argv) < 2 or not by_name.keys() >= set(sys.argv[2:]):
        sys.exit(usage)
    for name in sys.argv[2:] or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(sys.argv[1]).resolve(), Path(folder))


def report(name, text):
    print(f"  {name:46} {text}", flush=True)
