"""The multiparts that are open at a point in a message: their boundaries, and which of their parts are shown.

They are rows of numbers in one array, the outermost first. `depth` is how many are open.
"""

from typing import NamedTuple

from nbstream.jit import Array, helper
from nbstream.jit.buffers import store
from nbstream.jit.simd import find, sequence_finder
from nbstream.mail.scan import (
    DASH,
    NEWLINE,
    byte_at,
    code_of,
    constant,
    extend_code,
    peek,
    read_code,
    starts_with,
    trim_spaces,
)
from nbstream.mail.segments import ALTERNATIVE, MARKER, TEXT

MAX_DEPTH = 64  # deeper parts are still found, by the look of their first line
# A row: the codes of the boundary and subtype, how many parts have begun, where the text of the last part and
# of the part that is shown starts, and whether that one holds HTML.
_BOUNDARY, _SUBTYPE, _PARTS, _PART_START, _SHOWN_START, _HAS_HTML, ROW = range(7)
NO_SUBTYPE = -1

_ALTERNATIVE, _CONTENT = code_of("alternative"), constant(b"content-")
_next_break_and_dashes = sequence_finder(b"\n--")


class Boundary(NamedTuple):
    content_end: int
    next_part: int
    closes: bool
    depth: int  # after it


@helper
def open_multipart(boundary: int, subtype: int, multiparts: Array, depth: int) -> int:
    row = ROW * min(depth, MAX_DEPTH - 1)
    for column in range(ROW):
        store(multiparts, row + column, boundary if column == _BOUNDARY else subtype if column == _SUBTYPE else 0)
    return row // ROW + 1


@helper
def find_boundary(data: Array, start: int, end: int, multiparts: Array, depth: int, adopted: int) -> Boundary:
    """Any open boundary ends a part, so none needs closing.

    A line that is plainly a boundary, although no header declared it, opens a multipart of the subtype `adopted`.
    """
    at = _next_dashed_line(data, start, end) if depth or adopted != NO_SUBTYPE else end
    while at < end:
        line_end = find(data, at, end, NEWLINE)
        after = min(end, line_end + 1)
        line, content_end = read_code(data, at + 2, trim_spaces(data, at + 2, line_end)), max(start, at - 1)
        for level in range(depth - 1, -1, -1):
            boundary = byte_at(multiparts, ROW * level + _BOUNDARY)
            if line == boundary:
                return Boundary(content_end, after, False, level + 1)
            if line == extend_code(extend_code(boundary, DASH), DASH):
                return Boundary(content_end, after, True, level)
        if adopted != NO_SUBTYPE and starts_with(data, after, end, _CONTENT):
            return Boundary(content_end, after, False, open_multipart(line, adopted, multiparts, depth))
        at = _next_dashed_line(data, after, end)
    return Boundary(end, end, False, depth)


@helper
def _next_dashed_line(data: Array, at: int, end: int) -> int:
    """The first that starts with two dashes. A line starts at `at`."""
    if peek(data, at, end) == DASH and peek(data, at + 1, end) == DASH:
        return at
    return min(end, _next_break_and_dashes(data, at, end) + 1)


@helper
def begin_part(multiparts: Array, depth: int, size: int) -> tuple[int, int]:
    """Note that a part's text starts at `size`. Returns its multipart's subtype, and its number there, from 1."""
    row = ROW * (depth - 1)
    number = byte_at(multiparts, row + _PARTS) + 1
    store(multiparts, row + _PARTS, number)
    store(multiparts, row + _PART_START, size)
    if number == 1:
        store(multiparts, row + _SHOWN_START, size)
    return byte_at(multiparts, row + _SUBTYPE), number


@helper
def prefer_html(multiparts: Array, depth: int, out: Array) -> None:
    """A mail reader shows the HTML that comes now, and so not the alternatives that came before it."""
    for row in range(0, ROW * depth, ROW):
        if byte_at(multiparts, row + _SUBTYPE) == _ALTERNATIVE and byte_at(multiparts, row + _PARTS):
            end = byte_at(multiparts, row + _PART_START)
            at = find(out, byte_at(multiparts, row + _SHOWN_START), end, MARKER)
            while at < end:
                if byte_at(out, at + 1) == TEXT:
                    store(out, at + 1, ALTERNATIVE)
                at = find(out, at + 1, end, MARKER)
            store(multiparts, row + _SHOWN_START, end)
            store(multiparts, row + _HAS_HTML, 1)


@helper
def follows_html(multiparts: Array, depth: int) -> bool:
    """Whether the part that comes now is an alternative to HTML that came before it."""
    is_alternative = False
    for row in range(0, ROW * depth, ROW):
        is_later = byte_at(multiparts, row + _PART_START) > byte_at(multiparts, row + _SHOWN_START)
        is_alternative |= is_later and byte_at(multiparts, row + _HAS_HTML) == 1
    return is_alternative
