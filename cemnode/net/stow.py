"""The STOW-RS user. It follows no redirect and no proxy, so credentials go to the URL alone."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any
from uuid import uuid4

import urllib3

from cemnode.config.peers import ClientTls, Destination
from cemnode.errors import ConfigError, ConnectionLost, DeliveryError
from cemnode.net.delivery import (
    ALREADY_STORED,
    ECHO_SECONDS,
    STALL_SECONDS,
    AnswerTimeout,
    DestinationFault,
    Fault,
    Send,
)
from cemnode.net.entity import CONNECT_SECONDS
from cemnode.net.tls import client_context

MAX_REPLY_BYTES = 1_000_000
_REFERENCED_SOP_SEQUENCE = "00081199"
_FAILED_SOP_SEQUENCE = "00081198"
_FAILURE_REASON = "00081197"
_ABOUT_THE_SERVER = {  # and not about the object that was sent
    401: Fault.UNAUTHORIZED,
    404: Fault.NOT_DICOMWEB,
    429: Fault.BUSY,
    503: Fault.BUSY,
}


class WebSender:
    """A `Sender` by STOW-RS. Each object has a request of its own, and so fails alone."""

    def __init__(self, to: Destination) -> None:
        self._to = to
        self._url = to.url.removesuffix("/studies") + "/studies"
        self._answer_timeout = AnswerTimeout()
        tls = to.tls or ClientTls()
        self._tls: dict[str, Any] = {}
        if to.url.startswith("https:"):
            self._tls = {"ssl_context": client_context(tls), "server_hostname": tls.server_name}

    @contextmanager
    def connect(self, sop_classes: Collection[str]) -> Iterator[Send]:
        """Keep one connection for the objects. It opens when the first is sent."""
        with self._pool() as pool:
            yield partial(self._store, pool)

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]:
        """Search for a study that does not exist. DICOMweb has no echo and negotiates no class."""
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=ECHO_SECONDS)
        with self._pool() as pool:
            status, _ = self._request(pool, "GET", "?StudyInstanceUID=2.25.0", {}, timeout=timeout)
        if status >= 300 and status not in (400, 405, 501):  # it may offer storage only
            fault = Fault.FORBIDDEN if status == 403 else Fault.NOT_DICOMWEB
            raise DestinationFault(fault, f"it answered with HTTP {status}")
        return set()

    def interrupt(self) -> None:
        """Do nothing, as a request has no thread that could keep the process from exiting."""

    def _pool(self) -> urllib3.PoolManager:
        return urllib3.PoolManager(retries=False, **self._tls)

    def _store(self, pool: urllib3.PoolManager, path: Path, _sop_class: str) -> None:
        boundary = uuid4().hex
        try:
            part = b"Content-Type: application/dicom\r\n\r\n" + path.read_bytes()
        except OSError as error:
            raise DeliveryError(f"the object cannot be read: {error.strerror}") from error
        body = b"--%b\r\n%b\r\n--%b--\r\n" % (boundary.encode(), part, boundary.encode())
        headers = {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Content-Length": str(len(body)),
        }
        with self._answer_timeout.attempt() as seconds:
            # urllib3 gives each write the timeout for connecting. It writes a file in blocks,
            # whereas bytes would be one write.
            timeout = urllib3.Timeout(connect=STALL_SECONDS, read=seconds)
            _check(*self._request(pool, "POST", "", headers, body=BytesIO(body), timeout=timeout))

    def _request(
        self,
        pool: urllib3.PoolManager,
        method: str,
        query: str,
        headers: dict[str, str],
        **options: Any,
    ) -> tuple[int, object]:
        """The status, and the reply's JSON if it has any."""
        try:
            headers = headers | self._to.headers | {"Accept": "application/dicom+json"}
            reply = pool.urlopen(
                method,
                self._url + query,
                redirect=False,
                headers=headers,
                preload_content=False,
                **options,
            )
            content = reply.read(MAX_REPLY_BYTES)
            reply.release_conn()
        except ConfigError as error:
            raise DestinationFault(Fault.UNAUTHORIZED, str(error)) from error
        except (urllib3.exceptions.ProtocolError, urllib3.exceptions.ReadTimeoutError) as error:
            raise ConnectionLost("the connection was lost before it answered") from error
        except urllib3.exceptions.HTTPError as error:
            causes = (e for e in (error.__cause__, *error.args) if isinstance(e, OSError))
            raise DestinationFault.of(next(causes, OSError("no answer")), self._url) from error
        if fault := _ABOUT_THE_SERVER.get(reply.status):
            raise DestinationFault(fault, f"it answered with HTTP {reply.status}")
        try:
            return reply.status, json.loads(content)
        except (ValueError, RecursionError):
            return reply.status, None


def _check(status: int, reply: object) -> None:
    """Raise unless the reply says that the destination has the object."""
    if failed := _values(reply, _FAILED_SOP_SEQUENCE):
        reason = next((r for r in _values(failed[0], _FAILURE_REASON) if isinstance(r, int)), 0)
        if reason not in ALREADY_STORED:
            raise DeliveryError(f"it answered with HTTP {status} and reason 0x{reason:04X}")
    elif status in (502, 504):
        raise ConnectionLost(f"a gateway lost its connection to it (HTTP {status})")
    elif status not in (200, 202):
        raise DeliveryError(f"it answered with HTTP {status}")
    elif not _values(reply, _REFERENCED_SOP_SEQUENCE):  # as from a log-in page
        raise DeliveryError(f"it answered with HTTP {status}, but named no stored object")


def _values(dataset: object, tag: str) -> list[object]:
    match dataset:
        case [only]:  # some servers wrap their reply in a list
            return _values(only, tag)
        case dict() if isinstance(element := dataset.get(tag), dict):
            return values if isinstance(values := element.get("Value"), list) else []
    return []
