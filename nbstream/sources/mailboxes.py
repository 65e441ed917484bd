"""Files of raw mail: one message, an mbox, or a TREC index of other files."""

import os
import re
from collections.abc import Iterator
from typing import IO

from nbstream.errors import SourceError
from nbstream.mail.message import MAX_MESSAGE_BYTES
from nbstream.sources.item import Item

# "From " can start a line of text too, so a separator needs its date, or else a header after it.
_SEPARATOR = rb"From (?:\S*+ [^\n]{0,60}?\d:\d\d[^\n]{0,60}\n|(?:\S++ *+)?\r?\n(?=[\w-]{1,60}:))"
STARTS_MBOX = re.compile(rb"(?:\xef\xbb\xbf)?\s*+" + _SEPARATOR)
_NEXT_MESSAGE = re.compile(rb"\n" + _SEPARATOR + rb"(?=[!-9;-~]{1,76}:|\r?\n)")
_QUOTED_FROM = re.compile(rb"\n>(?=>*From )")
_LOOKAHEAD = 1024
_CHUNK_BYTES = 2**16


def read_whole(stream: IO[bytes], place: str) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        _check_size(size := size + len(chunk), place)
    return b"".join(chunks)


def read_message_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)  # a file object would cost a tenth of classifying the message
    try:
        message = os.pread(descriptor, min(os.lseek(descriptor, 0, os.SEEK_END), MAX_MESSAGE_BYTES + 1), 0)
    finally:
        os.close(descriptor)
    _check_size(len(message), path)
    return message


def read_mbox(stream: IO[bytes], name: str) -> Iterator[Item]:
    """Holds one message at a time, whatever the size of the file. A place is the message's number."""
    buffer = bytearray(stream.read(_CHUNK_BYTES))
    start = searched = STARTS_MBOX.match(buffer).end()  # type: ignore[union-attr]
    number, is_spent = 1, False
    while True:
        found = _NEXT_MESSAGE.search(buffer, searched)
        if not found and not is_spent:
            _check_size(len(buffer) - start, f"{name}#{number}")
            del buffer[:start]
            start, searched = 0, max(0, len(buffer) - _LOOKAHEAD)
            buffer += (chunk := stream.read(_CHUNK_BYTES))
            is_spent = not chunk
            continue
        message = bytes(buffer[start : found.start() if found else None])
        place = f"{name}#{number}" if found or number > 1 else name
        yield Item(place, _QUOTED_FROM.sub(b"\n", message) if b">From " in message else message)
        if not found:
            return
        start = searched = found.end()
        number += 1


def index_entry(line: str, folder: str) -> tuple[str, str] | None:
    """The label and the file in a "LABEL path" line."""
    words = line.split(maxsplit=1)
    return (words[0], os.path.join(folder, words[1].strip().replace("\\", "/"))) if len(words) == 2 else None


def _check_size(size: int, place: str) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise SourceError(f"{place}: the message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes")
