"""The hosts that links lead to, those behind redirectors included.

A redirector carries its target in its own address. So no list of them is kept: any address inside another counts, in
each of the encodings that Safe Links, Proofpoint, Mimecast, Google, Bing and their like use.
"""

import unicodedata

import numpy as np

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, store, write_byte
from nbstream.jit.simd import find, finder, sequence_finder
from nbstream.mail.buffers import Aside, room_in
from nbstream.mail.charsets import read_utf8
from nbstream.mail.scan import (
    AT,
    COLON,
    DASH,
    DOT,
    PERCENT,
    QUESTION,
    SLASH,
    byte_at,
    constant,
    is_digit,
    is_letter,
    lower,
    peek,
    position,
    start_segment,
    starts_with,
    write_character,
)
from nbstream.mail.segments import FACT
from nbstream.mail.transfer import write_base64, write_quoted

_LINK, _SLASHES = constant(b"link:"), constant(b"://")
_HTTP, _HTTPS = constant(b"http:"), constant(b"https:")
_PROOFPOINT, _MIMECAST, _AMP, _BASE64 = map(constant, [b"-3a__", b"?domain=", b"/amp/s/", b"ahr0c"])  # "http" last
_BACKSLASH, _UNDERSCORE = b"\\_"
_MOST_HOSTS, _MOST_ENCODINGS = 6, 3  # in one address
_LONGEST_HOST, _LONGEST_PLAIN_AUTHORITY = 300, 200
# Chinese and Japanese go on after an address without a space, so in running text their characters end an ASCII label.
_ASCII, _SPACED_SCRIPTS, _ANY_SCRIPT = 0x80, 0x2000, 0x110000

# What browsers make of a host's characters: invisible ones vanish, and capitals and ornate forms become plain.
_DROPPED, _FULL_STOP = 0, ord("。")
_FORMS = dict.fromkeys([0xAD, 0x34F, *range(0x200B, 0x200E), *range(0x2060, 0x2065), 0xFE0F, 0xFEFF], chr(_DROPPED))
_FORMS |= {
    point: unicodedata.normalize("NFKC", chr(point)).lower().replace("。", ".")
    for first, last in [(0xC0, 0x52F), (0x24B6, 0x24EA), (0x3002, 0x3002), (0xFF0D, 0xFF61), (0x1D400, 0x1D7FF)]
    for point in range(first, last + 1)
}
_ORNATE, _PLAIN = np.array(sorted((p, ord(f)) for p, f in _FORMS.items() if len(f) == 1 and f != chr(p))).T.copy()

_end_of_address = finder(b' "<>\xff')
_next_slashes = sequence_finder(_SLASHES.tobytes())
_end_of_authority = finder(b"/?#\\")
_next_clue = finder(b":-?H")
_end_of_base64 = finder(b"&/#.")


@helper
def write_link_hosts(text: Array, at: int, end: int, plainly: bool, spare: Array, facts: Aside) -> None:
    """Write the hosts of every address in running text."""
    at = _find_host(text, at, end)
    while at < end:
        if plainly:
            _write_host(text, at, min(end, at + _LONGEST_PLAIN_AUTHORITY), _ASCII, facts)
        else:
            at = _write_all_hosts(text, at, _end_of_address(text, at, end), _SPACED_SCRIPTS, spare, facts)
        at = _find_host(text, at, end)


@helper
def write_address_hosts(address: Array, at: int, end: int, spare: Array, facts: Aside) -> None:
    """The same for one whole address, in which a browser forgives any number of slashes, of either kind."""
    scheme_end = find(address, at, min(end, at + 16), COLON)
    if starts_with(address, at, end, _HTTP) or starts_with(address, at, end, _HTTPS):
        at = _skip_slashes(address, scheme_end + 1, end)
    elif _skip_slashes(address, at, end) >= at + 2:
        at = _skip_slashes(address, at, end)
    else:
        at = _find_host(address, at, end)
    _write_all_hosts(address, at, end, _ANY_SCRIPT, spare, facts)


@helper
def _write_all_hosts(text: Array, at: int, end: int, widest: int, spare: Array, facts: Aside) -> int:
    while at < end:
        at = _find_host(text, _write_hosts(text, at, end, widest, spare, facts), end)
    return end


@helper
def _find_host(text: Array, at: int, end: int) -> int:
    return min(end, _next_slashes(text, at, end) + len(_SLASHES))


@helper
def _skip_slashes(text: Array, at: int, end: int) -> int:
    while peek(text, at, end) in (SLASH, _BACKSLASH):
        at += 1
    return at


@helper
def _write_hosts(text: Array, at: int, end: int, widest: int, spare: Array, facts: Aside) -> int:
    """Write the host that starts at `at`, and those in the rest of its address. Returns how far it has read."""
    authority_end = _end_of_authority(text, at, end)
    if authority_end == at:  # as in "file:///"
        return at
    sign = find(text, at, authority_end, AT)
    while sign < authority_end:  # what comes before only poses as the host
        at, sign = sign + 1, find(text, sign + 1, authority_end, AT)
    end = min(end, at + len(spare))
    at, size = 0, _decode_percents(spare, 0, copy(text, at, end, spare, 0))
    for _ in range(_MOST_HOSTS):
        at = _write_host(spare, at, size, widest, facts)
        at, size = (at + len(_AMP), size) if starts_with(spare, at, size, _AMP) else _find_inner_host(spare, at, size)
        if at >= size:
            break
    return end


@helper
def _decode_percents(address: Array, at: int, end: int) -> int:
    for _ in range(_MOST_ENCODINGS):
        at = find(address, at, end, PERCENT)
        if at == end:
            break
        end = write_quoted(address, at, end, PERCENT, address, at)
    return end


@helper
def _find_inner_host(address: Array, at: int, end: int) -> tuple[int, int]:
    """Returns where the next host starts, and the address's end, since it may be decoded on the way."""
    may_decode = True
    while True:
        at = _next_clue(address, at, end)
        if at == end:
            return end, end
        clue, following = byte_at(address, at), peek(address, at + 1, end)
        if clue == COLON and following == SLASH:
            return _skip_slashes(address, at + 1, end), end
        if clue == QUESTION and starts_with(address, at, end, _MIMECAST):
            return at + len(_MIMECAST), end
        if following == _PROOFPOINT[1] and may_decode and starts_with(address, at, end, _PROOFPOINT):
            for index in range(at, end):
                byte = byte_at(address, index)
                store(address, index, PERCENT if byte == DASH else SLASH if byte == _UNDERSCORE else byte)
            end, may_decode = _decode_percents(address, at, end), False
        elif following == ord("R") and may_decode and at > 0 and starts_with(address, at - 1, end, _BASE64):
            end = write_base64(address, at - 1, _end_of_base64(address, at, end), address, at - 1)
            end, may_decode = _decode_percents(address, at, end), False
        else:
            at += 1


@helper
def _write_host(text: Array, at: int, end: int, widest: int, facts: Aside) -> int:
    """Write a host, and its last two labels. Returns the index after it."""
    if room_in(facts) < 3 * _LONGEST_HOST:
        return end
    out, first = facts.out, byte_at(facts.filled, 0)
    start = size = stop = domain = last_label = _start_link(out, first)
    while at < end and size < start + _LONGEST_HOST:
        character, after = lower(byte_at(text, at)), at + 1
        if character >= _ASCII:
            character, after = read_utf8(text, at, end)
            ends_label = character == _FULL_STOP or (size > start and out[size - 1] < _ASCII and out[size - 1] != DOT)
            form = position(_ORNATE, character)
            is_dropped = form >= 0 and _PLAIN[form] == _DROPPED
            if widest == _ASCII or (character >= widest and ends_label and not is_dropped):
                break
            character = _PLAIN[form] if form >= 0 else character
            if is_dropped:
                at = after
                continue
        if character == AT:
            size = stop = domain = last_label = start
        elif is_letter(character) or is_digit(character) or character == DASH or _is_wide_letter(character):
            if out[size - 1] == DOT:
                domain, last_label = last_label, size
            size = stop = write_character(character, out, size)
        elif character == DOT or (character == _UNDERSCORE and widest != _ASCII):
            size = write_byte(character, out, size)
        else:
            break
        at = after
    if stop > start:
        store(facts.filled, 0, copy(out, domain, stop, out, _start_link(out, stop)) if domain > start else stop)
    return at


@helper
def _is_wide_letter(character: int) -> bool:
    """Or near enough: it is in none of the blocks of punctuation that follow an address in a sentence."""
    return character >= 0xC0 and not (
        0x2000 <= character < 0x2070 or 0x3000 <= character < 0x3040 or character >> 9 == 0x7F
    )


@helper
def _start_link(out: Array, size: int) -> int:
    return copy(_LINK, 0, len(_LINK), out, start_segment(FACT, out, size))
