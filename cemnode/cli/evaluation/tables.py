"""The rows of the tables that `cemnode export` writes. docs/export.md describes each column."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from cemnode.analysis.results import BPE_LEVELS, NOTICE
from cemnode.evaluation.exams import SIDES, Exam, Region, Review
from cemnode.store.evaluation.exporting import Entry, LeftOut

Row = Sequence[object]

_STUDY = "study_instance_uid patient_id accession study_date"
_SHADOW = "score", "marks", "bpe", "models"
_BECAUSE = {
    LeftOut.WITHDRAWN: "an admin withdrew its result",
    LeftOut.PATIENT_IN_DOUBT: "it is in doubt whose images these are",
    LeftOut.IMAGES_REJECTED: "its images were rejected or corrected",
    LeftOut.PENDING: "a correction or a dispute is not settled yet",
    LeftOut.FAILED: "its analysis failed",
    LeftOut.NOT_ASSESSED: "none of its views could be assessed",
    LeftOut.NOT_CEM: "it has no CEM image that is in use",
    LeftOut.WAITING: "it has not been analysed yet",
    LeftOut.NOT_KEPT: "it was analysed without [evaluation], or is past keep_days",
}


class Tables:
    """`name` gives what is written for an identifier, from its kind and its value."""

    HEADERS: ClassVar = {
        "studies.csv": f"{_STUDY} included left_out left_out_because status reasons missing_views "
        "age scanner scanner_model scanner_software score bpe lesions reviews version detector "
        "threshold bpe_model notice",
        "breasts.csv": f"{_STUDY} side assessed score marks bpe views missing_views status reasons "
        "models notice lesions extent_mm mean_bpe threshold outcome age scanner",
        "lesions.csv": f"{_STUDY} side lesion score type diameter_mm quadrant depth "
        "nipple_distance_mm views accepted_by rejected_by breast_outcome notice",
        "reviews.csv": f"{_STUDY} reader side blind bpe birads finished version accepted rejected "
        "missed missed_boxes",
    }

    def __init__(self, entries: Sequence[Entry], name: Callable[[str, str], str]) -> None:
        self._name = name
        self._entries = [(self._identifiers(entry.exam), entry) for entry in entries]
        self._shadows = sorted({shadow for entry in entries for shadow in entry.exam.shadows})

    def all(self) -> dict[str, Iterator[Row]]:
        """Each table's rows, from its header on, by the name of its file."""
        tables = self._studies(), self._breasts(), self._lesions(), self._reviews()
        return dict(zip(self.HEADERS, tables, strict=True))

    def _studies(self) -> Iterator[Row]:
        yield self.HEADERS["studies.csv"].split()
        for identifiers, (exam, summary, scanner_model, left_out) in self._entries:
            is_included = left_out is None
            yield (
                *identifiers,
                is_included,
                left_out,
                _BECAUSE[left_out] if left_out else None,
                None if left_out in (LeftOut.WAITING, LeftOut.NOT_KEPT) else exam.state,
                "; ".join(summary.reasons),
                ", ".join(summary.missing_views),
                exam.age,
                self._named("scanner", exam.scanner),
                scanner_model,
                exam.software,
                max((breast.score for breast in exam.breasts.values()), default=None),
                _level(exam.bpe),
                len(summary.lesions) if is_included else None,
                len(exam.reviews),
                exam.version or None,
                exam.detector and str(exam.detector),
                exam.detector and exam.detector.threshold,
                exam.classifier and str(exam.classifier),
                NOTICE,
            )

    def _breasts(self) -> Iterator[Row]:
        shadows = [f"shadow_{name}_{column}" for name in self._shadows for column in _SHADOW]
        yield [*self.HEADERS["breasts.csv"].split(), *shadows]
        for identifiers, (exam, summary, _, left_out) in self._entries:
            if left_out not in (None, LeftOut.FAILED, LeftOut.NOT_ASSESSED):
                continue
            models = f"{exam.detector}, {exam.classifier}" if exam.detector else ""
            for side in SIDES:
                breast = exam.breasts.get(side)
                yield (
                    *identifiers,
                    side,
                    breast is not None,
                    breast and breast.score,
                    breast and breast.marks,
                    breast and _level(breast.bpe),
                    ", ".join(summary.views.get(side, ())),
                    ", ".join(view for view in summary.missing_views if view[0] == side),
                    exam.state,
                    "; ".join(summary.reasons),
                    models,
                    NOTICE,
                    breast and sum(lesion.laterality == side for lesion in summary.lesions),
                    summary.extents_mm.get(side),
                    breast and round(breast.mean_bpe, 4),
                    exam.detector and exam.detector.threshold,
                    exam.outcomes.get(side),
                    exam.age,
                    self._named("scanner", exam.scanner),
                    *(cell for name in self._shadows for cell in _shadow_cells(exam, name, side)),
                )

    def _lesions(self) -> Iterator[Row]:
        yield self.HEADERS["lesions.csv"].split()
        for identifiers, (exam, summary, _, _) in self._entries:
            verdicts = [v for review in exam.reviews if review.is_finished for v in review.verdicts]
            for lesion in summary.lesions:
                own = [each.is_accepted for each in verdicts if each.lesion == lesion.number]
                yield (
                    *identifiers,
                    lesion.laterality,
                    lesion.number,
                    lesion.score,
                    lesion.type,
                    lesion.diameter_mm,
                    lesion.quadrant,
                    lesion.depth,
                    lesion.nipple_distance_mm,
                    ", ".join(lesion.views),
                    own.count(True),
                    own.count(False),
                    exam.outcomes.get(lesion.laterality),
                    NOTICE,
                )

    def _reviews(self) -> Iterator[Row]:
        yield self.HEADERS["reviews.csv"].split()
        for identifiers, entry in self._entries:
            for review in entry.exam.reviews:
                for side, grade in review.grades.items():
                    yield (
                        *identifiers,
                        self._named("reader", review.reader),
                        side,
                        review.is_blind,
                        _level(grade.bpe),
                        grade.birads,
                        review.is_finished,
                        review.version or None,
                        *(_lesion_cells(review, side) if review.is_finished else [None] * 4),
                    )

    def _identifiers(self, exam: Exam) -> Row:
        return (
            self._named("study", exam.study_uid),
            self._named("patient", exam.patient_id),
            self._named("accession", exam.accession),
            exam.day.isoformat().replace("-", ""),
        )

    def _named(self, kind: str, value: str) -> str:
        return self._name(kind, value) if value else ""


def _level(grade: int | None) -> str | None:
    return None if grade is None else BPE_LEVELS[grade]


def _shadow_cells(exam: Exam, name: str, side: str) -> Row:
    shadow = exam.shadows.get(name)
    if not (shadow and (breast := shadow.breasts.get(side))):
        return [None] * len(_SHADOW)
    return breast.score, breast.marks, _level(breast.bpe), f"{shadow.detector}, {shadow.classifier}"


def _lesion_cells(review: Review, side: str) -> Row:
    verdicts = [verdict for verdict in review.verdicts if verdict.side == side]
    missed = [region for region in review.missed if region.side == side]
    return (
        " ".join(str(each.lesion) for each in verdicts if each.is_accepted),
        " ".join(str(each.lesion) for each in verdicts if not each.is_accepted),
        len(missed),
        "; ".join(map(_box_in_words, missed)),
    )


def _box_in_words(region: Region) -> str:
    return f"{region.view}: {' '.join(f'{value:.0f}' for value in region.box)}"
