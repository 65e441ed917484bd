"""Plain text whose lines were cut for the journey. Each function joins them in place, and returns the new end."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, write_byte
from nbstream.jit.simd import find
from nbstream.mail.header_text import parameter_is
from nbstream.mail.scan import (
    COLON,
    GREATER,
    NEWLINE,
    QUOTE,
    RETURN,
    SEMICOLON,
    SPACE,
    TAB,
    byte_at,
    codes_of,
    constant,
    lower,
    peek,
    position,
    read_code,
    starts_with,
)

_SHOWN_PROPERTIES = codes_of("summary description x-alt-desc location comment contact organizer url attach conference")
_ENCODING, _BASE64 = constant(b"encoding"), constant(b"base64")
_FORMAT, _FLOWED, _DELSP, _YES = map(constant, [b"format", b"flowed", b"delsp", b"yes"])
_SIGNATURE = constant(b"-- ")
_BACKSLASH, _SMALL_N = b"\\n"


@helper
def cuts_words(data: Array, content_type: tuple[int, int]) -> bool:
    return parameter_is(data, content_type, _DELSP, _YES) and parameter_is(data, content_type, _FORMAT, _FLOWED)


@helper
def unflow(data: Array, at: int, end: int) -> int:
    """format=flowed with DelSp (RFC 3676): a space at the end of a line only says that the line goes on."""
    size, open_depth = at, -1  # how deeply the line that goes on is quoted
    while at < end:
        line_end = find(data, at, end, NEWLINE)
        text, stop = at, line_end - (line_end > at and byte_at(data, line_end - 1) == RETURN)
        while peek(data, text, stop) == GREATER:
            text += 1
        depth, text = text - at, text + (peek(data, text, stop) == SPACE)
        is_signature = stop - text == len(_SIGNATURE) and starts_with(data, text, stop, _SIGNATURE)
        goes_on = stop > text and byte_at(data, stop - 1) == SPACE and not is_signature
        if open_depth >= 0 and (depth != open_depth or is_signature):
            size = write_byte(NEWLINE, data, size)
        size = copy(data, text, stop - 1 if goes_on else min(end, line_end + 1), data, size)
        at, open_depth = line_end + 1, depth if goes_on else -1
    return size


@helper
def read_calendar(data: Array, at: int, end: int) -> int:
    """Keep the values that an invitation shows (RFC 5545), and leave out its syntax, ids and time zones."""
    size, end = at, _unfold(data, at, end)
    while at < end:
        line_end = find(data, at, end, NEWLINE)
        colon, is_quoted = at, False
        while colon < line_end and (is_quoted or byte_at(data, colon) != COLON):
            colon, is_quoted = colon + 1, is_quoted != (byte_at(data, colon) == QUOTE)
        is_shown = position(_SHOWN_PROPERTIES, read_code(data, at, find(data, at, colon, SEMICOLON))) >= 0
        if is_shown and not parameter_is(data, (at, colon), _ENCODING, _BASE64):
            size = _unescape(data, colon + 1, min(end, line_end + 1), size)
        elif colon == line_end:  # no property, so perhaps no calendar at all
            size = copy(data, at, min(end, line_end + 1), data, size)
        at = line_end + 1
    return size


@helper
def _unfold(data: Array, at: int, end: int) -> int:
    size = at
    while at < end:
        line_end = find(data, at, end, NEWLINE)
        if peek(data, line_end + 1, end) == SPACE or peek(data, line_end + 1, end) == TAB:
            stop, after = line_end - (line_end > at and byte_at(data, line_end - 1) == RETURN), line_end + 2
        else:
            stop = after = min(end, line_end + 1)
        at, size = after, copy(data, at, stop, data, size)
    return size


@helper
def _unescape(data: Array, at: int, end: int, size: int) -> int:
    while at < end:
        byte = byte_at(data, at)
        if byte == _BACKSLASH and at + 1 < end:
            at += 1
            byte = NEWLINE if lower(byte_at(data, at)) == _SMALL_N else byte_at(data, at)
        at, size = at + 1, write_byte(byte, data, size)
    return size
