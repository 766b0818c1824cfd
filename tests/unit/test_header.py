import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from pydicom import uid

from cemnode.phantom.mammogram import Tagging
from cemnode.study.header import Header, ImageKind
from cemnode.study.position import VIEWS, Position
from cemnode.study.position.free_text import parse
from cemnode.study.reasons import Reason, ReasonCode
from cemnode.study.roles import Role, SiteRule
from tests.support.images import HE, LE, REC, item, tiny, with_modifier


def header(rules=(), **attributes):
    return Header.from_dataset(tiny(REC, **attributes), rules)


@pytest.mark.parametrize(
    ("image_type", "role"),
    [
        (r"ORIGINAL\PRIMARY\\LOW_ENERGY", LE),
        (r"ORIGINAL\PRIMARY\\HIGH_ENERGY", HE),
        (r"DERIVED\PRIMARY\\RECOMBINED", REC),
        (r"DERIVED\PRIMARY\POST_CONTRAST\\LOW_ENERGY", LE),
        (r"ORIGINAL\PRIMARY\POST_CONTRAST\\HIGH_ENERGY", HE),
        ("DERIVED\\PRIMARY\\POST_CONTRAST\\SUBTRACTION\\", REC),
    ],
)
def test_both_layouts_give_the_role(image_type, role):
    assert header(ImageType=image_type).role is role


@pytest.mark.parametrize(
    ("image_type", "reason"),
    [
        ("ORIGINAL\\PRIMARY\\", "ordinary mammogram"),
        (None, "ordinary mammogram"),
        (r"DERIVED\SECONDARY\\LOW_ENER", "secondary copy"),
        (r"DERIVED\SECONDARY\\RECOMBINED", "secondary copy"),
        (r"DERIVED\PRIMARY\POSTFIRE_MINUS\SUBTRACTION", "biopsy"),
        (r"ORIGINAL\PRIMARY\STEREO_PLUS\\HIGH_ENERGY", "biopsy"),
        (r"DERIVED\PRIMARY\STEREO\SUBTRACTION", "biopsy"),
        (r"DERIVED\PRIMARY\TOMOSYNTHESIS\SUBTRACTION", "tomosynthesis"),
        (r"ORIGINAL\PRIMARY\PRE_CONTRAST\\LOW_ENERGY", "before contrast"),
        (r"DERIVED\PRIMARY\POST_CONTRAST\ADDITION", "sum"),
        (r"DERIVED\PRIMARY\POST_CONTRAST", "add a site rule"),
    ],
)
def test_other_images_say_why(image_type, reason):
    other = header(ImageType=image_type)
    assert other.role is Role.OTHER
    assert reason in str(other.reason)


def test_the_sop_class_outranks_the_image_type():
    assert not header(SOPClassUID=uid.SecondaryCaptureImageStorage).is_cem


def test_a_site_rule_needs_all_its_attributes_and_cannot_admit_a_biopsy():
    rules = [SiteRule(role="rec", match={"Manufacturer": "acme*", "ImageType": "Iodine"})]
    iodine = r"DERIVED\PRIMARY\\IODINE"
    assert header(rules, Manufacturer="ACME Inc", ImageType=iodine).role is REC
    assert header(rules, Manufacturer="Other", ImageType=iodine).role is Role.OTHER
    biopsy = r"DERIVED\PRIMARY\STEREO_PLUS\IODINE"
    assert header(rules, Manufacturer="ACME", ImageType=biopsy).role is Role.OTHER


@pytest.mark.parametrize("coding", ["SCT", "SRT", "SNM3", "position"])
@pytest.mark.parametrize("view", ["CC", "MLO"])
def test_every_coding_gives_the_view(coding, view):
    read = header(side="R", view=view, tagging=Tagging(view_coding=coding))
    assert (read.position, read.reason) == (Position("R", view), None)


def test_the_side_can_come_from_the_series_or_from_view_position():
    assert header(ImageLaterality=None, Laterality="R").position.laterality == "R"
    read = header(ImageLaterality=None, ViewCodeSequence=None, ViewPosition="RMLO")
    assert read.position == Position("R", "MLO")


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"Laterality": "R"}, "conflicting laterality"),
        ({"ViewPosition": "RCC"}, "conflicting laterality"),
        ({"ImageLaterality": None}, "laterality is not stated"),
        ({"ViewPosition": "MLO"}, "conflicting views"),
        ({"ViewCodeSequence": None}, "view is not stated"),
    ],
)
def test_doubtful_images_carry_a_reason(attributes, reason):
    assert reason in str(header(**attributes).reason)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("399055006", ImageKind.SPOT_COMPRESSION),
        ("R-102D6", ImageKind.MAGNIFICATION),
        ("399209000", ImageKind.IMPLANT),
    ],
)
def test_coded_modifiers_give_the_kind(code, kind):
    assert Header.from_dataset(with_modifier(tiny(REC), code)).kinds == (kind,)


SPOT, MAG = "spot compression", "magnification"


def modified(**modifier):
    return [item(CodeValue="399162004", ViewModifierCodeSequence=[item(**modifier)])]


@pytest.mark.filterwarnings("ignore:Invalid value for VR CS")
@pytest.mark.parametrize(
    ("attributes", "modifiers"),
    [
        ({"PaddleDescription": "7.5CM SPTMAG"}, (MAG, SPOT)),
        ({"PaddleDescription": "10CM MAG"}, (MAG,)),
        ({"PaddleDescription": "Frameless Spot"}, (SPOT,)),
        ({"PaddleDescription": "24X29 FAST, full image"}, ()),
        ({"ViewPosition": "CCSpot"}, (SPOT,)),
        ({"ViewPosition": "SPOT"}, (SPOT,)),
        ({"ViewPosition": "LMCC"}, (MAG,)),
        ({"ViewPosition": "LCCID"}, ("implant displaced",)),
        ({"ViewPosition": "CV"}, ("cleavage",)),
        ({"AcquisitionDeviceProcessingDescription": "L MAMMOGRAPHY,CC"}, ()),
        ({"AcquisitionDeviceProcessingDescription": "L MAMMOGRAPHY,SPOT"}, (SPOT,)),
        ({"ViewCodeSequence": modified(CodeMeaning="Spot Compression")}, (SPOT,)),
        ({"ViewCodeSequence": modified(CodeValue="X1", CodeMeaning="Magnified")}, (MAG,)),
        ({"ViewCodeSequence": modified(CodeMeaning="Implant Displaced")}, ("implant displaced",)),
        ({"ViewCodeSequence": modified(CodeMeaning="?")}, ("unknown modifier",)),
        ({"PartialView": "YES"}, ("partial view",)),
        ({"PartialViewDescription": "anterior"}, ("partial view",)),
        ({"PartialViewDescription": "none", "PartialView": "NO"}, ()),
        ({"DistanceSourceToDetector": 660, "DistanceSourceToPatient": 367}, (MAG,)),
        ({"DistanceSourceToDetector": 700, "DistanceSourceToPatient": 652}, ()),
        ({"SeriesDescription": "L CC Spot"}, (SPOT,)),
        ({"ProtocolName": "LMCC"}, (MAG,)),
        ({"SeriesDescription": "R CC Spot"}, ()),
        ({"SeriesDescription": "CESM with spot views"}, ()),
        ({"PartialViewCodeSequence": [item(CodeValue="49370004")]}, ("partial view",)),
        ({"PartialView": "NO"}, ()),
    ],
)
def test_any_one_sign_gives_a_modifier(attributes, modifiers):
    read = header(**attributes)
    assert read.position == Position("L", "CC", modifiers)
    assert not read.reason


@pytest.mark.parametrize(
    ("written", "side", "view"),
    [
        ("LEFT CC", "L", "CC"),
        ("MLO RIGHT", "R", "MLO"),
        ("Rt_mlo", "R", "MLO"),
        ("L-CC", "L", "CC"),
        ("LEFTCC", "L", "CC"),
        ("R MAMMOGRAPHY,CC", "R", "CC"),
        ("MLOE", "", "MLO"),
        ("CCD", "", "CC"),
        ("CC D", "", "CC"),
        ("CCL", "", "CC"),
        ("XCC L", "", "XCC"),
        ("L XCC L", "L", "XCC"),
        ("LM", "", "LM"),
        ("LMO", "", "LMO"),
        ("LML", "L", "ML"),
        ("LMLO", "L", "MLO"),
        ("RL", "", ""),
        ("LL", "", ""),
        ("CC MLO", "", ""),
        ("Left mediolateral oblique", "L", "MLO"),
        ("oblique medio-lateral", "", "MLO"),
        ("craniocaudal, exaggerated", "", "XCC"),
        ("caudo-cranial (from below)", "", "FB"),
    ],
)
def test_free_text_gives_only_what_is_beyond_doubt(written, side, view):
    assert parse(written) == (set(side), view, set())


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_is_known_by_its_name_and_by_its_meaning(view):
    for side in ("", "L", "R"):
        assert parse(side + view) == (set(side), view, set())
    assert parse(VIEWS[view][2]) == (set(), view, set())


@given(st.text("ACDEGILMORSTX -", max_size=16))
def test_free_text_gives_a_known_view_or_none(written):
    assert parse(written).view in ("", *VIEWS)


@pytest.mark.parametrize(
    "attributes",
    [
        {"ViewPosition": "RIGHT MLO"},
        {"ViewPosition": "MLOD", "ImageLaterality": "R"},
        {"ViewPosition": "MLO", "ImageLaterality": "RIGHT"},
        {"AcquisitionDeviceProcessingDescription": "R MAMMOGRAPHY,MLO"},
        {"AcquisitionDeviceProcessingDescription": "L MAMMOGRAPHY,MLO", "ImageLaterality": "R"},
        {"ViewCodeSequence": [item(CodeMeaning="medio-lateral oblique")], "Laterality": "R"},
    ],
)
def test_a_position_without_codes(attributes):
    read = header(**{"ViewCodeSequence": None, "ImageLaterality": None, **attributes})
    assert read.position == Position("R", "MLO")
    assert not read.reason


def test_site_rules_supply_a_side_and_a_view_but_overrule_no_code():
    rules = [
        SiteRule(side="l", match={"ViewPosition": "*ESQ"}),
        SiteRule(view="mlo", match={"ViewPosition": "OBL*"}),
    ]
    bare = {"ViewPosition": "OBL ESQ", "ViewCodeSequence": None, "ImageLaterality": None}
    read = header(rules, **bare)
    assert (read.role, read.position) == (REC, Position("L", "MLO"))
    assert not read.reason
    assert header(**bare).reason.code is ReasonCode.NO_LATERALITY
    right = header(rules, **bare | {"ImageLaterality": "R"})
    assert right.reason.code is ReasonCode.CONFLICTING_LATERALITY
    assert header(rules, ViewPosition="OBL ESQ").reason.code is ReasonCode.CONFLICTING_VIEWS


@pytest.mark.parametrize("gives", [{}, {"side": "B"}, {"view": "oblique"}])
def test_a_site_rule_must_give_something_known(gives):
    with pytest.raises(ValidationError):
        SiteRule(match={"Manufacturer": "Acme"}, **gives)


@pytest.mark.parametrize("keyword", ["QualityControlImage", "QualityControlSubject"])
def test_no_rule_admits_a_quality_control_image(keyword):
    rules = [SiteRule(role="REC", match={"Modality": "MG"})]
    read = header(rules, **{keyword: "YES"})
    assert (read.is_cem, read.reason.code) == (False, ReasonCode.QUALITY_CONTROL)
    assert header(rules, **{keyword: "NO"}).role is REC


@pytest.mark.parametrize(
    ("factor", "attributes", "spacing"),
    [
        (None, {}, 0.1),
        (1.25, {}, 0.08),
        (0, {}, 0.1),
        (1.25, {"PixelSpacing": [0.09, 0.09]}, 0.09),
        (1.25, {"PixelSpacing": [0.09, 0.09], "ImagerPixelSpacing": None}, 0.09),
        (1.25, {"PixelSpacing": [0.1, 0.1]}, 0.08),
        (1.25, {"PixelSpacing": [0.1, 0.1], "PixelSpacingCalibrationType": "GEOMETRY"}, 0.1),
        (1.25, {"PixelSpacing": [74.7, 46.6]}, 0.08),
    ],
)
def test_only_the_detectors_spacing_is_corrected_for_magnification(factor, attributes, spacing):
    read = header(EstimatedRadiographicMagnificationFactor=factor, **attributes)
    assert read.spacing_mm == pytest.approx((spacing, spacing))


@pytest.mark.parametrize(
    ("stated", "syntax", "lossy"),
    [
        ("00", uid.JPEG2000Lossless, False),
        ("01", uid.ExplicitVRLittleEndian, True),
        ("00", uid.JPEG2000, True),
        (None, uid.JPEGLSNearLossless, True),
    ],
)
def test_lossy_compression_shows_in_the_attribute_or_the_syntax(stated, syntax, lossy):
    image = tiny(REC, LossyImageCompression=stated)
    image.file_meta.TransferSyntaxUID = syntax
    assert Header.from_dataset(image).lossy is lossy


def test_every_reason_has_a_sentence_with_its_details():
    for code in ReasonCode:
        sentence = str(Reason(code, ("first", "second", "third")))
        assert sentence and "{" not in sentence


@pytest.mark.parametrize(
    "sign",
    [
        {"PaddleDescription": "Biopsy 5x5"},
        {"BiopsyTargetSequence": [item(TargetLabel="1")]},
        {"ImageType": r"DERIVED\PRIMARY\BIOPSY\SUBTRACTION"},
    ],
)
def test_any_one_sign_sets_a_biopsy_aside(sign):
    assert header(**sign).reason.code is ReasonCode.BIOPSY


def test_an_exaggerated_view_that_is_coded_as_cc_does_not_stand_for_it():
    assert header(ViewPosition="XCCL").position == Position("L", "XCCL")


@pytest.mark.parametrize(
    "trace", [{"LossyImageCompressionRatio": 8}, {"LossyImageCompressionMethod": "ISO_15444_1"}]
)
def test_lossy_compression_shows_in_its_traces_if_the_flag_is_gone(trace):
    assert header(LossyImageCompression=None, **trace).lossy
    assert not header(LossyImageCompression="00", **trace).lossy
