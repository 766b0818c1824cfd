"""The `gsps` output: marks that a viewer can switch on and off over the original images."""

from highdicom import pr
from pydicom import Dataset

from cemnode.analysis.results import ViewResult
from cemnode.reports import wording
from cemnode.reports.document import box_polyline
from cemnode.reports.identity import Series
from cemnode.reports.kinds import OutputKind
from cemnode.reports.report import Report
from cemnode.reports.source import REQUIRED_IDENTITY, put
from cemnode.reports.wording import Heading

MAX_TEXT_LENGTH = 1024
_NOTES = (
    Heading.NOTICE,
    Heading.REPLACES,
    Heading.MISSING_VIEWS,
    Heading.DETECTION_LIMITS,
    Heading.ALGORITHM,
    Heading.NOT_ASSESSED,
)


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
            states.append(_state(series, number, view, source))
    return states


def _state(series: Series, number: int, view: ViewResult, source: Dataset) -> Dataset:
    image = _anonymous(source)
    marks = pr.GraphicLayer("MARKS", 1)
    notes = pr.GraphicLayer("NOTES", 2)
    labels = [
        pr.TextObject(
            wording.mark_label(mark).capitalize(),
            "PIXEL",
            anchor_point=(mark.box[0], mark.box[3]),
            anchor_point_visible=False,
        )
        for mark in view.marks
    ]
    boxes = [pr.GraphicObject("POLYLINE", box_polyline(m.box), "PIXEL") for m in view.marks]
    text = wording.as_text(series.report, _NOTES, MAX_TEXT_LENGTH)
    # Away from the chest wall, where a mammogram is empty.
    left = 0.02 if view.laterality == "R" else 0.62
    note = pr.TextObject(text, "DISPLAY", bounding_box=(left, 0.85, left + 0.36, 0.99))
    state = pr.GrayscaleSoftcopyPresentationState(
        referenced_images=[image],
        content_label="CEMNODE",
        content_description=series.description,
        graphic_layers=[marks, notes],
        graphic_annotations=[
            pr.GraphicAnnotation([image], marks, graphic_objects=boxes, text_objects=labels),
            pr.GraphicAnnotation([image], notes, text_objects=[note]),
        ],
        **series.instance_arguments(number),
    )
    state.Laterality = view.laterality
    return series.sign(state)


def _anonymous(source: Dataset) -> Dataset:
    """highdicom rejects many real names and IDs; `Series.sign` adds them."""
    blank = Dataset()
    blank.update(source)
    for keyword in REQUIRED_IDENTITY:
        put(blank, keyword, None)
    return blank
