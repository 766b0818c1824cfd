"""Turn a review into the fields of its forms, and back. The store checks that it is complete."""

from collections.abc import Iterable, Sequence

import numpy as np
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import BadRequest

from cemnode.console.review.hanging import as_numbers
from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import SIDES, Grade, Region
from cemnode.store.evaluation.exams import OpenExam

Form = MultiDict[str, str]


def grades_in(form: Form) -> dict[str, Grade]:
    """The grades of the sides for which the form has any."""
    return {
        side: Grade(form.get(f"bpe-{side}", -1, int), form.get(f"birads-{side}", ""))
        for side in SIDES
        if f"bpe-{side}" in form or f"birads-{side}" in form
    }


def verdicts_in(form: Form, opened: OpenExam) -> dict[int, bool]:
    """Whether each lesion is accepted, by its number, as far as the form says."""
    lesions = opened.result.lesions if opened.result else ()
    answers = {lesion.number: form.get(f"lesion-{lesion.number}") for lesion in lesions}
    return {
        n: answer == "accept" for n, answer in answers.items() if answer in ("accept", "reject")
    }


def drawn_in(form: Form, views: Sequence[KeptView]) -> list[Region]:
    """The boxes that the reader drew, cut to their crops. Raises `BadRequest`."""
    by_number = {str(number): view for number, view in enumerate(views)}
    regions = []
    for text in form.getlist("missed"):
        try:
            number, *corners = text.split()
            view = by_number[number]
            box = np.array(corners, float).reshape(2, 2).clip(0, view.shape[::-1])
        except (KeyError, ValueError):
            raise BadRequest("A drawn lesion is a view's number and four coordinates.") from None
        x0, y0, x1, y1 = view.boxes_from_crop(box)[0].tolist()
        regions.append(Region(view.label, view.side, (x0, y0, x1, y1)))
    return regions


def drawn_fields(regions: Iterable[Region], views: Sequence[KeptView]) -> list[tuple[str, str]]:
    """For each drawn box its view's label, and the text that `drawn_in` reads."""
    return [
        (view.label, f"{number} {as_numbers(view.boxes_to_crop(region.box))}")
        for region in regions
        for number, view in enumerate(views)
        if view.label == region.view
    ]
