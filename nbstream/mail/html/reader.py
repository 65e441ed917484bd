"""HTML to the text that a browser shows, with hidden text and link targets set aside.

A page is read from start to end, once. If a style comes after elements that it may apply to, the page is read a second
time, with all its styles known.
"""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import store, write_byte
from nbstream.mail.buffers import Buffers
from nbstream.mail.html import page as slots
from nbstream.mail.html import tags, tree
from nbstream.mail.html.appearance import HIDES_IMAGES, PARTS_NO_WORDS, TINY, hiding_of_text
from nbstream.mail.html.attributes import (
    ALT,
    DEFAULT_LINK_COLOR,
    HREF,
    IS_INERT,
    Attribute,
    apply_attribute,
    kind_of_attribute,
)
from nbstream.mail.html.declarations import simplify
from nbstream.mail.html.entities import write_text
from nbstream.mail.html.evidence import LONGEST_ATTRIBUTE, note_shown, set_address_aside, set_text_aside
from nbstream.mail.html.names import name_of, next_blank, read_name, skip_blanks
from nbstream.mail.html.page import BODY, CURRENT, HIDING, HTML, IMPLIED, IS_STALE, NEW, OWES_BREAK, PLAINLY, ROOT, TAG
from nbstream.mail.html.plain import follow_tag
from nbstream.mail.html.sheet import apply_rules, read_sheet
from nbstream.mail.html.tags import make_element, tag_of
from nbstream.mail.html.tokens import (
    SCRIPT,
    after_comment,
    end_of_raw_text,
    end_of_tag_name,
    end_of_text,
    has_quirks,
    read_attribute,
)
from nbstream.mail.html.values import INLINE
from nbstream.mail.scan import GREATER, SLASH, SPACE, byte_at, constant, is_letter, peek, starts_with

_BODY, _BREAK, _HTML, _IMAGE, _PARAGRAPH, _STYLE, _SVG = map(
    name_of, ["body", "br", "html", "img", "p", "style", "svg"]
)
_HEAD, _FRAMESET, _TEMPLATE = name_of("head"), name_of("frameset"), tags.id_of("template")
_CDATA = constant(b"<![cdata[")
_LEAST_EFFORT = 2**16


@helper
def write_html(data: Array, end: int, buffers: Buffers, start: int) -> int:
    """Read UTF-8 up to `end`. Returns the new size of `buffers.out`."""
    page = buffers.html.page
    hidden, addresses, facts = buffers.hidden.filled[0], buffers.addresses.filled[0], buffers.facts.filled[0]
    slots.clear_page(page, end)
    store(page, PLAINLY, buffers.plainly)
    store(page, slots.QUIRKS, has_quirks(data, end))
    store(page, slots.LINK_COLOR, DEFAULT_LINK_COLOR)
    make_element(page, HTML, _HTML, tag_of(_HTML))
    make_element(page, BODY, _BODY, tag_of(_BODY))
    while True:
        store(page, slots.EFFORT, _LEAST_EFFORT + end)
        size = _read_page(data, end, buffers, start)
        if page[slots.IS_REREADING] or not page[IS_STALE]:
            return size
        store(page, slots.IS_REREADING, True)
        store(page, slots.LINK_END, 0)
        store(buffers.hidden.filled, 0, hidden)
        store(buffers.addresses.filled, 0, addresses)
        store(buffers.facts.filled, 0, facts)


@helper
def _read_page(data: Array, end: int, buffers: Buffers, size: int) -> int:
    page, out = buffers.html.page, buffers.out
    tree.start_tree(page)
    at = raw_end = 0
    while at < end:
        first = skip_blanks(data, at, end)
        stop = raw_end if raw_end > at else end_of_text(data, at, end)
        if stop > (first if page[OWES_BREAK] else at):  # most text is only the indentation between blocks
            size = _write_run(data, at, first, stop, buffers, size)
        if stop >= end:
            break
        closes = data[stop + 1] == SLASH
        start = stop + 1 + closes
        if not is_letter(peek(data, start, end)):
            is_cdata = tree.is_in_drawing(page) and starts_with(data, stop, end, _CDATA)
            at = stop + len(_CDATA) if is_cdata else after_comment(data, stop, end)
            continue
        at = end_of_tag_name(data, start, end)
        name = read_name(data, start, at)
        tag = tag_of(name)
        element = _element_for(page, name, tag, closes)
        had = page[element + slots.ATTRIBUTES]
        at, is_empty = _read_attributes(data, at, end, buffers, 0 if closes else element)
        if page[PLAINLY]:
            size = write_byte(SPACE, out, size) if follow_tag(page, name, tag, closes) else size
            at = end_of_raw_text(data, at, end, name) if name in (SCRIPT, _STYLE) and not closes else at
        elif closes:
            if not tree.end_element(page, tag) and (name in (_PARAGRAPH, _BREAK) or tag & tags.TABLE_PART):
                _note_stray_break(page)
        elif element == NEW:
            at, raw_end = _start_element(data, at, end, is_empty, buffers)
        else:
            _note_style(page, page[element + slots.ATTRIBUTES] != had)
    return size


@helper
def _element_for(page: Array, name: int, tag: int, closes: bool) -> int:
    """Another html or body tag only adds attributes to the first."""
    if tag & tags.IS_PAGE and not page[PLAINLY]:
        return HTML if name == _HTML else BODY
    if page[PLAINLY] or not closes:
        make_element(page, NEW, name, 0 if page[PLAINLY] else tag)  # format 1 knew no default styles
    return NEW


@helper
def _start_element(data: Array, at: int, end: int, is_empty: bool, buffers: Buffers) -> tuple[int, int]:
    """Act on the start tag of NEW. Returns where to read on, and the end of any text that holds no markup."""
    page, spare = buffers.html
    name, tag = byte_at(page, NEW + slots.NAME), byte_at(page, NEW + TAG)
    is_drawn = name == _SVG or (tree.is_in_drawing(page) and not tag & tags.ENDS_DRAWING)
    if name in (SCRIPT, _STYLE):
        stop = at if is_drawn and is_empty else end_of_raw_text(data, at, end, name)
        is_inert = page[NEW + slots.ATTRIBUTES] & IS_INERT or tree.innermost(page, _TEMPLATE)
        if name == _STYLE and not (is_inert or page[slots.IS_REREADING]):
            rules = page[slots.RULE_COUNT]
            read_sheet(spare, simplify(data, at, stop, spare), page)
            _note_style(page, page[slots.RULE_COUNT] > rules)
        return stop, 0
    if name in (_HEAD, _FRAMESET) or (tag & tags.IN_HEAD and tag & tags.VOID):
        return at, 0
    if not tag & tags.IN_HEAD:
        _open_body(data, spare, page)
    if not _open(data, spare, page, tag):
        _note_stray_break(page)
        return at, 0
    if name == _IMAGE and not page[page[CURRENT] + HIDING] & HIDES_IMAGES:
        note_shown(data, buffers)
    if tag & tags.VOID or (is_drawn and is_empty):
        tree.close(page, page[CURRENT], 0)
    is_raw = tag & tags.RAW_TEXT and not is_drawn
    return at, end_of_raw_text(data, at, end, name) if is_raw else 0


@helper
def _read_attributes(data: Array, at: int, end: int, buffers: Buffers, element: int) -> tuple[int, bool]:
    """Returns the index after the tag, and whether it ends with a slash. An end tag has no element."""
    page, spare = buffers.html
    has_slash = False
    while at < end and data[at] != GREATER:
        has_slash = data[at] == SLASH
        if has_slash or data[at] <= SPACE:
            at += 1
            continue
        at, name, start, stop = read_attribute(data, at, end)
        kind = kind_of_attribute(name)
        if kind == ALT:
            set_text_aside(data, start, stop, LONGEST_ATTRIBUTE, buffers)
        elif 0 < kind < ALT:
            set_address_aside(data, start, stop, kind == HREF, buffers)
        if kind and element:
            apply_attribute(data, Attribute(kind, name, start, stop), spare, page, element)
    return at + 1, has_slash


@helper
def _open(data: Array, spare: Array, page: Array, tag: int) -> bool:
    """Open the element NEW, and any that it implies. Returns whether its tag means anything here."""
    while True:
        implied = tree.make_way(page, tag)
        if implied == tree.IGNORED:
            return False
        if implied:
            make_element(page, IMPLIED, implied, tag_of(implied))
        _open_styled(data, spare, page, IMPLIED if implied else NEW)
        if not implied:
            return True


@helper
def _open_body(data: Array, spare: Array, page: Array) -> None:
    """It opens with the first content, so that the styles in the head need no second reading."""
    if page[CURRENT] == ROOT:
        _open_styled(data, spare, page, HTML)
        _open_styled(data, spare, page, BODY)


@helper
def _open_styled(data: Array, spare: Array, page: Array, element: int) -> None:
    apply_rules(data, spare, page, element)
    tree.open_element(page, element)


@helper
def _note_style(page: Array, is_new: bool) -> None:
    if is_new and page[CURRENT] != ROOT:
        store(page, IS_STALE, True)


@helper
def _note_stray_break(page: Array) -> None:
    if not page[page[CURRENT] + HIDING] & PARTS_NO_WORDS:
        store(page, OWES_BREAK, True)


@helper
def _write_run(data: Array, at: int, first: int, end: int, buffers: Buffers, size: int) -> int:
    """Write the text between two tags, or set it aside. It is blank up to `first`."""
    (page, spare), out = buffers.html, buffers.out
    if first < end and not page[PLAINLY]:
        _open_body(data, spare, page)
        if not page[page[CURRENT] + TAG] & tags.RAW_TEXT:
            tree.reopen(page)
    frame = tree.container(page)
    hiding = hiding_of_text(page, frame, end - first)
    if hiding and first < end:
        set_text_aside(data, at, end, end, buffers)
    if page[PLAINLY]:
        return size if hiding else write_text(data, at, end, out, size)
    if hiding or first == end:
        if hiding & TINY:  # a block sets its font size to 0 to close the gaps between children that stand apart anyway
            is_gap = first == end and page[frame + slots.LAYOUT] > INLINE
        else:  # unseen text that keeps its room reads as a space if it holds one, or is no wider; the rest is salt
            is_gap = first == end or end - at == 1 or next_blank(data, at, end) < end
        if is_gap and not hiding & PARTS_NO_WORDS:
            store(page, OWES_BREAK, True)
        return size
    if page[OWES_BREAK] or first > at:
        size = write_byte(SPACE, out, size)
        store(page, OWES_BREAK, False)
    note_shown(data, buffers)
    return write_text(data, first, end, out, size)
