"""A SALV of its own on the real Label Studio, with a relay between them, and what must hold whatever befalls it."""

import os
import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from deploy.servers import start_worker
from salv.backend.context import Context
from salv.backend.hosts import due_work
from tests import scenes
from tests.label_studio.studio import ADMIN, Backend, Project, config_of
from tests.support import environment, eventually

IS_FULL = os.environ.get("FAULTS") == "full"


class Relay:
    """Passes Label Studio's calls on to SALV, and times them. If `is_unreliable`, it mistreats the webhooks."""

    def __init__(self, target):
        self.is_unreliable, self.fates, self.calls = False, Counter(), defaultdict(list)
        relay, draw = self, random.Random(0)
        client = httpx.Client(base_url=target, timeout=100, trust_env=False, limits=httpx.Limits(keepalive_expiry=1))

        def forward(method, path, body):
            started_at, status, content = time.monotonic(), 502, b"{}"
            with suppress(httpx.HTTPError):
                reply = client.request(method, path, content=body, headers={"Content-Type": "application/json"})
                status, content = reply.status_code, reply.content
            relay.calls[path].append((status, time.monotonic() - started_at))
            return status, content

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                call = self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, content = 200, b"{}"
                if relay.is_unreliable and self.path == "/webhook":
                    fate = ("dropped", "repeated", "late")[relay.fates.total() % 3]
                    relay.fates[fate] += 1
                    for _ in range({"dropped": 0, "repeated": 3, "late": 1}[fate]):
                        threading.Timer(draw.uniform(0, 3), forward, call).start()
                else:
                    status, content = forward(*call)
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST  # noqa: N815

            def log_message(self, *arguments):
                pass

        self.server = type("Server", (ThreadingHTTPServer,), {"request_queue_size": 128})(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()


class Rig:
    def __init__(self, studio, admin, folder, workers=0, **settings):
        self.folder, self.log = folder, folder / "salv.log"
        self.backend = Backend(self.log, LABEL_STUDIO_URL=studio.url, LABEL_STUDIO_API_KEY=ADMIN.token, **settings)
        self.backend.start()
        self.workers = [self.start_worker() for _ in range(workers)]
        self.relay = Relay(self.backend.url)
        self.project = Project(admin, self.backend, config_of("car"))
        self.project.connect("--url", self.relay.url)
        self.context, self.id = Context(self.backend.loaded), self.project.stored().id
        self.lengths, self.whole, self.submitted = {}, set(), {}

    def start_worker(self):
        return start_worker(environment(**self.backend.settings), self.log)

    def close(self):
        for process in (self.backend.server.process, *self.workers):
            process.kill()
            process.wait()
        self.relay.server.shutdown()
        self.relay.server.server_close()

    def new_clip(self, length, is_whole=False):
        name = f"{length}.mp4"
        self.lengths[name], self.whole = length, self.whole | ({name} if is_whole else set())
        return scenes.write_clip(self.folder / name, length)

    def truth(self, task):
        return scenes.only(scenes.clip_frame(task["data"]["frame"], self.lengths[task["data"]["video"]])[1], "car")

    def label(self, count):
        for _ in range(count):
            task = self.project.next_task()
            self.submitted[task["id"]] = self.project.submit(task["id"], self.truth(task))

    def ask(self, action, body=None):
        address = f"{self.backend.url}/api/projects/label-studio/{self.project.id}/{action}"
        httpx.post(address, json=body, trust_env=False, timeout=30).raise_for_status()

    def activity(self, kind):
        return self.context.store.activities(self.id).get(kind)

    def settle(self):
        """Wait until SALV has learnt all that was submitted, and has nothing left to do or to complain of."""
        self.project.wait_for(timeout=400, trained_on=len(self.submitted), checked=len(self.submitted), problems={})

        def is_idle():
            time.sleep(1)
            rows = self.context.store.activities(self.id).values()
            return all(row.finished_at and not row.problem for row in rows) and not due_work(self.context, self.id)

        eventually(is_idle, 400)

    def assert_nothing_lost_or_doubled(self):
        tasks = [task for page in self.context.api.tasks(self.project.id) for task in page]
        frames = Counter((task["data"]["video"], task["data"]["frame"]) for task in tasks)
        assert [frame for frame, count in frames.items() if count > 1] == []
        assert {(name, number) for name in self.whole for number in range(self.lengths[name])} <= frames.keys()
        annotations = {task["id"]: [own["id"] for own in task["annotations"]] for task in tasks if task["annotations"]}
        assert annotations == {task: [annotation] for task, annotation in self.submitted.items()}
        checks = self.project.checks()
        for task in (task for task in tasks if task["id"] in self.submitted):
            assert scenes.agree(checks[task["data"]["salv_clip"], task["data"]["frame"]].boxes, self.truth(task), 0.99)
        predictions = self.project.admin("GET", f"/api/predictions/?project={self.project.id}")
        copies = Counter(
            (own["task"], own["model_version"], own["score"], own["result"][0]["id"])
            for own in predictions
            if own["result"]
        )
        assert [key for key, count in copies.items() if count > 1] == []
        assert "Traceback" not in self.log.read_text(), self.log.read_text()[-5000:]
        return f"{len(tasks)} tasks, {len(annotations)} annotations and {len(predictions)} predictions, none doubled"
