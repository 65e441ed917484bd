"""Bytes in any charset, declared rightly, wrongly or not at all, to UTF-8."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, write_byte
from nbstream.jit.simd import find, range_finder
from nbstream.mail.codecs import (
    CODE_POINT,
    EUC_JP,
    EUC_JP_TRIPLES,
    EUC_KR,
    FIRST_SINGLE_BYTE,
    GB18030,
    GB18030_QUADS,
    HZ,
    INVALID,
    ISO_2022_JP,
    ISO_2022_KR,
    LAST_GUESSED,
    PAIRS,
    SINGLES,
    UTF7,
    UTF8,
    UTF16_BE,
    UTF16_LE,
    WEIGHT_SHIFT,
    WINDOWS_1252,
)
from nbstream.mail.scan import (
    DASH,
    NEWLINE,
    REPLACEMENT,
    RETURN,
    SPACE,
    byte_at,
    is_digit,
    peek,
    write_character,
)
from nbstream.mail.transfer import SEXTETS, STRAY, write_base64

_ESCAPE, _SHIFT_OUT, _SHIFT_IN, _TILDE = 0x1B, 0x0E, 0x0F, ord("~")
_PLUS = ord("+")
_SAMPLE_BYTES = 200
_skip_ascii = range_finder((0x80, 0xFF))
_skip_plain_ascii = range_finder((_ESCAPE, _ESCAPE), (0x80, 0xFF))


@helper
def write_utf8(data: Array, at: int, end: int, codec: int, out: Array, size: int) -> int:
    """Write the text that a reader would see. May overwrite `data`."""
    mark = peek(data, at, end) << 8 | peek(data, at + 1, end)
    if mark == 0xFFFE or mark == 0xFEFF:
        at, codec = at + 2, UTF16_BE if mark == 0xFEFF else UTF16_LE
    first_odd = _skip_plain_ascii(data, at, end)
    first_high = _skip_ascii(data, first_odd, end)
    if codec in (UTF16_LE, UTF16_BE) and (first_high < end or find(data, at, end, 0) < end or mark >= 0xFEFF):
        return _write_utf16(data, at, end, codec == UTF16_BE, out, size)
    if first_high == end:
        if codec == UTF7:
            return _write_utf7(data, at, end, out, size)
        if codec not in (ISO_2022_KR, HZ):
            if peek(data, first_odd + 1, end) not in (ord("$"), ord("(")):
                return copy(data, at, end, out, size)
            codec = ISO_2022_JP
        end = _unshift(data, at, end, codec)
        codec = GB18030 if codec == HZ else EUC_KR if codec == ISO_2022_KR else EUC_JP
    else:
        codec = _choose_codec(data, first_high, end, codec)
    while at < end:
        if byte_at(data, at) < 0x80:
            stop = _skip_ascii(data, at, end)
            at, size = stop, copy(data, at, stop, out, size)
            continue
        if 0 <= codec < FIRST_SINGLE_BYTE:
            after, size = _write_pairs(data, at, end, codec, out, size)
            if after > at:
                at = after
                continue
        entry, after = read_utf8(data, at, end) if codec == UTF8 else _read_character(data, at, end, codec)
        if entry == INVALID and 0 <= codec < FIRST_SINGLE_BYTE:
            entry, after = _join_cut(data, at, after, end, codec)
        at, size = after, write_character(entry & CODE_POINT, out, size)
    return size


@helper
def _write_pairs(data: Array, at: int, end: int, codec: int, out: Array, size: int) -> tuple[int, int]:
    while at + 1 < end and byte_at(data, at) >= 0x80:
        entry = _pair(byte_at(data, at), byte_at(data, at + 1), codec)
        if entry == INVALID:
            break
        at, size = at + 2, write_character(entry & CODE_POINT, out, size)
    return at, size


@helper
def _choose_codec(data: Array, start: int, end: int, declared: int) -> int:
    """The codec of text whose first byte beyond ASCII is at `start`."""
    at, valid, invalid, widest = start, 0, 0, 0
    while at < end and invalid <= valid + 4 and valid < _SAMPLE_BYTES:
        character, at = read_utf8(data, at, end)
        valid, invalid = valid + (character != INVALID), invalid + (character == INVALID)
        widest = max(widest, character)
        at = _skip_ascii(data, at, end) if peek(data, at, end) < 0x80 else at
    if declared < 0:
        if valid >= (invalid if declared == UTF8 else 3 * invalid):
            return UTF8
    # Valid UTF-8 is no accident, except that a few double-byte characters can pass for it.
    elif invalid == 0 and (declared >= FIRST_SINGLE_BYTE or widest >= 0x800 or valid > 4):
        return UTF8
    else:
        return declared
    best, best_weight = WINDOWS_1252, 0
    for codec in range(LAST_GUESSED + 1):
        weight = _plausibility(data, start, min(end, start + _SAMPLE_BYTES), codec)
        if weight > best_weight:
            best, best_weight = codec, weight
    return best


@helper
def _plausibility(data: Array, at: int, end: int, codec: int) -> int:
    total, follows_ascii = 0, True
    while at < end:
        if byte_at(data, at) < 0x80:
            at, follows_ascii = at + 1, True
            continue
        entry, at = _read_character(data, at, end, codec)
        if entry != INVALID or at < end:  # the end of a sample may cut a character
            total += entry >> WEIGHT_SHIFT
        if codec == WINDOWS_1252 and not follows_ascii:  # accents stand among plain letters
            total -= 6
        follows_ascii = False
    return total


@helper
def _read_character(data: Array, at: int, end: int, codec: int) -> tuple[int, int]:
    """The table entry of the character at `at`, which is not ASCII, and the index after it."""
    lead = byte_at(data, at)
    entry = byte_at(SINGLES, codec << 7 | lead - 0x80)
    if codec >= FIRST_SINGLE_BYTE or entry != INVALID or at + 1 == end:
        return entry, at + 1
    entry = _pair(lead, byte_at(data, at + 1), codec)
    return (entry, at + 2) if entry != INVALID else _read_long_character(data, at, end, codec)


@helper
def _pair(lead: int, trail: int, codec: int) -> int:
    return byte_at(PAIRS, codec << 15 | (lead - 0x80) << 8 | trail)


@helper
def _read_long_character(data: Array, at: int, end: int, codec: int) -> tuple[int, int]:
    lead, trail = byte_at(data, at), byte_at(data, at + 1)
    third, fourth = peek(data, at + 2, end), peek(data, at + 3, end)
    if codec == EUC_JP and lead == 0x8F and trail >= 0x80 and third >= 0x80:
        return byte_at(EUC_JP_TRIPLES, (trail - 0x80) << 8 | third), at + 3
    if codec == GB18030 and lead > 0x80 and is_digit(trail) and third > 0x80 and is_digit(fourth):
        index = (((lead - 0x81) * 10 + trail - 0x30) * 126 + third - 0x81) * 10 + fourth - 0x30
        if index < len(GB18030_QUADS):
            return byte_at(GB18030_QUADS, index), at + 4
        if 189_000 <= index < 189_000 + 0x100000:
            return index - 189_000 + 0x10000, at + 4
    return INVALID, at + 1 if trail < 0x80 else at + 2


@helper
def _after_line_break(data: Array, at: int, end: int) -> int:
    after_return = at + 1 if peek(data, at, end) == RETURN else at
    return after_return + 1 if peek(data, after_return, end) == NEWLINE else at


@helper
def _join_cut(data: Array, at: int, stop: int, end: int, codec: int) -> tuple[int, int]:
    """Some senders wrap lines by counting bytes, and so cut characters in two."""
    line = _after_line_break(data, at + 1, end)
    if at + 1 < line < end:
        # The other half is either on the next line or lost, and the wrong choice garbles that line.
        joined = _pair(byte_at(data, at), byte_at(data, line), codec)
        sample_end = find(data, line, min(end, line + _SAMPLE_BYTES), NEWLINE)
        if_joined = (joined >> WEIGHT_SHIFT) + _plausibility(data, line + 1, sample_end, codec)
        if joined != INVALID and if_joined >= _plausibility(data, line, sample_end, codec):
            return joined, line + 1
    return INVALID, stop


@helper
def read_utf8(data: Array, start: int, end: int) -> tuple[int, int]:
    """The character at `start`, even if a line break cuts it, or INVALID; and the index after it."""
    lead = byte_at(data, start)
    followers = 3 if lead >= 0xF0 else 2 if lead >= 0xE0 else 1
    character, at = lead & (0x3F >> followers), start + 1
    for _ in range(followers):
        if peek(data, at, end) < SPACE:
            at = _after_line_break(data, at, end)
        if peek(data, at, end) & 0xC0 != 0x80:
            return INVALID, start + 1
        character, at = character << 6 | byte_at(data, at) & 0x3F, at + 1
    least = 0x10000 if followers == 3 else 0x800 if followers == 2 else 0x80
    if not (0xC0 <= lead <= 0xF4 and least <= character <= 0x10FFFF) or 0xD800 <= character <= 0xDFFF:
        return INVALID, start + 1
    return character, at


@helper
def _write_utf16(data: Array, at: int, end: int, big_endian: bool, out: Array, size: int) -> int:
    high, pending = 0 if big_endian else 1, 0
    for index in range(at, end - 1, 2):
        unit = byte_at(data, index + high) << 8 | byte_at(data, index + 1 - high)
        if 0xDC00 <= unit <= 0xDFFF:
            unit = 0x10000 + ((pending & 0x3FF) << 10 | unit & 0x3FF) if pending else REPLACEMENT
        pending = unit if 0xD800 <= unit <= 0xDBFF else 0
        if not pending:
            size = write_character(unit, out, size)
    return size


@helper
def _write_utf7(data: Array, at: int, end: int, out: Array, size: int) -> int:
    """RFC 2152: between "+" and an optional "-" stands UTF-16 in base64."""
    while at < end:
        plus = find(data, at, end, _PLUS)
        size, stop = copy(data, at, plus, out, size), plus + 1
        while stop < end and SEXTETS[byte_at(data, stop)] < STRAY:
            stop += 1
        if plus < end and stop == plus + 1:
            size = write_byte(_PLUS, out, size)
        size = _write_utf16(data, plus, write_base64(data, plus + 1, stop, data, plus), True, out, size)
        at = stop + (peek(data, stop, end) == DASH)
    return size


@helper
def _unshift(data: Array, at: int, end: int, codec: int) -> int:
    """Rewrite a 7-bit charset, in place, as its 8-bit twin. Returns the new end."""
    size, is_shifted, is_katakana = at, False, False
    while at < end:
        byte, second = byte_at(data, at), peek(data, at + 1, end)
        if byte == _ESCAPE and second in (ord("$"), ord("(")):
            third = peek(data, at + 2, end)
            is_shifted = codec == ISO_2022_JP and second == ord("$")
            is_katakana = third == ord("I")
            at += 4 if third in (ord("("), ord(")")) else 3
        elif codec == ISO_2022_KR and byte in (_SHIFT_OUT, _SHIFT_IN):
            at, is_shifted = at + 1, byte == _SHIFT_OUT
        elif codec == HZ and byte == _TILDE and second in (ord("{"), ord("}"), NEWLINE):
            at, is_shifted = at + 2, second == ord("{")
        elif is_shifted and byte > SPACE and second > SPACE:
            at, size = at + 2, write_byte(second | 0x80, data, write_byte(byte | 0x80, data, size))
        else:
            at, size = at + 1, write_byte(byte | 0x80 if is_katakana and byte > SPACE else byte, data, size)
    return size
