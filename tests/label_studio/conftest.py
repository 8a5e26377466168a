import pytest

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
def image_server():
    """Serves scene N as /N.jpg. It answers enough of S3's protocol to stand for a bucket too."""

    def answer(path):
        name = path.split("?")[0].rsplit("/", 1)[-1]
        if not name.endswith(".jpg"):
            return 200, {}, EMPTY_BUCKET
        if not name[:-4].isdecimal():
            return 404, {}, b""
        return 200, {"Content-Type": "image/jpeg"}, encode_jpeg(scenes.scene(int(name[:-4]))[0])

    with web_server(answer) as (address, _):
        yield address


@pytest.fixture(scope="session")
def backend(tmp_path_factory, studio, admin, weights, image_server):
    """One service for all projects, with a password and a personal access token."""
    service = Backend(
        SALV_HOME=tmp_path_factory.mktemp("service"),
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

    def make(*labels, **options):
        made.append(Project(admin, backend, config_of(*labels, **options)))
        return made[-1]

    yield make
    # Otherwise the service would go on polling them, and training them after a pause.
    for project in made:
        if row := project.stored():
            backend.store.update(row.id, active=False)
