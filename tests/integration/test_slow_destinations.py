"""Slow links and slow answers, by each protocol, with the timeouts scaled down."""

import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from pydicom import uid
from pynetdicom import evt

from cemnode.config.peers import Destination
from cemnode.errors import ConnectionLost
from cemnode.net import delivery, internals, scu, stow
from cemnode.net.entity import application_entity
from tests.support.certificates import certificate
from tests.support.destinations import (
    STORED,
    accepting_tls,
    answering,
    deliverer,
    key_object,
    slow_link,
)
from tests.support.peers import LOOPBACK, wait_for

LARGE_BYTES = 20_000_000  # well past what the system buffers


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(scu, "STALL_SECONDS", 2)
    monkeypatch.setattr(stow, "STALL_SECONDS", 2)
    monkeypatch.setattr(delivery, "FIRST_ANSWER_SECONDS", 2)


class WebPacs:
    def at(self, port):
        return Destination(name="pacs", url=f"http://{LOOPBACK}:{port}")

    @contextmanager
    def running(self, delay=0):
        with answering(200, STORED, delay=delay) as (url, self.received):
            yield int(url.rpartition(":")[2])


class DicomPacs:
    def __init__(self, keys=None):
        self.keys = keys
        self.received = []

    def at(self, port):
        tls = self.keys and {"authority": self.keys[0]}
        return Destination(name="pacs", ae_title="PACS", host=LOOPBACK, port=port, tls=tls)

    @contextmanager
    def running(self, delay=0):
        def store(event):
            self.received.append(event.request.AffectedSOPInstanceUID)
            time.sleep(delay)
            return 0

        pacs = application_entity("PACS")
        pacs.add_supported_context(uid.KeyObjectSelectionDocumentStorage)
        server = pacs.start_server(
            (LOOPBACK, 0),
            block=False,
            ssl_context=self.keys and accepting_tls(self.keys),
            evt_handlers=[(evt.EVT_C_STORE, store)],
        )
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.fixture(params=["STOW-RS", "C-STORE", "C-STORE with TLS"])
def pacs(request, tmp_path):
    if request.param == "STOW-RS":
        return WebPacs()
    if request.param == "C-STORE":
        return DicomPacs()
    return DicomPacs(certificate(tmp_path, "pacs", certificate(tmp_path, "authority")))


def test_an_upload_may_take_longer_than_any_timeout(pacs, tmp_path):
    with pacs.running() as port, slow_link(port, LARGE_BYTES / 3.5) as link:
        deliverer(pacs.at(link))(key_object(tmp_path, LARGE_BYTES))
    assert len(pacs.received) == 1


def test_a_stalled_upload_times_out(pacs, tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_ANSWER_SECONDS", 10_000)
    with (
        pacs.running() as port,
        slow_link(port, 1e9, stall_after=100_000) as link,
        pytest.raises(ConnectionLost),
    ):
        deliverer(pacs.at(link))(key_object(tmp_path, LARGE_BYTES))
    assert pacs.received == []


def test_a_pacs_slower_than_the_timeout_soon_gets_each_object_once(pacs, tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_ANSWER_SECONDS", 0.4)
    path = key_object(tmp_path)
    with pacs.running(delay=0.9) as port:
        deliver = deliverer(pacs.at(port))
        for _ in range(2):
            with pytest.raises(ConnectionLost):
                deliver(path)
        deliver(path)
        deliver(key_object(tmp_path))
    assert len(pacs.received) == 4


def test_a_sender_that_is_slow_to_look_still_gets_its_reply(tmp_path, monkeypatch):
    send = internals.BulkMessages.send_msg

    def send_and_be_overtaken(messages, *arguments):
        send(messages, *arguments)
        wait_for(messages.msg_queue.qsize)
        messages.get_msg(block=False)  # as pynetdicom's thread does when it is late to pause

    monkeypatch.setattr(internals.BulkMessages, "send_msg", send_and_be_overtaken)
    pacs = DicomPacs()
    with pacs.running() as port:
        deliverer(pacs.at(port))(key_object(tmp_path))
    assert len(pacs.received) == 1


def test_the_timeout_grows_only_when_it_runs_out_and_falls_back_after_a_prompt_answer(monkeypatch):
    monkeypatch.undo()
    clock = [0]
    monkeypatch.setattr(delivery, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    timeout = delivery.AnswerTimeout()

    def attempt(takes, is_aborted=False):
        with suppress(ConnectionLost), timeout.attempt() as seconds:
            clock[0] += min(takes, seconds)
            if is_aborted or takes > seconds:
                raise ConnectionLost
        return seconds

    assert [attempt(33), attempt(1, is_aborted=True)] == [120, 120]
    assert [attempt(10_000) for _ in range(5)] == [120, 240, 480, 960, 960]
    assert [attempt(500), attempt(1), attempt(1)] == [960, 960, 120]
