"""What the lessons add up to, whatever order they came in, and the scores that it gives to messages."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nbstream.features.extract import Features
from nbstream.jit import Array
from nbstream.model.lesson import SHARED, Lesson, Scope
from nbstream.model.pulls import pulls
from nbstream.model.scopes import ANY_CLASS, Chain, Scopes, Taught, text_key
from nbstream.model.scorer import Counted, Scored, Scorer
from nbstream.model.scoring import MailScorer
from nbstream.model.settings import ModelSettings
from nbstream.model.sketches import SketchIndex, sketches
from nbstream.model.support import Reports
from nbstream.model.textbook import TextbookScorer

_RECALL_LEAD = 7.0  # log-odds by which a message that was taught keeps its label: 0.999
_KEY_BITS = 2**64 - 1
_RUN_FEATURES, _RUN_COUNTS = 2**17, 2**21  # scored at a time: few enough for the cache, and for many classes


class Lift(NamedTuple):
    """A part of a score that comes from lessons as wholes, and not from counts."""

    reason: str
    scope: Scope
    row: int
    amount: float


class Judged(NamedTuple):
    """A run of a batch's messages, with their final scores."""

    first: int  # its first message's index in the batch
    counted: Counted
    scored: Scored
    versions: Sequence[str]
    lifts: dict[int, list[Lift]]  # by message of the run


_View = tuple[list[Taught], Chain, str]  # what the messages of one scope are scored on, and its version


class Knowledge:
    def __init__(self, lessons: Mapping[int, Lesson], settings: ModelSettings) -> None:
        self.scopes = Scopes()
        self.reports: dict[str | None, Reports] = {}  # by tenant
        self._lessons = lessons
        self.configure(settings)

    def configure(self, settings: ModelSettings) -> None:
        self.scorer: Scorer = MailScorer() if settings.mode == "mail" else TextbookScorer(settings)
        self._formula = text_key(settings.formula)

    @property
    def version(self) -> str:
        return self._version(self.scopes.digest)

    def chain(self, scope: Scope) -> Chain:
        return self.scopes.chain(self.scopes.links(scope))

    def lessons_by_label(self, scope: Scope) -> Mapping[str, int]:
        """Of the scope and those above it. For a user, those of the other users count too, risen or not."""
        every = [link.lessons for link in self.scopes.links(scope) if link.scope.user is None]
        if scope.user is not None:
            every += [self.reports[tenant].by_label for tenant in {None, scope.tenant} if tenant in self.reports]
        if len(every) == 1:
            return every[0]
        total = defaultdict[str, int](int)
        for lessons in every:
            for label, count in lessons.items():
                total[label] += count
        return total

    def count(self, key: int, lesson: Lesson, sign: int) -> None:
        """Add a lesson or take it away. Either way it must be among the lessons."""
        decision, scope = lesson.decisions[-1], lesson.scope
        if not decision.label:
            return
        digest = key * (text_key(decision.label) | 1) >> 32 if self.scorer.recalls_messages else 0
        if decision.pull and lesson.sketch:
            digest += text_key(f"{decision.label} {decision.pull} {lesson.sketch.hex()}")
            _count_pull(self.scopes.open(scope), key, lesson, sign)
        self.scopes.count_lesson(scope, decision.label, sign, digest)
        if decision.weight:
            self._count_features(scope, lesson, sign * decision.weight)
        # The weight meant for the scope above counts for the user alone, until and unless it rises.
        own = decision.risen
        if lesson.sketch:
            reports = self.reports.get(scope.tenant) or self.reports.setdefault(scope.tenant, Reports(self._lessons))
            for moved, direction in reports.count(key, lesson, sign):
                weight = direction * moved.decisions[-1].risen
                self._count_features(Scope(scope.tenant), moved, weight)
                if moved is lesson:
                    own = 0
                else:
                    self._count_features(moved.scope, moved, -weight)
            if not reports.by_label:
                del self.reports[scope.tenant]
        if own:
            self._count_features(scope, lesson, sign * own)

    def pulls(self, user: Taught, sketch: Array) -> dict[str, float]:
        related = [] if user.pulling is None else user.pulling.related(sketch)
        return pulls([(self._lessons[each.key].decisions[-1], each) for each in related]) if related else {}

    def judge(self, features: Features, scopes: Sequence[Scope] | None, format1: bool) -> Iterator[Judged]:
        """Score a batch, each message on the chain of its scope. `format1`: some lessons have keys of that format."""
        by_scope = self._views(set(scopes or [SHARED]))
        views = list(map(by_scope.__getitem__, scopes)) if scopes else [by_scope[SHARED]] * len(features.identities)
        rows = max([len(chain.labels) for _, chain, _ in by_scope.values()])
        for first, last in _runs(features.bounds, min(_RUN_FEATURES, _RUN_COUNTS // (rows or 1))):
            bounds, bodies = features.bounds[first : last + 1], features.bodies[first:last]
            ids = features.ids[(start := bounds.item(0)) : bounds.item(-1)]
            if start:
                bounds, bodies = bounds - start, bodies - start
            links, chains, versions = zip(*views[first:last], strict=True)
            counted = Counted.of(ids, bounds, bodies, chains, rows)
            judged = Judged(first, counted, self.scorer.score(counted), versions, {})
            if self.scorer.recalls_messages:
                self._lift(judged, features, links, format1)
            yield judged

    def _views(self, scopes: set[Scope]) -> dict[Scope, _View]:
        """Most users have taught nothing, and share the view of their tenant."""
        above = {}
        for tenant in {scope[0] for scope in scopes}:
            links = self.scopes.links(Scope(tenant))
            digest = sum([link.digest for link in links])
            above[tenant] = links, self.scopes.chain(links), self._version(digest), digest
        views = {}
        for scope in scopes:
            links, chain, version, digest = above[scope[0]]
            if scope[1] is not None and (user := self.scopes.taught.get(scope)):
                links, version = [*links, user], self._version(digest + user.digest)
                chain = self.scopes.chain(links, chain)
            views[scope] = links, chain, version
        return views

    def _lift(self, judged: Judged, features: Features, links: Sequence[list[Taught]], format1: bool) -> None:
        """From the widest scope to the narrowest, so that a user has the last word on their own mail."""
        lesson_at, first, rows = self._lessons.get, judged.first, None
        for message, identity in enumerate(features.identities[first : first + len(links)]):
            if len(own := links[message]) == 1 and not (lesson_at(identity) or format1):
                continue
            for link in own:
                if not link.lessons:
                    continue
                if link.pulling is not None:
                    if rows is None:
                        rows = sketches(*judged.counted[:3], features.sources[first : first + len(links)])
                    for label, pull in self.pulls(link, rows[message]).items():
                        _lift(judged, message, "reports of mail like it", link.scope, label, pull)
                lesson = lesson_at((identity + link.key) & _KEY_BITS if link.key else identity)
                if format1 and not (lesson or link.key):
                    lesson = lesson_at(features.format1_keys[first + message])
                if lesson and lesson.label:
                    _lift(judged, message, "this very message was taught", link.scope, lesson.label, None)

    def _count_features(self, scope: Scope, lesson: Lesson, weight: int) -> None:
        if lesson.label:
            features = np.frombuffer(lesson.features, np.uint32)
            for label in (lesson.label, ANY_CLASS) if self.scorer.needs_vocabulary else (lesson.label,):
                self.scopes.count_features(scope, label, features, weight)

    def _version(self, digest: int) -> str:
        return ((digest + self._formula) % 2**64).to_bytes(8).hex()


def _count_pull(user: Taught, key: int, lesson: Lesson, sign: int) -> None:
    index = user.pulling or SketchIndex()
    if sign > 0:
        index.add(key, np.frombuffer(lesson.sketch, np.uint64))
    else:
        index.remove(key)
    user.pulling = index or None


def _runs(bounds: Array, most: int) -> Iterator[tuple[int, int]]:
    """Ranges of messages with up to `most` features between them, or of one message."""
    first, count = 0, len(bounds) - 1
    while first < count:
        fits = bounds.item(count) - bounds.item(first) <= most
        last = count if fits else max(first + 1, int(bounds.searchsorted(bounds[first] + most, "right")) - 1)
        yield first, last
        first = last


def _lift(judged: Judged, message: int, reason: str, scope: Scope, label: str, amount: float | None) -> None:
    """Add to a class's score: with no amount, enough to carry it past every other."""
    labels = judged.counted.chains[message].labels
    scores, row = judged.scored.scores[message], labels.index(label)
    if scores[0] == -math.inf:
        scores[: len(labels)] = 0
    if amount is None:
        rivals = scores[: len(labels)].tolist()
        own = rivals.pop(row)
        amount = max(0.0, max(rivals, default=0.0) + _RECALL_LEAD - own)
    scores[row] += amount
    judged.lifts.setdefault(message, []).append(Lift(reason, scope, row, amount))
