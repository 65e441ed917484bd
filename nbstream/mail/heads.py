"""The block of headers before a message or a part, and what it says of the content after it."""

from typing import NamedTuple

from nbstream.jit import Array, helper
from nbstream.jit.simd import find
from nbstream.mail.header_text import declared_codec
from nbstream.mail.headers import NO_NAME, end_of_header, read_header
from nbstream.mail.scan import (
    DASH,
    EQUALS,
    GREATER,
    NEWLINE,
    QUOTE,
    SEMICOLON,
    SLASH,
    SPACE,
    byte_at,
    code_of,
    codes_of,
    constant,
    lower,
    peek,
    position,
    read_code,
    skip_spaces,
    starts_with,
    trim_spaces,
)
from nbstream.mail.transfer import BASE64, QUOTED, UNENCODED

PLAIN, HTML, UNTYPED, MULTIPART, MESSAGE, OPAQUE, SVG, CALENDAR = range(8)

_TYPE, _ENCODING = code_of("content-type"), code_of("content-transfer-encoding")
_DISPOSITION = code_of("content-disposition")
_FIRST_WORDS_OF_HEADERS = codes_of("from to cc subject date received return message reply mime content list x")
_BOM, _MBOX_FROM = constant(b"\xef\xbb\xbf"), constant(b"from ")
_BASE, _QUOTED = constant(b"base"), constant(b"quoted")
_TEXT_TYPE, _MULTIPART_TYPE, _MESSAGE_TYPE = code_of("text"), code_of("multipart"), code_of("message")
_HTML_SUBTYPE, _PLAIN_SUBTYPE = constant(b"html"), constant(b"plain")
_RFC822_SUBTYPE, _GLOBAL_SUBTYPE = constant(b"rfc822"), constant(b"global")
_SMALL_C = ord("c")


class Head(NamedTuple):
    end: int
    body: int
    kind: int  # as declared, which is never SVG or CALENDAR
    subtype: int  # the code of its name
    encoding: int
    codec: int
    content_type: tuple[int, int]
    disposition: tuple[int, int]


@helper
def after_envelope(data: Array, at: int, end: int) -> int:
    """Step over a byte order mark, blank lines and an mbox's "From " line."""
    at = skip_spaces(data, at + 3 if starts_with(data, at, end, _BOM) else at, end)
    if starts_with(data, at + (peek(data, at, end) == GREATER), end, _MBOX_FROM):
        next_line = min(end, find(data, at, end, NEWLINE) + 1)
        if read_header(data, at, end)[0] == NO_NAME and read_header(data, next_line, end)[0] != NO_NAME:
            return next_line
    return at


@helper
def read_head(data: Array, start: int, end: int, starts_message: bool, is_in_multipart: bool) -> Head:
    """A message's headers run to a blank line, a part's to a line that is none. Both may be missing.

    Neither runs past a line that could be a boundary. What turns out to be no head is thus part of one
    piece of content, and is read once more, never once for each later part.
    """
    content_type = disposition = (start, start)
    at, encoding, has_headers = start, UNENCODED, False
    while at < end and not (is_in_multipart and byte_at(data, at) == DASH and peek(data, at + 1, end) == DASH):
        follows_type = content_type[1] == at - 1
        if starts_message and has_headers and not follows_type and SPACE < lower(byte_at(data, at)) != _SMALL_C:
            at = min(end, end_of_header(data, at, end) + 1)  # it can be no Content- header
            continue
        name, name_end, value, stop = read_header(data, at, end)
        if name == NO_NAME:
            is_stray_parameter = follows_type and _is_parameter(data, at, stop)
            if trim_spaces(data, at, stop) == at or not (starts_message or is_stray_parameter):
                break
            content_type = (content_type[0], stop) if is_stray_parameter else content_type
        elif name == _TYPE:
            content_type = (value, stop)
        elif name == _DISPOSITION:
            disposition = (value, stop)
        elif name == _ENCODING:
            value = _after_quote(data, value, stop)
            is_base64, is_quoted = starts_with(data, value, stop, _BASE), starts_with(data, value, stop, _QUOTED)
            encoding = BASE64 if is_base64 else QUOTED if is_quoted else UNENCODED
        has_headers = has_headers or is_mail_header(data, at, name_end)
        at = min(end, stop + 1)
    at = at if has_headers else start
    line_end = find(data, at, end, NEWLINE)
    body = min(end, line_end + 1) if trim_spaces(data, at, line_end) == at else at
    kind, subtype = _read_type(data, content_type[0], content_type[1])
    codec = declared_codec(data, content_type[0], content_type[1])
    return Head(at, body, kind, subtype, encoding, codec, content_type, disposition)


@helper
def is_mail_header(data: Array, at: int, name_end: int) -> bool:
    """Whether a name shows that headers stand here, and not text such as "Note: ..."."""
    return position(_FIRST_WORDS_OF_HEADERS, read_code(data, at, find(data, at, name_end, DASH))) >= 0


@helper
def _is_parameter(data: Array, at: int, end: int) -> bool:
    """Whether a line is a "name=value" whose sender forgot to indent it."""
    equals = find(data, at, end, EQUALS)
    return at < equals < min(end - 2, at + 12) and find(data, at, equals, SPACE) == equals and byte_at(data, at) >= 65


@helper
def _after_quote(data: Array, at: int, end: int) -> int:
    at = skip_spaces(data, at, end)
    return at + 1 if peek(data, at, end) == QUOTE else at


@helper
def _read_type(data: Array, at: int, end: int) -> tuple[int, int]:
    at = _after_quote(data, at, end)
    slash = find(data, at, min(end, at + 16), SLASH)
    if peek(data, slash, end) != SLASH:
        return UNTYPED, NO_NAME
    main_type = read_code(data, at, trim_spaces(data, at, slash))
    start = stop = skip_spaces(data, slash + 1, end)
    while peek(data, stop, end) > QUOTE and byte_at(data, stop) != SEMICOLON:
        stop += 1
    kind = MULTIPART if main_type == _MULTIPART_TYPE else OPAQUE
    if main_type == _TEXT_TYPE:
        is_html = starts_with(data, start, stop, _HTML_SUBTYPE)
        kind = HTML if is_html else PLAIN if starts_with(data, start, stop, _PLAIN_SUBTYPE) else UNTYPED
    elif main_type == _MESSAGE_TYPE:
        is_whole = starts_with(data, start, stop, _RFC822_SUBTYPE) or starts_with(data, start, stop, _GLOBAL_SUBTYPE)
        kind = MESSAGE if is_whole else PLAIN
    return kind, read_code(data, start, stop)
