"""What the workers need to build a result's outputs, and how their answers are put together."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import TypeVar

from cemnode.analysis.results import StudyResult
from cemnode.errors import CemnodeError, TransientError
from cemnode.pipeline.files import ImageFile
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import OutputFailure
from cemnode.study.grouping import Grouping

T = TypeVar("T")
Built = tuple[list[T], list[OutputFailure]]  # the objects, and the kinds that could not be built


def sources_of(
    result: StudyResult, grouping: Grouping, files: Sequence[ImageFile]
) -> list[ImageFile]:
    """The images that the outputs refer to, REC images first."""
    uids = [view.recombined_uid for view in result.views]
    uids += [omitted.uid for omitted in result.not_assessed]
    uids += [view.low_energy_uid for view in result.views if view.low_energy_uid]
    # Grouping has given each header the modifiers of its whole exposure.
    grouped = [view.recombined for view in grouping.views]
    grouped += [view.low_energy for view in grouping.views if view.low_energy]
    grouped += [omission.image for omission in grouping.not_assessed]
    headers = {header.uid: header for header in grouped}

    def is_as_reported(file: ImageFile) -> bool:
        own = file.header.position
        reported = headers[file.header.uid].position
        return (own.laterality, own.view) == (reported.laterality, reported.view)

    # Of disputed copies, the one whose side and view the result names comes last and wins.
    copies = sorted((file for file in files if file.header.uid in headers), key=is_as_reported)
    by_uid = {file.header.uid: file.with_header(headers[file.header.uid]) for file in copies}
    return [by_uid[uid] for uid in uids]


def gathered(
    parts: Sequence[tuple[Collection[OutputKind], Future[Built[T]]]], discard: Callable[[T], None]
) -> Built[T]:
    """What all parts built. A part that fails as a whole costs only its own kinds.

    Raises a part's `TransientError`, after giving `discard` all that was built. If nothing was
    built, it raises the first part's error.
    """
    objects: list[T] = []
    failures: list[OutputFailure] = []
    errors = []
    for kinds, future in parts:
        try:
            built, failed = future.result()
        except CemnodeError as error:
            errors.append(error)
            built, failed = [], [OutputFailure(kind, str(error)) for kind in sorted(kinds)]
        objects += built
        failures += failed
    transient = [error for error in errors if isinstance(error, TransientError)]
    if transient or (errors and not objects):
        for each in objects:
            discard(each)
        raise (transient or errors)[0]
    return objects, failures
