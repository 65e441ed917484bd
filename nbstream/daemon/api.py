"""POST /v1/classify and /v1/corrections, for callers that must know before delivery. docs/http.md is their manual."""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import quote

import orjson
from aiohttp import web

from nbstream.classifier import Classifier, Evidence, Verdict
from nbstream.config import Config
from nbstream.daemon.connection import Status
from nbstream.daemon.metrics import Metrics
from nbstream.daemon.outbox import Outbox
from nbstream.daemon.parsing import CORRECTION_KEYS, ENVELOPE_KEYS, Incoming, RecordParser
from nbstream.daemon.records import UnusableError, verdicts_as_json
from nbstream.daemon.values import MAX_VALUE_BYTES
from nbstream.errors import NbstreamError
from nbstream.features.extract import Features
from nbstream.kafka.failures import RETRIABLE_ERRORS, describe
from nbstream.kafka.records import Headers, Outgoing
from nbstream.logs import log
from nbstream.model.lesson import Scope

Result = TypeVar("Result")
Handler = Callable[[web.Request], Awaitable[web.Response]]
_Judged = tuple[Verdict, list[Evidence] | None]

_MAX_HELD_BYTES = 128 * 2**20  # by all requests together
_LARGE_BYTES = 2**16  # past this, reading a message would hold up the event loop
_BODY_SECONDS = 30
_STATUSES = {"too_large": 413, "message_not_found": 404}  # any other unusable record is a 400


class _RefusedError(Exception):
    """The request, not its record, is at fault, or the time is."""

    def __init__(self, status: int, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason = status, reason


class Api:
    def __init__(self, config: Config, classifier: Classifier, metrics: Metrics, status: Status) -> None:
        assert config.http.token
        self._classifier, self._metrics, self._status = classifier, metrics, status
        self._token = config.http.token.get_secret_value().encode()
        self._max_requests, self._explain = config.http.max_requests, config.verdicts.explain
        self._parser = RecordParser(config)
        self._outbox = Outbox(config, self._parser)
        # With one thread, large messages take turns, and never more than a core.
        self._worker = ThreadPoolExecutor(1, "http")
        self._held: dict[int, int] = {}  # the bytes read so far, for each request that is being served
        self._gathering: tuple[list[Incoming], list[_Judged]] = [], []

    def routes(self) -> list[web.RouteDef]:
        handlers = {"/v1/classify": self._classify, "/v1/corrections": self._correct}
        return [web.post(path, self._guarded(path, handler)) for path, handler in handlers.items()]

    async def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        await self._outbox.close()

    async def _classify(self, request: web.Request, body: bytes) -> web.Response:
        if self._status.is_model_partial:
            raise _RefusedError(503, "unavailable", "the model is still being read from Kafka")

        headers = _headers(request, ENVELOPE_KEYS)
        incoming = await self._run(lambda: self._parser.message(body, headers), len(body))
        if len(body) > _LARGE_BYTES:
            ((verdict, evidence),) = self._judge(
                [incoming], await self._run(lambda: self._extract([incoming]), len(body))
            )
        else:
            verdict, evidence = await self._judge_with_others(incoming)
        self._count(verdict)
        summary = {  # for shell scripts, which have no JSON parser
            "Nbstream-Label": quote(verdict.label or ""),
            "Nbstream-Confidence": f"{verdict.confidence:.6f}",
            "Nbstream-Unsure": "true" if verdict.unsure else "false",
        }
        (text,) = verdicts_as_json([None], [verdict], [incoming.envelope], [] if evidence is None else [evidence])
        return _answer(200, text, summary)

    async def _correct(self, request: web.Request, body: bytes) -> web.Response:
        if self._status.is_follower:
            raise _RefusedError(503, "unavailable", "this daemon runs with --follow; send corrections to a replica")
        headers = _headers(request, CORRECTION_KEYS)
        correction = await self._run(lambda: self._parser.correction(body, headers), len(body))
        if self._outbox.sending >= self._max_requests / 2:  # or a silent Kafka would take the room for classifying
            raise _RefusedError(503, "busy", "half of http.max_requests are corrections that wait for Kafka")
        try:
            await self._outbox.send(correction, Outgoing(None, body, headers))
        except (NbstreamError, *RETRIABLE_ERRORS) as error:
            raise _RefusedError(503, "unavailable", f"Kafka did not take the correction: {describe(error)}") from None
        return _answer(202, b'{"accepted":true}')

    async def _judge_with_others(self, incoming: Incoming) -> _Judged:
        """Requests that arrive together make one batch, since a batch of one costs twice as much a message."""
        batch, judged = self._gathering
        index = len(batch)
        batch.append(incoming)
        await asyncio.sleep(0)
        if batch is self._gathering[0]:
            self._gathering = [], []
        if not judged:
            judged += self._judge(batch, self._extract(batch))
        return judged[index]

    def _extract(self, batch: list[Incoming]) -> Features:
        return self._classifier.extract([each.message for each in batch], describable=bool(self._explain))

    def _judge(self, batch: list[Incoming], features: Features) -> list[_Judged]:
        scopes = [Scope(each.envelope.tenant, each.envelope.user) for each in batch]
        if self._explain:
            return [
                (why.verdict, why.evidence) for why in self._classifier.explanations(features, scopes, self._explain)
            ]
        return [(verdict, None) for verdict in self._classifier.verdicts(features, scopes)]

    async def _run(self, work: Callable[[], Result], size: int) -> Result:
        if size > _LARGE_BYTES:
            return await asyncio.get_running_loop().run_in_executor(self._worker, work)
        return work()

    def _count(self, verdict: Verdict) -> None:
        self._metrics.count_verdicts(verdict.label, 1)
        if verdict.unsure:
            self._metrics.unsure.inc()
        self._metrics.confidence.observe_one(verdict.confidence)

    def _guarded(self, path: str, handler: Callable[[web.Request, bytes], Awaitable[web.Response]]) -> Handler:
        """Check the token and the limits before reading anything, and give every failure one form."""
        statuses = (200, 202, 400, 401, 404, 408, 413, 415, 500, 503)
        counters = {status: self._metrics.http_requests.labels(path, status) for status in statuses}

        async def guarded(request: web.Request) -> web.Response:
            try:
                self._check(request)
                response = await handler(request, await self._read(request))
            except _RefusedError as error:
                response = _failure(error.status, error.reason, error)
            except UnusableError as error:
                error.release()
                response = _failure(_STATUSES.get(error.reason, 400), error.reason, error)
            except Exception:
                log.exception("a request failed", path=path)
                response = _failure(500, "internal_error", "see the daemon's log")
            finally:
                self._held.pop(id(request), None)
            counters[response.status].inc()
            return response

        return guarded

    def _check(self, request: web.Request) -> None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        is_known = hmac.compare_digest(token.strip().encode(errors="surrogateescape"), self._token)
        if not (is_known and scheme.lower() == "bearer"):
            raise _RefusedError(401, "unauthorized", 'send http.token in the header "Authorization: Bearer TOKEN"')
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise _RefusedError(415, "unread_content", "the body has a Content-Encoding; send it unpacked")
        if request.headers.get("Content-Type", "").startswith("multipart/form-data"):
            raise _RefusedError(
                415, "unread_content", "the body is a form; send the record itself (curl --data-binary)"
            )

    async def _read(self, request: web.Request) -> bytes:
        if len(self._held) >= self._max_requests:
            raise _RefusedError(503, "busy", f"http.max_requests ({self._max_requests}) are being served already")
        self._held[id(request)] = size = 0
        chunks, content, deadline = list[bytes](), request.content, time.monotonic() + _BODY_SECONDS
        try:
            while max(size, request.content_length or 0) <= MAX_VALUE_BYTES:
                if sum(self._held.values()) > _MAX_HELD_BYTES:
                    raise _RefusedError(503, "busy", f"{_MAX_HELD_BYTES >> 20} MiB of mail are being served already")
                if content.at_eof():
                    return b"".join(chunks)
                # Most bodies have arrived by now, and need no timer.
                chunks.append(
                    content.read_nowait() or await asyncio.wait_for(content.readany(), deadline - time.monotonic())
                )
                self._held[id(request)] = size = size + len(chunks[-1])
        except (OSError, web.RequestPayloadError):  # a timeout is one
            raise _RefusedError(408, "incomplete", f"the body did not arrive whole in {_BODY_SECONDS} s") from None
        raise UnusableError("too_large", f"the body has more than {MAX_VALUE_BYTES:,} bytes")


def _headers(request: web.Request, keys: frozenset[str]) -> Headers:
    """The HTTP headers that stand for Kafka headers."""
    return [(key, request.headers[key].encode(errors="surrogateescape")) for key in keys if key in request.headers]


def _answer(status: int, body: bytes, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(status=status, body=body + b"\n", content_type="application/json", headers=headers)


def _failure(status: int, reason: str, detail: object) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return _answer(status, orjson.dumps({"reason": reason, "detail": str(detail)}), headers)
