"""Many messages in one buffer, which is how kernels take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nbstream.jit import Array
from nbstream.mail.message import Mail
from nbstream.mail.segments import RAW


class Layout(NamedTuple):
    """Segment `j` is `data[starts[j]:ends[j]]`, of kind `kinds[j]`. Message `i` has those from `bounds[i]` on."""

    data: Array  # read-only
    kinds: Array
    starts: Array
    ends: Array
    bounds: Array


@dataclass(frozen=True, slots=True)
class Batch:
    layout: Layout
    size: int  # of all segments, in bytes
    largest: int  # the size of the largest segment
    message_ids: Mapping[int, str] = field(default_factory=dict)  # those that came beside a message, by its index

    def __len__(self) -> int:
        return len(self.layout.bounds) - 1

    @staticmethod
    def of(messages: "Sequence[bytes | Mail] | Batch") -> "Batch":
        if isinstance(messages, Batch):
            return messages
        pieces, kinds, bounds, message_ids = [], [], [0], {}
        for mail in messages:
            if isinstance(mail, bytes):
                pieces.append(mail)
                kinds.append(RAW)
            else:
                for kind, piece in mail.segments:
                    pieces.append(piece)
                    kinds.append(kind)
                if mail.message_id:
                    message_ids[len(bounds) - 1] = mail.message_id
            bounds.append(len(pieces))
        data, lengths = np.frombuffer(b"".join(pieces), np.uint8), list(map(len, pieces))
        edges = np.array([0, *lengths], np.int64).cumsum()
        layout = Layout(data, np.array(kinds, np.int64), edges[:-1], edges[1:], np.array(bounds, np.int64))
        return Batch(layout, len(data), max(lengths, default=0), message_ids)

    @staticmethod
    def of_raw(buffer: bytes | bytearray | memoryview | Array, starts: Array, ends: Array) -> "Batch":
        """Raw mail where it lies: message `i` is `buffer[starts[i]:ends[i]]`. The buffer is only read.

        The caller keeps each message within MAX_MESSAGE_BYTES. Raises ValueError for one outside the buffer.
        """
        data = np.frombuffer(memoryview(buffer).toreadonly(), np.uint8)  # type: ignore[arg-type]
        starts, ends = np.array(starts, np.int64), np.array(ends, np.int64)
        lengths = ends - starts
        if len(starts) != len(ends) or ((starts < 0) | (lengths < 0) | (ends > len(data))).any():
            raise ValueError("a message lies outside its buffer")
        layout = Layout(data, np.full(len(starts), RAW), starts, ends, np.arange(len(starts) + 1))
        return Batch(layout, int(lengths.sum()), int(lengths.max(initial=0)))
