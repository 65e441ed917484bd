"""Rewrite disguised words as a person reads them, and add the disguise as evidence.

A word is judged as a whole, so a word of one script, with the marks that belong to it, is never touched.
"""

from typing import NamedTuple

import numpy as np

from nbstream.features.lookalikes import (
    ACCENT,
    CHARACTERS,
    CYRILLIC,
    DIGIT,
    ENCLOSED,
    FOREIGN,
    GREEK,
    INVISIBLE,
    KIND,
    KIND_BITS,
    LATIN,
    LOOKALIKES,
    OF_AN_ALPHABET,
    OTHER,
    SMALL_CAPITAL,
)
from nbstream.features.split import read_character
from nbstream.jit import Array, helper, kernel
from nbstream.jit.buffers import copy, store, with_room, write_byte
from nbstream.jit.simd import find, range_finder
from nbstream.jit.views import viewed
from nbstream.mail.render import Rendered
from nbstream.mail.scan import LESS, SPACE, byte_at, constant, start_segment, starts_with, write_character
from nbstream.mail.segments import ALTERNATIVE, DISGUISED, FACT, FILENAME, HEADER, HIDDEN, MARKER, TEXT

_MIXED, _SMALL_CAPITALS, _ENCLOSED, _DECORATED = (1 << bit for bit in range(4))
_ORNATE = _ENCLOSED | _DECORATED  # then no accent can be trusted
_FACTS = constant(b"disguise:mixed scripts|disguise:small capitals|disguise:enclosed letters|disguise:combining marks|")
_BAR, _SUBJECT = ord("|"), constant(b"subject:")
_READ_BY_PEOPLE = 1 << TEXT | 1 << HIDDEN | 1 << ALTERNATIVE | 1 << FILENAME
_EVIDENCE_BYTES = 2**12
_LONG = 4  # letters in a word

# By their first bytes, ASCII, European accented letters, Chinese, Japanese and most of Korean are passed over.
_next_suspect = range_finder((0xC9, 0xE2), (0xEA, 0xEA), (0xF0, 0xF0))


class _Arrays(NamedTuple):
    text: Array
    table: Array
    out: Array
    words: Array  # of one message that were disguised


def undisguise(rendered: Rendered) -> Rendered:
    usual = rendered.bounds.item(-1) * 9 // 8 + _EVIDENCE_BYTES

    def attempt(scale: int) -> Rendered:
        out, bounds = np.empty(scale * usual, np.uint8), np.zeros(len(rendered.bounds), np.int64)
        arrays = _Arrays(rendered.text, LOOKALIKES, out, np.empty(_EVIDENCE_BYTES, np.uint8))
        return rendered._replace(text=out, bounds=bounds) if _rewrite(arrays, rendered.bounds, bounds) else rendered

    return with_room(attempt)


@kernel
def _rewrite(given: _Arrays, old_bounds: Array, bounds: Array) -> bool:
    """Returns whether any word was disguised. If none was, nothing has been written."""
    text, table, out, words = viewed(given)
    copied = size = 0
    for message in range(len(bounds) - 1):
        at, end = byte_at(old_bounds, message), byte_at(old_bounds, message + 1)
        disguises = words_size = judged = foldable_end = 0
        script, segment_end = LATIN, at
        while True:
            at = _next_suspect(text, at, end)
            if at == end:
                break
            entry, after = _read_entry(text, at, table)
            if entry & KIND <= LATIN:
                at = after
                continue
            while segment_end < at:  # most messages have no suspect, so only now are segments told apart
                segment, segment_end = segment_end, find(text, segment_end + 1, end, MARKER)
                judged, foldable_end = segment + 2, _end_of_foldable(text, segment, end) if at < segment_end else 0
            start = _start_of_word(text, judged, at, table)
            judged, disguise, script = _judge(text, start, end, table, script)
            if disguise and judged <= foldable_end:
                first = copy(text, copied, start, out, size)
                size, copied = _write_plain(text, start, judged, disguise, script, table, out, first), judged
                disguises |= disguise
                if words_size + size - first < len(words):
                    words_size = write_byte(SPACE, words, copy(out, first, size, words, words_size))
            at = judged
        if disguises:
            size = start_segment(DISGUISED, out, copy(text, copied, end, out, size))
            size, copied = _write_facts(disguises, out, copy(words, 0, words_size, out, size)), end
        store(bounds, message + 1, size + end - copied)
    if copied:
        copy(text, copied, old_bounds[len(bounds) - 1], out, size)
    return copied > 0


@helper
def _end_of_foldable(text: Array, segment: int, end: int) -> int:
    """An address that only looks like another must stay different from it, so a header gives only its name."""
    kind = byte_at(text, segment + 1)
    if kind != HEADER or starts_with(text, segment + 2, end, _SUBJECT):
        return end if kind == HEADER or _READ_BY_PEOPLE >> kind & 1 else 0
    stop = find(text, segment + 1, end, MARKER)
    address = find(text, segment, stop, LESS)
    return address if address < stop else 0


@helper
def _read_entry(text: Array, at: int, table: Array) -> tuple[int, int]:
    if text[at] == MARKER:
        return OTHER, at
    character, after = read_character(text, at)
    return byte_at(table, character) if character < CHARACTERS else OTHER, after


@helper
def _start_of_word(text: Array, earliest: int, start: int, table: Array) -> int:
    for at in range(start - 1, earliest - 1, -1):
        if text[at] & 0xC0 != 0x80:
            if _read_entry(text, at, table)[0] == OTHER:
                break
            start = at
    return start


@helper
def _judge(text: Array, at: int, end: int, table: Array, context: int) -> tuple[int, int, int]:
    """Returns a word's end, its disguises, and the script that it is meant in, which is the next word's context."""
    kinds = letters = enclosed = odd_marks = base = last_mark = repeats = 0
    could_be = 1 << LATIN | 1 << CYRILLIC | 1 << GREEK
    while at < end:
        entry, after = _read_entry(text, at, table)
        kind, value = entry & KIND, entry >> KIND_BITS
        if kind == OTHER:
            break
        if kind >= ACCENT:
            odd_marks, repeats, last_mark = odd_marks + _oddness(entry, base), repeats + (entry == last_mark), entry
        elif kind == DIGIT:
            base = 0
        elif kind != INVISIBLE:
            kinds, letters, enclosed, base = kinds | 1 << kind, letters + 1, enclosed + (kind == ENCLOSED), entry
            passes = 1 << kind | (value != 0) << LATIN
            if after == at + 1:
                passes |= (_twin(table, CYRILLIC, value) != 0) << CYRILLIC | (_twin(table, GREEK, value) != 0) << GREEK
            could_be &= passes
        at = after
    is_decorated = odd_marks >= 2 or (repeats + 1 == letters >= _LONG and kinds == 1 << LATIN)  # one mark on each
    disguise = _DECORATED * is_decorated | _SMALL_CAPITALS * (kinds >> SMALL_CAPITAL & 1)
    disguise |= _ENCLOSED * (enclosed > 0 and letters > 1)
    scripts = kinds & (2 << FOREIGN) - 1 | (kinds >> SMALL_CAPITAL != 0) << LATIN
    could_be &= scripts | 1 << LATIN
    if letters < _LONG and scripts != 1 << GREEK:  # such as "ΔT" and "μA"
        could_be &= ~(1 << GREEK)
    if could_be and not could_be >> context & 1:
        context = GREEK if could_be == 1 << GREEK else CYRILLIC if could_be == 1 << CYRILLIC else LATIN
    is_mixed = could_be and scripts & scripts - 1
    return at, disguise | _MIXED if is_mixed else disguise, context


@helper
def _oddness(mark: int, base: int) -> int:
    """2 for a mark that can only be decoration, and 1 for an accent on a letter that few languages give it."""
    kind, letter = base & KIND, (base >> KIND_BITS | 32) - ord("a")
    if kind in (OTHER, FOREIGN):
        return 0
    if kind in (CYRILLIC, GREEK):
        return 0 if mark >> KIND_BITS & OF_AN_ALPHABET else 2
    if letter >= 0 and mark >> KIND_BITS + letter & 1:
        return 0
    return int(letter >= 0) if mark & KIND == ACCENT else 2


@helper
def _twin(table: Array, script: int, letter: int) -> int:
    return byte_at(table, CHARACTERS + 128 * (script - CYRILLIC) + letter)


@helper
def _write_plain(
    text: Array, at: int, end: int, disguise: int, script: int, table: Array, out: Array, size: int
) -> int:
    first = size
    while at < end:
        entry, after = _read_entry(text, at, table)
        kind, letter = entry & KIND, entry >> KIND_BITS
        if letter == ord("I") and kind != LATIN and size > first and out[size - 1] >= ord("a"):
            letter = ord("l")  # the two look the same
        if kind in (SMALL_CAPITAL, ENCLOSED) or (kind == LATIN and letter and disguise & _ORNATE):
            size = write_byte(letter, out, size)
        elif disguise & _MIXED and LATIN <= kind <= FOREIGN and kind != script:
            size = write_character(letter if script == LATIN else _twin(table, script, letter), out, size)
        elif kind != INVISIBLE and not (kind >= ACCENT and disguise & _DECORATED):
            size = copy(text, at, after, out, size)
        at = after
    return size


@helper
def _write_facts(disguises: int, out: Array, size: int) -> int:
    at = 0
    while disguises:
        stop = find(_FACTS, at, len(_FACTS), _BAR)
        if disguises & 1:
            size = copy(_FACTS, at, stop, out, start_segment(FACT, out, size))
        at, disguises = stop + 1, disguises >> 1
    return size
