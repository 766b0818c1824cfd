"""`cemnode orthanc` and the routing script, against Orthanc."""

from datetime import date
from pathlib import Path

from cemnode.cli.main import main
from cemnode.phantom.study import write_study
from tests.support.images import changed, note_on
from tests.support.peers import free_port, orthanc, storescu, wait_for

SCRIPT = Path(__file__).parents[2] / "conf" / "orthanc-routing.lua"


def of_study(number, day, *images):
    uids = {"StudyInstanceUID": f"1.{number}", "SeriesInstanceUID": f"2.{number}", "StudyDate": day}
    return [
        changed(each, SOPInstanceUID=f"3.{number}.{n}", **uids) for n, each in enumerate(images)
    ]


def plain(image):
    return changed(image, ImageType="ORIGINAL\\PRIMARY\\")


def test_the_script_forwards_cem_images_and_rejection_notes_once_and_nothing_else(
    start, study, tmp_path
):
    node = start(
        with_pacs=False, sources=[{"ae_title": "PACS"}], destinations={"rejection_notes": True}
    )
    with orthanc(
        tmp_path, node.pacs_port, node.port, LuaScripts=[str(SCRIPT)], DicomAssociationCloseDelay=0
    ) as pacs:
        paths = write_study([plain(study[0]), *study[1:]], tmp_path / "study")
        assert storescu(node.pacs_port, paths, called="PACS").returncode == 0
        wait_for(lambda: node.trail(study[0]).count("sent") == 6)
        wait_for(lambda: all(job["State"] == "Success" for job in pacs("/jobs?expand")))
        assert len(pacs("/instances")) == 12 + 6
        assert [action for action in node.trail(study[0]) if "received" in action] == [
            "received"
        ] * 11

        notes = [note_on(study[2], title="113000"), note_on(*study)]
        assert storescu(node.pacs_port, write_study(notes, tmp_path), called="PACS").returncode == 0
        wait_for(lambda: node.trail(study[0]).count("sent") == 6 + 3)
        wait_for(lambda: all(job["State"] == "Success" for job in pacs("/jobs?expand")))
        assert sum("received" in action for action in node.trail(study[0])) == 11 + 1
        names = [
            each["MainDicomTags"].get("SeriesDescription", "") for each in pacs("/series?expand")
        ]
        assert sum("v2 WITHDRAWN" in name for name in names) == 2


def test_a_silent_backfill_fills_the_evaluation_and_writes_nothing_until_asked(
    start, study, tmp_path, capsys
):
    earlier_result = changed(plain(study[0]), Manufacturer="cemnode", Modality="OT")
    images = of_study(1, "20250101", study[6], study[8], earlier_result)
    images += of_study(2, f"{date.today():%Y%m%d}", study[8])
    pacs_port = free_port()
    tables = {"sources": [{"ae_title": "PACS"}], "evaluation": {}}

    def run(*options):
        words = "backfill", "--from", "2025-01-01", "--spare-gigabytes", 0, *options
        assert main(node.arguments("orthanc", *words)) == 0, capsys.readouterr()
        return capsys.readouterr().out

    with orthanc(tmp_path, pacs_port, 1, DicomModalities={}) as pacs:
        storescu(pacs_port, write_study(images, tmp_path / "archive"), called="PACS")
        node = start(600, False, pacs_port, orthanc={"url": pacs.url}, **tables)
        main(node.arguments("orthanc", "register"))
        day = "--to", "2025-01-01"
        assert "1 done before" in run(*day)
        assert "1 incomplete" in run(*day, "--silent")
        assert len(node.data.exams.open("1.1").crops) == 2
        assert "1 done before" in run(*day, "--silent")
        node.data.retention.expire(0, True)
        assert "1 incomplete" in run(*day, "--silent", "--again")
        assert "studies: none" in run("--silent", "--from", date.today())
        assert len(pacs("/instances")) == len(images)

        assert "1 incomplete" in run(*day, "--again")
        assert len(pacs("/instances")) == len(images) + 3
        assert node.data.exams.open("1.1").exam.version == 1
        node.data.retention.expire(0, True)
        assert main(node.arguments("studies", "withdraw", "1.1")) == 0
        assert "1 done before" in run(*day, "--again")


def test_register_and_backfill_that_resumes(start, study, tmp_path, capsys):
    images = of_study(1, "20250101", study[8], plain(study[0])) + of_study(
        2, "20250102", study[2], study[8]
    )
    images += of_study(3, "20250102", plain(study[0])) + of_study(4, "20250301", study[8])
    pacs_port = free_port()

    def run(*words, status=0):
        assert main(node.arguments("orthanc", *words)) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    with orthanc(tmp_path, pacs_port, 1, DicomModalities={}) as pacs:
        storescu(pacs_port, write_study(images, tmp_path / "archive"), called="PACS")
        node = start(
            600, False, pacs_port, sources=[{"ae_title": "PACS"}], orthanc={"url": pacs.url}
        )
        january = "backfill", "--from", "2025-01-01", "--to", "20250131", "--spare-gigabytes"
        assert "orthanc register" in run(*january, 0, status=2)
        assert "Its echo reaches the node" in run("register")
        assert "2 to send" in run(*january, 0, "--dry-run")
        assert "for live studies" in run(*january, 1e9, status=2)

        node.send(images[2])  # as if an earlier run had been cut off here
        assert "2 incomplete" in run(*january, 0)
        assert (
            node.trail(images[0]).count("received"),
            node.trail(images[2]).count("received"),
        ) == (1, 2)
        assert len(pacs("/instances")) == len(images) + 3 + 4
        node.data.retention.delete("1.1", "me")
        assert "2 done before" in run(*january, 0)
        node.data.patients.erase(images[0].PatientID, "me")
        assert "2 of erased patients" in run(*january, 0)
        assert node.study(images[-1]) is None
    assert "cannot reach Orthanc" in run("register", status=2)
