"""An image must look the same with its presentation state as without, as DCMTK renders it."""

import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom.uid import ImplicitVRLittleEndian

from cemnode.phantom.study import write_study
from cemnode.reports.kinds import OutputKind
from tests.support import validators
from tests.support.images import changed, item, parsed, with_pixels

NO_WINDOW = dict.fromkeys(
    ("WindowCenter", "WindowWidth", "WindowCenterWidthExplanation", "VOILUTFunction")
)


def negative(image):
    centre = 4096 - image.WindowCenter
    inverse = {"WindowCenter": centre, "PresentationLUTShape": "INVERSE"}
    return with_pixels(image, 4095 - image.pixel_array, 12, "MONOCHROME1", **inverse)


def with_table(image, bits=12, declared=None, vr="OW", count=None):
    """`image` with a VOI LUT in place of its window."""
    first = 0 if count else max(0, int(image.WindowCenter - image.WindowWidth / 2))
    values = first + np.arange(count or int(image.WindowWidth))
    grey = ((values - image.WindowCenter) / image.WindowWidth + 0.5).clip(0, 1)
    entries = np.rint(grey * (2**bits - 1)).astype("<u2")
    table = item()
    table.add_new("LUTDescriptor", "US", [len(entries) % 65536, first, declared or bits])
    table.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    return changed(image, VOILUTSequence=[table], **NO_WINDOW)


def signed_with_table(image):
    image = with_table(image)
    count, first, bits = image.VOILUTSequence[0].LUTDescriptor
    image.VOILUTSequence[0].add_new("LUTDescriptor", "SS", [count, first - 2048, bits])
    return with_pixels(image, image.pixel_array.astype(np.int16) - 2048)


def with_table_and_window(image):
    return changed(with_table(image), WindowCenter=image.WindowCenter, WindowWidth=300)


def with_modality_table(image):
    table = item(ModalityLUTType="US")
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "OW", (np.arange(4096, dtype="<u2") * 16).tobytes())
    window = {"WindowCenter": image.WindowCenter * 16, "WindowWidth": image.WindowWidth * 16}
    no_rescale = dict.fromkeys(("RescaleSlope", "RescaleIntercept", "RescaleType"))
    return changed(image, ModalityLUTSequence=[table], **window, **no_rescale)


def implicit(image):
    image.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return image


# Each gives the image that is sent. All look like the phantom itself.
FORMS = {
    "window": lambda image: image,
    "MONOCHROME1": negative,
    "12-bit table": with_table,
    "12-bit table in Implicit VR": lambda image: implicit(with_table(image)),
    "table of VR US": lambda image: with_table(image, vr="US"),
    "table of 65536 entries": lambda image: with_table(image, 16, count=65536),
    "12 bits declared as 16": lambda image: with_table(image, 12, declared=16),
    "MONOCHROME1 with a table": lambda image: with_table(negative(image), 14),
    "table from a negative value": signed_with_table,
    "table beside a window": with_table_and_window,
    "Modality LUT": with_modality_table,
}
# Without a state it believes the declared depth, and finds no table in Implicit VR.
MISREAD_BY_DCMTK = ("12 bits declared as 16", "12-bit table in Implicit VR")


def rendered(image_path, *options):
    picture = image_path.with_suffix(".pgm")
    subprocess.run(["/usr/bin/dcmp2pgm", *options, image_path, picture], check=True)
    with Image.open(picture) as opened:
        return np.asarray(opened, int)


@pytest.fixture
def states(analyse, pipeline, tmp_path):
    """The file of a REC image and of its state, then those of its LE image."""

    def states(*images):
        paths = write_study(images, tmp_path / "sent")
        outputs = pipeline.build(analyse(*paths), [OutputKind.GSPS])
        for path, output in zip(paths, outputs, strict=True):
            state = tmp_path / output.name
            state.write_bytes(output.content)
            yield path, state

    return states


@pytest.mark.parametrize("form", FORMS)
def test_the_state_shows_the_image_as_it_is_meant(states, study, tmp_path, form):
    originals = study[8], study[6]
    plain = write_study(originals, tmp_path / "plain")
    sent = [FORMS[form](changed(image)) for image in originals]
    for original, (image, state) in zip(plain, states(*sent), strict=True):
        shown = rendered(image, "--pstate", state)
        assert shown.std() > 10
        assert np.abs(shown - rendered(original)).max() <= 2
        if form not in MISREAD_BY_DCMTK:
            assert np.abs(shown - rendered(image)).max() <= 2
        assert validators.dciodvfy(state) == validators.dcmpschk(state) == []


def test_the_notes_lie_in_the_air_however_the_breast_is_stored(analyse, pipeline, study):
    mirrored = with_pixels(study[8], study[8].pixel_array[:, ::-1], PatientOrientation=["P", "R"])
    corners = []
    for image in (study[8], mirrored):
        (state,) = map(parsed, pipeline.build(analyse(image), [OutputKind.GSPS]))
        (note,) = state.GraphicAnnotationSequence[1].TextObjectSequence
        corners.append(note.BoundingBoxTopLeftHandCorner[0])
    assert corners[1] < 0.1 < 0.6 < corners[0]


def test_a_partner_with_a_broken_table_still_gets_its_marks(states, study, tmp_path):
    partner = with_table(study[6])
    partner.VOILUTSequence[0].LUTData = b"\0\0"
    _, (image, state) = states(study[8], partner)
    (plain,) = write_study([changed(study[6], **NO_WINDOW)], tmp_path / "plain")
    assert np.array_equal(rendered(image, "--pstate", state), rendered(plain))
    assert validators.dciodvfy(state) == []
