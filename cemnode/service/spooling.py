"""The worker task that builds outputs into the spool, so their bytes skip the main process."""

from collections.abc import Iterator

from cemnode.errors import StorageFault
from cemnode.pipeline import tasks
from cemnode.reports.kinds import Issued
from cemnode.store.spool import Spool


def build_into_spool(
    state: tasks.WorkerState, job: tasks.BuildJob, spool: Spool
) -> list[tuple[Issued, str]]:
    """Returns each output's identity and its name in the spool. Raises `StorageFault`."""
    identities = []

    def contents() -> Iterator[bytes]:
        for output in job.outputs(state.models):
            identities.append(output.identity)
            yield output.content

    try:
        names = spool.write(contents())
    except OSError as error:
        raise StorageFault.of(error) from error
    return list(zip(identities, names, strict=True))
