"""The classifier that the daemon, the command line and Python programs all share."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbstream.features.extract import Features, batches, extract
from nbstream.mail.batch import Batch
from nbstream.mail.message import Mail, Message, read_message, read_name
from nbstream.model.evidence import Evidence, evidence
from nbstream.model.knowledge import Judged
from nbstream.model.lesson import Change, Level, Scope, Teaching, clean_label
from nbstream.model.model import Example, Model, Summary
from nbstream.model.settings import UNSURE_BELOW, Mode, ModelSettings, Priors
from nbstream.model.verdicts import Verdict, verdicts_of
from nbstream.store import Checkpoint, Snapshot

__all__ = ["Classifier", "Evidence", "Explanation", "Verdict"]


@dataclass(frozen=True)
class Explanation:
    """`score` is the log-odds of the label against its closest `rival`, and the sum of the weights."""

    verdict: Verdict
    rival: str | None
    score: float
    evidence: list[Evidence]  # the weightiest first


class Classifier:
    """Naive Bayes that learns one message at a time and can unlearn any of them.

    A message is raw mail as bytes or text, or a mapping as docs/records.md describes. Malformed mail
    gets a verdict; only a mapping that breaks the format, or a message past 40 MiB, raises MessageError.
    `tenant` and `user` say whose mail it is, and stand before the mapping's keys of those names.
    """

    def __init__(
        self,
        mode: Mode = ModelSettings.mode,
        *,
        alpha: float = ModelSettings.alpha,
        priors: Priors = ModelSettings.priors,
        max_megabytes: float = ModelSettings.max_megabytes,
        max_classes: int = ModelSettings.max_classes,
        unsure_below: float = UNSURE_BELOW,
    ) -> None:
        self._model = Model(ModelSettings(mode, alpha, priors, max_megabytes, max_classes))
        self.unsure_below = unsure_below

    @classmethod
    def of(cls, model: Model, unsure_below: float = UNSURE_BELOW) -> "Classifier":
        classifier = cls(unsure_below=unsure_below)
        classifier._model = model
        return classifier

    @classmethod
    def load(cls, folder: str | Path, *, unsure_below: float = UNSURE_BELOW) -> "Classifier":
        """Works while a daemon uses the folder. Raises ModelError if the model is missing or damaged."""
        return cls.of(Checkpoint(folder).load(), unsure_below)

    def save(self, folder: str | Path) -> None:
        """Replace the folder's model, atomically. Raises ModelError if a daemon is using it."""
        checkpoint = Checkpoint(folder)
        with checkpoint.locked():
            checkpoint.save(Snapshot.of(self._model))

    @property
    def labels(self) -> list[str]:
        """The shared classes. A tenant or a user may have more."""
        return self._model.labels

    @property
    def version(self) -> str:
        """Of the whole model. A verdict's `model` covers only the scopes that it was scored on."""
        return self._model.version

    @property
    def settings(self) -> ModelSettings:
        return self._model.settings

    @property
    def is_trained(self) -> bool:
        return self._model.is_trained

    def summary(self) -> Summary:
        return self._model.summary()

    def classify(self, message: Message, *, tenant: str | None = None, user: str | None = None) -> Verdict:
        batch = [read_message(message)]
        return self.verdicts(self.extract(batch), _owners(batch, tenant, user))[0]

    def classify_many(
        self, messages: Iterable[Message], *, tenant: str | None = None, user: str | None = None
    ) -> list[Verdict]:
        """A verdict for each message, in order."""
        each = (self.verdicts(self.extract(batch), _owners(batch, tenant, user)) for batch in batches(messages))
        return list(itertools.chain.from_iterable(each))

    def explain(
        self, message: Message, top: int | None = None, *, tenant: str | None = None, user: str | None = None
    ) -> Explanation:
        """Why a message gets its label. With `top`, the evidence is cut to that many pieces."""
        batch = [read_message(message)]
        return self.explanations(self.extract(batch, describable=True), _owners(batch, tenant, user), top)[0]

    def learn(
        self,
        message: Message,
        label: str,
        *,
        by: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        scope: Level | None = None,
    ) -> bool:
        """Returns whether the model changed. A repeat does not change it, and a new label replaces the old.

        `scope` says whom it teaches: by default the narrowest that the call, or else the message, names.
        """
        return self.learn_many([(message, label)], by=by, tenant=tenant, user=user, scope=scope) == 1

    def learn_many(
        self,
        examples: Iterable[tuple[Message, str]],
        *,
        by: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        scope: Level | None = None,
    ) -> int:
        """Learn (message, label) pairs in order. Returns how many were not repeats.

        In the textbook modes the pairs are a table, whose equal rows are separate observations.
        """
        for_messages, for_labels = itertools.tee(examples)
        learned, seen = 0, Counter[tuple[int, Scope]]()
        for batch in batches(message for message, _ in for_messages):
            features = self.extract(batch)
            for index, (author, (_, label)) in enumerate(zip(_owners(batch, tenant, user), for_labels, strict=False)):
                taught = author.taught(scope, Scope(tenant, user))
                row = features.identities[index], taught
                learned += bool(
                    self.teach(features, index, Teaching(clean_label(label), taught, by, author, seen[row]))
                )
                if not self._model.recalls_messages:
                    seen[row] += 1
        return learned

    def forget(
        self,
        message: Message,
        *,
        by: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        scope: Level | None = None,
    ) -> bool:
        """Take back exactly what the message taught, as often as it did. Returns whether it had been learned."""
        batch = [read_message(message)]
        (author,) = _owners(batch, tenant, user)
        taught = author.taught(scope, Scope(tenant, user))
        return bool(self.teach(self.extract(batch), 0, Teaching(None, taught, by, author)))

    # The steps, for callers that use one reading of a batch for several things.

    def extract(self, messages: Sequence[bytes | Mail] | Batch, describable: bool = False) -> Features:
        """Read checked messages. This touches no counts, so any thread may call it at any time."""
        return extract(messages, self._model.settings.mode, describable)

    def verdicts(self, features: Features, scopes: Sequence[Scope] | None = None) -> list[Verdict]:
        """`scopes` has one for each message. Without it, all are scored on the shared model."""
        verdicts = []
        for judged in self._judge(features, scopes):
            verdicts += verdicts_of(judged, features.message_ids, scopes, self.unsure_below)
        return verdicts

    def explanations(
        self, features: Features, scopes: Sequence[Scope] | None = None, top: int | None = None
    ) -> list[Explanation]:
        """Verdicts with their evidence, from one scoring. The features must be `describable`."""
        explanations = []
        for judged in self._judge(features, scopes):
            verdicts = verdicts_of(judged, features.message_ids, scopes, self.unsure_below)
            explanations += [
                Explanation(each, *evidence(features, judged, at, top)) for at, each in enumerate(verdicts)
            ]
        return explanations

    def teach(self, features: Features, index: int, teaching: Teaching) -> list[Change]:
        """Learn one message of a batch under a clean label, or forget it. Returns what changed."""
        format1_keys = features.format1_candidates[index] if self._model.format1_lessons else []
        body = features.bodies.item(index) - features.bounds.item(index)
        example = Example(features.of(index), body, features.sources.item(index))
        return self._model.teach(features.identities[index], example, teaching, format1_keys)

    def warm_up(self) -> None:
        """Load every kernel now, or compile it on a first run, so that no later call has to wait."""
        scratch = Classifier(self._model.settings.mode)
        words = " ".join(map(str, range(10, 10_000)))  # enough to make the counts grow
        scratch.learn_many([(words, "a"), ("two", "b"), ("three", "b")])
        scratch.learn_many([("two", "a"), ("three", "a")], user="c")
        scratch.explain("two", user="c")
        if self._model.format1_lessons:
            self.verdicts(self.extract([b"two"]))

    def _judge(self, features: Features, scopes: Sequence[Scope] | None) -> Iterator[Judged]:
        return self._model.knowledge.judge(features, scopes, self._model.format1_lessons > 0)


def _owners(messages: Sequence[bytes | Mail], tenant: str | None, user: str | None) -> list[Scope]:
    given = Scope(read_name(tenant, "tenant"), read_name(user, "user"))
    return [given if isinstance(each, bytes) else Scope(each.tenant, each.user).renamed(given) for each in messages]
