"""One CVAT project, a person who works on it, and a SALV that is stepped by hand."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.cvat_editor import Editor
from benchmarks.cvat_site import add_task
from deploy.servers import free_port
from salv.backend.context import Context
from salv.backend.cvat import writing
from salv.backend.cvat.connection import Options, plan_connect
from salv.backend.cvat.host import CvatHost
from salv.backend.cvat.job import Job
from salv.backend.hosts import do_work, due_work
from salv.backend.targets import CVAT, Target
from salv.core.boxes import Boxes, iou
from salv.core.frames import Sighting
from salv.core.images import encode_jpeg
from tests import scenes
from tests.support import run_salv, settings_of

SCALE = np.array([scenes.WIDTH, scenes.HEIGHT] * 2)
CAR, OTHER_CAR, PERSON = [10, 10, 70, 54], [200, 10, 260, 54], [100, 100, 140, 162]


@cache
def video_of(length):
    with tempfile.TemporaryDirectory() as folder:
        return scenes.write_clip(Path(folder, "clip.mp4"), length).read_bytes()


def boxes(*rows):
    """Take (label, corners in pixels) or (label, corners, track)."""
    xyxy = np.array([row[1] for row in rows], float).reshape(-1, 4)
    return Boxes.of(xyxy / SCALE, [row[0] for row in rows], tracks=[(*row, 0)[2] for row in rows])


def moved(box, across, down=0):
    return [box[0] + across, box[1] + down, box[2] + across, box[3] + down]


class Team:
    def __init__(self, site, bot, person, home, weights):
        self.site, self.person = site, person
        self.settings = {
            "SALV_HOME": home,
            "SALV_WEIGHTS": weights,
            "CVAT_URL": site.url,
            "CVAT_ACCESS_TOKEN": bot.token,
        }
        self.use()
        # Nothing listens here unless a test starts the service.
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def use(self, **settings):
        self.settings |= settings
        self.context = Context(settings_of(self.settings))

    def project(self, *labels):
        self.id = self.site.project(labels or ["car", "person"])
        self.target = Target(CVAT, self.id)
        self.labels = {label["name"]: label["id"] for label in self.person.all("labels", project_id=self.id)}
        return self

    def video(self, length=40, data=None, **fields):
        return self._task({"clip.mp4": video_of(length)}, data, fields)

    def images(self, count, labels=("car",), data=None, **fields):
        files = {f"{seed:03d}.jpg": encode_jpeg(scenes.scene(seed, list(labels))[0]) for seed in range(count)}
        return self._task(files, data, fields)

    def _task(self, files, data, fields):
        jobs = add_task(self.site.admin, files, data, project_id=self.id, **fields)
        self.task = jobs[0]["task_id"]
        return [job["id"] for job in jobs]

    def connect(self, **options):
        for change in plan_connect(self.context, self.target, Options(self.url, **options), dry_run=False):
            change.apply()
        self.stored = self.target.stored(self.context.settings, self.context.store).id
        return self

    def salv(self, *words, succeeds=True, **settings):
        return run_salv(self.settings | settings, *words, succeeds=succeeds)

    def host(self, job=None):
        host = CvatHost(self.context, self.context.store.project(self.stored), job=job)
        host.catch_up()
        return host

    def due(self):
        return due_work(self.context, self.stored)

    def work(self, *kinds):
        """Do what the service would, or only these kinds of work, until none is due. Return what was done."""
        done = []
        while due := [kind for kind in self.due() if kind in kinds or not kinds]:
            do_work(self.context, due[0], self.stored)
            done.append(due[0])
            assert len(done) < 30, done
        return done

    def propose(self, job, proposals, queue=()):
        """Play a model: `proposals` gives the boxes for a frame's number."""
        host = self.host(job)
        layout = host.jobs[job].layout

        def propose(frames):
            return {frame: Sighting(proposals(layout.frames[frame]), 0, 0) for frame in frames}

        host.show({layout.frame(number): "selector" for number in queue}, propose)

    def tend(self):
        return self.work("tend")

    def close(self, job, tracked):
        with Job.open(self.host().link, job) as opened:
            writing.close(opened, {number: tracked(number) for number in opened.layout.numbers.tolist()})

    def editor(self, job):
        return Editor(self.person, job)

    def objects(self, job):
        return self.editor(job).objects

    def delete_frames(self, job, *numbers):
        self.person("PATCH", f"jobs/{job}/data/meta", {"deleted_frames": numbers})

    def checks(self):
        """Return the checks by the number of their frame."""
        host = self.host()
        return {host.check_places[frame].number: check for frame, check in host.survey().checks.items()}

    def correct(self, editor, issue, truth):
        """Leave the proposals that are good enough, and save before resolving."""
        frame, missing = issue["frame"], dict(enumerate(truth.labels.tolist()))
        for own, box in editor.shown(frame):
            fits = iou(np.array([box]), truth.xyxyn * SCALE)[0]
            right = [n for n, label in missing.items() if fits[n] >= 0.6 and self.labels[label] == own["label_id"]]
            missing.pop(right[0]) if right else editor.remove(own)
        for place, label in missing.items():
            editor.draw(frame, self.labels[label], (truth.xyxyn[place] * SCALE).tolist())
        editor.save()
        editor.resolve(issue)


def key_frames(track):
    return [(shape["frame"], shape["outside"]) for shape in track["shapes"]]


def pixels_of(check):
    return sorted((check.boxes.xyxyn * SCALE).round(2).tolist())
