"""Driving a real Label Studio and a real SALV, as an admin and as annotators would."""

import json
import uuid
from functools import cached_property

import httpx
import numpy as np

from deploy.servers import Login, free_port, start_salv
from salv.backend.context import Context
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.status.summary import project_status
from salv.backend.store.database import Store
from salv.backend.targets import LABEL_STUDIO
from salv.core.boxes import Boxes
from tests.support import environment, eventually, run_salv, settings_of

ADMIN = Login("admin@example.com", "a test password", "0123456789abcdef" * 2)


def config_of(*tags, apart=False):
    labels = "".join(tag if tag.startswith("<") else f'<Label value="{tag}"/>' for tag in tags)
    kind, rectangle = ("Labels", '<Rectangle name="rect" toName="image"/>') if apart else ("RectangleLabels", "")
    control = f'<{kind} name="label" toName="image">{labels}</{kind}>'
    return f'<View><Image name="image" value="$image"/>{rectangle}{control}</View>'


def video_config_of(*names, rate=None):
    labels, rate = "".join(f'<Label value="{name}"/>' for name in names), f'frameRate="{rate}"' if rate else ""
    tags = f'<Video name="video" value="$video" {rate}/><VideoRectangle name="box" toName="video"/>'
    return f'<View><Labels name="label" toName="video">{labels}</Labels>{tags}</View>'


def regions_of(boxes):
    return [
        {
            "id": uuid.uuid4().hex[:8],
            "from_name": "label",
            "to_name": "image",
            "type": "rectanglelabels",
            "value": {
                "x": x * 100,
                "y": y * 100,
                "width": (r - x) * 100,
                "height": (b - y) * 100,
                "rectanglelabels": [label],
            },
        }
        for (x, y, r, b), label, _ in boxes.rows()
    ]


def boxes_of(result):
    values = [(part["value"], part["type"]) for part in result if part["type"] != "rectangle"]
    xyxy = [(v["x"], v["y"], v["x"] + v["width"], v["y"] + v["height"]) for v, _ in values]
    return Boxes.of(np.array(xyxy) / 100, [value[kind][0] for value, kind in values])


class Person:
    """Logs in as a browser does."""

    def __init__(self, url, email, new=False):
        self.client = httpx.Client(base_url=url, timeout=120)
        page = "/user/signup/" if new else "/user/login/"
        self.client.get(page)
        form = {"email": email, "password": ADMIN.password, "csrfmiddlewaretoken": self.client.cookies["csrftoken"]}
        assert self.client.post(page, data=form | {"how_find_us": "Other"}).status_code == 302

    def __call__(self, method, path, body=None, **options):
        reply = self.client.request(method, path, json=body, **options)
        assert reply.is_success, (method, path, reply.status_code, reply.text[:500])
        return reply.json() if reply.content else None


class Backend:
    """A `salv serve` process, and the commands that share its settings."""

    def __init__(self, log=None, **settings):
        self.settings, self.loaded = settings, settings_of(settings)
        self.log = log or settings["SALV_HOME"] / "service.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        self.server = start_salv(self.port, environment(**self.settings), self.log)
        self.server.wait_until_healthy()

    def run(self, *words, succeeds=True, **settings):
        return run_salv(self.settings | settings, *words, succeeds=succeeds)

    @cached_property
    def store(self):
        return Store(self.loaded)


class Project:
    def __init__(self, admin, backend, config):
        self.admin, self.backend = admin, backend
        self.id = admin("POST", "/api/projects/", {"title": "test", "label_config": config})["id"]
        self.path = f"/api/projects/{self.id}"

    def salv(self, *words, **options):
        return self.backend.run(*words, "--project", self.id, **options)

    def connect(self, *words, **options):
        return self.salv("connect", "label-studio", "--url", self.backend.url, *words, **options)

    def status(self):
        return json.loads(self.salv("status", "--json"))["projects"][0]

    def wait_for(self, timeout=180, **expected):
        def reached():
            # In this process: starting `salv status` again and again would take a core from the service.
            row = self.stored()
            status = row and project_status(self.backend.loaded, self.backend.store, row, running=True)
            return status and all(status[key] == value for key, value in expected.items())

        try:
            eventually(reached, timeout)
        except AssertionError:
            raise AssertionError(f"wanted {expected}, got {self.status()}") from None

    def stored(self):
        return self.backend.store.find(LABEL_STUDIO, self.id)

    def checks(self):
        context = Context(self.backend.loaded)
        return LabelStudioHost(context, self.stored()).survey().checks

    def wait_for_queue(self):
        def settled():
            row = self.stored()
            return row.queue_started_at > row.queue_requested_at and row.queue_revision == row.revision

        self.version()
        eventually(settled)

    def add(self, *tasks):
        """Take image addresses, or whole tasks; return the tasks' ids."""
        tasks = [{"image": task} if isinstance(task, str) else task for task in tasks]
        return self.admin("POST", f"{self.path}/import?return_task_ids=true", tasks)["task_ids"]

    def upload(self, *jpegs):
        files = [(f"{number}.jpg", (f"{number}.jpg", jpeg)) for number, jpeg in enumerate(jpegs)]
        return self.admin("POST", f"{self.path}/import?return_task_ids=true", files=files)["task_ids"]

    def tasks(self, **params):
        return self.admin("GET", "/api/tasks/", params={"project": self.id, "page_size": 1000, **params})["tasks"]

    def next_task(self, person=None):
        """What "Label All Tasks" asks for."""
        return (person or self.admin)("POST", f"/api/dm/actions?id=next_task&project={self.id}", {})

    def submit(self, task_id, boxes, person=None, **fields):
        body = {"result": regions_of(boxes), "lead_time": 0.01, **fields}
        return (person or self.admin)("POST", f"/api/tasks/{task_id}/annotations/", body)["id"]

    def model(self):
        [model] = self.admin("GET", f"/api/ml/?project={self.id}")
        return model

    def version(self):
        return self.model()["model_version"]

    def start_training(self):
        self.admin("POST", f"/api/ml/{self.model()['id']}/train")

    def retrieve(self, *task_ids):
        """What "Retrieve Predictions" does."""
        chosen = {"selectedItems": {"all": False, "included": list(task_ids)}}
        self.admin("POST", f"/api/dm/actions?id=retrieve_tasks_predictions&project={self.id}", chosen)

    def predictions(self, task_id):
        return sorted(self.admin("GET", f"/api/predictions/?task={task_id}"), key=lambda prediction: prediction["id"])

    def live_boxes(self, task_id):
        self.retrieve(task_id)
        version = self.version()
        [prediction] = [p for p in self.predictions(task_id) if p["model_version"] == version]
        return boxes_of(prediction["result"])
