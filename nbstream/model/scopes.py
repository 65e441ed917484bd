"""What each scope has been taught, and the chains of scopes on which messages are scored."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from nbstream.jit import Array
from nbstream.model.counts import Counts
from nbstream.model.lesson import SHARED, Scope, scope_key
from nbstream.model.sketches import SketchIndex

ANY_CLASS = ""  # no label is empty, so the counts of all classes together can go by this name
_FEW_REPORTS = 24


class Taught:
    """The sum of what counts in one scope."""

    __slots__ = "chain", "changed", "counts", "digest", "key", "lessons", "pulling", "scope"

    def __init__(self, scope: Scope) -> None:
        self.scope, self.key = scope, scope_key(scope)
        self.lessons = Counter[str]()  # by label
        self.counts: dict[str, Counts] = {}  # by label, for those with any weight
        self.digest = 0  # a sum of hashes, so it depends on what was taught and not on the order
        self.changed = 0  # when its classes or counts last did, on the clock of `Scopes`
        self.chain: Chain | None = None  # the one that ends here, as it last was
        self.pulling: SketchIndex | None = None  # a user's lessons that have a pull

    @property
    def is_training(self) -> bool:
        """Whether it is a user who teaches more than a taste or two."""
        return self.scope.user is not None and self.lessons.total() > _FEW_REPORTS

    @property
    def labels(self) -> set[str]:
        return {*self.lessons, *self.counts} - {ANY_CLASS}


class Chain:
    """The shared scope and those below it that a message belongs to, as they were at one moment.

    The shared classes come first, so they have the same rows in every chain.
    """

    __slots__ = "cache", "is_trained", "label_set", "labels", "links", "made", "own", "shared", "size_bytes", "sizes"

    def __init__(self, links: Sequence[Taught], made: int) -> None:
        self.links, self.made = links, made
        rows: dict[str, int] = {}
        self.shared: list[tuple[int, Counts]] = []  # each table, after its row
        self.own: list[tuple[int, Counts]] = []
        totals, weights = list[int](), list[int]()
        for link in links:  # nearly each lesson with a weight makes a new chain, so this takes one pass
            for label in sorted(link.labels):
                if (row := rows.setdefault(label, len(rows))) == len(totals):
                    totals.append(0)
                    weights.append(0)
                if counts := link.counts.get(label):
                    (self.shared if link is links[0] else self.own).append((row, counts))
                    totals[row] += counts.total
                    weights[row] += counts.weight
        self.labels, self.label_set = tuple(rows), frozenset(rows)
        self.sizes = np.array([len(rows), *totals, *weights], np.float64)  # in this form, for kernels
        self.size_bytes = self.sizes.tobytes()  # which are quicker to join
        self.is_trained = len(rows) - weights.count(0) >= 2  # one class alone gives nothing to choose between
        self.cache: Any = None  # for the scorer

    @property
    def is_outdated(self) -> bool:
        return any([link.changed > self.made for link in self.links])  # noqa: C419

    @property
    def totals(self) -> Array:
        return self.sizes[1 : 1 + len(self.labels)]

    @property
    def weights(self) -> Array:
        return self.sizes[1 + len(self.labels) :]


class Scopes:
    """Every scope that has been taught anything."""

    def __init__(self) -> None:
        self.taught = {SHARED: Taught(SHARED)}
        self.digest = 0  # of all of them
        self.entries = self.counts_bytes = 0  # of all their counts
        self.users = Counter[str | None]()  # by tenant, as is the next
        self.reports = Counter[str | None]()
        self._clock = 0

    def links(self, scope: Scope) -> list[Taught]:
        """From the shared scope down to this one, without those that have been taught nothing."""
        links = [self.taught[SHARED]]
        if scope.tenant is not None and (tenant := self.taught.get((scope.tenant, None))):  # type: ignore[call-overload]
            links.append(tenant)
        if scope.user is not None and (user := self.taught.get(scope)):
            links.append(user)
        return links

    def chain(self, links: list[Taught], above: Chain | None = None) -> Chain:
        """`above` is that of all links but the last, if the caller has it."""
        last = links[-1]
        if len(links) > 1 and not last.counts:  # most users add no counts and no class, and need no chain
            above = above or self.chain(links[:-1])
            if above.label_set.issuperset(last.lessons):
                return above
        chain = last.chain
        if chain is None or chain.links != links or (chain.made < self._clock and chain.is_outdated):
            chain = last.chain = Chain(links, self._clock)
        return chain

    def count_lesson(self, scope: Scope, label: str, sign: int, digest: int) -> None:
        """Add or take away a lesson, with a hash of whatever it does beside adding counts."""
        taught = self.open(scope)
        taught.lessons[label] = lessons = taught.lessons[label] + sign
        if not lessons:
            del taught.lessons[label]
        if scope.user is not None:
            self.reports[scope.tenant] += sign
        self._close(taught, sign * digest, has_changed=lessons == (sign > 0))

    def count_features(self, scope: Scope, label: str, features: Array, weight: int) -> None:
        taught = self.open(scope)
        counts = taught.counts.get(label) or taught.counts.setdefault(label, Counts())
        self._measure(counts, -1)
        digest = counts.add(features, weight, text_key(label))
        if counts.weight:
            self._measure(counts, 1)
        else:
            del taught.counts[label]
        self._close(taught, digest, has_changed=True)

    def open(self, scope: Scope) -> Taught:
        if (taught := self.taught.get(scope)) is None:
            taught = self.taught[scope] = Taught(scope)
            self.users[scope.tenant] += scope.user is not None
        return taught

    def _measure(self, counts: Counts, sign: int) -> None:
        self.entries += sign * counts.entries
        self.counts_bytes += sign * counts.slots.nbytes

    def _close(self, taught: Taught, digest: int, has_changed: bool) -> None:
        taught.digest = (taught.digest + digest) % 2**64
        self.digest = (self.digest + digest * (taught.key | 1)) % 2**64
        if has_changed:
            self._clock = taught.changed = self._clock + 1
        if not (taught.lessons or taught.counts or taught.scope == SHARED):
            del self.taught[taught.scope]
            self.users[taught.scope.tenant] -= taught.scope.user is not None


@lru_cache(maxsize=1024)
def text_key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
