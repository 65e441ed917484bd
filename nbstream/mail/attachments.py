"""What is attached, as evidence, and which attachments hold text that a person would see on opening them."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, store
from nbstream.jit.simd import find
from nbstream.mail.buffers import Buffers, room_in
from nbstream.mail.facts import write_fact
from nbstream.mail.header_text import read_parameter, write_header_text
from nbstream.mail.headers import NO_NAME, read_header
from nbstream.mail.heads import CALENDAR, HTML, MESSAGE, MULTIPART, OPAQUE, SVG, Head, is_mail_header
from nbstream.mail.html.tokens import looks_like_html
from nbstream.mail.scan import (
    DOT,
    GREATER,
    SEMICOLON,
    SPACE,
    byte_at,
    codes_of,
    constant,
    peek,
    position,
    read_code,
    skip_spaces,
    start_segment,
    starts_with,
    trim_spaces,
)
from nbstream.mail.segments import FILENAME
from nbstream.mail.transfer import BASE64, write_base64

_ATTACHMENT, _NAME = constant(b"attachment:"), constant(b"name")
_HTML_NAMES = codes_of("html htm shtml shtm xhtml xht xhtml+xml")
_SVG_NAMES, _CALENDAR_NAMES = codes_of("svg svg+xml"), codes_of("ics ical vcs calendar x-vcalendar")
_MESSAGE_NAMES = codes_of("eml mht mhtml")
_GENERIC_SUBTYPES = codes_of("octet-stream unknown binary")
_SVG_START, _XML_START, _CALENDAR_START = constant(b"<svg"), constant(b"<?xml"), constant(b"begin:vcalendar")
_SNIFFED_BYTES = 200


@helper
def write_attachment(head: Head, buffers: Buffers) -> int:
    """Write a part's type if that is not text, and any file name and extension. Returns the extension's code."""
    data, scratch, names = buffers.data, buffers.scratch, buffers.addresses
    if head.kind == OPAQUE:
        start = stop = skip_spaces(data, head.content_type[0], head.content_type[1])
        while SPACE < peek(data, stop, head.content_type[1]) < 127 and byte_at(data, stop) != SEMICOLON:
            stop += 1
        write_fact(_ATTACHMENT, data, start, stop, buffers.facts)
    length, codec = read_parameter(head.disposition, _NAME, head.codec, buffers)
    if length == 0:
        length, codec = read_parameter(head.content_type, _NAME, head.codec, buffers)
    if length == 0:
        return NO_NAME
    # The scratch holds the name as it came, room for the decoding, and the name as it reads.
    start = 2 * length
    stop = write_header_text(scratch, 0, length, codec, scratch[length:start], scratch, start)
    if stop - start <= room_in(names):
        size = start_segment(FILENAME, names.out, byte_at(names.filled, 0))
        store(names.filled, 0, copy(scratch, start, stop, names.out, size))
    stop = trim_spaces(scratch, start, stop)
    for dot in range(stop - 1, start, -1):
        if byte_at(scratch, dot) == DOT:
            write_fact(_ATTACHMENT, scratch, dot, stop, buffers.facts)
            return read_code(scratch, dot + 1, stop)
    return NO_NAME


@helper
def kind_of_content(head: Head, extension: int, end: int, buffers: Buffers) -> int:
    """A file opens by its extension, whatever type it was sent under."""
    if buffers.plainly or head.kind == MULTIPART or head.kind == MESSAGE or head.kind == HTML:
        return head.kind
    for name in (extension, head.subtype):
        if position(_HTML_NAMES, name) >= 0:
            return HTML
        if position(_SVG_NAMES, name) >= 0:
            return SVG
        if position(_CALENDAR_NAMES, name) >= 0:
            return CALENDAR
        if position(_MESSAGE_NAMES, name) >= 0:
            return MESSAGE
    if position(_GENERIC_SUBTYPES, head.subtype) < 0 or head.kind != OPAQUE:
        return head.kind
    stop = min(end, head.body + _SNIFFED_BYTES)
    if head.encoding == BASE64:
        return _sniff(buffers.scratch, 0, write_base64(buffers.data, head.body, stop, buffers.scratch, 0))
    return _sniff(buffers.data, head.body, stop)


@helper
def _sniff(data: Array, at: int, end: int) -> int:
    at = skip_spaces(data, at + 3 if peek(data, at, end) == 0xEF else at, end)  # after any byte order mark
    if starts_with(data, at, end, _XML_START):
        at = skip_spaces(data, find(data, at, end, GREATER) + 1, end)
    if starts_with(data, at, end, _SVG_START):
        return SVG
    if looks_like_html(data, at, end):
        return HTML
    if starts_with(data, at, end, _CALENDAR_START):
        return CALENDAR
    return MESSAGE if at < end and is_mail_header(data, at, read_header(data, at, end)[1]) else OPAQUE
