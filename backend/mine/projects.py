"""A Label Studio or CVAT project as the place where mined frames are labelled."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from datetime import UTC, datetime

import numpy as np
from sqlalchemy import select

from salv.backend.context import Context
from salv.backend.cvat.host import CvatHost
from salv.backend.cvat.issues import CORNER, post_issue
from salv.backend.cvat.link import Remote
from salv.backend.cvat.uploading import UNFINISHED, add_boxes, fill_task
from salv.backend.home import service_is_running
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.connection import enrol
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.outbox import sending
from salv.backend.label_studio.writes import FRAMES_AN_UPLOAD, upload
from salv.backend.mine.desk import Answers, exclude
from salv.backend.orders import train_now
from salv.backend.project_host import ProjectHost
from salv.backend.store.tables import Proposal, Task
from salv.backend.targets import Target
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.frames import Frame, Sighting
from salv.core.progress import Progress
from salv.core.streams import chunks
from salv.workflows.mining.collection import Collection
from salv.workflows.mining.finds import Find

_FRAMES_A_CVAT_TASK = 100


def project_desk(context: Context, target: Target, collection: Collection, progress: Progress) -> "_ProjectDesk":
    desk = (_CvatDesk if target.in_cvat else _LabelStudioDesk)(context, target, collection, progress)
    project, record = desk.host.project, collection.record
    name = f"{target.host} {target} of {datetime.fromtimestamp(project.remote_created_at, UTC):%Y-%m-%d %H:%M}"
    if record.project not in (None, name):
        raise SalvError(f"The frames in {collection.out} belong to the {record.project}. Name another --out.")
    record.project = name
    return desk


class _ProjectDesk(ABC):
    """Each frame's name in the project is on record before the project shows it, so none is sent twice."""

    host: ProjectHost
    batch: int

    def __init__(self, context: Context, target: Target, collection: Collection, progress: Progress) -> None:
        self.context = context
        self.target = target
        self.collection = collection
        self.progress = progress

    def answers(self) -> Answers:
        host = self.host
        host.catch_up()
        survey = host.survey()
        if not survey.labels:
            raise SalvError(f"The {self.target} has no label that takes boxes.")
        if host.loop.is_behind(survey):
            train_now(host) if host.project.active else host.loop.learn()
        frames = {Frame(find.media): find.name for find in self.collection.record.finds if find.media}
        checks = {name: survey.checks[frame] for frame, name in frames.items() if frame in survey.checks}
        return Answers(host.loop, survey, checks, frozenset(frames[f] for f in self.skipped() & frames.keys()))

    def deliver(self) -> list[str]:
        unsent = [find for find in self.collection.record.finds if find.settled and not (find.sent or find.dismissed)]
        unsent = sorted((own for own in unsent if self.collection.path(own.name).exists()), key=lambda own: own.name)
        self.host.catch_up()
        self.recover([find for find in unsent if find.parcel])
        missing = [find for find in unsent if not find.sent]
        for done, some in enumerate(chunks(missing, self.batch)):
            self.send(some)
            self.mark_sent(some)
            self.progress("Uploading frames", done * self.batch + len(some), len(missing))
        self.context.store.update(self.host.project.id, read_requested_at=time.time())
        return [f"Frames added to the {self.target}: {len(missing)}. {self.where()}"] if missing else []

    def announce(self, finds: Sequence[Find]) -> None:
        exclude(self.host.folder, {find.media: find for find in finds if find.media})
        self.collection.save()

    def mark_sent(self, finds: Sequence[Find]) -> None:
        for find in finds:
            find.sent = True
        self.collection.save()

    def pre_labels(self, find: Find) -> Boxes:
        """The project's labels may have changed since."""
        boxes, names = Boxes.of(**find.boxes), self.label_names()
        return boxes[np.isin(boxes.labels, list(names))]

    @abstractmethod
    def label_names(self) -> Set[str]: ...

    @abstractmethod
    def skipped(self) -> Set[Frame]: ...

    @abstractmethod
    def recover(self, finds: Sequence[Find]) -> None:
        """Finish or undo the sending of these, which was interrupted."""

    @abstractmethod
    def send(self, finds: Sequence[Find]) -> None: ...

    @abstractmethod
    def where(self) -> str: ...


class _LabelStudioDesk(_ProjectDesk):
    host: LabelStudioHost
    batch = FRAMES_AN_UPLOAD

    def __init__(self, context: Context, target: Target, collection: Collection, progress: Progress) -> None:
        super().__init__(context, target, collection, progress)
        if parse_config(context.api.project(target.remote_id)[0]["label_config"]).is_video:
            raise SalvError(f"The tasks of {target} are whole videos. Mined frames need a project for images.")
        self.host = LabelStudioHost(context, enrol(context, target.remote_id), progress)

    def label_names(self) -> Set[str]:
        return self.host.config.controls.keys()

    def skipped(self) -> Set[Frame]:
        """Deleting tasks is often only tidying up, and so is no verdict."""
        query = select(Task.media).filter_by(project_id=self.host.project.id, state="skipped")
        with self.context.store.begin() as session:
            return {Frame(media) for media in session.scalars(query)}

    def recover(self, finds: Sequence[Find]) -> None:
        if finds:
            with sending(self.host.folder):
                self.host.catch_up()
        self.mark_sent(self._propose(finds))

    def send(self, finds: Sequence[Find]) -> None:
        api, remote_id = self.context.api, self.target.remote_id
        # Label Studio changes file names that are not plain.
        names = {f"{digest(find.name)[:8]}-{find.number:06d}.jpg": find for find in finds}
        jpegs = {name: self.collection.path(find.name).read_bytes() for name, find in names.items()}
        for name, address in upload(api, remote_id, jpegs).items():
            names[name].parcel, names[name].media = address, digest(address)
        self.announce(finds)
        about = ({"video": find.source, "frame": find.number, "why": find.why} for find in finds)
        key = self.host.config.data_key
        tasks = [{"data": data | {key: find.parcel}} for data, find in zip(about, finds, strict=True)]
        with sending(self.host.folder):
            api.post(f"api/projects/{remote_id}/import", tasks)
        self.host.catch_up()
        self._propose(finds)

    def _propose(self, finds: Sequence[Find]) -> list[Find]:
        """Give their tasks the pre-labels, and return those that have tasks."""
        tasks = self.host.tasks_of([Frame(find.media or "") for find in finds])
        there = [(find, task) for find in finds if (task := tasks.get(Frame(find.media or "")))]
        # A connected project's queue brings its own, from whichever model serves by then.
        if not self.host.project.connection:
            with self.context.store.begin() as session:
                done = set(session.scalars(select(Proposal.task_id).filter_by(project_id=self.host.project.id)))
            open_ones = [(find, task) for find, task in there if task.state == "open" and task.remote_id not in done]
            self.host.send([(task, Sighting(self.pre_labels(find), *find.size)) for find, task in open_ones], False)
        return [find for find, _ in there]

    def where(self) -> str:
        return f"Open {self.context.api.url}projects/{self.target.remote_id}/data."


class _CvatDesk(_ProjectDesk):
    host: CvatHost
    batch = _FRAMES_A_CVAT_TASK

    def __init__(self, context: Context, target: Target, collection: Collection, progress: Progress) -> None:
        super().__init__(context, target, collection, progress)
        self._remote = Remote.open(context.cvat, target)
        project = context.store.enrol(target.host, target.remote_id, self._remote.created_at, active=False)
        self.host = CvatHost(context, project, progress)

    def label_names(self) -> Set[str]:
        return self.host.labels.ids.keys()

    def skipped(self) -> Set[Frame]:
        return self.host.survey().passed

    def recover(self, finds: Sequence[Find]) -> None:
        """A task that someone has begun to work on stays as it is."""
        tasks = {str(task["id"]): task for task in self._remote.api.pages("tasks", **self._remote.filter)}
        started = {str(job.layout.task) for job in self.host.jobs.values() if job.reading.is_started}
        for parcel in {str(find.parcel) for find in finds} & tasks.keys():
            if tasks[parcel]["name"] == UNFINISHED and parcel not in started:
                self._remote.api.delete(f"tasks/{parcel}")
            else:
                self.mark_sent([find for find in finds if find.parcel == parcel])

    def send(self, finds: Sequence[Find]) -> None:
        api = self._remote.api
        task = api.post("tasks", {"name": UNFINISHED, **self._remote.filter})["id"]
        for find in finds:
            find.parcel, find.media = str(task), digest(task, find.name)
        self.announce(finds)
        job, numbers = fill_task(api, task, {own.name: self.collection.path(own.name).read_bytes() for own in finds})
        # In a connected project the service writes the boxes, since it may replace only what is in its ledger.
        if not self.host.project.active:
            add_boxes(api, job, self.host.labels, {numbers[f.name]: (self.pre_labels(f), f.size) for f in finds})
        for find in finds:
            for place in (find.regions * (find.size * 2)).tolist() or [CORNER]:
                post_issue(api, job, numbers[find.name], place, f"Why SALV kept this frame: {find.why}", resolved=True)
        api.patch(f"tasks/{task}", {"name": f"Mined from {finds[0].source}"[:200]})

    def where(self) -> str:
        lacks_service = self.host.project.active and not service_is_running(self.context.settings.home)
        advice = " Start `salv serve` for their boxes." if lacks_service else ""
        return f"Open {self.context.cvat.url}/projects/{self.target.remote_id}.{advice}"
