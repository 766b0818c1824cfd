"""Studies are found as people type, whatever the sender wrote."""

from functools import partial

import pytest
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, literal, select

from cemnode.store.sql.schema import migrate
from cemnode.store.sql.search import fits, is_in, search_text


@pytest.fixture(scope="module")
def finds():
    engine = create_engine("sqlite://")
    with engine.connect() as connection:

        def finds(words, name="", day="20240305"):
            has_word = partial(is_in, literal(search_text([name, "00-12/3", day])))
            return connection.scalar(select(fits(words, has_word, literal(day), literal("1.2.3"))))

        yield finds
    engine.dispose()


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Wang^XiaoDong=王^小明", "王小明|王 小明|王^小明|小明|wang xiao"),
        ("MÜLLER^Zoë", "Muller|mueller|müller, zoe|Mu\u0308ller|\uff2d\uff35\uff2c"),
        ("MUELLER", "Müller"),
        ("O'BRIEN^Mary-Ann", "obrien|o\u2019brien|o\u02bcbrien|O Brien|maryann|mary - ann"),
        ("ﾔﾏﾀﾞ^ｷｮｳｺ", "ヤマダ|やまだきょうこ|ﾔﾏﾀﾞ|キヨウコ"),
        ("ヤマダ^ハナコ", "ﾔﾏﾀﾞ ﾊﾅｺ|やまだ\u3000はなこ"),
        ("Διονύσιος", "ΔΙΟΝΥΣΙΟΣ|διονυσ"),
        ("Ёлкина", "ЕЛКИНА"),
        ("홍^길동", "홍길동"),
        ("Y\u0131lmaz^İpek", "YILMAZ ipek"),
        ("Sørensen^Åse", "sorensen ase|soerensen aase"),
        ("Wałęsa=Strauß=Đặng", "walesa strauss dang"),
        ("van der Berg", "vanderberg|der berg"),
        ("", "00-12/3|00123|123|1.2.3|\u0661\u0662\u0663"),
        ("", "05.03.2024|5.3.24|5/3/2024|03/05/2024|2024-03-05|2024/3/5|20240305|2024年3月5日"),
        ("", "2024-03|03.2024|2024|5 March 2024|Mar 5, 2024|05-MAR-2024"),
    ],
)
def test_each_way_of_typing_finds_it(finds, name, typed):
    assert [words for words in typed.split("|") if not finds(words, name)] == []


@pytest.mark.parametrize(
    "typed", ["ann", "%", "h_ffman", "03.05.2024", "2024-04", "nora smith", "기"]
)
def test_what_is_not_there_finds_nothing(finds, typed):
    assert not finds(typed, "HOFFMAN^NORA=김")


@given(
    st.text(st.characters(categories=["L", "N", "P", "Zs"], exclude_characters="\0"), max_size=12)
)
def test_a_name_finds_itself_in_either_letter_case(finds, name):
    if search_text([name]):
        assert finds(name, name)
        assert finds(name.upper(), name.lower())


def test_an_upgrade_renews_what_finds_the_stored_studies(tmp_path):
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection, "folder": tmp_path})
        config.set_main_option("script_location", "cemnode.store.sql:migrations")
        command.upgrade(config, "0002")
        connection.exec_driver_sql(
            "INSERT INTO studies (uid, waiting, revision, last_received_at, patient_name)"
            " VALUES ('1', 0, 1, 0, 'MÜLLER=王^小明')"
        )
        migrate(connection, tmp_path)
        stored = connection.exec_driver_sql("SELECT search_text FROM studies").scalar()
    engine.dispose()
    assert stored == "muller mueller 王小明"
