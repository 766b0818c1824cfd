"""Which stored objects are rejected, which contradict each other, and an admin's choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cemnode.errors import CemnodeError
from cemnode.store.audit import Action, record
from cemnode.store.spool import Spool
from cemnode.store.sql.database import Database
from cemnode.store.sql.locking import known, listing_of, relist, reopen
from cemnode.store.sql.tables import NOTE_LABEL, Image, Rejection, Request, Study, hashed
from cemnode.study.disputes import Copy, Difference, PixelDigest, Variant, variants_by_image
from cemnode.study.patient import NOBODY
from cemnode.study.reasons import Reason, ReasonCode

Dispute = list[Variant[Image]]  # the variants of one image, in order of arrival
Choice = Literal["earlier", "later"] | int  # a variant's number counts from 1

CHANGED_SINCE_SHOWN = "the copies have changed since they were shown; look at them again"
_COPY = TypeAdapter(Copy)


@dataclass(frozen=True)
class Rejections:
    """What notes and admins have rejected in one study."""

    titles: Mapping[str, str]  # by the hash of a UID, or by `_exclusion_key`

    @classmethod
    def of(cls, session: Session, study_uid: str) -> "Rejections":
        """Including those from before the study was last deleted."""
        query = select(Rejection.object_hash, Rejection.title)
        rows = session.execute(query.filter_by(study_hash=hashed(study_uid)))
        return cls(dict(rows.all()))

    def reason(self, image: Image) -> Reason | None:
        """Why `image` is no input, if it is none."""
        if title := self.titles.get(hashed(image.uid)):
            return Reason(ReasonCode.REJECTED, (title,))
        is_excluded = _exclusion_key(image) in self.titles or hashed(image.uid) in self.titles
        return Reason(ReasonCode.EXCLUDED) if is_excluded else None


@dataclass(frozen=True)
class Disputes:
    """An admin's decisions on the images of a study."""

    database: Database
    spool: Spool

    def rejections(self, study: Study) -> Rejections:
        """What notes and admins have rejected in `study`."""
        with self.database.read() as session:
            return Rejections.of(session, study.uid)

    def exclude(self, study_uid: str, uids: Sequence[str], by: str, undo: bool = False) -> None:
        """Stop using the objects with these UIDs, or with `undo` use them again."""
        with self.database.write() as session:
            study = known(session, study_uid)
            for uid in uids:
                query = select(Image).filter_by(study_id=study.id, uid=uid)
                images = session.scalars(query).all()
                if any(image.label == NOTE_LABEL for image in images):
                    raise CemnodeError("a rejection note stands until studies delete --forget")
                if not (keys := set(map(_exclusion_key, images))):
                    raise CemnodeError(f"the study has no object {uid!r}; studies show lists them")
                theirs = delete(Rejection).filter_by(study_hash=hashed(study.uid), title="")
                theirs = theirs.where(Rejection.object_hash.in_({*keys, hashed(uid)}))
                undone = session.scalars(theirs.returning(Rejection.id)).all()
                if undo and not undone:
                    raise CemnodeError(f"no admin has excluded the object {uid!r}")
                if not undo:
                    session.add_all(
                        Rejection(study_hash=hashed(study.uid), object_hash=key, title="")
                        for key in keys
                    )
                wish = "include" if undo else "exclude"
                record(session, study.uid, Action.REQUESTED, f"{wish} an object, by {by}", uid)
            reopen(study, Request.NOW)
            reassess(session, study)

    def resolve(self, study_uid: str, keep: Choice, by: str, shown: str | None = None) -> int:
        """Keep one variant of each disputed image, and delete the others from any study.

        `shown` is the `fingerprint` of what the admin chose from. Returns how many files went.
        """
        with self.database.write() as session:
            study = known(session, study_uid)
            disputes = disputes_of(session, study)
            if not disputes:
                raise CemnodeError("no image of this study is held")
            if shown is not None and shown != fingerprint(disputes):
                raise CemnodeError(CHANGED_SINCE_SHOWN)
            if isinstance(keep, int) and keep > max(map(len, disputes)):
                raise CemnodeError(f"there is no copy {keep}")
            losers = [image for dispute in disputes for image in losers_of(dispute, keep)]
            firsts = {image for dispute in disputes for image in dispute[0].keys}
            owners = select(Study).where(Study.id.in_({image.study_id for image in losers}))
            studies = {s.id: s for s in (study, *session.scalars(owners.with_for_update()))}
            for image in losers:
                owner = studies[image.study_id]
                # Results of older releases do not record the pixels that they were made from.
                reopen(owner, Request.AGAIN if image in firsts else Request.NOW)
                record(session, owner.uid, Action.DELETED, f"a disputed copy, by {by}", image.uid)
                session.delete(image)
            record(session, study.uid, Action.REQUESTED, f"keep copy: {keep}, by {by}")
            reopen(study, Request.NOW)
            for each in studies.values():
                reassess(session, each, [image.uid for image in losers])
                relist_by_images(session, each)
        for image in losers:
            self.spool.remove(image.file)
        self.database.erase_deleted()
        return len(losers)


def losers_of(dispute: Dispute, keep: Choice) -> list[Image]:
    """The copies that `keep` deletes. A number past the last variant keeps the last."""
    if keep == "later" and len(dispute) > 2:
        raise CemnodeError(f"an image has {len(dispute)} different copies; keep one by its number")
    number = {"earlier": 1, "later": 2}[keep] if isinstance(keep, str) else keep
    kept = dispute[min(number, len(dispute)) - 1]
    return [image for variant in dispute if variant is not kept for image in variant.keys]


def fingerprint(disputes: Sequence[Dispute]) -> str:
    """A short text that changes whenever a copy comes or goes."""
    files = [[[image.file for image in variant.keys] for variant in each] for each in disputes]
    return hashed(repr(files))[:12]


def copy_of(image: Image, study_uid: str) -> Copy:
    """What is known of a stored object, without reading its file."""
    if image.facts:
        return _COPY.validate_json(image.facts)
    # Of an object stored by 0.3.1, only the verdict is known until its study is analysed again.
    patient = replace(NOBODY, id=image.patient_id)
    return Copy(image.uid, study_uid, patient, is_held=bool(image.held_for))


def describe(image: Image, copy: Copy) -> None:
    """Record the facts of an object. A digest that was known is not lost."""
    known_digest = copy_of(image, copy.study_uid).digest
    if known_digest and not copy.digest:
        copy = replace(copy, digest=PixelDigest(known_digest.exact))
    image.facts = _COPY.dump_json(copy).decode()


def disputes_of(session: Session, study: Study) -> list[Dispute]:
    """The disputed images of which `study` has a copy."""
    _, disputes = _survey(session, study, ())
    return [d for d in disputes if any(i.study_id == study.id for v in d for i in v.keys)]


def reassess(session: Session, study: Study, gone: Sequence[str] = ()) -> None:
    """Hold and release copies, in `study` and in those that share a UID with it or with `gone`."""
    owners, disputes = _survey(session, study, gone)
    verdicts: dict[Image, tuple[Difference | None, bool]] = {}
    for dispute in disputes:
        is_contested = len({image.study_id for v in dispute for image in v.keys}) > 1
        verdicts |= {image: (v.difference, is_contested) for v in dispute for image in v.keys}
    for image, owner_uid in owners.items():
        difference, is_contested = verdicts.get(image, (None, False))
        if (image.held_for, image.is_contested) == (difference, is_contested):
            continue
        owner = known(session, owner_uid)
        if difference and not image.held_for:
            record(session, owner_uid, Action.HELD, difference.words, image.uid)
        # An analysis sees for itself what is disputed within its study, but not this.
        if bool(image.held_for and image.is_contested) != bool(difference and is_contested):
            reopen(owner)
        image.held_for = difference
        image.is_contested = is_contested


def relist_by_images(session: Session, study: Study) -> None:
    """List the study under a patient that it has an image of, if it has any."""
    query = select(Image).filter_by(study_id=study.id).order_by(Image.id)
    patients = [(image.patient_name, image.patient_id) for image in session.scalars(query)]
    if patients and (study.patient_name, study.patient_id) not in patients:
        name, patient_id = patients[0]
        relist(study, replace(listing_of(study), patient_name=name, patient_id=patient_id))


def _survey(
    session: Session, study: Study, uids: Sequence[str]
) -> tuple[dict[Image, str], list[Dispute]]:
    """The objects of all studies linked by a UID, each with its study's UID, and their disputes."""
    sharing = select(Image.study_id).distinct()
    ids = {study.id, *session.scalars(sharing.where(Image.uid.in_(set(uids))))}
    while True:
        theirs = select(Image.uid).where(Image.study_id.in_(ids)).correlate(None)
        linked = set(session.scalars(sharing.where(Image.uid.in_(theirs))))
        if linked <= ids:
            break
        ids |= linked
    query = select(Image, Study.uid).join(Study).where(Study.id.in_(ids)).order_by(Image.id)
    owners = dict(session.execute(query).all())
    rejections = {uid: Rejections.of(session, uid) for uid in set(owners.values())}
    copies = {i: copy_of(i, uid) for i, uid in owners.items() if not rejections[uid].reason(i)}
    return owners, [variants for variants in variants_by_image(copies) if len(variants) > 1]


def _exclusion_key(image: Image) -> str:
    """An exclusion covers resends, and not a copy with a corrected side, view or patient."""
    return hashed(f"{image.uid} {image.label} {image.patient_id}")
