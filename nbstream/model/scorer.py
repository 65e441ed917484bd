"""What a model asks of its mode."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nbstream.jit import Array
from nbstream.model.scopes import Chain


class Counted(NamedTuple):
    """Messages, with the counts of their features in their own chains."""

    features: Array
    bounds: Array  # message `i` has `features[bounds[i]:bounds[i + 1]]`
    bodies: Array  # by message: where its headers' features end, and those of its subject and content begin
    chains: Sequence[Chain]
    counts: Array  # by class and feature; a message uses as many rows as its chain has labels

    @staticmethod
    def of(features: Array, bounds: Array, bodies: Array, chains: Sequence[Chain], rows: int) -> "Counted":
        # `np.zeros` lets go of the GIL, which costs each lesson a switch of threads.
        counts: Array = np.ndarray((rows, len(features)), np.float32, bytearray(4 * rows * len(features)))
        for row, table in chains[0].shared:
            table.gather(features, 0, len(features), counts, row)
        if chains[0].own or chains.count(chains[0]) < len(chains):
            for chain, (start, stop) in zip(chains, itertools.pairwise(bounds.tolist()), strict=True):
                for row, table in chain.own:
                    table.gather(features, start, stop, counts, row)
        return Counted(features, bounds, bodies, chains, counts)

    @staticmethod
    def one(features: Array, body: int, chain: Chain) -> "Counted":
        edges = np.array((0, size := len(features), min(body, size)))
        return Counted.of(features, edges[:2], edges[2:], (chain,), len(chain.labels))


class Scored(NamedTuple):
    """A feature adds its term, times the factor for its part of the message, to each class's score."""

    scores: Array  # by message and class: log-probabilities up to a constant; all -inf where there is no opinion
    terms: Array  # by class and feature
    factors: Array  # by message: for its headers, for its body, and how much of both is calibration


class Scorer(Protocol):
    # Whether equal messages are one message, which keeps its label, or so many observations.
    recalls_messages: bool
    # Whether each scope must also count its features regardless of class.
    needs_vocabulary: bool

    def score(self, counted: Counted) -> Scored: ...
