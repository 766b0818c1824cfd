from types import SimpleNamespace

import pytest

from cemnode.node.scheduler import Scheduler
from cemnode.node.transfers import Transfers

QUIET = 120


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000)
    for module in ("scheduler", "transfers"):
        monkeypatch.setattr(f"cemnode.node.{module}.time", SimpleNamespace(time=lambda: clock.now))
    return clock


def schedule(complete):
    study = SimpleNamespace(id=1, uid="1.2", revision=1, last_received_at=1000)
    processed, transfers = [], Transfers()
    transfers.carried("first", study.uid)
    studies = SimpleNamespace(waiting=lambda: [study])
    return Scheduler(studies, transfers, QUIET, lambda _: complete, processed.append), processed


def test_a_complete_study_waits_for_all_its_associations(clock):
    scheduler, processed = schedule(complete=True)
    scheduler.transfers.carried("second", "1.2")
    for association in ("first", "second"):
        assert (scheduler.step(), processed) == (QUIET, [])
        scheduler.transfers.ended(association)
    scheduler.step()
    assert len(processed) == 1


def test_an_incomplete_study_waits_for_the_quiet_period(clock):
    scheduler, processed = schedule(complete=False)
    scheduler.transfers.ended("first")
    clock.now += QUIET - 1
    assert (scheduler.step(), processed) == (1, [])
    clock.now += 1
    scheduler.step()
    assert len(processed) == 1


def test_flowing_data_holds_the_timer_and_an_idle_association_does_not(clock):
    scheduler, processed = schedule(complete=False)
    clock.now += QUIET
    scheduler.transfers.data_flowed("first")
    assert (scheduler.step(), processed) == (QUIET, [])
    clock.now += QUIET
    scheduler.step()
    assert len(processed) == 1
