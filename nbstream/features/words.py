"""The features of the mail mode: words, pairs and stems of text; words and shapes of headers; facts.

Any change here that changes a hash needs a new FEATURE_VERSION.
"""

from typing import NamedTuple

import numpy as np

from nbstream.features.dates import is_date
from nbstream.features.sink import Sink, drop_repeats, emit, has_kept, make_room, make_sink, start_message
from nbstream.features.source import NO_SOURCE, better_source
from nbstream.features.split import (
    BLOCK_CHARACTERS,
    Splitter,
    hash_bytes,
    join,
    make_splitter,
    mark_letters,
    split,
    word_at,
)
from nbstream.jit import Array, apart, helper, kernel, mix
from nbstream.jit.buffers import store, with_room
from nbstream.jit.simd import MARKED_BYTES, find, lowest_bit
from nbstream.jit.views import viewed
from nbstream.mail.headers import SUBJECT
from nbstream.mail.render import Rendered
from nbstream.mail.scan import (
    COLON,
    SPACE,
    byte_at,
    is_digit,
    is_letter,
    read_code,
    skip_spaces,
    trim_spaces,
)
from nbstream.mail.segments import ALTERNATIVE, FACT, FIELD, HEADER, HIDDEN, MARKER, TEXT

LIGHT, NORMAL, STRONG, HEAVY = range(4)
WORD, STEM, PAIR, SHAPE = range(4)  # forms, which explanations tell apart

# A flood of one kind of segment must leave room for the others.
_ROOM_FOR_HEADERS, _ROOM_FOR_TEXT, _ROOM_FOR_HIDDEN, _ROOM_FOR_ASIDES = 2_000, 12_000, 13_000, 14_000
_ROOM_FOR_FACTS, MAX_FEATURES = 15_000, 16_000
_HEADER_CHARACTERS = 240  # beyond them lie signatures and lists of recipients
_WORDS_IN_CONTEXT = 200  # the opening says most, so only there do words also count as pairs and stems
_SHAPE_BYTES = 256

# The order in which segments are taken. The subject counts with the content, and an alternative by what it adds.
_HEADERS, _CONTENT, _ALTERNATIVES = range(3)

_NOTHING = np.uint64(0)
_SHAPES = np.array(
    [ord("a") if is_letter(byte) or is_digit(byte) or byte > 127 else max(byte, SPACE) for byte in range(256)],
    np.uint64,
)


class Words(NamedTuple):
    """Some of those that the splitter holds."""

    text: Array
    end: int  # of their segment
    splitter: Splitter
    start: int
    stop: int


Word = tuple[np.uint64, int]  # its hash, or 0 for none, and the index of its first character


class Hashed(NamedTuple):
    """As in `Features`."""

    ids: Array
    bounds: Array
    bodies: Array
    sources: Array
    spans: Array  # as in `Sink`, a row for each feature


def hash_words(rendered: Rendered, describable: bool) -> Hashed:
    count, size = len(rendered.message_ids), rendered.bounds.item(-1)
    usual = min(size + 4 * count, size // 3 + 3 * _WORDS_IN_CONTEXT * count, (MAX_FEATURES + 4) * count)

    def attempt(scale: int) -> Hashed:
        sink, bounds = make_sink(scale * usual, describable), np.zeros(count + 1, np.int64)
        bodies, sources = np.empty(count, np.int64), np.empty(count, np.uint64)
        _hash_messages(rendered.text, rendered.bounds, make_splitter(), sink, bounds, bodies, sources)
        return Hashed(sink.ids, bounds, bodies, sources, sink.spans.reshape(-1, 3))

    return with_room(attempt)


@kernel
def _hash_messages(
    rendered: Array, text_bounds: Array, arrays: Splitter, outputs: Sink, bounds: Array, bodies: Array, sources: Array
) -> None:
    text, splitter, batch_sink, size = viewed(rendered), viewed(arrays), viewed(outputs), 0
    for message in range(len(bounds) - 1):
        start, end, first = text_bounds[message], text_bounds[message + 1], size
        sink, room = start_message(batch_sink, end - start)
        context, source, resume = _WORDS_IN_CONTEXT, NO_SOURCE, start
        for turn in range(_HEADERS, _ALTERNATIVES + 1):
            if turn == _CONTENT:
                store(bodies, message, size)
            at, resume = resume, end
            while at < end:
                kind, at, stop = byte_at(text, at + 1), at + 2, find(text, at + 2, end, MARKER)
                colon = find(text, at, stop, COLON) if kind == HEADER else at
                name = read_code(text, at, colon) if kind == HEADER else SUBJECT
                its_turn = _HEADERS if name != SUBJECT else _ALTERNATIVES if kind == ALTERNATIVE else _CONTENT
                limit = first + min(room, _room_for(kind, name))
                if its_turn != turn:
                    resume = min(resume, at - 2) if its_turn > turn else resume
                elif kind == HEADER:
                    size = _hash_header(text, colon + 1, stop, name, limit, splitter, sink, size)
                    source = better_source(source, text, at, stop, name)
                elif kind not in (FACT, FIELD):
                    size, context = _hash_text(text, at, stop, kind, context, limit, splitter, sink, size)
                else:
                    size = _hash_fact(text, at, stop, kind, limit, sink, size)
                at = stop
            size = drop_repeats(sink, size)
        store(bounds, message + 1, size)
        store(sources, message, source[1])


@helper
def _room_for(kind: int, name: int) -> int:
    if kind == HEADER:
        return _ROOM_FOR_HEADERS * (2 if name == SUBJECT else 1)
    if kind in (HIDDEN, ALTERNATIVE):
        return _ROOM_FOR_HIDDEN
    if kind in (FACT, FIELD):
        return _ROOM_FOR_FACTS if kind == FACT else MAX_FEATURES
    return _ROOM_FOR_TEXT if kind == TEXT else _ROOM_FOR_ASIDES


@helper
def _hash_text(
    text: Array, at: int, end: int, kind: int, context: int, limit: int, splitter: Splitter, sink: Sink, size: int
) -> tuple[int, int]:
    previous, size = (_NOTHING, at), make_room(limit, sink, size)
    while at < end and size < limit:
        count, at = split(text, at, end, BLOCK_CHARACTERS, kind == TEXT and context > 0, splitter)
        index = 0
        while index < count and size < limit:
            words = Words(text, end, splitter, index, min(count, index + _words_that_fit(limit, size)))
            if kind == TEXT and context > 0:
                words = Words(text, end, splitter, index, min(words.stop, index + context))
                size, previous, taken = _emit_in_context(words, previous, sink, size)
                context -= taken
            else:
                size = _emit_alone(words, kind, sink, size)
            index, size = words.stop, make_room(limit, sink, size)
    return size, context


@helper
def _hash_header(
    text: Array, at: int, end: int, name: int, limit: int, splitter: Splitter, sink: Sink, size: int
) -> int:
    salt, size = mix(np.uint64(name)), make_room(limit, sink, size)
    if size >= limit:
        return size
    size = make_room(limit, sink, emit(_hash_shape(text, at, end, salt), NORMAL, SHAPE, at, end - 1, sink, size))
    count, _ = split(text, at, end, BLOCK_CHARACTERS if name == SUBJECT else _HEADER_CHARACTERS, False, splitter)
    index, previous = 0, (_NOTHING, at)
    while index < count and size < limit:
        words = Words(text, end, splitter, index, min(count, index + _words_that_fit(limit, size)))
        size, previous = _emit_of_header(words, salt, name == SUBJECT, previous, sink, size)
        index, size = words.stop, make_room(limit, sink, size)
    return size


@helper
def _hash_fact(text: Array, at: int, end: int, kind: int, limit: int, sink: Sink, size: int) -> int:
    size = make_room(limit, sink, size)
    if size >= limit:
        return size
    digest = hash_bytes(text, at, end, np.uint64(kind))
    return emit(digest, HEAVY if kind == FIELD else STRONG, WORD, at, end - 1, sink, size)


@helper
def _words_that_fit(limit: int, size: int) -> int:
    """Each gives up to three features, and the last may go past the limit."""
    return (limit - size + 2) // 3


@apart
def _emit_in_context(words: Words, previous: Word, sink: Sink, size: int) -> tuple[int, Word, int]:
    """Also returns the last word, and how many were no dates."""
    taken = 0
    for index in range(words.start, words.stop):
        word, stem, first, last = word_at(words.splitter, index)
        if not is_date(word, words.text, first, last, words.end):
            size = emit(word, NORMAL, WORD, first, last, sink, size)
            size = emit(stem, STRONG, STEM, first, last, sink, size) - (stem == 0)
            size = emit(join(previous[0], word), LIGHT, PAIR, previous[1], last, sink, size) - (previous[0] == 0)
            previous, taken = (word, first), taken + 1
    return size, previous, taken


@apart
def _emit_alone(words: Words, kind: int, sink: Sink, size: int) -> int:
    salt, rank = (_NOTHING, NORMAL) if kind == TEXT else (mix(np.uint64(kind)), LIGHT)
    for index in range(words.start, words.stop):
        word, _, first, last = word_at(words.splitter, index)
        is_in_text = kind == ALTERNATIVE and has_kept(sink, word, NORMAL)
        if not is_date(word, words.text, first, last, words.end):
            size = emit(word + salt, rank, WORD, first, last, sink, size) - is_in_text
    return size


@helper
def _emit_of_header(
    words: Words, salt: np.uint64, is_subject: bool, previous: Word, sink: Sink, size: int
) -> tuple[int, Word]:
    for index in range(words.start, words.stop):
        word, _, first, last = word_at(words.splitter, index)
        if not is_date(word, words.text, first, last, words.end):
            size = emit(word + salt, HEAVY if is_subject else STRONG, WORD, first, last, sink, size)
            pair = join(previous[0], word) + salt
            size = emit(pair, HEAVY if is_subject else LIGHT, PAIR, previous[1], last, sink, size) - (previous[0] == 0)
            if is_subject:  # what the text has taught holds here too
                size = emit(word, NORMAL, WORD, first, last, sink, size)
            previous = word, first
    return size, previous


@helper
def _hash_shape(text: Array, at: int, end: int, digest: np.uint64) -> np.uint64:
    """A header's punctuation, with every word as "a". It tells the sending programs apart."""
    start = skip_spaces(text, at, end)
    end, previous = min(trim_spaces(text, at, end), start + _SHAPE_BYTES), _NOTHING
    for base in range(start, end, MARKED_BYTES):
        letters = mark_letters(text, base, end)
        steps = ~(-1 << min(end - base, MARKED_BYTES)) & ~(letters & letters << 1)  # all but a word's later letters
        while steps:
            shape, steps = _SHAPES[np.uint64(byte_at(text, base + lowest_bit(steps)))], steps & steps - 1
            digest, previous = digest if shape == previous else digest * np.uint64(33) + shape, shape
    return digest
