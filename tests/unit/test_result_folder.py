import pytest

from cemnode.analysis.results import NotAssessed, Status, StudyResult
from cemnode.phantom.study import write_study
from cemnode.pipeline.result_folder import STAMP_FILE, ForeignFile, ResultFolder
from cemnode.reports.kinds import OutputKind
from cemnode.reports.outputs import encode_outputs
from tests.support.images import REC, tiny

GAP = NotAssessed(label="L CC", laterality="L", view="CC", uid="1.1", reason="it is blank")
FAILED = StudyResult(study_instance_uid="1", status=Status.FAILED, reasons=())
WITH_GAP = FAILED.model_copy(update={"not_assessed": (GAP,)})


@pytest.mark.parametrize(("result", "stamp"), [(WITH_GAP, "a" * 64), (WITH_GAP, ""), (FAILED, "")])
@pytest.mark.parametrize("name", ["sr.dcm", "gsps.dcm", "gsps-1.dcm"])
def test_a_nodes_output_that_the_site_keeps_is_not_deleted(tmp_path, result, stamp, name):
    (path,) = write_study([tiny(REC, Manufacturer="cemnode")], tmp_path)
    kept = path.rename(tmp_path / name)
    for _ in range(2):
        ResultFolder(tmp_path).write(result, [], stamp)
    assert kept.exists()


@pytest.mark.parametrize("is_listed", [True, False])
def test_outputs_of_an_unfinished_result_are_replaced_and_never_resumed(tmp_path, is_listed):
    folder = ResultFolder(tmp_path)
    folder.write(WITH_GAP, list(encode_outputs(OutputKind.SR, [tiny(REC)])))
    assert folder.finished("a" * 64) is None
    if not is_listed:
        (tmp_path / STAMP_FILE).unlink()
    folder.write(FAILED, [])
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


def test_a_file_in_the_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "1").write_text("the site's own")
    with pytest.raises(ForeignFile):
        ResultFolder(tmp_path / "1").write(FAILED, [])
