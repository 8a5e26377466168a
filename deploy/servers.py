"""Starting Label Studio and SALV on loopback, for the demo and the tests."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

LABEL_STUDIO = Path(__file__).parents[1] / ".venv-label-studio/bin/label-studio"
SALV = Path(sys.executable).with_name("salv")
# Label Studio's first start builds its database, which takes about a minute on two cores.
_START_TIMEOUT_S = 300


@dataclass(frozen=True)
class Login:
    email: str
    password: str
    token: str


def _spawn(command: Sequence[str | Path], environment: Mapping[str, str], log: Path) -> "subprocess.Popen[bytes]":
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=log.parent
        )


class Server:
    """A child process that answers `/health`. Its output goes to `log`."""

    def __init__(self, command: Sequence[str | Path], port: int, environment: Mapping[str, str], log: Path) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.log = log
        self._spawn = partial(_spawn, command, environment, log)
        self.start()

    def start(self) -> None:
        self.process = self._spawn()

    def wait_until_healthy(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if httpx.get(f"{self.url}/health", follow_redirects=True, trust_env=False).is_success:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.3)
        self.stop()
        raise RuntimeError(f"{self.url} did not start. {self.log} ends:\n{self.log.read_text()[-2000:]}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def free_port(preferred: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        return free_port()


def start_label_studio(folder: Path, port: int, login: Login, **settings: str) -> Server:
    """Start it with telemetry off, and allowed to call a backend on this machine."""
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("LABEL_STUDIO_")},
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "ML_BLOCK_LOCAL_IP": "false",
        "SSRF_PROTECTION_ENABLED": "false",
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
        "LABEL_STUDIO_USERNAME": login.email,
        "LABEL_STUDIO_PASSWORD": login.password,
        "LABEL_STUDIO_USER_TOKEN": login.token,
        **settings,
    }
    options = ["--no-browser", "--internal-host", "127.0.0.1", "--port", str(port), "--enable-legacy-api-token"]
    return Server([LABEL_STUDIO, "start", *options], port, environment, folder / "server.log")


def start_salv(port: int, environment: Mapping[str, str], log: Path) -> Server:
    return Server([SALV, "serve", "--port", str(port)], port, environment, log)


def start_worker(environment: Mapping[str, str], log: Path, *options: str) -> "subprocess.Popen[bytes]":
    return _spawn([SALV, "worker", *options], environment, log)
