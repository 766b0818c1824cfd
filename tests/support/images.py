"""Small DICOM objects for tests."""

from copy import deepcopy
from dataclasses import replace
from io import BytesIO

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless, generate_uid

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


def report_text(document):
    return " ".join(str(e.value) for e in document.iterall() if e.VR in ("UT", "LT", "ST", "LO"))


def parsed(output):
    return dcmread(BytesIO(output.content))
