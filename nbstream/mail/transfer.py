"""Undo base64 and quoted-printable as senders really apply them. Nothing grows, so `out` may be `data`."""

import base64

import numpy as np

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, write_byte
from nbstream.jit.simd import MARKED_BYTES, find, lowest_bit, marker
from nbstream.mail.scan import (
    EQUALS,
    NEWLINE,
    PERCENT,
    RETURN,
    SPACE,
    TAB,
    byte_at,
    hex_value,
    is_digit,
    peek,
    skip_spaces,
    trim_spaces,
)

UNENCODED, BASE64, QUOTED = range(3)

STRAY, _PADDING = 64, 65
SEXTETS = np.full(256, STRAY, np.int64)
SEXTETS[[base64.b64encode(bytes([value << 2]))[0] for value in range(64)]] = range(64)
SEXTETS[EQUALS] = _PADDING
_LONGER_THAN_A_WORD = 40

_mark_equals, _mark_percents = marker((EQUALS, EQUALS)), marker((PERCENT, PERCENT))


@helper
def decode_in_place(data: Array, at: int, end: int, encoding: int) -> tuple[int, int]:
    """Returns the end of the content and the start of any unencoded footer."""
    if encoding == BASE64:
        footer = _end_of_base64(data, at, end)
        return (write_base64(data, at, footer, data, at), footer) if footer > at else (end, end)
    return write_quoted(data, at, end, EQUALS, data, at) if encoding == QUOTED else end, end


@helper
def write_base64(data: Array, at: int, end: int, out: Array, size: int) -> int:
    """Decode with or without padding, starting afresh wherever there is some."""
    bits = held = 0
    for index in range(at, end):
        sextet = SEXTETS[np.uint64(byte_at(data, index))]
        if sextet < STRAY:
            bits, held = (bits << 6 | sextet) & 0xFFFF, held + 6
            if held >= 8:
                held -= 8
                size = write_byte(bits >> held & 0xFF, out, size)
        elif sextet == _PADDING:
            held = 0
    return size


@helper
def _end_of_base64(data: Array, start: int, end: int) -> int:
    """Where plain text takes over: at a list's footer, or at once if the body was never encoded."""
    at, width, is_unfinished = start, 0, False
    while at < end:
        line_end = find(data, at, end, NEWLINE)
        first = skip_spaces(data, at, line_end)
        stop = trim_spaces(data, first, line_end)
        length, strays = stop - first, 0
        for index in range(first, stop):
            strays += SEXTETS[np.uint64(byte_at(data, index))] == STRAY
        # RFC 2045 says to ignore stray characters, but more than a few make it text.
        if strays * 20 > length or (length and not is_unfinished and _starts_like_text(data, first, stop)):
            is_one_word = width < 16 and find(data, start, at, EQUALS) == at and at - start < 20
            return start if is_one_word else at
        width = width or length
        is_unfinished = 0 < width <= length and data[stop - 1] != EQUALS
        at = line_end + 1
    return end


@helper
def _starts_like_text(data: Array, start: int, end: int) -> bool:
    """A word or number, where base64 would mix capitals, small letters and digits."""
    at, small, capitals, digits = start, 0, 0, 0
    while at < end and SEXTETS[byte_at(data, at)] < STRAY:
        byte = byte_at(data, at)
        small, capitals, digits = small + (byte >= 97), capitals + (65 <= byte <= 90), digits + is_digit(byte)
        at += 1
    length = at - start
    if length >= _LONGER_THAN_A_WORD or peek(data, at, end) == EQUALS:
        return False
    return length in (small, capitals, digits) or (small == length - 1 and 65 <= data[start] <= 90)


@helper
def write_quoted(data: Array, at: int, end: int, escape: int, out: Array, size: int) -> int:
    """Decode an `escape`, "=" or "%", that is followed by two hexadecimal digits or by a soft line break."""
    for base in range(at, end, MARKED_BYTES):
        escapes = _mark_equals(data, base, end) if escape == EQUALS else _mark_percents(data, base, end)
        while escapes:
            stop, escapes = base + lowest_bit(escapes), escapes & escapes - 1
            high, low = hex_value(peek(data, stop + 1, end)), hex_value(peek(data, stop + 2, end))
            if high | low >= 0:
                at, size = stop + 3, write_byte(high << 4 | low, out, copy(data, at, stop, out, size))
                continue
            after = stop + 1
            while peek(data, after, end) in (SPACE, TAB, RETURN):
                after += 1
            if after == end or data[after] == NEWLINE:
                at, size = after + 1, copy(data, at, stop, out, size)
    return copy(data, at, end, out, size)
