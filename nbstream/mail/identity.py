"""A message's identity: 64 bits that name its lesson, whichever way the message came.

Stored lessons are filed under it, so the definition in docs/reading.md is frozen. That is why this module reads
headers for itself, and shares no rule with the reader, which may change.
"""

import numpy as np

from nbstream.jit import Array, helper, kernel, mix
from nbstream.jit.buffers import store
from nbstream.jit.simd import find, range_finder
from nbstream.jit.views import viewed
from nbstream.mail.batch import Batch, Layout
from nbstream.mail.scan import (
    COLON,
    DASH,
    GREATER,
    NEWLINE,
    RETURN,
    SPACE,
    TAB,
    byte_at,
    codes_of,
    constant,
    is_digit,
    is_letter,
    lower,
    peek,
    position,
    read_code,
    skip_spaces,
    starts_with,
    trim_spaces,
)
from nbstream.mail.segments import FIELD, HEADER, RAW

_NAMES = codes_of("date from message-id subject to")
_FIRST_WORDS = codes_of("cc content date from list message mime received reply return subject to x")
_DESCRIBING = codes_of("from subject")
_BOM, _FROM = constant(b"\xef\xbb\xbf"), constant(b"from ")
_NO_NAME = 0
_NOTHING = np.uint64(0)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_IS_WORD = np.array([is_letter(byte) or is_digit(byte) or byte >= 0x80 for byte in range(256)])
_end_of_name = range_finder((0, SPACE), (COLON, COLON), (127, 255))


def identities(batch: Batch) -> list[int]:
    out = np.empty(len(batch), np.uint64)
    _identify(batch.layout, out)
    found: list[int] = out.tolist()
    return found


@kernel
def _identify(layout: Layout, out: Array) -> None:
    data, kinds, starts, ends, bounds = viewed(layout)
    for message in range(len(out)):
        headers, content, has_content = _NOTHING, _NOTHING, False
        for segment in range(bounds[message], bounds[message + 1]):
            kind, at, end = kinds[segment], starts[segment], ends[segment]
            newline = NEWLINE if find(data, at, end, NEWLINE) < end else RETURN
            if kind in (RAW, HEADER):
                headers, content, at, is_described = _hash_head(data, at, end, newline)
                has_content = is_described or kind == RAW
            if kind != FIELD or not has_content:
                content = _hash_lines(data, at, end, newline, content)
                has_content |= kind != FIELD and skip_spaces(data, at, end) < end
        store(out, message, mix(headers + mix(content)))


@helper
def _hash_head(data: Array, at: int, end: int, newline: int) -> tuple[np.uint64, np.uint64, int, bool]:
    """The digests of the headers and of stray lines, where the body starts, and whether it has From or Subject."""
    start = at = _after_envelope(data, at, end, newline)
    headers, strays, is_mail, is_described = _NOTHING, _NOTHING, False, False
    while at < end:
        name, name_end, value = _read_name(data, at, end)
        stop = find(data, value, end, newline)
        if name == _NO_NAME:
            if trim_spaces(data, at, stop) == at:
                break
            strays = _hash_lines(data, at, stop, newline, strays)
        else:
            while peek(data, stop + 1, end) == SPACE or peek(data, stop + 1, end) == TAB:
                stop = find(data, stop + 1, end, newline)
            is_mail = is_mail or position(_FIRST_WORDS, read_code(data, at, find(data, at, name_end, DASH))) >= 0
            if position(_NAMES, name) >= 0:
                headers += mix(_hash_value(data, at, value, stop))
                is_described |= position(_DESCRIBING, name) >= 0
        at = stop + 1
    return (headers, strays, at, is_described) if is_mail else (_NOTHING, _NOTHING, start, False)


@helper
def _after_envelope(data: Array, at: int, end: int, newline: int) -> int:
    """Step over a byte order mark, blank space, and the "From " line that an mbox puts before the headers."""
    at = skip_spaces(data, at + len(_BOM) if starts_with(data, at, end, _BOM) else at, end)
    if starts_with(data, at + (peek(data, at, end) == GREATER), end, _FROM):
        next_line = find(data, at, end, newline) + 1
        if _read_name(data, at, end)[0] == _NO_NAME and _read_name(data, next_line, end)[0] != _NO_NAME:
            return next_line
    return at


@helper
def _read_name(data: Array, start: int, end: int) -> tuple[int, int, int]:
    """The code of a header's name, where that ends, and where its value starts."""
    at = name_end = _end_of_name(data, start, end)
    while peek(data, at, end) == SPACE or peek(data, at, end) == TAB:
        at += 1
    if peek(data, at, end) != COLON:
        return _NO_NAME, start, start
    return read_code(data, start, name_end), name_end, at + 1


@helper
def _hash_value(data: Array, name: int, at: int, end: int) -> np.uint64:
    """Folding moves and adds blank space, so that counts only where it parts two words."""
    digest, follows_word, follows_space = np.uint64(lower(byte_at(data, name))), False, False
    for index in range(at, end):
        byte = byte_at(data, index)
        is_word, is_space = _IS_WORD[np.uint64(byte)], byte <= SPACE
        extended = digest * _MULTIPLIER + np.uint64(byte + 256 * (is_word & follows_word & follows_space))
        digest, follows_word = digest if is_space else extended, follows_word if is_space else is_word
        follows_space = is_space
    return digest


@helper
def _hash_lines(data: Array, at: int, end: int, newline: int, digest: np.uint64) -> np.uint64:
    next_end = find(data, at, end, newline)
    while at < end:
        # Sought a line ahead, so that the processor has it when it has misjudged the length of this one.
        line_end, next_end = next_end, find(data, next_end + 1, end, newline)
        first, stop = at, trim_spaces(data, at, line_end)
        while peek(data, first, stop) == GREATER:
            first += 1
        if first == at or not starts_with(data, first, line_end, _FROM):
            first = at
        if first < stop:
            digest = _absorb(digest, _hash_line(data, first, stop))
        at = line_end + 1
    return digest


@helper
def _hash_line(data: Array, at: int, end: int) -> np.uint64:
    """Eight bytes at a time. The last eight may overlap those before them."""
    digest = _absorb(_NOTHING, np.uint64(end - at))
    if end - at < 8:
        return _absorb(digest, _little_endian(data, at, end - at))
    while at < end - 8:
        at, digest = at + 8, _absorb(digest, _little_endian(data, at, 8))
    return _absorb(digest, _little_endian(data, end - 8, 8))


@helper
def _little_endian(data: Array, at: int, length: int) -> np.uint64:
    word = _NOTHING
    for offset in range(length):
        word |= np.uint64(byte_at(data, at + offset)) << np.uint64(8 * offset)
    return word


@helper
def _absorb(digest: np.uint64, word: np.uint64) -> np.uint64:
    product = (digest ^ word) * _MULTIPLIER
    return product ^ product >> np.uint64(29)
