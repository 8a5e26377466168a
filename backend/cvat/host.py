"""One CVAT project, or one task, as a host of the loop."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from filelock import FileLock

from salv.backend.context import Context
from salv.backend.cvat import writing
from salv.backend.cvat.job import Job
from salv.backend.cvat.labels import Labels
from salv.backend.cvat.ledger import Written
from salv.backend.cvat.link import Link
from salv.backend.cvat.media import Place, read_frames
from salv.backend.cvat.mirror import KnownJob, catch_up, known_jobs
from salv.backend.cvat.planning import Wish
from salv.backend.project_host import ProjectHost
from salv.backend.store.tables import Project
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.frames import Frame, Pixels
from salv.core.progress import Progress, no_progress
from salv.core.survey import SHORT_FRAMES, Survey
from salv.workflows.forecasts import Reason
from salv.workflows.host import Propose


class CvatHost(ProjectHost):
    """With a `job`, it shows proposals there, and knows no ground truth: that would give away people's tests."""

    def __init__(
        self, context: Context, project: Project, progress: Progress = no_progress, job: int | None = None
    ) -> None:
        super().__init__(context, project, progress)
        self._job = job
        self._load()

    def _load(self) -> None:
        self.labels = Labels.model_validate_json(self.project.config or "{}")
        self.jobs = known_jobs(self.context.store, self.project.id)
        for name in ("check_places", "_places", "model"):
            vars(self).pop(name, None)

    @cached_property
    def link(self) -> Link:
        return Link.open(self.context, self.project)

    @cached_property
    def model(self) -> Written:
        """Take this before asking the loop for proposals, so that old boxes never pass for a new model's."""
        version = self.loop.versions.current()
        name = digest(self.serving(), sorted(self.labels.names.items()))
        return Written(model=name, trained_on=len(version.training.checks) if version else 0, at=time.time())

    def catch_up(self, disown: bool = False) -> None:
        with FileLock(self.folder / ".lock"):
            catch_up(self.link, disown)
        self.project = self.context.store.project(self.project.id)
        self._load()

    @cached_property
    def check_places(self) -> dict[Frame, Place]:
        """Of two jobs' checks of one frame, ground truth counts, or else one that was asked for, or the later job's."""
        jobs = [job for job in self.jobs.values() if not (self._job and job.layout.is_truth)]
        jobs = [job for job in jobs if job.reading.assignee not in (self.project.left_out or ())]
        ranked = sorted(
            (job.layout.is_truth, check.asked, job.layout.job, number)
            for job in jobs
            for number, check in job.reading.checks.items()
        )
        places = (Place(self.jobs[job].layout, number) for *_, job, number in ranked)
        return {place.layout.frame(place.number): place for place in places}

    def survey(self) -> Survey:
        clips: dict[str, int] = {}
        images: dict[Frame, None] = {}
        passed: set[Frame] = set()
        for job in self.jobs.values():
            layout, reading = job.layout, job.reading
            if layout.is_video:
                clips[layout.clip] = max(clips.get(layout.clip, 0), layout.last + 1)
            elif not layout.is_truth:
                images |= dict.fromkeys(layout.frames)
            if not layout.is_truth:
                passed.update(
                    map(layout.frame, [*layout.deleted, *reading.skipped, *(reading.asked if self._job else ())])
                )
        checks = {
            frame: self.jobs[layout.job].reading.checks[number].as_check(self.labels)
            for frame, (layout, number) in self.check_places.items()
        }
        passed |= {
            job.layout.frame(n) for job in self.jobs.values() for n in job.reading.checks if not job.layout.is_truth
        } - checks.keys()
        images |= dict.fromkeys(frame for frame in checks if frame.media not in clips)
        return Survey(self.labels.for_loop, clips, list(images), checks, passed)

    @cached_property
    def _places(self) -> dict[Frame, Place]:
        layouts = sorted(
            (job.layout for job in self.jobs.values() if not job.layout.is_video), key=lambda own: own.is_truth
        )
        return {frame: Place(layout, number) for layout in layouts[::-1] for frame, number in layout.frames.items()}

    def read(self, frames: Sequence[Frame]) -> Iterator[tuple[Frame, Pixels]]:
        """Deleted frames are left out."""
        places = {frame: self._places[frame] for frame in frames if frame in self._places}
        clips = {frame.media for frame in frames}
        for layout in (job.layout for job in self.jobs.values()):
            if layout.is_video and layout.clip in clips and not layout.is_truth:
                own = {frame: Place(layout, frame.number) for frame in frames if frame.media == layout.clip}
                places = {frame: place for frame, place in own.items() if frame in layout.frames} | places
        errors = {}
        for frame, pixels in read_frames(self.link.api, self.folder / "chunks", places) if places else ():
            if isinstance(pixels, SalvError):
                errors[frame] = pixels
            else:
                yield frame, pixels
        self.note_unread(errors, len(frames))

    def links(self, frames: Sequence[Frame]) -> dict[Frame, str]:
        places = {frame: self.check_places[frame] for frame in frames if frame in self.check_places}
        return {
            frame: f"{self.context.settings.cvat_links}/{layout.page(number)}"
            for frame, (layout, number) in places.items()
        }

    def show(self, reasons: Mapping[Frame, Reason], propose: Propose) -> None:
        """With no frames to ask for, or in a job that is quickly tracked, propose on all of its frames."""
        assert self._job
        known, model = self.jobs[self._job], self.model
        layout, whole = known.layout, not reasons or is_rewritten_with_queue(known)
        queue = [layout.frames[frame] for frame in reasons]
        numbers = layout.numbers.tolist() if whole else queue
        found = propose(list(dict.fromkeys(map(layout.frame, numbers))))
        proposals = {n: found[frame].boxes for n in numbers if (frame := layout.frame(n)) in found}
        with Job.open(self.link, layout.job) as job:
            if job.is_finished or not self.link.is_connected():
                return
            if self.link.connection.completion_checks and job.ledger.written:
                # Someone who goes through the job frame by frame has looked at all up to their last edit.
                behind = max(job.contents.touched - job.ledger.pinned(), default=-1)
                proposals = {number: boxes for number, boxes in proposals.items() if number > behind}
            writing.write(job, Wish(proposals, frozenset(queue)))
            job.ledger.written = model if whole else job.ledger.written
            writing.ask_for(job, queue)


def is_rewritten_with_queue(job: KnownJob) -> bool:
    """An image's boxes don't gain from the checks of others, so those can wait for the next model."""
    return len(job.layout.numbers) <= SHORT_FRAMES and (job.layout.is_video or job.reading.written is None)
