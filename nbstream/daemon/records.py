"""The records that nbstream writes, and what they share with those it reads. docs/records.md is their manual."""

import base64
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import orjson

from nbstream.classifier import Evidence, Verdict
from nbstream.kafka.records import Outgoing, Record
from nbstream.mail.message import MAX_MESSAGE_BYTES
from nbstream.model.verdicts import as_records

Reason = Literal[
    "null_value",
    "invalid_json",
    "invalid_message",
    "unread_content",
    "too_large",
    "invalid_correction",
    "invalid_label",
    "message_not_found",
    "not_an_input_topic",
    "offsets_expired",
    "unreadable_batch",
    "fatal_record",
]

_TRACE_HEADERS = re.compile(
    r"traceparent|tracestate|baggage|b3|x-b3-.*|uber-trace-id|x-datadog-.*|x-amzn-trace-id|sentry-trace"
    r"|(x[-_])?(trace|request|correlation)[-_]?id",
    re.IGNORECASE,
)
RECORD_ID = re.compile(r"([A-Za-z0-9._-]{1,249}):([0-9]{1,9}):([0-9]{1,18})")


class UnusableError(Exception):
    """A record goes to the dead letters. The text says why, and quotes no content from the record."""

    def __init__(self, reason: Reason, detail: object) -> None:
        super().__init__(str(detail))
        self.reason = reason

    def release(self) -> None:
        """Let go of the parser's frames. They hold the decoded record, in a cycle that might lie for long."""
        self.__traceback__ = self.__context__ = None


class Envelope(NamedTuple):
    """What comes with a message and is no evidence. Its verdict repeats it."""

    tenant: str | None = None
    user: str | None = None
    meta: bytes | None = None  # a JSON object


NO_ENVELOPE = Envelope()


class RecordId(NamedTuple):
    """Where a message is in Kafka. As text, it is its verdict's `id`."""

    topic: str
    partition: int
    offset: int

    @staticmethod
    def parse(text: object) -> "RecordId | None":
        found = RECORD_ID.fullmatch(text.strip()) if isinstance(text, str) else None
        return RecordId(found[1], int(found[2]), int(found[3])) if found else None

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"


def is_trace_header(name: str) -> bool:
    return bool(_TRACE_HEADERS.fullmatch(name))


def verdicts_as_json(
    sources: Iterable[str | None],
    verdicts: Iterable[Verdict],
    envelopes: Iterable[Envelope] = (),
    evidence: Iterable[Sequence[Evidence]] = (),
) -> list[bytes]:
    """As they are published. Over HTTP a message has no source. The last two are for all messages or for none."""
    records = as_records(sources, verdicts)
    for record, pieces in zip(records, evidence, strict=False):
        record["explanation"] = [piece._asdict() for piece in pieces]
    for record, envelope in zip(records, envelopes, strict=False):
        if envelope.meta:
            record["meta"] = orjson.Fragment(envelope.meta)
    return list(map(orjson.dumps, records))


def dead_letter(source: str, error: UnusableError, record: Record | None, whole: bool) -> Outgoing:
    """With `whole`, the letter carries the record; without, it only points to it."""
    letter: dict[str, Any] = {"source": source, "reason": error.reason, "detail": str(error)}
    if record is None:
        return Outgoing(None, orjson.dumps(letter), ())
    value = record.value or b""
    whole = whole and len(value) <= MAX_MESSAGE_BYTES
    letter["size"] = len(value)
    letter["value_base64"] = base64.b64encode(value).decode() if whole and record.value is not None else None
    letter["truncated"] = not whole
    headers = [header for header in record.headers if whole and is_trace_header(header[0])]
    return Outgoing(record.key if whole else None, orjson.dumps(letter), headers)
