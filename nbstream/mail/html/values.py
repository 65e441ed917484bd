"""The values of CSS properties.

A declaration is one integer: a priority, above a number, above the number's kind. So the cascade is `max`. No
declaration is 0, which stands for none, or for a value that is invalid.
"""

import webcolors

from nbstream.jit import Array, helper
from nbstream.jit.simd import find, finder
from nbstream.mail.html.names import look_up, make_table, name_of, read_name, table_of
from nbstream.mail.scan import DASH, DOT, HASH, PERCENT, byte_at, hex_value, is_digit, peek, skip_spaces

DEFAULT = 0  # as if nothing were declared: inherited, automatic or absent
GIVEN = 1
RELATIVE = 2  # a factor of the parent's font size; the colour of the text, for a background; or the body's colour
UNKNOWN = 3  # such as a variable, and so taken to hide nothing
_KIND, _NUMBER, _BIAS = 3, 2**34 - 1, 2**33
HINT, FIRST_RULE, SPECIFICITY, INLINE_STYLE, IMPORTANT = 2**36, 2**37, 2**53, 2**61, 2**62

ONE = 256  # numbers are fixed-point: this is one pixel, or a factor of one
SCREEN_WIDTH, MEDIUM_FONT = 1024, 16
BLACK, WHITE = 0x000000FF, 0xFFFFFFFF  # red, green, blue and alpha

NONE, INLINE, INLINE_BLOCK, BLOCK, FLEX, TABLE = range(6)  # layouts
STATIC, SHIFTED, ABSOLUTE = range(3)  # positions

# Which values a property takes.
(
    LENGTH, FONT_LENGTH, FRACTION, PAINT, BACKDROP, IMAGE, SHAPE,
    DISPLAYS, VISIBILITIES, OVERFLOWS, POSITIONS, FLOATS, BACKGROUND_CLIPS,
) = range(13)  # fmt: skip


@helper
def declaration(kind: int, number: int) -> int:
    return (number + _BIAS) << 2 | kind


@helper
def kind_of(declared: int) -> int:
    return declared & _KIND


@helper
def number_of(declared: int) -> int:
    return (declared >> 2 & _NUMBER) - _BIAS


@helper
def given(page: Array, index: int, default: int) -> int:
    declared = byte_at(page, index)
    return number_of(declared) if declared & _KIND == GIVEN else default


def _given(numbers: dict[str, int]) -> dict[str, int]:
    return {names: declaration(GIVEN, number) for names, number in numbers.items()}


AS_DEFAULT, _UNKNOWN = declaration(DEFAULT, 0), declaration(UNKNOWN, 0)
_COLORS = _given({name: int(webcolors.name_to_hex(name)[1:] + "ff", 16) for name in webcolors.names()})
_COLORS |= _given({"transparent": 0, "window canvas": WHITE, "windowtext canvastext": BLACK})
_KEYWORDS_BY_SYNTAX = {
    LENGTH: {"auto none min-content max-content fit-content": AS_DEFAULT},
    FONT_LENGTH: {
        "initial xx-small x-small small medium large x-large xx-large xxx-large": _UNKNOWN,
        "smaller": declaration(RELATIVE, ONE * 5 // 6),
        "larger": declaration(RELATIVE, ONE * 6 // 5),
    },
    FRACTION: {},
    PAINT: _COLORS | {"currentcolor": AS_DEFAULT, "initial": declaration(GIVEN, BLACK)},
    BACKDROP: _COLORS | {"currentcolor": declaration(RELATIVE, 0)},
    IMAGE: {"none": AS_DEFAULT},
    SHAPE: {"none auto visible": AS_DEFAULT, "hidden": declaration(GIVEN, True)},
    DISPLAYS: _given(
        {
            "none table-column table-column-group": NONE,
            "inline contents ruby": INLINE,
            "inline-block inline-table": INLINE_BLOCK,
            "block list-item flow-root table-caption": BLOCK,
            "flex grid inline-flex inline-grid -webkit-box -webkit-flex": FLEX,
            "table table-row table-cell table-row-group table-header-group table-footer-group": TABLE,
        }
    ),
    VISIBILITIES: _given({"hidden collapse": False, "visible initial": True}),
    OVERFLOWS: _given({"hidden clip auto scroll": True, "visible": False}),
    POSITIONS: _given({"static sticky": STATIC, "relative": SHIFTED, "absolute fixed": ABSOLUTE}),
    FLOATS: _given({"left right": True, "none": False}),
    # Letters that are cut out of a background have its colours, whatever their own.
    BACKGROUND_CLIPS: {"text": _UNKNOWN + IMPORTANT},
}
_EVERYWHERE = {"inherit initial unset revert": AS_DEFAULT}
_KEYWORDS = make_table(
    {
        name_of(name) ^ syntax: value
        for syntax, keywords in _KEYWORDS_BY_SYNTAX.items()
        for names, value in (keywords if syntax == BACKGROUND_CLIPS else _EVERYWHERE | keywords).items()
        for name in names.split()
    }
)
_NAMED_COLORS = table_of(_COLORS)

_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.945, "rem": MEDIUM_FONT}
_PIXELS |= {"vw vmax": SCREEN_WIDTH / 100, "vh vmin": SCREEN_WIDTH * 3 / 400}
_EMS = {"em lh": 1, "ex ch": 0.5, "%": 0.01}
_UNITS = table_of({unit: round(size * 2**16) for unit, size in (_PIXELS | {u: -n for u, n in _EMS.items()}).items()})

_COMPUTED, _PICTURE, _RGB, _HSL, _OTHER_COLOR, _RECT, _INSET, _POINTS, _SCALE, _TRANSLATE = range(1, 11)
_FUNCTIONS = table_of(
    {
        "var calc min max clamp env": _COMPUTED,
        "url image-set linear-gradient radial-gradient conic-gradient repeating-linear-gradient": _PICTURE,
        "-webkit-gradient -webkit-linear-gradient -webkit-radial-gradient": _PICTURE,
        "rgb rgba": _RGB,
        "hsl hsla": _HSL,
        "hwb lab lch oklab oklch color color-mix light-dark": _OTHER_COLOR,
        "rect": _RECT,
        "inset": _INSET,
        "polygon matrix": _POINTS,
        "scale scalex scaley circle ellipse opacity": _SCALE,
        "translate translatex translatey translate3d": _TRANSLATE,
    }
)
_OPEN, _CLOSE, _PLUS = b"()+"
_LARGEST = 1e6

_end_of_token = finder(b" ,/()")
_next_parenthesis = finder(b"()")


@helper
def read_value(css: Array, at: int, end: int, syntax: int, quirks: bool) -> tuple[int, int]:
    """Read one of a declaration's values. Returns where the next one starts, and this one as a declaration."""
    stop = _end_of_token(css, at, end)
    if peek(css, stop, end) == _OPEN:
        after, depth = stop, 1
        while depth and after < end:
            after = _next_parenthesis(css, after + 1, end)
            depth += 1 if peek(css, after, end) == _OPEN else -1
        value = _read_function(css, stop + 1, after, look_up(_FUNCTIONS, read_name(css, at, stop)), syntax)
        return skip_spaces(css, after + 1, end), value
    value = look_up(_KEYWORDS, read_name(css, at, stop) ^ syntax)
    if value == 0 and syntax <= FRACTION:
        value = read_length(css, at, stop, syntax, quirks)
    elif value == 0 and syntax <= BACKDROP and (css[at] == HASH or (quirks and stop - at in (3, 6))):
        value = _read_hex_color(css, at + (css[at] == HASH), stop)
    return skip_spaces(css, stop + 1, end), value


@helper
def read_length(css: Array, at: int, end: int, syntax: int, quirks: bool) -> int:
    stop, number = _read_number(css, at, end)
    unit = look_up(_UNITS, read_name(css, stop, end))
    if stop == end and (number == 0 or quirks or syntax == FRACTION):
        unit = 2**16
    if stop == at or unit == 0 or (syntax == FONT_LENGTH and number < 0):
        return 0
    if unit < 0 and syntax == LENGTH:  # near enough to tell nothing from something, and near from far
        unit *= -SCREEN_WIDTH if css[stop] == PERCENT else -MEDIUM_FONT
    size = max(-_LARGEST, min(number * abs(unit) / 2**16, _LARGEST))
    return declaration(RELATIVE if unit < 0 and syntax == FONT_LENGTH else GIVEN, int(size * ONE + 0.9))


@helper
def _read_number(css: Array, start: int, end: int) -> tuple[int, float]:
    """Returns the index after the number, which is `start` if there is none."""
    sign = peek(css, start, end)
    first = at = start + (sign in (DASH, _PLUS))
    number, scale, has_point = 0.0, 1.0, False
    while is_digit(peek(css, at, end)) or (peek(css, at, end) == DOT and not has_point):
        if css[at] == DOT:
            has_point = True
        elif number < _LARGEST:
            number, scale = number * 10 + byte_at(css, at) - ord("0"), scale / 10 if has_point else scale
        at += 1
    return at if at > first else start, number * (-scale if sign == DASH else scale)


@helper
def _read_argument(css: Array, at: int, end: int, whole: float, default: float) -> tuple[int, float]:
    """`whole` is what 100% stands for. Any other unit is taken for pixels."""
    at = skip_spaces(css, at, end)
    stop, number = _read_number(css, at, end)
    number = default if stop == at else number * whole / 100 if peek(css, stop, end) == PERCENT else number
    stop = skip_spaces(css, _end_of_token(css, stop, end), end)
    return stop + (_end_of_token(css, stop, end) == stop), number


@helper
def _read_function(css: Array, at: int, end: int, function: int, syntax: int) -> int:
    is_color = syntax in (PAINT, BACKDROP)
    if function == _COMPUTED or (function == _PICTURE and syntax == IMAGE) or (function == _OTHER_COLOR and is_color):
        return _UNKNOWN
    if not (is_color and function in (_RGB, _HSL)) and syntax != SHAPE:
        return 0
    whole = 255.0 if function == _RGB else 1.0 if function == _SCALE else 100.0
    has_variable = find(css, at, end, _OPEN) < end
    at, first = _read_argument(css, at, end, whole, whole)
    at, second = _read_argument(css, at, end, whole, _LARGEST if function == _RECT else first)
    at, third = _read_argument(css, at, end, whole, _LARGEST if function == _RECT else first)
    at, fourth = _read_argument(css, at, end, 1.0 if is_color else whole, 1.0 if is_color else second)
    if has_variable:
        return _UNKNOWN
    if is_color:
        color = 0
        for index, channel in enumerate((first, second, third)):
            level = channel / 255 if function == _RGB else _from_hsl(-4 * index, first, second / 100, third / 100)
            color = color << 8 | _to_byte(level)
        return declaration(GIVEN, color << 8 | _to_byte(fourth))
    leaves_nothing = (
        (function == _RECT and min(third - first, second - fourth) < 4)
        or (function == _INSET and max(first + third, second + fourth) >= 100)
        or (function == _POINTS and abs(first) + abs(second) + abs(third) + abs(fourth) == 0)
        or (function == _SCALE and min(abs(first), abs(second)) < 0.06)
        or (function == _TRANSLATE and min(first, second, 500 - first / 2) <= -500)
    )
    return declaration(GIVEN, leaves_nothing)


@helper
def _from_hsl(offset: int, hue: float, saturation: float, lightness: float) -> float:
    turn = (offset + hue / 30) % 12
    return lightness - saturation * min(lightness, 1 - lightness) * max(-1.0, min(turn - 3, 9 - turn, 1.0))


@helper
def _to_byte(level: float) -> int:
    return int(max(0.0, min(level, 1.0)) * 255 + 0.5)


@helper
def _read_hex_color(css: Array, at: int, end: int) -> int:
    if end - at not in (3, 4, 6, 8):
        return 0
    color = 0
    for index in range(at, end):
        digit = hex_value(byte_at(css, index))
        if digit < 0:
            return 0
        color = color << 8 | digit * 17 if end - at < 6 else color << 4 | digit
    return declaration(GIVEN, color if (end - at) % 4 == 0 else color << 8 | 0xFF)


@helper
def _digit(data: Array, at: int, end: int) -> int:
    return max(0, hex_value(peek(data, at, end)))


@helper
def read_attribute_color(data: Array, at: int, end: int) -> int:
    """As in `bgcolor`, where nearly anything is a colour: its thirds are red, green and blue."""
    value = look_up(_NAMED_COLORS, read_name(data, at, end))
    if at == end or value:
        return value if number_of(value) > 0 else 0
    if data[at] == HASH:
        at += 1
        value = _read_hex_color(data, at, end) if end - at == 3 else 0
    color, third = 0, max(1, (end - at + 2) // 3)
    first = max(0, third - 8)
    while first < third - 2:  # leading zeros that all three have are skipped
        start = at + first
        if _digit(data, start, end) | _digit(data, start + third, end) | _digit(data, start + 2 * third, end):
            break
        first += 1
    for start in range(at + first, at + 3 * third, third):
        high = _digit(data, start, end)
        color = color << 8 | (high if third == 1 else high << 4 | _digit(data, start + 1, end))
    return value or declaration(GIVEN, color << 8 | 0xFF)
