"""The `gsps` output: marks that a viewer can switch on and off over the original images."""

from typing import Any

from highdicom import pr
from pydicom import Dataset

from cemnode.analysis.results import ViewResult
from cemnode.reports import identity, wording
from cemnode.reports.kinds import OutputKind
from cemnode.reports.measurement_report import outline
from cemnode.reports.report import Report

MAX_TEXT_LENGTH = 1024


def build(report: Report) -> list[Dataset]:
    """One object per image, since LE and REC have different windows; one series per side."""
    states = []
    for offset, side in enumerate("RL"):
        series = identity.series_arguments(report, OutputKind.GSPS, offset)
        marked = [
            (view, report.sources[uid])
            for view in report.result.views
            for uid in (view.recombined_uid, view.low_energy_uid)
            if view.laterality == side and view.marks and uid
        ]
        for number, (view, source) in enumerate(marked, 1):
            states.append(_state(report, view, source, series | {"instance_number": number}))
    return states


def _state(report: Report, view: ViewResult, source: Dataset, series: dict[str, Any]) -> Dataset:
    image = identity.anonymous(source)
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
    boxes = [pr.GraphicObject("POLYLINE", outline(mark.box), "PIXEL") for mark in view.marks]
    headings = ("Notice", "Replaces", "Missing views", "Limits of detection", "Algorithm")
    text = wording.as_text(report, (*headings, "Not assessed"), MAX_TEXT_LENGTH)
    # Away from the chest wall, where a mammogram is empty.
    left = 0.02 if view.laterality == "R" else 0.62
    note = pr.TextObject(text, "DISPLAY", bounding_box=(left, 0.85, left + 0.36, 0.99))
    state = pr.GrayscaleSoftcopyPresentationState(
        referenced_images=[image],
        sop_instance_uid=identity.new_uid(),
        content_label="CEMNODE",
        content_description=series["series_description"],
        graphic_layers=[marks, notes],
        graphic_annotations=[
            pr.GraphicAnnotation([image], marks, graphic_objects=boxes, text_objects=labels),
            pr.GraphicAnnotation([image], notes, text_objects=[note]),
        ],
        **series,
    )
    state.Laterality = view.laterality
    return identity.sign(state, report, OutputKind.GSPS)
