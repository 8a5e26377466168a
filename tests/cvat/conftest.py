"""These tests run against a fake CVAT, or against a real one when CVAT_URL and an admin's CVAT_ACCESS_TOKEN are set."""

import os

import pytest

from benchmarks.cvat_site import Site
from salv.backend.cvat import observing, work, writing
from tests.cvat.fake import ADMIN_TOKEN, FakeCvat
from tests.cvat.fake_server import serving
from tests.cvat.team import Team


@pytest.fixture(scope="session")
def fake():
    return None if os.environ.get("CVAT_URL") else FakeCvat()


@pytest.fixture(scope="session")
def site(fake):
    if fake:
        with serving(fake) as url:
            yield Site(url, ADMIN_TOKEN)
    else:
        made = Site(os.environ["CVAT_URL"], os.environ["CVAT_ACCESS_TOKEN"])
        yield made
        made.remove()


@pytest.fixture(scope="session")
def bot(site):
    return site.account("maintainer")


@pytest.fixture(scope="session")
def person(site):
    return site.account("maintainer")


@pytest.fixture
def team(site, bot, person, tmp_path, weights, local_settings, base, monkeypatch):
    """SALV's work is done in the test's own process, and never waits for a quiet moment."""
    for module, name in [
        (work, "QUIET_S"),
        (work, "CLOSING_S"),
        (writing, "PAUSE_BEFORE_ASKING_S"),
        (observing, "IN_FLIGHT_S"),
    ]:
        monkeypatch.setattr(module, name, 0)
    home = tmp_path / "home"
    home.mkdir()
    for shared in ("compiled", "weights"):
        (local_settings["SALV_HOME"] / shared).mkdir(exist_ok=True)
        (home / shared).symlink_to(local_settings["SALV_HOME"] / shared)
    return Team(site, bot, person, home, weights)
