"""The STOW-RS user. It follows no redirect and no proxy, so credentials go to the URL alone."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import urllib3

from cemnode.config.peers import ClientTls, Destination
from cemnode.errors import ConnectionLost, DeliveryError, Unreachable
from cemnode.net.entity import CONNECT_SECONDS
from cemnode.net.scu import Send
from cemnode.net.tls import client_context, describe

ANSWER_SECONDS = 30
MAX_REPLY_BYTES = 1_000_000
_STORED, _FAILED, _FAILURE_REASON = "00081199", "00081198", "00081197"
_ABOUT_THE_SERVER = (401, 404, 429, 503)


class WebSender:
    def __init__(self, to: Destination) -> None:
        self._url = to.url.removesuffix("/studies") + "/studies"
        self._headers = to.headers | {"Accept": "application/dicom+json"}
        tls = to.tls or ClientTls()
        self._tls: dict[str, Any] = {}
        if to.url.startswith("https:"):
            self._tls = {"ssl_context": client_context(tls), "server_hostname": tls.server_name}

    @contextmanager
    def connect(self, sop_classes: Collection[str]) -> Iterator[Send]:
        with self._pool() as pool:
            yield partial(self._store, pool)

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]:
        """DICOMweb has no echo, so this searches for a study that does not exist."""
        with self._pool() as pool:
            status, _ = self._request(pool, "GET", "?StudyInstanceUID=2.25.0", {})
        if status >= 300 and status not in (400, 405, 501):  # it may offer storage only
            raise Unreachable(f"it answered with HTTP {status}")
        return set()

    def interrupt(self) -> None:
        """Nothing here keeps the process from ending."""

    def _pool(self) -> urllib3.PoolManager:
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=ANSWER_SECONDS)
        return urllib3.PoolManager(timeout=timeout, retries=False, **self._tls)

    def _store(self, pool: urllib3.PoolManager, path: Path, _sop_class: str) -> None:
        """One object to a request, so that a failure is that object's alone."""
        boundary = uuid4().hex
        try:
            part = b"Content-Type: application/dicom\r\n\r\n" + path.read_bytes()
        except OSError as error:
            raise DeliveryError(f"the object cannot be read: {error.strerror}") from error
        body = b"--%b\r\n%b\r\n--%b--\r\n" % (boundary.encode(), part, boundary.encode())
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        status, reply = self._request(pool, "POST", "", {"Content-Type": kind}, body)
        if failed := _values(reply, _FAILED):
            reason = next((r for r in _values(failed[0], _FAILURE_REASON) if isinstance(r, int)), 0)
            raise DeliveryError(f"it answered with HTTP {status} and reason 0x{reason:04X}")
        if status not in (200, 202):
            raise DeliveryError(f"it answered with HTTP {status}")
        if not _values(reply, _STORED):  # as from a log-in page
            raise DeliveryError(f"it answered with HTTP {status}, but named no stored object")

    def _request(
        self,
        pool: urllib3.PoolManager,
        method: str,
        query: str,
        headers: dict[str, str],
        body: bytes | None = None,
    ) -> tuple[int, object]:
        url, headers = self._url + query, self._headers | headers
        try:
            reply = pool.urlopen(
                method, url, False, headers=headers, body=body, preload_content=False
            )
            content = reply.read(MAX_REPLY_BYTES)
            reply.release_conn()
        except (urllib3.exceptions.ProtocolError, urllib3.exceptions.ReadTimeoutError) as error:
            raise ConnectionLost("the connection was lost before it answered") from error
        except urllib3.exceptions.HTTPError as error:
            causes = (e for e in (error.__cause__, *error.args) if isinstance(e, OSError))
            cause = next(map(describe, causes), "no answer")
            raise Unreachable(f"cannot reach {self._url}: {cause}") from error
        if reply.status in _ABOUT_THE_SERVER:
            raise Unreachable(f"it answered with HTTP {reply.status}")
        try:
            return reply.status, json.loads(content)
        except (ValueError, RecursionError):
            return reply.status, None


def _values(dataset: object, tag: str) -> list[object]:
    match dataset:
        case [only]:  # some servers wrap their reply in a list
            return _values(only, tag)
        case dict() if isinstance(element := dataset.get(tag), dict):
            return values if isinstance(values := element.get("Value"), list) else []
    return []
