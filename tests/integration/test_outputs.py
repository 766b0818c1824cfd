from dataclasses import replace
from datetime import datetime
from pathlib import Path

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from cemnode.errors import StorageFault
from cemnode.phantom.study import write_study
from cemnode.pipeline.files import read_attributes
from cemnode.reports.identity import Edition
from cemnode.reports.kinds import SOP_CLASSES, Issued, OutputKind, WithdrawalCause
from cemnode.reports.outputs import OutputFailure, build_outputs, load_builders
from cemnode.reports.report import Report
from cemnode.reports.source import Reference, Subject
from cemnode.reports.sr import measurement_report
from cemnode.reports.withdrawal import build_rejection_note, build_withdrawal
from cemnode.reports.wording import in_brief
from cemnode.study.position import MODIFIERS
from cemnode.study.rejection import RejectionNote
from tests.support import validators
from tests.support.images import changed, item, parsed, report_text, with_modifier, with_pixels


def with_every_modifier(image):
    modifiers = [item(CodeValue=sct) for sct, *_ in MODIFIERS.values()] + [item(CodeValue="?")]
    image.ViewCodeSequence[0].ViewModifierCodeSequence = modifiers
    return image


OUTCOMES = {
    "findings": lambda study: study,
    "no findings": lambda study: study[:6],
    "partial": lambda study: [*study[3:5], changed(study[2], PixelData=None), *study[6:9]],
    "skipped": lambda study: [with_every_modifier(study[8])],
    "failed": lambda study: [changed(study[8], Laterality="R")],
}
CAD_SUMMARY = {
    "findings": "111242",
    "no findings": "111241",
    "partial": "111244",
    "skipped": "111245",
    "failed": "111245",
}
REPORTS = OutputKind.SR, OutputKind.CAD_SR
TILES = {
    "findings": "v2 ",
    "no findings": "v2 INCOMPLETE",
    "partial": "v2 INCOMPLETE",
    "skipped": "v2 NOT ANALYSED",
    "failed": "v2 NOT ANALYSED",
}


@pytest.fixture
def written(analyse, pipeline, tmp_path):
    """All kinds of output for some images, as read back from their files."""

    def written(*images, **version):
        analysis = analyse(*images)
        outputs = pipeline.build(analysis, list(OutputKind), **version)
        has_marks = any(view.marks for view in analysis.result.views)
        assert len({output.kind for output in outputs}) == (5 if has_marks else 3)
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
        assert output.SeriesNumber // 10 == 902
        assert output.SeriesDescription[:15].startswith(TILES[outcome])
    assert "heatmap-1" in outputs
    summary = outputs["cad_sr"].ContentSequence[2].ConceptCodeSequence[0].CodeValue
    assert summary == CAD_SUMMARY[outcome]
    assert ("gsps-1" in outputs) == ("seg-1" in outputs) == (outcome in ("findings", "partial"))


def test_each_validator_notices_a_broken_report(written, study, tmp_path):
    outputs = written(study[8])[1]
    flagless, dangling, centreless = (
        changed(outputs["sr"], CompletionFlag=None),
        changed(outputs["cad_sr"]),
        changed(outputs["cad_sr"]),
    )
    del dangling.ContentSequence[1].ContentSequence[0]
    finding = centreless.ContentSequence[2].ContentSequence[-1].ContentSequence[1]
    names = [each.ConceptNameCodeSequence[0].CodeMeaning for each in finding.ContentSequence]
    del finding.ContentSequence[names.index("Center")]
    paths = write_study([flagless, dangling, centreless], tmp_path / "broken")
    assert "CompletionFlag" in str(validators.dciodvfy(paths[0]))
    assert "target content item" in str(validators.dsrdump(paths[1])).lower()
    assert "Center" in str(validators.pixelmed(paths[2]))


def test_the_report_codes_scores_and_grades_by_breast_and_image(written, study):
    result, outputs = written(*OUTCOMES["partial"](study))
    coded = set()
    statements = hd.sr.srread(outputs["sr"].filename).content[0].ContentSequence[5].ContentSequence
    for statement in statements:
        for entry in statement.get("ContentSequence", []):
            about = [child.value for child in entry.get("ContentSequence", [])]
            about = [getattr(each, "meaning", None) or each[1] for each in about]
            coded.add((entry.name.value, getattr(entry.value, "value", entry.value), *about))
    (view,), grade = result.views, f"BPE_{result.bpe.level.upper()}"
    assert coded >= {
        ("EXAM_SUSPICION", round(view.score, 3)),
        ("BREAST_SUSPICION", round(view.score, 3), "Left"),
        ("LESION_COUNT", 1, "Left"),
        ("EXTENT", result.breasts["L"].extent_mm, "Left"),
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
        pixels = capture.pixel_array[170:600, :370].astype(int)
        return (pixels[..., 0] - pixels[..., 1]).max()

    assert reddest(outputs["heatmap-2"]) < 15 < 50 < reddest(outputs["heatmap-3"])


@pytest.mark.parametrize(("count", "expected"), [(7, 8), (16, 15)])
def test_captures_of_many_views_stay_readable_and_within_15_mb(written, study, count, expected):
    repeats = [
        with_pixels(study[2], np.roll(study[2].pixel_array, n, 0), SOPInstanceUID=generate_uid())
        for n in range(count - 1)
    ]
    captures = [o for name, o in written(*repeats, study[8])[1].items() if "heatmap" in name]
    assert len(captures) == expected
    assert sum(Path(capture.filename).stat().st_size for capture in captures) < 15e6
    unshrunk = written(study[2])[1]["heatmap-2"]
    assert min(capture.Columns for capture in captures) >= int(0.7 * unshrunk.Columns)
    assert captures[-1].DerivationDescription == "L CC"


def test_the_patient_and_study_are_kept(written, study):
    kept = {
        "PatientName": "Müller^Zoë",
        "PatientID": "007",
        "IssuerOfPatientID": "North",
        "AccessionNumber": "A 17",
        "IssuerOfAccessionNumberSequence": [item(LocalNamespaceEntityID="Süd")],
        "StudyInstanceUID": "1.2.3",
    }
    _, outputs = written(changed(study[8], SpecificCharacterSet="ISO_IR 100", **kept))
    for output in outputs.values():
        assert {keyword: output.get(keyword) for keyword in kept} == kept


def names_in_every_character_set():
    """The term of Specific Character Set, a name, and its bytes, which pydicom has no part in."""
    for number, codec, escape, name in (
        (100, "latin_1", b"-A", "Müller^Zoë"),
        (101, "iso8859_2", b"-B", "Wałęsa^Łucja"),
        (109, "iso8859_3", b"-C", "Ġużeppa^Ħili"),
        (110, "iso8859_4", b"-D", "Bērziņa^Līga"),
        (126, "iso8859_7", b"-F", "Ψάλτη^Ζωή"),
        (127, "iso8859_6", b"-G", "قباني^ليلى"),
        (138, "iso8859_8", b"-H", "שרון^דבורה"),
        (144, "iso8859_5", b"-L", "Иванова^Юлия"),
        (148, "iso8859_9", b"-M", "Çağlar^Şule"),
        (166, "tis_620", b"-T", "นามสกุล^ชื่อ"),
        (203, "iso8859_15", b"-b", "Œuvray^Žofie"),
        (13, "shift_jis", b")I", "ﾔﾏﾀﾞ^ﾊﾅｺ"),
        (149, "euc_kr", b"$)C", "홍^길순"),
        (58, "gb2312", b"$)A", "张^小丽"),
    ):
        if not escape.startswith(b"$"):
            yield f"ISO_IR {number}", name, name.encode(codec)
        parts = [b"\x1b" + escape + part.encode(codec) for part in name.split("^")]
        yield f"\\ISO 2022 IR {number}", name, b"^".join(parts)
    for term, codec, name in (
        ("\\ISO 2022 IR 87", "iso2022_jp", "Yamada^Hanako=山田^花子"),
        ("\\ISO 2022 IR 87\\ISO 2022 IR 159", "iso2022_jp_2", "Mori^Ogai=森^鷗外"),
        ("ISO_IR 192", "utf_8", "Nguyễn^Thị"),
        ("GB18030", "gb18030", "王^乗"),  # the last byte is a backslash
        ("GBK", "gbk", "王^乗"),
    ):
        yield term, name, name.encode(codec)


def test_names_in_every_standard_character_set_go_out_intact(analyse, pipeline, study, tmp_path):
    placeholder = b"x" * 48
    source = changed(study[2], PatientName=placeholder.decode(), SpecificCharacterSet="ISO_IR 100")
    (path,) = write_study([source], tmp_path)
    analysis = analyse(path)
    template = path.read_bytes()
    garbled = []
    for term, name, encoded in names_in_every_character_set():
        value = term.encode().ljust(32)
        content = template.replace(b"\x0a\0ISO_IR 100", b"\x20\0" + value, 1)
        path.write_bytes(content.replace(placeholder, encoded.ljust(len(placeholder))))
        (output,) = pipeline.build(analysis, [OutputKind.SR])
        if parsed(output).PatientName != name:
            garbled.append(term)
    assert garbled == []


def test_the_image_library_holds_view_modifiers(written, study):
    _, outputs = written(with_modifier(study[8], "399197002"), with_every_modifier(study[2]))
    for name in ("sr", "cad_sr"):
        modifiers = [
            entry.ConceptCodeSequence[0].CodeValue
            for element in outputs[name].iterall()
            if element.keyword == "ContentSequence"
            for entry in element.value
            if "ConceptCodeSequence" in entry
            and entry.ConceptNameCodeSequence[0].CodeValue == "111032"
        ]
        assert modifiers[0] == "399197002"
        assert sorted(modifiers[1:]) == sorted(sct for sct, *_ in MODIFIERS.values())


def test_the_image_library_holds_a_modifier_that_only_the_le_image_states(written, study):
    _, outputs = written(with_modifier(study[6], "399197002"), study[8])
    codes = [element.value for element in outputs["sr"].iterall() if element.keyword == "CodeValue"]
    assert codes.count("399197002") == 2  # for the LE image, and for the REC image


def test_every_output_mentions_lossy_compression(analyse, pipeline, study):
    analysis = analyse(study[2], study[8])
    exact = pipeline.build(analysis, list(OutputKind))
    assert {output.kind for output in exact} == set(OutputKind)
    assert not any("Lossy" in report_text(parsed(output)) for output in exact)

    right, left = analysis.result.views
    views = right, left.model_copy(update={"lossy": True})
    result = analysis.result.model_copy(update={"views": views})
    outputs = pipeline.build(replace(analysis, result=result), list(OutputKind))
    for before, output in zip(exact, outputs, strict=True):
        text = report_text(parsed(output))
        assert "Lossy compression" in text
        assert "L CC. It can change scores" in text
        if output.kind is OutputKind.HEATMAP:
            assert parsed(output).Rows > parsed(before).Rows  # by a line at the foot
    assert any(line.startswith("Lossy compression: L CC.") for line in in_brief(result))


def test_a_tile_never_reads_as_its_whole_view(written, study):
    _, outputs = written(changed(study[2], PartialView="YES"), study[5], study[8], study[11])
    for name in ("sr", "cad_sr", "heatmap-1"):
        assert "INCOMPLETE" in outputs[name].SeriesDescription
        assert "R CC (partial view)" in report_text(outputs[name])


@pytest.fixture
def report(analyse, pipeline, study):
    analysis = analyse(study[6], study[8])
    files = {file.header.uid: file for file in reversed(analysis.files)}
    return Report(
        analysis.result,
        analysis.views,
        version=1,
        predecessors=(),
        heatmap_megabytes=15,
        models=pipeline.models,
        sources={uid: file.header for uid, file in files.items()},
        subject=study[8],
        read_attributes=lambda uid: read_attributes(files[uid].path),
    )


def test_reports_quote_a_model_in_any_script_however_often_they_are_built(report):
    name = "Детектор 乳房"
    detector = report.models.detector
    renamed = replace(detector, manifest=detector.manifest.model_copy(update={"name": name}))
    report = replace(report, models=replace(report.models, detector=renamed))
    for output in [*build_outputs(report, REPORTS, print), *build_outputs(report, REPORTS, print)]:
        texts = [element.value for element in parsed(output).iterall() if element.VR == "UT"]
        assert name in texts
        assert any(f"detector {name} " in text for text in texts)


def failing_with(error):
    def build(report):
        yield from measurement_report.build(report)
        raise error

    return build


@pytest.mark.parametrize("broken", OutputKind)
def test_a_kind_that_fails_is_reported_and_costs_no_other(report, monkeypatch, caplog, broken):
    monkeypatch.setitem(load_builders(), broken, failing_with(ValueError("Doe^Jane")))
    failures = []
    outputs = list(build_outputs(report, list(OutputKind), failures.append))
    assert {output.kind for output in outputs} == set(OutputKind) - {broken}
    assert failures == [OutputFailure(broken, "an internal error occurred (ValueError)")]
    assert f"lacks its {broken} output" in caplog.text


def test_a_passing_fault_or_the_loss_of_every_kind_is_raised(report, monkeypatch):
    monkeypatch.setitem(load_builders(), OutputKind.GSPS, failing_with(StorageFault()))
    with pytest.raises(StorageFault):
        list(build_outputs(report, list(OutputKind), print))
    monkeypatch.setitem(load_builders(), OutputKind.SR, failing_with(KeyError()))
    with pytest.raises(KeyError):
        list(build_outputs(report, [OutputKind.SR], print))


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


def test_a_withdrawal_and_its_note_are_valid_and_say_so(study, tmp_path):
    source = changed(study[8], SpecificCharacterSet="ISO_IR 192", PatientName="Wałęsa^Żaneta")
    source.IssuerOfAccessionNumberSequence = [item(LocalNamespaceEntityID="RIS")]
    images = [Reference(source.SeriesInstanceUID, source.SOPClassUID, source.SOPInstanceUID)]
    stored = Subject.of(source, images).model_dump_json()
    subject = Subject.model_validate_json(stored)
    earlier = [
        Issued(kind, SOP_CLASSES[kind], f"1.2.{n}", "1.3") for n, kind in enumerate(OutputKind)
    ]
    edition = Edition("1.2", subject.as_dataset(), 2, "WITHDRAWN", earlier, datetime.now())
    outputs = list(
        build_withdrawal(edition, WithdrawalCause.IMAGES, subject.images, list(OutputKind))
    )
    outputs.append(build_rejection_note(replace(edition, state=""), earlier))
    datasets = list(map(parsed, outputs))
    assert [each.Modality for each in datasets] == ["SR", "OT", "SR", "KO"]
    for dataset, path in zip(datasets, write_study(datasets, tmp_path), strict=True):
        assert validators.dciodvfy(path) == [], dataset.SeriesDescription
        assert dataset.PatientName == "Wałęsa^Żaneta"
        assert dataset.IssuerOfAccessionNumberSequence[0].LocalNamespaceEntityID == "RIS"
        if dataset.Modality != "OT":
            assert validators.dsrdump(path) == []
            assert validators.pixelmed(path) == []
    for dataset in datasets[:3]:
        assert "v2 WITHDRAWN" in dataset.SeriesDescription
        assert "Both breasts: NOT ASSESSED" in report_text(dataset)
    assert RejectionNote.from_dataset(datasets[3]).uids == {e.sop_instance_uid for e in earlier}
