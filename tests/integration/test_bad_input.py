import json

import cv2
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.encaps import encapsulate, generate_frames

from cemnode.analysis.results import StudyResult
from cemnode.cli.main import main
from cemnode.errors import UnreadableObject
from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.phantom.study import write_study
from cemnode.pipeline.files import ImageFile
from cemnode.reports.kinds import OutputKind
from tests.support.images import REC, as_jpeg_2000, changed, parsed, report_text, with_pixels
from tests.support.peers import dcmtk


def cut_stream(image, folder, tool, ending=b""):
    (plain,) = write_study([image], folder)
    dcmtk(tool, plain, folder / "coded.dcm")
    image = dcmread(folder / "coded.dcm")
    stream = next(generate_frames(image.PixelData, number_of_frames=1))
    image.PixelData = encapsulate([stream[: len(stream) // 4 * 2] + ending])
    return image


def cut_file(image, folder, share):
    (path,) = write_study([image], folder)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    return path


def noise(image):
    return np.random.default_rng(0).integers(1950, 2300, image.pixel_array.shape, np.uint16)


DAMAGE = {
    "truncated file": (lambda i, f: cut_file(i, f, 0.6), "truncated"),
    "no pixels": (lambda i, f: changed(i, PixelData=None), "no pixel data"),
    "cut JPEG": (lambda i, f: cut_stream(i, f, "dcmcjpeg"), "truncated"),
    "cut and closed JPEG": (lambda i, f: cut_stream(i, f, "dcmcjpeg", b"\xff\xd9"), "truncated"),
    "cut JPEG-LS": (lambda i, f: cut_stream(i, f, "dcmcjpls", b"\xff\xd9"), "cannot be decoded"),
    "cut RLE": (lambda i, f: cut_stream(i, f, "dcmcrle"), "cannot be decoded"),
    "other size in the stream": (
        lambda i, f: changed(as_jpeg_2000(i), Rows=500),
        "cannot be decoded",
    ),
    "wrong columns": (lambda i, f: changed(i, Columns=500), "longer than"),
    "huge": (lambda i, f: changed(as_jpeg_2000(i), Rows=65535, Columns=65535), "limit"),
    "black": (lambda i, f: with_pixels(i, i.pixel_array * 0), "blank"),
    "grey": (lambda i, f: with_pixels(i, i.pixel_array * 0 + 2048), "blank"),
    "noise": (lambda i, f: with_pixels(i, noise(i)), "no breast outline"),
    "flat": (lambda i, f: with_pixels(i, np.minimum(i.pixel_array, 1950)), "flat"),
    "saturated": (
        lambda i, f: with_pixels(i, np.minimum(i.pixel_array * 4 - 5700, 2300)),
        "saturated",
    ),
    "inverted": (lambda i, f: changed(i, PhotometricInterpretation="MONOCHROME1"), "inverted"),
    "offset without a window": (
        lambda i, f: changed(i, WindowCenter=None, WindowWidth=None),
        "no window",
    ),
    "inverted on black": (
        lambda i, f: with_pixels(
            i, np.where(i.pixel_array > 1900, 4310 - i.pixel_array, 1900).astype(np.uint16)
        ),
        "inverted",
    ),
    "zero window": (lambda i, f: changed(i, WindowWidth=0), "window is not valid"),
    "conflicting laterality": (lambda i, f: changed(i, Laterality="R"), "conflicting laterality"),
}


def test_a_low_energy_image_tagged_as_recombined_is_not_assessed(analyse, study):
    result = analyse(changed(study[9], ImageType=study[8].ImageType), study[2]).result
    assert (result.status, list(result.breasts)) == ("partial", ["R"])
    assert "looks like a low-energy image" in result.reasons[0]


def test_real_low_energy_pictures_are_refused_and_their_recombined_ones_not(analyse, shared):
    for path in (shared / "cdd-cesm-full-size").rglob("*_L_?M_*.jpg"):
        picture = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        result = analyse(mammogram(picture, REC, Exposure("Test", "L", "MLO"))).result
        assert result.status == ("failed" if "_DM_" in path.name else "complete"), path.name


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_image_gives_its_reason_and_spoils_nothing_else(analyse, study, tmp_path, name):
    damage, reason = DAMAGE[name]
    bad = damage(study[8], tmp_path)
    result = analyse(study[2], bad).result
    assert (result.status, list(result.breasts)) == ("partial", ["R"])
    assert [view.label for view in result.views] == ["R CC"]
    assert reason in result.reasons[0]
    assert analyse(bad).result.status == "failed"


def test_a_reason_has_a_code_and_results_stored_without_one_still_open(analyse, study):
    stored = json.loads(analyse(study[2], study[6]).result.model_dump_json())
    assert stored["not_assessed"][0].pop("code") == "no_recombined"
    del stored["views"][0]["lossy"]
    (omitted,) = StudyResult.model_validate(stored).not_assessed
    assert (omitted.reason, omitted.code) == ("no recombined image was received", None)


def test_no_cut_of_a_file_is_ever_analysed(pipeline, study, tmp_path):
    (path,) = write_study([study[8]], tmp_path)
    whole, read = path.read_bytes(), 0
    for length in [*range(0, 1600, 23), len(whole) - 2]:
        path.write_bytes(whole[:length])
        try:
            file = ImageFile.read(path)
        except UnreadableObject:
            continue
        read += 1
        assert pipeline.analyse([file]).result.status == "failed"
    assert read > 10


def test_a_header_of_countless_items_is_refused(study, tmp_path):
    (path,) = write_study([changed(study[8], PixelData=None)], tmp_path)
    sequence, empty_item = b"\x51\x20\x10\x00SQ\0\0" + b"\xff" * 4, b"\xfe\xff\x00\xe0" + bytes(4)
    path.write_bytes(path.read_bytes() + sequence + empty_item * 1_000_000)
    with pytest.raises(UnreadableObject, match="past the limit"):
        ImageFile.read(path)


def test_a_failed_study_reads_as_not_analysed(analyse, pipeline, study):
    analysis = analyse(changed(study[8], PixelData=None))
    assert (analysis.result.bpe, analysis.result.breasts) == (None, {})
    outputs = pipeline.build(analysis, list(OutputKind))
    assert [output.kind for output in outputs] == ["sr", "heatmap", "cad_sr"]
    for output in outputs:
        assert "NOT ANALYSED" in report_text(parsed(output))
        assert "breast: no mark" not in report_text(parsed(output))


def test_a_whole_copy_mends_a_truncated_one_but_other_pixels_are_refused(analyse, study, tmp_path):
    assert analyse(cut_file(study[8], tmp_path, 0.5), study[8]).result.status == "complete"
    assert analyse(as_jpeg_2000(study[8]), study[8]).result.status == "complete"
    other = changed(study[8], PixelData=study[11].PixelData)
    assert "one SOP Instance UID" in analyse(study[8], other).result.reasons[0]


def test_analyze_goes_on_past_bad_files_and_studies(study, tmp_path, capsys):
    def of_study(uid, *images):
        write_study(
            [changed(image, StudyInstanceUID=uid) for image in images], tmp_path / "in" / uid
        )

    of_study("1.1", study[2], changed(study[8], PatientID="somebody else"))
    of_study("1.2", changed(study[0], ImageType="ORIGINAL\\PRIMARY\\"))
    of_study("1.3", study[8])
    (tmp_path / "in" / "notes.txt").write_text("not DICOM")

    assert main(["analyze", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 1
    assert "notes.txt" in capsys.readouterr().err
    outcomes = {
        folder.name: (
            json.loads((folder / "result.json").read_text())["status"],
            len(list(folder.glob("*.dcm"))),
        )
        for folder in (tmp_path / "out").glob("1.*")
    }
    assert outcomes == {"1.1": ("failed", 0), "1.2": ("skipped", 0), "1.3": ("complete", 3)}


def test_real_mammograms_are_skipped_with_a_reason(analyse, pipeline, shared):
    paths = sorted((shared / "dicom-samples").glob("*.dcm"))
    assert len(paths) == 4
    for path in paths:
        analysis = analyse(path)
        assert analysis.result.status == "skipped"
        assert "no CEM image" in analysis.result.reasons[0]
        assert not pipeline.build(analysis, list(OutputKind))


def test_a_late_le_image_shows_a_reported_view_to_be_a_spot_view(simulated, study):
    simulated.receive(study[8])
    simulated.settle()
    simulated.receive(changed(study[6], PaddleDescription="7.5CM SPOT"))
    simulated.settle()
    first, *_, last = simulated.destinations["pacs"].reports
    assert (first.version, last.version) == (1, 2)
    assert "L CC (spot compression): the models were not trained" in last.text
