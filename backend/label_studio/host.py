"""One Label Studio project as a host of the loop."""

import importlib.metadata
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from filelock import FileLock
from sqlalchemy import select, update

from salv.backend.context import Context
from salv.backend.label_studio.config import Config, parse_config
from salv.backend.label_studio.links import checked_links
from salv.backend.label_studio.mirror import Mirror
from salv.backend.label_studio.ordering import STOPGAP_RANK, rank_score
from salv.backend.label_studio.outbox import sending
from salv.backend.label_studio.results import to_prediction
from salv.backend.label_studio.video_survey import read_video_survey
from salv.backend.label_studio.writes import FRAMES_AN_UPLOAD, add_predictions, create_frame_tasks, rewrite_predictions
from salv.backend.project_host import ProjectHost
from salv.backend.remote import Json
from salv.backend.store.surveys import clip_lengths, read_survey
from salv.backend.store.tables import Clip, DamagedFrame, Project, Proposal, Task
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.frames import Frame, Pixels, Sighting
from salv.core.images import encode_jpeg
from salv.core.progress import Progress, no_progress
from salv.core.streams import chunks, map_ahead
from salv.core.survey import Survey
from salv.selectors.catalogue import DEFAULT_SELECTOR
from salv.workflows.forecasts import Reason
from salv.workflows.host import Propose
from salv.workflows.proposer import NOTHING

_DOWNLOADS_AT_ONCE = 4
_MOST_PREPARED = 1000
_RELEASE = importlib.metadata.version("salv")


@dataclass(frozen=True)
class Stamp:
    """The revision that proposals are shown under, and the number of the model behind it."""

    revision: int
    model: int
    model_identity: str


class LabelStudioHost(ProjectHost):
    """`config` overrides the stored one, which a request may be ahead of."""

    def __init__(
        self, context: Context, project: Project, progress: Progress = no_progress, config: str | None = None
    ) -> None:
        super().__init__(context, project, progress)
        self._xml = config
        # The tasks that a request brought, which the store may not have yet.
        self.locations: dict[Frame, tuple[int, str]] = {}
        self.errors: dict[Frame, SalvError] = {}
        self._lock = FileLock(self.folder / ".lock")
        self._stamp: Stamp | None = None

    @property
    def config(self) -> Config:
        return parse_config(self._xml or self.project.config)

    def catch_up(self) -> None:
        with self._lock:
            Mirror(self.context.api, self.context.store, self.project.id).catch_up()
        self.project = self.context.store.project(self.project.id)

    def stamp(self) -> Stamp:
        """Take this before asking the loop for proposals, so that old boxes never pass under a new revision."""
        if self._stamp is None:
            self._stamp = self._stamp_for(*self.serving())
        return self._stamp

    def _stamp_for(self, number: int, model: str) -> Stamp:
        # Tracks follow the checks, so the proposals on a clip change with every round of the queue.
        round_number = self.context.store.project(self.project.id).queue_round if self._clip_names() else 0
        signature = digest(model, repr(self.config), round_number, repr(self.context.settings.policy.costs), _RELEASE)
        return Stamp(self.context.store.revision_for(self.project.id, signature), number, model)

    def survey(self) -> Survey:
        with self.context.store.begin() as session:
            if self.config.is_video:
                return read_video_survey(session, self.context.videos, self.project.id, self.config.labels)
            return read_survey(session, self.project.id, self.config.labels)

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        with self.context.store.begin() as session:
            clips = clip_lengths(session, self.project.id)
        images = [frame for frame in frames if frame.media not in clips]
        stored = self.tasks_of([image for image in images if image not in self.locations])
        locations = self.locations | {frame: (task.remote_id, task.location) for frame, task in stored.items()}

        def download(image: Frame) -> tuple[Frame, Pixels | SalvError]:
            try:
                return image, self.context.media.image(*locations[image])
            except SalvError as error:
                return image, error

        errors = {}
        for frame, pixels in chain(
            self.context.videos.read([frame for frame in frames if frame.media in clips]),
            map_ahead(download, [image for image in images if image in locations], _DOWNLOADS_AT_ONCE),
        ):
            if isinstance(pixels, SalvError):
                errors[frame] = pixels
            else:
                yield frame, pixels
        self.errors |= errors
        self.note_unread(errors, len(frames))

    def links(self, frames: Sequence[Frame]) -> dict[Frame, str]:
        links = checked_links(self.context, self.project)
        return {frame: links[frame] for frame in frames if frame in links}

    def show(self, reasons: Mapping[Frame, Reason], propose: Propose) -> None:
        store = self.context.store
        self.create_tasks(list(reasons))
        tasks = self.tasks_of(list(reasons))
        queue = [frame for frame in reasons if frame in tasks]
        proposals = propose(queue) if self.project.connection else {}
        round_number = self.project.queue_round + 1
        store.update(self.project.id, queue_round=round_number)
        self._stamp = self._stamp_for(self.stamp().model, self.stamp().model_identity)
        # Stored before the slow write to Label Studio, since /predict serves them under the new revision.
        self.remember({tasks[frame].remote_id: seen for frame, seen in proposals.items()}, ranking=True)
        clips = self._clip_names()
        for position, frame in enumerate(queue):
            method = (
                (self.project.selector or DEFAULT_SELECTOR) if frame.media in clips else "uncertainty and diversity"
            )
            method = method if reasons[frame] == "selector" else reasons[frame]
            tasks[frame].rank = rank_score(round_number, position)
            tasks[frame].reason = f"{method}, place {position + 1} in round {round_number}"
        if self.project.connection:
            self.send([(tasks[frame], proposals.get(frame, NOTHING)) for frame in queue], ranking=True)
        with store.begin() as session:
            for task in (tasks[frame] for frame in queue):
                row = update(Task).filter_by(project_id=self.project.id, remote_id=task.remote_id)
                session.execute(row.values(rank=task.rank, reason=task.reason))

    def append(self, frames: Sequence[Frame]) -> None:
        """Rank frames behind all others, and leave their boxes to `/predict`. A round may rank one meanwhile."""
        self.create_tasks(frames)
        tasks = [task for task in self.tasks_of(frames).values() if task.rank is None]
        for task in tasks:
            task.rank = STOPGAP_RANK
        if self.project.connection:
            self.send([(task, NOTHING) for task in tasks], ranking=True)
        ids = [task.remote_id for task in tasks]
        unranked = update(Task).filter_by(project_id=self.project.id, rank=None).where(Task.remote_id.in_(ids))
        with self.context.store.begin() as session:
            session.execute(unranked.values(rank=STOPGAP_RANK, reason="at random, while a round was worked out"))

    def send(self, proposals: Sequence[tuple[Task, Sighting]], ranking: bool) -> None:
        """Write predictions. A ranking one has real boxes too, since it is the one shown from the table."""
        connection = self.project.connection or {}
        predictions = [
            {
                "task": task.remote_id,
                **self.prediction(sighting),
                **({"model_version": connection["title"], "score": task.rank} if ranking else {}),
            }
            for task, sighting in proposals
        ]
        if not predictions:
            return
        with sending(self.folder, (task.remote_id for task, _ in proposals)) as doubts:
            if ranking and connection.get("view"):
                rewrite_predictions(self.context.api, self.project.remote_id, predictions)
            else:
                add_predictions(self.context.api, self.project.remote_id, predictions, doubts.tasks)
            self.remember({task.remote_id: sighting for task, sighting in proposals}, ranking)

    def prediction(self, sighting: Sighting) -> Json:
        return to_prediction(sighting, self.config, self.stamp().revision)

    def remember(self, sightings: Mapping[int, Sighting | None], ranking: bool) -> None:
        """Record what each task was given; None for one whose proposals are owed."""
        stamp = self.stamp()
        shared = {"project_id": self.project.id, "ranking": ranking, "model": stamp.model, "made_at": time.time()}
        rows = [
            {"task_id": task, "revision": stamp.revision if seen else 0, "boxes": seen and _as_document(seen), **shared}
            for task, seen in sorted(sightings.items())
        ]
        self.context.store.put(Proposal, rows)

    def prepared(self, task_ids: Sequence[int]) -> dict[int, Sighting]:
        """Return the proposals that background work has made for these tasks under the current revision."""
        query = select(Proposal).filter_by(project_id=self.project.id, revision=self.stamp().revision, ranking=True)
        with self.context.store.begin() as session:
            rows = session.scalars(query.where(Proposal.task_id.in_(task_ids[:_MOST_PREPARED]))).all()
        # One without a size was never looked at.
        return {row.task_id: _from_document(**row.boxes) for row in rows if row.boxes and row.boxes["width"]}

    def tasks_of(self, frames: Sequence[Frame]) -> dict[Frame, Task]:
        """Return a task for each frame that has one: an open one if possible, and a deleted one last."""
        wanted = set(frames)
        found: list[Task] = []
        with self.context.store.begin() as session:
            for some in chunks(wanted, 500):
                found += session.scalars(
                    select(Task).where(
                        Task.project_id == self.project.id,
                        Task.media.in_({frame.media for frame in some}),
                        Task.number.in_({frame.number for frame in some}),
                    )
                ).all()
        found.sort(key=lambda task: (task.state == "open", task.state != "deleted"))
        return {frame: task for task in found if (frame := Frame(task.media, task.number)) in wanted}

    def create_tasks(self, frames: Sequence[Frame], may_stop: bool = False) -> None:
        """Make a task for each frame of a clip that never had one, in the order given within an upload."""
        clips, existing = self._clip_names(), self.tasks_of(frames)
        missing = {frame: place for place, frame in enumerate(frames) if frame.media in clips and frame not in existing}
        jpegs = map_ahead(lambda item: (item[0], encode_jpeg(item[1])), self.read(list(missing)), threads=2)
        done = 0
        for some in chunks(jpegs, FRAMES_AN_UPLOAD):
            with sending(self.folder) as doubts:
                if doubts.was_cut_short:
                    self.catch_up()
                # Another job may have made some since.
                existing = self.tasks_of([frame for frame, _ in some])
                if fresh := {f: jpeg for f, jpeg in sorted(some, key=lambda s: missing[s[0]]) if f not in existing}:
                    try:
                        create_frame_tasks(self.context.api, self.project.remote_id, self.config, fresh, clips)
                    finally:
                        self.catch_up()
            done += len(some)
            self.progress("Uploading frames", done, len(missing))
            if may_stop and self.turn_is_over:
                break
        with self.context.store.begin() as session:
            for frame in missing.keys() & self.errors.keys():
                session.merge(DamagedFrame(project_id=self.project.id, media=frame.media, number=frame.number))

    def _clip_names(self) -> dict[str, str]:
        with self.context.store.begin() as session:
            return {
                clip.media: clip.name for clip in session.scalars(select(Clip).filter_by(project_id=self.project.id))
            }


def _as_document(sighting: Sighting) -> Json:
    return {"width": sighting.width, "height": sighting.height, **sighting.boxes.as_lists()}


def _from_document(width: int, height: int, **boxes: Any) -> Sighting:
    return Sighting(Boxes.of(**boxes), width, height)
