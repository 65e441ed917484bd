"""The tags that other filters put in a subject. A model that saw them would only learn to copy them."""

import numpy as np

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, write_byte
from nbstream.jit.simd import find
from nbstream.mail.scan import (
    COLON,
    DASH,
    DOT,
    QUESTION,
    SLASH,
    SPACE,
    STAR,
    byte_at,
    code_of,
    extend_code,
    is_letter,
    lower,
    peek,
    position,
    read_code,
    skip_spaces,
)

# Words of a subject's tags. A verdict makes a tag even beside a filter's name. A notice does so only among these words.
_VERDICTS = (
    "spam spammy junk phish phishing phising spoof spoofed ube uce malware antispam "
    "possiblespam probablespam suspectedspam suspectspam likelyspam maybespam spamsuspect spamalert spamwarning "
    "highspam lowspam junkmail junkemail spammail spamverdacht spamverdächtig spamfilter phishingverdacht "
    "pourriel courrielindésirable indésirable indesirable hameçonnage basura indeseado indesiderata indesiderato "
    "lixo ongewenst ongewenste skräppost søppelpost roskaposti nevyžádaná niechciana kéretlen istenmeyen "
    "спам фишинг ανεπιθύμητο ספאם مزعج สแปม 스팸 스팸메일 스팸의심 피싱 スパム スパムメール "
    "迷惑メール 迷惑 迷惑メールの可能性 迷惑メールの疑い フィッシング "
) + " ".join(
    doubt + kind
    for doubt in ("", "疑似", "可疑", "可能是")
    for kind in ("垃圾", "垃圾邮件", "垃圾郵件", "垃圾信", "垃圾信件", "钓鱼邮件", "釣魚郵件", "廣告信")
)
_NOTICES = (
    "bulk bulkmail marketing massmail mass graymail greymail social suspicious suspect suspected suspeito sospechoso "
    "sospetto verdacht verdächtig virus infected fraud scam dangerous disarmed unchecked unscannable scanned "
    "quarantine quarantined quar blacklisted blocklisted blacklist dnsbl rbl pmx ham unsure unsolicited deseado rác "
    "external ext extern externe externo externa esterno esterna ekstern 外部 外部邮件 外部郵件 外部メール 외부 "
    "внешнее"
)
_FILLERS = (
    "possible possibly probable probably likely maybe potential definitely certain detected found warning caution "
    "alert message mail email e sender content network score hits points high medium med low level probability "
    "not no as is posible possível possibile probabile correo courrier posta eletrônico mogelijk mogelijke "
    "möglicher thư возможно возможный вероятно 의심 "
    "this may might be by marked flagged classified tagged filter gateway"
)
_VERDICT, _NOTICE, _FILLER, _OTHER = 1 << 24, 1 << 16, 1 << 8, 1  # added up, they count the words of a tag
_WORDS, _KINDS = np.array(
    sorted(
        (code_of(form.encode().lower().decode()), kind)  # kernels put only ASCII in lower case
        for words, kind in [(_VERDICTS, _VERDICT), (_NOTICES, _NOTICE), (_FILLERS, _FILLER)]
        for word in words.split()
        for form in ([word] if word.isascii() else {word, word.capitalize(), word.upper()})
    )
).T.copy()
_MAX_OTHER_WORDS = 2
_MAX_TAG_BYTES = 100
_MAX_SUBJECT_BYTES = 2**13  # far more than makes features
_BARE_TAG = code_of("SPAM")

# What closes a tag, by what opens it. Their full-width forms are read as these.
_CLOSERS = np.zeros(256, np.int64)
_CLOSERS[list(b"[{(<*+#!=_~-|?")] = list(b"]})>*+#!=_~-|?")
_SQUARE, _CURLY = b"[{"
_WIDE_CODES, _NARROW = np.array(
    sorted(zip(map(code_of, "【】［］〔〕（）：＊？\u3000"), b"[][][]():*? ", strict=True))
).T.copy()


@helper
def remove_tags(text: Array, start: int, end: int, most: int) -> int:
    """Remove up to `most` tags, such as "[SPAM]", from a subject, in place. Returns its new end."""
    at, size, previous, follows_tag = start, start, COLON, False
    while at < min(end, start + _MAX_SUBJECT_BYTES) and most > 0:
        sign, after = _read_sign(text, at, end)
        stop = at
        if _CLOSERS[sign] and (_CLOSERS[sign] != sign or not _is_in_word(previous)):
            stop = _after_enclosed_tag(text, at, min(end, at + _MAX_TAG_BYTES), follows_tag)
        elif _is_in_word(sign) and (previous == COLON or previous == _CLOSERS[_SQUARE]):
            stop = _after_bare_tag(text, at, min(end, at + _MAX_TAG_BYTES))
        if stop > at:
            at, most, follows_tag = skip_spaces(text, stop, end), most - 1, True
            if at < end and size > start and byte_at(text, size - 1) > SPACE:
                size = write_byte(SPACE, text, size)
            continue
        for index in range(at, after):
            size = write_byte(byte_at(text, index), text, size)
        keeps_context = sign <= SPACE and (previous == COLON or previous == _CLOSERS[_SQUARE])
        at, previous, follows_tag = after, previous if keeps_context else sign, False
    return copy(text, at, end, text, size)


@helper
def _after_enclosed_tag(text: Array, start: int, end: int, follows_tag: bool) -> int:
    """`start` if no tag opens there. A score such as "(7.2)" is one only after another tag."""
    opener, at = _read_sign(text, start, end)
    openers = 1
    while at < end and (byte_at(text, at) == opener or byte_at(text, at) == SPACE):
        at, openers = at + 1, openers + (byte_at(text, at) == opener)
    first = at
    words, at = _count_words(text, at, end, _CLOSERS[opener])
    if at == end:
        return start
    may_name_filter = opener in (_SQUARE, _CURLY) or (opener == STAR and openers > 1)
    others = words % _FILLER
    is_tag = (words >= _NOTICE and others == 0) or (
        words >= _VERDICT and may_name_filter and others <= _MAX_OTHER_WORDS
    )
    is_score = (
        follows_tag
        and words % _FILLER == 0
        and (words > 0 or find(text, first, at, DOT) < at or find(text, first, at, SLASH) < at)
    )
    if not (is_tag or is_score):
        return start
    while at < end and _read_sign(text, at, end)[0] == _CLOSERS[opener]:
        at = _read_sign(text, at, end)[1]
    return at + (peek(text, at, end) == COLON)


@helper
def _after_bare_tag(text: Array, start: int, end: int) -> int:
    """As in "Possible spam: ...", "BULK: ..." or "SPAM ...", at the start or after a prefix."""
    code, at = 0, start
    while ord("A") <= peek(text, at, end) <= ord("Z"):
        code, at = extend_code(code, byte_at(text, at)), at + 1
    words, colon = _count_words(text, start, end, COLON)
    if colon < end and words >= (_NOTICE if colon == at else _VERDICT) and words % _FILLER == 0:
        return _read_sign(text, colon, end)[1]
    at += peek(text, at, end) == QUESTION
    if code != _BARE_TAG or peek(text, at, end) > SPACE:
        return start
    return at + 2 if peek(text, at + 1, end) == DASH else at


@helper
def _count_words(text: Array, at: int, end: int, closer: int) -> tuple[int, int]:
    """The sum of the kinds of the words before `closer`, and its index. `end` once it can be no tag."""
    words = code = 0
    while at < end and words % _FILLER <= _MAX_OTHER_WORDS:
        sign, after = _read_sign(text, at, end)
        if _is_in_word(sign):
            code = extend_code(code, lower(sign))
        elif code:
            found = position(_WORDS, code)
            words, code = words + (_KINDS[found] if found >= 0 else _OTHER), 0
        if sign == closer:
            return words, at
        at = after
    return words, end


@helper
def _is_in_word(sign: int) -> bool:
    return is_letter(sign) or sign >= 0x80


@helper
def _read_sign(text: Array, at: int, end: int) -> tuple[int, int]:
    """The byte at `at`, or the ASCII twin of a full-width sign, and the index after it."""
    byte = byte_at(text, at)
    if (byte == 0xE3 or byte == 0xEF) and at + 3 <= end:
        found = position(_WIDE_CODES, read_code(text, at, at + 3))
        if found >= 0:
            return _NARROW[found], at + 3
    return byte, at + 1
