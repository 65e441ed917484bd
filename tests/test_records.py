"""The wire formats, through the parser that Kafka and HTTP share."""

import bz2
import contextlib
import gc
import gzip
import json
import lzma
import random
import subprocess
import sys
import zlib

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbstream import Classifier, Verdict
from nbstream.config import Config
from nbstream.daemon.dead_letters import DeadLetters
from nbstream.daemon.metrics import Metrics
from nbstream.daemon.parsing import RecordParser, starts_as_mail
from nbstream.daemon.records import UnusableError, verdicts_as_json
from nbstream.kafka.records import Record
from nbstream.mail.message import read_message
from nbstream.store import Checkpoint
from tests.support.mail import mails
from tests.support.manual import ROOT, validate
from tests.test_reports import REPORTS

PARSER = RecordParser(Config())
MAIL = b"From: ada@example.org\nSubject: Lunch\n\nShall we meet at noon, in the garden behind the library?\n" * 3


def encoded(value):
    return json.dumps(value).encode() if isinstance(value, dict | list | str) else value


def headers(**values):
    return [(name, value.encode() if isinstance(value, str) else value) for name, value in values.items()]


def refusal(parse, value, **said):
    try:
        parse(encoded(value), headers(**said))
    except UnusableError as error:
        return f"{error.reason}: {error}"
    return "accepted"


def verdict_for(value, parser=PARSER, **said):
    message, envelope = parser.message(encoded(value), headers(**said))
    verdict = Classifier().classify(message, tenant=envelope.tenant, user=envelope.user)
    return verdicts_as_json(["mail.raw:0:1"], [verdict], [envelope])[0]


def test_the_verdict_repeats_tenant_user_and_meta_from_json_or_headers():
    names = {"tenant": "acme", "user": 'zoë "z"'}
    for text in (
        verdict_for({"text": "hi", "meta": {"queue_id": "4F2"}} | names),
        verdict_for(MAIL, meta='{"queue_id": "4F2"}', **names),
        verdict_for(
            {"text": "hi", "tenant": "acme", "user": None}, Tenant="x", USER=names["user"], meta='{"queue_id":"4F2"}'
        ),
    ):
        validate(verdict := json.loads(text), "verdict")
        assert verdict.items() >= (names | {"meta": {"queue_id": "4F2"}}).items()
    assert json.loads(verdict_for({"text": "hi", "meta": None, "user": ""})).keys().isdisjoint(["meta", *names])


def test_meta_keeps_every_digit_and_the_verdict_stays_one_line():
    meta = b'{"id": 340282366920938463463374607431768211455,\r\n "price": 1.10, "note": "a\\nb"}'
    assert verdict_for(b'{"text": "hi", "meta": %s}' % meta).endswith(b'"meta":%s}' % meta.replace(b"\r\n", b""))


@pytest.mark.parametrize("meta", [b"[1]", b"7", b'{"a": 1},"label":"ham"', b'{"a": "\xff"}', b"{"])
def test_meta_that_would_spoil_the_verdict_is_refused(meta):
    assert '"meta" must be a JSON object' in refusal(PARSER.message, MAIL, meta=meta)


def test_names_that_could_be_confused_are_refused():
    assert "not UTF-8" in refusal(PARSER.message, MAIL, user=b"zo\xeb")
    assert '"tenant"' in refusal(PARSER.message, {"text": "hi", "tenant": {"id": 1}})


def test_the_verdict_gets_trace_headers_and_those_asked_for():
    parser = RecordParser(Config(verdicts={"headers": "Queue-Id"}))
    sent = headers(**{"traceparent": "00", "queue-id": "4F2", "authorization": "secret"})
    assert parser.passed_on(sent) == sent[:2]


@pytest.mark.parametrize(
    ("correction", "message", "scope"),
    [
        ({}, {}, (None, None)),
        ({}, {"tenant": "t", "user": "u"}, ("t", "u")),
        ({}, {"user": "u"}, (None, "u")),
        ({"user": "v"}, {"tenant": "t", "user": "u"}, ("t", "v")),
        ({"tenant": "t"}, {"tenant": "t", "user": "u"}, ("t", None)),
        ({"tenant": "s"}, {"tenant": "t", "user": "u"}, ("s", None)),
        ({"tenant": "t", "scope": "user"}, {"tenant": "t", "user": "u"}, ("t", "u")),
        ({"scope": "Tenant"}, {"tenant": "t", "user": "u"}, ("t", None)),
        ({"scope": "shared", "user": "u"}, {"tenant": "t"}, (None, None)),
    ],
)
def test_a_correction_teaches_the_narrowest_scope_that_it_or_else_its_message_names(correction, message, scope):
    parsed = PARSER.correction(encoded({"id": "mail.raw:3:7", "label": "ham"} | correction))
    assert (parsed.message, parsed.source) == (None, ("mail.raw", 3, 7))
    assert PARSER.completed(parsed, MAIL, headers(**message)).scope == scope


def test_a_correction_says_the_same_in_headers_as_in_json():
    said = {"label": " Spam", "by": "desk", "tenant": "t", "user": "u", "scope": "tenant", "served": "HAM"}
    in_headers = PARSER.correction(MAIL, headers(occurrence="2", **said))
    in_json = PARSER.correction(encoded({"raw": MAIL.decode(), "occurrence": 2} | said))
    assert in_headers[1:-1] == in_json[1:-1]
    assert (in_json.label, in_json.scope, in_json.served, in_json.occurrence) == ("spam", ("t", None), "ham", 2)


@pytest.mark.parametrize(
    "said", [{"scope": "user"}, {"scope": "all"}, {"scope": [1]}, {"occurrence": -1}, {"occurrence": True}, {"by": 5}]
)
def test_a_malformed_correction_names_its_key(said):
    assert refusal(PARSER.correction, {"text": "hi", "label": "ham"} | said).startswith(
        f'invalid_correction: "{next(iter(said))}"'
    )


def test_a_verdict_with_its_label_changed_shows_what_was_served():
    verdict = {"id": "mail.raw:0:1", "label": "spam", "probabilities": {"ham": 0.9, "spam": 0.1}}
    assert PARSER.correction(encoded(verdict)).served == "ham"
    assert PARSER.correction(encoded(verdict | {"probabilities": {}})).served is None


@pytest.mark.parametrize("kind", ["a feedback report", "to a report address", "several"])
def test_a_report_teaches_the_mail_inside_it_unless_the_correction_means_the_report(kind):
    report, enclosed = REPORTS[kind]

    def by_id(**said):
        return PARSER.completed(PARSER.correction(encoded({"id": "mail.raw:0:1", "label": "spam"} | said)), report, ())

    assert PARSER.correction(report, headers(label="spam")).messages == tuple(enclosed)
    assert PARSER.correction(encoded({"raw": report.decode(), "label": None})).messages == tuple(enclosed)
    assert by_id().messages == tuple(enclosed)
    assert PARSER.correction(report, headers(label="spam", report="false")).messages == (report,)
    assert by_id(report=False).messages == by_id(probabilities={"ham": 1}).messages == (report,)


@pytest.mark.parametrize("frame", [b"\x00\x00\x00\x00\x07", b"\x00\x00\x01\x86\x7b", b"\x01" + bytes(range(16))])
def test_json_in_a_schema_registry_frame_is_read(frame):
    assert PARSER.message(frame + b'{"text": "hi"}').message == read_message({"text": "hi"})


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


FIELDS = [b"0b9f6c1e-54c7-4a43-9d0e-7f1d2c3b4a59", b"Lunch", MAIL]
AVRO = b"".join(varint(2 * len(text)) + text for text in FIELDS) + varint(3_400_000_000_000)
PROTOBUF = b"".join(varint(8 * n + 2) + varint(len(text)) + text for n, text in enumerate(FIELDS, 1)) + b"\x20\x01"
UNREAD = {
    "gzip": gzip.compress(MAIL),
    "zlib": zlib.compress(MAIL),
    "bzip2": bz2.compress(MAIL),
    "xz": lzma.compress(MAIL),
    "zstd": bytes(cramjam.zstd.compress(MAIL)),
    "lz4": bytes(cramjam.lz4.compress(MAIL)),
    "snappy": bytes(cramjam.snappy.compress(MAIL)),
    "like Avro": AVRO,
    "like Protobuf": PROTOBUF,
    "Avro or Protobuf in a Schema Registry frame": b"\x00\x00\x00\x00\x07" + AVRO,
    "UTF-16": '{"text": "hi"}'.encode("utf-16"),
    "JSON array": [{"text": "hi"}],
    "JSON string": MAIL.decode(),
    '"body-plain" would go unread; set input.text': {"subject": "Lunch", "body-plain": "Yes"},
    '"note" would go unread': {"subject": "午饭", "note": "我们中午见" * 20},
    '"a.note" would go unread': {"subject": "Lunch", "text": "", "a": [{"note": MAIL.decode()}]},
}


@pytest.mark.parametrize("cause", UNREAD)
def test_content_that_would_go_unread_is_refused_with_its_cause(cause):
    assert not starts_as_mail(encoded(UNREAD[cause]))
    for parse in (PARSER.message, PARSER.correction):
        assert (text := refusal(parse, UNREAD[cause], label="ham")).startswith("unread_content")
        assert cause in text


def test_damaged_mail_and_noise_are_still_mail():
    rng = random.Random(1)
    whole = [mail.message for mail in mails(100)]
    values = [b"", bytes(50), b'"Hello," she said', b"[SPAM] hello", b"\xff\x00 not mail at all"]
    values += [rng.randbytes(rng.randrange(1, 4)) + mail[rng.randrange(40) :] for mail in whole * 5]
    values += [rng.randbytes(rng.randrange(500)) for _ in range(500)]
    for value in values:
        assert value.lstrip().startswith(b"{") or PARSER.message(value).message == value


def test_a_subject_alone_is_a_message_whatever_ids_come_with_it():
    record = {"subject": "Lunch", "link": "https://example.org/" + "a" * 200, "note": "from the app"}
    assert PARSER.message(encoded(record)).message == read_message({"subject": "Lunch"})


def test_commas_and_brackets_in_text_are_not_json_values():
    text = 'a "quote", [b] {c}\\' * 100_000
    assert PARSER.message(encoded({"text": text})).message == read_message({"text": text})


def test_a_dead_letter_leaves_nothing_of_its_record_for_the_garbage_collector(tmp_path):
    dead_letters = DeadLetters("dead", Metrics(Classifier(), Checkpoint(tmp_path)))

    def handle(record):
        failures = []
        try:
            PARSER.message(record.value)
        except UnusableError as error:
            failures.append((record, error))
        return len(dead_letters.output(failures).records)

    value = encoded({"text": "hi", "subject": 5})
    holders = sys.getrefcount(value)
    gc.disable()
    try:
        letters = handle(Record("mail.raw", 0, 0, 0, None, value, ()))
        holders_after = sys.getrefcount(value)
    finally:
        gc.enable()
    assert (letters, holders_after) == (1, holders)


@pytest.mark.slow
def test_json_that_would_fill_the_memory_is_refused_under_a_cap():
    program = """
import resource, psutil
from tests.test_records import PARSER, refusal
allowed = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (allowed, allowed))
for key in (b"text", b"meta", b"unknown"):
    for unit in (b"[[]],", b"[[[[[", b'{"a":', b"1.5, "):
        print(refusal(PARSER.message, b'{"%s": [%s0]}' % (key, unit * (41 * 10**6 // 5))))
"""
    output = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True).stdout
    assert output.splitlines() == ["too_large: the JSON has more than 250,000 values"] * 12


WORDS = ["raw", "raw_base64", "subject", "from", "to", "text", "html", "fields", "message_id", "tenant", "user", "meta"]
WORDS += ["id", "label", "by", "scope", "served", "report", "occurrence", "probabilities", "a", "0", "body"]
SCALARS = st.sampled_from([None, True, 0, -1, 10**30, 1.5, "", "ham", "user", "é @", "{", '{"a": [1]}', "mail.raw:0:1"])
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=3,
)
MAPPED = RecordParser(Config(input={"raw": "a.0", "to": "a.a", "user": "meta.a", "text": "body", "meta": "a,body.a"}))


@given(
    st.dictionaries(st.sampled_from(WORDS), JSON, max_size=4).map(encoded) | st.binary(),
    st.lists(
        st.tuples(st.sampled_from(WORDS), st.none() | st.binary(max_size=3) | SCALARS.map(str).map(str.encode)),
        max_size=2,
    ),
)
def test_any_record_is_parsed_or_refused(value, said):
    for parser in (PARSER, MAPPED):
        with contextlib.suppress(UnusableError):
            parser.correction(value, [("label", b"ham"), *said])
        with contextlib.suppress(UnusableError):
            envelope = parser.message(value, said).envelope
            verdict = Verdict(None, None, 0.0, True, {}, "", envelope.tenant, envelope.user)
            assert json.loads(verdicts_as_json([None], [verdict], [envelope])[0]).get("user") == envelope.user
