"""Where each piece of markup ends, as the HTML standard's tokenizer has it."""

from nbstream.jit import Array, helper
from nbstream.jit.simd import find, finder
from nbstream.mail.html.names import look_up, name_of, read_name, skip_blanks, table_of
from nbstream.mail.scan import (
    APOSTROPHE,
    BANG,
    DASH,
    EQUALS,
    GREATER,
    LESS,
    QUESTION,
    QUOTE,
    SLASH,
    constant,
    is_letter,
    peek,
    skip_spaces,
    starts_with,
)

SCRIPT, _PLAINTEXT = name_of("script"), name_of("plaintext")
_FIRST_TAGS = table_of({"!doctype html head body": True})
_COMMENT, _DOCTYPE, _BOM = constant(b"<!--"), constant(b"<!doctype"), constant(b"\xef\xbb\xbf")
_HTML, _PUBLIC, _XHTML, _FOUR, _FOUR_01, _LOOSE, _SYSTEM = (1 << bit for bit in range(7))
_DOCTYPE_WORDS = table_of(
    {
        "html": _HTML,
        "public": _PUBLIC,
        "xhtml": _XHTML,
        "4.0": _FOUR,
        "4.01": _FOUR | _FOUR_01,
        "transitional frameset": _LOOSE,
        "http: https:": _SYSTEM,
    }
)

end_of_tag_name = finder(b" />")
_end_of_attribute_name = finder(b" />=")
_end_of_bare_value = finder(b" >")
_end_of_doctype_word = finder(b" /\"'")
_next_less, _next_quote = finder(b"<"), finder(b'"')
_next_angle = finder(b"<>")


@helper
def looks_like_html(data: Array, at: int, end: int) -> bool:
    at = skip_spaces(data, at, end)
    name = read_name(data, at + 1, end_of_tag_name(data, at + 1, end)) if peek(data, at, end) == LESS else 0
    return look_up(_FIRST_TAGS, name) != 0


@helper
def end_of_text(data: Array, at: int, end: int) -> int:
    at = _next_less(data, at, end)
    while at < end and not (is_letter(peek(data, at + 1, end)) or peek(data, at + 1, end) in (SLASH, BANG, QUESTION)):
        at = _next_less(data, at + 1, end)
    return at


@helper
def after_comment(data: Array, start: int, end: int) -> int:
    """Also after what only counts as one, such as `<?xml ?>` or `<![endif]>`."""
    at = find(data, start, end, GREATER)
    if starts_with(data, start, end, _COMMENT):
        while at < end:
            dashes = at - 1 if data[at - 1] == BANG and at > start + 6 else at
            if data[dashes - 1] == DASH and data[dashes - 2] == DASH:
                break
            at = find(data, at + 1, end, GREATER)
    return at + 1


@helper
def read_attribute(data: Array, at: int, end: int) -> tuple[int, int, int, int]:
    """Returns the index after the attribute that starts at `at`, its name, and the start and end of its value."""
    stop = _end_of_attribute_name(data, at + 1, end)
    name, at = read_name(data, at, stop), skip_spaces(data, stop, end)
    if peek(data, at, end) != EQUALS:
        return at, name, at, at
    at = skip_spaces(data, at + 1, end)
    quote = peek(data, at, end)
    if quote in (QUOTE, APOSTROPHE):
        stop = _next_quote(data, at + 1, end) if quote == QUOTE else find(data, at + 1, end, quote)
        return stop + 1, name, at + 1, stop
    stop = _end_of_bare_value(data, at, end)
    return stop, name, at, stop


@helper
def end_of_raw_text(data: Array, at: int, end: int, name: int) -> int:
    """Only its own end tag ends it, unless a script holds a comment that holds another script."""
    in_comment = in_inner_script = False
    while name != _PLAINTEXT and at < end:
        at = _next_angle(data, at, end)
        if peek(data, at, end) == GREATER and data[at - 1] == DASH and data[at - 2] == DASH:
            in_comment = in_inner_script = False
        elif peek(data, at, end) == LESS:
            closes = peek(data, at + 1, end) == SLASH
            start = at + 1 + closes
            if read_name(data, start, end_of_tag_name(data, start, min(end, start + 16))) == name:
                if closes and not in_inner_script:
                    return at
                in_inner_script = in_comment and not closes
            in_comment |= name == SCRIPT and starts_with(data, at, end, _COMMENT)
        at += 1
    return end


@helper
def has_quirks(data: Array, end: int) -> bool:
    """Whether the page lacks a modern doctype, so that a browser keeps the habits of the 1990s."""
    at = skip_blanks(data, len(_BOM) * starts_with(data, 0, end, _BOM), end)
    while peek(data, at, end) == LESS and peek(data, at + 1, end) in (BANG, QUESTION):
        stop = after_comment(data, at, end)
        if starts_with(data, at, end, _DOCTYPE):
            words = 0
            while at < stop:
                word_end = _end_of_doctype_word(data, at, stop - 1)
                at, words = word_end + 1, words | look_up(_DOCTYPE_WORDS, read_name(data, at, word_end))
            is_modern = words & _XHTML or words & (_FOUR | _LOOSE) == _FOUR or (words & _FOUR_01 and words & _SYSTEM)
            return not (words & _HTML and (is_modern or not words & _PUBLIC))
        at = skip_blanks(data, stop, end)
    return True
