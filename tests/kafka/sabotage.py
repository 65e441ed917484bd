"""The daemon, with a fault planted at one step: python sabotage.py STEP run"""

import os
import signal
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from nbstream import Classifier, cli, store

STEP = sys.argv.pop(1)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


async def send_batch(self, batch, topic, *, partition, real=AIOKafkaProducer.send_batch):
    role = topic.rpartition(".")[2]
    if f"before-{role}" == STEP:
        die()
    acknowledgement = await real(self, batch, topic, partition=partition)
    if f"after-{role}" == STEP:
        await acknowledgement
        die()
    return acknowledgement


async def commit(self, offsets, real=AIOKafkaConsumer.commit):
    await real(self, offsets)
    if (
        any(offset for offset, _ in offsets.values())
        and f"committed-{next(iter(offsets)).topic.rpartition('.')[2]}" == STEP
    ):
        die()


def write_checkpoint(database, *arguments, real=store._write):
    database.execute("PRAGMA cache_size = 1")  # so that half the transaction has reached the file
    database.set_trace_callback(lambda statement: statement.startswith("INSERT INTO summary") and die())
    real(database, *arguments)


def fail(*_):
    raise RuntimeError("a planted bug")


AIOKafkaProducer.send_batch, AIOKafkaConsumer.commit = send_batch, commit
if STEP == "in-checkpoint":
    store._write = write_checkpoint
if STEP == "bug":
    Classifier.classify_many = fail
cli.main()
