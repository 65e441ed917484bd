"""The text of a header: encoded words (RFC 2047), and parameters (RFC 2231)."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, store
from nbstream.jit.simd import find
from nbstream.mail.buffers import Buffers
from nbstream.mail.charsets import write_utf8
from nbstream.mail.codecs import UNKNOWN, codec_for
from nbstream.mail.scan import (
    APOSTROPHE,
    COLON,
    DASH,
    DOT,
    EQUALS,
    PERCENT,
    QUESTION,
    QUOTE,
    SEMICOLON,
    SPACE,
    STAR,
    byte_at,
    constant,
    hex_value,
    is_digit,
    is_letter,
    lower,
    peek,
    read_code,
    skip_spaces,
    starts_with,
    trim_spaces,
)
from nbstream.mail.transfer import write_base64, write_quoted

_CHARSET = constant(b"charset")
_UNDERSCORE = ord("_")
_MAX_LABEL = 60


@helper
def write_header_text(data: Array, at: int, end: int, codec: int, scratch: Array, out: Array, size: int) -> int:
    """Write a header's value as UTF-8. `codec` is that of any bytes outside encoded words."""
    # Neighbouring words in one charset are decoded together: a character may straddle two.
    held, held_codec = 0, UNKNOWN
    while at < end:
        word, payload, payload_end, word_codec = _find_encoded_word(data, at, end)
        is_adjacent = held > 0 and word < end and skip_spaces(data, at, word) == word
        if held and not (is_adjacent and word_codec == held_codec):
            size, held = write_utf8(scratch, 0, held, held_codec, out, size), 0
        if not is_adjacent:
            size = write_utf8(data, at, word, codec, out, size)
        if word < end and lower(byte_at(data, payload - 2)) == ord("b"):
            held = write_base64(data, payload, payload_end, scratch, held)
        elif word < end:
            for index in range(payload, payload_end):
                if data[index] == _UNDERSCORE:
                    store(data, index, SPACE)
            held = write_quoted(data, payload, payload_end, EQUALS, scratch, held)
        at, held_codec = payload_end + 2, word_codec
    return write_utf8(scratch, 0, held, held_codec, out, size) if held else size


@helper
def _find_encoded_word(data: Array, at: int, end: int) -> tuple[int, int, int, int]:
    """Where the next "=?charset?B?payload?=" starts, its payload's bounds, and its codec."""
    opening = find(data, at + 1, end, QUESTION)
    while opening < end:
        label_end = find(data, opening + 1, end, QUESTION)
        scheme = lower(peek(data, label_end + 1, end))
        is_word = data[opening - 1] == EQUALS and label_end - opening < _MAX_LABEL and scheme in (ord("b"), ord("q"))
        if is_word and peek(data, label_end + 2, end) == QUESTION:
            payload_end = find(data, label_end + 3, end, QUESTION)
            if payload_end == end or peek(data, payload_end + 1, end) == EQUALS:
                return opening - 1, label_end + 3, payload_end, _read_label(data, opening + 1, label_end)
        opening = label_end
    return end, end, end, UNKNOWN


@helper
def find_parameter(data: Array, at: int, end: int, name: Array) -> tuple[int, int, int]:
    """The end of a parameter's name, any "*1*" after it included, and the bounds of its value.

    Every value is `end` if there is none. Missing semicolons and closing quotes do no harm.
    """
    equals = find(data, at, end, EQUALS)
    while equals < end:
        digits = name_end = trim_spaces(data, at, equals)
        while digits > at and (byte_at(data, digits - 1) == STAR or is_digit(byte_at(data, digits - 1))):
            digits -= 1
        if digits - len(name) >= at and starts_with(data, digits - len(name), end, name):
            start = stop = skip_spaces(data, equals + 1, end)
            if peek(data, start, end) == QUOTE:
                return name_end, start + 1, find(data, start + 1, end, QUOTE)
            while peek(data, stop, end) > SPACE and data[stop] != SEMICOLON:
                stop += 1
            return name_end, start, stop
        at, equals = equals + 1, find(data, equals + 1, end, EQUALS)
    return end, end, end


@helper
def declared_codec(data: Array, at: int, end: int) -> int:
    _, start, stop = find_parameter(data, at, end, _CHARSET)
    return _read_label(data, start, stop)


@helper
def _read_label(data: Array, at: int, end: int) -> int:
    start = stop = skip_spaces(data, at + (peek(data, at, end) == APOSTROPHE), end)
    while stop < end:
        byte = byte_at(data, stop)
        if not (is_letter(byte) or is_digit(byte) or byte in (DASH, _UNDERSCORE, DOT, COLON)):
            break
        stop += 1
    return codec_for(read_code(data, start, stop))


@helper
def parameter_is(data: Array, header: tuple[int, int], name: Array, value: Array) -> bool:
    _, start, stop = find_parameter(data, header[0], header[1], name)
    return starts_with(data, start, stop, value)


@helper
def read_parameter(header: tuple[int, int], name: Array, codec: int, buffers: Buffers) -> tuple[int, int]:
    """Gather a parameter's pieces in the scratch, in the order of their numbers. Returns its size and its codec."""
    data, pieces, end = buffers.data, buffers.pieces, header[1]
    size = count = 0
    name_end, start, stop = find_parameter(data, header[0], end, name)
    while name_end < end:
        digits = name_end
        while byte_at(data, digits - 1) == STAR or is_digit(byte_at(data, digits - 1)):
            digits -= 1
        if digits < name_end:
            number = 0
            for index in range(digits, name_end):
                if byte_at(data, index) != STAR:
                    number = min(10 * number + hex_value(byte_at(data, index)), len(pieces) - 1)
            for missing in range(count, number):
                store(pieces, missing, end)
            store(pieces, number, digits - len(name))
            count = max(count, number + 1)
        elif size == 0:
            size = copy(data, start, stop, buffers.scratch, 0)
        name_end, start, stop = find_parameter(data, stop, end, name)
    size = 0 if count else size  # pieces replace a plain value, which is there for older readers
    for number in range(count):
        name_end, start, stop = find_parameter(data, byte_at(pieces, number), end, name)
        if name_end < end and byte_at(data, name_end - 1) == STAR:
            language_end = find(data, find(data, start, stop, APOSTROPHE) + 1, stop, APOSTROPHE)
            if size == 0 and language_end < stop:
                codec, start = _read_label(data, start, stop), language_end + 1
            size = write_quoted(data, start, stop, PERCENT, buffers.scratch, size)
        else:
            size = copy(data, start, stop, buffers.scratch, size)
    return size, codec
