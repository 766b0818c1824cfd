"""What an analysis found, set beside what the destinations were sent before."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from cemnode.config import Config
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.pipeline.study import StudyAnalysis
from cemnode.reports.kinds import Issued
from cemnode.reports.source import Reference, Subject
from cemnode.store.disputes import Rejections
from cemnode.store.history import History, Memory, PastVersion
from cemnode.store.history.inputs import Inputs, patient_hash
from cemnode.store.sql.tables import Study, hashed
from cemnode.study.patient import NOBODY, Patient, differing_attributes
from cemnode.study.reasons import ReasonCode


@dataclass
class Distribution:
    """What the destinations have under one patient."""

    subject: Subject
    patient: Patient
    standing: set[str] = field(default_factory=set)  # those with a result that is not withdrawn
    # By destination, the objects that no rejection note has listed yet.
    objects: dict[str, list[Issued]] = field(default_factory=lambda: defaultdict(list))
    withdrawals: list[int] = field(default_factory=list)  # by number

    def is_of(self, patient: Patient) -> bool:
        """Whether `patient` contradicts nothing of this one."""
        return not differing_attributes([self.patient, patient])


@dataclass(frozen=True)
class Candidate:
    """A result that could be issued."""

    analysis: StudyAnalysis
    subject: Subject
    inputs: Inputs

    @property
    def patient(self) -> Patient:
        """Whom it would be issued for."""
        return self.analysis.subject.header.patient


@dataclass(frozen=True)
class Situation:
    """All that decides on a study's versions."""

    request: str | None
    history: History
    distributions: Sequence[Distribution]  # that of the latest version last
    has_unknown_distribution: bool  # a report went out under a patient whose details were deleted
    candidate: Candidate | None  # None if there is nothing to report
    has_several_patients: bool
    rejected: Collection[str]  # hashed UIDs

    @property
    def own_distribution(self) -> Distribution | None:
        """What the destinations have under the candidate's patient."""
        patient = self.candidate.patient if self.candidate else None
        return next((each for each in self.distributions if patient and each.is_of(patient)), None)


def situation_of(
    study: Study,
    analysis: StudyAnalysis | None,
    history: History,
    rejections: Rejections,
    config: Config,
) -> Situation:
    """`analysis` is None if the study has no object that can be read."""
    files = analysis.files if analysis else []
    rejected = {file.header.uid for file in files if file.header.is_rejected}
    rejected -= {file.header.uid for file in files if file.header.is_cem}
    refusal = analysis.grouping.refusal if analysis else None
    buried = _buried_distribution(study, history.memory, files, config)
    return Situation(
        request=study.request,
        history=history,
        distributions=_distributions(history.versions, buried),
        has_unknown_distribution=bool(history.memory.destinations and not buried),
        candidate=_candidate(analysis) if analysis and analysis.result.is_reportable else None,
        has_several_patients=bool(refusal and refusal.code is ReasonCode.SEVERAL_PATIENTS),
        rejected={*map(hashed, rejected), *rejections.titles},
    )


def _candidate(analysis: StudyAnalysis) -> Candidate:
    images = [view.recombined for view in analysis.grouping.views]
    images += [omission.image for omission in analysis.grouping.not_assessed]
    subject = Subject.of(read_attributes(analysis.subject.path), map(Reference.to, images))
    return Candidate(analysis, subject, Inputs.of(analysis.result, subject, analysis.pixels))


def _buried_distribution(
    study: Study, memory: Memory, files: Sequence[ImageFile], config: Config
) -> Distribution | None:
    """The identity of a report from before a deletion is known only if it has come again."""
    destinations = memory.destinations
    if destinations is None:
        destinations = tuple(to.name for to in config.destinations)
    theirs = [
        file
        for file in files
        if memory.patient_id in ("", patient_hash(study.uid, file.header.listing.patient_id))
    ]
    if not (destinations and theirs):
        return None
    images = [file for file in theirs if file.header.is_mammogram]
    source = (images or theirs)[0]
    listed = source.header.note.evidence if source.header.note else ()
    references = [*(Reference.to(image.header) for image in images), *map(Reference._make, listed)]
    subject = Subject.of(read_attributes(source.path), references)
    patient = replace(NOBODY, id=source.header.listing.patient_id)
    distribution = Distribution(subject, patient, set(destinations))
    distribution.objects.update({name: list(memory.issued) for name in destinations})
    return distribution


def _distributions(
    versions: Sequence[PastVersion], buried: Distribution | None
) -> list[Distribution]:
    distributions = [buried] if buried else []
    for version in versions:
        patient = version.patient
        distribution = next((each for each in distributions if each.is_of(patient)), None)
        distribution = distribution or Distribution(version.subject, patient)
        distributions = [
            *(each for each in distributions if each is not distribution),
            distribution,
        ]
        for destination in version.noted:
            distribution.objects.pop(destination, None)
        for destination, objects in version.reached.items():
            distribution.objects[destination] += objects
        if version.withdrawal:
            distribution.standing -= version.promised
            distribution.withdrawals.append(version.number)
        elif version.reached or not distribution.standing:
            distribution.subject = version.subject
            distribution.patient = patient
            distribution.standing |= set(version.reached)
    return distributions
