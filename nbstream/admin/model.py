"""Reading and changing a model as a whole: that of a running cluster, or that in a folder."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

from nbstream.config import Config
from nbstream.daemon import topics
from nbstream.daemon.lesson_log import LessonLog, deployment_of, open_lessons
from nbstream.errors import ClusterError, ModelError
from nbstream.kafka.cluster import connect
from nbstream.model.lesson import Change, Lesson, now
from nbstream.model.model import Model, new_writer_id
from nbstream.model.provenance import Claim, Provenance
from nbstream.model.replication import Replica
from nbstream.model.settings import ModelSettings
from nbstream.store import Checkpoint, Snapshot

Operation = Callable[[Model], list[Change]]  # it may change the model's settings too


class Outcome(NamedTuple):
    before: dict[int, Lesson]
    changes: list[Change]
    model: Model


def change_folder(folder: Path, operation: Operation, dry_run: bool, replaces: bool = False) -> Outcome:
    """An operation that `replaces` the model needs none to be there."""
    checkpoint = Checkpoint(folder)
    with contextlib.nullcontext() if dry_run else checkpoint.locked():
        if not replaces:
            checkpoint.require()
        model = checkpoint.open()
        outcome = Outcome(model.lessons.copy(), operation(model), model)
        if not dry_run:
            checkpoint.keep(model)
    return outcome


async def read_cluster(config: Config) -> Model:
    async with _cluster_model(config) as (model, _):
        return model


async def change_cluster(
    config: Config, operation: Operation, dry_run: bool, replaces: bool = False, take_over: bool = False
) -> Outcome:
    """Every replica follows, as it runs or when it next starts. `take_over` gives the model to our topics."""
    async with _cluster_model(config, replaces) as (model, lessons):
        before, standing = Snapshot.of(model), model.provenance.claim
        progress = set(model.provenance.progress.values())
        outcome = Outcome(before.lessons, operation(model), model)
        is_first = not (standing or before.lessons) and bool(outcome.changes)
        claims = []
        if take_over or is_first or model.settings != before.settings:
            if before.lessons and not standing:
                raise ModelError("the lessons topic is in format 1, without settings; upgrade a replica first")
            deployment = standing.deployment if standing and not take_over else deployment_of(config)
            generation = standing.generation + 1 if standing else 1
            claims = [Claim(new_writer_id(), generation, now(), deployment, model.settings)]
        if not dry_run:
            await lessons.write([*claims, *(set(model.provenance.progress.values()) - progress)])
            lessons.add(outcome.changes)
            await lessons.flush()
        return outcome


def restoring(backup: Snapshot) -> Operation:
    def restore(model: Model) -> list[Change]:
        model.configure(backup.settings)
        # Where the model has dealt with later corrections, those stay undone.
        model.provenance.progress = Provenance.of(backup.provenance).progress | model.provenance.progress
        return model.restore(backup.lessons) + model.expire()

    return restore


@contextlib.asynccontextmanager
async def _cluster_model(config: Config, replaces: bool = False) -> AsyncIterator[tuple[Model, LessonLog]]:
    name, model = config.topics.lessons, Model(ModelSettings())
    replica = Replica(model, None, {})
    async with connect(config.kafka) as cluster:
        if not (replaces or await cluster.look_up([name])):
            raise ClusterError(f"there is no topic {name}; check topics.lessons, or name a folder with --model")
        await topics.create_missing(cluster, config.topics, [name])
        async with open_lessons(replica, config, cluster) as lessons:
            contents = await lessons.read_all()
            if contents.has_unanswered_loss and not replaces:
                raise ModelError(f"topic {name} has lost records. Restart a replica, which publishes them again")
            replica.catch_up(contents)
            yield model, lessons
