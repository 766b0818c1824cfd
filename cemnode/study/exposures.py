"""Give the images of one exposure the modifiers that any of them states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cemnode.study.header import Header, ImageKind
from cemnode.study.pairing import pair
from cemnode.study.roles import Role

SAME_PADDLE_SECONDS = 30  # changing the paddle and compressing the breast again takes longer


def share_modifiers(images: Sequence[Header]) -> list[Header]:
    """`images`, in which a REC image and its partners have each other's modifiers and kinds.

    A REC image is computed, and its header may lack all that shows its LE image to be a spot view.
    """
    by_view = defaultdict(list)
    for image in images:
        by_view[image.position.laterality, image.position.view].append(image)
    shared = {image.uid: image for image in images}
    for same_view in by_view.values():
        if len({(image.position, image.kinds) for image in same_view}) > 1:
            for exposure in _exposures(same_view):
                shared |= {image.uid: _as_part_of(image, exposure) for image in exposure}
    return list(shared.values())


def _exposures(images: Sequence[Header]) -> Iterator[list[Header]]:
    """Each REC image For Presentation with its partners, whatever their modifiers."""
    by_type = defaultdict(list)
    for image in images:
        by_type[image.role, image.for_processing].append(image)
    recombined = by_type.pop((Role.RECOMBINED, False), [])
    pairings = [pair(recombined, others, SAME_PADDLE_SECONDS) for others in by_type.values()]
    for image in recombined:
        yield [image, *(partners[image.uid] for partners in pairings if image.uid in partners)]


def _as_part_of(image: Header, exposure: Sequence[Header]) -> Header:
    modifiers = {modifier for each in exposure for modifier in each.position.modifiers}
    kinds = {kind for each in exposure for kind in each.kinds}
    # A header that does not know of the magnification has the spacing of a contact view.
    magnified = (each for each in (image, *exposure) if ImageKind.MAGNIFICATION in each.kinds)
    return replace(
        image,
        position=replace(image.position, modifiers=tuple(sorted(modifiers))),
        kinds=tuple(kind for kind in ImageKind if kind in kinds),
        spacing_mm=next(magnified, image).spacing_mm,
    )
