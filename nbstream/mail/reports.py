"""The mail inside a report: a feedback report (RFC 5965), or mail that its recipient forwarded as an attachment.

Spam has attached mail too, so an attachment alone makes no report. docs/reading.md lists what does.
"""

import itertools
import re
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from typing import cast

import numpy as np

from nbstream.jit import Array, brief_kernel
from nbstream.jit.simd import sequence_finder
from nbstream.mail.render import render
from nbstream.mail.segments import FACT, HEADER

_MAX_DEPTH = 3  # a signature or a gateway may wrap the report once more
_MAX_PARTS = 1_000
_MAX_HEAD_BYTES = 2**16
_next_sign_of_mail = sequence_finder(
    b"rfc822",
    b"message/global",
    b".eml",
    b"=2eeml",
    b"multipart/digest",
    b"name*",
    b"name==?",
    b'name="=?',
)
# The library's reader of parameters raises on some damage, and takes quadratic time on other.
_BOUNDARY = re.compile(r'boundary\s*=\s*(?:"([^"]{1,200})"|([^\s;]{1,200}))', re.IGNORECASE)
_BLANK_LINE = re.compile(rb"(?:\A|\n)\r?\n")
_ADDRESS = re.compile(r"(?<![\w.+=-])([\w.=-]+)(?:\+[\w.+=-]*)?(@[\w.-]*\w)")
_MAIL_TYPES = ("message/rfc822", "message/global")
_HEADER_TYPES = ("text/rfc822-headers", "message/rfc822-headers", "message/global-headers")
_RECIPIENT_HEADERS = ("to", "cc", "bcc", "delivered-to", "x-original-to", "envelope-to", "x-envelope-to", "received")
_REPORT_ADDRESS = re.compile(
    r"(?:^|[._-])(?:(?:report|is|not?|non)?(?:spam|junk|phish(?:ing)?)|ham|abuse|fbl)(?:reports?)?[._@-]"
)
_FORWARDED = re.compile(r"\W*(?:fwd?|wg|tr|rv|enc|i|vs|vb|vl|pd|doorst|ilt|转发|轉寄|転送|전달|пересл)\s*[:：]")


def enclosed_messages(raw: bytes) -> list[bytes]:
    """The messages that a report is about, byte for byte. Empty if the mail is no report, and so means itself."""
    if not _may_enclose(raw):
        return []
    wrapper, body = _split(raw)
    if wrapper.get_content_maintype() not in ("multipart", "message"):
        return []
    is_report = wrapper.get_content_type() == "multipart/report"
    parts = list(itertools.islice(_parts(wrapper, body, _MAX_DEPTH), _MAX_PARTS))
    if any(head.get_content_type() == "message/feedback-report" for head, _ in parts):
        enclosed = [
            _decode(head, body) for head, body in parts if head.get_content_type() in _MAIL_TYPES + _HEADER_TYPES
        ]
        return [message for message in enclosed if message.strip()][:1]
    if is_report:  # a bounce or a receipt
        return []
    enclosed = [_decode(head, body) for head, body in parts if _is_mail(head)]
    enclosed = [message for message in enclosed if message.strip()]
    return enclosed if enclosed and _was_forwarded(wrapper, raw, enclosed[0]) else []


def warm_up() -> None:
    """Load the kernel, or compile it, so that the first correction need not wait."""
    enclosed_messages(b"")


def _may_enclose(raw: bytes) -> bool:
    """A quick no for nearly all mail, since parsing its headers would cost as much as learning it."""
    if not _has_sign_of_mail(np.frombuffer(raw, np.uint8)):
        return False
    head = raw[:_MAX_HEAD_BYTES].partition(b"\n\n")[0].lower()
    return b"multipart/" in head or b"message/" in head


@brief_kernel
def _has_sign_of_mail(raw: Array) -> bool:
    return _next_sign_of_mail(raw, 0, len(raw)) < len(raw)


def _split(raw: bytes) -> tuple[Message, bytes]:
    blank = _BLANK_LINE.search(raw, 0, _MAX_HEAD_BYTES)
    body = blank.end() if blank else min(len(raw), _MAX_HEAD_BYTES)
    return BytesHeaderParser().parsebytes(raw[:body]), raw[body:]


def _parts(head: Message, body: bytes, depth: int) -> Iterator[tuple[Message, bytes]]:
    """The library's own walk would take enclosed mail apart, and could not give back its bytes."""
    found = _BOUNDARY.search(str(head["content-type"])) if head.get_content_maintype() == "multipart" else None
    if not found or not depth:
        yield head, body
        return
    boundary = re.escape((found[1] or found[2]).encode(errors="replace"))
    for part in re.split(rb"\n--%s(?:--)?[ \t\r]*(?:\n|\Z)" % boundary, b"\n" + body, maxsplit=_MAX_PARTS)[1:]:
        part_head, part_body = _split(part.removesuffix(b"\r"))
        if head.get_content_subtype() == "digest":
            part_head.set_default_type("message/rfc822")
        yield from _parts(part_head, part_body, depth - 1)


def _is_mail(head: Message) -> bool:
    names = "".join(f"{name}: {head[name]}\n" for name in ("content-type", "content-disposition"))
    segments = render([names.encode(errors="replace")]).segments(0)
    return head.get_content_type() in _MAIL_TYPES or (FACT, b"attachment:.eml") in segments


def _decode(head: Message, body: bytes) -> bytes:
    head.set_payload(body.decode("ascii", "surrogateescape"))
    return cast(bytes, head.get_payload(decode=True))


def _was_forwarded(wrapper: Message, raw: bytes, enclosed: bytes) -> bool:
    senders, receivers = _addresses(wrapper, "from"), _addresses(wrapper, "to")
    if any(map(_REPORT_ADDRESS.search, receivers)):
        return True
    recipients = _addresses(_split(enclosed)[0], *_RECIPIENT_HEADERS)
    if receivers & recipients:  # both were meant for the same person, so nobody passed it on
        return False
    if senders & recipients:
        return True
    subject, enclosed_subject = _subject(raw), _subject(enclosed)
    return bool(_FORWARDED.match(subject)) and enclosed_subject in subject and "to" in _split(enclosed)[0]


def _addresses(head: Message, *names: str) -> set[str]:
    text = " ".join(str(value) for name in names for value in head.get_all(name, []))
    return {mailbox + domain for mailbox, domain in _ADDRESS.findall(text.lower())}


def _subject(raw: bytes) -> str:
    headers = (text.decode().lower() for kind, text in render([raw[:_MAX_HEAD_BYTES]]).segments(0) if kind == HEADER)
    return next(
        (" ".join(header[len("subject:") :].split()) for header in headers if header.startswith("subject:")), ""
    )
