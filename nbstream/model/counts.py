"""Integer counts by feature, in a hash table that grows and shrinks with what it holds.

Each class of each scope has a table of its own, so memory follows the counts that are above zero. A slot holds a
feature above its count. Slots are kept in order, so a search ends within a step or two of where it starts, found or
not, and a table is resized in one sweep.
"""

from typing import Any

import numpy as np

from nbstream.jit import Array, brief_kernel, helper, mix
from nbstream.jit.buffers import store
from nbstream.jit.simd import COUNTED_ITEMS, count_below, prefetch

_HALF, _COUNT = np.uint64(32), np.uint64(2**32 - 1)
_EMPTY = _COUNT << _HALF  # the last feature, with a count of zero
_NO_SLOTS = np.empty(0, np.uint64)
_FULLEST, _RESIZED, _EMPTIEST = 0.75, 0.5, 0.125  # entries for each slot at which a search can start
_NEARLY_FULL, _LARGE = 0.72, 2**18
_LOOKAHEAD = COUNTED_ITEMS + 1
_PREFETCHED = 32  # features; a table is larger than the nearest caches


class Counts:
    """What the lessons of one class, in one scope, add up to."""

    __slots__ = "_end", "_spare", "_starts", "_touched", "entries", "slots", "total", "weight"

    def __init__(self) -> None:
        self.slots = _NO_SLOTS
        self.entries = 0  # features with a count above zero
        self.total = 0  # the sum of their counts
        self.weight = 0  # the sum of the lessons' weights
        self._starts = self._end = 0  # searches start below the one; no slot is taken from the other on
        self._spare, self._touched = _NO_SLOTS, 0  # the next table, and how many of its slots are made empty

    def add(self, features: Array, weight: int, salt: int = 0) -> int:
        """A negative weight takes back exactly what the positive one added. Returns a hash of what was added."""
        coming = len(features) if weight > 0 else 0
        has_room = self._end + coming + _LOOKAHEAD <= len(self.slots)
        if not (has_room and _EMPTIEST * self._starts <= self.entries + coming <= _FULLEST * self._starts):
            self._resize(coming)
        elif self.entries > _NEARLY_FULL * self._starts and self._starts > _LARGE:
            self._prepare(coming)
        grown, self._end, digest = _add(self.slots, self._starts, self._end, features, weight, np.uint64(salt))
        self.entries += grown
        self.total += weight * len(features)
        self.weight += weight
        return weight * int(digest)

    def gather(self, features: Array, start: int, stop: int, out: Array, row: int) -> None:
        """Add the counts of `features[start:stop]` to `out[row, start:stop]`."""
        _gather(self.slots, self._starts, features, start, stop, out, row)

    def of(self, features: Array) -> Array:
        out = np.zeros((1, len(features)), np.float32)
        self.gather(features, 0, len(features), out, 0)
        return out[0]  # type: ignore[no-any-return]

    def items(self) -> tuple[Array, Array]:
        """The features, in order, and their counts."""
        taken = self.slots[self.slots != _EMPTY]
        return (taken >> _HALF).astype(np.uint32), taken.astype(np.uint32)

    def _prepare(self, coming: int) -> None:
        """Write the next table bit by bit. Most of a resize's pause would be the system finding fresh memory."""
        if not len(self._spare):
            self._spare, self._touched = np.empty(int(1.1 * _FULLEST / _RESIZED * self._starts), np.uint64), 0
        self._spare[self._touched : self._touched + 100 * coming] = _EMPTY
        self._touched += 100 * coming

    def _resize(self, coming: int) -> None:
        starts = int((self.entries + coming) / _RESIZED)
        # Entries can be pushed past the last start, but no further in a larger table than they were.
        spill = self._end - self._starts if starts >= self._starts else self.entries
        size = starts + spill + max(coming, starts // 16) + 2 * _LOOKAHEAD
        if not size <= len(self._spare) <= 2 * size:
            self._spare, self._touched = np.empty(size, np.uint64), 0
        slots, self._spare = self._spare, _NO_SLOTS
        slots[self._touched :] = _EMPTY
        self.slots, self._starts, self._end = slots, starts, _move(self.slots, slots, starts)


@helper
def _start(key: np.uint64, starts: int) -> np.uint64:
    return (key >> _HALF) * np.uint64(starts) >> _HALF


@helper
def _find(slots: Array, starts: int, key: np.uint64) -> np.uint64:
    """The slot where a feature is, or belongs. The first steps have no branch, so waits for memory overlap."""
    slot = _start(key, starts)
    slot += count_below(slots, slot, key)
    while slots[slot] < key:
        slot += np.uint64(1)
    return slot


@helper
def _prefetch(slots: Array, starts: int, features: Array, index: int) -> None:
    slot = _start(np.uint64(features[min(index, len(features) - 1)]) << _HALF, starts)
    prefetch(slots, slot)
    prefetch(slots, slot + np.uint64(COUNTED_ITEMS - 1))


@brief_kernel
def _gather(slots: Array, starts: int, features: Array, start: int, stop: int, out: Array, row: int) -> None:
    wanted, counts = features[start:stop], out[row][start:stop]
    for index in range(min(len(wanted), len(counts))):
        _prefetch(slots, starts, wanted, index + _PREFETCHED)
        key = np.uint64(wanted[index]) << _HALF
        count = slots[_find(slots, starts, key)] - key
        counts[index] += np.float32(np.int64(count * np.uint64(count <= _COUNT)))


@brief_kernel
def _add(slots: Array, starts: int, end: int, features: Array, weight: int, salt: np.uint64) -> tuple[int, int, int]:
    grown, digest = 0, salt
    for index in range(len(features)):
        _prefetch(slots, starts, features, index + _PREFETCHED)
        feature = features[index]
        key = np.uint64(feature) << _HALF
        slot: Any = np.int64(_find(slots, starts, key))
        is_held = slots[slot] != _EMPTY and slots[slot] - key <= _COUNT
        count = (np.int64(slots[slot] - key) if is_held else 0) + weight
        if not is_held:
            grown, end = grown + 1, max(end, _insert(slots, slot, key + np.uint64(count)))
        elif count:
            store(slots, slot, key + np.uint64(count))
        else:
            grown -= 1
            _delete(slots, starts, slot)
        digest += mix(salt ^ np.uint64(feature))
    return grown, end, digest  # type: ignore[return-value]


@helper
def _insert(slots: Array, slot: int, entry: np.uint64) -> int:
    """Push the later entries along. Returns the end of those that moved."""
    while entry != _EMPTY:
        pushed = slots[slot]
        store(slots, slot, entry)
        slot, entry = slot + 1, pushed
    return slot


@helper
def _delete(slots: Array, starts: int, slot: int) -> None:
    """Let the later entries move back towards their starts."""
    while slots[slot + 1] != _EMPTY and np.int64(_start(slots[slot + 1], starts)) <= slot:
        store(slots, slot, slots[slot + 1])
        slot += 1
    store(slots, slot, _EMPTY)


@brief_kernel
def _move(old: Array, slots: Array, starts: int) -> int:
    end = 0
    for entry in old:
        is_taken = entry != _EMPTY
        slot = max(end, np.int64(_start(entry, starts)) * is_taken)
        store(slots, slot, entry)
        end = slot + is_taken
    return max(end, starts)
