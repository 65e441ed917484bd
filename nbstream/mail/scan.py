"""Small steps over bytes that the kernels share. A reader takes `data, at, end`."""

import numpy as np

from nbstream.jit import Array, helper
from nbstream.jit.buffers import write_byte
from nbstream.jit.simd import HASHED_BYTES, hasher
from nbstream.mail.segments import MARKER

TAB, NEWLINE, RETURN, SPACE, QUOTE, HASH, PERCENT, AMPERSAND, APOSTROPHE, STAR = b"\t\n\r \"#%&'*"
DASH, DOT, SLASH, COLON, SEMICOLON, LESS, EQUALS, GREATER, BANG, QUESTION, AT = b"-./:;<=>!?@"
REPLACEMENT = 0xFFFD
_CODE_BASE, _CODE_BITS = 131, 2**48 - 1
_CODE_POWERS = np.array([_CODE_BASE**power % 2**64 for power in range(HASHED_BYTES + 1)], np.uint64)
_hash_name = hasher(_CODE_BASE)


@helper
def byte_at(data: Array, at: int) -> int:
    """Unsigned, so that numba adds no check for a negative index; and wide, so that sums never wrap."""
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@helper
def peek(data: Array, at: int, end: int) -> int:
    return byte_at(data, at) if at < end else -1


@helper
def lower(byte: int) -> int:
    return byte + 32 if 65 <= byte <= 90 else byte


@helper
def is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122


@helper
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@helper
def hex_value(byte: int) -> int:
    """The value of a hexadecimal digit, or -1."""
    return byte - 48 if is_digit(byte) else (byte | 32) - 87 if 97 <= (byte | 32) <= 102 else -1


@helper
def skip_spaces(data: Array, at: int, end: int) -> int:
    while at < end and byte_at(data, at) <= SPACE:
        at += 1
    return at


@helper
def trim_spaces(data: Array, at: int, end: int) -> int:
    while end > at and byte_at(data, end - 1) <= SPACE:
        end -= 1
    return end


def constant(text: bytes) -> Array:
    return np.frombuffer(text, np.uint8)


@helper
def starts_with(data: Array, at: int, end: int, prefix: Array) -> bool:
    """Whether a lower-case prefix stands at `at`, in any case."""
    matched = 0
    while matched < len(prefix) and lower(peek(data, at + matched, end)) == prefix[matched]:
        matched += 1
    return matched == len(prefix)


@helper
def extend_code(code: int, byte: int) -> int:
    """Kernels compare names by a number that is built up byte by byte, from 0, ignoring nothing."""
    return (code * _CODE_BASE + byte) & _CODE_BITS


@helper
def read_code(data: Array, at: int, end: int) -> int:
    """The code of a name, in lower case."""
    code = np.uint64(0)
    while at < end:
        stop = min(end, at + HASHED_BYTES)
        at, code = stop, code * _CODE_POWERS[np.uint64(stop - at)] + _hash_name(data, at, stop)
    return np.int64(code & np.uint64(_CODE_BITS))  # type: ignore[return-value]


def code_of(name: str) -> int:
    code = 0
    for byte in name.encode():
        code = extend_code(code, byte)
    return code


def codes_of(names: str) -> Array:
    """A set of space-separated names, for `position`."""
    return np.array(sorted(map(code_of, names.split())), np.int64)


@helper
def position(codes: Array, code: int) -> int:
    """Where a code stands in a sorted array, or -1."""
    low, size = 0, len(codes)
    while size > 1:
        half = size >> 1
        low += half if codes[np.uint64(low + half)] <= code else 0
        size -= half
    return low if codes[low] == code else -1


@helper
def write_character(character: int, out: Array, size: int) -> int:
    """Append a code point in UTF-8."""
    if character < 0x80:
        return write_byte(character, out, size)
    if character < 0x800:
        size = write_byte(0xC0 | character >> 6, out, size)
    else:
        if character < 0x10000:
            size = write_byte(0xE0 | character >> 12, out, size)
        else:
            size = write_byte(0xF0 | character >> 18, out, size)
            size = write_byte(0x80 | character >> 12 & 0x3F, out, size)
        size = write_byte(0x80 | character >> 6 & 0x3F, out, size)
    return write_byte(0x80 | character & 0x3F, out, size)


@helper
def start_segment(kind: int, out: Array, size: int) -> int:
    return write_byte(kind, out, write_byte(MARKER, out, size))
