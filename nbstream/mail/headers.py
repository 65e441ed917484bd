"""Header lines, and which of them count as evidence. Those that could leak a label do not."""

from nbstream.jit import Array, helper
from nbstream.jit.buffers import copy, write_byte
from nbstream.jit.simd import find, range_finder
from nbstream.mail.authentication import keep_authentication
from nbstream.mail.buffers import Buffers
from nbstream.mail.header_text import write_header_text
from nbstream.mail.scan import (
    COLON,
    DASH,
    NEWLINE,
    SPACE,
    TAB,
    code_of,
    codes_of,
    peek,
    position,
    read_code,
    start_segment,
)
from nbstream.mail.segments import HEADER, TEXT
from nbstream.mail.subject_tags import remove_tags

NO_NAME = 0
SUBJECT = code_of("subject")

# Every filter and mailbox invents X- headers of its own, so those count only if they are listed here.
_SENDERS_X_HEADERS = codes_of(
    "x-mailer x-mailer-version x-newsreader x-useragent x-priority x-msmail-priority x-mimeole x-sender "
    "x-originating-ip x-originating-email x-accept-language x-mailing-list x-beenthere x-mailman-version "
    "x-loop x-authentication-warning x-php-originating-script x-auto-response-suppress x-campaign "
    "x-campaign-id x-campaignid x-complaints-to x-report-abuse x-original-sender x-original-from"
)
_IGNORED_FIRST_WORDS = codes_of("x old nbstream status label labels folder ironport ui cmm")
# A filter that does without "X-" still has one of these somewhere in its header's name. Five letters tell.
_FILTERS_WORDS = (
    "spam junk phish virus malware bogo scan filter verdict score quarantin threat classif reputation "
    "sophos barracuda proofpoint mimecast kaspersky symantec forefront fortiguard amavis"
)
_FILTERS_CODES = codes_of(" ".join(word[:5] for word in _FILTERS_WORDS.split()))
_USUAL = codes_of(
    "received from to cc subject date message-id return-path reply-to sender mime-version content-type "
    "content-transfer-encoding delivered-to errors-to precedence list-id list-help list-post list-subscribe "
    "list-unsubscribe list-archive in-reply-to references thread-index user-agent dkim-signature"
)
_CONTENT_LENGTH = code_of("content-length")  # written by mailboxes, not by senders
_SHOWN_WHEN_FORWARDED = codes_of("from to subject")
_THREAD_TOPIC = code_of("thread-topic")
_AUTHENTICATION = codes_of("authentication-results arc-authentication-results authentication-results-original")
_MAX_NAME = 76
_end_of_name = range_finder((0, SPACE), (COLON, COLON), (127, 255))


@helper
def read_header(data: Array, at: int, end: int) -> tuple[int, int, int, int]:
    """The code of a header's name or NO_NAME, the end of the name, and the bounds of the folded value."""
    colon = name_end = _end_of_name(data, at, min(end, at + _MAX_NAME))
    name = read_code(data, at, name_end)
    while peek(data, colon, end) == SPACE or peek(data, colon, end) == TAB:
        colon += 1
    if name == NO_NAME or peek(data, colon, end) != COLON:
        return NO_NAME, at, at, find(data, colon, end, NEWLINE)
    return name, name_end, colon + 1, end_of_header(data, colon, end)


@helper
def end_of_header(data: Array, at: int, end: int) -> int:
    stop = find(data, at, end, NEWLINE)
    while peek(data, stop + 1, end) == SPACE or peek(data, stop + 1, end) == TAB:
        stop = find(data, stop + 1, end, NEWLINE)
    return stop


@helper
def write_headers(at: int, end: int, codec: int, is_forwarded: bool, buffers: Buffers, size: int) -> int:
    """Write a segment for each header that counts. A line that is no header is kept as text."""
    data, scratch, out = buffers.data, buffers.scratch, buffers.out
    while at < end:
        name, name_end, value, stop = read_header(data, at, end)
        counts = True
        if name == NO_NAME or (is_forwarded and position(_SHOWN_WHEN_FORWARDED, name) >= 0):
            size = start_segment(TEXT, out, size)
        elif not is_forwarded and _is_evidence(data, at, name_end, name):
            size = write_byte(COLON, out, copy(data, at, name_end, out, start_segment(HEADER, out, size)))
        else:
            counts = False
        if counts:
            start, size = size, write_header_text(data, value, stop, codec, scratch, out, size)
            if name in (SUBJECT, _THREAD_TOPIC):
                size = remove_tags(out, start, size, buffers.most_tags)
            elif position(_AUTHENTICATION, name) >= 0:
                size = keep_authentication(out, start, size)
        at = stop + 1
    return size


@helper
def _is_evidence(data: Array, at: int, end: int, name: int) -> bool:
    if position(_USUAL, name) >= 0:
        return True
    if position(_IGNORED_FIRST_WORDS, read_code(data, at, find(data, at, end, DASH))) >= 0:
        return position(_SENDERS_X_HEADERS, name) >= 0
    for start in range(at, end - 3):
        for stop in (start + 4, min(end, start + 5)):
            if position(_FILTERS_CODES, read_code(data, start, stop)) >= 0:
                return False
    return name != _CONTENT_LENGTH
