from pathlib import Path

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from cemnode.phantom.study import write_study
from cemnode.reports.kinds import Issued, OutputKind
from tests.support import validators
from tests.support.images import changed, item, parsed, report_text

OUTCOMES = {
    "findings": lambda study: study,
    "no findings": lambda study: study[:6],
    "partial": lambda study: [*study[3:5], changed(study[2], PixelData=None), *study[6:9]],
    "skipped": lambda study: [changed(study[8], BreastImplantPresent="YES")],
    "failed": lambda study: [changed(study[8], Laterality="R")],
}
CAD_SUMMARY = {
    "findings": "111242",
    "no findings": "111241",
    "partial": "111244",
    "skipped": "111245",
    "failed": "111245",
}


@pytest.fixture
def written(analyse, pipeline, tmp_path):
    """All four kinds of output for some images, as read back from their files."""

    def written(*images, **version):
        analysis = analyse(*images)
        outputs = pipeline.build(analysis, list(OutputKind), **version)
        paths = write_study([parsed(output) for output in outputs], tmp_path)
        return analysis.result, {o.name: dcmread(p) for o, p in zip(outputs, paths, strict=True)}

    return written


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_output_is_valid(written, study, outcome):
    earlier = [
        Issued(kind, "1.2.840.10008.5.1.4.1.1.88.34", "1.2.3", "1.2.4") for kind in OutputKind
    ]
    _, outputs = written(*OUTCOMES[outcome](study), version=2, predecessors=earlier)
    for name, output in outputs.items():
        assert validators.dciodvfy(output.filename) == [], name
        if output.Modality == "SR":
            assert validators.dsrdump(output.filename) == [], name
            assert validators.pixelmed(output.filename) == [], name
            assert "1.2.3" in str(output.PredecessorDocumentsSequence[0].to_json_dict())
        else:
            assert [each.SeriesInstanceUID for each in output.RelatedSeriesSequence] == ["1.2.4"]
        if output.Modality == "PR":
            assert validators.dcmpschk(output.filename) == [], name
        assert output.file_meta.TransferSyntaxUID == ExplicitVRLittleEndian
        assert "Version 2 replaces" in report_text(output)
        assert (output.SeriesNumber // 10, output.SeriesDescription.count(" v2")) == (902, 1)
    assert "heatmap-1" in outputs
    summary = outputs["cad_sr"].ContentSequence[2].ConceptCodeSequence[0].CodeValue
    assert summary == CAD_SUMMARY[outcome]
    assert ("gsps-1" in outputs) == (outcome in ("findings", "partial"))


def test_each_validator_notices_a_broken_report(written, study, tmp_path):
    outputs = written(study[8])[1]
    flagless, dangling, centreless = (
        changed(outputs["sr"], CompletionFlag=None),
        changed(outputs["cad_sr"]),
        changed(outputs["cad_sr"]),
    )
    del dangling.ContentSequence[1].ContentSequence[0]
    finding = centreless.ContentSequence[2].ContentSequence[-1].ContentSequence[1]
    del finding.ContentSequence[-2]
    paths = write_study([flagless, dangling, centreless], tmp_path / "broken")
    assert "CompletionFlag" in str(validators.dciodvfy(paths[0]))
    assert "target content item" in str(validators.dsrdump(paths[1])).lower()
    assert "Center" in str(validators.pixelmed(paths[2]))


def test_the_report_codes_scores_and_grades_by_breast_and_image(written, study):
    result, outputs = written(*OUTCOMES["partial"](study))
    coded = set()
    for entry in hd.sr.srread(outputs["sr"].filename).content[0].ContentSequence[5].ContentSequence:
        if entry.ValueType != "TEXT":
            about = [child.value for child in entry.get("ContentSequence", [])]
            about = [getattr(each, "meaning", None) or each[1] for each in about]
            coded.add((entry.name.value, getattr(entry.value, "value", entry.value), *about))
    (view,), grade = result.views, f"BPE_{result.bpe.level.upper()}"
    assert coded >= {
        ("BREAST_SUSPICION", round(view.score, 3), "Left"),
        ("BPE", grade),
        ("BPE", grade, "Left"),
        ("BPE", grade, "Left", "cranio-caudal", view.recombined_uid),
        ("ASSESSMENT", "NOT_ASSESSED", "Right", "cranio-caudal", study[2].SOPInstanceUID),
    }


def test_no_output_reassures_falsely(written, study, pipeline):
    _, outputs = written(*OUTCOMES["partial"](study))
    detector = pipeline.models.detector.manifest
    for name, output in outputs.items():
        text = report_text(output)
        for sentence in (
            "Research use only, not for diagnosis",
            f"{detector.name} {detector.version}",
            "Missing views: L MLO" if name != "sr" else "L MLO",
            "R MLO: no recombined image",
            "No mark does not exclude cancer",
            "calcifications and non-enhancing cancers were not assessed",
            f"sensitivity {detector.operating_point.sensitivity:.0%}",
        ):
            assert sentence in text, name
        assert "probability" not in text.lower()
        if not name.startswith("gsps"):
            assert "model-labelled" in text
            assert "INCOMPLETE" in text
            assert "Right breast: NOT ASSESSED" in text


def test_the_report_holds_exactly_the_reported_boxes(written, study):
    result, outputs = written(*study)
    content = hd.sr.srread(outputs["sr"].filename).content
    regions = [group.roi for group in content.get_planar_roi_measurement_groups()]
    in_report = {
        (region.ContentSequence[0].referenced_sop_instance_uid, *region.value[[0, 2]].round().flat)
        for region in regions
    }
    marks = {(v.recombined_uid, *np.round(mark.box)) for v in result.views for mark in v.marks}
    assert in_report == marks != set()


def test_a_healthy_breast_looks_quiet_and_a_cancer_does_not(written, study):
    outputs = written(study[2], study[8])[1]

    def reddest(capture):
        pixels = capture.pixel_array[70:660, :460].astype(int)
        return (pixels[..., 0] - pixels[..., 1]).max()

    assert reddest(outputs["heatmap-2"]) < 15 < 50 < reddest(outputs["heatmap-3"])


@pytest.mark.parametrize(("count", "expected"), [(7, 8), (16, 10)])
def test_captures_of_many_views_stay_readable_and_within_15_mb(written, study, count, expected):
    repeats = [changed(study[2], SOPInstanceUID=generate_uid()) for _ in range(count - 1)]
    captures = [o for name, o in written(*repeats, study[8])[1].items() if "heatmap" in name]
    assert len(captures) == expected
    assert sum(Path(capture.filename).stat().st_size for capture in captures) < 15e6
    assert min(capture.Columns for capture in captures) > 620
    assert captures[-1].DerivationDescription == "L CC"


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванова^Анна"),
        (["", "ISO 2022 IR 87"], "Yamada=山田"),
    ],
)
def test_the_patient_and_study_are_kept(written, study, character_set, name):
    kept = {
        "PatientName": name,
        "PatientID": "007",
        "IssuerOfPatientID": "North",
        "AccessionNumber": "A 17",
        "IssuerOfAccessionNumberSequence": [item(LocalNamespaceEntityID="RIS")],
        "StudyInstanceUID": "1.2.3",
    }
    for output in written(changed(study[8], SpecificCharacterSet=character_set, **kept))[
        1
    ].values():
        assert {keyword: output.get(keyword) for keyword in kept} == kept


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_a_sparse_and_garbled_source_still_gives_valid_outputs(written, study):
    absent = ["StudyID", "AccessionNumber", "ImagerPixelSpacing", "PatientOrientation"]
    absent += ["SeriesInstanceUID", "StudyTime", "ReferringPhysicianName"]
    source = changed(study[8], PatientSex="U", PatientBirthDate="00000000", **dict.fromkeys(absent))
    result, outputs = written(source)
    assert result.views[0].marks[0].size_mm is None
    for name, output in outputs.items():
        assert [x for x in validators.dciodvfy(output.filename) if "Error" in x] == [], name


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_headers_retagged_as_cem(written, study, shared):
    keep = ("SOPClassUID", "ImageType", "WindowCenter", "WindowWidth")
    for path in sorted((shared / "dicom-samples").glob("*.dcm")):
        real = changed(dcmread(path), **{keyword: study[8].get(keyword) for keyword in keep})
        real.file_meta = study[8].file_meta
        real = changed(real, VOILUTFunction=None, PresentationLUTShape=None, PixelData=None)
        real.set_pixel_data(study[8].pixel_array, "MONOCHROME2", 12)
        result, outputs = written(real)
        assert result.status == "complete", result.reasons
        for name, output in outputs.items():
            assert (output.PatientName, output.PatientID) == (real.PatientName, real.PatientID)
            assert [x for x in validators.dciodvfy(output.filename) if "Error" in x] == [], name
