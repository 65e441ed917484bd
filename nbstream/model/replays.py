"""Telling a new correction from one that is being read again, which must change nothing.

Offsets tell them apart on the topic where they were first read. On any other, such as a mirror, timestamps do,
up to the last correction that was dealt with.
"""

import hashlib
from collections.abc import Mapping

from nbstream.model.lesson import now
from nbstream.model.provenance import Progress


class ReplayFilter:
    """Takes each partition's corrections in order. `progress` is the model's, which the log keeps up to date."""

    def __init__(self, topic_id: str, progress: Mapping[int, Progress]) -> None:
        self._topic_id, self._before = topic_id, progress
        self._advanced: dict[int, Progress] = {}
        self._previous: dict[int, tuple[int, int]] = {}  # by partition: a timestamp and an identity

    def admit(self, partition: int, offset: int, timestamp: int, content: bytes) -> int | None:
        """A new correction's identity, or None for a replay."""
        last = self._advanced.get(partition) or self._before.get(partition)
        is_same_topic = last is not None and last.topic_id == self._topic_id
        previous = (
            (last.timestamp, last.correction) if last and is_same_topic else self._previous.get(partition, (0, 0))
        )
        correction = _identity(timestamp, content, previous[1] if previous[0] == timestamp else 0)
        self._previous[partition] = timestamp, correction
        if last is None:
            is_new = True
        elif is_same_topic:
            is_new = offset > last.offset or timestamp > last.newest  # the latter if the topic has lost its end
        else:
            is_new = timestamp > min(last.newest, last.written // 1000)
        if is_new or (last and not is_same_topic and correction == last.correction):
            newest, written = (last.newest, last.written) if last else (timestamp, 0)
            written = max(now(), written + 1)
            self._advanced[partition] = Progress(
                partition, self._topic_id, offset, timestamp, correction, max(newest, timestamp), written
            )
        return correction if is_new else None

    def take_progress(self) -> list[Progress]:
        """For the log, once the corrections admitted so far have had their effect."""
        advanced, self._advanced = self._advanced, {}
        return list(advanced.values())


def progress_before(partition: int, topic_id: str, offset: int) -> Progress:
    """What a group's committed offset says: all before it was dealt with, at some time before now."""
    written = now()
    return Progress(partition, topic_id, offset - 1, 0, 0, written // 1000, written)


def is_beyond(progress: Progress, known: Mapping[int, Progress]) -> bool:
    last = known.get(progress.partition)
    return (
        progress.offset >= 0 if last is None else last.topic_id == progress.topic_id and progress.offset > last.offset
    )


def _identity(timestamp: int, content: bytes, previous: int) -> int:
    """It does not depend on the correction's offset, topic or cluster.

    `previous` is that of the one before it if the two share a timestamp: a label that is given, changed and given
    again within a millisecond makes three corrections.
    """
    digest = hashlib.blake2b(b"%d %d " % (timestamp, previous), digest_size=8)
    digest.update(content)
    return int.from_bytes(digest.digest()) >> 1 or 1
