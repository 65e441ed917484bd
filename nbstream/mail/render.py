"""Render a batch of messages to plain segments of evidence, in one compiled pass."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nbstream.jit import Array, helper, large_kernel
from nbstream.jit.buffers import copy, store, with_room, write_byte
from nbstream.jit.simd import find
from nbstream.jit.views import viewed
from nbstream.mail.batch import Batch, Layout
from nbstream.mail.buffers import Buffers, empty_into, make_buffers
from nbstream.mail.codecs import UTF8
from nbstream.mail.headers import write_headers
from nbstream.mail.html.reader import write_html
from nbstream.mail.links import write_link_hosts
from nbstream.mail.message import MAX_ID_LENGTH, Mail
from nbstream.mail.mime import write_mail
from nbstream.mail.scan import (
    NEWLINE,
    constant,
    skip_spaces,
    start_segment,
    starts_with,
    trim_spaces,
)
from nbstream.mail.segments import HEADER, HTML, MARKER, RAW, TEXT, Segment

_MESSAGE_ID = constant(bytes([HEADER]) + b"message-id:")


class Rendered(NamedTuple):
    """Message `i` is `text[bounds[i]:bounds[i + 1]]`, laid out as the module `segments` describes."""

    text: Array
    bounds: Array
    message_ids: list[str | None]

    def segments(self, index: int) -> Iterator[Segment]:
        message = self.text[self.bounds[index] : self.bounds[index + 1]].tobytes()
        return ((segment[0], segment[1:]) for segment in message.split(bytes([MARKER]))[1:])


def render(messages: Sequence[bytes | Mail] | Batch, plainly: bool = False, most_tags: int = 100) -> Rendered:
    batch = Batch.of(messages)

    def attempt(scale: int) -> Rendered:
        buffers, bounds = make_buffers(batch, scale, plainly, most_tags), np.zeros(len(batch) + 1, np.int64)
        ids_end = render_batch(batch.layout, buffers, bounds)
        ids = [line or None for line in str(buffers.out[bounds[-1] : ids_end].data, errors="replace").split("\n")[:-1]]
        for index, message_id in batch.message_ids.items():
            ids[index] = message_id
        return Rendered(buffers.out, bounds, ids)

    return with_room(attempt)


@large_kernel
def render_batch(batch: Layout, arrays: Buffers, bounds: Array) -> int:
    """After the last message comes a line for each one's Message-ID. Returns where those end."""
    layout, buffers = viewed(batch), viewed(arrays)
    out, size = buffers.out, 0
    for message in range(len(bounds) - 1):
        for segment in range(layout.bounds[message], layout.bounds[message + 1]):
            kind, length = (
                layout.kinds[segment],
                copy(layout.data, layout.starts[segment], layout.ends[segment], buffers.data, 0),
            )
            if kind == RAW:
                size = write_mail(length, buffers, size)
            elif kind == HEADER:
                size = write_headers(0, length, UTF8, False, buffers, size)
            elif kind == HTML:
                size = write_html(buffers.data, length, buffers, start_segment(TEXT, out, size))
            else:
                size = copy(buffers.data, 0, length, out, start_segment(kind, out, size))
        size = empty_into(buffers.hidden, out, size)
        body = _after_headers(out, bounds[message], size)
        write_link_hosts(out, body, size, buffers.plainly, buffers.address, buffers.facts)
        size = empty_into(buffers.facts, out, empty_into(buffers.addresses, out, size))
        store(bounds, message + 1, size)
    for message in range(len(bounds) - 1):
        size = _write_message_id(out, bounds[message], bounds[message + 1], out, size)
    return size


@helper
def _after_headers(text: Array, at: int, end: int) -> int:
    while at < end and text[at + 1] == HEADER:
        at = find(text, at + 1, end, MARKER)
    return at


@helper
def _write_message_id(text: Array, at: int, end: int, out: Array, size: int) -> int:
    while at < end and not starts_with(text, at + 1, end, _MESSAGE_ID):
        at = find(text, at + 1, end, MARKER)
    if at < end:
        stop = find(text, at + 1, end, MARKER)
        start = skip_spaces(text, at + 1 + len(_MESSAGE_ID), stop)
        stop = find(text, start, min(stop, start + MAX_ID_LENGTH), NEWLINE)
        size = copy(text, start, trim_spaces(text, start, stop), out, size)
    return write_byte(NEWLINE, out, size)
