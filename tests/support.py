import os
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from deploy.servers import SALV
from salv.backend.settings import load_settings

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
STAND_IN = SHARED / "models/yolo11n-standin.pt"
needs_shared = pytest.mark.skipif(not STAND_IN.exists(), reason="needs the real footage and weights in ../shared")


def environment(**settings):
    """Keep the developer's own SALV and servers out of the tests."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("SALV_", "LABEL_STUDIO_", "CVAT_"))
    }
    return inherited | {name: str(value) for name, value in settings.items()}


def settings_of(variables):
    return load_settings(**{name.removeprefix("SALV_").lower(): str(value) for name, value in variables.items()})


def run_salv(settings, *words, succeeds=True):
    done = subprocess.run(
        [SALV, *map(str, words)], env=environment(**settings), capture_output=True, text=True, timeout=300
    )
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    return output


def eventually(probe, timeout=180):
    """Return the probe's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.25)
    return result


@contextmanager
def web_server(answer):
    """Serve `answer(path)`, a status, headers and a body, on loopback. Yields the address and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers))
            status, headers, body = answer(self.path)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
