"""Read the pixels of a mammogram file."""

from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames

from cemnode.errors import StorageFault, UnusableImage
from cemnode.imaging.raster import Raster, Stored
from cemnode.imaging.window import grey_levels, has_window, linear_values

MAX_PIXELS = 64_000_000  # the largest detectors have 28 million
MAX_FILE_BYTES = 4 * MAX_PIXELS

# imagecodecs rather than pydicom's plug-ins: one package, and several times faster on JPEG and RLE.
_CODESTREAM_DECODERS = {
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEG2000: "jpeg2k_decode",
}
DECODABLE_SYNTAXES = frozenset(
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.RLELossless,
        *_CODESTREAM_DECODERS,
    ]
)


def read_raster(path: Path) -> Raster:
    """Decode a file of one greyscale frame.

    Raises `UnusableImage` if the file is at fault, and `StorageFault` if the disk is.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnusableImage(f"its file is past the limit of {MAX_FILE_BYTES // 10**6} MB")
        dataset = dcmread(path)
        return Raster(
            _stored(dataset), grey_levels(dataset), has_window(dataset), linear_values(dataset)
        )
    except UnusableImage:
        raise
    except Exception as error:  # damaged files make the parser and the codecs raise anything
        StorageFault.raise_for(error)
        kind = type(error).__name__
        raise UnusableImage(
            f"its pixels cannot be decoded: the file is damaged ({kind})"
        ) from error


def _stored(dataset: Dataset) -> Stored:
    if not dataset.get("PixelData"):
        raise UnusableImage("it has no pixel data: the file may be truncated")
    if (
        dataset.PhotometricInterpretation not in ("MONOCHROME1", "MONOCHROME2")
        or dataset.BitsAllocated not in (8, 16)
        or int(dataset.get("NumberOfFrames") or 1) != 1
    ):
        raise UnusableImage("it is not a single greyscale frame of 8 to 16 bits")
    shape = dataset.Rows, dataset.Columns
    count = dataset.Rows * dataset.Columns
    if count > MAX_PIXELS:
        raise UnusableImage(f"it has more than the limit of {MAX_PIXELS:,} pixels")
    word = np.dtype(f"u{dataset.BitsAllocated // 8}")
    syntax = dataset.file_meta.TransferSyntaxUID

    if not syntax.is_compressed:
        surplus = len(dataset.PixelData) - count * word.itemsize
        if surplus < 0:
            raise UnusableImage("its pixel data are truncated")
        if surplus >= dataset.Columns:
            raise UnusableImage("its pixel data are longer than Rows and Columns say")
        order = word.newbyteorder("<" if syntax.is_little_endian else ">")
        return (
            np.frombuffer(dataset.PixelData, order, count).astype(word, copy=False).reshape(shape)
        )

    if syntax not in DECODABLE_SYNTAXES:
        raise UnusableImage(f"its transfer syntax is not supported ({syntax.name})")
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if syntax == uid.RLELossless:
        return np.frombuffer(imagecodecs.dicomrle_decode(frame, word), word).reshape(shape)
    # JPEG decoders invent the rest of a stream that ends early.
    if b"\xff\xd9" not in frame[-8:]:
        raise UnusableImage("its compressed pixel data are truncated")
    signed = dataset.PixelRepresentation and syntax in uid.JPEG2000TransferSyntaxes
    kind = "i" if signed else "u"
    try:
        pixels = _decode(frame, syntax, np.empty(shape, f"{kind}{word.itemsize}"))
    except ValueError:  # the stream's samples have another size than Bits Allocated says
        if dataset.BitsStored > 8:
            raise
        pixels = _decode(frame, syntax, np.empty(shape, f"{kind}1"))
    if syntax in uid.JPEGTransferSyntaxes and _ends_in_filler(pixels):
        raise UnusableImage("its compressed pixel data are truncated")
    return pixels.astype(f"{kind}{word.itemsize}", copy=False).view(word)


def _decode(frame: bytes, syntax: uid.UID, out: Stored) -> Stored:
    """With `out`, a stream that declares another size fails before memory is taken for it."""
    # JPEG 2000 takes longer than the networks.
    threads = {"numthreads": 2} if syntax in uid.JPEG2000TransferSyntaxes else {}
    getattr(imagecodecs, _CODESTREAM_DECODERS[syntax])(frame, out=out, **threads)
    return out


def _ends_in_filler(pixels: Stored) -> bool:
    """libjpeg answers a premature end marker with rows of the middle value, and no error."""
    value = int(pixels[-1, -1])
    is_middle = value >= 128 and value.bit_count() == 1
    is_background = (pixels[0] == value).mean() > 0.1
    return is_middle and not is_background and bool((pixels[-1] == value).all())
