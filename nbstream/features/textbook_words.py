"""The words of the textbook modes, split as scikit-learn's CountVectorizer splits them: `\\w\\w+`, in lower case.

A word's feature is its BLAKE2s. A field is one word, "name=value". Of a message object's keys, only values are words.
"""

import functools
import secrets
from typing import NamedTuple

import numpy as np

from nbstream.features.blake2s import BLOCK_WORDS, blake2s
from nbstream.features.split import PRIME, read_character
from nbstream.jit import Array, helper, kernel
from nbstream.jit.buffers import store, with_room
from nbstream.jit.simd import find
from nbstream.mail.message import MAX_FIELDS
from nbstream.mail.render import Rendered
from nbstream.mail.scan import COLON, SPACE, byte_at, code_of, codes_of, position, read_code, write_character
from nbstream.mail.segments import ALTERNATIVE, FIELD, HEADER, MARKER, TEXT

MAX_WORDS = 200_000
_MAX_REMEMBERED = 2**15
_SEED = np.uint64(secrets.randbits(64))
_MESSAGE_ID, _WITHOUT_NAME = code_of("message-id"), codes_of("from subject")

# An entry of the table is `lower case << _FLAG_BITS | flags`. Beyond the table no character is a letter.
_IN_WORD, _CASED, _CASE_IGNORABLE, _FLAG_BITS = 1, 2, 4, 3
_TABLE_SIZE, _LAST_CASED = 0x40000, 0x20000
_SIGMA, _FINAL_SIGMA, _DOTTED_I = map(ord, "Σςİ")


class Words(NamedTuple):
    ids: Array
    spans: Array  # empty, or the start and end of each word in the rendered text


class _Hasher(NamedTuple):
    table: Array
    letters: Array  # of the word being read
    block: Array
    # BLAKE2s is slow and words recur, so the latest are remembered: a quick hash of each, and then its feature.
    memory: Array
    seed: np.uint64  # of the quick hash, so that nobody can choose words that share one


def hash_textbook_words(rendered: Rendered, once_each: bool, describable: bool) -> tuple[Array, Array, Array]:
    """The features of all messages, the bounds of each one's, and, if `describable`, a row of `spans` for each."""
    size, count = int(rendered.bounds[-1]), len(rendered.message_ids)
    most = min(size // 2, count * (MAX_WORDS + MAX_FIELDS))
    seen = np.empty(once_each << (2 * min(most, MAX_WORDS + MAX_FIELDS)).bit_length(), np.int32)
    memory = np.zeros(2 * min(_MAX_REMEMBERED, 1 << (size // 8).bit_length()), np.uint64)
    words, bounds = (
        Words(np.empty(most, np.uint32), np.empty(2 * most * describable, np.int64)),
        np.zeros(count + 1, np.int64),
    )

    def attempt(scale: int) -> None:
        letters, block = np.empty(scale * size, np.uint8), np.empty(BLOCK_WORDS, np.int64)
        _hash_messages(
            rendered.text, rendered.bounds, _Hasher(_table(), letters, block, memory, _SEED), seen, words, bounds
        )

    with_room(attempt)
    return words.ids, bounds, words.spans.reshape(-1, 2)


@functools.cache
def _table() -> Array:
    """Made by asking this Python, whose idea of a letter is the one that scikit-learn has."""

    def lower_case(points: Array) -> Array:
        text = points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass").lower()
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").reshape(points.shape)

    def ends_word(*after: Array | int) -> Array:
        columns = np.broadcast_arrays(ord("a"), _SIGMA, *after, SPACE)
        is_final: Array = lower_case(np.column_stack(columns))[:, 1] == _FINAL_SIGMA
        return is_final

    points = np.arange(_TABLE_SIZE, dtype=np.uint32)
    points[_DOTTED_I] = ord("i")  # the only character whose lower case is two: the dot follows as an accent
    flags = _IN_WORD * (np.strings.isalnum(points.view("U1")) | (points == ord("_")))
    early = points[:_LAST_CASED]
    flags[:_LAST_CASED] |= np.where(~ends_word(early), _CASED, np.where(ends_word(early, ord("a")), 0, _CASE_IGNORABLE))
    early[:] = lower_case(np.column_stack(np.broadcast_arrays(early, SPACE)))[:, 0]
    table: Array = (points << _FLAG_BITS | flags).astype(np.uint32)
    return table


@kernel
def _hash_messages(text: Array, text_bounds: Array, hasher: _Hasher, seen: Array, words: Words, bounds: Array) -> None:
    size = 0
    for message in range(len(bounds) - 1):
        at, end, first = text_bounds[message], text_bounds[message + 1], size
        while at < end:
            kind, at, stop = byte_at(text, at + 1), at + 2, find(text, at + 2, end, MARKER)
            if kind == HEADER:
                colon = find(text, at, stop, COLON)
                name = read_code(text, at, colon)
                at = stop if name == _MESSAGE_ID else colon + 1 if position(_WITHOUT_NAME, name) >= 0 else at
            if kind == FIELD:
                size = _add(blake2s(text, at, stop, hasher.block), at, stop, words, size)
            elif kind in (HEADER, TEXT, ALTERNATIVE):
                size = _hash_text(text, at, stop, first + MAX_WORDS, hasher, words, size)
            at = stop
        size = _drop_repeats(first, size, seen, words) if len(seen) else size
        store(bounds, message + 1, size)


@helper
def _hash_text(text: Array, at: int, end: int, limit: int, hasher: _Hasher, words: Words, size: int) -> int:
    segment_start = at
    while at < end and size < limit:
        start, stop, length, characters, quick_hash = at, at, 0, 0, hasher.seed
        while at < end:
            character, at = read_character(text, at)
            entry = _entry(character, hasher.table)
            if not entry & _IN_WORD:
                break
            is_final = character == _SIGMA and _is_final(text, segment_start, stop, end, hasher.table)
            letter = _FINAL_SIGMA if is_final else entry >> _FLAG_BITS
            quick_hash = (quick_hash ^ np.uint64(letter)) * PRIME
            stop, length, characters = at, write_character(letter, hasher.letters, length), characters + 1
            if character == _DOTTED_I:
                break
        if characters >= 2:
            size = _add(_feature(quick_hash, length, hasher), start, stop, words, size)
    return size


@helper
def _entry(character: int, table: Array) -> int:
    return byte_at(table, character) if character < _TABLE_SIZE else 0


@helper
def _is_final(text: Array, start: int, sigma: int, end: int, table: Array) -> bool:
    """Unicode's rule for a capital sigma: a letter that has case comes before it, and none after."""
    at, before, after = sigma, _CASE_IGNORABLE, _CASE_IGNORABLE
    while at > start and before & _CASE_IGNORABLE:
        at -= 1
        if byte_at(text, at) & 0xC0 != 0x80:
            before = _entry(read_character(text, at)[0], table)
    at = read_character(text, sigma)[1]
    while at < end and after & _CASE_IGNORABLE:
        character, at = read_character(text, at)
        after = _entry(character, table)
    return before & _CASED != 0 and after & _CASED == 0


@helper
def _feature(quick_hash: np.uint64, length: int, hasher: _Hasher) -> int:
    memory = hasher.memory
    slot = 2 * int(quick_hash >> np.uint64(40)) & len(memory) - 1
    if memory[slot] != quick_hash:
        store(memory, slot, quick_hash)
        store(memory, slot + 1, blake2s(hasher.letters, 0, length, hasher.block))
    return byte_at(memory, slot + 1)


@helper
def _add(feature: int, start: int, end: int, words: Words, size: int) -> int:
    store(words.ids, size, feature)
    if len(words.spans):
        store(words.spans, 2 * size, start)
        store(words.spans, 2 * size + 1, end)
    return size + 1


@helper
def _drop_repeats(first: int, end: int, seen: Array, words: Words) -> int:
    """`seen` becomes a hash set of the indexes of the words that stay."""
    slots, size = 1, first
    while slots < min(4 * (end - first), len(seen)):
        slots *= 2
    for slot in range(slots):
        store(seen, slot, -1)
    for index in range(first, end):
        feature = byte_at(words.ids, index)
        slot = feature & slots - 1
        while byte_at(seen, slot) >= 0 and byte_at(words.ids, first + byte_at(seen, slot)) != feature:
            slot = slot + 1 & slots - 1
        if byte_at(seen, slot) < 0:
            store(seen, slot, size - first)
            start, stop = (
                (byte_at(words.spans, 2 * index), byte_at(words.spans, 2 * index + 1)) if len(words.spans) else (0, 0)
            )
            size = _add(feature, start, stop, words, size)
    return size
