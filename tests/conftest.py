import pytest
from hypothesis import settings

from salv.core.progress import no_progress
from salv.detectors.weights import find_resnet
from salv.workflows.base_model import Base
from tests import scenes
from tests.postgres import Postgres, find_programs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs every test that needs Label Studio, so that it starts once."""
    for item in items:
        if "studio" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("studio"))
    # Its accounts stay, and would lengthen the queue of every later project.
    items.sort(key=lambda item: item.name.startswith("test_twenty_annotators"))


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    return scenes.train_small_detector(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def local_settings(tmp_path_factory, weights):
    return {"SALV_HOME": tmp_path_factory.mktemp("home"), "SALV_WEIGHTS": weights}


@pytest.fixture(scope="session")
def base(local_settings, weights):
    found = Base(local_settings["SALV_HOME"], weights, None)
    found.model(no_progress)
    return found


@pytest.fixture(scope="session")
def resnet(local_settings):
    return find_resnet(None, local_settings["SALV_HOME"] / "weights") or pytest.skip(
        "needs ResNet18 from huggingface.co"
    )


@pytest.fixture(scope="session")
def backbone(base, resnet):
    return base.backbone(no_progress)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres(find_programs() or pytest.skip("needs PostgreSQL's server programs"))
    yield server
    server.remove()


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return scenes.write_clip(tmp_path_factory.mktemp("clip") / "straße 1.mp4")
