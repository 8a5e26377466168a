"""`make demo`: a real Label Studio and SALV, with a project that is ready to label. Its files stay in .demo/."""

import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import cycle
from pathlib import Path
from xml.sax.saxutils import quoteattr

from deploy import sample_clip
from deploy.servers import SALV, Login, free_port, start_label_studio, start_salv
from salv.backend.annotate import parse_labels
from salv.backend.label_studio.api import Api
from salv.backend.settings import load_settings
from salv.core.errors import SalvError
from salv.core.video import Video

FOLDER = Path(".demo").absolute()
_COLOURS = ("#00c853", "#ff6d00", "#2979ff", "#d500f9", "#ffd600", "#ff1744")


def main() -> None:
    FOLDER.mkdir(exist_ok=True, mode=0o700)
    video, labels = _material()
    login = _login()
    # A polite request to end stops both servers, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as running:
        print("Starting Label Studio and SALV. The first start takes a minute or two.", flush=True)
        label_studio = start_label_studio(FOLDER / "label-studio", free_port(8080), login)
        running.callback(label_studio.stop)
        settings = {
            "SALV_HOME": str(FOLDER / "salv"),
            "LABEL_STUDIO_URL": label_studio.url,
            "LABEL_STUDIO_API_KEY": login.token,
        }
        (FOLDER / "env").write_text("".join(f"export {key}={shlex.quote(value)}\n" for key, value in settings.items()))
        weights = {name: str(Path(path).absolute()) for name, path in os.environ.items() if _names_weights(name, path)}
        environment = {**os.environ, **weights, **settings}
        label_studio.wait_until_healthy()
        salv = start_salv(free_port(9090), environment, FOLDER / "salv.log")
        running.callback(salv.stop)
        salv.wait_until_healthy()

        api = Api(load_settings(label_studio_url=label_studio.url, label_studio_api_key=login.token))
        project = ["--project", str(_project(api, video, labels))]
        subprocess.run([SALV, "connect", "label-studio", *project, "--url", salv.url], env=environment, check=True)
        subprocess.run([SALV, "import", video, *project], env=environment, check=True)
        if (FOLDER / "salv/weights/yolo11n.pt.unavailable").exists() and "SALV_WEIGHTS" not in weights:
            print(*(line for line in salv.log.read_text().splitlines() if "can't be fetched" in line), sep="\n")
        print(
            f"\nOpen {label_studio.url}/projects/{project[1]}/data and press 'Label All Tasks'.\n"
            f"  Email:    {login.email}\n"
            f"  Password: {login.password}\n"
            "SALV retrains after every few frames. To watch: . .demo/env; .venv/bin/salv status\n"
            "Ctrl-C stops both servers; `make demo` carries on where you left off.",
            flush=True,
        )
        while all(server.process.poll() is None for server in (label_studio, salv)):
            time.sleep(1)
        raise SalvError(f"A server has stopped. See {label_studio.log} and {salv.log}.")


def _names_weights(name: str, path: str) -> bool:
    return name in ("SALV_WEIGHTS", "SALV_CLASSIFIER_WEIGHTS") and bool(path) and Path(path).exists()


def _material() -> tuple[Path, list[str]]:
    video, labels = os.environ.get("VIDEO"), os.environ.get("LABELS")
    if video and not labels:
        raise SalvError("Say what to label too, as in: make demo VIDEO=drive.mp4 LABELS=car,person")
    path = Path(video).expanduser().absolute() if video else FOLDER / "sample.mp4"
    if not video and not path.exists():
        sample_clip.write_video(path, sample_clip.sample_frames())
    Video(path)
    return path, [label.name for label in parse_labels(labels or sample_clip.LABELS)]


def _login() -> Login:
    path = FOLDER / "login.json"
    if not path.exists():
        path.write_text(json.dumps(asdict(Login("demo@example.com", secrets.token_hex(8), secrets.token_hex(20)))))
    return Login(**json.loads(path.read_text()))


def _project(api: Api, video: Path, labels: list[str]) -> int:
    """Return the project of an earlier run with the same video and labels, or a new one."""
    description = f"{video} labelled as {', '.join(labels)}"
    for project in api.get("api/projects/", page_size=100)["results"]:
        if project["description"] == description:
            return int(project["id"])
    coloured = zip(labels, cycle(_COLOURS))
    tags = "".join(f'    <Label value={quoteattr(label)} background="{colour}"/>\n' for label, colour in coloured)
    config = (
        '<View>\n  <Image name="image" value="$image" zoomControl="true"/>\n'
        f'  <RectangleLabels name="label" toName="image" strokeWidth="3">\n{tags}  </RectangleLabels>\n</View>'
    )
    fields = {"title": f"SALV demo: {video.stem}"[:50], "description": description, "label_config": config}
    return int(api.post("api/projects/", fields)["id"])


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            main()
    except (SalvError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {error}")
