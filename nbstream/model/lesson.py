"""A lesson: all that the model keeps of one message in one scope. The model is the sum of its lessons."""

import hashlib
import itertools
import re
import time
import unicodedata
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import orjson

from nbstream.errors import LabelError, MessageError, ModelError

FORMAT = 2
MAX_LABEL_LENGTH = 64
MAX_WEIGHT = 100
SKETCH_BYTES = 56
# Looser than `clean_label`, whose idea of "printable" changes with Python's Unicode version.
_STORED_LABEL = re.compile(rf"[^A-Z\x00-\x1f\x7f-\x9f]{{1,{MAX_LABEL_LENGTH}}}")
_KEPT_DECISIONS = 8
_OVERHEAD_BYTES = 512  # what Python spends on a lesson beside its features
_REPORT_OVERHEAD_BYTES = 256  # a user's lesson is charged less, since it seldom has counts, which take room too

Level = Literal["shared", "tenant", "user"]


class Scope(NamedTuple):
    """Whose model a lesson belongs to. A user is named within their tenant."""

    tenant: str | None = None
    user: str | None = None

    @property
    def level(self) -> Level:
        return "user" if self.user is not None else "tenant" if self.tenant is not None else "shared"

    def renamed(self, given: "Scope") -> "Scope":
        """A message's own scope, with the names that a caller gave in place of its own."""
        is_same_tenant = given.tenant in (None, self.tenant)
        return Scope(given.tenant or self.tenant, given.user or (self.user if is_same_tenant else None))

    def taught(self, level: Level | None, named: "Scope") -> "Scope":
        """Whom a correction of this owner's mail teaches: `level`, or else the narrowest that it has `named` itself."""
        if level is None:
            return Scope(self.tenant) if named.tenant and not named.user else self
        scope = {"shared": SHARED, "tenant": Scope(self.tenant), "user": self}.get(level)
        if scope is None:
            raise MessageError('"scope" must be "user", "tenant" or "shared"')
        if scope.level != level:
            raise MessageError(f'"scope" is "{level}", but neither the correction nor its message names one')
        return scope


SHARED = Scope()


class Teaching(NamedTuple):
    """What somebody says of a message, before the model has weighed it. No label means: forget it."""

    label: str | None
    scope: Scope = SHARED
    by: str | None = None
    author: Scope = SHARED  # who said it, where that is narrower than `scope`
    occurrence: int = 0  # how many equal rows came before it in its table; only the textbook modes count them
    correction: int = 0  # the identity of the correction that brought it, if one did


class Decision(NamedTuple):
    """What was made of a teaching."""

    label: str | None
    weight: int
    time: int
    by: str | None
    correction: int = 0
    risen: int = 0  # its weight in the scope above
    author: Scope = SHARED
    quorum: int = 0  # how many users must agree for `risen` to count there
    pull: int = 0  # log-odds, on the user's other mail from the same list or sender
    reviews: int = 0  # how many more times its weight is to be decided again


class Lesson(NamedTuple):
    decisions: tuple[Decision, ...]  # the last one counts; the others are there to roll back to
    features: bytes  # little-endian 32-bit hashes; none if the model never needed them
    writer_id: str  # the connection, command or offline training run that wrote it
    written: int  # of two lessons with one key, the later wins
    scope: Scope = SHARED
    message: int | None = None  # its identity; format 1 had none, and keyed a lesson by a hash of the words
    sketch: bytes = b""  # of a user's message, in the mail mode
    body: int = 0  # how many of the features are its headers'

    @property
    def label(self) -> str | None:
        return self.decisions[-1].label

    @property
    def weight(self) -> int:
        return self.decisions[-1].weight

    @property
    def size(self) -> int:
        return len(self.features) + (SKETCH_BYTES + _REPORT_OVERHEAD_BYTES if self.sketch else _OVERHEAD_BYTES)

    @property
    def is_blank(self) -> bool:
        return self.decisions == BLANK.decisions

    @property
    def names(self) -> set[str | None]:
        """Every tenant, user and sender that it mentions."""
        return {*self.scope, *(name for decision in self.decisions for name in (decision.by, *decision.author))}

    def followed_by(self, decision: Decision) -> tuple[Decision, ...]:
        """The first decision always stays, so that no number of bad ones is beyond a rollback."""
        if self.is_blank:
            return (decision,)
        return (self.decisions[0], *self.decisions[1:][2 - _KEPT_DECISIONS :], decision)

    def encode(self) -> bytes:
        """A line of JSON, then the sketch and the features. The same in a checkpoint and on the lessons topic."""
        rows = [(*each[:6], *each.author, *each[7:]) for each in self.decisions]
        head = [FORMAT, self.writer_id, self.written, *self.scope, self.message, self.body, len(self.sketch), *rows]
        return orjson.dumps(head, option=orjson.OPT_APPEND_NEWLINE) + self.sketch + self.features

    @staticmethod
    def decode(record: bytes) -> "Lesson":
        """Reads every format up to this one. Raises ModelError for anything else."""
        head, _, rest = record.partition(b"\n")
        try:
            version, writer_id, written, *rows = orjson.loads(head)
            if version == 1:
                rows[:0] = None, None, None, 0, 0
            tenant, user, message, body, sketch_bytes, *rows = rows
            sketch, features = rest[:sketch_bytes], rest[sketch_bytes:]
            decisions = tuple(itertools.starmap(_decision, rows))
            is_sound = (
                type(written) is type(body) is int
                and body >= 0
                and (message is None or 0 <= message < 2**64)
                and len(features) % 4 == 0
            )
            fits = sketch_bytes == len(sketch) == (SKETCH_BYTES if sketch and user is not None else 0)
            if version in (1, FORMAT) and writer_id and decisions and is_sound and fits:
                return Lesson(
                    decisions, features, _name(writer_id), written, _scope(tenant, user), message, sketch, body
                )
        except (ValueError, TypeError):
            pass
        raise ModelError("a lesson is damaged")


# Stands where a lesson was struck out. It says nothing, but wins over any older copy.
BLANK = Lesson((Decision(None, 0, 0, None),), b"", "", 0, SHARED, 0)


def _decision(
    label: Any,
    weight: Any,
    time: Any,
    by: Any,
    correction: Any = 0,
    risen: Any = 0,
    tenant: Any = None,
    user: Any = None,
    quorum: Any = 0,
    pull: Any = 0,
    reviews: Any = 0,
) -> Decision:
    heaviest = 0 if label is None else MAX_WEIGHT
    are_numbers = (
        type(weight)
        is type(time)
        is type(correction)
        is type(risen)
        is type(quorum)
        is type(pull)
        is type(reviews)
        is int
    )
    if not (are_numbers and 0 <= weight <= heaviest and 0 <= risen <= heaviest and 0 <= pull <= heaviest):
        raise ValueError("not a decision")
    return Decision(
        _label(label), weight, time, _name(by), correction, risen, _scope(tenant, user), quorum, pull, reviews
    )


# These three are cached so that lessons share their texts, which would otherwise be a third of a small one.


@lru_cache(maxsize=2**12)
def _label(label: str | None) -> str | None:
    if label is not None and not _STORED_LABEL.fullmatch(label):
        raise ValueError("not a label")
    return label


@lru_cache(maxsize=2**12)
def _name(name: Any) -> Any:
    if name is not None and type(name) is not str:
        raise TypeError("not a name")
    return name


@lru_cache(maxsize=2**14)
def _scope(tenant: Any, user: Any) -> Scope:
    return Scope(_name(tenant), _name(user))


class Change(NamedTuple):
    """A key's new lesson or, with none, the removal of the one that was `written` then."""

    key: int
    lesson: Lesson | None
    written: int


def now() -> int:
    """In microseconds since 1970, as all times here."""
    return time.time_ns() // 1000


def lesson_key(message: int, scope: Scope = SHARED, occurrence: int = 0) -> int:
    """Where a message's lesson is kept. It is part of the format, and holds no name."""
    return (message + scope_key(scope) + occurrence * 0x9E3779B97F4A7C15) % 2**64


@lru_cache(maxsize=2**14)
def scope_key(scope: Scope) -> int:
    return 0 if scope == SHARED else int.from_bytes(hashlib.blake2b(orjson.dumps([*scope]), digest_size=8).digest())


def clean_label(label: object) -> str:
    """Labels ignore letter case, surrounding spaces, and how accents and widths are encoded."""
    if not isinstance(label, str):
        raise LabelError(f"a label must be text, not {type(label).__name__}")
    cleaned = unicodedata.normalize("NFKC", label).strip().lower()
    if not 0 < len(cleaned) <= MAX_LABEL_LENGTH or not cleaned.isprintable():
        raise LabelError(f"a label must be 1 to {MAX_LABEL_LENGTH} printable characters")
    return cleaned
