"""Nothing stops the stream, and nothing is passed over or read again in silence."""

import base64
import collections
import json
import re
import signal
from pathlib import Path

import pytest

from tests.support import faults
from tests.support.faults import sabotaged
from tests.support.mail import mails
from tests.support.manual import validate
from tests.support.pipeline import eventually

pytestmark = pytest.mark.apache
POISON = b"Message-ID: <poison>\n\nhello"


def answers(pipeline):
    """How often each record was answered, as a reader of committed records sees it."""
    ids = [verdict["id"] for verdict in pipeline.values("labels")]
    return collections.Counter(ids + [letter["source"] for letter in pipeline.values("dead")])


def assert_answered_once(pipeline, ids):
    eventually(lambda: answers(pipeline).keys() >= set(ids))
    assert answers(pipeline) == collections.Counter(ids)


def in_one_batch(pipeline, values, role="input", partition=0, **options):
    producer = pipeline.new_producer(**{"linger.ms": 60_000} | options)
    producer.list_topics(pipeline.topics[role], timeout=20)
    return pipeline.send(values, role, producer, partition=partition)


def transaction(pipeline):
    producer = pipeline.new_producer(**{"transactional.id": pipeline.prefix + ".upstream"})
    producer.init_transactions(60)
    producer.begin_transaction()
    return producer


def test_damaged_and_oversized_batches_cost_only_their_own_records(pipeline):
    pipeline.train()
    pipeline.create("input", max_message_bytes=2**26)
    pipeline.create("corrections")
    messages = [mail.message for mail in mails(10)]
    intact, lost = [], {}
    for codec, flip in [("gzip", faults.PAYLOAD), ("zstd", faults.PAYLOAD), ("none", faults.RECORD_LENGTH)]:
        lost[in_one_batch(pipeline, messages, **{"compression.type": codec})[0]] = "unreadable_batch"
        faults.flip_bit(faults.stored_batches(pipeline, "input")[-1], flip)
        intact += pipeline.send(messages)
    roomy = {"compression.type": "zstd", "batch.size": 10**9, "message.max.bytes": 10**9}
    lost[in_one_batch(pipeline, [b"a" * 30_000_000] * 30, **roomy)[0]] = "too_large"
    intact += in_one_batch(pipeline, [b"a" * 30_000_000] * 4, **roomy)
    lost[pipeline.correct({"text": "lost", "label": "other"})[0]] = "unreadable_batch"
    faults.flip_bit(faults.stored_batches(pipeline, "corrections")[-1])
    of_damaged, _ = pipeline.correct(*({"id": each, "label": "other"} for each in (next(iter(lost)), intact[0])))
    lost[of_damaged] = "message_not_found"

    daemon = pipeline.start().ready()
    pipeline.verdicts(intact)
    letters = pipeline.dead_letters(len(lost))
    assert {letter["source"]: letter["reason"] for letter in letters} == lost
    assert "offsets 20 to 29 " in next(each["detail"] for each in letters if each["source"].endswith("input:0:20"))
    for letter in letters:
        validate(letter, "dead-letter")
    pipeline.settle(daemon)
    assert daemon.metric("model_lessons", label="other") == 1
    assert (daemon.metric("skipped_records_total"), daemon.metric("reconnects_total")) == (61, 0)
    assert_answered_once(pipeline, [*intact, *lost])
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{daemon.process.pid}/status").read_text())
    assert int(peak[1]) < 1_500_000  # the limit in deploy/kubernetes.yaml


@pytest.mark.parametrize(("harm", "deaths"), [("kills", 4), ("raises", 3), ("stalls", 3)])
def test_a_record_that_keeps_ending_replicas_goes_to_the_dead_letters(pipeline, harm, deaths):
    pipeline.create_all(2)
    daemon = pipeline.start(command=sabotaged(f"poison-{harm}"), kafka__session_timeout_seconds=1).ready()
    ids = in_one_batch(pipeline, [b"before"] * 70 + [POISON] + [b"after"] * 100)
    ids += pipeline.send([b"beside"] * 100, partition=1)

    def is_over():
        return daemon.process.poll() is not None or (answers(pipeline).keys() >= set(ids) and "answered")

    while eventually(is_over) != "answered":
        assert len(pipeline.daemons) <= deaths
        assert daemon.process.returncode == (-signal.SIGKILL if harm == "kills" else 1)
        daemon = pipeline.start(command=sabotaged(f"poison-{harm}"), kafka__session_timeout_seconds=1)
    (letter,) = pipeline.values("dead")
    assert (letter["source"], letter["reason"]) == (ids[70], "fatal_record")
    assert base64.b64decode(letter["value_base64"]) == POISON


def test_a_batch_that_outlasts_the_session_is_done_once(pipeline):
    daemon = pipeline.start(command=sabotaged("poison-is-slow"), kafka__session_timeout_seconds=1.5).ready()
    ids = pipeline.send([POISON])
    assert eventually(lambda: daemon.get("/healthz")[0] == 200 and answers(pipeline)) == {ids[0]: 1}
    eventually(lambda: pipeline.is_committed("input"))
    assert daemon.log.count("partitions assigned") == 2  # once for each group


def test_a_clean_stop_in_a_backlog_casts_no_suspicion_on_the_records_after_it(pipeline):
    pipeline.create("input")
    ids = pipeline.send([b"Message-ID: <poison>\n\n", *[b"mail"] * 15_000])
    daemon = pipeline.start(command=sabotaged("poison-is-slow")).ready()
    daemon.stop()
    assert not pipeline.is_committed("input")
    successor = pipeline.start().ready()
    assert_answered_once(pipeline, ids)
    assert "did not end" not in successor.log


def test_a_consumer_that_stands_still_is_replaced(pipeline):
    daemon = pipeline.start(command=sabotaged("reader-hangs"), kafka__session_timeout_seconds=1).ready()
    pipeline.classify(b"hello")
    assert "stopped making progress" in daemon.log


def test_healthz_fails_when_nothing_moves(pipeline):
    daemon = pipeline.start(command=sabotaged("catch-up-hangs"), kafka__session_timeout_seconds=1)
    assert "no progress" in eventually(lambda: (health := daemon.get("/healthz"))[0] == 503 and health[1])


def test_a_group_resumes_where_it_was_and_reports_what_it_cannot(pipeline):
    copied, past_stable, past_end, expired = range(4)
    pipeline.create("input", 4)
    ids = {number: pipeline.send([b"mail"] * 10, partition=number) for number in range(4)}
    upstream = transaction(pipeline)
    pipeline.send(
        [b"read by a consumer that did not wait for the commit"] * 3, producer=upstream, partition=past_stable
    )
    faults.commit(pipeline, "input", {copied: 6}, metadata="0123456789abcdef" * 2)
    faults.commit(pipeline, "input", {past_stable: 13, past_end: 500, expired: 2})
    faults.expire_records(pipeline, "input", 7, expired)

    daemon = pipeline.start(command=sabotaged("coordinator-moves")).ready()
    upstream.commit_transaction()
    wanted = ids[copied][6:] + pipeline.send([b"later"], partition=past_stable) + ids[past_end] + ids[expired][7:]
    assert_answered_once(pipeline, [*wanted, ids[expired][2]])
    assert "offsets 2 to 6 were deleted" in pipeline.values("dead")[0]["detail"]
    assert (daemon.metric("rewinds_total"), daemon.metric("skipped_records_total")) == (1, 5)
    assert daemon.log.count("starting again from the oldest record") == 1


def test_a_commit_marker_is_no_lost_mail_but_what_expired_with_the_offsets_is_reported(pipeline):
    pipeline.create("input")
    daemon, upstream = pipeline.start().ready(), transaction(pipeline)
    ids = pipeline.send([b"mail"], producer=upstream)
    upstream.commit_transaction()
    pipeline.verdicts(ids)
    daemon.stop()
    faults.expire_records(pipeline, "input", 2)
    pipeline.start().ready().stop()
    assert not pipeline.read_all("dead")

    ids = pipeline.send([b"mail"] * 3)
    faults.expire_records(pipeline, "input", 4)
    faults.expire_offsets(pipeline, "input")
    daemon = pipeline.start().ready()
    pipeline.verdicts(ids[2:])
    (letter,) = pipeline.dead_letters(1)
    assert letter["reason"] == "offsets_expired"
    assert "offsets 0 to 3 are deleted" in letter["detail"]
    assert daemon.metric("rewinds_total") == 1


def test_a_flood_of_bad_records_is_one_warning(pipeline):
    daemon = pipeline.start().ready()
    for _ in range(50):
        pipeline.send([b"{"] * 30)
    eventually(lambda: daemon.metric("dead_letters_total") == 1500)
    assert 1 <= [json.loads(line)["event"] for line in daemon.log.splitlines()].count("dead letters") <= 2


def test_exactly_once_through_kills_and_a_freeze(pipeline):
    pipeline.settings |= {"kafka__delivery": "exactly_once", "kafka__session_timeout_seconds": 1.5}
    pipeline.create_all()
    ids = []
    for step in ("after-labels", "before-transaction", "after-transaction"):
        ids += pipeline.send([b"mail", b"{"] * 300)
        assert pipeline.start(command=sabotaged(step)).process.wait(60) == -signal.SIGKILL

    # It wakes with verdicts written and their offsets in hand, after another replica has done the same work.
    ids += pipeline.send([b"mail", b"{"] * 300)
    frozen = pipeline.start("frozen", command=sabotaged("frozen-in-transaction"))
    eventually(lambda: "State:\tT" in Path(f"/proc/{frozen.process.pid}/status").read_text())
    other = pipeline.start()
    ids += pipeline.correct({"id": ids[0], "label": "ham"}, b"{")[1:]
    eventually(lambda: answers(pipeline).keys() >= set(ids))
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: "lost the partitions" in frozen.log)
    other.stop()
    ids += pipeline.send([b"mail", b"{"] * 300)
    pipeline.settle(frozen)
    assert_answered_once(pipeline, ids)
    assert frozen.metric("model_lessons") == 1
