"""The features of the mail mode: words, pairs and stems of text; words and shapes of headers; facts.

A feature is a 30-bit hash above a 2-bit rank, which tells the model how much it matters.
Each counts once in a message. Any change here that changes a hash needs a new FEATURE_VERSION.
"""

import numpy as np

from nbstream.compiled import Array, helper, kernel, mix
from nbstream.mail.characters import INVISIBLE, LETTER, MARK, ROLE, ROLE_BITS, SEPARATOR, SEVERAL
from nbstream.mail.headers import IDENTITY_HEADERS, SUBJECT
from nbstream.mail.scan import (
    COLON,
    SPACE,
    byte_at,
    find,
    is_digit,
    is_letter,
    position,
    read_code,
    skip_spaces,
    trim_spaces,
)
from nbstream.mail.segments import FACT, FIELD, HEADER, MARKER, TEXT

LIGHT, NORMAL, STRONG, HEAVY = range(4)
WORD, STEM, PAIR, SHAPE, NAME = range(5)  # forms, which explanations tell apart

# A flood of one kind of segment must leave room for the others.
_ROOM_FOR_HEADERS, _ROOM_FOR_TEXT, _ROOM_FOR_ASIDES, MAX_FEATURES = 2_000, 12_000, 14_000, 16_000
SEEN_SLOTS = 2**15
_WORDS_IN_A_HEADER = 48  # beyond them lie signatures and lists of recipients
_WORDS_IN_CONTEXT = 200  # the opening says most, so only there do words also count as pairs and stems
_STEM_LENGTH = 5
_SHAPE_BYTES = 256

_PRIME = np.uint64(0x9E3779B97F4A7C15)
_NOTHING = np.uint64(0)
_SHAPES = np.array(
    [ord("a") if is_letter(byte) or is_digit(byte) or byte > 127 else max(byte, SPACE) for byte in range(256)],
    np.uint64,
)


@kernel
def hash_words(
    text: Array,
    text_bounds: Array,
    table: Array,
    scratch: Array,
    out: Array,
    spans: Array,
    bounds: Array,
    prints: Array,
) -> None:
    """Fill `out` with each message's features, `bounds` with their ends, and `prints` with fingerprints.

    If `spans` has rows, each gets its feature's form and its start and end in `text`.
    """
    bounds[0] = size = 0
    for message in range(len(prints)):
        at, end, first = text_bounds[message], text_bounds[message + 1], size
        slots = 64
        while slots < min(4 * (end - at), SEEN_SLOTS):
            slots *= 2
        seen = scratch[:slots]
        seen[:] = 0
        fingerprint, context = _NOTHING, _WORDS_IN_CONTEXT
        while at < end:
            kind, at, stop = byte_at(text, at + 1), at + 2, find(text, at + 2, end, MARKER)
            is_identity = True
            if kind in (FACT, FIELD):
                digest = _hash_bytes(text, at, stop, np.uint64(kind))
                if size - first < (_ROOM_FOR_ASIDES if kind == FACT else MAX_FEATURES):
                    size = _emit(digest, HEAVY if kind == FIELD else NORMAL, WORD, at, stop, seen, out, spans, size)
            elif kind == HEADER:
                name = read_code(text, at, find(text, at, stop, COLON))
                is_identity = position(IDENTITY_HEADERS, name) >= 0
                limit = first + _ROOM_FOR_HEADERS * (2 if name == SUBJECT else 1)
                size, digest = _hash_header(text, at, stop, name, table, limit, seen, out, spans, size)
            else:
                limit = first + (_ROOM_FOR_TEXT if kind == TEXT else _ROOM_FOR_ASIDES)
                size, digest, context = _hash_text(text, at, stop, kind, context, table, limit, seen, out, spans, size)
            fingerprint += mix(digest) if is_identity else _NOTHING
            at = stop
        bounds[message + 1], prints[message] = size, fingerprint


@helper
def _hash_text(
    text: Array, at: int, end: int, kind: int, context: int, table: Array, limit: int,
    seen: Array, out: Array, spans: Array, size: int,
) -> tuple[int, np.uint64, int]:  # fmt: skip
    salt = _NOTHING if kind == TEXT else mix(np.uint64(kind))
    digest, previous, previous_start = _NOTHING, _NOTHING, at
    while True:
        start, at, word, stem = _next_word(text, at, end, table)
        if start == end:
            return size, digest, context
        digest = _join(digest, word)
        if size < limit:
            size = _emit(word + salt, NORMAL, WORD, start, at, seen, out, spans, size)
            if kind == TEXT and context > 0:
                context -= 1
                if stem:
                    size = _emit(stem + np.uint64(STEM), STRONG, STEM, start, at, seen, out, spans, size)
                if previous:
                    size = _emit(_join(previous, word), NORMAL, PAIR, previous_start, at, seen, out, spans, size)
        previous, previous_start = word, start


@helper
def _hash_header(
    text: Array, at: int, end: int, name: int, table: Array, limit: int,
    seen: Array, out: Array, spans: Array, size: int,
) -> tuple[int, np.uint64]:  # fmt: skip
    at, salt, is_subject = find(text, at, end, COLON) + 1, mix(np.uint64(name)), name == SUBJECT
    if size < limit:
        size = _emit(salt, NORMAL, NAME, at, at, seen, out, spans, size)
        size = _emit(_hash_shape(text, at, end, salt), STRONG, SHAPE, at, end, seen, out, spans, size)
    digest, previous, previous_start = salt, _NOTHING, at
    for _ in range(MAX_FEATURES if is_subject else _WORDS_IN_A_HEADER):
        start, at, word, _stem = _next_word(text, at, end, table)
        if start == end:
            break
        digest = _join(digest, word)
        if size < limit:
            size = _emit(word + salt, HEAVY if is_subject else NORMAL, WORD, start, at, seen, out, spans, size)
            if previous:
                pair = _join(previous, word) + salt
                size = _emit(pair, HEAVY if is_subject else LIGHT, PAIR, previous_start, at, seen, out, spans, size)
            if is_subject:  # what the text has taught holds here too
                size = _emit(word, NORMAL, WORD, start, at, seen, out, spans, size)
        previous, previous_start = word, start
    return size, digest


@helper
def _next_word(text: Array, at: int, end: int, table: Array) -> tuple[int, int, np.uint64, np.uint64]:
    """The next word's start (`end` if there is none), its end, its hash, and its stem's if it is long."""
    start, word, stem, length, kind = end, _NOTHING, _NOTHING, 0, SEPARATOR
    while at < end:
        entry, after = _read_entry(text, at, table)
        expansion = entry >> ROLE_BITS if entry & ROLE == SEVERAL else 0
        entry = byte_at(table, expansion) if expansion else entry
        role = entry & ROLE
        if role != INVISIBLE:
            if kind == SEPARATOR:
                if role == SEPARATOR or role == MARK:
                    at = after
                    continue
                start, kind = at, role
            elif role != MARK and not (role == LETTER and kind == LETTER):
                break
            while entry:
                stem = word if length == _STEM_LENGTH else stem
                word, length = (word + np.uint64(entry)) * _PRIME, length + 1
                expansion += expansion > 0
                entry = byte_at(table, expansion) if expansion else 0
        at = after
    return start, at, mix(word), stem


@helper
def _read_entry(text: Array, at: int, table: Array) -> tuple[int, int]:
    """The table's entry for the character at `at`, in valid UTF-8, and the place after it."""
    character = byte_at(text, at)
    if character < 0x80:
        return byte_at(table, character), at + 1
    after = at + (4 if character >= 0xF0 else 3 if character >= 0xE0 else 2)
    character &= 0x7F >> after - at
    for place in range(at + 1, after):
        character = character << 6 | byte_at(text, place) & 0x3F
    return byte_at(table, character), after


@helper
def _join(first: np.uint64, second: np.uint64) -> np.uint64:
    return first * _PRIME + second


@helper
def _hash_bytes(text: Array, at: int, end: int, digest: np.uint64) -> np.uint64:
    for place in range(at, end):
        digest = _join(digest, np.uint64(byte_at(text, place)))
    return digest


@helper
def _hash_shape(text: Array, at: int, end: int, digest: np.uint64) -> np.uint64:
    """A header's punctuation, with every word as "a". It tells the sending programs apart."""
    at, end, previous = skip_spaces(text, at, end), trim_spaces(text, at, end), _NOTHING
    for place in range(at, min(end, at + _SHAPE_BYTES)):
        shape = _SHAPES[np.uint64(byte_at(text, place))]
        digest, previous = digest if shape == previous else digest * np.uint64(33) + shape, shape
    return digest


@helper
def _emit(
    digest: np.uint64, rank: int, form: int, start: int, end: int, seen: Array, out: Array, spans: Array, size: int
) -> int:
    """Append a feature, unless the message has it already."""
    feature = np.int64(digest * _PRIME >> np.uint64(34)) << 2 | rank
    slot = feature >> 2 & len(seen) - 1
    while byte_at(seen, slot) != 0 and byte_at(seen, slot) != feature:
        slot = slot + 1 & len(seen) - 1
    is_new = byte_at(seen, slot) != feature
    seen[np.uint64(slot)] = out[np.uint64(size)] = feature
    if len(spans):
        spans[size, 0], spans[size, 1], spans[size, 2] = form, start, end
    return size + is_new
