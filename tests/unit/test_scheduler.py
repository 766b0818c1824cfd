from types import SimpleNamespace

import pytest

from cemnode.service.presence import InFlight, Transfers
from cemnode.service.scheduler import LONGEST_OVERTIME_SECONDS, Scheduler

QUIET = 120


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000)
    for module in ("scheduler", "presence"):
        monkeypatch.setattr(
            f"cemnode.service.{module}.time", SimpleNamespace(time=lambda: clock.now)
        )
    return clock


def schedule(complete, request=None):
    """The transfers of another process, and a function that says whether the study is started."""
    study = SimpleNamespace(
        uid="1.2", revision=1, checked_revision=0, request=request, last_sender="A"
    )
    study.last_received_at = study.waiting_since = 1000
    transfers = Transfers()

    def is_started():
        started, in_flight = [], InFlight().with_notices([transfers.now().as_notice()])
        Scheduler(
            QUIET, lambda: [study], lambda: in_flight, lambda _: complete, started.append
        ).step()
        return started == [study]

    return transfers, is_started


def test_a_complete_study_waits_for_all_its_associations(clock):
    transfers, is_started = schedule(complete=True)
    for association in ("first", "second"):
        transfers.carried(association, "1.2")
    for association in ("first", "second"):
        assert not is_started()
        transfers.ended(association)
    assert is_started()


def test_an_incomplete_study_waits_for_the_quiet_period_but_for_no_idle_association(clock):
    transfers, is_started = schedule(complete=False)
    transfers.carried("idle", "1.2")
    clock.now += QUIET - 1
    assert not is_started()
    clock.now += 1
    assert is_started()


@pytest.mark.parametrize(
    ("sender", "delay", "holds"), [("A", -1, True), ("A", 1, False), ("B", -1, False)]
)
def test_an_object_that_its_sender_began_in_time_holds_the_timer(clock, sender, delay, holds):
    transfers, is_started = schedule(complete=False)
    clock.now += QUIET + delay
    transfers.upload_began("upload", sender)
    clock.now += 100
    assert is_started() != holds
    clock.now += LONGEST_OVERTIME_SECONDS
    assert is_started()


def test_a_study_does_not_wait_for_a_clock_that_was_set_back(clock):
    _, is_started = schedule(complete=False)
    clock.now -= 3600
    assert is_started()


def test_a_request_does_not_wait(clock):
    assert schedule(complete=False, request="now")[1]()
