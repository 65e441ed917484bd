"""From scores to verdicts, and from those to the form that is published. Both take a whole batch, to spare calls."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbstream.jit import Array, brief_kernel
from nbstream.model.knowledge import Judged
from nbstream.model.lesson import SHARED, Scope


class Verdict(NamedTuple):
    message_id: str | None
    label: str | None  # None while the model has too little to go on
    confidence: float  # the probability of `label`
    unsure: bool
    probabilities: dict[str, float]
    model: str
    tenant: str | None = None
    user: str | None = None

    def as_record(self, source: str | None) -> dict[str, Any]:
        """The published form, whose `id` says where the message came from."""
        return as_records([source], [self])[0]


_new_verdict = functools.partial(tuple.__new__, Verdict)  # twice as quick as calling the class


def as_records(sources: Iterable[str | None], verdicts: Iterable[Verdict]) -> list[dict[str, Any]]:
    records = []
    for source, (message_id, label, confidence, unsure, chances, model, tenant, user) in zip(
        sources, verdicts, strict=True
    ):
        record = {
            "id": source,
            "message_id": message_id,
            "label": label,
            "confidence": confidence,
            "unsure": unsure,
            "probabilities": chances,
            "model": model,
        }
        if tenant:
            record["tenant"] = tenant
        if user:
            record["user"] = user
        records.append(record)
    return records


def verdicts_of(
    judged: Judged, message_ids: Sequence[str | None], scopes: Sequence[Scope] | None, unsure_below: float
) -> list[Verdict]:
    """`message_ids` and `scopes` are those of the whole batch."""
    scores, run = judged.scored.scores, slice(judged.first, judged.first + len(judged.versions))
    probabilities, best = np.empty_like(scores), np.empty(len(scores), np.int64)
    _normalise(scores, probabilities, best)
    columns = scopes[run] if scopes else itertools.repeat(SHARED), judged.counted.chains, judged.versions
    rows = zip(message_ids[run], probabilities.tolist(), best.tolist(), *columns, strict=False)
    return [
        _new_verdict(
            (name, chain.labels[at], row[at], row[at] < unsure_below, dict(zip(chain.labels, row)), model, tenant, user)  # noqa: B905
            if at >= 0
            else (name, None, 0.0, True, {}, model, tenant, user)
        )
        for name, row, at, (tenant, user), chain, model in rows
    ]


@brief_kernel
def _normalise(scores: Array, probabilities: Array, best: Array) -> None:
    """Turn each row of scores into probabilities, and note its best column, or -1 if it has no opinion."""
    for message in range(len(scores)):
        row, highest, total = probabilities[message], -math.inf, 0.0
        best[message] = -1
        for column in range(len(row)):
            if scores[message, column] > highest:
                best[message], highest = column, scores[message, column]
        for column in range(len(row)):
            row[column] = math.exp(scores[message, column] - highest)
            total += row[column]
        for column in range(len(row)):
            row[column] /= total
