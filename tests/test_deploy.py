import io
import json
import re
import shutil
import ssl
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest

from deploy.fetch_weights import fetch_weights
from salv.backend import DEFAULT_PORT
from salv.backend.cvat.api import Api as CvatApi
from salv.backend.downloads import Downloader, Sink
from salv.backend.label_studio.api import Api as LabelStudioApi
from salv.backend.settings import load_settings
from salv.core.errors import SalvError
from salv.detectors import weights
from tests.support import ROOT, environment

DEPLOY = ROOT / "deploy"
SECRETS = dict.fromkeys(
    ["SALV_PASSWORD", "SALV_POSTGRES_PASSWORD", "LABEL_STUDIO_API_KEY", "CVAT_ACCESS_TOKEN"], "p@ss/w:rd"
)
VARIABLES = SECRETS | {
    "LABEL_STUDIO_URL": "http://label-studio:8080",
    "LABEL_STUDIO_VERSION": "1.23.2",
    "LABEL_STUDIO_DATA": "/srv/label-studio",
    "CVAT_URL": "http://cvat-server:8080",
    "CVAT_VERSION": "v2.54.1",
    "SMOKESCREEN_OPTS": "--allow-address=192.0.2.7",
}


def test_the_image_names_the_weights_that_its_build_fetches():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert f"SALV_WEIGHTS=/opt/salv/weights/{weights.DEFAULT_NAME}" in dockerfile
    assert f"SALV_CLASSIFIER_WEIGHTS=/opt/salv/weights/{weights.RESNET_NAME}" in dockerfile
    assert f"EXPOSE {DEFAULT_PORT}" in dockerfile


def test_the_build_context_holds_every_package():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {f"!{package.split('.')[1]}" for package in packages} <= set((ROOT / ".dockerignore").read_text().split())


@pytest.mark.parametrize(
    ("present", "complaint"),
    [
        ([weights.RESNET_NAME], f"save it as .*{weights.DEFAULT_NAME}"),
        ([weights.DEFAULT_NAME], f"save it as .*{weights.RESNET_NAME}"),
        ([weights.DEFAULT_NAME, weights.RESNET_NAME], "can't be read as an Ultralytics checkpoint"),
    ],
    ids=["no detector", "no ResNet18", "damaged files"],
)
def test_the_build_fails_without_both_weights(tmp_path, monkeypatch, present, complaint):
    def offline():
        raise SalvError("no network")

    monkeypatch.setattr(weights, "_download_default", offline)
    monkeypatch.setattr(weights, "_download_resnet", offline)
    for name in present:
        (tmp_path / name).write_text("damaged")
    with pytest.raises(SalvError, match=complaint):
        fetch_weights(tmp_path)


@pytest.fixture(scope="module")
def compose():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    pytest.skip("needs `docker compose` or `docker-compose`")


def configure(compose, *names, without=None):
    files = [f"--file={DEPLOY / 'compose' / name}.yml" for name in names]
    variables = {name: value for name, value in VARIABLES.items() if name != without}
    command = [*compose, "--env-file=/dev/null", "--profile=gpu", *files, "config", "--format=json"]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True)


def services_of(compose, *names):
    done = configure(compose, *names)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("names", ["label-studio", "cvat", "postgres", "label-studio postgres", "cvat postgres"])
def test_compose_services_are_bounded_and_on_loopback(compose, names):
    for name, service in services_of(compose, *names.split()).items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        if not name.startswith("cvat_"):
            assert service["mem_limit"] and service["restart"] == "unless-stopped"


@pytest.mark.parametrize("name", ["label-studio", "cvat", "postgres"])
def test_compose_has_no_default_secret(compose, name):
    text = (DEPLOY / f"compose/{name}.yml").read_text()
    assert not re.search(rf"\$\{{({'|'.join(SECRETS)}):?-[^}}]", text)
    for secret in re.findall(rf"\$\{{({'|'.join(SECRETS)}):\?", text):
        done = configure(compose, name, without=secret)
        assert done.returncode and secret in done.stderr
    assert "${SALV_PASSWORD:?" in text


def test_label_studio_may_call_salv(compose):
    services = services_of(compose, "label-studio", "postgres")
    studio = services["label-studio"]
    assert studio["environment"] == {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}
    assert "salv" in studio["networks"]
    assert services["salv"]["networks"]["salv"]["aliases"] == ["salv.internal"]


def test_cvat_may_call_salv_and_keeps_its_other_exceptions(compose):
    services = services_of(compose, "cvat", "postgres")
    place = services["salv"]["networks"]["salv"]
    assert place["aliases"] == ["salv.internal"]
    allowed = [f"--allow-address={place['ipv4_address']}:{DEFAULT_PORT}", VARIABLES["SMOKESCREEN_OPTS"]]
    for name in ("cvat_server", "cvat_worker_webhooks"):
        assert services[name]["environment"]["SMOKESCREEN_OPTS"].split() == allowed
        assert "salv" in services[name]["networks"]


@pytest.mark.parametrize("host", ["label-studio", "cvat"])
def test_workers_share_the_settings_of_the_service_and_can_be_scaled(compose, host):
    services = services_of(compose, host, "postgres")
    for worker in (services["salv-worker"], services["salv-gpu-worker"]):
        assert worker["environment"] == services["salv"]["environment"]
        assert worker["volumes"] == services["salv"]["volumes"]
        assert worker["healthcheck"] == {"disable": True}
        assert not {"ports", "container_name"} & worker.keys() and not worker["networks"]["salv"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_takes_every_line_of_the_unit(tmp_path):
    unit = tmp_path / "salv.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/salv/bin/salv", shutil.which("true")))
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    # A line that it does not know is only a warning.
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


@pytest.fixture(scope="module")
def private_host(tmp_path_factory):
    """Yield an HTTPS address on loopback, and the certificate of the authority that vouches for it."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("authority")
    (folder / "openssl.cnf").write_text(
        "[req]\ndistinguished_name = req\n"
        "[ca]\nbasicConstraints = critical,CA:true\nkeyUsage = keyCertSign\nsubjectKeyIdentifier = hash\n"
        "[host]\nsubjectAltName = IP:127.0.0.1\nauthorityKeyIdentifier = keyid\n"
    )
    request = "req -config openssl.cnf -newkey rsa:2048 -nodes"
    for words in (
        f"{request} -x509 -subj /CN=authority -extensions ca -keyout ca.key -out ca.pem",
        f"{request} -subj /CN=host -keyout host.key -out host.csr",
        "x509 -req -in host.csr -CA ca.pem -CAkey ca.key -set_serial 2 -sha256 -out host.pem"
        " -extfile openssl.cnf -extensions host",
    ):
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"id": 1}')

        def log_message(self, *arguments):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "host.pem", folder / "host.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", folder / "ca.pem"
        server.shutdown()


def ask_label_studio(url):
    return LabelStudioApi(load_settings(label_studio_url=url, label_studio_api_key="0")).get("api/current-user/whoami")


def ask_cvat(url):
    return CvatApi(load_settings(cvat_url=url, cvat_access_token="0")).get("users/self")


def download(url):
    file = io.BytesIO()
    Downloader([urlsplit(url).netloc]).get(httpx.URL(url), Sink(file, 100, 10))
    return json.loads(file.getvalue())


@pytest.mark.parametrize("ask", [ask_label_studio, ask_cvat, download])
def test_a_private_authority_is_trusted_only_through_ssl_cert_file(private_host, monkeypatch, ask):
    url, authority = private_host
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(SalvError, match=r"(?i)certificate"):
        ask(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert ask(url) == {"id": 1}
