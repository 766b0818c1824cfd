"""Small DICOM objects for tests."""

from copy import deepcopy
from dataclasses import replace
from io import BytesIO

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import (
    ExplicitVRLittleEndian,
    JPEG2000Lossless,
    KeyObjectSelectionDocumentStorage,
    generate_uid,
)

from cemnode.phantom.mammogram import GAIN, OFFSET, Exposure, Tagging, mammogram
from cemnode.phantom.study import DEMO
from cemnode.study.roles import Role

SMALL = replace(DEMO, shape=(712, 598))
LE, HE, REC = Role.LOW_ENERGY, Role.HIGH_ENERGY, Role.RECOMBINED


def changed(image, **attributes):
    """A copy with these attributes; None deletes one."""
    image = deepcopy(image)
    for keyword, value in attributes.items():
        if value is None:
            image.pop(keyword, None)
        else:
            setattr(image, keyword, value)
    return image


def tiny(role, side="L", view="CC", tagging=None, **attributes):
    image = mammogram(np.zeros((4, 4)), role, Exposure("Test", side, view), tagging or Tagging())
    return changed(image, **{"SOPInstanceUID": generate_uid(), **attributes})


def item(**attributes):
    return changed(Dataset(), **attributes)


def with_modifier(image, code):
    image.ViewCodeSequence[0].ViewModifierCodeSequence = [item(CodeValue=code)]
    return image


def picture_of(image):
    """The grey levels that a phantom image shows."""
    return ((image.pixel_array - OFFSET) // GAIN).astype(np.uint8)


def with_pixels(image, stored, bits=12, photometric="MONOCHROME2", **attributes):
    image = changed(image, **attributes)
    stored = np.ascontiguousarray(stored)
    image.set_pixel_data(stored, photometric, bits, generate_instance_uid=False)
    return image


def with_stream(image, stream, syntax, **attributes):
    """A copy whose pixel data are this compressed frame."""
    image = changed(image, PixelData=encapsulate([stream]), **attributes)
    image["PixelData"].VR = "OB"
    image["PixelData"].is_undefined_length = True
    image.file_meta.TransferSyntaxUID = syntax
    return image


def as_jpeg_2000(image):
    stream = imagecodecs.jpeg2k_encode(
        image.pixel_array, codecformat="j2k", reversible=True, bitspersample=image.BitsStored
    )
    return with_stream(image, stream, JPEG2000Lossless)


def anew(image, **attributes):
    """A copy under a new SOP Instance UID."""
    return changed(image, **{"SOPInstanceUID": generate_uid(), **attributes})


def retaken(image, number=1, **attributes):
    """Another exposure: a new UID, and a picture that differs in the corner's air."""
    stored = image.pixel_array.copy()
    stored[0, 0] += number
    return with_pixels(anew(image, **attributes), stored, image.BitsStored)


def on_other_side(image):
    """A copy labelled as the other breast."""
    return changed(image, ImageLaterality={"L": "R", "R": "L"}[image.ImageLaterality])


def note_on(*images, title="113037", **attributes):
    """A Key Object Selection of `images`. By default it rejects them for patient safety."""
    references = [
        item(ReferencedSOPClassUID=each.SOPClassUID, ReferencedSOPInstanceUID=each.SOPInstanceUID)
        for each in images
    ]
    first = images[0]
    series = item(SeriesInstanceUID=first.SeriesInstanceUID, ReferencedSOPSequence=references)
    study = item(StudyInstanceUID=first.StudyInstanceUID, ReferencedSeriesSequence=[series])
    identity = "StudyInstanceUID", "PatientName", "PatientID", "PatientBirthDate", "StudyDate"
    note = item(
        SOPClassUID=KeyObjectSelectionDocumentStorage,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="KO",
        ConceptNameCodeSequence=[item(CodeValue=title, CodingSchemeDesignator="DCM")],
        CurrentRequestedProcedureEvidenceSequence=[study],
        **{keyword: first.get(keyword) for keyword in identity},
    )
    note.file_meta = FileMetaDataset()
    note.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return changed(note, **attributes)


def report_text(document):
    return " ".join(str(e.value) for e in document.iterall() if e.VR in ("UT", "LT", "ST", "LO"))


def parsed(output):
    return dcmread(BytesIO(output.content))
