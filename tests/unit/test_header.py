import pytest
from pydicom import uid

from cemnode.phantom.mammogram import Tagging
from cemnode.study.header import Header, ImageKind
from cemnode.study.position import Position
from cemnode.study.roles import Role, SiteRule
from tests.support.images import HE, LE, REC, tiny, with_modifier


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
    assert (read.position, read.reason) == (Position("R", view), "")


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
