"""Authentication-Results (RFC 8601), in which some filters put their verdict beside the facts."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy
from nbstream.jit.simd import find
from nbstream.mail.scan import (
    EQUALS,
    SEMICOLON,
    SPACE,
    byte_at,
    codes_of,
    peek,
    position,
    read_code,
    skip_spaces,
    trim_spaces,
)

_METHODS = codes_of("spf dkim dmarc arc auth iprev sender-id domainkeys dkim-adsp dkim-atps smime bimi dnswl tls")
_ACTIONS = codes_of("action compauth dis disposition policy.applied-disposition policy.evaluated-disposition")
_OPEN, _CLOSE = b"()"


@helper
def keep_authentication(text: Array, at: int, end: int) -> int:
    """Leave SPF, DKIM, DMARC and their like in Authentication-Results, without what a filter made of them."""
    size, is_first = at, True
    while at < end:
        stop = _end_of_result(text, at + 1, end)
        method = skip_spaces(text, at + (not is_first), stop)
        equals = find(text, method, stop, EQUALS)
        is_known = position(_METHODS, read_code(text, method, trim_spaces(text, method, equals))) >= 0
        if is_known or equals == stop or equals == method + 1:  # or the server's name, or ARC's "i="
            size = _copy_without_actions(text, at, stop, size)
        at, is_first = stop, False
    return size


@helper
def _end_of_result(text: Array, at: int, end: int) -> int:
    comments = 0
    while at < end and (comments > 0 or byte_at(text, at) != SEMICOLON):
        at, comments = at + 1, comments + (byte_at(text, at) == _OPEN) - (byte_at(text, at) == _CLOSE)
    return at


@helper
def _copy_without_actions(text: Array, at: int, end: int, size: int) -> int:
    while at < end:
        name = stop = skip_spaces(text, at, end)
        while peek(text, stop, end) > SPACE and (stop == name or byte_at(text, stop) != _CLOSE):
            stop += 1
        first = name + (peek(text, name, stop) == _OPEN)
        if position(_ACTIONS, read_code(text, first, find(text, first, stop, EQUALS))) < 0:
            size = copy(text, at, stop, text, size)
        at = stop
    return size
