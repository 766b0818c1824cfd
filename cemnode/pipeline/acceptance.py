"""Which files of a study are its accepted inputs, once their pixels have been compared."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cemnode.pipeline.files import ImageFile
from cemnode.study.conflicts import apply_notes
from cemnode.study.disputes import Copy, PixelDigest, variants_by_image
from cemnode.study.header import Header, Listing
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role

Digests = Mapping[Path, PixelDigest | None]


@dataclass(frozen=True)
class Acceptance:
    """The files of a study, with each image counted once."""

    files: list[ImageFile]  # to group; disputed and repeated images have that as their reason
    readable: dict[str, list[ImageFile]]  # by UID, the files that hold an image, the best first
    copies: dict[Path, Copy]  # what was compared of each file
    is_disputed: bool  # some copies contradict each other


def with_notes_applied(files: Sequence[ImageFile]) -> list[ImageFile]:
    """`files`, in which those that a rejection note among them lists are set aside."""
    headers = apply_notes([file.header for file in files])
    return [file.with_header(header) for file, header in zip(files, headers, strict=True)]


def accept(files: Sequence[ImageFile], digests: Digests) -> Acceptance:
    """Compare `files`, given in order of arrival.

    An image that came several times keeps its first UID, which a result may refer to, and takes
    its last header, which may be a correction.
    """
    by_path = {file.path: file for file in files}
    copies = {file.path: Copy.of(file.header, digests.get(file.path)) for file in files}
    cem_uids = {file.header.uid for file in files if file.header.is_cem}
    images = {
        file.path: copies[file.path]
        for file in files
        if file.header.uid in cem_uids and not file.header.is_rejected
    }
    accepted = [file for file in files if file.path not in images]
    readable = {}
    is_disputed = False
    moved = []  # the first copies of images that came again as the other breast
    for variants in variants_by_image(images):
        own = [by_path[path] for variant in variants for path in variant.keys]
        uids = list(dict.fromkeys(file.header.uid for file in own))
        if len(variants) > 1:
            is_disputed = True
            reason = Reason(ReasonCode.SAME_PICTURE if len(uids) > 1 else ReasonCode.SAME_UID)
            accepted += [file.with_header(replace(file.header, reason=reason)) for file in own]
            if {file.header.position.laterality for file in own} >= {"L", "R"}:
                moved.append(own[0].header)
            continue
        own = sorted(own, key=lambda file: _soundness(file.header, digests.get(file.path)))[::-1]
        readable[uids[0]] = own
        accepted.append(next(file for file in own if file.header.uid == uids[0]))
        repeats = [file for file in own if file.header.uid != uids[0]]
        accepted += [file.set_aside(Reason(ReasonCode.REPEATED)) for file in repeats]
    return Acceptance(_doubt_partners(accepted, moved), readable, copies, is_disputed)


def _doubt_partners(files: list[ImageFile], moved: Sequence[Header]) -> list[ImageFile]:
    """`files`, in which a REC image is faulty if its LE or HE image may be of the other breast.

    A PACS corrects an exposure image by image, so the REC image may be the next to change sides.
    """
    sound = [file.header for file in files if file.header.is_cem and not file.header.reason]
    counts = Counter((each.position, each.role, each.for_processing) for each in sound)
    doubted = {
        each.position
        for each in moved
        if counts[each.position, each.role, each.for_processing]
        < counts[each.position, Role.RECOMBINED, False]
    }
    uids = {h.uid for h in sound if h.role is Role.RECOMBINED and h.position in doubted}
    reason = Reason(ReasonCode.CROSSED_SIDES)
    return [
        file.with_header(replace(file.header, reason=reason)) if file.header.uid in uids else file
        for file in files
    ]


def with_rivals(files: Sequence[ImageFile]) -> list[ImageFile]:
    """The CEM images that share their UID, or their role and position, with another."""
    groups: dict[object, list[ImageFile]] = defaultdict(list)
    for file in files:
        if (header := file.header).is_cem:
            groups[header.uid].append(file)
            groups[header.role, header.for_processing, header.position].append(file)
    return [file for group in groups.values() if len(group) > 1 for file in group]


def likeness_within(
    digests: Digests, files: Sequence[ImageFile], roles: Collection[Role]
) -> Digests:
    """`digests`, in which images of other roles are alike only within their own position.

    Such an image feeds no result, so it may be found to be a repeat but never causes a dispute.
    """
    narrowed = {}
    for file in files:
        digest = digests.get(file.path)
        if digest and digest.likeness:
            header = file.header
            scope = [header.role, header.sop_class_uid]
            if header.role not in roles:
                scope += [str(header.position), digest.exact]
            digest = replace(digest, likeness=" ".join([digest.likeness, *scope]))
        narrowed[file.path] = digest
    return narrowed


def choose_subject(files: Sequence[ImageFile]) -> ImageFile:
    """The image whose patient and order the outputs take.

    It is the one that states most of them, and among equals the last REC image to arrive.
    """

    def rank(file: ImageFile) -> tuple[int, bool]:
        patient = file.header.patient
        stated = patient.id, patient.name, patient.birth_date, file.header.listing.accession
        return sum(map(bool, stated)), file.header.role is Role.RECOMBINED

    return max((file for file in reversed(files) if file.header.is_cem), key=rank)


def listing_of(files: Sequence[ImageFile]) -> Listing:
    """What to list a study under: its subject, or its first object if no CEM image is accepted."""
    files = with_notes_applied(files)
    has_subject = any(file.header.is_cem for file in files)
    return (choose_subject(files) if has_subject else files[0]).header.listing


def _soundness(header: Header, digest: PixelDigest | None) -> tuple[bool, bool]:
    return all(header.shape), digest is not None
