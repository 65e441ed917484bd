"""Style sheets: their rules are filed by selector, so that an element finds its own in a few steps, however many.

A key is a simple selector: `*`, a tag, a class, an id, or a tag with a class or id. All the rules for one key are
merged into one block. A longer selector is filed under its last key, with the rest as conditions on the element, its
parent and its ancestors. Rules with other kinds of selector are left out.
"""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import store
from nbstream.jit.simd import find, finder
from nbstream.mail.html.declarations import ESCAPED, cascade, read_declarations
from nbstream.mail.html.entities import write_text
from nbstream.mail.html.media import AT_RULES, applies
from nbstream.mail.html.names import ANY_CASE, digest, look_up, name_of, next_blank, read_name, skip_blanks, table_of
from nbstream.mail.html.page import (
    BLOCK_SIZE,
    CLASS_END,
    CLASS_START,
    CONDITION_COUNT,
    CONDITIONS,
    CURRENT,
    EFFORT,
    ID_END,
    ID_START,
    INHERITED_CONDITIONS,
    NAME,
    PARSED,
    QUIRKS,
    RULE_COUNT,
    add,
    add_record,
    allocate,
    find_record,
)
from nbstream.mail.html.values import FIRST_RULE, HINT, SPECIFICITY
from nbstream.mail.scan import AT, COLON, DOT, GREATER, HASH, SEMICOLON, SPACE, STAR, byte_at, peek, trim_spaces

# A key's record and a longer selector's are blocks, followed by these.
_NEXT_RULE, _BIT, _KEY_SIZE = range(BLOCK_SIZE, BLOCK_SIZE + 3)
_OF_ELEMENT, _OF_PARENT, _OF_ANCESTORS, _RULE_SIZE = range(_BIT, _BIT + 4)
_MAX_CONDITIONS, _LAST_IN_ORDER = 63, 2**17 - 3
_TAG, _CLASS, _ID = 1, 8, 64  # their specificity
_MAX_SPECIFICITY = 255
_EVERY = name_of("*")
_ALWAYS_ESCAPED = int.from_bytes(8 * bytes([ESCAPED]), signed=True)
_PSEUDO_CLASSES = table_of({"link any-link": name_of("a"), "root": name_of("html")})
_MARKUP = table_of({"<!-- --> <![cdata[ ]]> }": True})  # which may stand between rules
_OPEN, _CLOSE, _COMMA = b"{},"

_next_brace = finder(b"{}")
_end_of_prelude = finder(b"{;")
_end_of_word = finder(b" {};(.#")
_end_of_name = finder(b" .#:>[(+~")


@helper
def read_sheet(css: Array, end: int, page: Array) -> None:
    """File the rules of simplified CSS."""
    at = skip_blanks(css, 0, end)
    while at < end:
        word_end = _end_of_word(css, at + 1, end) if css[at] != _CLOSE else at + 1
        word, is_at_rule = read_name(css, at, word_end), css[at] == AT
        if look_up(_MARKUP, word):
            at = skip_blanks(css, word_end, end)
            continue
        stop = _end_of_prelude(css, at, end) if is_at_rule else find(css, at, end, _OPEN)
        if peek(css, stop, end) != SEMICOLON and not (look_up(AT_RULES, word) and applies(css, word_end, stop, word)):
            start, depth = stop, 1
            while depth and stop < end:
                stop = _next_brace(css, stop + 1, end)
                depth += 1 if peek(css, stop, end) == _OPEN else -1
            if not is_at_rule and read_declarations(css, start + 1, stop, page):
                add(page, RULE_COUNT, 1)
                while at < start:
                    comma = _end_of_selector(css, at, start)
                    _file_selector(css, skip_blanks(css, at, comma), trim_spaces(css, at, comma), page)
                    at = comma + 1
        at = skip_blanks(css, stop + 1, end)


@helper
def _end_of_selector(css: Array, at: int, end: int) -> int:
    depth = 0
    while at < end and (depth or css[at] != _COMMA):
        at, depth = at + 1, depth + (byte_at(css, at) == ord("(")) - (byte_at(css, at) == ord(")"))
    return at


@helper
def _file_selector(css: Array, at: int, end: int, page: Array) -> None:
    """File the block PARSED under one selector."""
    key = tag = specificity = of_element = of_parent = of_ancestors = 0
    while at < end:
        sign = byte_at(css, at)
        if sign <= SPACE or sign == GREATER:
            at = skip_blanks(css, at, end)
            of_element, of_ancestors, of_parent = of_element | _condition(page, key), of_ancestors | of_parent, 0
            if css[at] == GREATER:
                at, of_parent = skip_blanks(css, at + 1, end), of_element
            key, tag, of_element, of_ancestors = 0, 0, 0, of_ancestors | of_element
            continue
        stop = _end_of_name(css, at + 1, end)
        if sign in (DOT, HASH):
            of_element |= 0 if key in (0, tag) else _condition(page, key)
            key = _key(css, at + 1, stop, sign, page) ^ tag
            specificity += _CLASS if sign == DOT else _ID
        elif sign == COLON:
            implied = look_up(_PSEUDO_CLASSES, read_name(css, at + 1, stop))
            if implied == 0:
                return
            of_element |= 0 if key == 0 or tag == implied else _condition(page, implied)
            key, specificity = key or implied, specificity + _CLASS
        elif key == 0 and _end_of_name(css, at, end) > at:
            key = read_name(css, at, stop)
            tag, specificity = (0, specificity) if sign == STAR else (key, specificity + _TAG)
        else:
            return
        at = stop
    if key == 0 or (of_element | of_ancestors) < 0:
        return
    record = _key_record(page, key)
    if record and of_element | of_ancestors:
        head, record = record, allocate(page, _RULE_SIZE)
        if record:
            store(page, record + _OF_ELEMENT, of_element)
            store(page, record + _OF_PARENT, of_parent)
            store(page, record + _OF_ANCESTORS, of_ancestors)
            store(page, record + _NEXT_RULE, page[head + _NEXT_RULE])
            store(page, head + _NEXT_RULE, record)
    if record:
        order = FIRST_RULE + HINT * min(page[RULE_COUNT], _LAST_IN_ORDER)
        cascade(page, PARSED, SPECIFICITY * min(specificity, _MAX_SPECIFICITY) + order, record)


@helper
def _key(data: Array, at: int, end: int, sign: int, page: Array) -> int:
    return digest(data, at, end, _ALWAYS_ESCAPED | (ANY_CASE if page[QUIRKS] else 0)) ^ sign


@helper
def _key_record(page: Array, key: int) -> int:
    return find_record(page, key) or add_record(page, key, _KEY_SIZE)


@helper
def _condition(page: Array, key: int) -> int:
    """The bit that elements get which match a key. It is negative if there is none left."""
    record = _key_record(page, key) if key else 0
    if record and page[record + _BIT] == 0 and page[CONDITION_COUNT] < _MAX_CONDITIONS:
        store(page, record + _BIT, 1 << page[CONDITION_COUNT])
        add(page, CONDITION_COUNT, 1)
    return (byte_at(page, record + _BIT) if record else 0) or -1


@helper
def apply_rules(data: Array, spare: Array, page: Array, element: int) -> None:
    """Give an element the declarations of its rules. It is about to open inside the current one."""
    if page[RULE_COUNT] == 0:
        return
    tag = page[element + NAME]
    id_key = end = 0
    if page[element + ID_END]:
        id_key = _key(
            spare, 0, write_text(data, page[element + ID_START], page[element + ID_END], spare, 0), HASH, page
        )
    if page[element + CLASS_END]:
        end = write_text(data, page[element + CLASS_START], page[element + CLASS_END], spare, 0)
    # Longer selectors take a second round, when all that the element matches is known.
    has_longer = False
    for is_second in (False, True):
        key, at = _EVERY, -1
        while True:
            has_longer |= _apply_key(page, key, element, is_second)
            has_longer |= _apply_key(page, tag if key == _EVERY else key ^ tag, element, is_second)
            if key == _EVERY and id_key:
                key = id_key
                continue
            start = skip_blanks(spare, at + 1, end)
            if start == end:
                break
            at = next_blank(spare, start, end)
            key = _key(spare, start, at, DOT, page)
        if not has_longer:
            break


@helper
def _apply_key(page: Array, key: int, element: int, is_second: bool) -> bool:
    """Returns whether the key has longer selectors."""
    record = find_record(page, key)
    if record == 0:
        return False
    rule, parent = byte_at(page, record + _NEXT_RULE), page[CURRENT]
    if not is_second:
        cascade(page, record, 0, element)
        store(page, element + CONDITIONS, page[element + CONDITIONS] | page[record + _BIT])
        return rule != 0
    while rule and page[EFFORT] > 0:
        unmet = page[rule + _OF_ELEMENT] & ~page[element + CONDITIONS]
        unmet |= page[rule + _OF_PARENT] & ~page[parent + CONDITIONS]
        unmet |= page[rule + _OF_ANCESTORS] & ~page[parent + INHERITED_CONDITIONS]
        if not unmet:
            cascade(page, rule, 0, element)
        add(page, EFFORT, -1 if unmet else -8)
        rule = page[rule + _NEXT_RULE]
    return True
