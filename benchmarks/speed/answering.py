"""`/predict`, beside Label Studio's own YOLO backend. Both get the same requests, and media from Label Studio."""

import os
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import quoteattr

import httpx
import numpy as np

from benchmarks.speed.timing import Inputs, Row, Timed, peers_environment, run
from deploy.servers import SALV, Login, Server, free_port, start_label_studio, start_salv
from salv.backend.label_studio.api import Api
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.video_results import read_regions
from salv.backend.label_studio.writes import upload
from salv.backend.remote import Json, seconds
from salv.backend.settings import load_settings
from salv.core.boxes import Boxes
from salv.core.images import encode_jpeg
from salv.core.video import Video
from salv.corpus.regions import corners_of
from salv.tracking.keyframes import boxes_on
from salv.workflows.threshold import USUAL_DETECTOR_SCORE

_PEER = "Label Studio's YOLO backend"
_FOR_IMAGES = (
    '<View><Image name="i" value="$image"/><RectangleLabels name="r" toName="i">{labels}</RectangleLabels></View>'
)
_FOR_VIDEO = (
    '<View><Labels name="l" toName="v">{labels}</Labels>'
    '<Video name="v" value="$video" frameRate="{rate}"/><VideoRectangle name="b" toName="v"/></View>'
)
_IMAGES, _WARMING = 30, 3
_LOGIN = Login("bench@example.com", "a bench password", "0123456789abcdef" * 2)
# The peer loads all of these when it starts.
_PEERS_WEIGHTS = ("yolov8m", "yolov8n", "yolov8n-cls", "yolov8n-obb", "yolov8n-pose", "yolov8n-seg")


def rows(inputs: Inputs, peer: Path, peers_python: Path) -> Iterator[Row]:
    scratch, clip = inputs.scratch, inputs.clip
    with ExitStack() as running:

        def started(server: Server) -> Server:
            running.callback(server.stop)
            server.wait_until_healthy()
            return server

        studio = started(start_label_studio(scratch / "label-studio", free_port(), _LOGIN))
        shared = {"LABEL_STUDIO_URL": studio.url, "LABEL_STUDIO_API_KEY": _LOGIN.token}
        own = shared | {"SALV_HOME": str(scratch / "home"), "SALV_WEIGHTS": str(inputs.weights)}
        salv = started(start_salv(free_port(), os.environ | own, scratch / "salv.log"))
        theirs = started(_start_peer(inputs, peer, peers_python, shared))
        api = Api(load_settings(label_studio_url=studio.url, label_studio_api_key=_LOGIN.token))
        labels = "".join(f"<Label value={quoteattr(name)}/>" for name in clip.labels)
        for_images = _FOR_IMAGES.format(labels=labels)

        def timed(server: Server, project: Json) -> Timed:
            tasks = next(api.tasks(project["id"]))[: _IMAGES + _WARMING]
            answers = {task["data"]["frame"]: _predict(server, project, task) for task in tasks}
            took = statistics.median([own for own, _ in answers.values()][_WARMING:])
            return Timed(took, clip.map50({number: _boxes(result) for number, (_, result) in answers.items()}))

        project = api.post("api/projects/", {"title": "images", "label_config": for_images})
        frames = clip.read(np.linspace(0, clip.length - 1, _IMAGES + _WARMING).round().astype(int).tolist())
        addresses = upload(api, project["id"], {f"{number:06d}.jpg": encode_jpeg(pixels) for number, pixels in frames})
        data = [{"image": address, "frame": int(name[:6])} for name, address in addresses.items()]
        api.post(f"api/projects/{project['id']}/import", data)
        yield Row("`/predict`, a new image", _PEER, timed(theirs, project), timed(salv, project), 3)

        project = api.post("api/projects/", {"title": "queue", "label_config": for_images})
        options = [f"--{name.removeprefix('SALV_').lower().replace('_', '-')}={value}" for name, value in own.items()]
        run(SALV, "connect", "label-studio", "--project", project["id"], "--url", salv.url, *options)
        run(SALV, "import", inputs.video, "--project", project["id"], *options)
        yield Row("`/predict`, the next in the queue", _PEER, timed(theirs, project), timed(salv, project), 10)

        config = _FOR_VIDEO.format(labels=labels, rate=clip.length / Video(inputs.video).times[-1])
        project = api.post("api/projects/", {"title": "video", "label_config": config})
        api.post(f"api/projects/{project['id']}/import", files={"video.mp4": ("video.mp4", inputs.video.read_bytes())})
        [task] = next(api.tasks(project["id"]))
        task["data"] = {"video": next(iter(task["data"].values()))}
        api.patch(f"api/tasks/{task['id']}/", data=task["data"])
        sides = []
        for server in (theirs, salv):
            took, result = _predict(server, project, task)
            sides.append(Timed(took, clip.map50(_tracked(result, config, clip.length))))
        yield Row("a video task's tracks", _PEER, sides[0], sides[1], 4)


def _start_peer(inputs: Inputs, peer: Path, python: Path, settings: dict[str, str]) -> Server:
    example, models, port = peer / "label_studio_ml/examples/yolo", inputs.scratch / "peer", free_port()
    shutil.copytree(example / "models", models)
    for name in _PEERS_WEIGHTS:
        shutil.copyfile(inputs.weights, models / f"{name}.pt")
    folders = dict.fromkeys(("MODEL_ROOT", "MODEL_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(models))
    environment = peers_environment() | settings | folders
    environment |= {"PYTHONPATH": str(peer), "MODEL_SCORE_THRESHOLD": str(USUAL_DETECTOR_SCORE)}
    words = ["--bind", f"127.0.0.1:{port}", "--threads", "4", "--timeout", "0", "--chdir", str(example), "_wsgi:app"]
    return Server([python, "-m", "gunicorn", *words], port, environment, inputs.scratch / "peer.log")


def _predict(server: Server, project: Json, task: Json) -> tuple[float, list[Json]]:
    """Ask until there is an answer: SALV tells a caller to come back while it tracks a long video."""
    name = f"{project['id']}.{int(seconds(project['created_at']))}"
    body = {"project": name, "label_config": project["label_config"], "tasks": [task], "params": {}}
    with httpx.Client(timeout=None, trust_env=False) as client:
        started = time.perf_counter()
        for _ in range(200):
            if answer := client.post(f"{server.url}/predict", json=body).raise_for_status().json()["results"][0]:
                return time.perf_counter() - started, (answer[0] if isinstance(answer, list) else answer)["result"]
    raise RuntimeError(f"{server.url} gives no prediction. See {server.log}.")


def _boxes(result: Sequence[Json]) -> Boxes:
    labels, scores = [own["value"]["rectanglelabels"][0] for own in result], [own["score"] for own in result]
    return Boxes.of([corners_of(own) or [] for own in result], labels, scores)


def _tracked(result: Sequence[Json], config: str, length: int) -> dict[int, Boxes]:
    """Each box gets its track's score."""
    regions = [own | {"id": str(place)} for place, own in enumerate(result)]
    read = list(read_regions(regions, parse_config(config)))
    scores = np.array([0, *(regions[int(own.id)]["score"] for own in read)])
    shown = boxes_on([own.track for own in read], np.arange(length))
    return {number: Boxes.of(own.xyxyn, own.labels, scores[own.tracks]) for number, own in enumerate(shown)}
