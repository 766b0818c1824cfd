"""Put together all there is to know of one study."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cemnode.analysis.results import StudyResult
from cemnode.store.catalogue.advice import next_step
from cemnode.store.catalogue.lines import (
    CopyLine,
    DeliveryLine,
    EventLine,
    ImageLine,
    PatientLine,
    StudyDetail,
    StudyLine,
    moment,
)
from cemnode.store.disputes import Dispute, Rejections, copy_of, disputes_of, fingerprint
from cemnode.store.sql.conditions import MAY_GO
from cemnode.store.sql.tables import (
    NOTE_LABEL,
    Delivery,
    DeliveryState,
    Event,
    Image,
    OutputFile,
    Result,
    Study,
    Version,
    hashed,
)
from cemnode.study.disputes import Difference
from cemnode.study.patient import NOBODY, Patient, differing_attributes
from cemnode.study.reasons import Reason, ReasonCode


def detail_of(session: Session, study: Study, line: StudyLine) -> StudyDetail:
    """`line` is the study's line in a list."""
    content = session.scalar(select(Result.content).filter_by(study_id=study.id))
    result = StudyResult.model_validate_json(content) if content else None
    version = session.scalar(select(Version).filter_by(study_id=study.id, is_sendable=True))
    images = session.scalars(select(Image).filter_by(study_id=study.id).order_by(Image.id)).all()
    rejections = Rejections.of(session, study.uid)
    disputes = disputes_of(session, study)
    uses = _uses(result) if result else {}
    events = select(Event).filter_by(study_hash=hashed(study.uid)).order_by(Event.id)
    detail = StudyDetail(
        **dict(line),
        is_stale=study.is_stale,
        version=version.number if version else None,
        withdrawal=version.withdrawal if version else None,
        result=result,
        disputes=[_copy_lines(session, dispute) for dispute in disputes],
        shown=fingerprint(disputes),
        patients=_patient_lines(study, [i for i in images if not rejections.reason(i)]),
        images=[_image_line(image, rejections.reason(image), uses) for image in images],
        deliveries=_delivery_lines(session, study),
        timeline=[
            EventLine(at=moment(event.at), action=event.action, detail=event.detail)
            for event in session.scalars(events)
        ],
    )
    detail.next_step = next_step(detail, lacks_output=bool(version and version.unbuilt))
    return detail


def _uses(result: StudyResult) -> dict[str | None, str]:
    uses: dict[str | None, str] = {
        uid: f"set aside: {why}" for uid, why in result.set_aside.items()
    }
    for view in result.views:
        uses |= dict.fromkeys(
            (view.low_energy_uid, view.high_energy_uid), f"paired with {view.label}"
        )
        uses[view.recombined_uid] = f"analysed as {view.label}"
    return uses | {each.uid: f"not assessed: {each.reason}" for each in result.not_assessed}


def _image_line(image: Image, rejection: Reason | None, uses: dict[str | None, str]) -> ImageLine:
    use = uses.get(image.uid, "not used in this result" if uses else "not analysed")
    if image.label == NOTE_LABEL:
        use = "applied"
    elif rejection:
        use = str(rejection)
    elif image.held_for:
        use = f"held: {Difference(image.held_for).words}"
    code = rejection.code if rejection else None
    return ImageLine(
        uid=image.uid,
        label=image.label,
        use=use,
        is_held=bool(image.held_for),
        is_note=image.label == NOTE_LABEL,
        is_rejected=code is ReasonCode.REJECTED,
        is_excluded=code is ReasonCode.EXCLUDED,
    )


def _copy_lines(session: Session, dispute: Dispute) -> list[CopyLine]:
    lines = []
    for variant in dispute:
        image = variant.keys[0]
        study_uid = session.get_one(Study, image.study_id).uid
        copy = copy_of(image, study_uid)
        values = {
            "Patient's name": image.patient_name,
            "Patient ID": image.patient_id,
            "Issuer": copy.patient.issuer,
            CopyLine.BIRTH_DATE: copy.patient.birth_date,
            "Role, side and view": image.label,
            "Image type": copy.type,
            "Hash of the pixels": copy.digest.exact[:8] if copy.digest else "",
        }
        lines.append(
            CopyLine(
                id=image.public_id,
                study_uid=study_uid,
                uid=image.uid,
                received=moment(image.received_at),
                sender=image.sender,
                label=image.label,
                differing=values,
            )
        )
    differing = [name for name in lines[0].differing if len({c.differing[name] for c in lines}) > 1]
    for line in lines:
        line.differing = {name: line.differing[name] for name in differing}
    return lines


def _patient_lines(study: Study, images: Sequence[Image]) -> list[PatientLine]:
    groups: list[tuple[set[Patient], list[Image]]] = []
    for image in images:
        if (patient := copy_of(image, study.uid).patient) == NOBODY:
            continue
        for patients, members in groups:
            if not differing_attributes({patient, *patients}):
                patients.add(patient)
                members.append(image)
                break
        else:
            groups.append(({patient}, [image]))
    lines = [
        PatientLine(
            name=max((image.patient_name for image in members), key=len),
            id=max(patient.id for patient in patients),
            issuer=max(patient.issuer for patient in patients),
            birth_date=max(patient.birth_date for patient in patients),
            uids=list(dict.fromkeys(image.uid for image in members)),
        )
        for patients, members in groups
    ]
    return sorted(lines, key=lambda line: -len(line.uids)) if len(lines) > 1 else []


def _delivery_lines(session: Session, study: Study) -> list[DeliveryLine]:
    query = select(Delivery, Version.number, MAY_GO).select_from(Delivery)
    query = query.join(OutputFile).join(Version).where(Version.study_id == study.id)
    lines = []
    sendings: dict[tuple[str, int], list[set[int]]] = {}  # the outputs of each, in order
    for each, version, may_go in session.execute(query.order_by(Delivery.destination, Delivery.id)):
        own = sendings.setdefault((each.destination, version), [set()])
        if each.output_id in own[-1]:
            own.append(set())
        own[-1].add(each.output_id)
        is_stopped = each.state == DeliveryState.PENDING and not may_go
        lines.append(
            DeliveryLine(
                destination=each.destination,
                version=version,
                resend=len(own) - 1,
                output=each.output.kind,
                state=DeliveryState.WITHHELD if is_stopped else each.state,
                attempts=each.attempts,
                next_attempt=moment(each.next_attempt_at) if may_go and each.attempts else None,
                error=each.last_error,
            )
        )
    return lines
