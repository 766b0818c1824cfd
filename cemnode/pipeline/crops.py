"""Worker tasks that make an exam's crops, and that run bundles over them later."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset

from cemnode.analysis.aggregate import aggregate
from cemnode.analysis.lesions import find_lesions
from cemnode.analysis.models import Models
from cemnode.analysis.results import Status, StudyResult, ViewResult
from cemnode.analysis.view import ImageAnalysis
from cemnode.errors import StorageFault, UnusableImage
from cemnode.evaluation.crops import KeptView, hanging, hung, picture_digest
from cemnode.evaluation.image_statistics import image_statistics
from cemnode.imaging.breast import BreastCrop
from cemnode.imaging.channels import Channels
from cemnode.imaging.frame import Orientation, Picture, Shape
from cemnode.imaging.intensity import Intensity
from cemnode.imaging.raster import look_up
from cemnode.pipeline.tasks import Decoder
from cemnode.study.grouping import Grouping, Omission, View
from cemnode.study.header import Header
from cemnode.study.position import Position
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role

NICENESS = 5
PNG_SETTINGS = (cv2.IMWRITE_PNG_COMPRESSION, 3, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_AVG)


@dataclass(frozen=True)
class BackgroundState(Decoder):
    """A worker that yields to the live ones. Its `shadows` are loaded when first run."""

    shadows: Mapping[str, Models] = field(default_factory=dict)

    def prepare(self) -> None:
        """Also lowers the process's priority."""
        super().prepare()
        os.nice(NICENESS)


def cut(
    state: Decoder, label: str, header: Header, paths: Mapping[Role, Path], longest: int
) -> tuple[KeptView, dict[Role, bytes]]:
    """A view's crops as PNG, at most `longest` pixels high or wide. Raises `UnusableImage`.

    `header` is the REC image's. An LE image that cannot be used is left out.
    """
    side = header.position.laterality
    stated = Orientation.from_dicom(header.orientation, side)
    channels = Channels.cut(state.read(paths[Role.RECOMBINED]), None, stated, header.spacing_mm)
    breast = channels.recombined
    pairs = {Role.RECOMBINED: (breast, channels.scaled(Role.RECOMBINED, Intensity.TEXTURE))}
    if Role.LOW_ENERGY in paths:
        with suppress(UnusableImage):
            shown = breast.same_region(state.read(paths[Role.LOW_ENERGY]))
            scaled = Channels(breast, shown).scaled(Role.LOW_ENERGY, Intensity.TEXTURE)
            pairs[Role.LOW_ENERGY] = shown, scaled

    whole = hung(breast, side)
    scale = min(1, longest / max(whole.shape))
    shape = max(1, round(whole.shape[0] * scale)), max(1, round(whole.shape[1] * scale))
    contents = {}
    displayed = {}
    for role, (shown, scaled) in pairs.items():
        picture = scaled.resized(shape)
        displayed[role] = _grey_table(picture, shown.resized(shape))
        contents[role] = cv2.imencode(".png", hanging(side).undo(picture), PNG_SETTINGS)[
            1
        ].tobytes()
    view = KeptView(
        label=label,
        position=header.position,
        kinds=header.kinds,
        recombined_uid=header.uid,
        low_energy_uid=None,
        stored_shape=header.shape,
        frame=breast.frame,
        spacing_mm=header.spacing_mm,
        orientation=header.orientation,
        gantry_degrees=header.gantry_degrees,
        shape=shape,
        digest=picture_digest(whole),
        displayed=displayed,
        statistics=image_statistics(breast),
    )
    return view, contents


def shadow(
    state: BackgroundState,
    name: str,
    live: StudyResult,
    views: Sequence[KeptView],
    crops: Mapping[tuple[str, Role], Path],
) -> StudyResult:
    """What the shadow `name` makes of an exam's crops. Raises `BundleError` and `StorageFault`.

    The views that the node's own models did not assess have no crops, and stay unassessed.
    """
    models = state.shadows[name]
    kept = {view.label: view for view in views}
    analysed = []
    failures = []
    for own in live.views:
        view = kept.get(own.label)
        header = replace(_BLANK, uid=own.recombined_uid, position=_position_of(own))
        try:
            if not view:
                raise UnusableImage("its crop could not be made")
            header = _with_geometry(header, view)
            analysed.append((View(own.label, header), _analyse(models, header, view, crops)))
        except UnusableImage as error:
            reason = Reason(ReasonCode.UNUSABLE_IMAGE, (str(error),))
            failures.append(Omission(own.label, header, reason))
    numbered, lesions = find_lesions(models.fused(analysed))
    results = [view.result for view in numbered]
    grouping = Grouping([view for view, _ in analysed])
    result = aggregate(live.study_instance_uid, grouping, results, lesions, failures, models)
    gaps = {
        "status": live.status if result.status is Status.COMPLETE else result.status,
        "reasons": (*result.reasons, *live.reasons),
        "not_assessed": (*result.not_assessed, *live.not_assessed),
        "missing_views": live.missing_views,
    }
    return result.model_copy(update=gaps)


_BLANK = replace(Header.from_dataset(Dataset()), role=Role.RECOMBINED, is_cem=True, reason=None)


def _position_of(view: ViewResult) -> Position:
    return Position(view.laterality, view.view, view.modifiers)


def _with_geometry(header: Header, view: KeptView) -> Header:
    return replace(
        header,
        kinds=view.kinds,
        shape=view.stored_shape,
        orientation=view.orientation,
        spacing_mm=view.spacing_mm,
        gantry_degrees=view.gantry_degrees,
    )


def _analyse(
    models: Models, header: Header, view: KeptView, crops: Mapping[tuple[str, Role], Path]
) -> ImageAnalysis:
    if kinds := sorted(kind.words for kind in models.unassessable.intersection(view.kinds)):
        raise UnusableImage(str(Reason(ReasonCode.UNASSESSABLE_KIND, (" or ".join(kinds),))))
    shown = {}
    ready = {}
    for role in models.channels.intersection(view.roles):
        pixels = _as_stored(view, crops[view.label, role])
        scaled = ready[role, Intensity.TEXTURE] = BreastCrop(pixels, view.frame, view.spacing_mm)
        shown[role] = replace(scaled, pixels=look_up(pixels, np.array(view.displayed[role])))
    channels = Channels(shown[Role.RECOMBINED], shown.get(Role.LOW_ENERGY), ready)
    return models.analyse_channels(header, channels)


def _as_stored(view: KeptView, path: Path) -> Picture:
    """A crop at the size and in the orientation that it had in the stored matrix."""
    picture = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.exists() else None
    if picture is None:
        raise StorageFault("a crop is lost or damaged")
    stored = view.frame.orientation.undo(hanging(view.side).apply(picture))
    size: Shape = view.frame.width, view.frame.height
    return np.asarray(cv2.resize(stored, size, interpolation=cv2.INTER_AREA), np.uint8)


def _grey_table(scaled: Picture, shown: Picture) -> tuple[int, ...]:
    """For each grey of `scaled`, the mean grey that `shown` has at the same pixels."""
    counts = np.bincount(scaled.ravel(), minlength=256)
    sums = np.bincount(scaled.ravel(), shown.ravel(), minlength=256)
    (greys,) = counts.nonzero()
    table = np.interp(np.arange(256), greys, sums[greys] / counts[greys]).round().astype(int)
    return 0, *table[1:].tolist()
