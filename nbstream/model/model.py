"""The model: the latest lesson for each message in each scope, and how corrections change them."""

import itertools
import secrets
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nbstream.errors import LabelError, ModelError
from nbstream.jit import Array
from nbstream.model.edits import Edit
from nbstream.model.expiry import ExpiryOrder
from nbstream.model.journal import Journal
from nbstream.model.knowledge import Knowledge
from nbstream.model.lesson import BLANK, SHARED, Change, Decision, Lesson, Scope, Teaching, lesson_key, now
from nbstream.model.provenance import Provenance
from nbstream.model.reviews import ReviewQueue
from nbstream.model.settings import ModelSettings
from nbstream.model.sketches import sketches
from nbstream.model.weighing import Trial, Weights, review, stored_features, weigh, weigh_report


class Example(NamedTuple):
    """One message of `Features`."""

    features: Array
    body: int = 0  # where its headers' features end
    source: int = 0  # its list or sender


class TenantSummary(NamedTuple):
    lessons_by_label: dict[str, int]  # those that name the tenant and no user
    users: int
    reports: int  # its users' lessons


class Summary(NamedTuple):
    version: str
    settings: ModelSettings
    lessons_by_label: dict[str, int]  # of the shared scope
    features: int  # counts above zero: one for each class and scope that has a feature
    lesson_bytes: int
    counts_bytes: int
    expired: int  # lessons that this object has let go
    tenants: dict[str, TenantSummary]
    users: int  # with a tenant or without, as is the next
    reports: int


class Model:
    """Not safe to share between threads while it learns."""

    def __init__(self, settings: ModelSettings) -> None:
        self.lessons: dict[int, Lesson] = {}
        self.knowledge = Knowledge(self.lessons, settings)
        self.provenance = Provenance()
        self.writer_id = new_writer_id()
        self.lesson_bytes = self.format1_lessons = self.expired = 0
        self._expiry, self._reviews = ExpiryOrder(), ReviewQueue()
        self.settings = settings
        self.journal: Journal | None = None  # while a checkpoint follows it

    def configure(self, settings: ModelSettings) -> None:
        """Take other settings. A lower bound takes effect with the next `expire`."""
        if settings.mode != self.settings.mode and self.lessons:
            raise ModelError(f"the model has mode {self.settings.mode}, not {settings.mode}")
        self.settings = settings
        self.knowledge.configure(settings)

    @property
    def labels(self) -> list[str]:
        """Those of the shared scope."""
        return list(self.knowledge.chain(SHARED).labels)

    @property
    def version(self) -> str:
        """Equal for two models exactly when they give everybody the same verdicts, short of a 64-bit collision."""
        return self.knowledge.version

    @property
    def is_trained(self) -> bool:
        """Whether there is any scope with two classes to choose between."""
        return any(self.knowledge.chain(scope).is_trained for scope in self.knowledge.scopes.taught)

    @property
    def recalls_messages(self) -> bool:
        return self.knowledge.scorer.recalls_messages

    def summary(self) -> Summary:
        scopes = self.knowledge.scopes

        def by_label(scope: Scope) -> dict[str, int]:
            return dict(sorted(scopes.taught[scope].lessons.items())) if scope in scopes.taught else {}

        tenants = {
            name: TenantSummary(by_label(Scope(name)), scopes.users[name], scopes.reports[name])
            for name in sorted(filter(None, scopes.users))
            if scopes.users[name] or Scope(name) in scopes.taught
        }
        sizes = scopes.entries, self.lesson_bytes, scopes.counts_bytes, self.expired
        people = tenants, scopes.users.total(), scopes.reports.total()
        return Summary(self.version, self.settings, by_label(SHARED), *sizes, *people)

    def teach(
        self, message: int, example: Example, teaching: Teaching, format1_keys: Iterable[int] = ()
    ) -> list[Change]:
        """Learn a message under a clean label, or forget it. Returns what changed: nothing, for a repeat.

        `format1_keys` are those under which format 1 may have kept it.
        """
        changes = self._decide(message, example, teaching, format1_keys)
        if teaching.label is None and not self.recalls_messages:  # its later copies go too
            for occurrence in itertools.count(teaching.occurrence + 1):
                if lesson_key(message, teaching.scope, occurrence) not in self.lessons:
                    break
                changes += self._decide(message, example, teaching._replace(occurrence=occurrence), ())
        if not changes:
            return []
        changes += map(self._review, self._reviews.due(teaching.scope, teaching.by, teaching.label))
        return changes + self.expire()

    def edit(self, edit: Edit) -> list[Change]:
        edited = [(key, lesson, edit(lesson)) for key, lesson in self.lessons.items()]
        return [self._write(key, new, old.written) for key, old, new in edited if new != old]

    def restore(self, lessons: Mapping[int, Lesson]) -> list[Change]:
        """Hold these lessons and no others. All are written anew, so they win over any copy anywhere."""
        wanted = dict.fromkeys(self.lessons, BLANK) | dict(lessons)
        after = {key: max(lesson.written, self.lessons.get(key, BLANK).written) for key, lesson in wanted.items()}
        return [self._write(key, lesson, after[key]) for key, lesson in wanted.items()]

    def expire(self) -> list[Change]:
        """Let lessons go until the rest fit: first those whose message the others would get right anyway."""
        changes = []
        while self.lesson_bytes > self.settings.max_megabytes * 2**20:
            key, *others = self._expiry.candidates()
            if others and self.recalls_messages and (self.lessons[key].weight or self.lessons[key].decisions[-1].risen):
                key = max([key, *others], key=self._lead_without)
            changes.append(Change(key, None, self.lessons[key].written))
            self.put(key, None)
        self.expired += len(changes)
        return changes

    def put(self, key: int, lesson: Lesson | None) -> None:
        """Replace whatever lesson a key had. Every change to the model comes through here."""
        if earlier := self.lessons.get(key):
            self._count(key, earlier, -1)
            self._expiry.remove(key, earlier)
            del self.lessons[key]
        if lesson:
            self.lessons[key] = lesson
            self._count(key, lesson, 1)
            self._expiry.add(key, lesson)
        if self.journal is not None:
            self.journal.note(key, earlier, lesson)

    def _decide(self, message: int, example: Example, teaching: Teaching, format1_keys: Iterable[int]) -> list[Change]:
        label, scope, by, author, occurrence, correction = teaching
        occurrence = 0 if self.recalls_messages else occurrence
        key = held_at = lesson_key(message, scope, occurrence)
        if self.format1_lessons and key not in self.lessons and scope == SHARED and not occurrence:
            held_at = next(filter(self.lessons.__contains__, format1_keys), key)
        earlier = self.lessons.get(held_at, BLANK)
        if label == earlier.label or (correction and any(each.correction == correction for each in earlier.decisions)):
            return []
        if label and label not in self.knowledge.scopes.taught[SHARED].lessons:
            self._check_room_for_class(label, scope)
        if earlier is not BLANK:
            self.put(held_at, None)
        sketch = earlier.sketch or (_sketch(example) if scope.user is not None and self.recalls_messages else b"")
        if earlier.features:  # the earlier decisions, which a rollback may bring back, were made on these
            example = Example(stored_features(earlier), earlier.body or example.body)
        weight, risen, quorum, pull, reviews = self._weigh(example, label, scope, sketch)
        decision = Decision(label, weight, now(), by, correction, risen, author, quorum, pull, reviews)
        decisions = earlier.followed_by(decision)
        kept = earlier.features or (example.features.tobytes() if weight or risen else b"")
        lesson = Lesson(decisions, kept, "", 0, scope, message, sketch, example.body if kept else 0)
        changes = [self._write(key, lesson, earlier.written)]
        if held_at != key:
            changes.append(self._write(held_at, BLANK, earlier.written))
        return changes

    def _check_room_for_class(self, label: str, scope: Scope) -> None:
        labels = self.knowledge.chain(scope).labels
        if label not in labels and len(labels) >= self.settings.max_classes:
            raise LabelError(f"the model already has {len(labels)} classes, which is model.max_classes")

    def _count(self, key: int, lesson: Lesson, sign: int) -> None:
        self.lesson_bytes += sign * lesson.size
        self.format1_lessons += sign * (lesson.message is None)
        self.knowledge.count(key, lesson, sign)
        self._reviews.count(key, lesson, sign)

    def _weigh(self, example: Example, label: str | None, scope: Scope, sketch: bytes) -> Weights:
        if label is None or not self.recalls_messages:
            return Weights(int(label is not None))
        features, body, _ = example
        if sketch:
            return weigh_report(self.knowledge, scope, features, body, label, np.frombuffer(sketch, np.uint64))
        return weigh(self.knowledge, scope, features, body, label)

    def _review(self, key: int) -> Change:
        lesson = self.lessons[key]
        *earlier, last = lesson.decisions
        last = last._replace(weight=review(self.knowledge, lesson), reviews=last.reviews - 1)
        features = lesson.features if earlier or last.weight or last.reviews else b""
        return self._write(key, lesson._replace(decisions=(*earlier, last), features=features), lesson.written)

    def _lead_without(self, key: int) -> float:
        """How far a lesson's class leads for its own message, by the other lessons. It is then last in line."""
        lesson = self.lessons[key]
        self._expiry.remove(key, lesson)
        self._expiry.add(key, lesson)
        return Trial.without(self.knowledge, lesson).lead

    def _write(self, key: int, lesson: Lesson, after: int) -> Change:
        """Sign a lesson and put it. It is later than `after` and than our last, even if the clock is behind."""
        written = max(now(), after + 1, self.provenance.writers.get(self.writer_id, 0) + 1)
        self.provenance.writers[self.writer_id] = written
        self.put(key, lesson := Lesson(lesson.decisions, lesson.features, self.writer_id, written, *lesson[4:]))
        return Change(key, lesson, written)


def new_writer_id() -> str:
    return secrets.token_hex(8)


def _sketch(example: Example) -> bytes:
    features, body, source = example
    edges = np.array([0, len(features), body])
    return sketches(features, edges[:2], edges[2:], np.array([source], np.uint64)).tobytes()
