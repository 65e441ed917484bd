"""Messages to feature ids, a batch at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbstream.features import words
from nbstream.features.disguises import undisguise
from nbstream.features.format1 import format1_candidates, format1_keys
from nbstream.features.textbook_words import hash_textbook_words
from nbstream.jit import Array
from nbstream.mail.batch import Batch
from nbstream.mail.identity import identities
from nbstream.mail.message import Mail, Message, read_message
from nbstream.mail.render import Rendered, render
from nbstream.mail.segments import ADDRESS, ALTERNATIVE, DISGUISED, FACT, FIELD, FILENAME, HEADER, HIDDEN, MARKER, TEXT

# Stored features are hashes, so any change to how mail is read, split or hashed needs a new version.
FEATURE_VERSION = 2

# Few enough to stay in the processor's cache, and so many that threads seldom have to hand over the GIL.
BATCH_MESSAGES, _BATCH_BYTES = 512, 2**21
_SOURCES = {
    TEXT: "text",
    HIDDEN: "hidden text",
    ADDRESS: "link address",
    FILENAME: "file name",
    FIELD: "field",
    ALTERNATIVE: "plain alternative",
    DISGUISED: "disguised word",
}
_MAX_SHOWN = 80


Describe = Callable[[int], tuple[str, str]]


@dataclass
class Features:
    ids: Array
    bounds: Array  # message `i` has `ids[bounds[i]:bounds[i + 1]]`
    bodies: Array  # by message: where its headers' features end, and those of its subject and content begin
    sources: Array  # by message: a hash of its mailing list or sender, or 0
    identities: list[int]
    message_ids: list[str | None]
    describe: Describe  # where `ids[i]` came from, and its readable text
    mode: str
    rendered: Rendered
    messages: Sequence[bytes | Mail] | Batch

    @cached_property
    def format1_keys(self) -> list[int]:
        """Each message's likeliest fingerprint in format 1. Only a model with lessons of that format need ask."""
        return format1_keys(self.rendered, self.mode)

    @cached_property
    def format1_candidates(self) -> list[list[int]]:
        """Every fingerprint that each may have had. Teaching can afford to try them all."""
        return format1_candidates(self.messages, self.mode)

    def of(self, message: int) -> Array:
        return self.ids[self.bounds[message] : self.bounds[message + 1]]


def batches(messages: Iterable[Message]) -> Iterator[list[bytes | Mail]]:
    """Check messages and group them. It takes none from `messages` beyond the batch that it yields."""
    batch, size = [], 0
    for message in map(read_message, messages):
        batch.append(message)
        size += len(message) if isinstance(message, bytes) else message.size
        if size >= _BATCH_BYTES or len(batch) == BATCH_MESSAGES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def extract(messages: Sequence[bytes | Mail] | Batch, mode: str, describable: bool = False) -> Features:
    """Touches nothing shared, so any thread may call it."""
    batch = Batch.of(messages)
    rendered = render(batch)
    readable = undisguise(rendered) if mode == "mail" else rendered
    text = readable.text[: readable.bounds[-1]].tobytes() if describable else b""
    if mode == "mail":
        ids, bounds, bodies, sources, spans = words.hash_words(readable, describable)
        describe = _describer(text, spans)
    else:
        ids, bounds, spans = hash_textbook_words(rendered, mode == "bernoulli", describable)
        describe = _textbook_describer(text, spans)
        bodies, sources = bounds[:-1], np.zeros(len(bounds) - 1, np.uint64)
    names = identities(batch), rendered.message_ids
    return Features(ids, bounds, bodies, sources, *names, describe, mode, rendered, messages)


def _describer(text: bytes, spans: Array) -> Describe:
    return lambda index: _describe(text, *spans[index].tolist())


def _describe(text: bytes, form: int, start: int, last: int) -> tuple[str, str]:
    end = last + 1
    while end < len(text) and text[end] & 0xC0 == 0x80:  # the rest of the last character
        end += 1
    opening = text.rindex(MARKER, 0, start)
    kind = text[opening + 1]
    shown = " ".join(text[start : min(end, start + 8 * _MAX_SHOWN)].decode(errors="ignore").split())
    if kind == FACT:
        source, _, shown = shown.partition(":")
    else:
        source = text[opening + 2 : text.index(b":", opening)].decode().lower() if kind == HEADER else _SOURCES[kind]
    if form == words.STEM:
        shown = f"{shown} (stem)"
    elif form == words.SHAPE:
        shown = "(shape) " + re.sub(r"[^\x00-/:-@\[-`{-\x7f]+", "a", shown)
    return source, shown[:_MAX_SHOWN]


def _textbook_describer(text: bytes, spans: Array) -> Describe:
    def describe(index: int) -> tuple[str, str]:
        word = text[spans[index, 0] : spans[index, 1]].decode().lower()
        return "field" if "=" in word else "text", word[:_MAX_SHOWN]

    return describe
