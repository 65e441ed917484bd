"""Naive Bayes as the mail mode scores it. docs/model.md has the formulas and their reasons.

Scores come straight from the counts, so a lesson costs only its own features. Terms are summed as
integers, and the logarithm is plain arithmetic, so every processor gives the same result.
"""

import math
from typing import NamedTuple

import numpy as np

from nbstream.jit import Array, brief_kernel, helper
from nbstream.model.scorer import Counted, Scored

_SMOOTHING = np.float32(3.5)
_COMMONNESS_PENALTY = 3.0
_SIZE_SHRINKAGE = 0.05
_YOUNG_CLASS, _YOUNG_MODEL = 5.0, 50.0  # in lesson weight
_NORM_FLOOR = 10.0
_HEADERS_DISCOUNT, _SATURATION = 1.25, 0.25

_SHARPNESS, _SHARPNESS_GROWTH = 3.0, 0.375  # for two classes, and the power by which it grows with more
_HALF_TRUSTED = 20  # the weight, outside the largest class, at which a young model's scores are halved

_OPENING = 600  # features of the body, among which its familiar pairs are counted
_BODY_PAIRS, _BODY_AGREEMENT, _ENOUGH_AGREEMENT, _DECISIVE = 0.4, 0.25, 0.65, 2.0
_FAMILIAR, _SURE = 0.72, math.log(9)  # below that familiarity, no class leads by these log-odds

_UNIT = np.float32(2**16)
_HEADERS, _BODY, _SCALES = range(3)


class _Batch(NamedTuple):
    """The arrays of `Counted` and `Scored`, and room to work in."""

    features: Array
    bounds: Array
    bodies: Array
    counts: Array
    sizes: Array  # those of each message's chain, end to end
    scores: Array
    terms: Array
    factors: Array
    by_feature: Array  # three rows: a feature's weight, and the sum of its scaled counts and of their squares
    by_class: Array  # three rows: a class's raw score for the headers, that for the body, and its scale


class MailScorer:
    recalls_messages = True
    needs_vocabulary = False

    def score(self, counted: Counted, sizes: Array | None = None) -> Scored:
        """`sizes` stands in for those of the chains, to score as if a lesson were not there."""
        features, bounds, bodies, chains, counts = counted
        if len(chains) == 1:
            sizes, longest = chains[0].sizes if sizes is None else sizes, len(features)
        else:
            sizes = np.frombuffer(bytearray().join([chain.size_bytes for chain in chains]))
            longest = np.diff(bounds).max()
        scores, factors = np.empty((len(chains), len(counts))), np.zeros((len(chains), 3))
        terms = np.empty(counts.shape, np.int32)
        by_feature, by_class = np.empty((3, longest), np.float32), np.empty((3, len(counts)))
        _score(features, bounds, bodies, counts, sizes, scores, terms, factors, by_feature, by_class)
        return Scored(scores, terms, factors)


@brief_kernel
def _score(*arrays: Array) -> None:
    batch, at = _Batch(*arrays), 0  # Python hands over plain arrays several times faster than a named tuple
    for message in range(len(batch.scores)):
        labels = int(batch.sizes[at])
        totals, weights = batch.sizes[at + 1 : at + 1 + labels], batch.sizes[at + 1 + labels : at + 1 + 2 * labels]
        at += 1 + 2 * labels
        for row in range(batch.scores.shape[1]):
            batch.scores[message, row] = -math.inf
        _score_message(batch, message, totals, weights)


@helper
def _score_message(batch: _Batch, message: int, totals: Array, weights: Array) -> None:
    weight = heaviest = 0.0
    for each in weights:  # numpy's sum would make every start import more of numba, and scipy
        weight, heaviest = weight + each, max(heaviest, each)
    if weight == heaviest:
        return
    scales, factors = batch.by_class[_SCALES][: len(weights)], batch.factors[message]
    classes = _scale_classes(totals, weights, weight, scales)
    growth = math.pow(classes / 2, _SHARPNESS_GROWTH)
    edges = batch.bounds[message], batch.bodies[message], batch.bounds[message + 1]
    for part in range(2):
        start, stop, raw = edges[part], edges[part + 1], batch.by_class[part][: len(scales)]
        ranks = _weigh_features(batch, start, stop, scales, classes, np.float32(_COMMONNESS_PENALTY / weight))
        for row in range(len(raw)):
            raw[row] = _sum_logs(batch, start, stop, row, np.float32(scales[row]))
        first, second = _best_two(raw)
        norm = 1 / (_UNIT * math.sqrt(ranks + _NORM_FLOOR) * (_HEADERS_DISCOUNT * growth if part == _HEADERS else 1))
        factors[part] = norm / math.sqrt(1 + _SATURATION * (raw[first] - raw[second]) * norm)
        for row in range(len(raw)):
            raw[row] *= factors[part]
    scores = batch.scores[message][: len(scales)]
    for row in range(len(scores)):
        scores[row] = batch.by_class[_HEADERS, row] + batch.by_class[_BODY, row]
    first, second = _best_two(scores)
    trust = (weight - heaviest) / (weight - heaviest + _HALF_TRUSTED)
    ceiling = _SURE * (_familiarity(batch, message, first, second) * growth / _FAMILIAR) ** 8
    calibration = min(_SHARPNESS * growth * trust, ceiling / max(scores[first] - scores[second], 1e-9))
    for row in range(len(scores)):
        scores[row] *= calibration
    factors[0], factors[1], factors[2] = factors[0] * calibration, factors[1] * calibration, calibration


@helper
def _best_two(scores: Array) -> tuple[int, int]:
    first, second = 0, -1
    for row in range(1, len(scores)):
        if scores[row] > scores[first]:
            first, second = row, first
        elif second < 0 or scores[row] > scores[second]:
            second = row
    return first, second


@helper
def _familiarity(batch: _Batch, message: int, first: int, second: int) -> float:
    """How like the leading class's own mail a message is. Words alone are too common to tell; pairs are not."""
    start, body, stop = batch.bounds[message], batch.bodies[message], batch.bounds[message + 1]
    in_body = _known_pairs(batch, body, min(stop, body + _OPENING), first, 2.0)
    in_headers = _known_pairs(batch, start, body, first, 1 + 1.5 * in_body)
    agreement = float(batch.by_class[_BODY, first] - batch.by_class[_BODY, second])
    by_any_route = in_body * min(1.0, agreement / _DECISIVE)  # a known body that decides alone needs no known headers
    evidence = _BODY_PAIRS * in_body + _BODY_AGREEMENT * min(agreement, _ENOUGH_AGREEMENT)
    return max(_FAMILIAR / 2, max(in_headers, by_any_route) + evidence)


@helper
def _known_pairs(batch: _Batch, start: int, stop: int, row: int, prior: float) -> float:
    """The share of the features of the lowest rank that a class has, as if it had `prior` of three more."""
    features, counts, pairs, known = batch.features[start:stop], batch.counts[row][start:stop], 0, 0
    for index in range(len(features)):
        is_pair = features[index] & 3 == 0
        pairs, known = pairs + is_pair, known + (is_pair & (counts[index] > 0))
    return (known + prior) / (pairs + 3)


@helper
def _scale_classes(totals: Array, weights: Array, weight: float, scales: Array) -> np.float32:
    """Fill in what brings each class's counts to a common size. Returns the effective number of classes.

    That number barely moves for a class with a stray lesson or two, so neither do the others' scores.
    """
    total = squares = 0.0
    for size in totals:
        total, squares = total + size, squares + size * size
    classes = max(2.0, total * total / max(squares, 1.0))
    mean_total, mean_weight = max(total, 1.0) / classes, weight / classes
    youth = _YOUNG_CLASS * mean_weight / (mean_weight + _YOUNG_MODEL)
    for row in range(len(scales)):
        size_scale = (1 + _SIZE_SHRINKAGE) / (totals[row] / mean_total + _SIZE_SHRINKAGE)
        scales[row] = size_scale * weights[row] / (weights[row] + youth)
    return np.float32(classes)


@helper
def _weigh_features(
    batch: _Batch, start: int, stop: int, scales: Array, classes: np.float32, commonness: np.float32
) -> float:
    """Weight each feature by how lopsided, well attested and uncommon it is. Returns the sum of their ranks."""
    zero, one, features = np.float32(0), np.float32(1), batch.features[start:stop]
    weights, sums, squares = batch.by_feature[0], batch.by_feature[1], batch.by_feature[2]
    for index in range(len(features)):
        sums[index] = squares[index] = zero
    for row in range(len(scales)):
        counts, scale = batch.counts[row][start:stop], np.float32(scales[row])
        for index in range(len(features)):
            count = counts[index] * scale
            sums[index] += count
            squares[index] += count * count
    half_ranks = 0
    for index in range(len(features)):
        size, half_rank = sums[index], _half_rank(features[index])
        lopsided = max(zero, (classes * squares[index] / max(size * size, np.float32(1e-12)) - one) / (classes - one))
        strength = lopsided * np.float32(math.sqrt(lopsided)) * size / ((size + one) * (one + commonness * size))
        weights[index] = np.float32(half_rank) * (_UNIT / np.float32(2)) * strength
        half_ranks += int(half_rank)
    return half_ranks / 2


@helper
def _half_rank(feature: int) -> np.int32:
    """1, 2, 3 or 6, by a feature's lowest two bits."""
    return np.int32(6 if feature & 3 == 3 else (feature & 3) + 1)


@helper
def _sum_logs(batch: _Batch, start: int, stop: int, row: int, scale: np.float32) -> float:
    counts, terms, weights, total = batch.counts[row][start:stop], batch.terms[row][start:stop], batch.by_feature[0], 0
    for index in range(len(counts)):
        terms[index] = term = np.int32(weights[index] * _log(counts[index] * scale + _SMOOTHING))
        total += int(term)
    return float(total)


_LOG_2 = np.float32(math.log(2))
_LOG_1P = tuple(map(np.float32, (0.997125, -0.470014, 0.224332, -0.058427)))  # least squares on [0, 1]


@helper
def _log(value: np.float32) -> np.float32:
    """The natural logarithm to within 0.0002, in steps that the processor can take many at a time."""
    bits = np.float32(value).view(np.int32)
    rest = np.int32(bits & 0x7FFFFF | 0x3F800000).view(np.float32) - np.float32(1)
    first, second, third, fourth = _LOG_1P
    return np.float32(np.int32(bits >> 23) - 127) * _LOG_2 + rest * (
        first + rest * (second + rest * (third + rest * fourth))
    )
