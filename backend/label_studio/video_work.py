"""Fetching the videos of video tasks, and tracking them whole, ahead of the people who will open them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from filelock import FileLock
from sqlalchemy import update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import undefer

from salv.backend.label_studio.editor_frames import EditorFrames, rate_mismatch
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.media import file_name
from salv.backend.label_studio.outbox import sending
from salv.backend.label_studio.results import prediction_of, version_name
from salv.backend.label_studio.video_results import to_regions
from salv.backend.label_studio.video_survey import video_tasks
from salv.backend.label_studio.writes import add_predictions
from salv.backend.remote import Json
from salv.backend.store.tables import Task, VideoTask
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.survey import Survey

log = logging.getLogger(__name__)

RETRY_AFTER_S = 600
# Every new model tracks this many of the next open videos again, and any other when it is opened.
VIDEOS_AHEAD = 10


class VideoWork:
    """A request and a background job may work on one task at once: the second finds the first one's result."""

    def __init__(self, host: LabelStudioHost) -> None:
        self._host = host
        self._store = host.context.store
        self._has = host.context.videos.has

    def due(self) -> Iterator[tuple[VideoTask, bool]]:
        """Yield tasks, most pressing first, and whether each needs tracks or only its video, for training."""
        query = video_tasks(self._host.project.id).add_columns(Task.state).order_by(VideoTask.task_id)
        with self._store.begin() as session:
            rows = [row for row in session.execute(query) if time.time() - row[0].failed_at > RETRY_AFTER_S]
        waiting = [task for task, state in rows if state == "open"]
        stale = [task for task in waiting if task.delivered < self._host.stamp().revision]
        ahead = {task.task_id for task in waiting[:VIDEOS_AHEAD]}
        yield from ((task, True) for task in stale if task.asked)
        yield from ((task, False) for task, state in rows if state == "checked" and not self._has(task.media))
        yield from ((task, True) for task in stale if task.task_id in ahead)
        yield from ((task, True) for task in stale if not task.delivered)

    def do(self, task: VideoTask, needs_tracks: bool) -> None:
        if not needs_tracks:
            self._try(task.task_id, track=False)
        elif prediction := self.prepare(task.task_id):
            with self._passing_over(task.task_id):
                self._deliver(task.task_id, prediction)

    def _deliver(self, task_id: int, prediction: Json) -> None:
        api, revision = self._host.context.api, self._host.stamp().revision
        with self.answering(task_id), sending(self._host.folder, [task_id]) as doubts:
            if self._row(task_id).delivered < revision:
                add_predictions(api, self._host.project.remote_id, [{"task": task_id, **prediction}], doubts.tasks)
            self._change(task_id, delivered=max(revision, self._row(task_id).delivered), asked=False)

    def fetch(self, only_submitted: bool) -> None:
        """Get the videos that are missing now, without waiting for the background."""
        query = video_tasks(self._host.project.id)
        with self._store.begin() as session:
            tasks = session.scalars(query.where(Task.state == "checked") if only_submitted else query).all()
        tasks = [task for task in tasks if not self._has(task.media)]
        for done, task in enumerate(tasks, 1):
            self._try(task.task_id, track=False)
            self._host.progress("Fetching videos", done, len(tasks))

    def ask(self, task_id: int, data: Json) -> Json | None:
        """Note that someone has opened a task, and return its latest tracks, which may be an earlier model's."""
        config = self._host.config
        # The mirror may add the same row at the same moment.
        with suppress(IntegrityError), self._store.begin() as session:
            VideoTask.of(session, self._host.project.id, task_id, config.location(data), config.rate(data))
        self._change(task_id, asked=True, failed_at=0)
        return self._prediction(self._row(task_id))

    def answering(self, task_id: int) -> FileLock:
        """Hold this while someone waits for a task's tracks, so that the background does not send them as well."""
        return self._lock(task_id, "answer")

    def prepare(self, task_id: int) -> Json | None:
        """Return the current model's tracks, or None if the video can't be read."""
        return self._prediction(self._row(task_id)) if self._try(task_id, track=True) else None

    def answered(self, task_id: int, prediction: Json) -> None:
        """Label Studio stores what `/predict` returns, so the background need not send it again."""
        if prediction["model_version"] == version_name(revision := self._row(task_id).revision):
            self._change(task_id, delivered=revision, asked=revision < self._host.stamp().revision)

    def _try(self, task_id: int, track: bool) -> bool:
        with self._lock(task_id, "work"), self._passing_over(task_id):
            task = self._row(task_id)
            media = str(task.media) if self._has(task.media) else self._fetch(task)
            if track and task.revision < self._host.stamp().revision:
                self._track(task, media)
            return True
        return False

    @contextmanager
    def _passing_over(self, task_id: int) -> Iterator[None]:
        """One video that fails is reported, and must not hold up the others."""
        try:
            yield
        except SalvError as error:
            log.warning("Project %d: %s", self._host.project.remote_id, error)
            self._store.note(self._host.project.id, "media", str(error))
            self._change(task_id, failed_at=time.time())

    def _fetch(self, task: VideoTask) -> str:
        context, project = self._host.context, self._host.project
        with context.media.video(task.task_id, task.location) as video:
            media = context.videos.add(context.store, project.id, video, file_name(task.location, task.task_id)).media
        own_rate = EditorFrames(context.videos.times(media), task.rate).own_rate
        if mismatch := rate_mismatch(task.task_id, task.rate, own_rate):
            log.warning("Project %d: %s", project.remote_id, mismatch)
        self._change(task.task_id, media=media, own_rate=own_rate)
        # A person's key frames on this video have only now become checks.
        self._store.update(project.id, checks_changed_at=time.time())
        return media

    def _track(self, task: VideoTask, media: str) -> None:
        host, revision = self._host, self._host.stamp().revision
        editor = EditorFrames(host.context.videos.times(media), task.rate)
        length = len(editor.times) - 1
        # With no checks: they would hold only a few objects of their frames, and belong to other tasks.
        proposer = host.loop.proposer(Survey(host.config.labels, {media: length}))
        proposals = proposer.propose([Frame(media, number) for number in range(length)])
        if proposer.detector.known_labels and not proposals:
            raise SalvError(f"No frame of the video of task {task.task_id} can be decoded.")
        frames = [proposals[f].boxes if (f := Frame(media, n)) in proposals else Boxes.of() for n in range(length)]
        regions = to_regions(frames, editor, host.config, revision)
        self._change(task.task_id, revision=revision, prepared={"regions": regions})
        self._store.update(host.project.id, known_labels=sorted(proposer.detector.known_labels))

    def _prediction(self, task: VideoTask) -> Json | None:
        if not task.prepared:
            return None
        regions = [r for r in task.prepared["regions"] if r["value"]["labels"][0] in self._host.config.controls]
        return prediction_of(regions, np.array([region["score"] for region in regions]), task.revision)

    def _row(self, task_id: int) -> VideoTask:
        with self._store.begin() as session:
            return session.get_one(VideoTask, (self._host.project.id, task_id), options=[undefer(VideoTask.prepared)])

    def _change(self, task_id: int, **values: Any) -> None:
        with self._store.begin() as session:
            row = update(VideoTask).filter_by(project_id=self._host.project.id, task_id=task_id)
            session.execute(row.values(**values))

    def _lock(self, task_id: int, purpose: str) -> FileLock:
        return FileLock(self._host.folder / "locks" / f"{task_id}-{purpose}")
