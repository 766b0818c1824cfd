"""Worker tasks that build objects into the spool, so that their bytes skip the main process."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from cemnode.errors import StorageFault
from cemnode.pipeline.tasks import BuildJob, WorkerState
from cemnode.reports.identity import Edition
from cemnode.reports.kinds import Issued, OutputKind, WithdrawalCause
from cemnode.reports.outputs import Output, OutputFailure
from cemnode.reports.source import Reference
from cemnode.store.spool import Spool, StoredFile

Spooled = list[tuple[Issued, StoredFile]]


def spool_result(
    state: WorkerState, job: BuildJob, spool: Spool
) -> tuple[Spooled, list[OutputFailure]]:
    """The outputs of a result, and the kinds that failed. Raises `StorageFault`, as all here do."""
    failures: list[OutputFailure] = []
    return _spooled(spool, job.outputs(state.models, failures.append)), failures


def spool_withdrawal(
    _: WorkerState,
    spool: Spool,
    edition: Edition,
    cause: WithdrawalCause,
    images: Sequence[Reference],
    kinds: Collection[OutputKind],
) -> Spooled:
    """The objects of a withdrawal."""
    from cemnode.reports.withdrawal import build_withdrawal  # keeps highdicom to the workers

    return _spooled(spool, build_withdrawal(edition, cause, images, kinds))


def spool_note(
    _: WorkerState, spool: Spool, edition: Edition, replaced: Sequence[Issued]
) -> Spooled:
    """A rejection note for the `replaced` objects."""
    from cemnode.reports.withdrawal import build_rejection_note

    return _spooled(spool, [build_rejection_note(edition, replaced)])


def _spooled(spool: Spool, outputs: Iterable[Output]) -> Spooled:
    identities = []

    def contents() -> Iterator[bytes]:
        for output in outputs:
            identities.append(output.identity)
            yield output.content

    try:
        files = spool.write(contents())
    except OSError as error:
        raise StorageFault.of(error) from error
    return list(zip(identities, files, strict=True))
