from concurrent.futures import Future

import pytest

from cemnode.errors import StorageFault, WorkerDied
from cemnode.pipeline.building import gathered
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import OutputFailure

SR, HEATMAP = OutputKind.SR, OutputKind.HEATMAP


def part(kind, error=None):
    future = Future()
    if error:
        future.set_exception(error)
    else:
        future.set_result(([kind], []))
    return [kind], future


def test_a_part_that_fails_costs_only_its_own_kinds():
    parts = [part(SR), part(HEATMAP, WorkerDied("crashed"))]
    assert gathered(parts, pytest.fail) == ([SR], [OutputFailure(HEATMAP, "crashed")])


def test_the_loss_of_every_part_is_raised():
    with pytest.raises(WorkerDied):
        gathered([part(kind, WorkerDied("crashed")) for kind in (SR, HEATMAP)], pytest.fail)


def test_a_passing_fault_leaves_nothing_of_the_other_part():
    discarded = []
    with pytest.raises(StorageFault):
        gathered([part(SR, StorageFault()), part(HEATMAP)], discarded.append)
    assert discarded == [HEATMAP]
