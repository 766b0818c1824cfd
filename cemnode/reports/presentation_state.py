"""The `gsps` output: marks that a viewer can switch on and off over the original images.

A viewer takes the whole display pipeline from a presentation state, and ignores the image's own.
So each state repeats its image's.
"""

from typing import Any

import highdicom as hd
import numpy as np
from highdicom import pr
from pydicom import Dataset

from cemnode.analysis.results import ViewResult
from cemnode.imaging.window import first_window, is_inverted, modality_table, voi_table
from cemnode.reports import wording
from cemnode.reports.identity import Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import stand_in
from cemnode.reports.wording import Heading
from cemnode.study.attributes import number, text

_NOTES = (
    Heading.NOTICE,
    Heading.REPLACES,
    Heading.MISSING_VIEWS,
    Heading.LOSSY,
    Heading.DETECTION_LIMITS,
    Heading.ALGORITHM,
    Heading.NOT_ASSESSED,
)


def build(report: Report) -> list[Dataset]:
    """A state for each REC image with marks, and one for its LE image, in a series per side."""
    states = []
    for offset, side in enumerate("RL"):
        series = Series.new(report.edition, OutputKind.GSPS, offset)
        marked = [
            (view, uid)
            for view in report.result.views_of(side)
            for uid in (view.recombined_uid, view.low_energy_uid)
            if view.marks and uid
        ]
        states += [_state(report, series, n, view, uid) for n, (view, uid) in enumerate(marked, 1)]
    return states


def _state(
    report: Report, series: Series, instance_number: int, view: ViewResult, uid: str
) -> Dataset:
    image = stand_in(report.sources[uid])
    lesions = report.lesions_on(view)
    marks_layer = pr.GraphicLayer("MARKS", 1)
    notes_layer = pr.GraphicLayer("NOTES", 2)
    labels = [
        pr.TextObject(
            wording.lesion_label(shown),
            "PIXEL",
            anchor_point=(shown.box[0], shown.box[3]),
            anchor_point_visible=False,
        )
        for shown in lesions
    ]
    outlines = [line for shown in lesions for line in shown.outlines]
    lines = [pr.GraphicObject("POLYLINE", line, "PIXEL") for line in outlines]
    # Away from the chest wall, where a mammogram is empty.
    left = 0.02 if report.frame_of(view).orientation.mirror else 0.62
    note = pr.TextObject(
        wording.as_text(report, _NOTES, wording.MAX_SHORT_TEXT_LENGTH),
        "DISPLAY",
        bounding_box=(left, 0.85, left + 0.36, 0.99),
    )
    state = pr.GrayscaleSoftcopyPresentationState(
        referenced_images=[image],
        content_label="CEMNODE",
        content_description=series.description,
        graphic_layers=[marks_layer, notes_layer],
        graphic_annotations=[
            pr.GraphicAnnotation([image], marks_layer, graphic_objects=lines, text_objects=labels),
            pr.GraphicAnnotation([image], notes_layer, text_objects=[note]),
        ],
        **_display_arguments(report.read_attributes(uid)),
        **series.instance_arguments(instance_number),
    )
    state.Laterality = view.laterality
    return series.sign(state)


def _display_arguments(source: Dataset) -> dict[str, Any]:
    """The rescale or Modality LUT, the VOI LUT or window, and the polarity of `source`."""
    slope = number(source, "RescaleSlope") or 1.0
    intercept = number(source, "RescaleIntercept") or 0.0
    voi = None
    # GE gives one curve in both forms. The table also serves viewers that draw SIGMOID as linear.
    if table := voi_table(source):
        # highdicom declares 16 bits for every table, and takes no first value below zero.
        entries = np.rint(table.entries * (0xFFFF / (2**table.bits - 1))).astype(np.uint16)
        shift = max(0, -table.first_value)
        intercept += shift
        lut = hd.VOILUT(table.first_value + shift, entries)
        voi = pr.SoftcopyVOILUTTransformation(voi_luts=[lut])
    elif window := first_window(source):
        centre, width = window
        function = text(source, "VOILUTFunction").upper()
        voi = pr.SoftcopyVOILUTTransformation(
            centre,
            width,
            voi_lut_function=function if function in ("SIGMOID", "LINEAR_EXACT") else None,
        )
    modality = hd.ModalityLUTTransformation(intercept, slope, "US")
    if table := modality_table(source):
        modality_lut = hd.ModalityLUT("US", table.first_value, table.entries)
        modality = hd.ModalityLUTTransformation(modality_lut=modality_lut)
    return {
        "modality_lut_transformation": modality,
        "voi_lut_transformations": [voi] if voi else None,
        "presentation_lut_transformation": hd.PresentationLUTTransformation(
            "INVERSE" if is_inverted(source) else "IDENTITY"
        ),
    }
