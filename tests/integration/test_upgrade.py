"""Data folders that the releases 0.2.0 (revision 0001) and 0.3.1 (0002) wrote open whole.

The archives hold their rows and files, but for the pixels, which the phantom supplies again:

    1.1  four views, delivered
    1.2  one view, delivered and deleted (0002 only)
    1.3  versions 1 and 2, both unsent
    1.4  delivered under patient P4, then sent again under P5 and held (0002 only)
"""

import json
import time
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest
from alembic import command
from alembic.config import Config
from pydicom import dcmread
from sqlalchemy import MetaData

from cemnode.config import NodeSettings
from cemnode.store.sql.database import Database
from cemnode.store.sql.tables import Request
from tests.support.images import changed, note_on
from tests.support.simulation import SimulatedNode, simulated_pipeline

SUPPORT = Path(__file__).parents[1] / "support"
TIMES = ("last_received_at", "waiting_since", "created_at", "next_attempt_at", "failing_since")


def migrate(connection, folder, revision):
    config = Config(attributes={"connection": connection, "folder": folder})
    config.set_main_option("script_location", "cemnode.store.sql:migrations")
    command.upgrade(config, revision)


def restore(revision, folder, database, study, age):
    with ZipFile(SUPPORT / f"data-folder-{revision}.zip") as archive:
        rows = json.loads(archive.read("rows.json"))
        archive.extractall(folder, set(archive.namelist()) - {"rows.json"})
    for path in folder.glob("images/*/*"):
        image = dcmread(path)
        image["PixelData"] = study[image.InstanceNumber]["PixelData"]
        image.save_as(path)
    shift = time.time() - age - max(row["last_received_at"] for row in rows["studies"])
    settings = NodeSettings(data_dir=folder, **database)
    with closing(Database(settings)) as stored, stored.writer.begin() as connection:
        migrate(connection, folder, revision)
        (schema := MetaData()).reflect(connection)
        for table in schema.sorted_tables:
            for row in rows.get(table.name, []):
                moved = {key: row[key] + shift for key in TIMES if row.get(key)}
                connection.execute(table.insert().values(row | moved))
            if database and rows.get(table.name):
                sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                connection.exec_driver_sql(f"SELECT setval({sequence}, max(id)) FROM {table.name}")
    return rows


@pytest.fixture
def upgraded(tmp_path, study):
    nodes = []

    def upgraded(revision, database=(), age=0):
        rows = restore(revision, tmp_path, dict(database), study, age)
        nodes.append(SimulatedNode(tmp_path, simulated_pipeline(), database))
        return nodes[0], rows

    yield upgraded
    nodes[0].close()


def image_of(study, number, index, **attributes):
    uids = {"StudyInstanceUID": f"1.{number}", "SOPInstanceUID": f"1.{number}.{index}"}
    return changed(study[index], **uids | {"PatientID": f"P{number}"} | attributes)


def arrived(node):
    node.settle()
    objects = node.destinations["pacs"].objects
    said = sorted({(each.patient_id, each.version, each.is_withdrawal) for each in objects})
    objects.clear()
    return said


def check_common_studies(node, rows, study):
    assert arrived(node) == [("P3", 2, False)]
    detail = node.data.catalogue.detail
    assert [detail(uid).state for uid in ("1.1", "1.3")] == ["complete", "incomplete"]
    issued = json.loads(rows["versions"][0]["result"])
    assert detail("1.1").result.breasts["L"].score == issued["breasts"]["L"]["score"]

    # Other models now run, on a late image and on a copy with another window.
    node.receive(image_of(study, 1, 6), image_of(study, 1, 8, WindowCenter=2200))
    assert arrived(node) == []
    assert detail("1.1").result.breasts["L"].score == issued["breasts"]["L"]["score"]
    node.receive(image_of(study, 3, 2))
    assert arrived(node) == [("P3", 3, False)]
    node.receive(note_on(*(image_of(study, 1, index) for index in (2, 5, 6, 8, 11))))
    assert arrived(node) == [("P1", 2, True)]
    assert [each.study.uid for each in node.data.patients.holdings("P3")] == ["1.3"]


def test_revision_0001(upgraded, study):
    node, rows = upgraded("0001")
    check_common_studies(node, rows, study)
    assert node.data.retention.expire(0, including_older_releases=False) == 0
    assert node.data.retention.expire(0, including_older_releases=True) == 2


def test_revision_0002(upgraded, study, database):
    node, rows = upgraded("0002", database)
    check_common_studies(node, rows, study)
    node.receive(image_of(study, 2, 8))
    assert arrived(node) == []
    node.receive(image_of(study, 2, 11))
    assert arrived(node) == [("P2", 2, False)]

    held = node.data.catalogue.detail("1.4")
    assert [copy.differing["Patient ID"] for copy in held.disputes[0]] == ["P4", "P5"]
    node.data.disputes.resolve("1.4", "later", "me", held.shown)
    assert arrived(node) == [("P4", 2, True), ("P5", 3, False)]


@pytest.mark.parametrize("revision", ["0002", "0003"])
def test_an_upgraded_node_keeps_an_exam_of_an_older_study(tmp_path, study, database, revision):
    restore("0002", tmp_path, database, study, age=0)
    settings = NodeSettings(data_dir=tmp_path, **database)
    with closing(Database(settings)) as stored, stored.writer.begin() as connection:
        migrate(connection, tmp_path, revision)
    with closing(SimulatedNode(tmp_path, simulated_pipeline(), database, evaluation={})) as node:
        node.data.studies.request("1.1", Request.NOW, "me")
        assert arrived(node) == [("P3", 2, False)]
        kept = node.data.exams.open("1.1")
        assert (kept.exam.patient_id, len(kept.views)) == ("P1", 4)


def test_results_that_waited_for_over_a_day_are_held(upgraded):
    node, _ = upgraded("0002", age=2 * 86_400)
    assert arrived(node) == []
    assert node.data.catalogue.detail("1.3").state == "held"
    node.data.outbox.resend("1.3", node.config, "pacs", "me")
    assert arrived(node) == [("P3", 2, False)]
