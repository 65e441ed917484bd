"""The least that aiokafka can do: answer each record with an empty one. python bare_relay.py BROKER FROM TO"""

import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def relay(broker, source, sink):
    async with (
        AIOKafkaConsumer(source, bootstrap_servers=broker, group_id=sink, auto_offset_reset="earliest") as consumer,
        AIOKafkaProducer(bootstrap_servers=broker, acks="all") as producer,
    ):
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    await producer.send(sink, b"{}", record.key, record.partition)


uvloop.run(relay(*sys.argv[1:]))
