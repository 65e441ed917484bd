"""Where the features of a batch are gathered, so that each counts once in its message.

A feature is a 30-bit hash above a 2-bit rank, which tells the model how much it matters.
"""

from typing import Any, NamedTuple

import numpy as np

from nbstream.features.split import PRIME
from nbstream.jit import Array, apart, helper
from nbstream.jit.buffers import copy, store
from nbstream.mail.scan import byte_at

_LEAST_ROOM, _SEEN_SLOTS = 2**10, 2**15  # between them, a message has room for one or two features a byte


class Sink(NamedTuple):
    ids: Array
    spans: Array  # empty, or three numbers for each feature: its form, and the indexes of its first and last characters
    seen: Array  # a hash set of the current message's features
    distinct: Array  # one number: how many of the ids have had their repeats dropped


def make_sink(size: int, describable: bool) -> Sink:
    spans = np.empty(3 * size * describable, np.int64)
    return Sink(np.empty(size, np.uint32), spans, np.empty(_SEEN_SLOTS, np.uint32), np.zeros(1, np.int64))


@helper
def start_message(sink: Sink, length: int) -> tuple[Sink, int]:
    """The sink for a message of that length, and how many features it has room for."""
    slots = 2 * _LEAST_ROOM
    while slots < min(2 * length, _SEEN_SLOTS):
        slots *= 2
    seen = sink.seen[:slots]
    for slot in range(len(seen)):
        store(seen, slot, 0)
    return Sink(sink.ids, sink.spans, seen, sink.distinct), slots // 2


@helper
def emit(digest: np.uint64, rank: int, form: int, first: int, last: int, sink: Sink, size: int) -> int:
    """Append a feature, which may be a repeat. To leave one out without a branch, keep the old size."""
    store(sink.ids, size, _feature(digest, rank))
    if len(sink.spans):
        store(sink.spans, 3 * size, form)
        store(sink.spans, 3 * size + 1, first)
        store(sink.spans, 3 * size + 2, last)
    return size + 1


@helper
def make_room(limit: int, sink: Sink, size: int) -> int:
    """Repeats take no room, but dropping them is quicker in bulk, so that waits until they would matter."""
    return size if size < limit else drop_repeats(sink, size)


@apart
def drop_repeats(sink: Sink, end: int) -> int:
    """Returns the new size. The feature 0 goes too."""
    ids, spans, seen, distinct = sink
    size = byte_at(distinct, 0)
    for index in range(size, end):
        feature = byte_at(ids, index)
        slot = _slot_of(feature, seen)
        is_new = byte_at(seen, slot) != feature
        store(seen, slot, feature)
        store(ids, size, feature)
        if len(spans):
            copy(spans, 3 * index, 3 * index + 3, spans, 3 * size)
        size += is_new
    store(distinct, 0, size)
    return size


@helper
def has_kept(sink: Sink, digest: np.uint64, rank: int) -> bool:
    """Whether the message had this feature when its repeats were last dropped."""
    return byte_at(sink.seen, _slot_of(_feature(digest, rank), sink.seen)) != 0


@helper
def _feature(digest: np.uint64, rank: int) -> Any:
    return np.int64(digest * PRIME >> np.uint64(34)) << 2 | rank


@helper
def _slot_of(feature: int, seen: Array) -> int:
    """The slot that holds a feature, or else the empty one that would."""
    slot = feature >> 2 & len(seen) - 1
    while min(byte_at(seen, slot), byte_at(seen, slot) ^ feature):  # neither empty nor ours, in one branch
        slot = slot + 1 & len(seen) - 1
    return slot
