"""CSS as text, and the declarations between its braces or in a `style` attribute."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, store, window, write_byte
from nbstream.jit.simd import find, finder
from nbstream.mail.html import page as block
from nbstream.mail.html import values as syntax
from nbstream.mail.html.names import look_up, name_of, read_name, skip_blanks, table_of
from nbstream.mail.html.page import BLOCK_SIZE, PARSED, PLAINLY, QUIRKS, clear
from nbstream.mail.html.values import AS_DEFAULT, GIVEN, IMPORTANT, declaration, kind_of, number_of, read_value
from nbstream.mail.scan import (
    BANG,
    COLON,
    NEWLINE,
    SEMICOLON,
    SLASH,
    SPACE,
    STAR,
    byte_at,
    hex_value,
    is_letter,
    peek,
    skip_spaces,
    trim_spaces,
    write_character,
)

ESCAPED = 0x80  # is set in an escaped character that would otherwise mean something, as in the class "sm\:block"

# Which of a declaration's values is meant.
_FIRST, _FIRST_VALID, _ANY_OR_DEFAULT, _LEFT_SIDE, _OPPOSITE = range(1, 6)
_MEANING_BITS = 12


def _means(slot: int, takes: int, which: int = _FIRST) -> int:
    return which << 9 | takes << 5 | slot


_PROPERTIES = table_of(
    {
        "display": _means(block.DISPLAY, syntax.DISPLAYS),
        "visibility": _means(block.VISIBILITY, syntax.VISIBILITIES),
        "opacity": _means(block.OPACITY, syntax.FRACTION),
        "font-size": _means(block.FONT_SIZE, syntax.FONT_LENGTH),
        "font": _means(block.FONT_SIZE, syntax.FONT_LENGTH, _FIRST_VALID),
        "color -webkit-text-fill-color": _means(block.COLOR, syntax.PAINT),
        "background-clip -webkit-background-clip": _means(block.COLOR, syntax.BACKGROUND_CLIPS),
        "background-color": _means(block.BACKGROUND, syntax.BACKDROP),
        "background-image": _means(block.PICTURE, syntax.IMAGE),
        "background": _means(block.BACKGROUND, syntax.BACKDROP, _ANY_OR_DEFAULT) << _MEANING_BITS
        | _means(block.PICTURE, syntax.IMAGE, _ANY_OR_DEFAULT),
        "overflow overflow-x overflow-y": _means(block.OVERFLOW, syntax.OVERFLOWS),
        "height": _means(block.HEIGHT, syntax.LENGTH),
        "max-height": _means(block.MAX_HEIGHT, syntax.LENGTH),
        "min-height padding-bottom": _means(block.MIN_HEIGHT, syntax.LENGTH),  # text overflows into padding
        "width": _means(block.WIDTH, syntax.LENGTH),
        "max-width": _means(block.MAX_WIDTH, syntax.LENGTH),
        "min-width": _means(block.MIN_WIDTH, syntax.LENGTH),
        "position": _means(block.POSITION, syntax.POSITIONS),
        "float": _means(block.FLOAT, syntax.FLOATS),
        "left": _means(block.LEFT, syntax.LENGTH),
        "right": _means(block.LEFT, syntax.LENGTH, _OPPOSITE),
        "top": _means(block.TOP, syntax.LENGTH),
        "bottom": _means(block.TOP, syntax.LENGTH, _OPPOSITE),
        "margin-left": _means(block.MARGIN_LEFT, syntax.LENGTH),
        "margin-top": _means(block.MARGIN_TOP, syntax.LENGTH),
        "margin": _means(block.MARGIN_LEFT, syntax.LENGTH, _LEFT_SIDE) << _MEANING_BITS
        | _means(block.MARGIN_TOP, syntax.LENGTH),
        "text-indent": _means(block.TEXT_INDENT, syntax.LENGTH),
        "clip": _means(block.CLIP, syntax.SHAPE),
        "clip-path -webkit-clip-path content-visibility filter": _means(block.CLIP_PATH, syntax.SHAPE),
        "transform -webkit-transform": _means(block.TRANSFORM, syntax.SHAPE),
    }
)
_IMPORTANT, _URL = name_of("important"), name_of("url")
_OPEN, _CLOSE, _BACKSLASH, _BLANK = b"()\\_"

_next_to_simplify = finder(b"\"'/\\(")
_end_of_name = finder(b" :;")
_end_of_value = finder(b";!")


@helper
def simplify(css: Array, at: int, end: int, out: Array) -> int:
    """Copy CSS without comments, escapes, or the content of strings and addresses. Returns the size of the copy.

    In the copy, every semicolon and brace means what it seems to. `out` may be `css`.
    """
    size = 0
    while True:
        stop = _next_to_simplify(css, at, end)
        size = copy(css, at, stop, out, size)
        if stop >= end:
            return size
        byte, at = byte_at(css, stop), stop + 1
        if byte == _BACKSLASH:
            at, size = _write_escape(css, at, end, out, size)
            continue
        if byte == _OPEN:
            is_address = size >= 3 and read_name(out, size - 3, size) == _URL
            if is_address and peek(css, skip_spaces(css, at, end), end) not in (ord('"'), ord("'")):
                at = find(css, at, end, _CLOSE)
        elif byte != SLASH:
            while at < end and css[at] != byte and css[at] != NEWLINE:
                at += 2 if css[at] == _BACKSLASH else 1
            at, byte = at + 1, _BLANK
        elif peek(css, at, end) == STAR:
            at = find(css, at + 2, end, SLASH)
            while at < end and css[at - 1] != STAR:
                at = find(css, at + 1, end, SLASH)
            at, byte = at + 1, SPACE
        size = write_byte(byte, out, size)


@helper
def _write_escape(css: Array, start: int, end: int, out: Array, size: int) -> tuple[int, int]:
    at, character = start, 0
    while at < start + 6 and hex_value(peek(css, at, end)) >= 0:
        at, character = at + 1, character << 4 | hex_value(byte_at(css, at))
    if at == start:
        return at + 1, write_byte(_as_name(peek(css, at, end)), out, size)
    at += peek(css, at, end) == SPACE
    return at, write_byte(_as_name(character), out, size) if character < 0x80 else write_character(character, out, size)


@helper
def _as_name(byte: int) -> int:
    return byte if is_letter(byte) or byte == ord("-") else byte & 0xFF | ESCAPED


@helper
def read_declarations(css: Array, at: int, end: int, page: Array) -> bool:
    """Fill the block PARSED from simplified CSS. Returns whether it declares anything."""
    clear(page, PARSED, BLOCK_SIZE)
    declares = False
    while at < end:
        at = skip_blanks(css, at, end)
        stop = _end_of_name(css, at, end)
        name, colon = read_name(css, at, stop), skip_spaces(css, stop, end)
        # Format 1 took all up to a colon for a name, and so lost the declaration after each `&quot;`.
        at = _end_of_value(css, find(css, colon, end, COLON) if page[PLAINLY] else colon, end)
        stop, priority = at, 0
        if peek(css, at, end) == BANG:
            at = find(css, at, end, SEMICOLON)
            word = skip_spaces(css, stop + 1, at)
            priority = IMPORTANT if read_name(css, word, trim_spaces(css, word, at)) == _IMPORTANT else -1
        if priority >= 0 and peek(css, colon, end) == COLON:
            declares |= declare(css, colon + 1, stop, name, priority, page, PARSED)
        at += 1
    return declares


@helper
def declare(css: Array, at: int, end: int, name: int, priority: int, page: Array, target: int) -> bool:
    """Give a block the value of the named property. Returns whether that is one that matters."""
    meanings = look_up(_PROPERTIES, name)
    matters = meanings != 0
    while meanings:
        slot = target + (meanings & 31)
        value = _pick_value(css, at, end, meanings >> 5 & 15, meanings >> 9 & 7, page[QUIRKS] != 0)
        if value and page[slot] & IMPORTANT <= (value | priority) & IMPORTANT:
            store(page, slot, value | priority)
        meanings >>= _MEANING_BITS
    return matters


@helper
def _pick_value(css: Array, at: int, end: int, takes: int, which: int, quirks: bool) -> int:
    at, picked, count = skip_spaces(css, at, end), 0, 0
    while at < end and (picked == 0 or which == _LEFT_SIDE):
        # Only a margin, of the shorthands, forgives a missing unit.
        at, value = read_value(css, at, end, takes, quirks and which not in (_FIRST_VALID, _ANY_OR_DEFAULT))
        picked, count = picked if which == _LEFT_SIDE and count == 2 else value, count + 1
        if which in (_FIRST, _OPPOSITE):
            break
    if which == _FIRST_VALID and at >= end and kind_of(picked) == GIVEN:
        return 0  # a font must name its family
    if which == _OPPOSITE:
        return declaration(GIVEN, -number_of(picked)) if kind_of(picked) == GIVEN and number_of(picked) else 0
    return AS_DEFAULT if which == _ANY_OR_DEFAULT and picked == 0 else picked


@helper
def cascade(page: Array, source: int, priority: int, target: int) -> None:
    """Add one block's declarations to another's, where they win."""
    new, old = window(page, source, BLOCK_SIZE), window(page, target, BLOCK_SIZE)
    for slot in range(BLOCK_SIZE):
        store(old, slot, max(old[slot], new[slot] | priority if new[slot] else 0))
