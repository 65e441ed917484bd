"""A message in any of its public forms: raw mail, or an object of the documented keys."""

import binascii
from collections.abc import Mapping
from typing import Any, NamedTuple

from nbstream.errors import MessageError, TooLargeError
from nbstream.mail.segments import ALTERNATIVE, FIELD, HEADER, HTML, RAW, TEXT, Segment

MAX_MESSAGE_BYTES = 40 * 2**20  # 25 MB of attachments, after base64
MAX_FIELDS = 1_000
MAX_ID_LENGTH = 998  # RFC 5322's longest line
MAX_NAME_LENGTH = 200  # of a tenant or a user
CONTENT_KEYS = ("raw", "raw_base64", "subject", "from", "text", "html", "fields")
_HEADER_KEYS = {b"from": "from", b"subject": "subject", b"message-id": "message_id", b"to": "to", b"cc": "cc"}


class Mail(NamedTuple):
    """A message object that has been checked and taken apart."""

    segments: list[Segment]
    message_id: str | None
    size: int
    tenant: str | None = None
    user: str | None = None


Message = bytes | str | Mapping[str, Any] | Mail


def read_message(message: Message) -> bytes | Mail:
    """Check a message. Raises MessageError for an object that breaks the format; bytes can only be too large."""
    if isinstance(message, bytes):
        if len(message) > MAX_MESSAGE_BYTES:
            raise _too_large(len(message))
        return message
    if isinstance(message, Mail):
        return message
    if isinstance(message, str):
        return read_message(_utf8(message))
    if not isinstance(message, (dict, Mapping)):  # a dict is told much sooner
        raise MessageError(f"a message is bytes, text or an object, not {type(message).__name__}")
    if raw := _text(message, "raw") or _decode_base64(_text(message, "raw_base64")):
        segments = [(RAW, raw)]
    elif all(message.get(key) is None for key in CONTENT_KEYS):
        raise MessageError(f"a message object needs one of: {', '.join(CONTENT_KEYS)}")
    else:
        values = {name: _text(message, key) for name, key in _HEADER_KEYS.items()}
        head = b"".join([b"%s: %s\n" % (name, text.replace(b"\n", b" ")) for name, text in values.items() if text])
        text, html = _text(message, "text"), _text(message, "html")
        segments = [(HEADER, head), (ALTERNATIVE if html and not html.isspace() else TEXT, text), (HTML, html)]
    segments += _read_fields(message.get("fields"))
    if (size := sum([len(data) for _, data in segments])) > MAX_MESSAGE_BYTES:
        raise _too_large(size)
    message_id = _text(message, "message_id").decode()[:MAX_ID_LENGTH] or None
    return Mail(
        segments, message_id, size, read_name(message.get("tenant"), "tenant"), read_name(message.get("user"), "user")
    )


def read_name(value: object, key: str) -> str | None:
    """Check the name of a tenant or a user. A whole number is its digits, and an empty name is none."""
    if value is None or (type(value) is str and value.isascii() and len(value) <= MAX_NAME_LENGTH):
        return value or None
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise MessageError(f'"{key}" must be text, not {type(value).__name__}')
    if len(name := str(value)) > MAX_NAME_LENGTH:
        raise MessageError(f'"{key}" has {len(name):,} characters; the limit is {MAX_NAME_LENGTH}')
    if _utf8(name).decode() != name:
        raise MessageError(f'"{key}" is not valid Unicode')
    return name or None


def _read_fields(fields: object) -> list[Segment]:
    if fields is None:
        return []
    if not isinstance(fields, Mapping) or not all(isinstance(v, str | int | float | None) for v in fields.values()):
        raise MessageError('"fields" must be an object whose values are text, numbers or booleans')
    if len(fields) > MAX_FIELDS:
        raise TooLargeError(f'"fields" has {len(fields):,} entries; the limit is {MAX_FIELDS:,}')
    pairs = [f"{name}={str(value).strip()}".casefold() for name, value in fields.items() if value is not None]
    return [(FIELD, _utf8(pair)) for pair in sorted(pairs)]


def _text(message: Mapping[str, Any], key: str) -> bytes:
    value = message.get(key)
    if value is None:
        return b""
    if type(value) is str:
        return _utf8(value)
    if isinstance(value, bytes) and key == "raw":
        return value
    if key == "message_id" and isinstance(value, int):
        value = str(value)
    if key in ("to", "cc") and isinstance(value, list) and all(isinstance(address, str) for address in value):
        value = ", ".join(value)
    if not isinstance(value, str):
        raise MessageError(f'"{key}" must be text, not {type(value).__name__}')
    return _utf8(value)


def _decode_base64(encoded: bytes) -> bytes:
    try:
        return binascii.a2b_base64(encoded.translate(None, b" \t\r\n"), strict_mode=True)
    except binascii.Error:
        raise MessageError('"raw_base64" is not valid base64') from None


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _too_large(size: int) -> TooLargeError:
    return TooLargeError(f"the message has {size:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
