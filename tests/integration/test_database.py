import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from cemnode.config import NodeSettings
from cemnode.errors import CemnodeError
from cemnode.reports.kinds import OutputKind
from cemnode.store import schema
from cemnode.store.data_folder import open_store
from cemnode.store.leases import Leases
from cemnode.store.spool import Spool
from cemnode.store.tables import Base
from tests.support.nodes import reports
from tests.support.postgresql import new_database


def test_the_migrations_give_the_tables(tmp_path, database):
    settings = NodeSettings(data_dir=tmp_path, **database)
    with open_store(settings) as data, data.database.writer.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert schema.is_current(connection)


def store_as_revision_0001(folder, image, result, report):
    """One analysed image, whose report has not been delivered."""
    folder.mkdir()
    engine = create_engine(f"sqlite:///{folder}/cemnode.sqlite")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "cemnode.store:migrations")
        command.upgrade(config, "0001")
    engine.dispose()
    names = Spool(folder / "images").write([image])
    names += Spool(folder / "outputs").write([report.content])
    text, uids = result.model_dump_json(), list(vars(report.identity).values())
    rows = {
        "studies": (1, result.study_instance_uid, False, 1, 1000.0, "complete", text),
        "images": (1, 1, result.views[0].recombined_uid, names[0], "MODALITY", 1000.0),
        "versions": (1, 1, 1, "a fingerprint", text, 1001.0),
        "outputs": (1, 1, *uids, names[1]),
        "deliveries": (1, 1, "pacs", "pending", 7, 9e9, "no answer"),
    }
    with closing(sqlite3.connect(folder / "cemnode.sqlite")) as connection, connection:
        for table, row in rows.items():
            connection.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)


def test_a_data_folder_of_revision_0001_opens_whole(start, analyse, pipeline, study, tmp_path):
    analysis = analyse(study[8])
    (report,) = pipeline.build(analysis, [OutputKind.SR])
    image = analysis.files[0].path.read_bytes()
    store_as_revision_0001(tmp_path / "data", image, analysis.result, report)

    node = start(0.2)
    assert [each.SOPInstanceUID for each in node.settled()] == [report.identity.sop_instance_uid]
    assert node.result(study[8]) == analysis.result
    assert node.study(study[8]).patient_id == study[8].PatientID
    assert node.data.retention.expire(0, including_older_releases=False) == 0

    node.send(study[8], study[6])
    assert len(node.settled()) == 1
    node.send(study[11])
    assert " v2 " in reports(node.settled())[-1].SeriesDescription
    assert node.data.retention.expire(0, including_older_releases=True) == 1


def test_a_data_folder_with_sqlite_serves_one_node(tmp_path):
    settings = NodeSettings(data_dir=tmp_path)
    with open_store(settings, serving=True), open_store(settings):
        second = open_store(settings, serving=True)
        with pytest.raises(CemnodeError, match="another node"), second:
            pass


def test_a_folder_and_a_database_that_do_not_belong_together_are_refused(tmp_path, postgresql_port):
    def open_and_store(folder, url):
        with open_store(NodeSettings(data_dir=tmp_path / folder, database_url=url)) as data:
            data.images.spool.write([b"an image"])

    url = new_database(postgresql_port)
    open_and_store("shared", url)
    with pytest.raises(CemnodeError, match="not this database's data folder"):
        open_and_store("unmounted", url)
    for other in (None, new_database(postgresql_port)):
        with pytest.raises(CemnodeError, match="belongs to another database"):
            open_and_store("shared", other)


def test_a_lease_has_one_holder_until_it_is_given_up_or_lapses(tmp_path, database, monkeypatch):
    with open_store(NodeSettings(data_dir=tmp_path, **database)) as data:

        def is_free():
            with Leases(data.database).taking("job") as taken:
                return taken

        with data.leases.taking("job"):
            assert not is_free()
        assert is_free()
        with data.leases.taking("job"):
            monkeypatch.setattr("cemnode.store.leases.LEASE_SECONDS", -1)
            data.leases.renew()
            assert is_free()
