import shutil
import time

import pytest
from playwright.sync_api import sync_playwright

from deploy.servers import LABEL_STUDIO, free_port, start_label_studio
from salv.core.images import encode_jpeg
from tests import scenes
from tests.label_studio.studio import ADMIN, Backend, Person, Project, config_of
from tests.support import web_server

EMPTY_BUCKET = b"<ListBucketResult><KeyCount>1</KeyCount><Contents><Key>0.jpg</Key></Contents></ListBucketResult>"


@pytest.fixture(scope="session")
def studio_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("label-studio")


@pytest.fixture(scope="session")
def studio(studio_folder):
    assert LABEL_STUDIO.exists(), "`make test` installs Label Studio"
    local_files = {"LOCAL_FILES_SERVING_ENABLED": "true", "LOCAL_FILES_DOCUMENT_ROOT": str(studio_folder)}
    server = start_label_studio(studio_folder / "data", free_port(), ADMIN, **local_files)
    server.wait_until_healthy()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def admin(studio):
    return Person(studio.url, ADMIN.email)


@pytest.fixture(scope="session")
def colleague(studio):
    return Person(studio.url, "colleague@example.com", new=True)


@pytest.fixture(scope="session")
def slow_files():
    """By path, the seconds that `image_server` takes to answer, and what it then sends."""
    return {}


@pytest.fixture(scope="session")
def image_server(slow_files):
    """Serves scene N as /N.jpg. It answers enough of S3's protocol to stand for a bucket too."""

    def answer(path):
        if path in slow_files:
            time.sleep(slow_files[path][0])
            return 200, {}, slow_files[path][1]
        name = path.split("?")[0].rsplit("/", 1)[-1]
        if not name.endswith(".jpg"):
            return 200, {}, EMPTY_BUCKET
        if not name[:-4].isdecimal():
            return 404, {}, b""
        return 200, {"Content-Type": "image/jpeg"}, encode_jpeg(scenes.scene(int(name[:-4]))[0])

    with web_server(answer) as (address, _):
        yield address


@pytest.fixture(scope="session")
def backend(tmp_path_factory, studio, admin, weights, image_server, local_settings, base):
    """One service for all projects, with a password and a personal access token."""
    home = tmp_path_factory.mktemp("service")
    (home / "compiled").symlink_to(local_settings["SALV_HOME"] / "compiled")
    service = Backend(
        SALV_HOME=home,
        SALV_WEIGHTS=weights,
        SALV_PASSWORD="open sesame",
        SALV_ALLOWED_HOSTS=image_server,
        LABEL_STUDIO_URL=studio.url,
        LABEL_STUDIO_API_KEY=admin("POST", "/api/token/")["token"],
    )
    service.start()
    yield service
    service.server.stop()
    assert "Traceback" not in service.server.log.read_text(), service.server.log.read_text()


@pytest.fixture
def new_project(admin, backend):
    made = []

    def make(*labels, config=None, **options):
        made.append(Project(admin, backend, config or config_of(*labels, **options)))
        return made[-1]

    yield make
    # Otherwise the service would go on polling them, and training them after a pause.
    for project in made:
        if row := project.stored():
            backend.store.update(row.id, active=False)


@pytest.fixture
def page(studio, tmp_path):
    installed = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed)
        page = browser.new_page(base_url=studio.url, viewport={"width": 1280, "height": 800})
        page.set_default_timeout(60_000)
        page.route(lambda url: url.startswith("http") and not url.startswith(studio.url), lambda route: route.abort())
        page.goto("/user/login/")
        page.fill("#email", ADMIN.email)
        page.fill("#password", ADMIN.password)
        page.click("button[type=submit]")
        yield page
        page.screenshot(path=tmp_path / "last.png")
        browser.close()
