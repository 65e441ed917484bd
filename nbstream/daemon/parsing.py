"""Messages and corrections, from a value and its headers. Kafka and HTTP share this; docs/records.md is its manual.

A caller in a hurry may pass over the value of a message that `starts_as_mail` and has at most MAX_MESSAGE_BYTES: it
is raw mail, and `envelope` reads its headers. Every other value needs `message`.
"""

import functools
import re
from typing import Any, NamedTuple, TypedDict, get_args

import msgspec
import orjson

from nbstream.config import Config
from nbstream.daemon.mapping import ADDRESS_KEYS, BODY_KEYS, InputMapping, address_text
from nbstream.daemon.records import NO_ENVELOPE, Envelope, RecordId, UnusableError, is_trace_header
from nbstream.daemon.values import decode_json, json_in
from nbstream.daemon.values import starts_as_mail as starts_as_mail
from nbstream.errors import LabelError, MessageError, TooLargeError
from nbstream.kafka.records import Headers
from nbstream.mail.message import CONTENT_KEYS, MAX_NAME_LENGTH, Mail, read_message, read_name
from nbstream.mail.reports import enclosed_messages
from nbstream.mail.segments import RAW
from nbstream.model.lesson import SHARED, Level, Scope, clean_label

MAX_META_BYTES = 2**16
MAX_OCCURRENCE = 10**9

ENVELOPE_KEYS = frozenset({"tenant", "user", "meta"})
# What a correction may say in a header as well as in JSON.
CORRECTION_KEYS = ENVELOPE_KEYS | {"label", "by", "scope", "served", "report", "occurrence"}
_MESSAGE_KEYS = ENVELOPE_KEYS | {*CONTENT_KEYS, *ADDRESS_KEYS, "message_id"}
_KNOWN_KEYS = _MESSAGE_KEYS | CORRECTION_KEYS | {"id", "probabilities"}
_WHOLE_NUMBER = re.compile(r"[0-9]{1,10}")


class Incoming(NamedTuple):
    message: bytes | Mail
    envelope: Envelope


class Correction(NamedTuple):
    message: bytes | Mail | None  # None until it is read back from `source`
    source: RecordId | None  # the verdict's id, if the correction has one
    message_id: object  # that the message at `source` must have, if the correction says
    label: str | None  # None forgets
    by: str | None
    tenant: str | None
    user: str | None
    level: Level | None  # its `scope` key
    served: str | None  # the label of the verdict that it corrects, if it says
    occurrence: int  # tells equal rows of one table apart
    may_be_report: bool
    messages: tuple[bytes | Mail, ...] = ()  # what it teaches: `message` or, if that is a report, the mail inside

    @property
    def author(self) -> Scope:
        return Scope(self.tenant, self.user)

    @property
    def scope(self) -> Scope:
        """Whom it teaches."""
        return (author := self.author).taught(self.level, author)


class RecordParser:
    """Every method raises UnusableError for a record that belongs in the dead letters. Any thread may call them."""

    def __init__(self, config: Config) -> None:
        self._mapping = InputMapping(config.input)
        self._labels = config.model.labels
        passed_on = {name.lower() for name in config.verdicts.headers}
        self._is_passed_on = functools.lru_cache(lambda name: name.lower() in passed_on or is_trace_header(name))
        # The decoder builds nothing for other keys, such as attachments, and leaves `meta` as it was written.
        types = dict.fromkeys(_KNOWN_KEYS | self._mapping.top_keys, Any) | {"meta": msgspec.Raw}
        self._decoder = msgspec.json.Decoder(TypedDict("Record", types, total=False))  # type: ignore[operator]

    def message(self, value: bytes | None, headers: Headers = ()) -> Incoming:
        said = _said_in(headers, ENVELOPE_KEYS) if headers else {}
        if (text := json_in(value := _present(value))) is None:
            return Incoming(_checked(value), _envelope(said))
        record = self._mapping.apply(decode_json(text, self._decoder))
        return Incoming(self._message_in(record, text), _envelope(_overlaid(said, record) if said else record))

    def envelope(self, headers: Headers) -> Envelope:
        """That of raw mail."""
        return _envelope(_said_in(headers, ENVELOPE_KEYS))

    def passed_on(self, headers: Headers) -> Headers:
        """The headers that the verdict repeats."""
        return [header for header in headers if self._is_passed_on(header[0])]

    def correction(self, value: bytes | None, headers: Headers = ()) -> Correction:
        """If the result has no message, read the record at its `source` and call `completed`."""
        text = json_in(value := _present(value))
        written = {} if text is None else decode_json(text, self._decoder)
        record, source = self._mapping.apply(written), RecordId.parse(written.get("id"))
        is_by_id = source and all(record.get(key) is None for key in CONTENT_KEYS)
        # One by id is in our own format, and its `user` must count even where `input.user` ignores the mail's.
        said = _overlaid(_said_in(headers, CORRECTION_KEYS), written if is_by_id else record)
        label, message = self._label(said), None
        if not is_by_id:
            message = _checked(value) if text is None else self._message_in(record, text, or_id=True)
        correction = Correction(
            message,
            source,
            written.get("message_id") if is_by_id else None,
            label,
            _by(said.get("by")),
            _name(said, "tenant"),
            _name(said, "user"),
            _level(said.get("scope")),
            _served(said),
            _occurrence(said.get("occurrence")),
            _may_be_report(said),
        )
        return correction if message is None else _finished(correction, message)

    def completed(self, correction: Correction, value: bytes | None, headers: Headers) -> Correction:
        """A correction by id, with the message that it names, and with that message's names where it has none."""
        message, (tenant, user, _) = self.message(value, headers)
        author = Scope(tenant, user).renamed(named := correction.author)
        if correction.level != "user":
            author = author.taught(None, named)  # a correction that names only a tenant does not speak for its user
        return _finished(correction._replace(tenant=author.tenant, user=author.user), message)

    def _message_in(self, record: dict[str, Any], text: bytes, or_id: bool = False) -> bytes | Mail:
        if record.get("raw"):  # the commonest case, in which the parts do not count
            return _checked(record)
        if not any(map(record.get, BODY_KEYS)):
            self._mapping.refuse_unread_body(decode_json(text), record, _KNOWN_KEYS)
            if or_id and all(record.get(key) is None for key in CONTENT_KEYS):
                detail = 'a correction needs a message, or an "id" like "mail.raw:3:1042"'
                raise UnusableError("invalid_correction", detail)
        for key in ADDRESS_KEYS:
            if key in record and isinstance(record[key], list | dict):
                record[key] = address_text(record[key])
        return _checked(record)

    def _label(self, said: dict[str, Any]) -> str | None:
        if "label" not in said:
            raise UnusableError("invalid_correction", 'a correction needs "label", as a JSON key or a header')
        try:
            label = None if said["label"] is None else clean_label(said["label"])
        except LabelError as error:
            raise UnusableError("invalid_label", error) from None
        if self._labels and label not in (*self._labels, None):
            raise UnusableError("invalid_label", f"the label is not among model.labels: {', '.join(self._labels)}")
        return label


def _present(value: bytes | None) -> bytes:
    if value is None:
        raise UnusableError("null_value", "the record has no value")
    return value


def _checked(content: bytes | dict[str, Any]) -> bytes | Mail:
    try:
        return read_message(content)
    except MessageError as error:
        raise UnusableError("too_large" if isinstance(error, TooLargeError) else "invalid_message", error) from None


def _said_in(headers: Headers, keys: frozenset[str]) -> dict[str, Any]:
    said: dict[str, Any] = {}
    for name, value in headers:
        if (key := name.lower()) in keys:
            try:
                if key == "meta":
                    said[key] = msgspec.Raw(value) if value else None
                else:
                    said[key] = None if value is None else value.decode()
            except UnicodeDecodeError:  # with its bytes replaced, two names could become one
                raise UnusableError("invalid_message", f'the header "{key}" is not UTF-8') from None
    return said


def _overlaid(said: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """A JSON key wins over a header, unless it is null: many producers write every key. A null label means forget."""
    return said | {key: value for key, value in record.items() if value is not None or key == "label"}


def _envelope(said: dict[str, Any]) -> Envelope:
    if ENVELOPE_KEYS.isdisjoint(said):
        return NO_ENVELOPE
    return Envelope(_name(said, "tenant"), _name(said, "user"), _meta(said.get("meta")))


def _name(said: dict[str, Any], key: str) -> str | None:
    try:
        return read_name(said.get(key), key)
    except MessageError as error:
        raise UnusableError("invalid_message", error) from None


def _meta(meta: object) -> bytes | None:
    if meta is None:
        return None
    try:
        text = bytes(meta) if isinstance(meta, msgspec.Raw) else msgspec.json.encode(meta)
        if len(text) > MAX_META_BYTES:
            raise UnusableError("too_large", f'"meta" has {len(text):,} bytes; the limit is {MAX_META_BYTES:,}')
        if (content := orjson.loads(text)) is None:
            return None
        if isinstance(content, dict):
            return text.translate(None, b"\r\n")  # a verdict is one line, and no JSON string holds these as they are
    except (orjson.JSONDecodeError, RecursionError):
        pass
    raise UnusableError("invalid_message", '"meta" must be a JSON object; input.meta = "" ignores that key')


def _by(by: object) -> str | None:
    if by is None or (isinstance(by, str) and len(by) <= MAX_NAME_LENGTH):
        return by
    raise UnusableError("invalid_correction", f'"by" must be text of at most {MAX_NAME_LENGTH} characters')


def _level(scope: object) -> Any:
    level = (scope.strip().lower() or None) if isinstance(scope, str) else scope
    if level not in (None, *get_args(Level)):
        raise UnusableError("invalid_correction", '"scope" must be "user", "tenant" or "shared"')
    return level


def _occurrence(number: object) -> int:
    if number is None:
        return 0
    if not (isinstance(number, int | str) and _WHOLE_NUMBER.fullmatch(str(number)) and int(number) <= MAX_OCCURRENCE):
        raise UnusableError("invalid_correction", f'"occurrence" must be a whole number from 0 to {MAX_OCCURRENCE:,}')
    return int(number)


def _served(said: dict[str, Any]) -> str | None:
    """A verdict with its label changed still shows, in its probabilities, what it was. This only feeds a metric."""
    served, chances = said.get("served"), said.get("probabilities")
    if served is None and isinstance(chances, dict) and all(isinstance(p, int | float) for p in chances.values()):
        served = max(chances, key=chances.__getitem__, default=None)
    try:
        return None if served is None else clean_label(served)
    except LabelError:
        return None


def _may_be_report(said: dict[str, Any]) -> bool:
    """A verdict with its label changed is about the very message that it judged."""
    report = said.get("report")
    if report is None:
        return "probabilities" not in said
    if isinstance(report, str | bool) and (word := str(report).strip().lower()) in ("true", "false"):
        return word == "true"
    raise UnusableError("invalid_correction", '"report" must be true or false')


def _finished(correction: Correction, message: bytes | Mail) -> Correction:
    try:
        correction.author.taught(correction.level, SHARED)
    except MessageError as error:
        raise UnusableError("invalid_correction", error) from None
    raw = message if isinstance(message, bytes) else dict(message.segments).get(RAW)
    enclosed = enclosed_messages(raw) if raw and correction.may_be_report else []
    return correction._replace(message=message, messages=tuple(enclosed) or (message,))
