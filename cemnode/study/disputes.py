"""Tell the copies of an image that only repeat it from those that contradict it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, TypeVar

from cemnode.study.header import Header
from cemnode.study.patient import Patient, differing_attributes
from cemnode.study.roles import Role

K = TypeVar("K", bound=Hashable)


class Difference(StrEnum):
    """How two copies of an image contradict each other. The values are stored."""

    PATIENT = "patient"
    POSITION = "position"
    TYPE = "type"
    PIXELS = "pixels"

    @property
    def words(self) -> str:
        """Why the later copy is held."""
        what = {
            Difference.PATIENT: "other patient details",
            Difference.POSITION: "another side or view",
            Difference.TYPE: "another image type",
            Difference.PIXELS: "other pixels",
        }
        return f"it came before with {what[self]}"


@dataclass(frozen=True)
class PixelDigest:
    """Hashes of an image's stored values, which no window or lossless syntax changes."""

    exact: str
    likeness: str = ""  # shared with its mirror images; empty where it must not be compared


@dataclass(frozen=True)
class Copy:
    """What is compared of one received object. Stored as JSON, so fields are only ever added."""

    uid: str
    study_uid: str
    patient: Patient
    position: str = ""  # empty, like `type`, where the header is cut short
    type: str = ""
    digest: PixelDigest | None = None  # None if the pixels are not known
    is_held: bool = False  # it was found to differ from all others, by facts that were not kept

    @classmethod
    def of(cls, header: Header, digest: PixelDigest | None = None) -> "Copy":
        """The facts of an object, which must not be marked as rejected or disputed yet."""
        bare = cls(header.uid, header.study_uid, header.patient)
        if header.is_mammogram and not all(header.shape):
            return bare
        if not header.is_cem:
            return replace(bare, type=Role.OTHER.value)
        image_type = " ".join([header.role, header.sop_class_uid, *header.kinds])
        return replace(bare, position=str(header.position), type=image_type, digest=digest)

    def difference(self, other: "Copy") -> Difference | None:
        """The gravest contradiction with `other`. What is not stated contradicts nothing."""
        if differing_attributes([self.patient, other.patient]):
            return Difference.PATIENT
        if self.position and other.position and self.position != other.position:
            return Difference.POSITION
        if self.type and other.type and self.type != other.type:
            return Difference.TYPE
        if self.digest and other.digest and self.digest.exact != other.digest.exact:
            return Difference.PIXELS
        return Difference.PIXELS if self.is_held or other.is_held else None


@dataclass(frozen=True)
class Variant(Generic[K]):
    """Copies of an image that agree with each other."""

    keys: list[K]  # in order of arrival
    difference: Difference | None  # from the first variant of its image


def variants_by_image(copies: Mapping[K, Copy]) -> list[list[Variant[K]]]:
    """Sort `copies`, given in order of arrival, into images, and each image's into variants.

    Copies are of one image if they share a UID, or a study and a picture, mirrored or not. An
    image with more than one variant is disputed.
    """
    return [_variants(keys, copies) for keys in _by_image(copies)]


def _by_image(copies: Mapping[K, Copy]) -> Iterable[list[K]]:
    parents: dict[Hashable, Hashable] = {}

    def root(name: Hashable) -> Hashable:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parent
        return name

    for copy in copies.values():
        if copy.digest and copy.digest.likeness:
            parents[root(copy.uid)] = root((copy.study_uid, copy.digest.likeness))
    images = defaultdict(list)
    for key, copy in copies.items():
        images[root(copy.uid)].append(key)
    return images.values()


def _variants(keys: list[K], copies: Mapping[K, Copy]) -> list[Variant[K]]:
    variants: list[Variant[K]] = []
    distinct: list[set[Copy]] = []  # of each variant, so that many resends cost little
    for key in keys:
        copy = copies[key]
        first_difference = None
        for variant, members in zip(variants, distinct, strict=True):
            found = set(map(copy.difference, members))
            if found == {None}:
                variant.keys.append(key)
                members.add(copy)
                break
            first_difference = first_difference or next(d for d in Difference if d in found)
        else:
            variants.append(Variant([key], first_difference))
            distinct.append({copy})
    return variants
