"""One picture scores the same, and its box lands on the same tissue, however it is stored."""

import cv2
import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from cemnode.errors import UnusableImage
from cemnode.imaging.decode import read_raster
from cemnode.imaging.window import linear_values
from cemnode.phantom.study import write_study
from tests.support.images import REC, as_jpeg_2000, item, picture_of, tiny, with_pixels, with_stream
from tests.support.peers import dcmtk

TOLERANCE = 0.02


def window(low, high):
    return {"WindowCenter": (low + high) / 2 + 0.5, "WindowWidth": high - low + 1}


def linear(image, grey, low=1000, gain=4, bits=12, dtype=np.uint16, **attributes):
    stored = (grey.astype(int) * gain + low).astype(dtype)
    return with_pixels(image, stored, bits, **window(low, low + 255 * gain) | attributes)


def sigmoid(image, grey):
    windows = {"WindowCenter": [1510, 1500], "WindowWidth": [900, 300]}
    return linear(image, grey, VOILUTFunction="SIGMOID", **windows)


def lookup_table(image, grey, declared=14, held=14, vr="OW", count=2048):
    table = item(LUTDescriptor=[2048, 500, declared])
    entries = np.rint(np.linspace(0, 1, count) ** 1.5 * (2**held - 1)).astype("<u2")
    table.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    stored = np.rint(500 + (grey / 255) ** (1 / 1.5) * 2047).astype(np.uint16)
    return with_pixels(image, stored, WindowCenter=None, WindowWidth=None, VOILUTSequence=[table])


def monochrome1(image, grey):
    return linear(image, 255 - grey, photometric="MONOCHROME1", PresentationLUTShape="INVERSE")


def padded(image, grey, low=4095, high=4095):
    noise = np.random.default_rng(0).integers(low, high + 1, grey.shape)
    image = linear(image, grey)
    image = with_pixels(image, np.where(grey, image.pixel_array, noise).astype(np.uint16))
    image.add_new("PixelPaddingValue", "US", low)
    image.add_new("PixelPaddingRangeLimit", "US", high)
    return image


def zero_air(image, grey):
    image = linear(image, grey)
    return with_pixels(image, image.pixel_array * (grey > 0))


def labelled(image, grey):
    grey = grey.copy()
    left = grey.shape[1] - 150
    cv2.putText(grey, "L CC", (left, 45), cv2.FONT_HERSHEY_SIMPLEX, 1.4, 255, 5)
    grey[-50:-10, left : left + 130] = 200
    return linear(image, grey)


FORMS = {
    "8 bits": lambda i, g: linear(i, g, 0, 1, 8, np.uint8),
    "14 bits": lambda i, g: linear(i, g, 7000, 16, 14),
    "16 bits": lambda i, g: linear(i, g, 0, 257, 16),
    "signed": lambda i, g: linear(i, g, -600, 4, 12, np.int16),
    "no window": lambda i, g: linear(i, g, 0, 16, WindowCenter=None, WindowWidth=None),
    "rescaled": lambda i, g: linear(
        i, g, RescaleSlope=2, RescaleIntercept=-2000, **window(0, 2040)
    ),
    "darker window": lambda i, g: linear(i, g, **window(1255, 2275)),
    "brighter window": lambda i, g: linear(i, g, **window(745, 1765)),
    "sigmoid": sigmoid,
    "VOI LUT": lookup_table,
    "MONOCHROME1": monochrome1,
    "white padding": padded,
    "padding range": lambda i, g: padded(i, g, 0, 658),
    "air stored as zero": zero_air,
    "burned-in label": labelled,
    "wrong orientation": lambda i, g: linear(i, g, PatientOrientation=["P", "L"]),
}
TURNS = {
    "mirrored": (np.fliplr, ["P", "R"]),
    "upside down": (np.flipud, ["A", "L"]),
    "half turn": (np.flip, ["P", "L"]),
    "sideways": (np.transpose, ["R", "A"]),
}


@pytest.fixture(params=["phantom", "P287_L_CM_MLO", "P226_L_CM_CC"])
def grey(request, study):
    if request.param == "phantom":
        return picture_of(study[8])
    folder = request.getfixturevalue("shared") / "cdd-cesm" / "Subtracted images of CDD-CESM"
    real = cv2.imread(str(folder / f"{request.param}.png"), cv2.IMREAD_GRAYSCALE)
    return np.pad(cv2.resize(real, (600, 1040)), ((60, 70), (0, 300)))


def only_view(analysis):
    assert analysis.result.status == "complete", analysis.result.reasons
    return analysis.result.views[0]


def scores(view):
    return pytest.approx([view.score, *view.bpe.probabilities], abs=TOLERANCE)


def test_intensity_encodings(analyse, grey):
    plain = only_view(analyse(linear(tiny(REC), grey)))
    for name, form in FORMS.items():
        view = only_view(analyse(form(tiny(REC), grey)))
        assert [view.score, *view.bpe.probabilities] == scores(plain), name
        assert view.findings[0].box == pytest.approx(plain.findings[0].box, abs=5), name


@pytest.mark.parametrize("stated", [True, False])
def test_orientations(analyse, grey, stated):
    plain = only_view(analyse(linear(tiny(REC), grey)))
    x0, y0, x1, y1 = np.rint(plain.findings[0].box).astype(int)
    marked = np.zeros_like(grey)
    marked[y0:y1, x0:x1] = 1
    for name, (turn, directions) in TURNS.items():
        image = linear(tiny(REC), turn(grey), PatientOrientation=directions if stated else None)
        view = only_view(analyse(image))
        assert [view.score, *view.bpe.probabilities] == scores(plain), name
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(turn(marked)))
        assert view.findings[0].box == pytest.approx((x, y, x + width, y + height), abs=2), name


@pytest.mark.parametrize("air", [44, 52, 60])
def test_air_as_grey_as_tissue(analyse, study, air):
    grey = picture_of(study[8])
    whole = analyse(linear(study[8], grey))
    analysis = analyse(linear(study[8], np.where(grey, grey, air)))
    plain, view = only_view(whole), only_view(analysis)
    frames = [each.views[0].image.maps.frame for each in (analysis, whole)]
    assert frames[0].width == pytest.approx(frames[1].width, abs=2)
    assert view.score == pytest.approx(plain.score, abs=TOLERANCE)
    assert view.findings[0].box == pytest.approx(plain.findings[0].box, abs=5)


@pytest.mark.parametrize(
    "command",
    [
        ("dcmconv", "+ti"),
        ("dcmconv", "+tb"),
        ("dcmconv", "+td"),
        ("dcmcjpeg", "+e1"),
        ("dcmcjpeg", "+el"),
        ("dcmcjpeg", "+e1", "+fs", "16"),
        ("dcmcjpls",),
        ("dcmcrle",),
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("form", ["8 bits", "14 bits", "signed"])
def test_syntaxes_written_by_dcmtk_decode_exactly(study, tmp_path, command, form):
    (plain,) = write_study([FORMS[form](study[8], picture_of(study[8]))], tmp_path)
    assert dcmtk(*command, plain, tmp_path / "coded.dcm").returncode == 0
    assert np.array_equal(read_raster(tmp_path / "coded.dcm").displayed(), picture_of(study[8]))


@pytest.mark.parametrize("form", ["8 bits", "14 bits", "signed"])
def test_jpeg_2000_decodes_exactly(study, tmp_path, form):
    image = FORMS[form](study[8], picture_of(study[8]))
    (path,) = write_study([as_jpeg_2000(image)], tmp_path)
    assert np.array_equal(read_raster(path).displayed(), picture_of(study[8]))


@pytest.mark.parametrize("vr", ["OW", "US"])
@pytest.mark.parametrize(("declared", "held"), [(16, 16), (16, 14), (16, 12), (14, 12), (12, 14)])
def test_a_voi_lut_is_as_deep_as_its_entries(study, tmp_path, declared, held, vr):
    grey = picture_of(study[8])
    (path,) = write_study([lookup_table(study[8], grey, declared, held, vr)], tmp_path)
    assert np.array_equal(read_raster(path).displayed(), grey)


@pytest.mark.parametrize("syntax", ["+ti", "+tb"])
def test_a_voi_lut_is_read_in_any_byte_order(study, tmp_path, syntax):
    grey = picture_of(study[8])
    (plain,) = write_study([lookup_table(study[8], grey, declared=16)], tmp_path)
    assert dcmtk("dcmconv", syntax, plain, tmp_path / "coded.dcm").returncode == 0
    assert np.array_equal(read_raster(tmp_path / "coded.dcm").displayed(), grey)


def test_a_voi_lut_that_is_cut_short_is_refused(study, tmp_path):
    (path,) = write_study([lookup_table(study[8], picture_of(study[8]), count=1500)], tmp_path)
    with pytest.raises(UnusableImage, match="window is not valid"):
        read_raster(path)


ENCODERS = {
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True
    ),
}


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(("low", "dtype"), [(0, np.uint8), (-128, np.int8)])
def test_8_bit_streams_with_16_bits_allocated_decode_exactly(study, tmp_path, syntax, low, dtype):
    grey = picture_of(study[8])
    image = linear(study[8], grey, low, 1, 8, dtype)
    samples = image.pixel_array
    if syntax != uid.JPEG2000Lossless:  # the only one that knows of signs
        samples = samples.view(np.uint8)
    image = with_stream(image, ENCODERS[syntax](samples), syntax, BitsAllocated=16)
    (path,) = write_study([image], tmp_path)
    assert np.array_equal(read_raster(path).displayed(), grey)


def test_linear_values_ignore_the_window_and_rise_with_brightness():
    image = tiny(REC, RescaleSlope=2, RescaleIntercept=-100, WindowWidth=0)
    image.add_new("PixelPaddingValue", "US", 0)
    np.testing.assert_equal(linear_values(image)[[0, 1, 2000]], [np.nan, -98, 3900])
    image.PhotometricInterpretation = "MONOCHROME1"
    np.testing.assert_equal(linear_values(image)[[0, 1, 2000]], [np.nan, 98, -3900])
