"""Which objects the listener takes, and the files that it makes of them."""

import zlib
from contextlib import contextmanager
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, build_context
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from cemnode.errors import UnreadableObject
from cemnode.net import negotiation
from cemnode.net.inbox import HEAD_BYTES, Stream
from tests.support.images import changed
from tests.support.peers import LOOPBACK

EXPLICIT = uid.ExplicitVRLittleEndian
CAPTURE = uid.SecondaryCaptureImageStorage
MAMMOGRAM = uid.DigitalMammographyXRayImageStorageForPresentation
JPEG_XL = "1.2.840.10008.1.2.4.110"


def file_meta(syntax, sop_class=CAPTURE, instance="1.2"):
    return create_file_meta(
        sop_class_uid=sop_class, sop_instance_uid=instance, transfer_syntax=syntax
    )


def as_file(meta, content):
    return bytes(128) + b"DICM" + encode_file_meta(meta) + content


@contextmanager
def associated(node, pairs):
    contexts = [build_context(*pair) for pair in pairs]
    association = AE("MODALITY").associate(LOOPBACK, node.port, contexts, "CEMNODE")
    try:
        yield association
    finally:
        association.release()


@pytest.fixture
def send_as_is(monkeypatch, tmp_path):
    """Sends bytes as the data set of a request, and returns the status."""
    monkeypatch.setattr("pynetdicom._config.STORE_SEND_CHUNKED_DATASET", True)

    def send(association, meta, content):
        # pynetdicom sends what follows the file's last element of group 0002.
        offset = len(as_file(meta, b""))
        monkeypatch.setattr("pynetdicom.association.split_dataset", lambda _: (meta, offset))
        (tmp_path / "object").write_bytes(as_file(meta, content))
        return association.send_c_store(tmp_path / "object").Status

    return send


def test_retired_new_and_private_classes_and_syntaxes_are_kept(start, study, send_as_is):
    pairs = [
        ("1.2.840.10008.5.1.4.1.1.6", EXPLICIT),  # retired ultrasound
        ("1.2.840.10008.5.1.1.29", EXPLICIT),  # retired hardcopy
        ("1.2.840.10008.5.1.4.1.1.9999", EXPLICIT),  # in no edition yet
        ("1.2.840.113619.4.30", EXPLICIT),  # private
        (CAPTURE, JPEG_XL),
        (CAPTURE, "1.2.840.10008.1.2.1.98"),  # encapsulated uncompressed
        (CAPTURE, "1.2.840.10008.1.2.8.1"),  # deflated frames
        (CAPTURE, "1.2.840.10008.1.2.4.55"),  # a retired JPEG
        (uid.CTImageStorage, "1.2.840.10008.1.2.4.9999"),  # in no edition yet
    ]
    node = start(with_pacs=False)
    with associated(node, pairs) as association:
        for number, (sop_class, syntax) in enumerate(pairs, 1):
            other = changed(
                study[0], SOPClassUID=sop_class, SOPInstanceUID=f"1.{number}", PixelData=None
            )
            meta = file_meta(syntax, sop_class, other.SOPInstanceUID)
            assert send_as_is(association, meta, encode(other, False, True)) == 0
    kept = [dcmread(path) for path in node.files()]
    assert {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in kept} == set(pairs)


def test_what_cannot_be_read_or_is_no_object_of_a_study_is_refused_in_negotiation(start):
    refused = [
        (MAMMOGRAM, JPEG_XL),
        (CAPTURE, uid.DeflatedExplicitVRLittleEndian),
        (CAPTURE, uid.JPIPHTJ2KReferencedDeflate),
        (CAPTURE, "1.2.840.113619.5.2"),  # a private syntax
        (uid.HangingProtocolStorage, EXPLICIT),
        ("1.2.840.10008.5.1.4.1.2.2.1", EXPLICIT),  # C-FIND
        ("1.2.840.10008.1.20.1", EXPLICIT),  # storage commitment
    ]
    with associated(start(with_pacs=False), [*refused, (MAMMOGRAM, EXPLICIT)]) as association:
        assert len(association.rejected_contexts) == len(refused)
        assert [c.transfer_syntax for c in association.accepted_contexts] == [[EXPLICIT]]


def test_the_cap_on_unknown_classes_spares_those_of_the_standard(monkeypatch):
    monkeypatch.setattr(negotiation, "MAX_UNKNOWN_CLASSES", 0)
    retired = "1.2.840.10008.5.1.4.1.1.5"
    accepted = negotiation.acceptable_contexts(map(build_context, [retired, "1.2.3.4.5.6"]))
    assert [context.abstract_syntax for context in accepted] == [retired]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_data_set_cannot_replace_the_negotiated_syntax(start, study, send_as_is):
    node, image = start(with_pacs=False), study[0]
    meta = file_meta(EXPLICIT, image.SOPClassUID, image.SOPInstanceUID)
    claim = encode_file_meta(file_meta(uid.DeflatedExplicitVRLittleEndian))
    content = encode(image, False, True)
    with associated(node, [(image.SOPClassUID, EXPLICIT)]) as association:
        assert send_as_is(association, meta, claim + zlib.compress(content, wbits=-15)) == 0xC000
        assert node.files() == []
        assert send_as_is(association, meta, claim + content) == 0
    assert [path.read_bytes() for path in node.files()] == [as_file(meta, content)]


class Kept(BytesIO):
    def finish(self):
        pass

    def discard(self):
        pass


def received(content, part_size):
    upload = Kept()
    stream = Stream(lambda: upload, lambda: file_meta(EXPLICIT), len(content))
    for start in range(0, len(content), part_size):
        stream.write(content[start : start + part_size])
    stream.finish()
    return upload.getvalue()


def group_2(is_implicit, size=0):
    elements = Dataset()
    elements.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    elements.PrivateInformation = bytes(size)
    return encode(elements, is_implicit, True)


@given(
    st.lists(st.booleans().map(group_2), max_size=2).map(b"".join),
    st.sampled_from([0, HEAD_BYTES - 2, 2 * HEAD_BYTES]),
    st.sampled_from([1, 7, 16_378, HEAD_BYTES, 10**6]),
)
def test_group_0002_is_dropped_however_the_data_set_is_split(elements, size, part_size):
    content = b"\x08\x00" + b"\x02\x00" * (size // 2 if part_size > 7 else 10)
    assert received(elements + content, part_size) == as_file(file_meta(EXPLICIT), content)


@pytest.mark.parametrize(
    "elements",
    [group_2(False, HEAD_BYTES), group_2(False) * 9999, b"\x02\0"],
    ids=["long", "many", "cut"],
)
def test_a_long_or_damaged_group_0002_is_refused(elements):
    with pytest.raises(UnreadableObject, match="group 0002"):
        received(elements + b"\x08\x00", 16_378)
