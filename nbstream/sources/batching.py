"""A source's messages in batches, with their features extracted on every core."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from nbstream.errors import SourceError
from nbstream.features.extract import batches
from nbstream.jit.process import tune_process
from nbstream.mail.message import Mail
from nbstream.sources.item import Item

Result = TypeVar("Result")

_MAX_THREADS = 8  # one thread reads the files, and cannot feed more


def in_batches(
    items: Iterable[Item], work: Callable[[list[bytes | Mail]], Result]
) -> Iterator[tuple[list[Item], Result]]:
    """Each batch of items, in order, with what `work` made of its messages. Several threads call `work` at once.

    A SourceError is raised only after the items before it have been yielded.
    """
    failure: SourceError | None = None

    def until_failure() -> Iterator[Item]:
        nonlocal failure
        try:
            yield from items
        except SourceError as error:
            failure = error

    ahead, behind = itertools.tee(until_failure())
    for count, result in _in_threads(batches(item.message for item in ahead), work):
        yield list(itertools.islice(behind, count)), result
    if failure:
        raise failure


def _in_threads(
    waiting: Iterator[list[bytes | Mail]], work: Callable[[list[bytes | Mail]], Result]
) -> Iterator[tuple[int, Result]]:
    tune_process()
    threads = min(_cores() - 1, _MAX_THREADS)
    # The first batch loads or compiles the kernels, and only this thread can be stopped by Ctrl-C meanwhile.
    for batch in itertools.islice(waiting, 1 if threads else None):
        yield len(batch), work(batch)
    running = deque[tuple[int, Future[Result]]]()
    with ThreadPoolExecutor(threads + 1) as pool:
        for batch in waiting:
            running.append((len(batch), pool.submit(work, batch)))
            while running and (len(running) > 2 * threads + 1 or running[0][1].done()):
                count, future = running.popleft()
                yield count, future.result()
        for count, future in running:
            yield count, future.result()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
