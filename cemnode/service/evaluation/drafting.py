"""Turn what an analysis found into a change of the study's exam."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from pydicom import Dataset

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import DetectorManifest
from cemnode.analysis.models import Models
from cemnode.analysis.results import StudyResult
from cemnode.evaluation.exams import KeptModel, day_of
from cemnode.evaluation.pseudonyms import TrainedOn
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.pipeline.study import StudyAnalysis
from cemnode.service.versions.planning import Plan
from cemnode.service.versions.situation import Situation
from cemnode.store.evaluation.backlog import ModelPair
from cemnode.store.evaluation.keeping import Draft, ExamChange, Particulars
from cemnode.store.evaluation.rows import Source
from cemnode.store.spool import Spool
from cemnode.store.sql.tables import Request, hashed
from cemnode.study.attributes import text, texts

MAX_AGE = 130
MAX_CHARACTERS = 200


@dataclass(frozen=True)
class Drafter:
    """`may_add` is false without `[evaluation]`. `spool` holds the received images."""

    models: Models
    spool: Spool
    may_add: bool

    def change(
        self, analysis: StudyAnalysis | None, situation: Situation, plan: Plan, version: int
    ) -> ExamChange:
        """`version` is the number under which the result is issued now, or 0 if it is not."""
        files = analysis.files if analysis else ()
        draft = None
        if analysis and any(file.header.is_cem for file in files):
            draft = self._draft(analysis, situation, version)
        is_admins = plan.stays_withdrawn and situation.candidate is not None
        return ExamChange(
            draft,
            self.may_add,
            is_withdrawn=is_admins or situation.request == Request.WITHDRAW,
            is_reprocessed=situation.request == Request.AGAIN,
            is_refreshed=situation.history.is_silenced,
            has_several_patients=situation.has_several_patients,
            rejected=situation.rejected,
            present={hashed(file.header.uid) for file in files},
        )

    def failure(self, image: ImageFile, result: StudyResult) -> ExamChange:
        """For a study whose analysis broke down, from any one of its CEM images."""
        return ExamChange(Draft(particulars_of(image), result), self.may_add, is_verified=False)

    @cached_property
    def kept_models(self) -> ModelPair:
        """The node's own bundles."""
        return kept_models(self.models)

    def _draft(self, analysis: StudyAnalysis, situation: Situation, version: int) -> Draft:
        particulars = particulars_of(analysis.subject)
        if situation.has_several_patients:
            particulars = replace(particulars, patient_id="", issuer="", accession="", age=None)
        if not situation.candidate:
            return Draft(particulars, analysis.result)
        inputs = situation.candidate.inputs
        sources = self._sources(analysis)
        return Draft(particulars, analysis.result, inputs, sources, *self.kept_models, version)

    def _sources(self, analysis: StudyAnalysis) -> Sequence[Source]:
        readable = analysis.acceptance.readable

        def name(uid: str) -> str:
            return str(readable[uid][0].path.relative_to(self.spool.root))

        sources = []
        for view in (each.view for each in analysis.views):
            uid = view.recombined.uid
            source = Source(view.label, view.position, analysis.pixels.get(uid, uid), name(uid))
            if (low := view.low_energy) and not low.reason and low.uid in readable:
                source = source._replace(low_energy=name(low.uid), low_energy_uid=low.uid)
            sources.append(source)
        return sources


def kept_models(models: Models) -> ModelPair:
    """What is remembered of a pair of bundles."""
    return _kept_model(models.detector), _kept_model(models.classifier)


def _kept_model(bundle: Bundle) -> KeptModel:
    manifest = bundle.manifest
    return KeptModel(
        hashlib.sha256(manifest.model_dump_json(exclude_unset=True).encode()).hexdigest()[:32],
        manifest.name,
        manifest.version,
        manifest.threshold if isinstance(manifest, DetectorManifest) else None,
        (TrainedOn.read(bundle.folder, ()).lines or None) if bundle.folder else None,
    )


def particulars_of(image: ImageFile) -> Particulars:
    """What an exam keeps of this image's header. Raises as `read_attributes` does."""
    header = image.header
    attributes = read_attributes(image.path)
    day = day_of(header.listing.study_date) or day_of(text(attributes, "AcquisitionDate"))
    device = text(attributes, "DeviceSerialNumber") or text(attributes, "StationName")
    model = f"{text(attributes, 'Manufacturer')} {text(attributes, 'ManufacturerModelName')}"
    model = model.strip()[:MAX_CHARACTERS]
    return Particulars(
        patient_id=header.listing.patient_id,
        issuer=header.issuer[:MAX_CHARACTERS],
        accession=header.listing.accession,
        day=day or date.today(),
        age=_age(attributes, day),
        scanner=f"{model} {device[:MAX_CHARACTERS]}".strip(),
        scanner_model=model,
        software=", ".join(filter(None, texts(attributes, "SoftwareVersions")))[:MAX_CHARACTERS],
    )


def _age(attributes: Dataset, day: date | None) -> int | None:
    """In whole years: from the birth date, or else as the header states it."""
    born = day_of(text(attributes, "PatientBirthDate"))
    ages = []
    if born and day:
        ages.append(day.year - born.year - ((day.month, day.day) < (born.month, born.day)))
    if stated := re.fullmatch(r"(\d{1,3})Y?", text(attributes, "PatientAge").upper(), re.ASCII):
        ages.append(int(stated[1]))
    return next((age for age in ages if 0 < age <= MAX_AGE), None)
