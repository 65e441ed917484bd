"""The rules by which every replica builds the same model from one log. Nothing here does I/O.

The log is compacted, so it keeps the last entry for each key. Entries may come late, twice or not at all.

- Of two changes to a key the later `written` wins, and a removal wins over the lesson that it names.
- A lesson that we hold and the log lacks has expired if a watermark covers it, and must not come back.
  If none does, the log never had it or has lost it, and is given it.
- A watermark counts only if the log has lost nothing since it was written.
- A log that has lost entries may have lost removals. It is given one for each lesson that we once had and let go.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nbstream.errors import ModelError
from nbstream.model.claims import Format1Claim, check_claim, check_harmless, standing_claim
from nbstream.model.lesson import Change, now
from nbstream.model.model import Model, new_writer_id
from nbstream.model.provenance import Claim, Deployment, Progress
from nbstream.model.replays import is_beyond

_REMEMBERED_REMOVALS = 20_000  # a change that crosses a removal comes within seconds of it


class Watermark(NamedTuple):
    """The log has been given every lesson that a writer wrote up to a time."""

    writer_id: str
    until: int | None  # format 1 vouched for all that would ever be written under the topic's own id
    loss_mark: int  # the sum of the offsets at which the losses end that its author knew of


class Loss(NamedTuple):
    """Stands where the log had entries that cannot be read."""

    end: int


Entry = Change | Watermark | Claim | Format1Claim | Progress | Loss


class LossError(Exception):
    """The log has lost entries, so it must be read again from its start and compared with the model."""


class LogContents:
    """What a whole log adds up to. It is gathered before the model is touched, which may yet prove a stranger."""

    def __init__(self, model: Model, start: int) -> None:
        self._held = model.lessons
        self._own_mark = start
        self.changes: dict[int, Change] = {}
        self.overruled: set[int] = set()  # keys whose last entry is not the one that wins
        self.claims: list[Claim | Format1Claim] = []
        self.watermarks: dict[str, Watermark] = {}
        self.progress: dict[int, Progress] = {}

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Change):
            if (best := self.changes.get(entry.key)) and _rank(best) > _rank(entry):
                self.overruled.add(entry.key)
                return
            held = self._held.get(entry.key)
            self.changes[entry.key] = entry._replace(lesson=held) if held == entry.lesson else entry  # one copy
            self.overruled.discard(entry.key)
        elif isinstance(entry, Watermark):
            self.watermarks[entry.writer_id] = entry
        elif isinstance(entry, Progress):
            self.progress[entry.partition] = entry
        elif isinstance(entry, Loss):
            self._own_mark += entry.end  # so that damage behind an earlier one counts too
        else:
            self.claims.append(entry)

    @property
    def loss_mark(self) -> int:
        """It rises with each loss that we, or any replica, have found."""
        return max([self._own_mark, *(each.loss_mark for each in self.watermarks.values())])

    @property
    def has_unanswered_loss(self) -> bool:
        return self._own_mark > max((each.loss_mark for each in self.watermarks.values()), default=0)

    def given_until(self) -> dict[str, int]:
        newest = max((change.written for change in self.changes.values() if change.lesson), default=0)
        highest = self.loss_mark
        return {
            writer_id: newest if until is None else until
            for writer_id, until, loss_mark in self.watermarks.values()
            if loss_mark == highest
        }


class Replica:
    """Keeps a model in step with a log for one connection. Its methods return what the log must be given.

    With no `deployment` it follows: it takes any model, and has nothing for the log.
    """

    def __init__(self, model: Model, deployment: Deployment | None, given_settings: Mapping[str, Any]) -> None:
        self._model, self._deployment, self._given_settings = model, deployment, given_settings
        self._removals: OrderedDict[int, Change] = OrderedDict()
        self._overruled: set[int] = set()
        self._echoed_until = self.loss_mark = 0

    def new_contents(self, start: int) -> LogContents:
        return LogContents(self._model, start)

    def claim(self, log: LogContents, is_new_group: bool = False) -> Claim | None:
        """A claim that the log needs first, if any. Raises ModelError if the log is not ours to change."""
        model, own = self._model, self._model.provenance.claim
        standing = standing_claim(log.claims)
        if self._deployment is None:
            return None
        if own and standing and standing.deployment == self._deployment and _was_lost(own, standing, log, model):
            return dataclasses.replace(standing, id=new_writer_id(), generation=1, settings=model.settings)
        if standing:
            check_claim(standing, model, self._deployment, self._given_settings)
            return None
        self._adopt_format1_mode(log)
        if is_new_group and log.claims:
            check_harmless(model, {key: change.lesson for key, change in log.changes.items()}, log.given_until())
        return Claim(new_writer_id(), 0, now(), self._deployment, model.settings)

    def catch_up(self, log: LogContents, committed: Sequence[Progress] = ()) -> list[Entry]:
        """Bring the model up to date with a whole log. Raises ModelError, and changes nothing, if they cannot mix.

        `committed` is how far the group has come through the corrections, which format 1 noted nowhere else.
        """
        model, provenance = self._model, self._model.provenance
        if standing := standing_claim(log.claims):
            self._adopt(standing)
        else:
            self._adopt_format1_mode(log)
        # Each connection writes under a new id, so that its watermark cannot cover what an earlier one lost.
        model.writer_id, self.loss_mark = new_writer_id(), log.loss_mark
        given, lacking = log.given_until(), []
        for key, lesson in list(model.lessons.items()):
            if key not in log.changes and lesson.written <= given.get(lesson.writer_id, -1):
                model.put(key, None)
            elif key not in log.changes:
                lacking.append(Change(key, lesson, lesson.written))
        for change in sorted(log.changes.values(), key=lambda change: change.written):
            if self.loss_mark and self._has_let_go(change):
                self._remember(change._replace(lesson=None))
            self._take(change)
        self._overruled |= log.overruled
        unvouched = {writer: until for writer, until in provenance.writers.items() if until > given.get(writer, -1)}
        if log.has_unanswered_loss:  # even with nothing to give, this tells the running replicas
            unvouched[model.writer_id] = 0
        for writer_id, until in given.items():
            self.apply(Watermark(writer_id, until, self.loss_mark))
        for progress in log.progress.values():
            self.apply(progress)
        if self._deployment is None:
            return []
        provenance.progress |= {each.partition: each for each in committed if is_beyond(each, provenance.progress)}
        return [
            *sorted(lacking, key=lambda change: change.written),
            *self.repairs(),
            *self.announce(model.expire()),
            *(Watermark(writer_id, until, self.loss_mark) for writer_id, until in unvouched.items()),
            *(own for own in provenance.progress.values() if own != log.progress.get(own.partition)),
        ]

    def apply(self, entry: Entry) -> None:
        """Take an entry that came after `catch_up`. Raises LossError, or ModelError if it takes the model from us."""
        provenance = self._model.provenance
        if isinstance(entry, Loss) or (isinstance(entry, Watermark) and entry.loss_mark > self.loss_mark):
            raise LossError("the lessons topic has lost records")
        if isinstance(entry, Change):
            if not self._is_echo(entry):
                self._take(entry)
        elif isinstance(entry, Watermark):
            if entry.until is not None and entry.loss_mark == self.loss_mark:
                provenance.writers[entry.writer_id] = max(entry.until, provenance.writers.get(entry.writer_id, 0))
        elif isinstance(entry, Progress):
            if _is_later(entry, provenance.progress.get(entry.partition)):
                provenance.progress[entry.partition] = entry
        elif isinstance(entry, Claim) and (not provenance.claim or entry.generation > provenance.claim.generation):
            self._adopt(entry)

    def repairs(self) -> list[Change]:
        """Compaction keeps a key's last entry, so where that has lost, the winner is written again."""
        overruled, self._overruled = self._overruled, set()
        return [change for key in sorted(overruled) if self._deployment and (change := self._standing(key))]

    def announce(self, changes: Sequence[Change]) -> list[Entry]:
        """The entries for changes that were made to our own model."""
        for change in changes:
            if not change.lesson:
                self._remember(change)
        writer_id = self._model.writer_id
        until = self._model.provenance.writers.get(writer_id)
        return [*changes, Watermark(writer_id, until, self.loss_mark)] if changes and until else [*changes]

    def check_shares_verdicts(self, labels_topic: str) -> None:
        """For a follower in the cluster's own group, which gives it a share of the mail that others wait for."""
        claim = self._model.provenance.claim
        if claim and claim.deployment.labels_topic != labels_topic:
            raise ModelError(
                f"this follower would take mail from the replicas that answer on {claim.deployment.labels_topic}, "
                "and answer elsewhere; give it a kafka.group_id of its own"
            )

    @property
    def progress(self) -> Mapping[int, Progress]:
        return self._model.provenance.progress

    def _take(self, change: Change) -> None:
        standing = self._standing(change.key)
        if standing and _rank(standing) > _rank(change):
            self._overruled.add(change.key)
            return
        self._overruled.discard(change.key)
        if standing != change:
            self._model.put(change.key, change.lesson)
        if not change.lesson:
            self._remember(change)

    def _has_let_go(self, change: Change) -> bool:
        """Whether the model once had this lesson, and has none in its stead."""
        had_until = self._model.provenance.writers.get(change.lesson.writer_id, -1) if change.lesson else -1
        return change.written <= had_until and change.key not in self._model.lessons

    def _is_echo(self, change: Change) -> bool:
        """Whether this is a lesson of ours coming back, which we may have replaced or let expire since."""
        own_id, held = self._model.writer_id, self._model.lessons.get(change.key)
        if not change.lesson or change.lesson.writer_id != own_id or change.written <= self._echoed_until:
            return False
        self._echoed_until = change.written
        return held is None or held.writer_id == own_id

    def _standing(self, key: int) -> Change | None:
        held = self._model.lessons.get(key)
        return Change(key, held, held.written) if held else self._removals.get(key)

    def _remember(self, removal: Change) -> None:
        self._removals[removal.key] = removal
        if len(self._removals) > _REMEMBERED_REMOVALS:
            self._removals.popitem(last=False)

    def _adopt(self, claim: Claim) -> None:
        model, settings = self._model, claim.settings
        if self._deployment is None:  # a follower may try other formulas on the same counts
            check_claim(claim, model, None, {"mode": self._given_settings.get("mode", settings.mode)})
            settings = dataclasses.replace(settings, **self._given_settings)
        else:
            # A replica that was running when the settings were changed goes along, whatever its file says.
            check_claim(claim, model, self._deployment, {})
        model.configure(settings)
        model.provenance.claim = claim

    def _adopt_format1_mode(self, log: LogContents) -> None:
        model = self._model
        modes = [claim.mode for claim in log.claims if isinstance(claim, Format1Claim)]
        # Compaction may have put the loser of a race first. A replica that worked on this log has the winner's mode.
        has_worked_here = any(writer_id in model.provenance.writers for writer_id in log.watermarks)
        if not modes or model.settings.mode in (modes if has_worked_here else modes[:1]):
            return
        if model.lessons or "mode" in self._given_settings:
            raise ModelError(
                f"the lessons topic holds a model of mode {modes[0]}, and this replica has {model.settings.mode}. "
                "They cannot mix: give this model its own topics.lessons"
            )
        model.configure(dataclasses.replace(model.settings, mode=modes[0]))


def _rank(change: Change) -> tuple[int, bool, str]:
    return change.written, not change.lesson, change.lesson.writer_id if change.lesson else ""


def _is_later(progress: Progress, other: Progress | None) -> bool:
    return other is None or progress.written > other.written


def _was_lost(own: Claim, standing: Claim, log: LogContents, model: Model) -> bool:
    """Whether the log lost our claim, and an empty replica has since claimed it with other settings."""
    is_usurped = own not in log.claims and standing.generation == 0 and standing.made > own.made
    can_mix = standing.settings.mode == own.settings.mode or not log.changes
    return is_usurped and can_mix and standing.deployment == own.deployment and standing.settings != model.settings
