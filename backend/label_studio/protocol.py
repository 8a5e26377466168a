"""The ML backend protocol, apart from HTTP: what `/setup`, `/predict` and `/webhook` answer."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import partial

from salv.backend.context import Context
from salv.backend.jobs.scheduler import Scheduler
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.mirror import frame_of
from salv.backend.label_studio.results import version_name
from salv.backend.label_studio.suggestions import suggest
from salv.backend.label_studio.video_work import VideoWork
from salv.backend.remote import Json
from salv.backend.store.surveys import clip_lengths
from salv.backend.targets import LABEL_STUDIO, Target
from salv.core.errors import SalvError
from salv.core.frames import Frame, Sighting
from salv.core.survey import Survey

# "Retrieve Predictions" sends every selected task in one request, and blocks the page until it is answered.
MOST_TASKS_AT_ONCE = 64
# Proxies commonly give up at 60 s, and Label Studio at 100 s.
MOST_SECONDS = 30
MOST_VIDEO_SECONDS = 15
_PREDICTIONS_AT_ONCE = 8
_VIDEOS_AT_ONCE = 2
START_TRAINING = "START_TRAINING"


class Protocol:
    def __init__(self, context: Context, scheduler: Scheduler) -> None:
        self._context = context
        self._scheduler = scheduler
        self._pool = ThreadPoolExecutor(_PREDICTIONS_AT_ONCE, "predict")
        self._videos = ThreadPoolExecutor(_VIDEOS_AT_ONCE, "video")

    def version(self, project: str, config: str) -> str:
        """Answer at once, even while the weights are still being fetched."""
        host = self._host(project, config)
        return version_name(host.stamp().revision if host.base.is_found else host.project.revision)

    def predict(
        self, project: str, config: str, tasks: Sequence[Json], drawn: Sequence[Json] | None = None
    ) -> list[Json | None]:
        """Return a prediction for each task, or None for one that failed or will be delivered later.

        None is not an empty prediction: Label Studio would keep that, and never ask again. The editor's
        own requests name the regions that are being `drawn`, and get classes for those in place of a prediction.
        """
        host = self._host(project, config)
        if drawn is not None:
            return [self._suggest(host, task, drawn) for task in tasks[:1]]
        if host.config.is_video:
            return self._predict_videos(host, tasks)
        if len(tasks) <= MOST_TASKS_AT_ONCE or not self._context.has_api:
            answer = self._pool.submit(self._predict_now, host, tasks)
            try:
                predictions = answer.result(MOST_SECONDS)
            except TimeoutError:
                answer.cancel()
            else:
                given = {task["id"]: seen for task, seen in zip(tasks, predictions, strict=True) if seen}
                host.remember(given, ranking=False)
                return [host.prediction(seen) if seen else None for seen in predictions]
        host.remember({task["id"]: None for task in tasks}, ranking=False)
        self._scheduler.hint(host.project.id)
        return [None] * len(tasks)

    def event(self, action: str, remote_id: int) -> None:
        """Take note and return: Label Studio holds up Submit until a webhook is answered."""
        if action == START_TRAINING:
            store = self._context.store
            store.update(store.enrol(LABEL_STUDIO, remote_id).id, train_requested_at=time.time())
        self._scheduler.hear(Target(LABEL_STUDIO, remote_id))

    def _host(self, name: str, config: str) -> LabelStudioHost:
        """A project's name is its id and, after a dot, the second at which it was created."""
        remote_id, _, created_at = name.partition(".")
        if not all(part.isdecimal() and len(part) < 18 for part in (remote_id, created_at or "0")):
            raise SalvError(f"{name[:50]!r} does not name a Label Studio project.")
        parse_config(config)
        project = self._context.store.enrol(LABEL_STUDIO, int(remote_id), int(created_at or 0))
        if project.config != config:
            self._scheduler.hint(project.id)
        return LabelStudioHost(self._context, project, config=config)

    def _suggest(self, host: LabelStudioHost, task: Json, drawn: Sequence[Json]) -> Json | None:
        """With None the editor changes nothing. On a video it would accept any other answer unasked."""
        if host.config.is_video or not drawn:
            return None
        [frame] = self._locate(host, [task])
        proposer = host.loop.proposer(Survey(host.config.labels))
        return {"result": suggest(drawn, host.config, partial(proposer.suggest, frame))}

    def _predict_videos(self, host: LabelStudioHost, tasks: Sequence[Json]) -> list[Json | None]:
        """Give the latest tracks at once. Only someone who opens a video that has none waits for them, a little."""
        work = VideoWork(host)
        predictions = [work.ask(task["id"], task["data"]) for task in tasks]
        # Of many tasks, the background tracks the rest and sends them; with no token, it can't.
        waited_for = tasks if len(tasks) == 1 or not self._context.has_api else []
        with work.answering(tasks[0]["id"]) if len(tasks) == 1 else nullcontext():
            jobs = [self._videos.submit(work.prepare, task["id"]) for task in waited_for]
            wait([job for job, ready in zip(jobs, predictions, strict=False) if not ready], MOST_VIDEO_SECONDS)
            for place, job in enumerate(jobs):
                predictions[place] = predictions[place] or (job.result() if job.done() else None)
            for task, prediction in zip(tasks, predictions, strict=True):
                if prediction:
                    work.answered(task["id"], prediction)
        self._scheduler.hint(host.project.id)
        return predictions

    def _locate(self, host: LabelStudioHost, tasks: Sequence[Json]) -> list[Frame]:
        with self._context.store.begin() as session:
            clips = clip_lengths(session, host.project.id)
        frames = [frame_of(task["data"], host.config, clips) for task in tasks]
        host.locations = {f: (t["id"], host.config.location(t["data"])) for f, t in zip(frames, tasks, strict=True)}
        return frames

    def _predict_now(self, host: LabelStudioHost, tasks: Sequence[Json]) -> list[Sighting | None]:
        frames = self._locate(host, tasks)
        prepared = host.prepared([task["id"] for task in tasks])
        # Tracking needs the frames around, which is too slow for someone who is waiting.
        proposer = host.loop.proposer(Survey(host.config.labels))
        if (known := sorted(proposer.detector.known_labels)) != host.project.known_labels:
            self._context.store.update(host.project.id, known_labels=known)
        proposals = proposer.propose([f for f, task in zip(frames, tasks, strict=True) if task["id"] not in prepared])
        return [prepared.get(task["id"]) or proposals.get(frame) for frame, task in zip(frames, tasks, strict=True)]
