import http.client
import io
import os

import httpx
import psutil
import pytest
from dbos import DBOSClient
from PIL import Image
from starlette.applications import Starlette
from starlette.testclient import TestClient

from deploy.servers import free_port, start_salv
from salv.backend import downloads
from salv.backend.downloads import Downloader, Sink, is_public
from salv.backend.label_studio.api import Api
from salv.backend.label_studio.media import Media
from salv.backend.settings import load_settings
from salv.backend.web.guard import Guard
from salv.core.errors import SalvError
from salv.core.images import encode_jpeg
from tests import scenes
from tests.label_studio.studio import config_of, video_config_of
from tests.support import environment, eventually, run_salv, settings_of, web_server

JPEG = encode_jpeg(scenes.scene(0)[0])
CONFIG = config_of("car")


def download(allowed_hosts, url):
    sink = Sink(io.BytesIO(), 2**20, 60)
    Downloader(allowed_hosts).get(url, sink)
    return sink.file.getvalue()


def image(path):
    return 200, {}, JPEG


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.1.2.3", "169.254.0.1", "100.64.0.1", "::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"],
)
def test_addresses_that_count_as_private(address):
    assert not is_public(address)
    assert is_public("93.184.216.34")


def test_a_private_host_is_fetched_from_only_if_allowed():
    with web_server(image) as (address, requests):
        url = httpx.URL(f"http://user:secret@{address}/a.jpg?signature=secret")
        with pytest.raises(SalvError, match=f"add {address} to SALV_ALLOWED_HOSTS") as refusal:
            download(["127.0.0.1:1"], url)
        assert "secret" not in str(refusal.value)
        assert requests == []
        assert download([address], url) == JPEG


def test_a_redirect_is_checked_too():
    with (
        web_server(image) as (inner, requests),
        web_server(lambda path: (302, {"Location": f"http://{inner}/"}, b"")) as (outer, _),
        pytest.raises(SalvError, match="private address"),
    ):
        download([outer], httpx.URL(f"http://{outer}/"))
    assert requests == []


def test_a_public_host_is_reached_at_the_checked_address_under_its_own_name(monkeypatch):
    monkeypatch.setattr(downloads, "is_public", lambda address: True)
    with web_server(image) as (address, requests):
        name = address.replace("127.0.0.1", "localhost")
        assert download([], httpx.URL(f"http://{name}/a.jpg")) == JPEG
    assert requests[0][1]["Host"] == name


def test_the_token_goes_only_to_label_studios_media():
    with web_server(image) as (other, to_other):

        def label_studio(path):
            return (303, {"Location": f"http://{other}/signed"}, b"") if "resolve" in path else image(path)

        with web_server(label_studio) as (own, to_own):
            settings = load_settings(
                label_studio_url=f"http://{own}", label_studio_api_key="t0ken", allowed_hosts=other
            )
            media = Media(settings, Api(settings))
            for location in ["/data/upload/1/a.jpg", "s3://bucket/a.jpg", f"http://{other}/a.jpg"]:
                assert media.image(1, location).shape == (240, 320, 3)
            for location in [
                "/api/projects/1/next",
                "/data/upload/../../api/x",
                "/data/upload/%2e%2e/x",
                f"http://{own}/api/x",
            ]:
                with pytest.raises(SalvError):
                    media.image(1, location)
    assert [headers["Authorization"] for _, headers in to_own] == ["Token t0ken"] * 2
    assert [headers["Authorization"] for _, headers in to_other] == [None] * 2


def test_an_address_other_than_loopback_needs_a_password(local_settings):
    assert "SALV_PASSWORD" in run_salv(local_settings, "serve", "--host", "0.0.0.0", succeeds=False)


@pytest.fixture(scope="module")
def guarded(local_settings, base):
    log = local_settings["SALV_HOME"] / "guarded.log"
    server = start_salv(free_port(), environment(**local_settings, SALV_PASSWORD="open:sesame"), log)
    server.wait_until_healthy()
    with httpx.Client(base_url=server.url, auth=("anyone", "open:sesame"), timeout=60) as client:
        yield client
    server.stop()


@pytest.mark.parametrize(
    "path", ["/setup", "/predict", "/webhook", "/versions", "/", "/metrics", "/api/status", "/status.js"]
)
@pytest.mark.parametrize("auth", [None, ("salv", "wrong")])
def test_everything_but_health_needs_the_password(guarded, path, auth):
    assert guarded.post(path, json={}, auth=auth).status_code == 401
    assert guarded.get(path, auth=auth).status_code == 401
    assert guarded.get("/health", auth=auth).status_code == 200


def test_web_pages_and_vast_requests_are_refused(guarded):
    assert guarded.post("/webhook", json={"action": "X"}, headers={"Origin": "null"}).status_code == 403
    connection = http.client.HTTPConnection(guarded.base_url.netloc.decode())
    authorization = guarded.get("/versions").request.headers["Authorization"]
    connection.request("POST", "/predict", headers={"Authorization": authorization, "Content-Length": str(2**40)})
    assert connection.getresponse().status == 413


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"project": "1"}, "schema"),
        ({"project": "../1", "schema": CONFIG}, "project"),
        ({"project": "1", "schema": "<View/>"}, "Label"),
    ],
)
def test_a_bad_request_is_explained_without_its_token(guarded, body, message):
    reply = guarded.post("/setup", json={**body, "access_token": "t0ken"})
    assert reply.status_code == 422
    assert message in reply.text
    assert "t0ken" not in reply.text


def test_a_second_service_on_one_home_is_refused(guarded, local_settings):
    assert "Another SALV" in run_salv(local_settings, "serve", "--port", free_port(), succeeds=False)


@pytest.mark.parametrize(
    ("password", "path", "headers", "status"),
    [
        (None, "/api/x", {"Origin": "http://localhost:9090"}, 404),
        (None, "/api/x", {"Origin": "http://localhost:8080"}, 403),
        (None, "/api/x", {"Origin": "null"}, 403),
        (None, "/api/x", {"Origin": "http://localhost:9090", "Sec-Fetch-Site": "same-site"}, 403),
        (None, "/predict", {"Origin": "http://localhost:9090"}, 403),
        (None, "/api/x", {"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        (None, "/", {"Host": "localhost.example"}, 403),
        (None, "/setup", {"Host": "host.docker.internal:9090"}, 404),
        (None, "/api/x", {"Content-Length": str(2**20 + 1)}, 413),
        ("secret", "/api/x", {"Origin": "https://salv.example", "Sec-Fetch-Site": "same-origin"}, 404),
        ("secret", "/api/x", {"Origin": "https://other.example"}, 403),
    ],
)
def test_only_salvs_own_page_may_press_its_buttons(password, path, headers, status):
    client = TestClient(Guard(Starlette(), password, "/cvat/webhook/"), "http://localhost:9090")
    assert client.post(path, headers=headers, auth=("", password or "")).status_code == status


def test_a_secret_that_a_server_repeats_is_not_shown(local_settings):
    def repeating(path):
        return 400, {"Content-Type": "application/json"}, b'{"detail": "Token 0123456789abcdef is odd"}'

    with web_server(repeating) as (address, _):
        settings = {"LABEL_STUDIO_URL": f"http://{address}", "LABEL_STUDIO_API_KEY": "0123456789abcdef"}
        for words in (["connect", "label-studio"], ["doctor"]):
            assert "Token … is odd" in run_salv(local_settings | settings, *words, "--project", 1, succeeds=False)
    refusal = run_salv({"SALV_DATABASE_URL": "postgresql://salv:se@cret@db/salv"}, "status", succeeds=False)
    assert "%40" in refusal and "cret" not in refusal


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_job_that_someone_stored_as_a_pickle_runs_no_code(guarded, local_settings, tmp_path):
    client = DBOSClient(system_database_url=settings_of(local_settings).jobs_database)
    options = {"workflow_name": "job", "queue_name": "quick-anyone", "app_version": "2"}
    job = client.enqueue(options, Trap(tmp_path / "ran"), 1)
    log = local_settings["SALV_HOME"] / "guarded.log"
    eventually(lambda: (tmp_path / "ran").exists() or "does not load" in log.read_text(), 30)
    client.delete_workflow(job.workflow_id)
    client.destroy()
    assert not (tmp_path / "ran").exists()


def vast_png(side=40_000):
    """A small file that would decode to 4.8 GB."""
    Image.new("1", (side, side)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_DATA"), reason="caps another process's memory, as Linux can")
def test_what_is_past_the_limits_is_refused_under_a_memory_cap(local_settings, base, tmp_path):
    bomb = vast_png()

    def files(path):
        return 200, {"Content-Length": 2**40} if "endless" in path else {}, bomb if "bomb" in path else JPEG

    with web_server(files) as (address, _):
        settings = local_settings | {"SALV_HOME": tmp_path, "SALV_ALLOWED_HOSTS": address}
        (tmp_path / "compiled").symlink_to(local_settings["SALV_HOME"] / "compiled")
        server = start_salv(free_port(), environment(**settings), tmp_path / "log")
        try:
            server.wait_until_healthy()
            client = httpx.Client(base_url=server.url, timeout=20, trust_env=False)

            def predict(name, config=CONFIG, project=1):
                task = {"id": 1, "data": dict.fromkeys(("image", "video"), f"http://{address}/{name}")}
                return client.post("/predict", json={"project": project, "label_config": config, "tasks": [task]})

            assert predict("fine.jpg").json()["results"] != [[]]
            service = psutil.Process(server.process.pid)
            # Threads reserve their stacks under this limit too.
            service.rlimit(psutil.RLIMIT_DATA, (service.memory_info().data + 600 * 2**20,) * 2)
            replies = [predict(name) for name in ("bomb.png", "endless.jpg")]
            replies += [predict(name, video_config_of("car"), 2) for name in ("bomb.mp4", "endless.mp4")]
            assert [reply.json() for reply in replies] == [{"results": [[]]}] * 4
            deep = client.post("/predict", content="[" * 10**6, headers={"Content-Type": "application/json"})
            assert deep.status_code in (400, 422)
            assert predict("fine.jpg").json()["results"] != [[]]
        finally:
            server.stop()
    log = server.log.read_text()
    assert all(words in log for words in ("150,000,000 pixels", "256 MiB", "32,768 MiB")), log
    assert log.count("The video of task 1 can't be read") == 2 and "Traceback" not in log, log
