import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from cemnode.phantom.mammogram import Tagging
from cemnode.study.classification import FOR_PROCESSING
from cemnode.study.grouping import MAX_CEM_IMAGES, group_study
from cemnode.study.header import UNUSUAL_KINDS, Header, ImageKind
from cemnode.study.position import STANDARD_POSITIONS
from cemnode.study.reasons import ReasonCode
from tests.support.images import HE, LE, REC, changed, item, tiny, with_modifier

EARLY, LATE = "20250101090000", "20250101090800"


def group(*images, channels=(REC,), unassessable=UNUSUAL_KINDS):
    return group_study([Header.from_dataset(image) for image in images], channels, unassessable)


def partners(grouping):
    return {v.recombined.uid: v.low_energy and v.low_energy.uid for v in grouping.views}


def source(image):
    return [item(ReferencedSOPInstanceUID=image.SOPInstanceUID)]


@pytest.mark.parametrize("series", ["one", "per_role", "per_image"])
@pytest.mark.parametrize("image_type", ["standard", "older"])
def test_a_routine_study(series, image_type):
    tagging = Tagging(image_type, series=series)
    grouping = group(
        *(
            tiny(role, p.laterality, p.view, tagging)
            for p in STANDARD_POSITIONS
            for role in (LE, HE, REC)
        )
    )
    assert [view.label for view in grouping.views] == ["R CC", "R MLO", "L CC", "L MLO"]
    assert all(view.low_energy and view.high_energy for view in grouping.views)
    assert grouping.has_standard_views
    assert not (grouping.not_assessed or grouping.set_aside or grouping.missing_positions)


def test_early_and_delayed_views_pair_by_time():
    images = [tiny(role, AcquisitionDateTime=time) for time in (LATE, EARLY) for role in (LE, REC)]
    late_le, late_rec, early_le, early_rec = (image.SOPInstanceUID for image in images)
    grouping = group(*images)
    assert partners(grouping) == {early_rec: early_le, late_rec: late_le}
    assert [view.recombined.uid for view in grouping.views] == [early_rec, late_rec]


@pytest.mark.parametrize(
    ("times", "injected", "labels"),
    [
        (["090200", "090910"], "090000", ["L CC at 2 min", "L CC at 9 min"]),
        (["000200", "000900"], "235900.5", ["L CC at 3 min", "L CC at 10 min"]),
        (["090200", "090910"], "000000", ["L CC", "L CC +7 min"]),
        (["090200", "090910"], "091500", ["L CC", "L CC +7 min"]),
        (["090200", "090910"], None, ["L CC", "L CC +7 min"]),
        (["090200", "090210", "090900"], None, ["L CC #1", "L CC #2", "L CC +7 min"]),
        (["090200", "150200"], None, ["L CC #1", "L CC #2"]),
    ],
)
def test_a_repeated_view_is_labelled_with_its_minutes(times, injected, labels):
    images = [
        tiny(REC, AcquisitionDateTime=f"20250101{time}", ContrastBolusStartTime=injected)
        for time in times
    ]
    assert [view.label for view in group(*images).views] == labels


def test_retakes_pair_by_shared_source_before_time():
    raws = tiny(HE), tiny(HE)
    lows = [tiny(LE, SourceImageSequence=source(raw)) for raw in raws]
    recs = [tiny(REC, SourceImageSequence=source(raw)) for raw in raws]
    expected = {r.SOPInstanceUID: low.SOPInstanceUID for r, low in zip(recs, lows, strict=True)}
    assert partners(group(*lows, *recs)) == expected


def test_indistinguishable_retakes_are_not_paired_by_guessing():
    images = tiny(LE), tiny(LE), tiny(REC), tiny(REC)
    grouping = group(*images)
    assert list(partners(grouping).values()) == [None, None]
    assert len(grouping.set_aside) == 2
    both = group(*images, channels=(LE, REC))
    assert (len(both.views), len(both.not_assessed)) == (0, 2)


@pytest.mark.parametrize(
    "difference", [{"Rows": 8}, {"PatientOrientation": ["P", "L"]}, {"AcquisitionDateTime": LATE}]
)
def test_images_of_different_exposures_do_not_pair(difference):
    assert group(tiny(LE, **difference), tiny(REC)).views[0].low_energy is None


def test_an_exposure_without_rec_is_not_assessed_and_not_missing():
    grouping = group(tiny(LE), tiny(HE))
    (omission,) = grouping.not_assessed
    assert (omission.label, omission.reason.code) == ("L CC", ReasonCode.NO_RECOMBINED)
    assert list(map(str, grouping.missing_positions)) == ["R CC", "R MLO", "L MLO"]


def test_a_repeat_without_rec_is_not_hidden_by_the_first_exposure():
    late = tiny(LE, AcquisitionDateTime=LATE)
    grouping = group(tiny(LE), tiny(REC), late)
    assert [omission.image.uid for omission in grouping.not_assessed] == [late.SOPInstanceUID]


def test_for_processing_is_set_aside_beside_for_presentation_and_not_assessed_alone():
    raw = [tiny(role, SOPClassUID=FOR_PROCESSING) for role in (LE, REC)]
    beside = group(*raw, tiny(LE), tiny(REC))
    assert (len(beside.views), len(beside.not_assessed), len(beside.set_aside)) == (1, 0, 2)
    (omission,) = group(*raw).not_assessed
    assert omission.reason.code is ReasonCode.RECOMBINED_FOR_PROCESSING


def test_an_extra_view_is_analysed_and_a_spot_view_does_not_stand_in():
    lateral = tiny(REC, ViewCodeSequence=[item(CodeValue="R-10224")])
    grouping = group(lateral, with_modifier(tiny(REC), "399055006"))
    assert [view.label for view in grouping.views] == ["L ML"]
    assert [omission.label for omission in grouping.not_assessed] == ["L CC (spot compression)"]
    assert len(grouping.missing_positions) == 4


def test_tiles_are_analysed_and_their_view_is_still_missing():
    tiles = [tiny(REC, PartialView="YES", AcquisitionDateTime=time) for time in (EARLY, LATE)]
    others = [tiny(REC, *position) for position in (("R", "CC"), ("R", "MLO"), ("L", "MLO"))]
    grouping = group(*tiles, *others)
    labels = [view.label for view in grouping.views]
    assert labels[-2:] == ["L CC (partial view)", "L CC (partial view) +8 min"]
    assert list(map(str, grouping.missing_positions)) == ["L CC"]
    assert not grouping.has_standard_views


def test_a_view_is_lossy_if_an_image_that_the_models_read_is():
    images = tiny(LE, LossyImageCompression="01"), tiny(REC)
    assert not group(*images).views[0].lossy
    assert group(*images, channels=(LE, REC)).views[0].lossy
    assert group(tiny(REC, LossyImageCompression="01")).views[0].lossy


SPECIMEN = {"ViewCodeSequence": [item(CodeValue="G-8310")], "ImageLaterality": None}


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"ImageLaterality": "B"}, "two-breast"),
        ({"BreastImplantPresent": "YES"}, "implant"),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, "magnification"),
        ({"PaddleDescription": "Spot"}, "spot compression"),
        (SPECIMEN, "specimen"),
    ],
)
def test_unusual_kinds_are_not_assessed_by_default(attributes, words):
    (omission,) = group(tiny(REC, **attributes)).not_assessed
    assert str(omission.reason) == f"the models were not trained on {words} images"
    assert not omission.reason.is_fault


def test_models_trained_on_implants_get_them_and_no_other_unusual_kind():
    images = [tiny(role, BreastImplantPresent="YES") for role in (LE, REC)]
    images.append(tiny(REC, BreastImplantPresent="YES", PaddleDescription="Spot"))
    grouping = group(*images, channels=(LE, REC), unassessable=UNUSUAL_KINDS - {ImageKind.IMPLANT})
    assert [view.label for view in grouping.views] == ["L CC"]
    assert [each.reason.code for each in grouping.not_assessed] == [ReasonCode.UNASSESSABLE_KIND]


@pytest.mark.parametrize("attributes", [{"ImageLaterality": "B"}, SPECIMEN])
def test_no_model_gets_an_image_that_is_not_of_one_breast(attributes):
    grouping = group(tiny(REC, **attributes), unassessable=())
    assert not grouping.views
    assert [each.reason.code for each in grouping.not_assessed] == [ReasonCode.NOT_OF_ONE_BREAST]


def test_a_contrast_image_of_unknown_role_is_not_assessed():
    (omission,) = group(tiny(REC, ImageType=r"DERIVED\PRIMARY\\IODINE")).not_assessed
    assert omission.reason.code is ReasonCode.UNKNOWN_ROLE


def test_a_rec_computed_from_the_other_breast_is_not_assessed():
    right = tiny(LE, side="R")
    grouping = group(right, tiny(REC, SourceImageSequence=source(right)))
    assert not grouping.views
    assert ReasonCode.CROSSED_SIDES in [each.reason.code for each in grouping.not_assessed]


def test_a_shared_irradiation_event_exposes_a_wrong_side_unless_all_images_share_it():
    event = {"IrradiationEventUID": "1.2.3"}
    assert not group(tiny(LE, side="R", **event), tiny(REC, **event)).views
    assert len(group(tiny(REC, side="R", **event), tiny(REC, **event)).views) == 2


def test_copies_count_once_unless_they_contradict_each_other():
    image = tiny(REC)
    assert len(group(image, image, changed(image, Rows=None)).views) == 1
    (omission,) = group(image, changed(image, ImageLaterality="R")).not_assessed
    assert omission.reason.code is ReasonCode.SAME_UID


@pytest.mark.parametrize(
    "other",
    [
        {"PatientID": "other"},
        {"PatientName": "Other^Name"},
        {"PatientBirthDate": "19800101"},
        {"PatientID": "other", "SOPClassUID": uid.XRayRadiationDoseSRStorage},
    ],
)
def test_two_patients_refuse_the_study(other):
    grouping = group(tiny(REC), tiny(REC, side="R", **other))
    assert grouping.refusal.code is ReasonCode.SEVERAL_PATIENTS
    assert not grouping.views


def test_spellings_of_one_patient_are_one_patient():
    other = tiny(REC, side="R", PatientName="RESEARCH^TEST^^Ms", PatientBirthDate="")
    assert len(group(tiny(REC), other).views) == 2


def test_the_name_and_issuer_of_another_devices_object_are_not_compared():
    dose = {"SOPClassUID": uid.XRayRadiationDoseSRStorage, "PatientName": "Test^R"}
    images = tiny(REC, IssuerOfPatientID="A"), tiny(REC, IssuerOfPatientID="B", **dose)
    assert len(group(*images).views) == 1


def test_a_study_past_the_limit_is_refused():
    image = tiny(REC)
    many = [changed(image, SOPInstanceUID=f"1.2.{n}") for n in range(MAX_CEM_IMAGES + 1)]
    assert group(*many).refusal.code is ReasonCode.TOO_MANY_IMAGES


POOL = [
    Header.from_dataset(tiny(role, side, AcquisitionDateTime=time, **kind))
    for role in (LE, HE, REC)
    for side in "LR"
    for time in (EARLY, EARLY, LATE, None)
    for kind in ({}, {"SOPClassUID": FOR_PROCESSING})
]


@given(
    st.lists(st.sampled_from(POOL), unique=True, max_size=14), st.sampled_from([(REC,), (LE, REC)])
)
def test_each_image_is_used_at_most_once_and_no_rec_vanishes(headers, channels):
    grouping = group_study(headers, channels)
    assert grouping == group_study(headers[::-1], channels)
    used = [i.uid for v in grouping.views for i in (v.recombined, v.low_energy, v.high_energy) if i]
    used += [omission.image.uid for omission in grouping.not_assessed]
    assert len(used) == len(set(used))
    assert not set(used) & set(grouping.set_aside)
    assert {h.uid for h in headers if h.role is REC and not h.for_processing} <= set(used)


def labels(grouping):
    return [view.label for view in grouping.views], [gap.label for gap in grouping.not_assessed]


@pytest.mark.parametrize("role", [LE, HE])
@pytest.mark.parametrize("time", [EARLY, "20250101090020", None])
@pytest.mark.parametrize(
    ("sign", "label"),
    [
        ({"PaddleDescription": "7.5CM SPOT"}, "L CC (spot compression)"),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, "L CC (magnification)"),
        ({"BreastImplantPresent": "YES"}, "L CC"),
    ],
)
def test_a_rec_image_takes_the_modifiers_of_its_exposure(role, time, sign, label):
    grouping = group(tiny(role, **sign), tiny(REC, AcquisitionDateTime=time))
    assert labels(grouping) == ([], [label])
    assert grouping.not_assessed[0].reason.code is ReasonCode.UNASSESSABLE_KIND


def test_a_whole_view_takes_no_modifier_from_another_exposure():
    minute_later = {"AcquisitionDateTime": "20250101090100"}
    spot = tiny(LE, PaddleDescription="SPOT", **minute_later)
    whole = tiny(REC)
    expected = ["L CC"], ["L CC (spot compression)"]
    assert labels(group(whole, spot)) == expected
    grouping = group(tiny(LE), whole, spot, tiny(REC, **minute_later))
    assert labels(grouping) == expected
    assert grouping.views[0].recombined.uid == whole.SOPInstanceUID


def test_a_shared_source_passes_on_a_magnification_and_its_spacing():
    low = tiny(LE, EstimatedRadiographicMagnificationFactor=2)
    image = tiny(REC, SourceImageSequence=source(low), AcquisitionDateTime=LATE)
    (view,) = group(low, image, unassessable=()).views
    assert (view.label, view.low_energy.uid) == ("L CC (magnification)", low.SOPInstanceUID)
    assert view.recombined.spacing_mm == (0.05, 0.05)


@pytest.mark.parametrize("roles", [(LE, REC), (REC, LE)])
def test_one_image_of_an_exposure_makes_it_a_tile(roles):
    grouping = group(tiny(roles[0], PartialView="YES"), tiny(roles[1]))
    assert labels(grouping) == (["L CC (partial view)"], [])
