"""The fingerprints under which format 1 filed its lessons, so that those can still be relabelled or forgotten.

A fingerprint was made from the text as it was then read. Today's reader gives the same text for most mail, and for
nearly all the rest when it is asked to read plainly.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from nbstream.features.split import BLOCK_CHARACTERS, Splitter, hash_bytes, join, make_splitter, split, word_at
from nbstream.jit import Array, helper, kernel, mix
from nbstream.jit.buffers import store
from nbstream.jit.simd import find
from nbstream.jit.views import viewed
from nbstream.mail.batch import Batch
from nbstream.mail.message import Mail
from nbstream.mail.render import Rendered, render
from nbstream.mail.scan import COLON, byte_at, code_of, codes_of, position, read_code
from nbstream.mail.segments import FACT, FIELD, HEADER, MARKER, Segment

_HEADER_NAMES = "message-id date from to subject"
_HEADERS, _SUBJECT = codes_of(_HEADER_NAMES), code_of("subject")
_HEADER_CHARACTERS = 240
_NOTHING = np.uint64(0)


def format1_keys(rendered: Rendered, mode: str) -> list[int]:
    if mode != "mail":
        return [_textbook_key(rendered.segments(index), name) for index, name in enumerate(rendered.message_ids)]
    keys = np.empty(len(rendered.message_ids), np.uint64)
    _mail_keys(rendered.text, rendered.bounds, make_splitter(), keys)
    found: list[int] = keys.tolist()
    return found


def format1_candidates(messages: Sequence[bytes | Mail] | Batch, mode: str) -> list[list[int]]:
    """For each message, the fingerprints that format 1 may have given it, the likeliest first."""
    forms = [messages]
    if not isinstance(messages, Batch) and any(isinstance(message, Mail) for message in messages):
        as_then = [_without_recipients(message) for message in messages]
        forms = [as_then, [_without_attributes(message) for message in as_then]]
    keys = [
        format1_keys(render(form, plainly=True, most_tags=most_tags), mode)
        for form in forms
        for most_tags in (0, 1)  # it knew only a few tags, and only at the start
    ]
    return [list(dict.fromkeys(candidates)) for candidates in zip(*keys, strict=True)]


def _without_recipients(message: bytes | Mail) -> bytes | Mail:
    """Format 1 ignored the keys `to` and `cc`, which come last among an object's headers."""
    if isinstance(message, bytes) or message.segments[0][0] != HEADER:
        return message
    head = (b"\n" + message.segments[0][1]).partition(b"\nto: ")[0].partition(b"\ncc: ")[0][1:]
    return message._replace(segments=[(HEADER, head), *message.segments[1:]])


def _without_attributes(message: bytes | Mail) -> bytes | Mail:
    if isinstance(message, bytes):
        return message
    return message._replace(segments=[segment for segment in message.segments if segment[0] != FIELD], message_id=None)


def _textbook_key(segments: Iterable[Segment], message_id: str | None) -> int:
    pieces = [message_id or ""]
    for kind, data in segments:
        if kind != HEADER:
            pieces.append(data.decode())
            continue
        name, _, value = data.decode().lower().partition(":")
        pieces += [name, value] if name in _HEADER_NAMES.split() else []
    text = "\0".join(filter(None, (piece.replace("\r", "").strip() for piece in pieces)))
    return int.from_bytes(hashlib.blake2s(text.encode(), digest_size=8).digest())


@kernel
def _mail_keys(rendered: Array, bounds: Array, arrays: Splitter, keys: Array) -> None:
    text, splitter = viewed(rendered), viewed(arrays)
    for message in range(len(keys)):
        at, end, key = bounds[message], bounds[message + 1], _NOTHING
        while at < end:
            stop = find(text, at + 2, end, MARKER)
            key += mix(_hash_segment(text, at + 2, stop, byte_at(text, at + 1), splitter))
            at = stop
        store(keys, message, key)


@helper
def _hash_segment(text: Array, at: int, end: int, kind: int, splitter: Splitter) -> np.uint64:
    if kind in (FACT, FIELD):
        return hash_bytes(text, at, end, np.uint64(kind))
    digest, most = _NOTHING, BLOCK_CHARACTERS
    if kind == HEADER:
        colon = find(text, at, end, COLON)
        name = read_code(text, at, colon)
        if position(_HEADERS, name) < 0:
            return _NOTHING
        at, digest, most = colon + 1, mix(np.uint64(name)), most if name == _SUBJECT else _HEADER_CHARACTERS
    while at < end:
        count, at = split(text, at, end, most, False, splitter)
        for index in range(count):
            digest = join(digest, word_at(splitter, index)[0])
        if kind == HEADER:
            break
    return digest
