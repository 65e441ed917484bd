"""Split text into words and hash them, a block of characters at a time.

Each step appends one character, or a whole run of ASCII letters, and notes the hash of its word so far. A word's own
hash is read afterwards from its last character, so no branch has to foresee where the word ends.
"""

from typing import NamedTuple

import numpy as np

from nbstream.features.characters import INVISIBLE, LETTER, MARK, ROLE, ROLE_BITS, SEPARATOR, SEVERAL, SINGLE, TABLE
from nbstream.jit import Array, helper
from nbstream.jit.buffers import store, window
from nbstream.jit.simd import HASHED_BYTES, MARKED_BYTES, hasher, lowest_bit, marker
from nbstream.mail.scan import byte_at

BLOCK_CHARACTERS = 1024
_ROW = BLOCK_CHARACTERS + 64  # the last character may stand for several
_STEM_LENGTH = 5
_BASE = 257
PRIME = np.uint64(0x9E3779B97F4A7C15)

# An ASCII letter's entry is its lower case above LETTER. So a run adds its own hash, and these for its length.
_POWERS = np.array([_BASE**count % 2**64 for count in range(HASHED_BYTES + 1)], np.uint64)
_ROLES = np.cumsum(LETTER * _POWERS) - LETTER * _POWERS
_hash_letters = hasher(_BASE)
mark_letters = marker((ord("0"), ord("9")), (ord("A"), ord("Z")), (ord("a"), ord("z")))
_mark_others = marker((ord("!"), ord("!")), (ord("$"), ord("%")), (0x80, 0xFF))  # the rest are separators

State = tuple[int, int, np.uint64, int]  # characters, words, the hash so far, and the role of the word's start
_START: State = (0, 0, np.uint64(0), SEPARATOR)


class Splitter(NamedTuple):
    table: Array  # of characters; too large to be a constant of the kernels
    # The block of words that `split` found last: by character, its hash and its index; by word, its first character.
    hashes: Array
    indexes: Array
    firsts: Array


def make_splitter() -> Splitter:
    return Splitter(TABLE, np.empty(_ROW, np.uint64), np.empty(_ROW, np.int64), np.empty(_ROW, np.int64))


def hash_of(word: str) -> int:
    """For a word of plain letters: the number whose digits are their entries."""
    return sum(int(TABLE[ord(letter)]) * _BASE**power for power, letter in enumerate(reversed(word))) % 2**64


@helper
def split(text: Array, at: int, end: int, most: int, with_stems: bool, arrays: Splitter) -> tuple[int, int]:
    """Fill the block from up to `most` characters of words. Returns how many words, and where the rest starts.

    Stems are right only `with_stems`.
    """
    block = Splitter(
        arrays.table, window(arrays.hashes, 0, _ROW), window(arrays.indexes, 0, _ROW), window(arrays.firsts, 0, _ROW)
    )
    begin, state = at, _START
    while at < end and state[0] < most:
        base, letters = at, mark_letters(text, at, end)
        steps = letters & ~(letters << 1) | _mark_others(text, at, end)  # a bit where each starts
        while steps and state[0] < most:
            offset, steps = lowest_bit(steps), steps & steps - 1
            state = state if base + offset == at else _after_separator(state)
            at, length = base + offset, min(lowest_bit(~letters >> offset), most - state[0])
            if length:
                state, at = _append_letters(text, at, at + length, with_stems, block, state), at + length
            else:
                state, at = _append_others(text, at, end, most, block, state)
                steps &= -1 << min(at - base, MARKED_BYTES)
        if at < base + MARKED_BYTES and state[0] < most:
            state, at = _after_separator(state), min(end, base + MARKED_BYTES)
    characters, words, _, _ = state
    if at < end:
        last_word = byte_at(block.indexes, byte_at(block.firsts, words - 1))
        if last_word > begin:
            return words - 1, last_word  # it may go on
    store(block.firsts, words, characters)
    return words, at


@helper
def word_at(splitter: Splitter, index: int) -> tuple[np.uint64, np.uint64, int, int]:
    """A word's hash, its stem's (0 for a short word), and the indexes of its first and last characters."""
    _, hashes, indexes, firsts = splitter
    first, last = byte_at(firsts, index), byte_at(firsts, index + 1) - 1
    stem = hashes[np.uint64(first + _STEM_LENGTH - 1)] & np.uint64(np.int64(first + _STEM_LENGTH - 1 - last) >> 63)
    return hashes[np.uint64(last)], stem, byte_at(indexes, first), byte_at(indexes, last)


@helper
def join(first: np.uint64, second: np.uint64) -> np.uint64:
    return first * PRIME + second


@helper
def hash_bytes(text: Array, at: int, end: int, digest: np.uint64) -> np.uint64:
    for index in range(at, end):
        digest = join(digest, np.uint64(byte_at(text, index)))
    return digest


@helper
def _after_separator(state: State) -> State:
    return state[0], state[1], state[2], SEPARATOR


@helper
def _append_letters(text: Array, at: int, end: int, with_stems: bool, block: Splitter, state: State) -> State:
    characters, words, digest, kind = state
    goes_on = kind & LETTER  # 1 or 0
    digest &= np.uint64(np.int64(0 - goes_on))
    store(block.indexes, characters, at)
    store(block.firsts, words, characters)
    if with_stems:
        length = max(1, min(byte_at(block.firsts, words - goes_on) + _STEM_LENGTH - characters, end - at))
        store(block.hashes, characters + length - 1, _extend(digest, text, at, at + length))
    characters += end - at
    while True:
        stop = min(end, at + HASHED_BYTES)
        at, digest = stop, _extend(digest, text, at, stop)
        if at == end:
            break
    store(block.hashes, characters - 1, digest)
    store(block.indexes, characters - 1, end - 1)
    return characters, words + 1 - goes_on, digest, LETTER


@helper
def _extend(digest: np.uint64, text: Array, at: int, end: int) -> np.uint64:
    values, count = _hash_letters(text, at, end) << np.uint64(ROLE_BITS), np.uint64(end - at)
    return digest * _POWERS[count] + values + _ROLES[count]  # type: ignore[no-any-return]


@helper
def _append_others(text: Array, at: int, end: int, most: int, block: Splitter, state: State) -> tuple[State, int]:
    """One character, and all that follow it beyond ASCII."""
    table = block.table
    while True:
        character, after = read_character(text, at)
        entry = byte_at(table, character)
        if entry & ROLE <= SINGLE:
            state = _append(entry, at, block, state)
        elif entry & ROLE == SEVERAL:
            part = entry >> ROLE_BITS
            while byte_at(table, part):
                state, part = _append_any(byte_at(table, part), at, block, state), part + 1
        elif entry & ROLE != INVISIBLE:
            state = _append_any(entry, at, block, state)
        at = after
        if at >= end or state[0] >= most or byte_at(text, at) < 0x80:
            return state, at


@helper
def _append(entry: int, at: int, block: Splitter, state: State) -> State:
    characters, words, digest, kind = state
    role = entry & ROLE
    goes_on = role & kind & LETTER  # 1 or 0
    digest = (digest & np.uint64(np.int64(0 - goes_on))) * np.uint64(_BASE) + np.uint64(entry)
    store(block.hashes, characters, digest)
    store(block.indexes, characters, at)
    store(block.firsts, words, characters)
    counts = role + 1 >> 1  # 1 for a letter or a single
    return characters + counts, words + counts - goes_on, digest, role


@helper
def _append_any(entry: int, at: int, block: Splitter, state: State) -> State:
    if entry & ROLE != MARK:
        return _append(entry, at, block, state)
    characters, words, digest, kind = state
    if kind != SEPARATOR:
        characters, _, digest, _ = _append(entry - MARK + LETTER, at, block, (characters, words, digest, LETTER))
    return characters, words, digest, kind


@helper
def read_character(text: Array, at: int) -> tuple[int, int]:
    """The character at `at`, in valid UTF-8, and the index after it."""
    lead = byte_at(text, at)
    if lead < 0x80:
        return lead, at + 1
    two = (lead & 0x1F) << 6 | byte_at(text, at + 1) & 0x3F
    if lead < 0xE0:
        return two, at + 2
    three = two << 6 | byte_at(text, at + 2) & 0x3F
    if lead < 0xF0:
        return three, at + 3
    return (three & 0x7FFF) << 6 | byte_at(text, at + 3) & 0x3F, at + 4
