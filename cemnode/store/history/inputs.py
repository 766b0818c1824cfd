"""The fingerprint of a result's accepted inputs. It holds hashes, and no patient data."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel

from cemnode.analysis.results import StudyResult
from cemnode.reports.source import Subject
from cemnode.store.sql.tables import hashed
from cemnode.study.patient import Patient
from cemnode.study.position import Position
from cemnode.study.reasons import ReasonCode


class ViewInput(BaseModel):
    """An image that a result is about. A field is empty where it is not known."""

    uid: str  # hashed
    position: str = ""
    pixels: str = ""
    is_partner: bool = False  # the LE image of a view
    code: ReasonCode | None = None  # why it was not assessed

    def is_same(self, other: "ViewInput") -> bool:
        """Whether both are one picture in one position, under whichever UID."""
        return self.is_of(other) and not self.contradicts(other)

    def is_of(self, other: "ViewInput") -> bool:
        """Whether both have one UID or one picture."""
        return self.uid == other.uid or bool(self.pixels and self.pixels == other.pixels)

    def contradicts(self, other: "ViewInput") -> bool:
        """Whether one of them is a correction of the other."""
        agree = _agree(self.position, other.position) and _agree(self.pixels, other.pixels)
        return self.is_of(other) and not agree


class Inputs(BaseModel):
    """What a result is a function of. It is stored as JSON, so fields are only ever added.

    No score is in it, nor a window or a transfer syntax. What a release did not record is empty
    and agrees with anything, so an upgrade changes no input.
    """

    views: tuple[ViewInput, ...] = ()  # the images that the models read
    gaps: tuple[ViewInput, ...] | None = ()  # the views that were not assessed
    patient: str = ""
    order: str = ""

    @classmethod
    def of(
        cls, result: StudyResult, subject: Subject, pixels: Mapping[str, str] | None = None
    ) -> "Inputs":
        """`pixels` has the digest, by UID, of each image that the models read."""
        pixels = pixels or {}
        views = []
        for view in result.views:
            position = str(Position(view.laterality, view.view, view.modifiers))
            uids = [view.recombined_uid]
            if view.low_energy_uid and view.low_energy_uid in pixels:
                uids.append(view.low_energy_uid)
            views += [
                ViewInput(
                    uid=hashed(uid),
                    position=position,
                    pixels=pixels.get(uid, ""),
                    is_partner=uid == view.low_energy_uid,
                )
                for uid in uids
            ]
        gaps = [
            ViewInput(uid=hashed(g.uid), position=str(Position(g.laterality, g.view)), code=g.code)
            for g in result.not_assessed
        ]
        inputs = cls(views=tuple(views), gaps=tuple(gaps))
        # The issuer is left out, as archives add their own.
        who = Patient.from_dataset(subject.as_dataset())
        study_uid = result.study_instance_uid
        inputs.patient = patient_hash(study_uid, repr((who.id, who.name, who.birth_date)))
        inputs.order = patient_hash(study_uid, repr(subject.attributes.get("AccessionNumber")))
        return inputs

    def differ_from(self, earlier: "Inputs", rejected: Collection[str]) -> bool:
        """Whether a result of the `earlier` inputs is out of date. `rejected` are hashed UIDs."""
        # A worker that crashes on an image which was analysed before changes no input.
        analysed = {view.uid: view for view in earlier.views}
        crashed = [
            gap
            for gap in self.gaps or ()
            if gap.code is ReasonCode.ANALYSIS_FAILED and gap.uid in analysed
        ]
        views = [*self.views, *(analysed[gap.uid] for gap in crashed)]
        gaps = [gap for gap in self.gaps or () if gap not in crashed]
        olds = list(earlier.views)
        # That only one of the two results has read LE images is a change of models, not of inputs.
        if not all(any(each.is_partner for each in side) for side in (views, olds)):
            views, olds = ([each for each in side if not each.is_partner] for side in (views, olds))
        same_views = len(views) == len(olds) and all(
            old.uid not in rejected and any(map(old.is_same, views)) for old in olds
        )
        same_gaps = earlier.gaps is None or _same_gaps(gaps, list(earlier.gaps))
        return not (same_views and same_gaps and self.has_order_of(earlier))

    def has_order_of(self, earlier: "Inputs") -> bool:
        """Whether patient and accession number are unchanged."""
        return _agree(self.patient, earlier.patient) and _agree(self.order, earlier.order)

    def disprove(self, earlier: "Inputs", rejected: Collection[str]) -> bool:
        """Whether an image of the `earlier` inputs was rejected or corrected since."""
        if any(old.uid in rejected for old in (*earlier.views, *(earlier.gaps or ()))):
            return True
        return any(old.contradicts(new) for old in earlier.views for new in self.views)

    def lacking(self, earlier: "Inputs", rejected: Collection[str]) -> list[ViewInput]:
        """The images of the `earlier` inputs that are neither here nor rejected."""
        present = [*self.views, *(self.gaps or ())]
        return [
            old
            for old in earlier.views
            if not (old.uid in rejected or any(map(old.is_of, present)))
        ]

    def cover(self, earlier: "Inputs", rejected: Collection[str]) -> bool:
        """Whether another image stands in the position of each one that is `lacking`.

        Beside a correction none can, as it may be the corrected image, moved from the other side.
        """
        positions = {each.position for each in self.views}
        is_corrected = self.disprove(earlier, rejected)
        return all(
            old.position in positions and (old.is_partner or not is_corrected)
            for old in self.lacking(earlier, rejected)
        )


def patient_hash(study_uid: str, value: str) -> str:
    """A hash that cannot be tried against a list of patients without the study's UID."""
    return hashed(f"{study_uid} {value}")


def _agree(first: object, second: object) -> bool:
    return not first or not second or first == second


def _same_gaps(first: list[ViewInput], second: list[ViewInput]) -> bool:
    """Which image stands for a view that lacks its REC image makes no difference."""

    def ordered(gaps: list[ViewInput]) -> list[ViewInput]:
        return sorted(gaps, key=lambda gap: (gap.position, gap.code or ""))

    return len(first) == len(second) and all(
        one.position == other.position and _agree(one.code, other.code)
        for one, other in zip(ordered(first), ordered(second), strict=True)
    )
