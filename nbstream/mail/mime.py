"""Walk the parts of raw mail in file order, in one pass, however damaged it is.

Each turn of the walk reads one head and the content up to the next boundary, and nothing beyond. The next turn
starts there, so time is linear. Only an encoded forward is walked after it was decoded, and that has a budget.
"""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, store
from nbstream.jit.simd import find
from nbstream.mail.attachments import kind_of_content, write_attachment
from nbstream.mail.buffers import Buffers
from nbstream.mail.charsets import write_utf8
from nbstream.mail.codecs import UNKNOWN, UTF7, UTF8, UTF16_BE, UTF16_LE
from nbstream.mail.header_text import declared_codec, parameter_is, read_parameter
from nbstream.mail.headers import write_headers
from nbstream.mail.heads import (
    CALENDAR,
    HTML,
    MESSAGE,
    MULTIPART,
    OPAQUE,
    PLAIN,
    SVG,
    UNTYPED,
    Head,
    after_envelope,
    read_head,
)
from nbstream.mail.html.reader import write_html
from nbstream.mail.html.tokens import looks_like_html
from nbstream.mail.multiparts import (
    NO_SUBTYPE,
    Boundary,
    begin_part,
    find_boundary,
    follows_html,
    open_multipart,
    prefer_html,
)
from nbstream.mail.scan import NEWLINE, RETURN, code_of, constant, read_code, skip_spaces, start_segment, trim_spaces
from nbstream.mail.segments import ALTERNATIVE, TEXT
from nbstream.mail.text_formats import cuts_words, read_calendar, unflow
from nbstream.mail.transfer import UNENCODED, decode_in_place

_MAX_DECODINGS = 5  # encoded forwards may add up to this many times the message's size

_BOUNDARY = constant(b"boundary")
_SPAM_TYPE, _ORIGINAL = constant(b"x-spam-type"), constant(b"original")
_DIGEST, _MIXED = code_of("digest"), code_of("mixed")


@helper
def write_mail(end: int, buffers: Buffers, size: int) -> int:
    """Write the headers and text of the message in `buffers.data` to `out`, and the rest of its evidence aside.

    Parts are decoded in place, so `data` is spent afterwards.
    """
    data, multiparts = buffers.data, buffers.multiparts
    _fix_line_ends(data, end)
    budget, at, depth, messages, starts_message = _MAX_DECODINGS * end, 0, 0, 0, True
    message_start, message_depth, previous_kind = size, 0, OPAQUE
    while at < end:
        at = after_envelope(data, at, end) if starts_message else at
        head = read_head(data, at, end, starts_message, depth > 0)
        kind = kind_of_content(head, write_attachment(head, buffers), end, buffers)
        if starts_message:
            message_start, message_depth = size, depth
            size = write_headers(at, head.end, head.codec, messages > 0, buffers, size)
            messages += 1
        elif not buffers.plainly:
            subtype, number = begin_part(multiparts, depth, size)
            follows_report = depth == message_depth + 1 and previous_kind == PLAIN
            if subtype == _DIGEST and head.content_type[0] == head.content_type[1]:
                kind = MESSAGE
            elif follows_report and number == 2 and subtype == _MIXED and _is_original(data, head):
                kind, size, messages = MESSAGE, message_start, messages - 1
        if kind == MULTIPART:
            depth = _open_declared(head, buffers, depth)
        at, starts_message, previous_kind = head.body, kind == MESSAGE and budget > 0, kind
        if starts_message and head.encoding == UNENCODED:
            continue
        boundary = find_boundary(data, at, end, multiparts, depth, head.subtype if kind == MULTIPART else NO_SUBTYPE)
        if starts_message:
            budget -= boundary.content_end - at
            at = _decode_forward(data, at, boundary.content_end, head.encoding)
            continue
        # No reader shows a preamble, unless there turns out to be nothing else.
        if kind != OPAQUE and (kind != MULTIPART or boundary.closes or boundary.content_end == end):
            size = _write_content(boundary.content_end, head, kind, depth, buffers, size)
        boundary, size = _write_epilogues(boundary, end, buffers, size)
        at, depth = boundary.next_part, boundary.depth
    return size


@helper
def _fix_line_ends(data: Array, end: int) -> None:
    if find(data, 0, end, NEWLINE) == end:
        at = find(data, 0, end, RETURN)
        while at < end:
            store(data, at, NEWLINE)
            at = find(data, at, end, RETURN)


@helper
def _is_original(data: Array, head: Head) -> bool:
    """SpamAssassin replaces spam with a report on it, and attaches the original. That alone is the message."""
    return parameter_is(data, head.content_type, _SPAM_TYPE, _ORIGINAL)


@helper
def _open_declared(head: Head, buffers: Buffers, depth: int) -> int:
    length, _ = read_parameter(head.content_type, _BOUNDARY, UNKNOWN, buffers)
    if length == 0:
        return depth
    boundary = read_code(buffers.scratch, 0, trim_spaces(buffers.scratch, 0, length))
    return open_multipart(boundary, head.subtype, buffers.multiparts, depth)


@helper
def _decode_forward(data: Array, at: int, end: int, encoding: int) -> int:
    """Leave the forwarded message where its encoding was, up against what follows. Returns its start."""
    stop, footer = decode_in_place(data, at, end, encoding)
    copy(data, at, stop, data, at + footer - stop)
    return at + footer - stop


@helper
def _write_content(end: int, head: Head, kind: int, depth: int, buffers: Buffers, size: int) -> int:
    data, out, at, plainly = buffers.data, buffers.out, head.body, buffers.plainly
    codec = UNKNOWN if plainly and head.codec == UTF7 else head.codec
    stop, footer = decode_in_place(data, at, end, head.encoding)
    if head.kind == HTML and skip_spaces(data, at, stop) < stop:
        prefer_html(buffers.multiparts, depth, out)
    is_markup = kind in (HTML, SVG) or (kind != PLAIN and looks_like_html(data, at, stop))
    is_unshown = (kind in (PLAIN, UNTYPED)) and follows_html(buffers.multiparts, depth)
    size = start_segment(ALTERNATIVE if is_unshown else TEXT, out, size)
    if is_markup:
        length = write_utf8(data, at, stop, _codec_of_markup(data, at, stop, codec), buffers.scratch, 0)
        size = write_html(buffers.scratch, length, buffers, size)
    else:
        if kind == CALENDAR:
            stop = read_calendar(data, at, stop)
        elif not plainly and cuts_words(data, head.content_type):
            stop = unflow(data, at, stop)
        size = write_utf8(data, at, stop, codec, out, size)
    if footer < end:
        size = write_utf8(data, footer, end, codec, out, start_segment(TEXT, out, size))
    return size


@helper
def _codec_of_markup(data: Array, at: int, end: int, declared: int) -> int:
    if declared != UNKNOWN:
        return declared
    codec = declared_codec(data, at, min(end, at + 1024))
    # A page that could be read this far as ASCII is not in UTF-16, whatever it says. Nor do browsers heed UTF-7 there.
    return UTF8 if codec in (UTF16_LE, UTF16_BE) else UNKNOWN if codec == UTF7 else codec


@helper
def _write_epilogues(boundary: Boundary, end: int, buffers: Buffers, size: int) -> tuple[Boundary, int]:
    """Lists put their footers after a closing boundary. Returns the first boundary that does not close."""
    data, out = buffers.data, buffers.out
    while boundary.closes:
        at = boundary.next_part
        boundary = find_boundary(data, at, end, buffers.multiparts, boundary.depth, _MIXED)
        if boundary.content_end > at:
            size = write_utf8(data, at, boundary.content_end, UNKNOWN, out, start_segment(TEXT, out, size))
    return boundary, size
