"""Write a data set of a node's labelled crops, and a key to their exams."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from cemnode.evaluation.crops import KeptView
from cemnode.evaluation.exams import SIDES, Exam, Pathology
from cemnode.evaluation.pseudonyms import Secrets, user_secret_file
from cemnode.imaging.raster import look_up
from cemnode.spreadsheet import write_csv
from cemnode.store.evaluation.exams import Exams, OpenExam
from cemnode.study.roles import Role
from cemtrain.data.dataset import (
    Case,
    CaseSet,
    Cutout,
    Polygon,
    new_private_folder,
    read_picture,
)
from cemtrain.data.node.labels import BreastLabels
from cemtrain.data.site.importer import KEY_COLUMNS, OLDEST, Target
from cemtrain.data.site.patients import Placement, place_patients
from cemtrain.errors import DataError


@dataclass(frozen=True)
class Labelled:
    """An exam, with the labels of those of its assessed breasts that have any."""

    exam: Exam
    breasts: Mapping[str, BreastLabels]

    @property
    def person(self) -> str:
        """Her Patient ID. An exam without one is a patient of its own."""
        return self.exam.patient_id or self.exam.study_uid


def labelled_exams(exams: Sequence[Exam], normal_by_readers: bool) -> list[Labelled]:
    """Those of `exams` that have crops and a label."""
    labelled = []
    for exam in exams:
        sides = [side for side in SIDES if side in exam.breasts and exam.digests]
        breasts = {side: BreastLabels.of(exam, side, normal_by_readers) for side in sides}
        if any(breasts.values()):
            labelled.append(Labelled(exam, {side: own for side, own in breasts.items() if own}))
    return labelled


def write_dataset(labelled: Sequence[Labelled], kept: Exams, target: Target) -> CaseSet:
    """Copy the crops of the labelled breasts. Raises `DataError`."""
    target.check()
    by_uid = {each.exam.study_uid: each for each in labelled}
    secrets = Secrets.open(user_secret_file(), kept.secret_file)
    studies: Counter[str] = Counter()
    cases = []
    rows = []
    with (
        place_patients(_strata(labelled), target.split, secrets) as placed,
        new_private_folder(target.out) as images,
    ):
        # In the order of their pseudonyms, so that neither names nor files tell of dates.
        uids = sorted(by_uid, key=lambda uid: secrets.name("study", uid))
        for uid in tqdm(uids, "Importing", unit="exam", disable=None):
            own = by_uid[uid]
            opened = kept.open(uid)
            if not opened or _identity(opened.exam) != _identity(own.exam):
                raise DataError("an exam was corrected or deleted meanwhile; repeat the command")
            studies[own.person] += 1
            for view in opened.views:
                if view.side in own.breasts:
                    case = _case(own, view, placed[own.person], studies[own.person])
                    _write_pictures(case, view, opened, images.parent)
                    cases.append(case)
                    rows.append(_key_row(case, own.exam, view))
        write_csv(target.key, [KEY_COLUMNS, *rows])
        dataset = CaseSet(target.out, sorted(cases, key=lambda case: (case.study, case.name)))
        dataset.save()
    return dataset


def _identity(exam: Exam) -> tuple[object, ...]:
    return exam.patient_id, exam.digests, exam.breasts


def _strata(labelled: Sequence[Labelled]) -> dict[str, tuple[str, str, int]]:
    """Each patient's worst pathology, scanner and highest BPE."""
    by_person = defaultdict(list)
    for each in labelled:
        by_person[each.person].append(each)
    strata = {}
    for person, own in by_person.items():
        breasts = [labels for each in own for labels in each.breasts.values()]
        stated = {labels.pathology for labels in breasts}
        worst = next((each.value for each in reversed(Pathology) if each in stated), "")
        grades = [grade for labels in breasts for grade in labels.grades.values()]
        strata[person] = worst, own[0].exam.scanner, max(grades, default=-1)
    return strata


def _case(labelled: Labelled, view: KeptView, patient: Placement, study: int) -> Case:
    exam = labelled.exam
    labels = labelled.breasts[view.side]
    name = "_".join([f"P{patient.number}", f"S{study}", *re.findall(r"\w+", view.label)])
    shown = {role: f"images/{name}_{role}.png" for role in view.roles}
    return Case(
        name=name,
        patient=patient.number,
        pseudonyms=patient.pseudonyms,
        side=view.side,
        view=view.position.view,
        fold=patient.fold,
        scanner=exam.scanner or "unknown",
        pathology=labels.pathology and labels.pathology.value,
        biopsied=labels.pathology in (Pathology.MALIGNANT, Pathology.BENIGN),
        outlines=_outlines(labels, view),
        bpe_readings=list(labels.grades.values()),
        bpe_readers=list(labels.grades),
        birads=labels.birads,
        age=exam.age and min(exam.age, OLDEST),
        recombined=shown[Role.RECOMBINED],
        low_energy=shown.get(Role.LOW_ENERGY),
        cutout=Cutout(
            study=study,
            extent_mm=view.extent_mm,
            digest=view.digest,
            kinds=tuple(sorted(view.kinds)),
            window_free={role: f"images/{name}_{role}_window_free.png" for role in view.roles},
        ),
    )


def _outlines(labels: BreastLabels, view: KeptView) -> list[Polygon]:
    """Boxes, as readers judge a mark's place and not the outline that the model drew."""
    boxes = view.boxes_to_crop(labels.boxes(view.label)).clip(0, view.shape[::-1] * 2).round(1)
    return [
        [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
        for x0, y0, x1, y1 in boxes.tolist()
        if min(x1 - x0, y1 - y0) >= 1
    ]


def _write_pictures(case: Case, view: KeptView, opened: OpenExam, folder: Path) -> None:
    assert case.cutout
    for role, file in ((Role.RECOMBINED, case.recombined), (Role.LOW_ENERGY, case.low_energy)):
        if file:
            crop = opened.crops[view.label, role]
            shown = look_up(read_picture(crop), np.array(view.displayed[role]))
            (folder / file).write_bytes(cv2.imencode(".png", shown)[1].tobytes())
            shutil.copyfile(crop, folder / case.cutout.window_free[role])


def _key_row(case: Case, exam: Exam, view: KeptView) -> list[str]:
    named = [exam.patient_id, exam.accession, f"{exam.day:%Y%m%d}"]
    return [case.name, *named, case.side, case.view, view.recombined_uid, exam.study_uid, ""]
