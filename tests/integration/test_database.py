import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import OperationalError

from cemnode.config import NodeSettings
from cemnode.console.monitoring import why_not_ready
from cemnode.errors import CemnodeError
from cemnode.store.data_folder import existing_store, open_store
from cemnode.store.leases import Leases
from cemnode.store.opening import check_store
from cemnode.store.sql import schema
from cemnode.store.sql.tables import Base
from tests.support.images import REC, tiny
from tests.support.postgresql import new_database


def test_the_migrations_give_the_tables(tmp_path, database):
    settings = NodeSettings(data_dir=tmp_path, **database)
    with open_store(settings) as data, data.database.writer.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert schema.is_current(connection)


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


def test_a_command_without_the_nodes_database_url_changes_nothing(tmp_path, postgresql_port):
    shared = NodeSettings(data_dir=tmp_path, database_url=new_database(postgresql_port))
    with open_store(shared, serving=True):
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for attempt in (existing_store, open_store):
        with (
            pytest.raises(CemnodeError, match="database_url"),
            attempt(NodeSettings(data_dir=tmp_path)),
        ):
            pass
    with pytest.raises(CemnodeError, match="database_url"):
        check_store(NodeSettings(data_dir=tmp_path))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_nothing_is_acknowledged_or_left_on_disk_once_the_sqlite_file_is_gone(simulated, study):
    simulated.receive(study[8])
    (simulated.config.node.data_dir / "cemnode.sqlite").unlink()
    with pytest.raises(OperationalError, match="was deleted or replaced"):
        simulated.receive(study[11])
    assert len(list(simulated.data.images.spool.names())) == 1
    assert "database" in why_not_ready(simulated.config, simulated.data)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_every_name_is_refused(tmp_path, postgresql_port, encoding):
    url = new_database(postgresql_port, f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    settings = NodeSettings(data_dir=tmp_path, database_url=url)
    with pytest.raises(CemnodeError, match=f"encoding is {encoding}"):
        check_store(settings)
    with pytest.raises(CemnodeError, match=f"encoding is {encoding}"), open_store(settings):
        pass


def test_check_refuses_an_old_sqlite_and_a_newer_database(tmp_path, monkeypatch):
    settings = NodeSettings(data_dir=tmp_path)
    with open_store(settings) as data, data.database.write() as session:
        session.connection().exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    names = set(tmp_path.iterdir())
    with pytest.raises(CemnodeError, match="newer release"):
        check_store(settings)
    assert set(tmp_path.iterdir()) == names
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(CemnodeError, match=r"needs 3\.35 or later"):
        check_store(settings)


def test_studies_that_only_wait_hide_no_complete_one(simulated, study, monkeypatch):
    waiting = simulated.data.studies.waiting
    monkeypatch.setattr(type(simulated.data.studies), "waiting", lambda *_: waiting(2))
    for number in range(6):
        kind = {"ImageType": "ORIGINAL"} if number % 2 else {}
        simulated.receive(tiny(REC, StudyInstanceUID=f"1.{number}", **kind))
    simulated.receive(*study[2::3])
    for _ in range(2):
        simulated.analyse(is_quiet=False)
    assert simulated.data.studies.find(study[0].StudyInstanceUID).status == "complete"


def test_a_clock_that_was_set_back_delays_no_retry(simulated, study, monkeypatch):
    simulated.destinations["pacs"].is_up = False
    simulated.receive(study[8])
    simulated.settle()
    assert simulated.data.outbox.due("pacs") == []
    earlier = time.time() - 3600
    monkeypatch.setattr(time, "time", lambda: earlier)
    assert simulated.data.outbox.seconds_until_due("pacs") == 0
    assert len(simulated.data.outbox.due("pacs")) == 2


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
