"""A lesson: all that the model keeps of one message. The model is the sum of its lessons."""

import re
import unicodedata
from typing import NamedTuple

import orjson

from nbstream.errors import LabelError, ModelError

FORMAT = 1
MAX_LABEL_LENGTH = 64
MAX_WEIGHT = 100
# Looser than `clean_label`, whose idea of "printable" changes with Python's Unicode version.
_STORED_LABEL = re.compile(rf"[^A-Z\x00-\x1f\x7f-\x9f]{{1,{MAX_LABEL_LENGTH}}}")
_KEPT_DECISIONS = 8
_OVERHEAD_BYTES = 512  # what Python spends on a lesson beside its features


class Decision(NamedTuple):
    """What somebody said of a message. No label means that it was forgotten."""

    label: str | None
    weight: int
    time: int  # microseconds since 1970, as all times here
    by: str | None


class Lesson(NamedTuple):
    decisions: tuple[Decision, ...]  # the last one counts; the others are there to roll back to
    features: bytes  # little-endian 32-bit hashes; none if the model never needed them
    origin: str  # the lessons topic, or the offline training run, that it was written for
    written: int  # of two lessons for one message, the later wins

    @property
    def label(self) -> str | None:
        return self.decisions[-1].label

    @property
    def weight(self) -> int:
        return self.decisions[-1].weight

    @property
    def size(self) -> int:
        return len(self.features) + _OVERHEAD_BYTES

    def followed_by(self, decision: Decision) -> tuple[Decision, ...]:
        """The first decision always stays, so that no number of bad ones is beyond a rollback."""
        return (self.decisions[0], *self.decisions[1:][2 - _KEPT_DECISIONS :], decision)

    def encode(self) -> bytes:
        """A line of JSON, then the features. The same in a checkpoint and on the lessons topic."""
        head = [FORMAT, self.origin, self.written, *map(tuple, self.decisions)]
        return orjson.dumps(head, option=orjson.OPT_APPEND_NEWLINE) + self.features

    @staticmethod
    def decode(record: bytes) -> "Lesson":
        head, _, features = record.partition(b"\n")
        try:
            version, origin, written, *rows = orjson.loads(head)
            decisions = tuple([Decision(*row) for row in rows])
            is_sound = isinstance(origin, str) and isinstance(written, int) and all(map(_is_sound, decisions))
        except (ValueError, TypeError):
            raise ModelError("a lesson is damaged") from None
        if version != FORMAT or not (is_sound and decisions) or len(features) % 4:
            raise ModelError("a lesson is damaged")
        return Lesson(decisions, features, origin, written)


def _is_sound(decision: Decision) -> bool:
    label, weight, time, by = decision
    if not (type(weight) is int and type(time) is int and (by is None or type(by) is str)):
        return False
    return weight == 0 if label is None else 0 <= weight <= MAX_WEIGHT and bool(_STORED_LABEL.fullmatch(label))


class Change(NamedTuple):
    """A message's new lesson or, with none, the expiry of the one that was `written` then."""

    fingerprint: int
    lesson: Lesson | None
    written: int


def clean_label(label: object) -> str:
    """Labels ignore letter case, surrounding spaces, and how accents and widths are encoded."""
    if not isinstance(label, str):
        raise LabelError(f"a label must be text, not {type(label).__name__}")
    cleaned = unicodedata.normalize("NFKC", label).strip().lower()
    if not 0 < len(cleaned) <= MAX_LABEL_LENGTH or not cleaned.isprintable():
        raise LabelError(f"a label must be 1 to {MAX_LABEL_LENGTH} printable characters")
    return cleaned
