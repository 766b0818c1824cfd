"""The `gsps` output: marks that a viewer can switch on and off over the original images."""

import numpy as np
from highdicom import pr
from pydicom import Dataset

from cemnode import __version__
from cemnode.analysis.results import ViewResult
from cemnode.reports import wording
from cemnode.reports.content import outline
from cemnode.reports.identity import PRODUCT, Series, new_uid
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import REQUIRED_IDENTITY, put

MAX_TEXT_LENGTH = 1024


def build(report: Report) -> list[Dataset]:
    """One object per image, since LE and REC have different windows; one series per side."""
    states = []
    for offset, side in enumerate("RL"):
        series = Series.new(report, OutputKind.GSPS, offset)
        marked = [
            (view, report.repaired(uid))
            for view in report.result.views_of(side)
            for uid in (view.recombined_uid, view.low_energy_uid)
            if view.marks and uid
        ]
        for number, (view, source) in enumerate(marked, 1):
            states.append(series.sign(_state(series, view, source), number))
    return states


def _state(series: Series, view: ViewResult, source: Dataset) -> Dataset:
    image = anonymous(source)
    marks, notes = pr.GraphicLayer("MARKS", 1), pr.GraphicLayer("NOTES", 2)
    labels = [
        pr.TextObject(
            wording.mark_label(mark).capitalize(),
            "PIXEL",
            anchor_point=(mark.box[0], mark.box[3]),
            anchor_point_visible=False,
        )
        for mark in view.marks
    ]
    boxes = [pr.GraphicObject("POLYLINE", np.array(outline(m.box)), "PIXEL") for m in view.marks]
    headings = ("Notice", "Replaces", "Missing views", "Limits of detection", "Algorithm")
    text = wording.as_text(series.report, (*headings, "Not assessed"), MAX_TEXT_LENGTH)
    # Away from the chest wall, where a mammogram is empty.
    left = 0.02 if view.laterality == "R" else 0.62
    note = pr.TextObject(text, "DISPLAY", bounding_box=(left, 0.85, left + 0.36, 0.99))
    state = pr.GrayscaleSoftcopyPresentationState(
        referenced_images=[image],
        series_instance_uid=series.uid,
        series_number=series.number,
        sop_instance_uid=new_uid(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        content_label="CEMNODE",
        content_description=series.description,
        graphic_layers=[marks, notes],
        graphic_annotations=[
            pr.GraphicAnnotation([image], marks, graphic_objects=boxes, text_objects=labels),
            pr.GraphicAnnotation([image], notes, text_objects=[note]),
        ],
    )
    state.Laterality = view.laterality
    return state


def anonymous(source: Dataset) -> Dataset:
    """highdicom rejects many real names and IDs; `Series.sign` adds them."""
    blank = Dataset()
    blank.update(source)
    for keyword in REQUIRED_IDENTITY:
        put(blank, keyword, None)
    return blank
