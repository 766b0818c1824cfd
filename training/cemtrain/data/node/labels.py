"""The labels of a kept view. They come from outcomes and readers, and never from a model alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cemnode.analysis.boxes import iou
from cemnode.analysis.results import Box
from cemnode.evaluation.exams import Exam, Pathology, Region, Review

SAME_LESION_IOU = 0.1


@dataclass(frozen=True)
class BreastLabels:
    """What is known of one breast of an exam."""

    pathology: Pathology | None
    grades: dict[str, int]  # blind BPE, by reader
    birads: int | None  # the highest blind one
    lesions: list[list[Region]]  # of each reader who took the second step

    @classmethod
    def of(cls, exam: Exam, side: str, normal_by_readers: bool = False) -> "BreastLabels":
        """Without an outcome, the pathology is unknown.

        With `normal_by_readers` it is then normal, if every reader gave BI-RADS 1 and, having seen
        the node's lesions, kept none and drew none.
        """
        blind = {r.reader: r.grades[side] for r in exam.reviews if r.is_blind and side in r.grades}
        judged = [r for r in exam.reviews if r.is_finished or r.verdicts or r.missed]
        lesions = [_affirmed(review, side) for review in judged]
        pathology = exam.outcomes.get(side)
        if (
            normal_by_readers
            and not pathology
            and Pathology.MALIGNANT not in exam.outcomes.values()
        ):
            categories = {r.grades[side].birads for r in exam.reviews if side in r.grades}
            if categories == {"1"} and judged and not any(lesions):
                pathology = Pathology.NORMAL
        return cls(
            pathology,
            {reader: grade.bpe for reader, grade in blind.items()},
            max((int(grade.birads[0]) for grade in blind.values()), default=None),
            lesions,
        )

    def __bool__(self) -> bool:
        return bool(self.pathology or self.grades)

    def boxes(self, view: str) -> list[Box]:
        """The view's lesions that at least half of the readers accepted or drew.

        There are none unless the outcome says that the breast has a lesion.
        """
        if self.pathology in (None, Pathology.NORMAL):
            return []
        by_reader = [[each.box for each in own if each.view == view] for own in self.lesions]
        agreed: list[Box] = []
        for own in by_reader:
            agreed += [
                box
                for box in own
                if not _meets(box, agreed)
                and 2 * sum(_meets(box, boxes) for boxes in by_reader) >= len(by_reader)
            ]
        return agreed


def _affirmed(review: Review, side: str) -> list[Region]:
    accepted = [mark for each in review.verdicts if each.is_accepted for mark in each.marks]
    return [region for region in (*review.missed, *accepted) if region.side == side]


def _meets(box: Box, others: Sequence[Box]) -> bool:
    return bool(others) and bool(iou(np.array(box), np.array(others)).max() >= SAME_LESION_IOU)
