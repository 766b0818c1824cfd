import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cemnode.config import NodeSettings
from cemnode.errors import CemnodeError
from cemnode.store.data_folder import open_store
from cemnode.store.leases import Leases
from cemnode.store.sql import schema
from cemnode.store.sql.tables import Base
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
