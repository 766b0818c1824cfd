"""Analyse a cohort from Python, as `cemnode analyze` does. Research use only."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, field, fields
from functools import partial
from os import PathLike
from pathlib import Path

from tqdm.auto import tqdm

from cemnode.analysis.arrays import StudyMaps, ViewMaps
from cemnode.analysis.results import NOTICE, StudyResult
from cemnode.config import every_core, read_config
from cemnode.errors import CemnodeError
from cemnode.pipeline.acceptance import listing_of
from cemnode.pipeline.batch import CohortRun
from cemnode.pipeline.discovery import TABLE_FILE, Reading, find_studies, read_headers
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.result_folder import ForeignFile
from cemnode.pipeline.study import crashed, open_pipeline
from cemnode.spreadsheet import may_replace, write_csv
from cemnode.study.header import Listing
from cemnode.study.position import STANDARD_POSITIONS

__all__ = [
    "Breast",
    "CemnodeError",
    "Cohort",
    "StudyMaps",
    "StudyResult",
    "ViewMaps",
    "analyze",
    "maps",
]

Location = str | PathLike[str]


@dataclass(frozen=True)
class Breast:
    """Every study has two. One that was not assessed has no score, marks, lesions or BPE."""

    study_instance_uid: str
    patient_id: str
    accession: str
    study_date: str
    side: str
    assessed: bool
    score: float | None
    marks: int | None
    bpe: str | None
    views: str  # those analysed
    missing_views: str
    status: str  # of the study, as are the reasons
    reasons: str
    models: str
    notice: str = NOTICE
    lesions: int | None = None  # how many
    extent_mm: float | None = None  # the longest distance that its marks span in one view


@dataclass(frozen=True)
class Cohort:
    """What one call of `analyze` found."""

    studies: list[StudyResult]
    breasts: list[Breast]
    passed_over: dict[Path, str]  # files that belong to no study, and why
    unbuilt: dict[str, str] = field(default_factory=dict)  # which outputs failed, by study UID


def analyze(
    paths: Location | Iterable[Location],
    out: Location | None = None,
    *,
    config: Location | None = None,
    outputs: bool = True,
    resume: bool = True,
    progress: bool = True,
    on_result: Callable[[StudyResult], object] | None = None,
) -> Cohort:
    """Analyse the DICOM files and folders in `paths` on all cores. Raises `CemnodeError`.

    With `out`, it writes a folder per study and `breasts.csv`, and with `resume` reuses the
    folders whose inputs are unchanged. `outputs` says whether they get DICOM objects and previews.
    """
    settings = read_config(Path(config) if config else None)
    folder = Path(out) if out else None
    header = [each.name for each in fields(Breast)]
    first_columns = header[: header.index("notice") + 1]  # all that 0.3.1 wrote
    if folder and not any(may_replace(folder / TABLE_FILE, h) for h in (header, first_columns)):
        raise ForeignFile(folder / TABLE_FILE)
    kinds = frozenset(settings.outputs if outputs and folder else ())
    bar = {"disable": not progress, "delay": 2, "leave": False}
    with open_pipeline(every_core(settings), builds=bool(kinds)) as pipeline:
        run = CohortRun(settings, pipeline, folder, kinds, resume)

        def read(files: list[Path]) -> Iterable[Reading]:
            return tqdm(run.read_headers(files), "Reading", len(files), unit="file", **bar)

        studies, passed_over = _find(paths, read, folder)
        cohort = Cohort([], [], passed_over)
        results = tqdm(run.results(studies), "Analysing", len(studies), unit="study", **bar)
        for result, files in zip(results, studies, strict=True):
            cohort.studies.append(result)
            cohort.breasts.extend(_breasts(result, listing_of(files)))
            if failures := run.unbuilt.get(uid := result.study_instance_uid):
                cohort.unbuilt[uid] = "; ".join(map(str, failures))
            if on_result:
                on_result(result)
    if folder:
        write_csv(folder / TABLE_FILE, [header, *map(astuple, cohort.breasts)])
    return cohort


def maps(
    paths: Location | Iterable[Location], *, config: Location | None = None
) -> Iterator[StudyMaps]:
    """Analyse the studies in `paths` one by one, and yield each with its maps as arrays.

    Nothing is written. Raises `CemnodeError` if there is no study.
    """
    settings = read_config(Path(config) if config else None)
    studies, _ = _find(paths, partial(read_headers, rules=settings.rules))
    with open_pipeline(every_core(settings), builds=False) as pipeline:
        for files in studies:
            try:
                analysis = pipeline.analyse(files)
            except Exception as error:  # one study must not end the others
                yield StudyMaps(crashed(files[0].header.study_uid, error), [])
                continue
            views = analysis.views if analysis.result.is_reportable else []
            yield StudyMaps(analysis.result, list(map(ViewMaps.of, views)))


def _find(
    paths: Location | Iterable[Location],
    read: Callable[[list[Path]], Iterable[Reading]],
    out: Path | None = None,
) -> tuple[list[list[ImageFile]], dict[Path, str]]:
    starts = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    studies, passed_over = find_studies(starts, read, out)
    if not studies:
        example = next((f" ({str(path)!r}: {why})" for path, why in passed_over.items()), "")
        raise CemnodeError(f"no DICOM study was found{example}")
    return studies, passed_over


def _breasts(result: StudyResult, listing: Listing) -> Iterator[Breast]:
    for side in "RL":
        breast = result.breasts.get(side)
        views = result.views_of(side)
        standard = [str(each) for each in STANDARD_POSITIONS if each.laterality == side]
        yield Breast(
            result.study_instance_uid,
            listing.patient_id,
            listing.accession,
            listing.study_date,
            side,
            assessed=breast is not None,
            score=breast.score if breast else None,
            marks=sum(len(view.marks) for view in views) if breast else None,
            bpe=breast.bpe.level if breast else None,
            views=", ".join(view.label for view in views),
            missing_views=", ".join(name for name in standard if name in result.missing_views),
            status=result.status.value,
            reasons="; ".join(result.reasons),
            models=", ".join(f"{model.name} {model.version}" for model in result.models.values()),
            lesions=breast.lesion_count if breast else None,
            extent_mm=breast.extent_mm if breast else None,
        )
