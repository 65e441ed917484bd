"""A message's source: the mailing list that it came through or, with none, its sender. Users' lessons store it."""

import numpy as np

from nbstream.features.split import join
from nbstream.jit import Array, helper, mix
from nbstream.jit.simd import find
from nbstream.mail.scan import AT, COLON, SPACE, byte_at, code_of, is_digit, lower

# A later one is better.
_HEADERS = np.array([code_of(name) for name in ("from", "x-mailing-list", "mailing-list", "list-post", "list-id")])
_OPEN, _CLOSE = ord("<"), ord(">")

Source = tuple[int, np.uint64]  # which header it came from, and its hash, which is odd for a list
NO_SOURCE: Source = (-1, np.uint64(0))


@helper
def better_source(source: Source, text: Array, at: int, end: int, name: int) -> Source:
    """`text[at:end]` is a header with that name."""
    for rank in range(source[0] + 1, len(_HEADERS)):
        if name == _HEADERS[rank]:
            digest = _hash_address(text, find(text, at, end, COLON) + 1, end)
            if digest:
                return rank, mix(digest) << np.uint64(1) | np.uint64(rank > 0)
    return source


@helper
def _hash_address(text: Array, at: int, end: int) -> np.uint64:
    """What stands in the last angle brackets, or else all of it."""
    opening = start = at
    for index in range(at, end):
        if byte_at(text, index) == _OPEN:
            opening, start = index, index + 1
    stop = find(text, start, end, _CLOSE)
    domain, name = find(text, start, stop, AT), _hash_letters(text, at, opening, np.uint64(0))
    digits = 0
    for index in range(start, domain):
        digits += is_digit(byte_at(text, index))
    if name and domain < stop and digits > 4:  # bulk senders number their addresses, but keep their name
        return _hash_letters(text, domain, stop, name)
    return _hash_letters(text, start, stop, np.uint64(0))


@helper
def _hash_letters(text: Array, at: int, end: int, digest: np.uint64) -> np.uint64:
    for index in range(at, end):
        if byte_at(text, index) > SPACE:
            digest = join(digest, np.uint64(lower(byte_at(text, index))))
    return digest
