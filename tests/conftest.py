import os
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import settings

from cemnode.config import Config
from cemnode.evaluation.pseudonyms import user_secret_file
from cemnode.phantom.study import simulate_study, write_study
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import open_pipeline
from tests.support.images import SMALL
from tests.support.nodes import started
from tests.support.postgresql import new_database, postgresql
from tests.support.simulation import SimulatedNode, simulated_pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_user_secret(tmp_path_factory):
    """A fixed secret in place of the user's, so that patients are dealt into the same folds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        user_secret_file().parent.mkdir()
        user_secret_file().write_text("0" * 64)
        yield


@pytest.fixture(scope="session")
def shared():
    if not (folder := os.environ.get("CEMNODE_TEST_DATA")):
        pytest.skip("CEMNODE_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def pipeline():
    with open_pipeline(Config()) as pipeline:
        yield pipeline


@pytest.fixture(scope="session")
def _small_study():
    return simulate_study(SMALL)


@pytest.fixture
def study(_small_study):
    """LE, HE and REC of R CC, R MLO, L CC and L MLO, in that order, with a cancer on the left."""
    return deepcopy(_small_study)


@pytest.fixture
def analyse(pipeline, tmp_path_factory):
    """Analyse data sets or files as one study."""

    def analyse(*images):
        paths = [image for image in images if isinstance(image, Path)]
        datasets = [image for image in images if not isinstance(image, Path)]
        paths += write_study(datasets, tmp_path_factory.mktemp("study"))
        return pipeline.analyse([ImageFile.read(path) for path in paths])

    return analyse


@pytest.fixture
def start(tmp_path):
    """Start a node in this process, and unless told otherwise a PACS for it."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            started(tmp_path, *arguments, **options)
        )


@pytest.fixture
def simulated(tmp_path):
    """A node that the test steps by hand, and that marks every phantom image."""
    with closing(SimulatedNode(tmp_path / "data", simulated_pipeline())) as node:
        yield node


@pytest.fixture(scope="session")
def postgresql_port():
    with postgresql() as port:
        yield port


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def database(request):
    """The keys of `[node]` that choose each kind of database."""
    if request.param == "SQLite":
        return {}
    return {"database_url": new_database(request.getfixturevalue("postgresql_port"))}
